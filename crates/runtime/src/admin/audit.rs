//! Searching the audit log, and summing it up.

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{AgentName, AuditRecord, Error, Event, Result};

use crate::{Admin, Core};

/// Processes append without waiting for each other, so records are in order only roughly.
const DISORDER: SignedDuration = SignedDuration::from_mins(10);
const MAX_PERIODS: usize = 500;

/// Which records to find. Every field that is set must match.
#[derive(Debug, Clone, Default)]
pub struct AuditFilter {
    pub skill: Option<String>,
    pub agent: Option<AgentName>,
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
    pub event: Option<Event>,
    /// That run's records, and those of the runs that it called.
    pub run: Option<String>,
    /// Only runs that failed, or in which a host call was refused.
    pub only_failures: bool,
}

/// The runs that began in one stretch of time.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    #[schemars(with = "String")]
    pub start: Timestamp,
    pub calls: usize,
    pub errors: usize,
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
}

impl AuditFilter {
    fn matches(&self, record: &AuditRecord) -> bool {
        let is_called_by =
            |run: &String| record.detail.as_ref().is_some_and(|detail| detail.ends_with(&format!(" in run {run}")));
        self.skill.as_deref().is_none_or(|skill| record.is_of(skill.split('@').next().unwrap_or(skill)))
            && (self.agent.is_none() || self.agent == record.agent)
            && self.before.is_none_or(|before| record.time < before)
            && self.event.is_none_or(|event| record.event == event)
            && self.run.as_ref().is_none_or(|run| record.run == self.run || is_called_by(run))
            && (!self.only_failures || record.error.is_some() || !record.denials.is_empty())
    }
}

impl Core {
    /// Visits records from the newest to the oldest, and reads little further back than `since`. Blocks.
    pub(crate) fn read_audit_since(
        &self,
        since: Option<Timestamp>,
        mut visit: impl FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<()> {
        self.store.audit.reader()?.read_backwards(|record| match since {
            Some(since) if record.time < since => {
                // A run's record has the time at which it began, and is written when it ends.
                let took = record.usage.map_or(0.0, |usage| usage.wall_time_ms / 1000.0);
                let is_well_before = since.duration_since(record.time).as_secs_f64() > took + DISORDER.as_secs_f64();
                if is_well_before { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            }
            _ => visit(record),
        })
    }
}

impl Admin {
    /// The latest `limit` records that match, in the order in which they were written.
    pub fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditRecord>> {
        let mut found = Vec::new();
        self.visit_matching(filter, |record| {
            found.extend((found.len() < limit).then_some(record));
            if found.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        found.reverse();
        Ok(found)
    }

    /// The matching runs from the filter's `since` until now, in that many equal periods.
    pub fn activity(&self, filter: &AuditFilter, periods: usize) -> Result<Vec<Period>> {
        let (now, count) = (Timestamp::now(), i32::try_from(periods.clamp(1, MAX_PERIODS)).map_err(Error::internal)?);
        let since = filter.since.filter(|since| now.duration_since(*since).as_secs() > 0);
        let since = since.ok_or_else(|| Error::invalid_input("`since` is not in the past", "Give an earlier time."))?;
        let length = now.duration_since(since) / count;
        let mut all: Vec<_> = (0..count).map(|place| (since + length * place, 0, Vec::new())).collect();
        self.visit_matching(&AuditFilter { event: Some(Event::Run), ..filter.clone() }, |record| {
            let place = all.partition_point(|(start, ..)| *start <= record.time).saturating_sub(1);
            all[place].1 += usize::from(record.error.is_some());
            all[place].2.push(record.usage.unwrap_or_default().wall_time_ms);
            ControlFlow::Continue(())
        })?;
        let period = |(start, errors, mut times): (Timestamp, usize, Vec<f64>)| {
            times.sort_by(f64::total_cmp);
            let percentile =
                |percent: usize| times.get((times.len() * percent).div_ceil(100).saturating_sub(1)).copied();
            Period { start, calls: times.len(), errors, p50_ms: percentile(50), p95_ms: percentile(95) }
        };
        Ok(all.into_iter().map(period).collect())
    }

    fn visit_matching(
        &self,
        filter: &AuditFilter,
        mut visit: impl FnMut(AuditRecord) -> ControlFlow<()>,
    ) -> Result<()> {
        let with_version = filter.skill.as_ref().filter(|skill| skill.contains('@'));
        let digest =
            with_version.map(|skill| self.registry.get(skill)).transpose()?.map(|(entry, _)| entry.skill.active);
        self.core.read_audit_since(filter.since, |record| {
            let is_wanted = filter.matches(&record) && (digest.is_none() || digest == record.digest);
            if is_wanted { visit(record) } else { ControlFlow::Continue(()) }
        })
    }
}
