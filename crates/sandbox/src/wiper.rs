//! Wiping a large instance takes as long as a quick call does, so another thread does it.

use std::sync::mpsc::{SyncSender, sync_channel};

use wasmtime::Store;

use crate::instance::InstanceState;

/// A smaller instance is wiped more quickly than a thread is woken.
pub(crate) const WORTH_HANDING_OVER: u64 = 2 << 20;
/// Those that wait, and the one that is being wiped. They still have their places in the pool.
pub(crate) const MAX_SPENT: u32 = 2;

pub(crate) struct Wiper(SyncSender<Store<InstanceState>>);

impl Wiper {
    pub(crate) fn start() -> std::io::Result<Self> {
        let (sender, spent) = sync_channel(MAX_SPENT as usize - 1);
        std::thread::Builder::new().name("skillbox-wiper".to_owned()).spawn(move || spent.iter().for_each(drop))?;
        Ok(Self(sender))
    }

    /// If the thread is behind, it is wiped here.
    pub(crate) fn take(&self, store: Store<InstanceState>) {
        drop(self.0.try_send(store));
    }
}
