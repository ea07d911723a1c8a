//! The commands, and what they share.

mod add;
mod allow;
mod answer;
mod audit;
mod backup;
mod build;
mod channel;
mod check;
mod completions;
mod config;
mod diff;
mod doctor;
mod enable;
mod export;
mod gc;
mod grant;
mod history;
mod host;
mod keygen;
mod knowledge;
mod limits;
mod list;
mod mcp;
mod memory;
mod new;
mod outdated;
mod prompt;
mod publish;
mod push;
mod record;
mod remove;
mod replay;
mod requests;
mod review;
mod revoke;
mod rollback;
mod run;
mod schedule;
mod scope;
mod script;
mod secret;
mod serve;
mod set;
mod setup;
mod sign;
mod status;
mod sync;
mod token;
mod tree;
mod update;
mod versions;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skillbox_model::{Error, Result};
use skillbox_runtime::{
    Admin, CancellationToken, Checked, Effect, Location, Options, Runtime, Selection, SkillStatus, Source, Written,
};
use skillbox_server::api::Operation;
use tokio::signal::unix::{SignalKind, signal};

use crate::api::perform;
use crate::{progress, terminal};

#[derive(clap::Subcommand)]
pub enum Command {
    New(new::New),
    Build(build::Build),
    Check(check::Check),
    #[command(alias = "install")]
    Add(add::Add),
    Run(run::Run),
    Script(script::Script),
    #[command(alias = "ls")]
    List(list::List),
    #[command(aliases = ["show", "info"])]
    Status(status::Status),
    Prompt(prompt::Prompt),
    /// Let agents call a disabled skill again
    Enable(enable::Enable),
    /// Stop agents from calling a skill, and keep everything about it
    Disable(enable::Disable),
    #[command(aliases = ["rm", "uninstall"])]
    Remove(remove::Remove),
    Gc(gc::Gc),
    Export(export::Export),
    Push(push::Push),
    Keygen(keygen::Keygen),
    Sign(sign::Sign),
    Sync(sync::Sync),
    Scope(scope::Scope),
    Set(set::Set),
    Versions(versions::Versions),
    Diff(diff::Diff),
    Rollback(rollback::Rollback),
    Outdated(outdated::Outdated),
    Tree(tree::Tree),
    Update(update::Update),
    Record(record::Record),
    Replay(replay::Replay),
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
    Schedule(schedule::Schedule),
    Knowledge(knowledge::Knowledge),
    History(history::History),
    Memory(memory::Memory),
    Audit(audit::Audit),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Mcp(mcp::Mcp),
    Serve(serve::Serve),
    #[command(subcommand)]
    Token(token::Token),
    Doctor(doctor::Doctor),
    Setup(setup::Setup),
    Completions(completions::Completions),
}

impl Command {
    pub async fn run(self) -> Result<ExitCode> {
        match self {
            // These report failures themselves, along with what did succeed.
            Self::Add(command) => return Box::pin(command.run()).await,
            Self::Run(command) => return command.run().await,
            Self::Check(command) => return command.run().await,
            Self::Script(command) => return command.run().await,
            Self::Update(command) => return command.run(),
            Self::Replay(command) => return command.run().await,
            Self::Doctor(command) => return command.run().await,
            Self::Tree(command) => command.run(),
            Self::Record(command) => command.run(),
            Self::Push(command) => command.run().await,
            Self::Keygen(command) => command.run().await,
            Self::Sign(command) => command.run().await,
            Self::Sync(command) => Box::pin(command.run()).await,
            Self::Prompt(command) => command.run().await,
            Self::Scope(command) => command.run().await,
            Self::Set(command) => command.run().await,
            Self::Versions(command) => command.run().await,
            Self::Diff(command) => command.run().await,
            Self::Rollback(command) => command.run().await,
            Self::Outdated(command) => return command.run().await,
            Self::New(command) => command.run(),
            Self::Build(command) => command.run().await,
            Self::List(command) => command.run().await,
            Self::Status(command) => command.run().await,
            Self::Enable(command) => command.run().await,
            Self::Disable(command) => command.run().await,
            Self::Remove(command) => command.run().await,
            Self::Gc(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Review(command) => command.run().await,
            Self::Publish(command) => command.run().await,
            Self::Setup(command) => command.run().await,
            Self::Config(command) => command.run().await,
            Self::Limits(command) => command.run(),
            Self::Grant(command) => command.run().await,
            Self::Allow(command) => command.run().await,
            Self::Revoke(command) => command.run().await,
            Self::Requests(command) => command.run().await,
            Self::Approve(command) => command.run().await,
            Self::Deny(command) => command.run().await,
            Self::Secret(command) => command.run(),
            Self::Host(command) => command.run().await,
            Self::Channel(command) => command.run(),
            Self::Knowledge(command) => command.run().await,
            Self::History(command) => command.run().await,
            Self::Memory(command) => command.run().await,
            Self::Audit(command) => command.run().await,
            Self::Backup(command) => command.run().await,
            Self::Restore(command) => command.run().await,
            Self::Mcp(command) => command.run().await,
            Self::Serve(command) => command.run().await,
            Self::Token(command) => command.run().await,
            Self::Schedule(command) => command.run().await,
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

/// Fails if a server was named.
pub fn runtime() -> Result<Runtime> {
    crate::api::check_here()?;
    own_runtime()
}

/// For work on files, which is done here even if a server was named.
fn own_runtime() -> Result<Runtime> {
    open_runtime().inspect(|runtime| _ = tokio::spawn(progress::follow(runtime.steps())))
}

fn open_runtime() -> Result<Runtime> {
    // On Linux this is the running program even after an upgrade has replaced its file.
    let running = PathBuf::from("/proc/self/exe");
    let compiler = if running.exists() { running } else { std::env::current_exe().map_err(Error::internal)? };
    Runtime::open(Options { compiler, ..Options::from_env()? }).inspect(|runtime| OPENED.lock().push(runtime.clone()))
}

static OPENED: parking_lot::Mutex<Vec<Runtime>> = parking_lot::Mutex::new(Vec::new());

/// Sees to it that all that was run is recorded where others find it.
pub async fn finish() {
    let opened = std::mem::take(&mut *OPENED.lock());
    for runtime in opened {
        runtime.drain().await;
    }
}

fn admin() -> Result<Admin> {
    Ok(runtime()?.admin())
}

/// The skills at a path or a URL, or beneath it.
async fn find(admin: &Admin, written: &Path, sha256: Option<&str>) -> Result<Vec<Source>> {
    let location = Location::parse(written)?;
    let (verb, place) = match &location {
        Location::Path(path) => ("Searching", path.clone()),
        _ => ("Fetching", location.origin()),
    };
    let found = progress::showing(&format!("{verb} {}", place.display()), admin.find(&location, sha256)).await;
    found.map_err(|error| error.about(place.display()))
}

async fn check(admin: &Admin, source: Source) -> Result<Checked> {
    let place = source.place.clone();
    let checked = progress::showing(&format!("Compiling {place}"), admin.check(source)).await?;
    warn(&place, &checked.warnings);
    Ok(checked)
}

fn warn(place: &str, warnings: &[String]) {
    for warning in warnings {
        terminal::note(format!("warning: {place}: {warning}"));
    }
}

/// One skill, or a whole collection.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Selected {
    /// The skill's name
    name: Option<String>,
    /// All the skills that were added from this folder, archive or URL
    #[arg(long, value_name = "SOURCE")]
    from: Option<PathBuf>,
}

impl Selected {
    /// Performs `one` on the named skill, or does `all` to the collection.
    async fn apply<O: Operation<Output = Written>>(
        self,
        one: impl FnOnce(String) -> O,
        all: impl FnOnce(Admin, Selection) -> Result<Vec<(SkillStatus, Effect)>>,
    ) -> Result<Vec<Written>> {
        let Some(source) = self.from else { return Ok(vec![perform(one(self.name.unwrap_or_default())).await?]) };
        Ok(all(admin()?, Selection::From(&Location::parse(&source)?.origin()))?
            .into_iter()
            .map(Written::from)
            .collect())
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

/// Each connection takes a descriptor, and the usual soft limit is 1,024.
fn allow_many_connections() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(65_536);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: current.map(|now| now.max(wanted)), maximum });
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
