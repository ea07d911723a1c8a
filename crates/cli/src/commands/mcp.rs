use std::io::IsTerminal;
use std::sync::mpsc;
use std::time::Duration;

use skillbox_model::{AgentName, Result};
use skillbox_runtime::Allocation;
use skillbox_server::{McpServer, serve_stdio};

use crate::terminal;

/// Logs waiting for stderr. A client may never read it, so beyond this they are dropped.
const QUEUED_LOGS: usize = 256;

/// Serve the skills to an MCP client on stdin and stdout
///
/// For Claude Code: `claude mcp add skillbox -- skillbox mcp`. Skills' logs go to stderr.
#[derive(clap::Args)]
pub struct Mcp {
    /// The agent whose memory the skills use, and whom the audit log names
    #[arg(long, default_value_t)]
    agent: AgentName,
}

impl Mcp {
    pub async fn run(self) -> Result<()> {
        super::allow_many_connections();
        let runtime = super::runtime()?;
        if std::io::stdin().is_terminal() {
            terminal::note("Waiting for an MCP client on stdin. `skillbox mcp --help` says how to connect one.");
        }
        // Asking also starts the sandbox, while the client is still busy with the handshake.
        let starting = runtime.clone();
        tokio::task::spawn_blocking(move || {
            if starting.allocation() == Ok(Allocation::OnDemand) {
                terminal::note("Address space is too limited for the instance pool, so calls will start more slowly.");
            }
        });

        let (logs, queued) = mpsc::sync_channel::<(String, String)>(QUEUED_LOGS);
        let printer =
            tokio::task::spawn_blocking(move || queued.iter().for_each(|(skill, log)| terminal::log(&skill, &log)));
        let log = move |skill: &str, log| drop(logs.try_send((skill.to_owned(), log)));

        let server = McpServer::new(runtime.session(self.agent), runtime.settings(), log).await?;
        let ended = serve_stdio(server, super::stop_signal()?).await;
        runtime.drain().await;
        let _ = tokio::time::timeout(Duration::from_millis(20), printer).await;
        ended
    }
}
