//! A compiled component, known to be a skill and linked ahead of any call.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use semver::Version;
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Code, Error, Result};
use tokio::sync::{Semaphore, SemaphorePermit};
use wasmtime::component::{Component, Linker};

use crate::engine::{MAX_TABLE_ELEMENTS, SLOTS, TABLES_PER_SLOT};
use crate::glue::{SkillPre, WIT_PACKAGE, WIT_VERSION};
use crate::instance::InstanceState;
use crate::python::{Folders, Interpreter, ScriptFolders};

/// The most slots that one instance may take.
pub(crate) const MAX_SLOTS: u32 = 16;

pub(crate) enum Guest {
    Component(SkillPre<InstanceState>),
    Python { interpreter: Arc<Interpreter>, bytecode: Vec<u8> },
}

pub struct Program {
    pub(crate) guest: Guest,
    pub(crate) slots: u32,
    /// One skill cannot have all of the pool, so that calls of the others still start.
    share: Semaphore,
    pub(crate) in_overflow: OnceLock<Option<Box<Self>>>,
}

impl Program {
    pub(crate) fn link(linker: &Linker<InstanceState>, component: &Component) -> Result<Self> {
        check_world(component)?;
        let slots = slots_needed(component)?;
        let skill = linker.instantiate_pre(component).and_then(SkillPre::new).map_err(|cause| {
            invalid(
                format!(
                    "the component does not fit the skill world: {}",
                    one_line(&excerpt(&format!("{cause:#}"), 400))
                ),
                "A skill may import only `skillbox:skill` and the WASI 0.2 command-line interfaces.",
            )
        })?;
        Ok(Self::new(Guest::Component(skill), slots))
    }

    /// `bytecode` is what [`crate::Sandbox::inspect`] made of the skill's source.
    pub fn python(interpreter: Arc<Interpreter>, bytecode: Vec<u8>) -> Self {
        Self::new(Guest::Python { interpreter, bytecode }, 1)
    }

    fn new(guest: Guest, slots: u32) -> Self {
        Self { guest, slots, share: Semaphore::new(SLOTS as usize * 4 / 5), in_overflow: OnceLock::new() }
    }

    pub(crate) fn folders(&self, script: Option<&ScriptFolders>) -> Option<Box<Folders>> {
        matches!(self.guest, Guest::Python { .. }).then(|| Box::new(Folders::new(self.packages(), script)))
    }

    /// The folder of its packages, if it has any.
    pub fn packages(&self) -> Option<&Path> {
        match &self.guest {
            Guest::Component(_) => None,
            Guest::Python { interpreter, .. } => interpreter.packages.as_deref(),
        }
    }

    /// The last quarter is left to Python, which can run nowhere else.
    pub(crate) fn would_crowd(&self, pool: &Semaphore) -> bool {
        self.share.available_permits().min(pool.available_permits().saturating_sub(SLOTS as usize / 4))
            < self.slots as usize
    }

    /// Waits until the pool has room for an instance.
    pub(crate) async fn reserve<'a>(&'a self, pool: &'a Semaphore) -> Result<[SemaphorePermit<'a>; 2]> {
        let own = self.share.acquire_many(self.slots).await.map_err(Error::internal)?;
        Ok([own, pool.acquire_many(self.slots).await.map_err(Error::internal)?])
    }
}

fn check_world(component: &Component) -> Result<()> {
    let (shape, engine) = (component.component_type(), component.engine());
    let imports = shape.imports(engine).map(|(name, _)| name);
    let exports: Vec<&str> = shape.exports(engine).map(|(name, _)| name).collect();

    let ours = imports.chain(exports.iter().copied()).filter(|name| name.starts_with(WIT_PACKAGE));
    if let Some(version) = ours.filter_map(|name| Version::parse(name.split_once('@')?.1).ok()).max()
        && version > WIT_VERSION
    {
        return Err(invalid(
            format!("the skill was built for WIT version {version}, which is newer than this skillbox's {WIT_VERSION}"),
            "Upgrade skillbox, or build the skill with the SDK that this version's `skillbox new` provides.",
        ));
    }
    if exports.iter().any(|name| name.strip_prefix(WIT_PACKAGE).is_some_and(|rest| rest.starts_with("guest@"))) {
        return Ok(());
    }
    let found = if exports.is_empty() { "nothing".to_owned() } else { format!("`{}`", exports.join("`, `")) };
    Err(invalid(
        format!("this component is for another world: it exports {}, not `{WIT_PACKAGE}guest`", excerpt(&found, 200)),
        "Start from `skillbox new NAME`, whose function marked `#[skill]` makes that export.",
    ))
}

fn slots_needed(component: &Component) -> Result<u32> {
    let needs = component.resources_required().filter(|needs| {
        needs.num_memories <= MAX_SLOTS
            && needs.num_tables <= MAX_SLOTS * TABLES_PER_SLOT
            && needs.max_initial_table_size.unwrap_or(0) <= MAX_TABLE_ELEMENTS as u64
    });
    needs.map(|needs| needs.num_memories.max(needs.num_tables.div_ceil(TABLES_PER_SLOT)).max(1)).ok_or_else(|| {
        invalid(
            "the component needs too many memories or tables".to_owned(),
            &format!("A skill may have {MAX_SLOTS} memories and {} tables.", MAX_SLOTS * TABLES_PER_SLOT),
        )
    })
}

fn invalid(problem: String, hint: &str) -> Error {
    Error::new(Code::InvalidSkill, problem, hint)
}
