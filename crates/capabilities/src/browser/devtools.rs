//! Chromium's DevTools protocol on a pair of pipes: JSON messages, each ended by a NUL.
#![expect(clippy::doc_markdown, reason = "a product's name")]

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, oneshot};

const MAX_MESSAGE_BYTES: u64 = 64 << 20;
/// A request that does not fit in the queue stays paused for good.
const QUEUED_REQUESTS: usize = 512;

pub(super) struct DevTools(Arc<Pipes>);

struct Pipes {
    input: tokio::sync::Mutex<ChildStdin>,
    last_id: AtomicU64,
    /// Gone once the browser is.
    waiting: Mutex<Option<HashMap<u64, oneshot::Sender<Value>>>>,
}

impl DevTools {
    /// Also returns the requests that the browser pauses, and the future that reads its messages,
    /// which must be polled for anything to be answered.
    pub(super) fn connect(
        input: ChildStdin,
        output: ChildStdout,
    ) -> (Self, mpsc::Receiver<Value>, impl Future<Output = ()>) {
        let pipes =
            Arc::new(Pipes { input: input.into(), last_id: AtomicU64::new(0), waiting: Some(HashMap::new()).into() });
        let (pause, paused) = mpsc::channel(QUEUED_REQUESTS);
        let tools = Self(pipes.clone());
        let listen = async move {
            let (mut output, mut bytes) = (BufReader::new(output), Vec::new());
            while (&mut output).take(MAX_MESSAGE_BYTES).read_until(0, &mut bytes).await.is_ok()
                && bytes.pop() == Some(0)
            {
                let mut message: Value = serde_json::from_slice(&std::mem::take(&mut bytes)).unwrap_or_default();
                if let Some(caller) = message["id"].as_u64().and_then(|id| pipes.waiting.lock().as_mut()?.remove(&id)) {
                    let _ = caller.send(message);
                } else if message["method"] == "Fetch.requestPaused" {
                    let _ = pause.try_send(message["params"].take());
                } else if message["method"] == "Page.javascriptDialogOpening" {
                    // An open alert would stop the page for ever.
                    let _ = pipes
                        .send(0, message["sessionId"].as_str(), "Page.handleJavaScriptDialog", json!({"accept": false}))
                        .await;
                }
            }
            pipes.waiting.lock().take();
        };
        (tools, paused, listen)
    }

    /// Calls a method of the page with that session, or of the browser.
    pub(super) async fn call(&self, session: Option<&str>, method: &str, parameters: Value) -> Result<Value> {
        let id = self.0.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        self.0.waiting.lock().as_mut().ok_or_else(closed)?.insert(id, sender);
        self.0.send(id, session, method, parameters).await.map_err(|_| closed())?;
        let mut answer = answer.await.map_err(|_| closed())?;
        match answer["error"]["message"].as_str() {
            Some(problem) => Err(Error::new(
                Code::Unreachable,
                format!("the browser failed at {method}: {}", excerpt(problem, 200)),
                "Try again.",
            )),
            None => Ok(answer["result"].take()),
        }
    }
}

impl Pipes {
    async fn send(&self, id: u64, session: Option<&str>, method: &str, parameters: Value) -> std::io::Result<()> {
        let mut message = json!({"id": id, "method": method});
        message["params"] = parameters;
        if let Some(session) = session {
            message["sessionId"] = session.into();
        }
        self.input.lock().await.write_all(format!("{message}\0").as_bytes()).await
    }
}

pub(super) fn closed() -> Error {
    Error::new(Code::Unavailable, "the browser has closed", "Try again.")
}
