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
use skillbox_model::{Config, Digest, Limits, Result, Schema, SkillName, name_key};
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
    pub(crate) enabled: bool,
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
    pub(crate) fn new(entry: &Entry, code: Arc<ReadyCode>) -> Self {
        Self {
            id: entry.registered_id(),
            name: entry.skill.name.clone(),
            enabled: entry.skill.enabled,
            limits: entry.limits(),
            config: entry.checked_config().map(Arc::new),
            code,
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
    generation: u64,
    last_used: Instant,
    skill: Arc<ReadySkill>,
}

#[derive(Default)]
pub(crate) struct Catalogue(Mutex<HashMap<String, Slot>>);

impl Catalogue {
    /// The skill as the registry has it now, or `not_found`.
    pub(crate) async fn resolve(core: &Arc<Core>, name: String, now: Instant) -> Result<Arc<ReadySkill>> {
        let (key, generation) = (name_key(&name), core.store.generation_hint());
        if let Some(slot) = core.catalogue.0.lock().get_mut(&key)
            && Some(slot.generation) == generation
        {
            slot.last_used = now;
            return Ok(slot.skill.clone());
        }
        let core = core.clone();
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
        let mut skill = ReadySkill::new(entry, known.map_or_else(|| ReadyCode::new(entry, None), Ok)?);

        let mut slots = self.0.lock();
        // Calls that arrive together must share one program, or each would compile it.
        skill.code = known_code(&slots).unwrap_or(skill.code);
        let skill = Arc::new(skill);
        slots.insert(key, Slot { generation, last_used: Instant::now(), skill: skill.clone() });
        if slots.len() > CAPACITY {
            let oldest = slots.iter().min_by_key(|(_, slot)| slot.last_used).map(|(key, _)| key.clone());
            slots.remove(&oldest.unwrap_or_default());
        }
        Ok(skill)
    }
}
