//! Searching the audit log.

use jiff::Timestamp;
use skillbox_model::{AgentName, AuditRecord, Result};

use crate::Admin;

/// Which records to find. Every field that is set must match.
#[derive(Debug, Clone, Default)]
pub struct AuditFilter {
    pub skill: Option<String>,
    pub agent: Option<AgentName>,
    pub since: Option<Timestamp>,
    /// Only runs that failed, or in which a host call was refused.
    pub only_failures: bool,
}

impl AuditFilter {
    fn matches(&self, record: &AuditRecord) -> bool {
        self.skill.as_deref().is_none_or(|skill| record.is_of(skill))
            && (self.agent.is_none() || self.agent == record.agent)
            && self.since.is_none_or(|since| record.time >= since)
            && (!self.only_failures || record.error.is_some() || !record.denials.is_empty())
    }
}

impl Admin {
    /// The latest `limit` records that match, in the order in which they were written.
    pub fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditRecord>> {
        let mut found = self.core.store.audit.reader()?.latest(limit, |record| filter.matches(record), || true)?;
        found.reverse();
        Ok(found)
    }
}
