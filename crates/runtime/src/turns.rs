//! Taking turns at one skill's memory for one agent, across all processes.

use std::sync::Arc;
use std::time::Duration;

use skillbox_capabilities::{MemoryOwner, blocking};
use skillbox_model::Result;
use skillbox_store::{Lock, Store};

use crate::queues::{First, Queues};

/// While a run holds this, no other changes its memory.
pub(crate) struct Turn {
    _among_processes: Lock,
    _in_this_process: First,
}

/// This process's runs queue here, so that only the first of them polls for the lock.
#[derive(Default)]
pub(crate) struct Turns(Queues<MemoryOwner>);

impl Turns {
    pub(crate) async fn take(&self, store: &Arc<Store>, owner: &MemoryOwner) -> Result<Turn> {
        let first_in_queue = self.0.join(owner).await;
        loop {
            let (store, owner) = (store.clone(), owner.clone());
            match blocking(move || store.try_turn(owner.as_str())).await? {
                Some(lock) => return Ok(Turn { _among_processes: lock, _in_this_process: first_in_queue }),
                None => tokio::time::sleep(Duration::from_millis(2)).await,
            }
        }
    }
}
