//! The skills that this process has made ready to run.
//!
//! Each is an immutable value, stamped with the registry's generation. A call that finds the stamp
//! out of date reads that one skill again, so a change in any process holds from the next call, and
//! costs the same however many skills there are.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skillbox_capabilities::blocking;
use skillbox_model::{AgentName, AuditRecord, Config, Digest, Event, Limits, Result, Schema, SkillName, name_key};
use skillbox_registry::{Entry, Lookup};
use skillbox_sandbox::Program;
use tokio::sync::OnceCell;

use crate::Core;
use crate::queues::Queues;

/// A loaded program holds memory and a file descriptor, so only the latest used are kept.
const CAPACITY: usize = 128;
/// For another call's read. Behind reads that are stuck, each call would otherwise wait for all those before it to fail.
const PATIENCE: Duration = Duration::from_secs(1);

/// All that a run needs to know about its skill. A run keeps the one that it began with.
pub(crate) struct ReadySkill {
    /// There is none for a file that is being tried out.
    pub(crate) id: Option<u64>,
    pub(crate) name: SkillName,
    /// What admins call it, in commands and in the audit log.
    pub(crate) address: String,
    pub(crate) entry: Entry,
    /// The registry's, when the entry was read from it.
    pub(crate) generation: Option<u64>,
    pub(crate) limits: Limits,
    pub(crate) config: Result<Arc<Config>>,
    /// An error if signatures are required, and it lacks one.
    pub(crate) admitted: Result<()>,
    pub(crate) code: Arc<ReadyCode>,
}

/// The part of a [`ReadySkill`] that depends only on its version, and is costly to make.
pub(crate) struct ReadyCode {
    pub(crate) version: Digest,
    pub(crate) input: Schema,
    program: OnceCell<Program>,
    /// An instruction skill has these in place of a program.
    pub(crate) skill_md: OnceCell<String>,
    pub(crate) scripts: Mutex<HashMap<String, Arc<OnceCell<Program>>>>,
}

impl ReadySkill {
    pub(crate) fn new(entry: Entry, generation: Option<u64>, code: Arc<ReadyCode>) -> Self {
        Self {
            id: entry.registered_id(),
            name: entry.skill.name.clone(),
            address: entry.skill.address(),
            limits: entry.limits(),
            config: entry.checked_config().map(Arc::new),
            admitted: Ok(()),
            code,
            entry,
            generation,
        }
    }

    /// What finds this version of this skill again.
    pub(crate) fn lookup(&self) -> Lookup {
        Lookup::Locked { owner: self.entry.skill.owner.clone(), name: self.name.clone(), digest: self.code.version }
    }

    /// A record that says which run of which skill it is of.
    pub(crate) fn record(&self, event: Event, run: u64, agent: &AgentName) -> AuditRecord {
        AuditRecord {
            run: Some(format!("{run:016x}")),
            skill: Some(self.address.clone()),
            skill_id: self.id,
            digest: Some(self.code.version),
            agent: Some(agent.clone()),
            ..AuditRecord::now(event)
        }
    }

    /// Loads the compiled code on first use. If that is missing, stale or damaged, it is rebuilt.
    pub(crate) async fn program(&self, core: &Arc<Core>) -> Result<&Program> {
        // Boxed, so that these rare paths do not enlarge every call's future.
        let program = self.code.program.get_or_try_init(|| Box::pin(core.program(&self.entry))).await?;
        if program.packages().is_some_and(|dir| !dir.exists()) {
            Box::pin(core.unpack_packages(self.entry.version.wheels.clone())).await?;
        }
        Ok(program)
    }
}

impl ReadyCode {
    /// Paging through instruction skills must not push compiled programs out.
    fn is_costly(&self) -> bool {
        self.program.initialized() || !self.scripts.lock().is_empty() || !self.skill_md.initialized()
    }

    pub(crate) fn new(entry: &Entry, program: Option<Program>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            version: entry.skill.active,
            input: entry.version.definition.input_checker()?,
            program: OnceCell::new_with(program),
            skill_md: OnceCell::new(),
            scripts: Mutex::default(),
        }))
    }
}

struct Slot {
    last_used: Instant,
    skill: Arc<ReadySkill>,
}

#[derive(Default)]
pub(crate) struct Catalogue {
    /// By agent, since one name may stand for a different skill to each.
    slots: Mutex<HashMap<Key, Slot>>,
    /// After a change, every call under way finds its skill out of date. One reads it for all, since each read takes a
    /// thread and a transaction.
    reading: Queues<Key>,
}

type Key = (AgentName, Discriminant<Lookup>, String);

fn key_of(agent: &AgentName, lookup: &Lookup) -> Key {
    let text = match lookup {
        Lookup::Name(name) | Lookup::AnyVersion(name) => name_key(name),
        Lookup::Locked { owner, name, digest } => {
            format!("{} {name} {digest}", owner.as_ref().map_or("", AgentName::as_str))
        }
    };
    (agent.clone(), discriminant(lookup), text)
}

impl Catalogue {
    /// The skill as the registry has it now for this agent, or `not_found`.
    pub(crate) async fn resolve(
        core: &Arc<Core>,
        agent: &AgentName,
        lookup: &Lookup,
        now: Instant,
    ) -> Result<Arc<ReadySkill>> {
        let key = key_of(agent, lookup);
        match Self::current(core, &key, now) {
            Some(skill) => Ok(skill),
            None => Box::pin(Self::read_in_turn(core.clone(), key, lookup.clone(), now)).await,
        }
    }

    fn current(core: &Core, key: &Key, now: Instant) -> Option<Arc<ReadySkill>> {
        let (generation, mut slots) = (core.store.generation_hint(), core.catalogue.slots.lock());
        let slot = slots.get_mut(key).filter(|slot| slot.skill.generation == generation)?;
        slot.last_used = now;
        Some(slot.skill.clone())
    }

    async fn read_in_turn(core: Arc<Core>, key: Key, lookup: Lookup, now: Instant) -> Result<Arc<ReadySkill>> {
        let _first = tokio::time::timeout(PATIENCE, core.catalogue.reading.join(&key)).await;
        match Self::current(&core, &key, now) {
            Some(skill) => Ok(skill),
            None => blocking(move || Self::refresh(&core, &key.0, &lookup, None)).await,
        }
    }

    /// Reads a skill again. `fresh` is code that has just been made ready, and may be its active version's.
    pub(crate) fn refresh(
        core: &Core,
        agent: &AgentName,
        lookup: &Lookup,
        fresh: Option<&Arc<ReadyCode>>,
    ) -> Result<Arc<ReadySkill>> {
        let (entry, generation) = core.registry.for_agent(agent).get_by(lookup)?;
        let (key, active) = (key_of(agent, lookup), entry.skill.active);
        let known_code = |slots: &HashMap<Key, Slot>| {
            slots.values().map(|slot| &slot.skill.code).chain(fresh).find(|code| code.version == active).cloned()
        };
        let known = known_code(&core.catalogue.slots.lock());
        let ready = known.map_or_else(|| ReadyCode::new(&entry, None), Ok)?;
        let admitted = core.admit(&entry);
        let mut skill = ReadySkill { admitted, ..ReadySkill::new(entry, Some(generation), ready) };

        let mut slots = core.catalogue.slots.lock();
        // Calls that arrive together must share one program, or each would compile it.
        skill.code = known_code(&slots).unwrap_or(skill.code);
        let skill = Arc::new(skill);
        slots.insert(key, Slot { last_used: Instant::now(), skill: skill.clone() });
        if slots.len() > CAPACITY {
            let oldest = slots
                .iter()
                .min_by_key(|(_, slot)| (slot.skill.code.is_costly(), slot.last_used))
                .map(|(key, _)| key.clone());
            oldest.and_then(|oldest| slots.remove(&oldest));
        }
        Ok(skill)
    }
}
