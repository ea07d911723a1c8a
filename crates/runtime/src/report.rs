//! What callers are told about skills. Secrets are masked before they get here.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillbox_model::{
    AgentName, Digest, Error, Invocable, Kind, Limit, LimitOverrides, Limits, Permission, Permissions, Requirement,
    Resource, Result, Statistics, Wheel,
};
use skillbox_registry::{Dependent, Effect, Entry, Registry, Revision};

use crate::Core;

/// A skill as a listing shows it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SkillSummary {
    /// An admin sees an agent's own skill as `AGENT/NAME`.
    pub name: String,
    /// The agent whose alone it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<AgentName>,
    pub label: String,
    pub description: String,
    pub use_when: Option<String>,
    pub requires_user_approval: bool,
    pub sequence: i32,
    /// The only agents that see it, or none if all do. Only admins are told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agents: Option<BTreeSet<AgentName>>,
    pub invocable: Invocable,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub argument_hint: Option<String>,
    pub kind: Kind,
    pub version: String,
    pub enabled: bool,
    pub digest: Digest,
    pub tags: Vec<String>,
    pub input_schema: Value,
}

impl SkillSummary {
    /// As that agent sees it, or else as an admin does.
    pub(crate) fn of(entry: &Entry, agent: Option<&AgentName>) -> Self {
        let definition = &entry.version.definition;
        Self {
            name: if agent.is_some() { entry.skill.name.to_string() } else { entry.skill.address() },
            owner: entry.skill.owner.clone(),
            label: entry.label(),
            use_when: entry.use_when().map(String::from),
            requires_user_approval: entry.requires_approval(),
            sequence: entry.sequence(),
            agents: agent.is_none().then(|| entry.skill.scope.clone()),
            invocable: definition.invocable,
            argument_hint: definition.argument_hint.clone(),
            description: definition.description.clone(),
            kind: entry.version.kind,
            version: entry.revision().version.clone(),
            enabled: entry.skill.enabled,
            digest: entry.skill.active,
            tags: definition.tags.clone(),
            input_schema: definition.input_schema.clone(),
        }
    }
}

/// All that is known of one skill.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SkillStatus {
    #[serde(flatten)]
    pub summary: SkillSummary,
    pub author: Option<String>,
    pub homepage: Option<String>,
    /// A path on the host, so only admins get it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[schemars(with = "String")]
    pub added_at: Timestamp,
    pub versions: Vec<Revision>,
    /// The packages that it lists, and the files that they were locked to.
    pub dependencies: Vec<String>,
    pub wheels: Vec<Wheel>,
    pub requires_skills: Vec<Requirement>,
    /// The skills that call it. Only admins get these.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needed_by: BTreeSet<Dependent>,
    /// The trusted key that signed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed_by: Option<String>,
    /// How many of its latest runs are kept for replay.
    pub recorded_runs: u32,
    /// An instruction skill's whole header, and its other files. Only admins get these.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub header: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Resource>,
    pub config_schema: Option<Value>,
    pub config: Map<String, Value>,
    /// Why the skill cannot run with its config, if it cannot.
    pub config_error: Option<Error>,
    /// The limits that differ from the defaults.
    pub limits: Map<String, Value>,
    /// What the active version holds, with the allowance of the agent that wrote it and calls it.
    pub permissions: Permissions,
    /// What it lists, and has not been granted.
    pub missing_permissions: BTreeSet<Permission>,
    /// A newer version that waits for an admin.
    pub candidate: Option<Digest>,
    /// The rest is of this version, unless another was asked for.
    pub active: Digest,
    /// What names the version that is described, in a command.
    pub address: String,
    pub statistics: Statistics,
}

impl SkillStatus {
    /// Says what enabling or disabling did.
    pub fn switched(&self, effect: Effect) -> String {
        let when = if effect == Effect::Unchanged { "already" } else { "now" };
        format!("`{}` is {when} {}", self.summary.name, if self.summary.enabled { "enabled" } else { "disabled" })
    }

    pub(crate) fn read(core: &Core, registry: &Registry, name: &str) -> Result<Self> {
        let (entry, _) = registry.get(name)?;
        Ok(Self {
            statistics: core.store.statistics(entry.skill.id)?,
            needed_by: if registry.agent().is_none() { registry.dependents(&entry.skill)? } else { BTreeSet::new() },
            signed_by: core.stored_signer(&entry).ok().flatten().map(String::from),
            ..Self::without_statistics(&entry, registry.agent())
        })
    }

    pub(crate) fn without_statistics(entry: &Entry, agent: Option<&AgentName>) -> Self {
        let definition = &entry.version.definition;
        let limits = LimitReport::all(&entry.shared_limits, &entry.skill.limits);
        let changed = limits.into_iter().filter(|report| report.source != LimitSource::Default);
        let caller = agent.or(entry.skill.owner.as_ref());
        Self {
            summary: SkillSummary::of(entry, agent),
            author: definition.author.clone(),
            homepage: definition.homepage.clone(),
            origin: agent.is_none().then(|| entry.skill.origin.clone()),
            added_at: entry.revision().added_at,
            versions: entry.skill.revisions.clone(),
            dependencies: definition.dependencies.clone(),
            wheels: entry.version.wheels.clone(),
            requires_skills: definition.requires_skills.clone(),
            needed_by: BTreeSet::new(),
            signed_by: None,
            recorded_runs: entry.skill.recorded_runs,
            header: agent.map_or_else(|| definition.header.clone(), |_| Map::new()),
            resources: agent.map_or_else(|| entry.version.resources.clone(), |_| Vec::new()),
            config_schema: definition.config_schema.clone(),
            config: entry.config().masked(),
            config_error: entry.checked_config().err(),
            limits: changed
                .map(|report| (report.limit.to_string(), report.limit.format(report.value).into()))
                .collect(),
            permissions: entry.given(entry.skill.active, caller),
            missing_permissions: entry.missing_permissions(),
            candidate: entry.skill.candidate,
            active: entry.in_service,
            address: entry.address(),
            statistics: Statistics::default(),
        }
    }
}

/// One limit's value, and who chose it.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct LimitReport {
    pub limit: Limit,
    pub value: u64,
    pub source: LimitSource,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LimitSource {
    Default,
    AllSkills,
    ThisSkill,
}

impl LimitReport {
    pub(crate) fn all(shared: &LimitOverrides, own: &LimitOverrides) -> Vec<Self> {
        let limits = Limits::shared(shared).overridden(own);
        let source = |limit| match (own.contains_key(&limit), shared.contains_key(&limit)) {
            (true, _) => LimitSource::ThisSkill,
            (false, true) => LimitSource::AllSkills,
            (false, false) => LimitSource::Default,
        };
        Limit::ALL.map(|limit| Self { limit, value: limits.get(limit), source: source(limit) }).into()
    }
}
