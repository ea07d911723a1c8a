//! The skills that this process has made ready to run.
//!
//! Each is an immutable value, stamped with the registry's generation. A call that finds the stamp
//! out of date reads that one skill again, so a change in any process holds from the next call, and
//! costs the same however many skills there are.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use skillbox_capabilities::blocking;
use skillbox_model::{AgentName, AuditRecord, Config, Digest, Event, Limits, Result, Schema, SkillName, name_key};
use skillbox_registry::Entry;
use skillbox_sandbox::Program;
use tokio::sync::OnceCell;

use crate::Core;

/// A loaded program holds memory and a file descriptor, so only the latest used are kept.
const CAPACITY: usize = 128;

/// All that a run needs to know about its skill. A run keeps the one that it began with.
pub(crate) struct ReadySkill {
    /// There is none for a file that is being tried out.
    pub(crate) id: Option<u64>,
    pub(crate) name: SkillName,
    pub(crate) entry: Entry,
    /// The registry's, when the entry was read from it.
    pub(crate) generation: Option<u64>,
    pub(crate) limits: Limits,
    pub(crate) config: Result<Arc<Config>>,
    pub(crate) code: Arc<ReadyCode>,
}

/// The part of a [`ReadySkill`] that depends only on its version, and is costly to make.
pub(crate) struct ReadyCode {
    pub(crate) version: Digest,
    pub(crate) input: Schema,
    blob: Digest,
    program: OnceCell<Program>,
}

impl ReadySkill {
    pub(crate) fn new(entry: Entry, generation: Option<u64>, code: Arc<ReadyCode>) -> Self {
        Self {
            id: entry.registered_id(),
            name: entry.skill.name.clone(),
            limits: entry.limits(),
            config: entry.checked_config().map(Arc::new),
            code,
            entry,
            generation,
        }
    }

    /// A record that says which run of which skill it is of.
    pub(crate) fn record(&self, event: Event, run: u64, agent: &AgentName) -> AuditRecord {
        AuditRecord {
            run: Some(format!("{run:016x}")),
            skill: Some(self.name.as_str().to_owned()),
            skill_id: self.id,
            digest: Some(self.code.version),
            agent: Some(agent.clone()),
            ..AuditRecord::now(event)
        }
    }

    /// Loads the compiled code on first use. If that is missing, stale or damaged, it is rebuilt.
    pub(crate) async fn program(&self, core: &Arc<Core>) -> Result<&Program> {
        let load = || async {
            let (blob, reader) = (self.code.blob, core.clone());
            if let Some(program) = cached_program(core, blob).await? {
                return Ok(program);
            }
            let wasm = blocking(move || reader.store.blobs.get(&blob)).await?;
            core.sandbox()?.compile(wasm, &self.limits).await
        };
        // Boxed, so that this rare path does not enlarge every call's future.
        self.code.program.get_or_try_init(|| Box::pin(load())).await
    }
}

pub(crate) async fn cached_program(core: &Arc<Core>, blob: Digest) -> Result<Option<Program>> {
    let core = core.clone();
    blocking(move || Ok(core.sandbox()?.cached(&blob))).await
}

impl ReadyCode {
    pub(crate) fn new(entry: &Entry, program: Option<Program>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            version: entry.skill.active,
            input: entry.version.definition.input_checker()?,
            blob: entry.version.code,
            program: OnceCell::new_with(program),
        }))
    }
}

struct Slot {
    last_used: Instant,
    skill: Arc<ReadySkill>,
}

#[derive(Default)]
pub(crate) struct Catalogue(Mutex<HashMap<String, Slot>>);

impl Catalogue {
    /// The skill as the registry has it now, or `not_found`.
    pub(crate) async fn resolve(core: &Arc<Core>, name: &str, now: Instant) -> Result<Arc<ReadySkill>> {
        let (key, generation) = (name_key(name), core.store.generation_hint());
        if let Some(slot) = core.catalogue.0.lock().get_mut(&key)
            && slot.skill.generation == generation
        {
            slot.last_used = now;
            return Ok(slot.skill.clone());
        }
        let (core, name) = (core.clone(), name.to_owned());
        blocking(move || {
            let (entry, generation) = core.registry.get(&name)?;
            core.catalogue.refresh(key, &entry, generation)
        })
        .await
    }

    fn refresh(&self, key: String, entry: &Entry, generation: u64) -> Result<Arc<ReadySkill>> {
        let known_code = |slots: &HashMap<String, Slot>| {
            slots.get(&key).map(|slot| slot.skill.code.clone()).filter(|code| code.version == entry.skill.active)
        };
        let known = known_code(&self.0.lock());
        let mut skill =
            ReadySkill::new(entry.clone(), Some(generation), known.map_or_else(|| ReadyCode::new(entry, None), Ok)?);

        let mut slots = self.0.lock();
        // Calls that arrive together must share one program, or each would compile it.
        skill.code = known_code(&slots).unwrap_or(skill.code);
        let skill = Arc::new(skill);
        slots.insert(key, Slot { last_used: Instant::now(), skill: skill.clone() });
        if slots.len() > CAPACITY {
            let oldest = slots.iter().min_by_key(|(_, slot)| slot.last_used).map(|(key, _)| key.clone());
            slots.remove(&oldest.unwrap_or_default());
        }
        Ok(skill)
    }
}
