//! What skillbox adds to the least that wasmtime can cost: for a whole invocation, and for a host call.
//! Both sides run the same guest, in this process, in alternating rounds.

mod bare;
#[path = "../tests/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;

use std::time::{Duration, Instant};

use serde_json::json;
use skillbox_runtime::{Allocation, Options, Request, Runtime, Session};

use bare::Bare;
use support::{Home, SKILLBOX, guests};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 30;
const INVOCATION_TARGET: f64 = 2.0;
const HOST_CALL_TARGET: f64 = 5.0;
const HOST_CALLS: u32 = 50_000;

/// The median time of each side, in microseconds.
async fn race(
    session: &Session,
    skill: &str,
    input: &serde_json::Value,
    answer: &str,
    calls_per_round: usize,
) -> wasmtime::Result<[f64; 2]> {
    let (bare, text) = (Bare::new(guests::path(skill).as_ref())?, input.to_string());
    let mut times: [Vec<Duration>; 2] = Default::default();
    for _ in 0..ROUNDS {
        for _ in 0..calls_per_round {
            let began = Instant::now();
            let output = bare.call(&text)?;
            times[0].push(began.elapsed());
            assert_eq!(output, answer);
        }
        for _ in 0..calls_per_round {
            let request = Request::new(input.clone());
            let began = Instant::now();
            let outcome = session.invoke(skill, request).await;
            times[1].push(began.elapsed());
            assert_eq!(outcome.result.as_deref(), Ok(answer));
        }
    }
    Ok(times.map(|mut times| {
        times.sort_unstable();
        times[times.len() / 2].as_secs_f64() * 1e6
    }))
}

/// Prints a row, and says whether it meets its target.
fn report(label: &str, [bare, ours]: [f64; 2], target: f64) -> bool {
    println!("{label:40}{bare:>12.3}{ours:>12.3}{:>7.2}x  (target {target}x)", ours / bare);
    ours / bare <= target
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> wasmtime::Result<()> {
    let home = Home::with(&["word_count", "unruly"]);
    home.ok(&["limits", "unruly", "host_calls=1_000_000"]);
    home.ok(&["grant", "unruly", "shell:localhost:true"]);
    let runtime = Runtime::open(Options {
        home: home.path("home"),
        cache: home.cache.clone(),
        compiler: SKILLBOX.into(),
        database: None,
    })?;
    assert_eq!(runtime.allocation()?, Allocation::Pooled);
    let (session, mut all_met) = (runtime.session("bench".parse()?), true);

    println!("{:40}{:>12}{:>12}{:>8}", "microseconds", "bare", "skillbox", "ratio");
    for (words, calls_per_round) in [(8, 1000), (500, 500), (20_000, 30), (600_000, 1)] {
        let text = (0..words).map(|word| format!("w{:03}", word % 1000)).collect::<Vec<_>>().join(" ");
        let times = race(&session, "word_count", &json!({"text": text}), &words.to_string(), calls_per_round).await?;
        all_met &= report(&format!("invocation, {words} words"), times, INVOCATION_TARGET);
    }
    for (call, label) in [("config", "host call: config.get"), ("hosts", "host call: hosts.aliases, by permission")] {
        let times = race(&session, "unruly", &json!({"act": "call", "text": call, "n": HOST_CALLS}), "done", 1).await?;
        all_met &= report(label, times.map(|time| time / f64::from(HOST_CALLS)), HOST_CALL_TARGET);
    }
    wasmtime::ensure!(all_met, "a target was missed");
    Ok(())
}
