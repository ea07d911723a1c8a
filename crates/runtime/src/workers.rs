//! Where runs execute.
//!
//! Handing a call to another thread costs more than a quick call does. So a run starts on its
//! caller's thread, and moves to the workers the first time that it waits or yields. A guest that
//! spins therefore leaves the caller's thread after one turn, and long runs use every core.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::Poll;

use skillbox_model::{Error, Result};
use tokio::sync::RwLock;

/// One for the process: a tokio runtime cannot be dropped from async code, where handles are.
static THREADS: LazyLock<std::io::Result<tokio::runtime::Runtime>> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().thread_name("skillbox-worker").enable_all().build());

#[derive(Default)]
pub(crate) struct Workers {
    /// Each run on the workers holds this for reading.
    busy: Arc<RwLock<()>>,
}

impl Workers {
    /// Runs `work` to its end, even if the returned future is dropped after its first poll.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        mut work: Pin<Box<impl Future<Output = Result<T>> + Send + 'static>>,
    ) -> Result<T> {
        if let Poll::Ready(result) = poll_fn(|context| Poll::Ready(work.as_mut().poll(context))).await {
            return result;
        }
        let busy = self.busy.clone().try_read_owned();
        let task = THREADS.as_ref().map_err(Error::internal)?.spawn(async move {
            let _busy = busy;
            work.await
        });
        task.await.map_err(Error::internal)?
    }

    /// Runs `work` to its end unless the process exits first, whatever becomes of the returned future.
    pub(crate) async fn detach<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        THREADS.as_ref().map_err(Error::internal)?.spawn(work).await.map_err(Error::internal)?
    }

    /// Waits for the runs that are under way.
    pub(crate) async fn drain(&self) {
        drop(self.busy.write().await);
    }
}
