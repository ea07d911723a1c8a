//! JSON-RPC messages, one to a line.
//!
//! rmcp's own transport drops a line that it cannot parse, and the client then waits for ever.
//! Clients do send such lines: JavaScript writes half an emoji as a lone `\ud83d`.

use std::io;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientRequest, JsonRpcRequest, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use skillbox_model::text::excerpt;
use skillbox_model::{Error, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

/// Room for the largest input that an admin can allow. The rest of a longer line is not kept.
const MAX_LINE_BYTES: usize = 64 << 20;
/// A pipe's worth, so that a large message takes few reads.
pub(crate) const BUFFER_BYTES: usize = 256 << 10;

pub(crate) type Reader = Box<dyn AsyncRead + Send + Unpin>;
pub(crate) type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub(crate) struct Lines {
    reader: BufReader<Reader>,
    /// rmcp drops `receive` whenever it has something else to do, so progress is kept here.
    line: Vec<u8>,
    is_skipping: bool,
    writer: Arc<Mutex<Writer>>,
    refusals: JoinSet<io::Result<()>>,
}

impl Lines {
    pub(crate) fn new(reader: Reader, writer: Writer) -> Self {
        Self {
            reader: BufReader::with_capacity(BUFFER_BYTES, reader),
            line: Vec::new(),
            is_skipping: false,
            writer: Arc::new(Mutex::new(writer)),
            refusals: JoinSet::new(),
        }
    }

    /// Answers the current line with an error, if it is a request or a batch of them. Nobody waits for anything else.
    fn refuse(&mut self, problem: &str, hint: &str) {
        let mut envelope = Envelope::default();
        let _ = serde_json::Deserializer::from_slice(&self.line).deserialize_map(&mut envelope);
        let batch: Vec<serde_json::Value> = serde_json::from_slice(&self.line).unwrap_or_default();
        let batched =
            batch.into_iter().filter_map(|mut request| serde_json::from_value(request.get_mut("id")?.take()).ok());
        for id in envelope.id.filter(|_| envelope.has_method).into_iter().chain(batched.take(1000)) {
            let error = ErrorData::invalid_request(Error::invalid_input(problem, hint).to_string(), None);
            let reply = self.send(ServerJsonRpcMessage::error(error, Some(id)));
            while self.refusals.try_join_next().is_some() {}
            self.refusals.spawn(reply);
        }
    }
}

impl Transport<RoleServer> for Lines {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let writer = self.writer.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let mut writer = writer.lock().await;
            writer.write_all(&line).await?;
            writer.flush().await
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let room = MAX_LINE_BYTES - self.line.len();
            (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.line).await.ok()?;
            if self.line.is_empty() {
                return None;
            }
            let is_cut = self.line.len() == MAX_LINE_BYTES && !self.line.ends_with(b"\n");
            let mut message = None;
            match (std::mem::replace(&mut self.is_skipping, is_cut), is_cut) {
                (true, _) => {}
                (false, true) => {
                    self.refuse(&format!("the request is longer than {} MiB", MAX_LINE_BYTES >> 20), "Send less.");
                }
                (false, false) => match parse(&self.line) {
                    Ok(parsed) => message = Some(parsed),
                    Err(cause) => self.refuse(
                        &format!("the request cannot be read: {}", excerpt(&cause.to_string(), 200)),
                        "Send one JSON-RPC message a line, not a batch, with whole Unicode characters, nested at most 128 deep.",
                    ),
                },
            }
            self.line.clear();
            self.line.shrink_to(4 * BUFFER_BYTES);
            if message.is_some() {
                return message;
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        let unsent = std::mem::take(&mut self.refusals).join_all();
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), unsent).await;
        Ok(())
    }
}

/// Parsing any message tries each kind in turn, so the kind that nearly all are is tried first.
fn parse(line: &[u8]) -> serde_json::Result<ClientJsonRpcMessage> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    match serde_json::from_slice::<JsonRpcRequest<CallToolRequest>>(line) {
        Ok(call) => json::check_numbers(line)
            .map(|()| ClientJsonRpcMessage::request(ClientRequest::CallToolRequest(call.request), call.id)),
        Err(_) => serde_json::from_slice(line),
    }
}

/// What can be learnt of a broken message. Skipping a value is more forgiving than reading it,
/// and what was found before a fault is kept.
#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    has_method: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            self.has_method |= key == "method";
            if key == "id" {
                self.id = members.next_value()?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
