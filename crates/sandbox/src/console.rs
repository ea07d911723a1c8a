//! A guest's stdout and stderr. They lead to its host, and never to this process's own streams.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::{Host, Stream};

/// Far more than is shown, so that a secret in the message is still whole when it is masked.
const LAST_WORDS_BYTES: usize = 32 * 1024;
const WRITE_BYTES: usize = 64 * 1024;
const PANICKED: &[u8] = b"panicked at ";

/// A guest's stderr from Rust's latest report of a panic on, which is kept even when its log is full.
#[derive(Default)]
pub(crate) struct LastWords(Mutex<Vec<u8>>);

impl LastWords {
    fn hear(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        let start = bytes.windows(PANICKED.len()).position(|window| window == PANICKED);
        if start.is_some() {
            kept.clear();
        } else if kept.is_empty() {
            return;
        }
        let (heard, room) = (&bytes[start.unwrap_or(0)..], LAST_WORDS_BYTES - kept.len());
        kept.extend_from_slice(&heard[..heard.len().min(room)]);
    }

    /// `panicked at FILE:LINE: MESSAGE`, with the message as it was written.
    pub(crate) fn panic_message(&self) -> Option<String> {
        let kept = self.0.lock();
        let text = String::from_utf8_lossy(&kept);
        let (place, message) = text.split_once('\n')?;
        Some(format!("{place} {}", message.rsplit_once("\nnote: run with").map_or(message, |(message, _)| message)))
    }
}

/// A stream that is always ready and never fills; the host decides what to keep.
#[derive(Clone)]
pub(crate) struct Console {
    pub(crate) host: Option<Arc<dyn Host>>,
    /// Only stderr has them.
    pub(crate) last_words: Option<Arc<LastWords>>,
}

impl Console {
    fn take(&self, bytes: &[u8]) {
        if let Some(host) = &self.host {
            host.print(if self.last_words.is_some() { Stream::Stderr } else { Stream::Stdout }, bytes);
        }
        if let Some(last_words) = &self.last_words {
            last_words.hear(bytes);
        }
    }
}

impl IsTerminal for Console {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Console {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Console {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.take(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(WRITE_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Console {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Console {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        self.take(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
