use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use skillbox_model::{Limit, Result};
use skillbox_runtime::{Clock, Token};
use skillbox_server::{Listening, Server, Stopping};
use url::Url;

use crate::terminal;

/// Serve a team: MCP over HTTP, the REST API and the console, and fire schedules
///
/// Every caller needs a token, from `skillbox token create`. Stdout gets a link that signs an admin in
/// to the console, once. Stderr gets the log, as JSON lines.
#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on, or a port. Off loopback it needs `--url`, and TLS or a proxy
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7800", value_parser = address)]
    listen: SocketAddr,
    /// The address that callers use
    #[arg(long)]
    url: Option<Url>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Say that a proxy does TLS, and that callers can reach the server only through it
    #[arg(long)]
    behind_proxy: bool,
    /// How long runs may go on after SIGTERM or Ctrl-C. A second signal ends them at once
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = |text: &str| Limit::Timeout.parse(text).map_err(|error| error.hint))]
    drain: u64,
    /// For tests: the scheduler reads the time from this file
    #[arg(long, value_name = "FILE", hide = true)]
    clock: Option<PathBuf>,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        super::allow_many_connections();
        crate::api::check_here()?;
        let (runtime, stopping) =
            (super::open_runtime()?, Stopping { drain: super::stop_signal()?, ..Stopping::default() });
        let tls = self.tls_cert.zip(self.tls_key);
        let listening = Listening { address: self.listen, tls, is_behind_proxy: self.behind_proxy, url: self.url };
        let server = Server::bind(runtime.clone(), &listening, clock(self.clock), stopping.clone())?;
        runtime.allocation()?;

        let (url, (_, code)) = (server.url(), runtime.admin().create_token(Token::for_link())?);
        runtime.admin().set_server_url(url.as_str())?;
        terminal::line(format!("MCP:     {url}mcp\nREST:    {url}api/v1\nConsole: {url}#code={code}"))?;
        tokio::spawn(cancel_in_the_end(stopping, Duration::from_millis(self.drain)));
        server.run().await;
        Ok(())
    }
}

async fn cancel_in_the_end(stopping: Stopping, patience: Duration) {
    stopping.drain.cancelled().await;
    let _ = tokio::time::timeout(patience, super::stop_signal().unwrap_or_default().cancelled()).await;
    stopping.cancel.cancel();
}

fn clock(file: Option<PathBuf>) -> Clock {
    let Some(file) = file else { return Arc::new(Timestamp::now) };
    Arc::new(move || fs_err::read_to_string(&file).ok().and_then(|text| text.trim().parse().ok()).unwrap_or_default())
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    port.or_else(|| text.to_socket_addrs().ok()?.next()).ok_or("write it like 127.0.0.1:7800, [::]:443 or 7800")
}
