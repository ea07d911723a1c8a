//! The registry's record of one skill.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use skillbox_model::{AgentName, Definition, Digest, Holding, LimitOverrides, Limits, SkillName, Version};

use crate::config::Setting;
use crate::fields::Fields;
use crate::finding::address_key;

/// What stays with a skill from version to version.
#[derive(Clone, Serialize, Deserialize)]
pub struct Skill {
    /// Never reused. Memory and statistics hang on it, so a new skill inherits nothing from a
    /// removed one of the same name.
    pub id: u64,
    pub name: SkillName,
    pub origin: String,
    /// The path or URL that it was added under: its own, or that of a tree or an archive.
    pub collection: String,
    pub enabled: bool,
    /// Then no agent can enable it.
    pub disabled_by_admin: bool,
    pub active: Digest,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    /// Each time that a version became the active one, oldest first.
    pub history: Vec<Activation>,
    /// A newer version that waits for an admin.
    pub candidate: Option<Digest>,
    /// The version that an admin last read.
    pub(crate) reviewed: Option<Digest>,
    /// The agent that created it, whose allowance covers the versions that it wrote. Admins' skills have none.
    pub written_by: Option<AgentName>,
    /// The agent whose alone it is, until an admin publishes it.
    pub owner: Option<AgentName>,
    /// The only agents that see it. With none, all do. Until an admin sets it, it follows the active definition.
    pub scope: BTreeSet<AgentName>,
    pub(crate) scope_is_set: bool,
    /// What its collection had been scoped to when it was added. It holds where the definition names no agents.
    pub(crate) collection_scope: BTreeSet<AgentName>,
    pub(crate) fields: Fields,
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
    /// There is none if an admin added it.
    pub author: Option<AgentName>,
    /// What this exact version has been granted.
    pub grant: Holding,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Activation {
    pub digest: Digest,
    pub time: Timestamp,
    /// Such as "agent helper" or "admin root".
    pub author: String,
    /// Whether that version had been active before.
    pub is_restore: bool,
}

impl Skill {
    pub(crate) fn new(id: u64, name: SkillName, origin: String, first: &Version) -> Self {
        let (active, enabled) = (first.digest(), !first.definition.starts_disabled);
        Self {
            collection: origin.clone(),
            history: Vec::new(),
            scope: BTreeSet::new(),
            scope_is_set: false,
            collection_scope: BTreeSet::new(),
            fields: Fields::default(),
            id,
            name,
            origin,
            enabled,
            disabled_by_admin: false,
            active,
            revisions: Vec::new(),
            candidate: None,
            reviewed: None,
            written_by: None,
            owner: None,
            limits: LimitOverrides::new(),
            config: BTreeMap::new(),
        }
    }

    /// What an admin calls it: `AGENT/NAME` if it has an owner.
    pub fn address(&self) -> String {
        self.owner.as_ref().map_or_else(|| self.name.to_string(), |owner| format!("{owner}/{}", self.name))
    }

    /// Whether it was added from this absolute path, or from beneath it.
    pub(crate) fn is_from(&self, source: &Path) -> bool {
        [&self.origin, &self.collection].iter().any(|path| Path::new(path).starts_with(source))
    }

    pub(crate) fn key(&self) -> String {
        address_key(&self.address())
    }

    /// Whether that version is the agent's own work, on a skill that it created.
    pub fn is_work_of(&self, digest: Digest, agent: &AgentName) -> bool {
        let author = self.revision(digest).and_then(|revision| revision.author.as_ref());
        author == Some(agent) && self.written_by.as_ref() == Some(agent)
    }

    /// Puts a version into the history, unless it is there.
    pub(crate) fn record(&mut self, digest: Digest, definition: &Definition, author: Option<&AgentName>) {
        if self.revision(digest).is_none() {
            let version = definition.version.clone().unwrap_or_else(|| (self.revisions.len() + 1).to_string());
            self.revisions.push(Revision {
                version,
                digest,
                added_at: Timestamp::now(),
                author: author.cloned(),
                grant: Holding::default(),
            });
        }
    }

    /// Makes a recorded version the active one, in place of any candidate.
    pub(crate) fn activate(&mut self, digest: Digest, definition: &Definition, author: String) {
        (self.active, self.candidate) = (digest, None);
        if !self.scope_is_set {
            self.scope.clone_from(if definition.agents.is_empty() {
                &self.collection_scope
            } else {
                &definition.agents
            });
        }
        if self.history.last().is_none_or(|last| last.digest != digest) {
            let is_restore = self.history.iter().any(|earlier| earlier.digest == digest);
            self.history.push(Activation { digest, time: Timestamp::now(), author, is_restore });
        }
    }

    pub fn revision(&self, digest: Digest) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.digest == digest)
    }

    pub(crate) fn grant_mut(&mut self, digest: Digest) -> &mut Holding {
        let revision = self.revisions.iter_mut().find(|revision| revision.digest == digest);
        &mut revision.expect("only recorded versions are granted anything").grant
    }
}

/// A skill with all that is needed to run it, as of one moment.
#[derive(Clone)]
pub struct Entry {
    pub skill: Skill,
    /// The active version.
    pub version: Version,
    pub shared_limits: LimitOverrides,
    /// That of the agent that wrote the skill.
    pub allowance: Holding,
}

impl Entry {
    /// A skill that is in no registry, for trying a file out. Its id is 0, which no other has.
    pub fn unregistered(version: Version, origin: String, shared_limits: LimitOverrides) -> Self {
        let digest = version.digest();
        let mut skill = Skill::new(0, version.definition.name.clone(), origin, &version);
        skill.enabled = true;
        skill.record(digest, &version.definition, None);
        skill.scope.clone_from(&version.definition.agents);
        Self { skill, version, shared_limits, allowance: Holding::default() }
    }

    pub fn registered_id(&self) -> Option<u64> {
        Some(self.skill.id).filter(|id| *id != 0)
    }

    pub fn revision(&self) -> &Revision {
        self.skill.revision(self.skill.active).expect("a version is recorded before it is made active")
    }

    /// The skill's own limits, over those for all skills, over the defaults.
    pub fn limits(&self) -> Limits {
        Limits::shared(&self.shared_limits).overridden(&self.skill.limits)
    }
}
