//! What a skill can ask of its host, one module each. Each type lives for one run, knows nothing of
//! WebAssembly, and enforces its own limits on size. The gate in front of them counts the calls.

pub mod config;
mod log;
mod memory;
mod replies;

pub use log::Log;
pub use memory::{Memory, MemoryOwner, Saved};
pub use replies::Replies;

use skillbox_model::{Error, Result};

/// Runs work that waits for the disk on a thread of its own, so that other runs, and this run's
/// deadline, carry on.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}
