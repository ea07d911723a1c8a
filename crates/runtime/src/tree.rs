//! What the runs of one call share when skills call each other.

use std::sync::Arc;

use parking_lot::Mutex;
use skillbox_model::{Limit, Limits, Usage};
use skillbox_sandbox::Budget;
use tokio::sync::{OwnedRwLockReadGuard, RwLock};

use crate::run::Run;

pub(crate) struct Tree {
    /// The root's. Each run keeps to its own as well.
    pub(crate) limits: Limits,
    pub(crate) budget: Arc<Budget>,
    /// The host calls of all its runs.
    pub(crate) counts: Mutex<Usage>,
    /// Each branch holds this for reading.
    busy: Arc<RwLock<()>>,
}

/// A run's place beneath the root. The tree is not finished until this is dropped.
pub(crate) struct Branch {
    pub(crate) tree: Arc<Tree>,
    /// The root's is 0.
    pub(crate) level: usize,
    /// For its audit record.
    pub(crate) called_by: String,
    _busy: Option<OwnedRwLockReadGuard<()>>,
}

impl Tree {
    /// The tree that an attempt at this run is in: its caller's, or a new one if it can call others.
    pub(crate) fn of(run: &Run) -> Option<Arc<Self>> {
        let new = || {
            let Run { limits, .. } = *run;
            Arc::new(Self {
                limits,
                budget: Arc::new(Budget::new(limits)),
                counts: Mutex::default(),
                busy: Arc::default(),
            })
        };
        run.branch.as_ref().map(|branch| branch.tree.clone()).or_else(|| run.calling_level().map(|_| new()))
    }

    pub(crate) fn branch_from(self: &Arc<Self>, caller: &Run) -> Branch {
        Branch {
            tree: self.clone(),
            level: caller.calling_level().unwrap_or(0) + 1,
            called_by: format!("called by {} in run {:016x}", caller.skill.address, caller.id),
            _busy: self.busy.clone().try_read_owned().ok(),
        }
    }

    /// Waits until the runs that the root left behind have been stopped and recorded, and returns what all have used.
    pub(crate) async fn finish(&self, own: Usage) -> Usage {
        drop(self.busy.write().await);
        let Usage { memory_bytes, output_chars, truncated, .. } = own;
        Usage { fuel: self.budget.fuel_used(), memory_bytes, output_chars, truncated, ..*self.counts.lock() }
    }
}

impl Branch {
    /// The output limit is there for a model's sake. A skill takes as much from another as it could as its input.
    pub(crate) fn limits(own: &Limits) -> Limits {
        own.with(Limit::OutputChars, own.get(Limit::OutputChars).max(own.get(Limit::InputSize)))
    }
}
