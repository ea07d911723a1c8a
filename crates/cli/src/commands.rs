//! The commands, and what they share.

mod add;
mod allow;
mod answer;
mod audit;
mod build;
mod channel;
mod check;
mod completions;
mod config;
mod enable;
mod export;
mod grant;
mod history;
mod host;
mod knowledge;
mod limits;
mod list;
mod mcp;
mod memory;
mod new;
mod publish;
mod remove;
mod requests;
mod review;
mod revoke;
mod run;
mod secret;
mod setup;
mod status;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use skillbox_model::{Error, Result};
use skillbox_runtime::{Admin, CancellationToken, Checked, Options, Runtime};
use tokio::signal::unix::{SignalKind, signal};

use crate::{progress, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    New(new::New),
    Build(build::Build),
    Check(check::Check),
    #[command(alias = "install")]
    Add(add::Add),
    Run(run::Run),
    #[command(alias = "ls")]
    List(list::List),
    #[command(aliases = ["show", "info"])]
    Status(status::Status),
    /// Let agents call a disabled skill again
    Enable(enable::Enable),
    /// Stop agents from calling a skill, and keep everything about it
    Disable(enable::Enable),
    #[command(aliases = ["rm", "uninstall"])]
    Remove(remove::Remove),
    Export(export::Export),
    Config(config::Config),
    Limits(limits::Limits),
    Grant(grant::Grant),
    Allow(allow::Allow),
    Revoke(revoke::Revoke),
    Requests(requests::Requests),
    Review(review::Review),
    Publish(publish::Publish),
    Approve(answer::Approve),
    Deny(answer::Deny),
    #[command(subcommand)]
    Secret(secret::Secret),
    #[command(subcommand)]
    Host(host::Host),
    #[command(subcommand)]
    Channel(channel::Channel),
    Knowledge(knowledge::Knowledge),
    History(history::History),
    Memory(memory::Memory),
    Audit(audit::Audit),
    Mcp(mcp::Mcp),
    Setup(setup::Setup),
    Completions(completions::Completions),
}

impl Command {
    pub async fn run(self) -> Result<ExitCode> {
        match self {
            // These two report failures themselves, along with what did succeed.
            Self::Add(command) => return command.run().await,
            Self::Run(command) => return command.run().await,
            Self::New(command) => command.run(),
            Self::Build(command) => command.run().await,
            Self::Check(command) => command.run().await,
            Self::List(command) => command.run().await,
            Self::Status(command) => command.run().await,
            Self::Enable(command) => command.run(true),
            Self::Disable(command) => command.run(false),
            Self::Remove(command) => command.run(),
            Self::Export(command) => command.run(),
            Self::Review(command) => command.run(),
            Self::Publish(command) => command.run(),
            Self::Setup(command) => command.run().await,
            Self::Config(command) => command.run(),
            Self::Limits(command) => command.run(),
            Self::Grant(command) => command.run(),
            Self::Allow(command) => command.run(),
            Self::Revoke(command) => command.run(),
            Self::Requests(command) => command.run(),
            Self::Approve(command) => command.run(),
            Self::Deny(command) => command.run(),
            Self::Secret(command) => command.run(),
            Self::Host(command) => command.run().await,
            Self::Channel(command) => command.run(),
            Self::Knowledge(command) => command.run().await,
            Self::History(command) => command.run().await,
            Self::Memory(command) => command.run().await,
            Self::Audit(command) => command.run().await,
            Self::Mcp(command) => command.run().await,
            Self::Completions(command) => command.run(),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints an error, and gives the exit status for it.
pub fn report(error: &Error) -> ExitCode {
    terminal::note(error);
    crate::exit_status(error.code)
}

fn runtime() -> Result<Runtime> {
    // On Linux this is the running program even after an upgrade has replaced its file.
    let running = PathBuf::from("/proc/self/exe");
    let compiler = if running.exists() { running } else { std::env::current_exe().map_err(Error::internal)? };
    let runtime = Runtime::open(Options { compiler, ..Options::from_env()? })?;
    tokio::spawn(progress::follow(runtime.steps()));
    Ok(runtime)
}

fn admin() -> Result<Admin> {
    Ok(runtime()?.admin())
}

async fn check(admin: &Admin, path: &Path) -> Result<Checked> {
    let checked = progress::showing(&format!("Compiling {}", path.display()), admin.check(path)).await?;
    warn(path, &checked.warnings);
    Ok(checked)
}

fn warn(path: &Path, warnings: &[String]) {
    for warning in warnings {
        terminal::note(format!("warning: {}: {warning}", path.display()));
    }
}

/// Does blocking work that can take a while.
async fn slowly<T: Send + 'static>(
    activity: &str,
    work: impl FnOnce(Admin) -> Result<T> + Send + 'static,
) -> Result<T> {
    let admin = admin()?;
    progress::showing(activity, tokio::task::spawn_blocking(move || work(admin))).await.map_err(Error::internal)?
}

/// Cancelled by Ctrl-C or SIGTERM, so that runs can store their memory and be recorded first.
fn stop_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, stop) = (signal(kind).map_err(Error::internal)?, stop.clone());
        tokio::spawn(async move { signals.recv().await.inspect(|()| stop.cancel()) });
    }
    Ok(stop)
}

/// Reads a `KEY=VALUE` argument.
fn assignment(argument: &str) -> Result<(String, String), &'static str> {
    match argument.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("write it as KEY=VALUE"),
    }
}
