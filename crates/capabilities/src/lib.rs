//! What a skill can ask of its host, one module each. None of them knows of WebAssembly. Each
//! enforces its own limits on size; the gate in front of them counts the calls.

pub mod browser;
pub mod channels;
pub mod config;
pub mod corpus;
pub mod files;
mod guard;
pub mod history;
pub mod knowledge;
mod log;
mod memory;
pub mod network;
mod ranking;
pub mod replies;
pub mod schedules;
mod secrets;
pub mod shell;
mod ssh;
pub mod time_words;
pub mod web;

pub use guard::{Fault, Guard, Reach};
pub use log::Log;
pub use memory::{Memory, MemoryOwner, Saved};
pub use ranking::Ranking;
pub use replies::Replies;
pub use secrets::Vault;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use skillbox_model::{Error, Result};

/// Runs work that waits for the disk on a thread of its own, so that other runs, and this run's
/// deadline, carry on.
pub async fn blocking<T: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

/// As [`blocking`], for work that can be long. A thread cannot be stopped from outside, so the work
/// must ask now and then whether its run still exists.
pub async fn abandonable<T: Send + 'static, E: From<Error> + Send + 'static>(
    work: impl FnOnce(&Wanted) -> Result<T, E> + Send + 'static,
) -> Result<T, E> {
    struct Waiter(Arc<AtomicBool>);
    impl Drop for Waiter {
        fn drop(&mut self) {
            self.0.store(false, Ordering::Relaxed);
        }
    }
    let waiter = Waiter(Arc::new(AtomicBool::new(true)));
    let wanted = Wanted(waiter.0.clone());
    blocking(move || work(&wanted)).await
}

/// Whether anyone still waits for a piece of [`abandonable`] work.
pub struct Wanted(Arc<AtomicBool>);

impl Wanted {
    pub fn still(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// A reader that fails once nobody waits.
    fn reading<R: std::io::Read>(&self, source: R) -> impl std::io::Read {
        struct WhileWanted<'a, R>(&'a Wanted, R);
        impl<R: std::io::Read> std::io::Read for WhileWanted<'_, R> {
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                if self.0.still() { self.1.read(buffer) } else { Err(std::io::Error::other("the run has ended")) }
            }
        }
        WhileWanted(self, source)
    }
}
