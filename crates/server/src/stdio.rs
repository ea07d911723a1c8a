//! MCP on this process's stdin and stdout.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;

use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use skillbox_model::text::excerpt;
use skillbox_model::{Error, Result};
use skillbox_runtime::CancellationToken;
use tokio::net::UnixStream;

use crate::McpServer;
use crate::lines::{Lines, Reader, Writer};

/// Serves until the client closes stdin or `stop` is cancelled. Runs still going are then cancelled.
pub async fn serve_stdio(server: McpServer, stop: CancellationToken) -> Result<()> {
    let (reader, writer) = streams();
    match server.serve_with_ct(Lines::new(reader, writer), stop).await {
        Ok(running) => running.waiting().await.map(drop).map_err(Error::internal),
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
        Err(cause) => Err(Error::invalid_input(
            format!("the MCP session could not start: {}", excerpt(&cause.to_string(), 300)),
            "`skillbox mcp` is meant to be started by an MCP client.",
        )),
    }
}

/// Tokio's own stdin and stdout hand every read and write to another thread, which takes longer
/// than a quick skill does. Pipes and sockets, which is what clients give us, can do without.
fn streams() -> (Reader, Writer) {
    if let (Some(input), Some(output)) = (socket(std::io::stdin().as_fd()), socket(std::io::stdout().as_fd()))
        && let (Ok(reader), Ok(writer)) = (nonblocking(input), nonblocking(output))
    {
        return (Box::new(reader), Box::new(writer));
    }
    // A large message then passes in one piece, and neither side has to be woken for the rest.
    #[cfg(target_os = "linux")]
    for pipe in [std::io::stdin().as_fd(), std::io::stdout().as_fd()] {
        let _ = rustix::pipe::fcntl_setpipe_size(pipe, crate::lines::BUFFER_BYTES);
    }
    let (reader, writer) = rmcp::transport::io::stdio_pipes();
    (Box::new(reader), Box::new(writer))
}

fn socket(stream: BorrowedFd<'_>) -> Option<File> {
    let file = File::from(stream.try_clone_to_owned().ok()?);
    file.metadata().ok()?.file_type().is_socket().then_some(file)
}

fn nonblocking(socket: File) -> std::io::Result<UnixStream> {
    let stream = std::os::unix::net::UnixStream::from(std::os::fd::OwnedFd::from(socket));
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}
