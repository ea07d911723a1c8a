//! What skillbox's pipeline adds to the least that a fresh instance can cost.
//!
//! Both sides call the `word_count` example, in this process, in alternating rounds. The bare side
//! is pooled and pre-linked with the same tuning, fuel and epochs, and does nothing else.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use skillbox_runtime::{Allocation, Options, OtherOrigin, Request, Runtime, Session};
use wasmtime::component::{Component, Linker, ResourceTable};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Store};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SKILLBOX: &str = env!("CARGO_BIN_EXE_skillbox");
const ROUNDS: usize = 30;
const TARGET: f64 = 2.0;

wasmtime::component::bindgen!({ path: "../../wit", world: "skill" });

struct BareState(WasiCtx, ResourceTable);

impl WasiView for BareState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.0, table: &mut self.1 }
    }
}

struct Bare(SkillPre<BareState>);

impl Bare {
    fn new(wasm: &Path) -> wasmtime::Result<Self> {
        let mut pool = PoolingAllocationConfig::new();
        let resident = if PoolingAllocationConfig::is_pagemap_scan_available() { 2 << 20 } else { 64 << 10 };
        pool.linear_memory_keep_resident(resident).table_keep_resident(resident).pagemap_scan(Enabled::Auto);
        let engine = Engine::new(Config::new().consume_fuel(true).epoch_interruption(true).allocation_strategy(pool))?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
        Ok(Self(SkillPre::new(linker.instantiate_pre(&Component::from_file(&engine, wasm)?)?)?))
    }

    fn time(&self, input: &str, answer: &str) -> wasmtime::Result<Duration> {
        let began = Instant::now();
        let mut store = Store::new(self.0.engine(), BareState(WasiCtx::default(), ResourceTable::new()));
        store.set_fuel(u64::MAX)?;
        store.set_epoch_deadline(1);
        let output = self.0.instantiate(&mut store)?.skillbox_skill_guest().call_execute(&mut store, input)?;
        drop(store);
        let took = began.elapsed();
        assert_eq!(output.ok().as_deref(), Some(answer));
        Ok(took)
    }
}

async fn time_pipeline(session: &Session, request: Request, answer: &str) -> Duration {
    let began = Instant::now();
    let outcome = session.invoke("word_count", request).await;
    let took = began.elapsed();
    assert_eq!(outcome.result.as_deref(), Ok(answer));
    took
}

fn median_micros(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e6
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> wasmtime::Result<()> {
    let scratch = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (home, cache) = (scratch.path().join("home"), scratch.path().join("cache"));
    let built = Command::new(SKILLBOX)
        .args(["build", concat!(env!("CARGO_MANIFEST_DIR"), "/../../skills-examples/word_count")])
        .envs([("SKILLBOX_HOME", &home), ("SKILLBOX_CACHE", &cache)])
        .stderr(std::process::Stdio::inherit())
        .output()?;
    let wasm = Path::new(str::from_utf8(&built.stdout)?.trim_end());

    let runtime = Runtime::open(Options { home, cache, compiler: SKILLBOX.into() })?;
    assert_eq!(runtime.allocation()?, Allocation::Pooled);
    runtime.admin().add(runtime.admin().check(wasm).await?, None, OtherOrigin::Refuse)?;
    let (session, bare) = (runtime.session("bench".parse()?), Bare::new(wasm)?);

    println!("{:>8} {:>10} {:>12} {:>7}", "words", "bare µs", "pipeline µs", "ratio");
    let mut worst: f64 = 0.0;
    for (words, calls_per_round) in [(8, 1000), (500, 500), (20_000, 30), (600_000, 1)] {
        let input =
            json!({"text": (0..words).map(|word| format!("w{:03}", word % 1000)).collect::<Vec<_>>().join(" ")});
        let (text, answer) = (input.to_string(), words.to_string());
        let (mut bare_times, mut pipeline_times) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            for _ in 0..calls_per_round {
                bare_times.push(bare.time(&text, &answer)?);
            }
            for _ in 0..calls_per_round {
                pipeline_times.push(time_pipeline(&session, Request::new(input.clone()), &answer).await);
            }
        }
        let (bare, pipeline) = (median_micros(bare_times), median_micros(pipeline_times));
        println!("{words:>8} {bare:>10.1} {pipeline:>12.1} {:>6.2}x", pipeline / bare);
        worst = worst.max(pipeline / bare);
    }
    wasmtime::ensure!(worst <= TARGET, "the pipeline took {worst:.2}x the bare call; the target is {TARGET}x");
    Ok(())
}
