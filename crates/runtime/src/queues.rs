//! One task at a time for each key, within this process.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

/// While a task holds this, it is the first in its queue.
pub(crate) type First = OwnedMutexGuard<()>;

pub(crate) struct Queues<K>(Mutex<HashMap<K, Weak<tokio::sync::Mutex<()>>>>);

impl<K> Default for Queues<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash> Queues<K> {
    pub(crate) fn join(&self, key: &K) -> impl Future<Output = First> + use<K> {
        let mut queues = self.0.lock();
        let queue = queues.get(key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, queue| queue.strong_count() > 0);
            queues.insert(key.clone(), Arc::downgrade(&queue));
            queue
        });
        queue.lock_owned()
    }
}
