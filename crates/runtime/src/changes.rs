//! What admins and agents both do to skills, each through its own view of the registry, and how changes are audited.

use skillbox_model::{AgentName, AuditRecord, Event, Kind, PostedFile, Result};
use skillbox_registry::{Effect, Entry, Registry};

use crate::{Core, SkillStatus};

impl Core {
    pub(crate) fn set_enabled(&self, registry: &Registry, name: &str, enabled: bool) -> Result<(SkillStatus, Effect)> {
        let event = if enabled { Event::Enable } else { Event::Disable };
        self.audited(registry.agent(), event, None, registry.set_enabled(name, enabled)?)
    }

    pub(crate) fn remove(&self, registry: &Registry, name: &str) -> Result<(SkillStatus, Effect)> {
        self.audited(registry.agent(), Event::Remove, None, registry.remove(name)?)
    }

    pub(crate) fn export(&self, registry: &Registry, name: &str) -> Result<PostedFile> {
        let (Entry { skill, version, .. }, _) = registry.get(name)?;
        let ending = match version.kind {
            Kind::Component => "wasm",
            Kind::Python => "py",
        };
        let data = self.store.blobs.get(&version.code)?;
        Ok(PostedFile { filename: format!("{}.{ending}", skill.name), caption: String::new(), data })
    }

    pub(crate) fn audited(
        &self,
        agent: Option<&AgentName>,
        event: Event,
        detail: Option<String>,
        (entry, effect): (Entry, Effect),
    ) -> Result<(SkillStatus, Effect)> {
        let record = AuditRecord {
            skill: Some(entry.skill.address()),
            skill_id: Some(entry.skill.id),
            digest: entry.skill.candidate.filter(|_| effect == Effect::Candidate).or(Some(entry.skill.active)),
            agent: agent.cloned(),
            detail,
            ..AuditRecord::now(event)
        };
        self.record(&record, effect)?;
        Ok((SkillStatus::without_statistics(&entry, agent), effect))
    }

    pub(crate) fn record(&self, record: &AuditRecord, effect: Effect) -> Result<()> {
        if effect == Effect::Unchanged {
            return Ok(());
        }
        let log = &self.store.audit;
        log.append(record)
            .and_then(|()| log.sync())
            .map_err(|error| error.about("the change was made, but cannot be recorded"))
    }
}
