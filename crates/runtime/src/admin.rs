//! What an admin can do. Every change is durable and audited before its method returns.

mod audit;
mod backup;
mod data;
mod dependencies;
mod distribution;
mod doctor;
mod editing;
mod files;
mod history;
mod permissions;
mod replay;
mod review;
mod schedules;
mod services;
mod sources;
mod sync;
mod tokens;

use std::collections::BTreeSet;
use std::sync::Arc;

use skillbox_model::{AgentName, AuditRecord, Event, LimitOverrides, Result};
use skillbox_registry::{ConfigChange, Effect, Entry, FieldChange, Garbage, LimitChange, Registry, Selection};

pub use audit::Period;
pub use data::MemoryOf;
pub use dependencies::Node;
pub use distribution::Exported;
pub use doctor::{Finding, Health};
pub use editing::Editable;
pub use files::{AddOptions, Trial};
pub use history::HistoryEntry;
pub use replay::{Replayed, Verdict};
pub use review::Review;
pub use services::{ChannelReport, ServiceKind, ServiceReport};
pub use sources::Outdated;
pub use sync::{Locking, SyncReport};

use crate::{Core, LimitReport, Session, SkillStatus, SkillSummary};

/// The handle that changes things. Its methods block on the disk unless they are `async`.
#[derive(Clone)]
pub struct Admin {
    core: Arc<Core>,
    registry: Registry,
}

impl Admin {
    pub(crate) fn new(core: Arc<Core>) -> Self {
        Self { registry: core.registry.clone(), core }
    }

    /// A handle whose changes are put down to this name, in histories and in the audit log.
    pub fn named(self, name: &str) -> Self {
        Self { registry: self.registry.as_admin(name), ..self }
    }

    /// If `is_forced`, a handle that removes and disables skills even though others need them.
    pub fn forcing(self, is_forced: bool) -> Self {
        if is_forced { Self { registry: self.registry.forced(), ..self } } else { self }
    }

    /// Acts as that agent, except that it can also run a version which has been replaced.
    pub fn session(&self, agent: AgentName) -> Session {
        let mut session = Session::new(self.core.clone(), agent);
        session.has_any_version = true;
        session
    }

    pub fn list(&self) -> Result<Vec<SkillSummary>> {
        Ok(self.registry.list()?.iter().map(|entry| SkillSummary::of(entry, None)).collect())
    }

    pub fn status(&self, name: &str) -> Result<SkillStatus> {
        SkillStatus::read(&self.core, &self.registry, name)
    }

    /// [`Admin::status`] without the statistics, the dependents and the signer.
    pub fn describe(&self, name: &str) -> Result<SkillStatus> {
        Ok(SkillStatus::without_statistics(&self.registry.get(name)?.0, None))
    }

    pub fn set_enabled(&self, selection: Selection, enabled: bool) -> Result<Vec<(SkillStatus, Effect)>> {
        self.core.set_enabled(&self.registry, selection, enabled)
    }

    pub fn remove(&self, selection: Selection) -> Result<Vec<(SkillStatus, Effect)>> {
        self.core.remove(&self.registry, selection)
    }

    /// Has only these agents see the skills, or with none, all.
    pub fn set_scope(&self, selection: Selection, agents: &BTreeSet<AgentName>) -> Result<Vec<(SkillStatus, Effect)>> {
        let names = agents.iter().map(AgentName::as_str).collect::<Vec<_>>().join(" ");
        let detail = Some(if names.is_empty() { "all agents".to_owned() } else { names });
        let changes = self.registry.set_scope(selection, agents)?;
        self.core.audited_all(&self.registry, Event::Scope, changes.into_iter().map(|change| (detail.clone(), change)))
    }

    pub fn set_fields(&self, name: &str, changes: &[FieldChange]) -> Result<(SkillStatus, Effect)> {
        let detail = changes.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
        self.audited(Event::Set, Some(detail), self.registry.set_fields(name, changes)?)
    }

    /// Brings a removed skill back, with its config, memory and statistics.
    pub fn undo_remove(&self, name: &str) -> Result<(SkillStatus, Effect)> {
        self.audited(Event::UndoRemove, None, self.registry.undo_remove(name)?)
    }

    /// Purges removed skills for good, with their memory, and the files that no version needs.
    pub fn collect_garbage(&self, is_dry_run: bool) -> Result<Garbage> {
        let garbage = self.registry.collect_garbage(is_dry_run)?;
        if !is_dry_run && !garbage.ids.is_empty() {
            skillbox_capabilities::schedules::purge(&self.core.store, &garbage.ids)?;
        }
        let record = |skill: &String| AuditRecord { skill: Some(skill.clone()), ..AuditRecord::now(Event::Purge) };
        self.core.record_all(
            &self.registry,
            garbage.skills.iter().filter(|_| !is_dry_run).map(record).collect::<Vec<_>>(),
        )?;
        Ok(garbage)
    }

    /// Changes settings, all or none. The audit log gets their keys, never their values.
    pub fn configure(&self, name: &str, changes: &[ConfigChange]) -> Result<(SkillStatus, Effect)> {
        let keys = changes.iter().map(ConfigChange::key).collect::<Vec<_>>().join(" ");
        self.audited(Event::Config, Some(keys), self.registry.configure(name, changes)?)
    }

    /// The limits of one skill, or those for all.
    pub fn limits(&self, name: Option<&str>) -> Result<Vec<LimitReport>> {
        let Some(name) = name else {
            return Ok(LimitReport::all(&self.registry.shared_limits()?, &LimitOverrides::new()));
        };
        let (entry, _) = self.registry.get(name)?;
        Ok(LimitReport::all(&entry.shared_limits, &entry.skill.limits))
    }

    pub fn set_limits(&self, name: Option<&str>, changes: &[LimitChange]) -> Result<Effect> {
        let written = |(limit, value): &LimitChange| {
            format!("{limit}={}", value.map_or_else(|| "default".to_owned(), |value| limit.format(value)))
        };
        let detail = Some(changes.iter().map(written).collect::<Vec<_>>().join(" "));
        if let Some(name) = name {
            return Ok(self.audited(Event::Limits, detail, self.registry.set_limits(name, changes)?)?.1);
        }
        let effect = self.registry.set_shared_limits(changes)?;
        self.core.record(&self.registry, AuditRecord { detail, ..AuditRecord::now(Event::Limits) }, effect)?;
        Ok(effect)
    }

    fn audited(&self, event: Event, detail: Option<String>, change: (Entry, Effect)) -> Result<(SkillStatus, Effect)> {
        self.core.audited(&self.registry, event, detail, change)
    }

    /// Builds the Python guest, unless it is in the cache.
    pub async fn set_up_python(&self) -> Result<()> {
        self.core.python_base().await.map(drop)
    }
}
