//! The `skillbox` program. Each command is a file in `commands/`, and only translates for the runtime.

mod api;
mod commands;
mod input;
mod progress;
mod project;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use skillbox_model::Code;
use skillbox_runtime::{COMPILER_ARGUMENT, compiler_main};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Lets AI agents use skills without trusting them: each call runs in a fresh WebAssembly sandbox.
#[derive(Parser)]
#[command(
    name = "skillbox",
    version,
    after_help = "\
Environment:
  SKILLBOX_HOME   Skills, their memory and the audit log [default: the platform's data directory]
  SKILLBOX_CACHE  Compiled code, Python and its packages, which can be deleted [default: the platform's cache directory]
  SKILLBOX_TOKEN  The token for `--server`
  SKILLBOX_DATABASE_URL, SKILLBOX_DATABASE_KEY
                  PostgreSQL, to keep the data there and not in the home"
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    /// Work on this server, with the token in SKILLBOX_TOKEN
    #[arg(
        long,
        global = true,
        env = "SKILLBOX_SERVER",
        hide_env_values = true,
        value_name = "URL",
        display_order = 900
    )]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    server: Option<String>,
}

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == COMPILER_ARGUMENT) {
        return compiler_main();
    }
    let Cli { command, server } = Cli::parse();
    if let Some(server) = server.filter(|server| !server.is_empty()) {
        api::SERVER.get_or_init(|| server);
    }
    // One thread is the quickest for short calls. The runtime moves long ones to threads of its own.
    let mut executor = match command {
        commands::Command::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let executor = executor.enable_all().build().expect("tokio starts");
    let status = executor.block_on(command.run()).unwrap_or_else(|error| commands::report(&error));
    executor.block_on(commands::finish());
    // A read of stdin may still be blocking one of its threads.
    executor.shutdown_background();
    status
}

/// 2, for usage, is clap's.
fn exit_status(code: Code) -> ExitCode {
    ExitCode::from(match code {
        Code::NotFound
        | Code::InvalidInput
        | Code::InvalidSkill
        | Code::InvalidConfig
        | Code::BuildFailed
        | Code::Timeout
        | Code::OutOfFuel
        | Code::OutOfMemory
        | Code::QuotaExceeded
        | Code::Unavailable
        | Code::Unreachable
        | Code::SkillFailed
        | Code::Cancelled => 1,
        Code::Disabled
        | Code::Conflict
        | Code::Denied
        | Code::ApprovalRequired
        | Code::Unauthenticated
        | Code::Overloaded => 3,
        Code::Storage | Code::Internal => 4,
    })
}
