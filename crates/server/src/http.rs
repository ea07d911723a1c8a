//! `skillbox serve`: connections, the scheduler beside them, and stopping.

mod address;
mod holders;
mod log;
mod metrics;
mod reply;
mod request;
mod routes;
mod traffic;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use serde_json::json;
use skillbox_model::{Error, Result};
use skillbox_runtime::{CancellationToken, Clock, Runtime, Scheduler};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use url::Url;

pub use address::Listening;
pub(crate) use address::check_private;

/// For a request's head, and so also for an idle connection. It outlasts the 60 seconds for which proxies keep one.
const HEAD_TIMEOUT: Duration = Duration::from_secs(65);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    scheduler: Scheduler,
    shared: Arc<Shared>,
}

/// The two steps of a shutdown.
#[derive(Clone, Default)]
pub struct Stopping {
    /// Nothing new is taken on, and what is under way may finish.
    pub drain: CancellationToken,
    /// What is still under way is cancelled, and recorded.
    pub cancel: CancellationToken,
}

/// What every request needs.
struct Shared {
    runtime: Runtime,
    url: Url,
    stopping: Stopping,
    routes: routes::Routes,
    holders: holders::Holders,
    traffic: Arc<traffic::Traffic>,
    metrics: Arc<metrics::Metrics>,
    log: log::Log,
}

impl Server {
    /// Fails with `invalid_config` if tokens would cross a network unencrypted. The log goes to stderr.
    pub fn bind(runtime: Runtime, listening: &Listening, clock: Clock, stopping: Stopping) -> Result<Self> {
        let (listener, tls, url) = listening.bind()?;
        let (log, metrics) = (log::Log::start()?, Arc::new(metrics::Metrics::new()));
        let (run_log, run_metrics) = (log.clone(), metrics.clone());
        runtime.observe(move |record, said| {
            run_metrics.count_run(record);
            run_log.run(record, said);
        });
        let (scheduler, routes, holders, traffic) =
            (runtime.scheduler(clock)?, routes::Routes::new()?, holders::Holders::default(), Arc::default());
        Ok(Self {
            listener,
            tls,
            scheduler,
            shared: Arc::new(Shared { runtime, url, stopping, routes, holders, traffic, metrics, log }),
        })
    }

    /// Where callers find it. It ends in `/`.
    pub fn url(&self) -> &Url {
        &self.shared.url
    }

    /// Returns once it has been told to stop, and all that it began has ended.
    pub async fn run(self) {
        let Self { listener, tls, scheduler, shared } = self;
        let (Stopping { drain, cancel }, log) = (shared.stopping.clone(), shared.log.clone());
        log.write("info", "listening", &json!({"address": listener.local_addr().ok(), "url": shared.url}));
        let firing = tokio::spawn(scheduler.run(drain.clone(), cancel.clone(), log.reporter("scheduler")));
        let watching = tokio::spawn(holders::end_revoked(shared.clone()));
        let connections = GracefulShutdown::new();
        while let Some(accepted) = drain.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, _)) => {
                    tokio::spawn(accept(shared.clone(), stream, tls.clone(), connections.watcher()));
                }
                Err(cause) => {
                    // Most likely there are no descriptors left, which trying at once would not change.
                    log.reporter("accept")(&Error::internal(cause));
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(listener);
        log.write("info", "draining", &json!({"requests": shared.traffic.under_way()}));
        // After cancelling, callers get a moment to be told so.
        let given_up = async {
            cancel.cancelled().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        };
        tokio::select! {
            () = connections.shutdown() => {}
            () = given_up => {}
        }
        let _ = firing.await;
        cancel.cancel();
        watching.abort();
        shared.runtime.drain().await;
        log.write("info", "stopped", &json!({}));
        log.flush().await;
    }
}

async fn accept(shared: Arc<Shared>, stream: TcpStream, tls: Option<TlsAcceptor>, watcher: Watcher) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = tls else { return converse(shared, stream, watcher).await };
    if let Ok(Ok(stream)) = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await {
        converse(shared, stream, watcher).await;
    }
}

async fn converse(shared: Arc<Shared>, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, watcher: Watcher) {
    let service = hyper::service::service_fn(move |request| {
        let shared = shared.clone();
        async move { Ok::<_, Infallible>(shared.handle(request).await) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    // A connection that breaks is its client's business.
    let _ = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await;
}
