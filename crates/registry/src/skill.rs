//! The registry's record of one skill.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{
    AgentName, Beyond, Definition, Digest, Holding, LimitOverrides, Limits, Locked, SkillName, Version,
};

use crate::config::Setting;
use crate::fields::Fields;
use crate::finding::address_key;
use crate::history::History;

/// What stays with a skill from version to version.
#[derive(Clone, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent of each other")]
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
    pub(crate) history: History,
    /// A newer version that waits for an admin.
    pub candidate: Option<Digest>,
    /// Its owner has asked for it to be published.
    pub(crate) is_offered: bool,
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
    /// How many of its latest runs are kept for replay. With 0, runs are not recorded.
    pub recorded_runs: u32,
    pub(crate) config: BTreeMap<String, Setting>,
}

/// A version's place in one skill's history.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    /// The version that the definition states, or else a count from 1.
    pub version: String,
    pub digest: Digest,
    #[schemars(with = "String")]
    pub added_at: Timestamp,
    /// There is none if an admin added it.
    pub author: Option<AgentName>,
    /// What this exact version has been granted.
    pub grant: Holding,
    /// As [`Version::files_digest`]. Versions that differ only in their locks share it.
    pub files: Digest,
    /// The version's own, so that the graph can be walked without reading versions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<Locked>,
    /// Where exactly it came from, if its skill's origin does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// As it came. Whether it is by a trusted key is for its reader to find out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

impl Skill {
    pub(crate) fn new(id: u64, name: SkillName, origin: String, first: &Version) -> Self {
        let (active, enabled) = (first.digest(), !first.definition.starts_disabled);
        Self {
            collection: origin.clone(),
            history: History::default(),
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
            is_offered: false,
            reviewed: None,
            written_by: None,
            owner: None,
            limits: LimitOverrides::new(),
            recorded_runs: 0,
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

    /// Puts a version among the revisions, unless it is there, and returns its digest. A signature replaces any before it.
    pub(crate) fn record(
        &mut self,
        version: &Version,
        author: Option<&AgentName>,
        signature: Option<String>,
    ) -> Digest {
        let digest = version.digest();
        match self.revisions.iter_mut().find(|revision| revision.digest == digest) {
            Some(known) => known.signature = signature.or(known.signature.take()),
            None => self.revisions.push(Revision {
                version: version.definition.version.clone().unwrap_or_else(|| (self.revisions.len() + 1).to_string()),
                digest,
                added_at: Timestamp::now(),
                author: author.cloned(),
                grant: Holding::default(),
                files: version.files_digest(),
                locks: version.locks.clone(),
                source: None,
                signature,
            }),
        }
        digest
    }

    /// Makes a recorded version the active one, in place of any candidate.
    pub(crate) fn activate(&mut self, digest: Digest, definition: &Definition, author: String) {
        (self.active, self.candidate) = (digest, None);
        self.scope = self.scope_under(definition).clone();
        self.history.note(digest, author);
    }

    /// What its scope is while a version with that definition is active.
    pub fn scope_under<'a>(&'a self, definition: &'a Definition) -> &'a BTreeSet<AgentName> {
        match &definition.agents {
            _ if self.scope_is_set => &self.scope,
            agents if agents.is_empty() => &self.collection_scope,
            agents => agents,
        }
    }

    pub fn revision(&self, digest: Digest) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.digest == digest)
    }

    pub(crate) fn active_revision(&self) -> &Revision {
        self.revision(self.active).expect("a version is recorded before it is made active")
    }

    /// Only such a version may run: any other is a candidate, or was one.
    pub fn has_been_at(&self, digest: Digest) -> bool {
        self.history.place_of(digest).is_some()
    }

    /// Whether something that was asked for this version at that time still matters. An earlier version can be
    /// in use too, as a dependency, but what it asked before it was replaced has lapsed.
    pub(crate) fn is_current(&self, digest: Digest, asked_at: Timestamp) -> bool {
        self.history.latest() == Some(digest) || (self.history.changed_at < asked_at && self.has_been_at(digest))
    }

    pub(crate) fn locks(&self, digest: Digest) -> &[Locked] {
        self.revision(digest).map_or(&[], |revision| &revision.locks)
    }

    pub(crate) fn grant_mut(&mut self, digest: Digest) -> &mut Holding {
        let revision = self.revisions.iter_mut().find(|revision| revision.digest == digest);
        &mut revision.expect("only recorded versions are granted anything").grant
    }
}

/// A skill with all that is needed to run it, as of one moment.
#[derive(Clone)]
pub struct Entry {
    /// If a version was asked for, its `active` is that one.
    pub skill: Skill,
    /// The version that is active in the registry.
    pub in_service: Digest,
    pub version: Version,
    pub shared_limits: LimitOverrides,
    /// That of the agent that wrote the skill.
    pub allowance: Holding,
    pub(crate) beyond: Beyond,
}

impl Entry {
    /// A skill that is in no registry, for trying a file out. Its id is 0, which no other has.
    pub fn unregistered(version: Version, origin: String, shared_limits: LimitOverrides) -> Self {
        let mut skill = Skill::new(0, version.definition.name.clone(), origin, &version);
        skill.enabled = true;
        let in_service = skill.record(&version, None, None);
        skill.scope.clone_from(&version.definition.agents);
        Self { skill, in_service, version, shared_limits, allowance: Holding::default(), beyond: Beyond::new() }
    }

    pub fn registered_id(&self) -> Option<u64> {
        Some(self.skill.id).filter(|id| *id != 0)
    }

    pub fn revision(&self) -> &Revision {
        self.skill.active_revision()
    }

    /// What names this version in a command.
    pub fn address(&self) -> String {
        let Skill { active, .. } = self.skill;
        let version = (active != self.in_service).then(|| format!("@{}", self.skill.spelling_of(active)));
        self.skill.address() + &version.unwrap_or_default()
    }

    /// The skill's own limits, over those for all skills, over the defaults.
    pub fn limits(&self) -> Limits {
        Limits::shared(&self.shared_limits).overridden(&self.skill.limits)
    }
}
