//! An agent writing and keeping its own skills.

use skillbox_bundle::Bundle;
use skillbox_model::{Event, PostedFile, Result, SkillName};
use skillbox_registry::{Effect, Writing};

use crate::catalogue::{Catalogue, ReadyCode};
use crate::{Session, SkillStatus};

/// What came of creating or editing a skill.
pub struct Written {
    /// That of the active version, which is the old one if the effect is `Candidate`.
    pub status: SkillStatus,
    pub effect: Effect,
    /// What was ignored in the source, and what in it cannot work.
    pub warnings: Vec<String>,
}

impl Session {
    /// Creates or edits a Python skill. Its module runs once, with no permissions. On any failure, nothing changes.
    pub async fn write(&self, name: &str, source: &str, writing: Writing) -> Result<Written> {
        let name = SkillName::from_free_text(name)?;
        let wanted = name.clone();
        self.with_registry(move |_, registry| registry.check_writing(&wanted, writing)).await?;
        let (agent, registry) = (self.agent.clone(), self.core.registry.for_agent(&self.agent));
        let checked = self.core.load(Bundle::python(source, String::new()), &registry, Some(&name)).await?;
        self.with_registry(move |core, registry| {
            core.store_files(&checked)?;
            let change = registry.write(&name, &checked.entry.version, writing)?;
            let detail = match change.1 {
                Effect::Created => "created",
                Effect::Candidate => "edited, as a candidate",
                _ => "edited",
            };
            let (status, effect) = core.audited(Some(&agent), Event::Add, Some(detail.to_owned()), change)?;
            // Its first call is likely the next thing to happen. If this fails, that call will say why.
            let _ = Catalogue::refresh(
                core,
                &agent,
                name.as_str(),
                ReadyCode::new(&checked.entry, Some(checked.program)).ok().as_ref(),
            );
            Ok(Written { status, effect, warnings: checked.warnings })
        })
        .await
    }

    /// Fails with `denied` unless the skill is this agent's own, or if an admin disabled it.
    pub async fn set_enabled(&self, name: &str, enabled: bool) -> Result<(SkillStatus, Effect)> {
        let name = name.to_owned();
        self.with_registry(move |core, registry| core.set_enabled(registry, &name, enabled)).await
    }

    /// Fails with `denied` unless the skill is this agent's own. An admin can undo it.
    pub async fn delete(&self, name: &str) -> Result<SkillStatus> {
        let name = name.to_owned();
        self.with_registry(move |core, registry| Ok(core.remove(registry, &name)?.0)).await
    }

    /// The active version's file.
    pub async fn export(&self, name: &str) -> Result<PostedFile> {
        let name = name.to_owned();
        self.with_registry(move |core, registry| core.export(registry, &name)).await
    }
}
