//! The server's log: one JSON object to a line, on stderr. It holds no token, input, output or query.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use hyper::{Method, StatusCode};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use skillbox_model::text::printable;
use skillbox_model::{AgentName, AuditRecord, Code, Error, Event, Result};
use skillbox_runtime::Token;
use tokio::sync::oneshot;

/// Beyond this, lines are dropped: a stalled reader must not stall the server.
const MAX_QUEUED: usize = 4096;
/// Lines gather for this long, so that a busy server does not wake a thread for each.
const GATHERING: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(super) struct Log {
    queue: SyncSender<Queued>,
    dropped: Arc<AtomicU64>,
}

enum Queued {
    Line(String),
    Flush(oneshot::Sender<()>),
}

#[derive(Serialize)]
struct Line<'a, T> {
    time: Timestamp,
    level: &'a str,
    event: &'a str,
    #[serde(flatten)]
    fields: T,
}

#[derive(Serialize)]
struct Request<'a> {
    method: &'a str,
    route: &'a str,
    status: u16,
    ms: f64,
    agent: Option<&'a AgentName>,
    token: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
}

impl Log {
    pub(super) fn start() -> Result<Self> {
        let (queue, queued) = sync_channel(MAX_QUEUED);
        std::thread::Builder::new()
            .name("skillbox-log".into())
            .spawn(move || print(&queued))
            .map_err(Error::internal)?;
        Ok(Self { queue, dropped: Arc::default() })
    }

    pub(super) fn write(&self, level: &str, event: &str, fields: &impl Serialize) {
        let line = serde_json::to_string(&Line { time: Timestamp::now(), level, event, fields }).unwrap_or_default();
        if self.queue.try_send(Queued::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub(super) fn request(
        &self,
        method: &Method,
        route: &str,
        status: StatusCode,
        took: Duration,
        token: Option<&Token>,
        error: Option<&Error>,
    ) {
        let is_ours = status == StatusCode::INTERNAL_SERVER_ERROR;
        let fields = Request {
            method: method.as_str(),
            route,
            status: status.as_u16(),
            ms: (took.as_secs_f64() * 1e6).round() / 1e3,
            agent: token.map(|token| &token.agent),
            token: token.map(|token| token.id.as_str()),
            error: error.map(|error| error.code),
            // Other messages may quote what the caller sent.
            message: error.filter(|_| is_ours).map(|error| error.message.as_str()),
        };
        self.write(if is_ours { "error" } else { "info" }, "request", &fields);
    }

    /// A run that succeeds and logs nothing is only in the audit log.
    pub(super) fn run(&self, record: &AuditRecord, log: &str) {
        let AuditRecord { event, run, skill, agent, error, detail, .. } = record;
        if *event == Event::Firing || error.is_some() || !log.is_empty() {
            let fields =
                json!({"run": run, "skill": skill, "agent": agent, "error": error, "detail": detail, "log": log});
            self.write(if error.is_some() { "warn" } else { "info" }, &event.to_string(), &fields);
        }
    }

    pub(super) fn reporter(&self, event: &'static str) -> impl Fn(&Error) + use<> {
        let log = self.clone();
        move |error| log.write("error", event, &json!({"error": error.code, "message": error.message}))
    }

    pub(super) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub(super) async fn flush(&self) {
        let (done, is_done) = oneshot::channel();
        let _ = self.queue.try_send(Queued::Flush(done));
        let _ = tokio::time::timeout(Duration::from_secs(1), is_done).await;
    }
}

fn print(queued: &Receiver<Queued>) {
    while let Ok(first) = queued.recv() {
        let (mut text, mut waiting) = (String::new(), Vec::new());
        for item in [first].into_iter().chain(queued.try_iter().take(MAX_QUEUED)) {
            match item {
                Queued::Line(line) => text.extend([&line, "\n"]),
                Queued::Flush(done) => waiting.push(done),
            }
        }
        let _ = std::io::stderr().write_all(printable(&text).as_bytes());
        drop(waiting);
        std::thread::sleep(GATHERING);
    }
}
