//! Searching the audit log, and summing it up.

use std::ops::ControlFlow;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{AuditRecord, Error, Event, Result};
use skillbox_store::AuditFilter;

use crate::Admin;

const MAX_PERIODS: usize = 500;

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

impl Admin {
    /// The latest `limit` records that match, in the order in which they were written. The skill may be `NAME@VERSION`.
    pub fn audit(&self, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditRecord>> {
        let mut found = self.core.store.audit.reader()?.latest(&self.resolved(filter)?, limit, |_| true, || true)?;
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
        let (runs, step) = (
            AuditFilter { event: Some(Event::Run), ..self.resolved(filter)? },
            length.as_micros().try_into().unwrap_or(i64::MAX),
        );
        self.core.store.audit.reader()?.marks(&runs, 0, |mark| {
            let place =
                usize::try_from((mark.microsecond() - since.as_microsecond()) / step).unwrap_or(0).min(all.len() - 1);
            all[place].1 += usize::from(mark.has_failed());
            all[place].2.push(mark.wall_time_ms);
            ControlFlow::Continue(())
        })?;
        let period = |(start, errors, mut times): (Timestamp, usize, Vec<f64>)| {
            let calls = times.len();
            let mut percentile = |percent: usize| {
                (calls * percent)
                    .div_ceil(100)
                    .checked_sub(1)
                    .map(|rank| *times.select_nth_unstable_by(rank, f64::total_cmp).1)
            };
            Period { start, calls, errors, p50_ms: percentile(50), p95_ms: percentile(95) }
        };
        Ok(all.into_iter().map(period).collect())
    }

    fn resolved(&self, filter: &AuditFilter) -> Result<AuditFilter> {
        let Some((text, (name, _))) = filter.skill.as_ref().and_then(|text| Some((text, text.split_once('@')?))) else {
            return Ok(filter.clone());
        };
        Ok(AuditFilter {
            skill: Some(name.to_owned()),
            digest: Some(self.registry.get(text)?.0.skill.active),
            ..filter.clone()
        })
    }
}
