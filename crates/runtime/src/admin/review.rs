//! Reading what an agent wrote, before approving or publishing it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{AgentName, Event, Permission, Result, SkillName, Wheel};
use skillbox_registry::{Asked, Revision};

use crate::{Admin, SkillStatus};

/// A skill's candidate against its active version, or else its active version against nothing.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub skill: String,
    /// Where this version came from, unless an agent wrote it.
    pub origin: Option<String>,
    /// The only agents that would see it once it is shared. With none, all would.
    pub agents: BTreeSet<AgentName>,
    pub is_candidate: bool,
    /// Whether it is still one agent's own.
    pub can_be_published: bool,
    #[serde(flatten)]
    pub revision: Revision,
    /// A unified diff of its files, or of the definition where there is no source.
    pub diff: String,
    /// What it would hold that the active version does.
    pub kept_permissions: BTreeSet<Permission>,
    /// What approving would grant beyond that, or what a version that is already active lacks.
    pub new_permissions: BTreeSet<Permission>,
    pub added_wheels: Vec<Wheel>,
    pub removed_wheels: Vec<Wheel>,
}

impl Admin {
    pub fn review(&self, name: &str) -> Result<Review> {
        let registry = &self.registry;
        let entry = registry.begin_review(name)?;
        let (skill, held) = (&entry.skill, &entry.revision().grant);
        let candidate = skill.candidate.map(|digest| registry.version(digest)).transpose()?;
        let (before, after) = candidate.as_ref().map_or((None, &entry.version), |after| (Some(&entry.version), after));
        let digest = skill.candidate.unwrap_or(skill.active);

        let is_this = |asked, other| asked == Asked::Upgrade && other == digest;
        let upgrade =
            registry.requests()?.into_iter().find(|one| one.skill == skill.address() && is_this(one.asked, one.digest));
        let mut new_permissions = upgrade.map_or_else(|| entry.missing_permissions(), |request| request.permissions);
        new_permissions.retain(|wanted| !held.covers(wanted));
        let earlier = before.map_or(&[][..], |version| &version.wheels);
        let without =
            |these: &[Wheel], those: &[Wheel]| these.iter().filter(|one| !those.contains(one)).cloned().collect();
        let revision = skill.revision(digest).unwrap_or(entry.revision()).clone();
        let was_installed = skill.written_by.is_none() && skill.revisions[0].files == revision.files;
        let origin = (revision.author.is_none() || was_installed).then(|| skill.origin.clone());
        Ok(Review {
            skill: skill.address(),
            origin: revision.source.clone().or(origin),
            agents: skill.scope_under(&after.definition).clone(),
            is_candidate: candidate.is_some(),
            can_be_published: skill.owner.is_some(),
            revision,
            diff: self.diff_of(before, after)?,
            kept_permissions: held.permissions.clone(),
            new_permissions,
            added_wheels: without(&after.wheels, earlier),
            removed_wheels: without(earlier, &after.wheels),
        })
    }

    /// Opens an agent's skill to all. With `reviewed`, a whole digest, only if that is the active version's.
    pub fn publish(&self, address: &str, rename: Option<SkillName>, reviewed: Option<&str>) -> Result<SkillStatus> {
        let change = self.registry.publish(address, rename, reviewed)?;
        Ok(self.audited(Event::Publish, Some(format!("from {address}")), change)?.0)
    }
}
