//! Taking turns at one skill's memory for one agent, across all processes.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use skillbox_capabilities::{MemoryOwner, blocking};
use skillbox_model::Result;
use skillbox_store::{Lock, Store};
use tokio::sync::OwnedMutexGuard;

/// While a run holds this, no other changes its memory.
pub(crate) struct Turn {
    _among_processes: Lock,
    _in_this_process: OwnedMutexGuard<()>,
}

/// This process's runs queue here, so that only the first of them polls for the lock.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<MemoryOwner, Weak<tokio::sync::Mutex<()>>>>);

impl Turns {
    pub(crate) async fn take(&self, store: &Arc<Store>, owner: &MemoryOwner) -> Result<Turn> {
        let first_in_queue = self.queue(owner).lock_owned().await;
        loop {
            let (store, owner) = (store.clone(), owner.clone());
            match blocking(move || store.try_turn(owner.as_str())).await? {
                Some(lock) => return Ok(Turn { _among_processes: lock, _in_this_process: first_in_queue }),
                None => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        }
    }

    fn queue(&self, owner: &MemoryOwner) -> Arc<tokio::sync::Mutex<()>> {
        let mut queues = self.0.lock();
        queues.get(owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(owner.clone(), Arc::downgrade(&queue));
            queue
        })
    }
}
