//! The runs that are under way in this process.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use skillbox_model::{AgentName, AuditRecord, Event};

use crate::run::Run;

/// Counts on from a random start, so that processes need not agree on anything.
pub(crate) fn next_run_id() -> u64 {
    static NEXT: LazyLock<AtomicU64> = LazyLock::new(|| RandomState::new().hash_one(()).into());
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Default)]
pub(crate) struct Running(Mutex<Vec<Arc<Run>>>);

/// Lists its run until it is dropped.
pub(crate) struct Listed<'a>(&'a Running, u64);

impl Running {
    pub(crate) fn enter(&self, run: &Arc<Run>) -> Listed<'_> {
        self.0.lock().push(run.clone());
        Listed(self, run.id)
    }

    /// Each as the record that it will leave, so far as that is known.
    pub(crate) fn of(&self, agent: &AgentName) -> Vec<AuditRecord> {
        let runs = self.0.lock();
        runs.iter()
            .filter(|run| run.agent == *agent)
            .map(|run| AuditRecord { time: run.began, ..run.record(Event::Run) })
            .collect()
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.0.lock().retain(|run| run.id != self.1);
    }
}
