//! The registry's record of one skill.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skillbox_model::{Definition, Digest, LimitOverrides, Limits, SkillName, Version};

use crate::config::Setting;

/// What stays with a skill from version to version.
#[derive(Clone, Serialize, Deserialize)]
pub struct Skill {
    /// Never reused. Memory and statistics hang on it, so a new skill inherits nothing from a
    /// removed one of the same name.
    pub id: u64,
    pub name: SkillName,
    pub origin: String,
    pub enabled: bool,
    pub active: Digest,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    pub limits: LimitOverrides,
    pub(crate) config: BTreeMap<String, Setting>,
}

/// A version's place in one skill's history.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Revision {
    /// The version that the definition states, or else a count from 1.
    pub version: String,
    pub digest: Digest,
    pub added_at: Timestamp,
}

impl Skill {
    pub(crate) fn new(id: u64, name: SkillName, origin: String, active: Digest) -> Self {
        Self {
            id,
            name,
            origin,
            enabled: true,
            active,
            revisions: Vec::new(),
            limits: LimitOverrides::new(),
            config: BTreeMap::new(),
        }
    }

    pub(crate) fn activate(&mut self, digest: Digest, definition: &Definition) {
        self.active = digest;
        if self.revisions.iter().all(|revision| revision.digest != digest) {
            let version = definition.version.clone().unwrap_or_else(|| (self.revisions.len() + 1).to_string());
            self.revisions.push(Revision { version, digest, added_at: Timestamp::now() });
        }
    }
}

/// A skill with all that is needed to run it, as of one moment.
#[derive(Clone)]
pub struct Entry {
    pub skill: Skill,
    /// The active version.
    pub version: Version,
    pub shared_limits: LimitOverrides,
}

impl Entry {
    /// A skill that is in no registry, for trying a file out. Its id is 0, which no other has.
    pub fn unregistered(version: Version, origin: String, shared_limits: LimitOverrides) -> Self {
        let digest = version.digest();
        let mut skill = Skill::new(0, version.definition.name.clone(), origin, digest);
        skill.activate(digest, &version.definition);
        Self { skill, version, shared_limits }
    }

    pub fn registered_id(&self) -> Option<u64> {
        Some(self.skill.id).filter(|id| *id != 0)
    }

    pub fn revision(&self) -> &Revision {
        let active = self.skill.revisions.iter().find(|revision| revision.digest == self.skill.active);
        active.expect("`activate` gives every active version a revision")
    }

    /// The skill's own limits, over those for all skills, over the defaults.
    pub fn limits(&self) -> Limits {
        Limits::default().overridden(&self.shared_limits).overridden(&self.skill.limits)
    }
}
