//! Wiping a large instance takes longer than a quick call does, so its caller gets the answer first.

use std::sync::Arc;

use parking_lot::Mutex;
use wasmtime::Store;

use crate::instance::InstanceState;

/// A smaller instance is wiped more quickly than that can be put off.
pub(crate) const WORTH_PUTTING_OFF: u64 = 2 << 20;

/// At most one instance whose run is over. Nothing can enter it again. It is dropped under the lock, so that no
/// second one takes a place in the pool meanwhile.
#[derive(Clone, Default)]
pub(crate) struct Spent(Arc<Mutex<Option<Store<InstanceState>>>>);

impl Spent {
    pub(crate) fn put(&self, store: Store<InstanceState>) {
        let Some(mut place) = self.0.try_lock().filter(|place| place.is_none()) else { return };
        *place = Some(store);
        let later = self.clone();
        tokio::spawn(async move {
            // Tokio comes back from this once its other tasks, such as sending the answer, have had their turn.
            tokio::task::yield_now().await;
            *later.0.lock() = None;
        });
    }

    /// Before a new instance, which can then have the slot whose memory is already resident.
    pub(crate) fn wipe(&self) {
        if let Some(mut place) = self.0.try_lock() {
            *place = None;
        }
    }
}
