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
        self.skill.as_deref().is_none_or(|skill| record.is_of(skill.split('@').next().unwrap_or(skill)))
            && (self.agent.is_none() || self.agent == record.agent)
            && self.since.is_none_or(|since| record.time >= since)
            && (!self.only_failures || record.error.is_some() || !record.denials.is_empty())
    }
}

impl Admin {
    /// The latest `limit` records that match, in the order in which they were written.
    pub fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditRecord>> {
        let with_version = filter.skill.as_ref().filter(|skill| skill.contains('@'));
        let digest =
            with_version.map(|skill| self.registry.get(skill)).transpose()?.map(|(entry, _)| entry.skill.active);
        let matches = |record: &AuditRecord| filter.matches(record) && (digest.is_none() || digest == record.digest);
        let mut found = self.core.store.audit.reader()?.latest(limit, matches, || true)?;
        found.reverse();
        Ok(found)
    }
}
