//! Skills' statistics. A run writes only its audit record, so they are summed from the log when
//! asked for, starting from a stored checkpoint.

use std::collections::HashMap;

use skillbox_model::{Event, Result, Statistics};

use crate::{AuditReader, Snapshot, Store, Table};

/// Which audit log, and the offset in it, up to which [`Table::Statistics`] has counted.
const CHECKPOINT: &str = "statistics_checkpoint";
/// Reading less than this again is cheaper than a commit.
const WORTH_A_CHECKPOINT: u64 = 256 * 1024;

impl Store {
    /// The statistics of one skill, over every process's runs.
    pub fn statistics(&self, skill_id: u64) -> Result<Statistics> {
        let log = self.audit.reader()?;
        let (checkpoint, start, end, mut changed, stored) = self.state.read(|snapshot| {
            let checkpoint: Option<(String, u64)> = snapshot.get(Table::Meta, CHECKPOINT)?;
            // Another log holds only records that have not been counted.
            let start = checkpoint
                .as_ref()
                .filter(|(identity, _)| *identity == log.identity())
                .map_or(0, |(_, offset)| *offset);
            let (end, changed) = count_from(&log, start, snapshot)?;
            Ok((checkpoint, start, end, changed, stored(snapshot, skill_id)?))
        })?;
        if end - start >= WORTH_A_CHECKPOINT {
            // The answer is right without the checkpoint, so failing to store one is no error.
            let _ = self.state.write(|transaction| {
                if transaction.get(Table::Meta, CHECKPOINT)? != checkpoint {
                    return Ok(());
                }
                for (id, statistics) in &changed {
                    transaction.put(Table::Statistics, &id.to_string(), statistics)?;
                }
                transaction.put(Table::Meta, CHECKPOINT, &(log.identity(), end))
            });
        }
        Ok(changed.remove(&skill_id).unwrap_or(stored))
    }
}

/// Adds the runs after `start` to the stored statistics of the skills that they are of.
fn count_from(log: &AuditReader, start: u64, snapshot: &Snapshot) -> Result<(u64, HashMap<u64, Statistics>)> {
    let mut changed: HashMap<u64, Result<Statistics>> = HashMap::new();
    let end = log.read_from(start, |record| {
        if let (Event::Run, Some(id)) = (record.event, record.skill_id)
            && let Ok(statistics) = changed.entry(id).or_insert_with(|| stored(snapshot, id))
        {
            statistics.count(&record);
        }
    })?;
    Ok((end, changed.into_iter().map(|(id, statistics)| Ok((id, statistics?))).collect::<Result<_>>()?))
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
                    .append(&AuditRecord { skill_id: Some(run % 2), error, ..AuditRecord::now(Event::Run) })
                    .unwrap();
            }
            store.audit.append(&AuditRecord { skill_id: Some(0), ..AuditRecord::now(Event::Disable) }).unwrap();
            let (even, odd) = (store.statistics(0).unwrap(), store.statistics(1).unwrap());
            assert_eq!((even.total_executions, even.failures), (3000 * round, 600 * round));
            assert_eq!((odd.total_executions, odd.failures), (3000 * round, 0));
        }
        let checkpoint: Option<(String, u64)> =
            store.state.read(|snapshot| snapshot.get(Table::Meta, CHECKPOINT)).unwrap();
        assert_eq!(checkpoint.unwrap().1, store.audit.reader().unwrap().len().unwrap());

        std::fs::remove_file(home.path().join("audit.jsonl")).unwrap();
        let store = Store::open(home.path()).unwrap();
        store.audit.append(&AuditRecord { skill_id: Some(1), ..AuditRecord::now(Event::Run) }).unwrap();
        assert_eq!(store.statistics(1).unwrap().total_executions, 9001);
    }
}
