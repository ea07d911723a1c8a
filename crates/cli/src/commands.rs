//! The commands, and what they share.

mod add;
mod audit;
mod build;
mod check;
mod completions;
mod config;
mod enable;
mod limits;
mod list;
mod mcp;
mod new;
mod remove;
mod run;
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
    Config(config::Config),
    Limits(limits::Limits),
    Audit(audit::Audit),
    Mcp(mcp::Mcp),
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
            Self::Config(command) => command.run(),
            Self::Limits(command) => command.run(),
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
    Runtime::open(Options { compiler, ..Options::from_env()? })
}

fn admin() -> Result<Admin> {
    Ok(runtime()?.admin())
}

async fn check(admin: &Admin, path: &Path) -> Result<Checked> {
    progress::showing(&format!("Compiling {}", path.display()), admin.check(path)).await
}

/// Runs a query that may have much of the audit log to read.
async fn reading_the_log<T: Send + 'static>(query: impl FnOnce(Admin) -> Result<T> + Send + 'static) -> Result<T> {
    let admin = admin()?;
    let query = tokio::task::spawn_blocking(move || query(admin));
    progress::showing("Reading the audit log", query).await.map_err(Error::internal)?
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

/// Reads a file or stdin as text, refusing more than `limit` bytes without reading on.
fn read_text(source: impl std::io::Read, limit: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::io::Read::read_to_end(&mut source.take(limit + 1), &mut bytes).map_err(|cause| cause.to_string())?;
    if bytes.len() as u64 > limit {
        return Err(format!("it is larger than {} MiB", limit >> 20));
    }
    skillbox_model::text::decode(&bytes).map(Into::into).ok_or_else(|| "it is not UTF-8 text".to_owned())
}
