//! A guest that misbehaves on request, for testing the sandbox and the gate.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use skillbox_sdk::{Context, Error, Result, skill};

const PAGE: usize = 65_536;

#[derive(Deserialize, JsonSchema)]
struct Input {
    act: String,
    #[serde(default)]
    n: usize,
    #[serde(default)]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    #[schemars(length(min = 8), extend("writeOnly" = true))]
    token: Option<String>,
}

/// Misbehaves on request.
#[skill]
fn unruly(input: Input, context: &Context, config: Config) -> Result<String> {
    let Input { act, n, text } = input;
    Ok(match act.as_str() {
        "echo" => text.repeat(n.max(1)),
        "spin" => {
            context.remember("spun", &true)?;
            spin()
        }
        "spin_only" => spin(),
        "sieve" => sieve(n).to_string(),
        "sleep" => {
            std::thread::sleep(Duration::from_millis(n as u64));
            "awake".into()
        }
        "allocate" => black_box((0..n).map(|_| vec![1_u8; 1 << 20]).collect::<Vec<_>>()).len().to_string(),
        "recurse" => recurse(0).to_string(),
        "recurse_with_large_frames" => recurse_with_large_frames(0).to_string(),
        "panic" => {
            (0..n).for_each(|line| eprintln!("noise {line}"));
            panic!("{text}")
        }
        "exit" => std::process::exit(0),
        "print" => {
            (0..n).for_each(|_| println!("{text}"));
            "printed".into()
        }
        "print_unfinished" => {
            print!("{text}");
            "printed".into()
        }
        "fail_as" => return Err(Error { code: text, message: "so the guest says".into(), hint: None }),
        "shout" => {
            println!("{text}");
            eprintln!("{text}");
            context.log(&text);
            context.post_message(&text)?;
            context.post_file("data", "shout.txt", &text)?;
            if n > 0 { return Err(Error::new(&text).with_hint(&text)) } else { text }
        }
        "leak_token" => {
            let token = config.token.unwrap_or_default();
            context.log(&token);
            context.post_message(&token)?;
            context.post_file(&token, if token.contains('\n') { "token.txt" } else { &token }, &token)?;
            if n > 0 { panic!("{token}") } else { format!("{} characters: {token}", token.len()) }
        }
        "plant" => plant(n as u8),
        "search" => search(n as u8),
        "look_around" => look_around(),
        "repeat" => {
            let answers: Vec<_> = (0..n).map(|_| call(context, &text).err()).collect();
            let refused = answers.iter().flatten().filter(|error| error.code == "quota_exceeded");
            format!("{} over quota", refused.count())
        }
        "call" => (0..n).try_for_each(|_| call(context, &text)).map(|()| "done".into())?,
        "post_file" => context.post_file(vec![0xff; n], &text, "").map(|()| "posted".into())?,
        "post_png" => context.post_file(b"\x89PNG\r\n\x1a\n", "dot.png", "a dot").map(|()| "posted".into())?,
        "post_message" => context.post_message("m".repeat(n)).map(|()| "posted".into())?,
        "remember" => context.remember(&text, &"v".repeat(n)).map(|()| "remembered".into())?,
        "remember_then_panic" => {
            context.remember(&text, &true)?;
            panic!("after remembering")
        }
        "forget" => context.forget(&text)?.to_string(),
        "keys" => context.memory_keys()?.join(" "),
        "count" => {
            let count = context.recall::<u64>("count")?.unwrap_or(0) + 1;
            std::thread::sleep(Duration::from_millis(n as u64));
            context.post_message("counted")?;
            context.remember("count", &count)?;
            count.to_string()
        }
        _ => return Err(Error::invalid_input(format!("no such act: {act}"))),
    })
}

fn call(context: &Context, name: &str) -> Result<()> {
    match name {
        "message" => context.post_message("hello"),
        "file" => context.post_file("data", "a.txt", ""),
        "config" => context.get_config::<String>("token").map(drop),
        "hosts" => context.get_hosts().map(drop),
        "tool" => context.execute_tool("list_skills", &()).map(drop),
        _ => panic!("no such call: {name}"),
    }
}

fn spin() -> ! {
    loop {
        black_box(());
    }
}

fn sieve(rounds: usize) -> usize {
    let primes_below = |limit: usize| {
        let mut is_prime = vec![true; limit];
        for number in 2..limit.isqrt() + 1 {
            if is_prime[number] {
                (number * number..limit).step_by(number).for_each(|multiple| is_prime[multiple] = false);
            }
        }
        is_prime[2..].iter().filter(|is_prime| **is_prime).count()
    };
    (0..rounds).map(|_| primes_below(black_box(1_000_000))).max().unwrap_or(0)
}

#[expect(unconditional_recursion)]
fn recurse(depth: u64) -> u64 {
    recurse(black_box(depth) + 1).rotate_left(1) ^ recurse(depth + 2)
}

#[expect(unconditional_recursion)]
fn recurse_with_large_frames(depth: u8) -> u8 {
    let frame = black_box([depth; 4096]);
    recurse_with_large_frames(depth.wrapping_add(1)) ^ black_box(frame)[0]
}

static PLANTED: AtomicU64 = AtomicU64::new(0);

/// Leaves runs of `mark` in a static, on the stack, and in more heap than the pool keeps resident.
fn plant(mark: u8) -> String {
    PLANTED.fetch_add(1, Ordering::Relaxed);
    black_box([mark; 32_768]);
    black_box(vec![mark; 8 << 20]).leak();
    search(mark)
}

/// Counts runs of `mark` in all of linear memory, after growing it past what `plant` used.
fn search(mark: u8) -> String {
    #[cfg(target_arch = "wasm32")]
    let pages = std::arch::wasm32::memory_grow(0, 256) + 256;
    #[cfg(not(target_arch = "wasm32"))]
    let pages = 0;
    let marked = u64::from_ne_bytes([mark; 8]);
    // SAFETY: every address below the memory's size can be read in WebAssembly.
    let word = |address: usize| unsafe { (address as *const u64).read_volatile() };
    let is_run = |start: &usize| (0..8).all(|index| word(start + index * 8) == marked);
    let runs = (64..pages * PAGE).step_by(64).filter(is_run).count();
    format!("{} planted, {runs} found", PLANTED.load(Ordering::Relaxed))
}

fn look_around() -> String {
    let mut line = String::new();
    format!(
        "variables={} arguments={} stdin={} files={} sockets={}",
        std::env::vars().count(),
        std::env::args().count(),
        std::io::stdin().read_line(&mut line).unwrap_or(0),
        std::fs::read_dir("/").is_ok() || std::fs::read_dir(".").is_ok(),
        std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
    )
}
