//! Compiling in a child process. Wasmtime makes no promise about the time and memory that a hostile
//! file costs its compiler, so that runs where it can be capped and killed.

use std::io::{Read, Write};
use std::path::Path;
use std::process::{ExitCode, Stdio};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Code, Error, Limit, Limits, Result};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::cache::NativeCode;
use crate::engine;

/// The first argument of a process that is to run [`compiler_main`].
pub const COMPILER_ARGUMENT: &str = "__compile";
/// The child's exit status when the input is at fault.
const REJECTED: u8 = 65;

/// How the allocator, wasmtime, and a thread that cannot get its stack each report the memory cap.
const OUT_OF_MEMORY: [&str; 4] =
    ["memory allocation of", "out of memory", "Cannot allocate memory", "ThreadPoolBuildError"];

const REBUILD: &str = "Build it again with `skillbox build`, and check that the whole file was copied.";

pub(crate) async fn compile(compiler: &Path, wasm: &[u8], limits: &Limits) -> Result<NativeCode> {
    check_header(wasm)?;
    let time = limits.time(Limit::CompileTimeout);
    let mut command = Command::new(compiler);
    skillbox_system::child::confine(command.as_std_mut(), 0);
    let mut child = command
        .args([COMPILER_ARGUMENT, &limits.get(Limit::CompileMemory).to_string(), &time.as_secs().to_string()])
        .env_clear()
        // By default mimalloc maps a gigabyte at start-up, and the cap would not see what is taken from that.
        .env("MIMALLOC_ARENA_RESERVE", "32MiB")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|cause| {
            let message = format!("cannot start the compiler `{}`: {cause}", compiler.display());
            Error::new(Code::Internal, message, "It must be the `skillbox` program, of this same version.")
        })?;

    let mut stdin = child.stdin.take().expect("stdin is piped");
    // If the child dies early, its exit status says more than the broken pipe does.
    let feed = async move { stdin.write_all(wasm).await.ok() };
    let (_, output) = tokio::time::timeout(time, async { tokio::join!(feed, child.wait_with_output()) })
        .await
        .map_err(|_| limits.exceeded(Limit::CompileTimeout, "compiling it took longer than"))?;
    let output = output.map_err(Error::internal)?;

    let complaint = one_line(&excerpt(&String::from_utf8_lossy(&output.stderr), 500));
    let problem = match output.status.code() {
        Some(0) => return Ok(NativeCode(output.stdout)),
        _ if OUT_OF_MEMORY.iter().any(|words| complaint.contains(words)) => {
            return Err(limits.exceeded(Limit::CompileMemory, "compiling it needed more than"));
        }
        Some(status) if status == i32::from(REJECTED) => format!("the component is damaged or cut short: {complaint}"),
        _ => format!("the compiler ended with {} on this file: {complaint}", output.status),
    };
    Err(Error::new(Code::InvalidSkill, problem, REBUILD))
}

fn check_header(wasm: &[u8]) -> Result<()> {
    let (problem, hint) = match wasm {
        [] => ("the file is empty", REBUILD),
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => (
            "this is a core WebAssembly module, not a component",
            "Build it with `skillbox build`, `cargo build --target wasm32-wasip2` or `cargo component build`.",
        ),
        [0, b'a', b's', b'm', ..] => return Ok(()),
        _ => ("this is not a WebAssembly file", "Give the `.wasm` file whose path `skillbox build` prints."),
    };
    Err(Error::new(Code::InvalidSkill, problem, hint))
}

/// The child's side: a component on stdin, native code on stdout.
pub fn compiler_main() -> ExitCode {
    match compile_stdin() {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("{}", cause.root_cause());
            ExitCode::from(REJECTED)
        }
    }
}

fn compile_stdin() -> wasmtime::Result<()> {
    let argument = |index| std::env::args().nth(index).unwrap_or_default().parse::<u64>();
    let (bytes, seconds) = (argument(2)?, argument(3)?);
    lower(Resource::Core, 0)?;
    // macOS does not enforce this limit, and refuses some values for it.
    if cfg!(target_os = "linux") {
        lower(Resource::Data, bytes)?;
    }
    // The parent's timer normally comes first. Outside Linux, this one holds if the parent is killed.
    lower(Resource::Cpu, (seconds + 1) * std::thread::available_parallelism()?.get() as u64)?;

    let mut wasm = Vec::new();
    std::io::stdin().read_to_end(&mut wasm)?;
    let mut stdout = std::io::stdout();
    stdout.write_all(&engine::for_compiling()?.precompile_component(&wasm)?)?;
    Ok(stdout.flush()?)
}

fn lower(resource: Resource, cap: u64) -> std::io::Result<()> {
    let cap = Some(getrlimit(resource).current.map_or(cap, |current| current.min(cap)));
    Ok(setrlimit(resource, Rlimit { current: cap, maximum: cap })?)
}
