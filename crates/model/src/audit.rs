//! What the audit log holds, and the statistics that are summed from it.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{AgentName, Code, Denial, Digest, TimedCall, Usage, name_key};

/// One line of the audit log. It never holds an input, an output, a body, a secret, or a URL's path or query.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditRecord {
    /// Stays the first field: the log finds the start of a record by it.
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub event: Event,
    /// The same in a run's record and in those of its effects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill: Option<String>,
    /// Tells a skill from a removed one of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill_id: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<Digest>,
    /// Absent for what an admin did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentName>,
    /// Which admin: a Unix user, or a token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admin: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Code>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<TimedCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

impl AuditRecord {
    pub fn now(event: Event) -> Self {
        Self {
            time: Timestamp::now(),
            event,
            run: None,
            skill: None,
            skill_id: None,
            digest: None,
            agent: None,
            admin: None,
            calls: Vec::new(),
            error: None,
            usage: None,
            denials: Vec::new(),
            detail: None,
        }
    }

    /// An agent's own skill is recorded as `AGENT/NAME`, and answers to its name alone too.
    pub fn is_of(&self, name: &str) -> bool {
        let spellings = self.skill.iter().flat_map(|skill| [skill.as_str(), skill.rsplit('/').next().unwrap_or(skill)]);
        spellings.map(name_key).any(|spelling| spelling == name_key(name))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Run,
    /// A run is about to reach outside itself.
    Effect,
    /// An agent read one of a skill's files.
    Read,
    /// A schedule came due.
    Firing,
    /// An admin changed a schedule.
    Schedule,
    Token,
    Consent,
    Add,
    Rollback,
    /// A skill's dependencies were locked anew.
    Update,
    Sync,
    Push,
    /// Recording was turned on or off.
    Record,
    Replay,
    Scope,
    Set,
    Publish,
    Enable,
    Disable,
    Remove,
    UndoRemove,
    Purge,
    Config,
    Limits,
    Grant,
    Allow,
    Revoke,
    Deny,
    /// A host, a channel or a secret was set or removed.
    Service,
    /// An admin changed knowledge, history or memory.
    Data,
    /// Records were found to be missing from the log.
    Gap,
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A skill's calls over all its versions, including those refused before it ran.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Statistics {
    pub total_executions: u64,
    pub failures: u64,
    pub total_time_ms: f64,
    pub last_execution: Option<LastRun>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LastRun {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub error: Option<Code>,
    pub usage: Usage,
}
