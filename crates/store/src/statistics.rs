//! Skills' statistics. A run writes only its audit record, so they are summed from the log when
//! asked for, starting from a stored checkpoint.

use std::collections::HashMap;
use std::ops::ControlFlow;

use skillbox_model::{Event, LastRun, Result, Statistics};

use crate::audit::{Checkpoint, Mark};
use crate::{AuditFilter, AuditLog, Snapshot, Store, Table};

/// Which audit log, and the offset in it, up to which [`Table::Statistics`] has counted.
const CHECKPOINT: &str = "statistics_checkpoint";

impl Store {
    /// The statistics of one skill, over every process's runs.
    pub fn statistics(&self, skill_id: u64) -> Result<Statistics> {
        self.audit.publish()?;
        self.state.read(|snapshot| {
            let (mut counted, _) = count_since_checkpoint(&self.audit, snapshot, |id| id == skill_id)?;
            counted.remove(&skill_id).map_or_else(|| stored(snapshot, skill_id), Ok)
        })
    }

    /// Indexes the audit log and moves the checkpoint to its end, so that neither is left to whoever asks next.
    pub fn digest_audit_log(&self) -> Result<()> {
        let Some(_alone) = self.locks.try_take("digesting the audit log")? else { return Ok(()) };
        let count =
            |snapshot: &Snapshot| Ok((checkpoint(snapshot)?, count_since_checkpoint(&self.audit, snapshot, |_| true)?));
        let (start, (counted, end)) = self.state.read(count)?;
        self.state.write(|transaction| {
            // Another machine may have been quicker.
            if checkpoint(transaction)? != start {
                return Ok(());
            }
            counted
                .iter()
                .try_for_each(|(id, statistics)| transaction.put(Table::Statistics, &id.to_string(), statistics))?;
            transaction.put(Table::Meta, CHECKPOINT, &end)
        })
    }
}

/// The statistics of the wanted skills that have run since the checkpoint, and the offset up to which they count.
fn count_since_checkpoint(
    log: &AuditLog,
    snapshot: &Snapshot,
    is_wanted: impl Fn(u64) -> bool,
) -> Result<(HashMap<u64, Statistics>, Checkpoint)> {
    let rest = log.since(checkpoint(snapshot)?.as_ref())?;
    let (log, (identity, origin)) = (&rest.reader, rest.origin.clone());
    let (runs, mut new) =
        (AuditFilter { event: Some(Event::Run), ..AuditFilter::default() }, HashMap::<u64, (Mark, Statistics)>::new());
    let end = log.marks(&runs, rest.start, |mark| {
        if mark.skill_id != 0 && is_wanted(mark.skill_id.into()) {
            let (_, sum) = new.entry(mark.skill_id.into()).or_insert_with(|| (*mark, Statistics::default()));
            sum.total_executions += 1;
            sum.failures += u64::from(mark.has_failed());
            sum.total_time_ms += mark.wall_time_ms;
        }
        ControlFlow::Continue(())
    })?;
    let add = |(id, (latest, new)): (u64, (Mark, Statistics))| {
        let (old, last) = (stored(snapshot, id)?, log.record(&latest)?);
        let sum = Statistics {
            total_executions: old.total_executions + new.total_executions,
            failures: old.failures + new.failures,
            total_time_ms: ((old.total_time_ms + new.total_time_ms) * 1e3).round() / 1e3,
            last_execution: last.map(|run| LastRun {
                time: run.time,
                error: run.error,
                usage: run.usage.unwrap_or_default(),
            }),
        };
        Ok((id, sum))
    };
    Ok((new.into_iter().map(add).collect::<Result<_>>()?, (identity, origin + end)))
}

fn stored(snapshot: &Snapshot, skill_id: u64) -> Result<Statistics> {
    Ok(snapshot.get(Table::Statistics, &skill_id.to_string())?.unwrap_or_default())
}

fn checkpoint(snapshot: &Snapshot) -> Result<Option<Checkpoint>> {
    snapshot.get(Table::Meta, CHECKPOINT)
}
