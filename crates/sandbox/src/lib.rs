//! Compiles WebAssembly skills, and runs each call in a fresh, limited instance.
//! This is the only crate that names wasmtime.

mod budget;
mod cache;
mod compiler;
mod console;
mod engine;
mod failure;
mod glue;
mod instance;
mod overflow;
mod program;
mod python;
mod senses;
mod ticker;
mod wiper;

use std::path::{Path, PathBuf};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Instant;

use skillbox_model::{Call, Digest, Error, Limit, Limits, MAX_LEVELS, Reply, Result};
use tokio::sync::Semaphore;
use wasmtime::component::Linker;
use wasmtime::{Engine, Store};

pub use budget::Budget;
use cache::Cache;
pub use compiler::{COMPILER_ARGUMENT, compiler_main};
pub use engine::Allocation;
use instance::{Instance, InstanceState};
use overflow::Overflow;
use program::Guest;
pub use program::Program;
pub use python::{Image, Interpreter, PythonCode, ScriptFolders};
pub use senses::{Impressions, Senses};
use ticker::Ticker;
use wiper::Wiper;

/// A definition is a constant. This is thousands of times what one takes, and runs out in a second.
const DEFINITION_FUEL: u64 = 1_000_000_000;

/// What stands behind a guest's imports during one run.
pub trait Host: Send + Sync + 'static {
    /// Answers a call to the context API. An error goes to the guest, which carries on, unless it is
    /// `storage`, `internal` or `conflict`.
    fn call(&self, call: Call) -> Pin<Box<dyn Future<Output = Result<Reply>> + Send + '_>>;

    /// Takes what the guest writes to stdout and stderr.
    fn print(&self, stream: Stream, bytes: &[u8]);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// One call of a skill.
pub struct Job<'a> {
    pub input: &'a str,
    pub host: Arc<dyn Host>,
    pub limits: &'a Limits,
    /// When the run ends with `timeout`, whether it is computing, sleeping or waiting for its host.
    pub deadline: Instant,
    /// What earlier attempts at the same call have taken of the fuel limit.
    pub fuel_spent: u64,
    pub script: Option<&'a ScriptFolders>,
    /// What it shares with the other runs of its call tree, if it is in one.
    pub budget: Option<&'a Arc<Budget>>,
    /// If it may call other skills, its level in that tree, from 0.
    pub calling_level: Option<usize>,
    /// In place of the system's clocks and random numbers.
    pub senses: Option<&'a Senses>,
}

/// How a [`Job`] ended.
pub struct Finished {
    pub result: Result<String, Failure>,
    /// With that of earlier attempts.
    pub fuel: u64,
    pub memory_bytes: u64,
}

pub enum Failure {
    /// The guest returned an error. Every field is its own text.
    Returned { code: String, message: String, hint: Option<String> },
    /// The guest crashed or was stopped.
    Stopped(Error),
}

pub struct Sandbox {
    engine: Engine,
    allocation: Allocation,
    linker: Linker<InstanceState>,
    cache: Cache,
    compiler: PathBuf,
    /// An exhausted pool fails instead of queueing, so runs queue here.
    slots: Semaphore,
    /// A caller keeps its slots while it waits. Each level may take only a part of the pool, so that those whom it
    /// waits for can always start.
    callers: [Semaphore; MAX_LEVELS - 1],
    overflow: Overflow,
    ticker: Ticker,
    wiper: Wiper,
}

impl Sandbox {
    /// `compiler` is a program that runs [`compiler_main`] when given [`COMPILER_ARGUMENT`].
    pub fn new(cache: &Path, compiler: PathBuf) -> Result<Self> {
        let (engine, allocation) = engine::for_running().map_err(Error::internal)?;
        Ok(Self {
            linker: glue::linker(&engine).map_err(Error::internal)?,
            cache: Cache::new(cache, &engine),
            compiler,
            slots: Semaphore::new(engine::SLOTS as usize),
            callers: std::array::from_fn(|_| Semaphore::new(engine::SLOTS as usize / MAX_LEVELS)),
            overflow: Overflow::default(),
            ticker: Ticker::start(&engine).map_err(Error::internal)?,
            wiper: Wiper::start().map_err(Error::internal)?,
            engine,
            allocation,
        })
    }

    pub fn allocation(&self) -> Allocation {
        self.allocation
    }

    /// The program for the code with this digest, if a sound compiled copy is in the cache. Blocks.
    pub fn cached(&self, code: &Digest) -> Option<Program> {
        Program::link(&self.linker, &self.cache.load(&self.engine, code)?).ok()
    }

    /// Compiles `wasm` in a child process, and caches it. Fails with `invalid_skill`, naming the
    /// cause, if it is not a component for the skill world.
    pub async fn compile(self: &Arc<Self>, wasm: Vec<u8>, limits: &Limits) -> Result<Program> {
        let native = compiler::compile(&self.compiler, &wasm, limits).await?;
        let sandbox = self.clone();
        let finish = move || {
            let program = Program::link(&sandbox.linker, &native.load(&sandbox.engine)?)?;
            sandbox.cache.save(&Digest::of(&wasm), &native)?;
            Ok(program)
        };
        tokio::task::spawn_blocking(finish).await.map_err(Error::internal)?
    }

    /// Asks a program for its definition, in an instance that has no host.
    pub async fn definition(&self, program: &Program, limits: &Limits) -> Result<String> {
        match &program.guest {
            Guest::Component(linked) => {
                let limits = limits.at_most(Limit::Fuel, DEFINITION_FUEL);
                self.without_host(program, &limits, async |store| {
                    linked.instantiate_async(&mut *store).await?.skillbox_skill_guest().call_definition(store).await
                })
                .await
            }
            Guest::Python { interpreter, bytecode } => {
                self.python_definition(program, interpreter, bytecode, limits).await
            }
        }
    }

    async fn without_host<T>(
        &self,
        program: &Program,
        limits: &Limits,
        call: impl AsyncFnOnce(&mut Store<InstanceState>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let deadline = Instant::now() + limits.time(Limit::Timeout);
        let _running = self.ticker.running();
        let run = async {
            let _slots = program.reserve(&self.slots).await?;
            Instance::new(&self.engine, None, program.folders(None), limits, deadline).enter(call).await
        };
        until(deadline, limits, std::future::pending(), pin!(run)).await
    }

    /// Runs `job` in an instance of its own, which has let go of its host when this returns. When `cancelled`
    /// completes, the run ends with `cancelled`.
    pub async fn execute(&self, program: &Program, job: Job<'_>, cancelled: impl Future<Output = ()>) -> Finished {
        let Job { input, limits, deadline, .. } = job;
        let callers = job.calling_level.map(|level| &self.callers[level]);
        let is_level_full = callers.is_some_and(|callers| callers.available_permits() < program.slots as usize);
        let overflows = self.allocation == Allocation::Pooled && (is_level_full || program.would_crowd(&self.slots));
        let spilled = overflows.then(|| self.overflow.admit(program)).flatten();
        let (engine, ticker, program) = spilled
            .as_ref()
            .map_or((&self.engine, &self.ticker, program), |(room, copy, _)| (&room.engine, &room.ticker, *copy));
        let _running = ticker.running();
        // Declared in this order so that the instance is dropped before its slots are given away.
        let (mut as_caller, mut slots) = (None, None);
        let mut instance = Instance::new(engine, Some(&job), program.folders(job.script), limits, deadline);
        let ended = {
            // Pinned where it is made: this future is large, and copying it shows in a quick call.
            let run = pin!(async {
                if spilled.is_none() {
                    if let Some(callers) = callers {
                        as_caller = Some(callers.acquire_many(program.slots).await.map_err(Error::internal)?);
                    }
                    slots = Some(program.reserve(&self.slots).await?);
                }
                instance.execute(program, input).await
            });
            until(deadline, limits, cancelled, run).await
        };
        let settled = instance.settle();
        let result =
            ended.and_then(|result| settled.map(|()| result)).unwrap_or_else(|stop| Err(Failure::Stopped(stop)));
        let (fuel, memory_bytes) = (instance.fuel_used(), instance.memory_bytes());
        if memory_bytes >= wiper::WORTH_HANDING_OVER {
            self.wiper.take(instance.cut_off());
        }
        Finished { result, fuel, memory_bytes }
    }
}

/// Drops `work` at the deadline or on cancellation. Epochs cannot end a host call or a sleep; this
/// does. Work that finishes without waiting never sets the timer.
async fn until<T>(
    deadline: Instant,
    limits: &Limits,
    cancelled: impl Future<Output = ()>,
    work: Pin<&mut impl Future<Output = Result<T>>>,
) -> Result<T> {
    tokio::select! {
        biased;
        result = work => result,
        () = cancelled => Err(Error::cancelled()),
        () = async { tokio::time::sleep_until(deadline.into()).await } => Err(failure::timed_out(limits)),
    }
}
