//! Skills' statistics. A run writes only its audit record, so they are summed from the log when
//! asked for, starting from a stored checkpoint.

use std::collections::HashMap;
use std::ops::ControlFlow;

use skillbox_model::{Event, LastRun, Result, Statistics};

use crate::audit::Mark;
use crate::{AuditFilter, AuditReader, Snapshot, Store, Table};

/// Which audit log, and the offset in it, up to which [`Table::Statistics`] has counted.
const CHECKPOINT: &str = "statistics_checkpoint";

impl Store {
    /// The statistics of one skill, over every process's runs.
    pub fn statistics(&self, skill_id: u64) -> Result<Statistics> {
        let log = self.audit.reader()?;
        self.state.read(|snapshot| {
            let (mut counted, _) = count_since_checkpoint(&log, snapshot, |id| id == skill_id)?;
            counted.remove(&skill_id).map_or_else(|| stored(snapshot, skill_id), Ok)
        })
    }

    /// Indexes the audit log and moves the checkpoint to its end, so that neither is left to whoever asks next.
    pub fn digest_audit_log(&self) -> Result<()> {
        let Some(_alone) = self.locks.try_take("digesting the audit log")? else { return Ok(()) };
        let log = self.audit.reader()?;
        let (counted, end) = self.state.read(|snapshot| count_since_checkpoint(&log, snapshot, |_| true))?;
        self.state.write(|transaction| {
            counted
                .iter()
                .try_for_each(|(id, statistics)| transaction.put(Table::Statistics, &id.to_string(), statistics))?;
            transaction.put(Table::Meta, CHECKPOINT, &(log.identity(), end))
        })
    }
}

/// The statistics of the wanted skills that have run since the checkpoint, and the offset up to which they count.
fn count_since_checkpoint(
    log: &AuditReader,
    snapshot: &Snapshot,
    is_wanted: impl Fn(u64) -> bool,
) -> Result<(HashMap<u64, Statistics>, u64)> {
    // Another log holds only records that have not been counted.
    let checkpoint =
        snapshot.get::<(String, u64)>(Table::Meta, CHECKPOINT)?.filter(|(identity, _)| *identity == log.identity());
    let (runs, mut new) =
        (AuditFilter { event: Some(Event::Run), ..AuditFilter::default() }, HashMap::<u64, (Mark, Statistics)>::new());
    let end = log.marks(&runs, checkpoint.map_or(0, |(_, offset)| offset), |mark| {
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
    Ok((new.into_iter().map(add).collect::<Result<_>>()?, end))
}

fn stored(snapshot: &Snapshot, skill_id: u64) -> Result<Statistics> {
    Ok(snapshot.get(Table::Statistics, &skill_id.to_string())?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use skillbox_model::{AuditRecord, Code};

    use super::*;

    #[test]
    fn runs_are_counted_once_across_checkpoints() {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        for round in 1..=3 {
            for run in 0..6000_u64 {
                let error = (run % 10 == 0).then_some(Code::Timeout);
                store
                    .audit
                    .append(&AuditRecord { skill_id: Some(2 + run % 2), error, ..AuditRecord::now(Event::Run) })
                    .unwrap();
            }
            store.audit.append(&AuditRecord { skill_id: Some(2), ..AuditRecord::now(Event::Disable) }).unwrap();
            let (even, odd) = (store.statistics(2).unwrap(), store.statistics(3).unwrap());
            assert_eq!((even.total_executions, even.failures), (3000 * round, 600 * round));
            assert_eq!((odd.total_executions, odd.failures), (3000 * round, 0));
            store.digest_audit_log().unwrap();
            assert_eq!(store.statistics(2), Ok(even));
        }
        let checkpoint: Option<(String, u64)> =
            store.state.read(|snapshot| snapshot.get(Table::Meta, CHECKPOINT)).unwrap();
        assert_eq!(checkpoint.unwrap().1, store.audit.reader().unwrap().len().unwrap());

        std::fs::remove_file(home.path().join("audit.jsonl")).unwrap();
        let store = Store::open(home.path()).unwrap();
        store.audit.append(&AuditRecord { skill_id: Some(3), ..AuditRecord::now(Event::Run) }).unwrap();
        assert_eq!(store.statistics(3).unwrap().total_executions, 9001);
    }
}
