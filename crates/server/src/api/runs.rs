//! The audit trail.

use hyper::Method;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{AgentName, AuditRecord, Event, Result};
use skillbox_runtime::{AuditFilter, Period, Role};

use super::{Caller, Operation, Route};

/// Get the latest records that match, oldest first.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchAudit {
    pub skill: Option<String>,
    pub agent: Option<AgentName>,
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub before: Option<Timestamp>,
    pub event: Option<Event>,
    /// That run's records, and those of the runs that it called.
    pub run: Option<String>,
    /// Only runs that failed or had a host call refused.
    #[serde(default)]
    pub failed: bool,
    /// Without it, 50.
    pub limit: Option<usize>,
}

impl Operation for SearchAudit {
    const ROUTE: Route = Route::new(Method::GET, "/audit", Role::Admin);
    type Output = Vec<AuditRecord>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let Self { skill, agent, since, before, event, run, failed: only_failures, limit } = self;
        let filter = AuditFilter { skill, digest: None, agent, since, before, event, run, only_failures };
        caller.as_admin(move |admin| admin.audit(&filter, limit.unwrap_or(50))).await
    }
}

/// Count calls and errors, and measure latency, in equal periods from `since` until now.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetActivity {
    pub skill: Option<String>,
    pub agent: Option<AgentName>,
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// At most 500. Without it, 48.
    pub periods: Option<usize>,
}

impl Operation for GetActivity {
    const ROUTE: Route = Route::new(Method::GET, "/activity", Role::Admin);
    type Output = Vec<Period>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let filter =
            AuditFilter { skill: self.skill, agent: self.agent, since: Some(self.since), ..AuditFilter::default() };
        caller.as_admin(move |admin| admin.activity(&filter, self.periods.unwrap_or(48))).await
    }
}
