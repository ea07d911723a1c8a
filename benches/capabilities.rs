//! Each capability, timed as a whole `invoke_skill` over MCP, against services on loopback.

#[path = "../tests/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod timing;
mod words;

use std::io::Write as _;
use std::process::Command;

use serde_json::{Value, json};

use support::sshd::Sshd;
use support::web_server::{WebServer, html};
use support::{Home, Mcp, Output};
use timing::time;
use words::Words;

const CHUNKS: usize = 100_000;

fn call(mcp: &mut Mcp, step: &Value, expected: &str) {
    let output = mcp.invoke("relay", &json!({"strict": true, "steps": [step]}));
    assert!(output.starts_with('[') && output.contains(expected), "{output}");
}

fn shell_and_files() -> f64 {
    let sshd = Sshd::start().expect("sshd is installed");
    let home = Home::granting(&["shell:web", "shell:localhost", "files:web:/", "files:localhost:/"]);
    sshd.add_to(&home);
    let mut ssh = Command::new("ssh");
    let known_hosts = format!("UserKnownHostsFile=\"{}\"", sshd.file("known_hosts").display());
    ssh.args(["-p", &sshd.port, "-o", &known_hosts, "-i"]).arg(sshd.file("login")).args(["127.0.0.1", "echo hello"]);
    let fresh = time("starting `ssh` for one command", 20, || assert_eq!(Output::of(&mut ssh).succeeded(), "hello"));

    let mut mcp = Mcp::start(&home);
    let reused = time("a command over SSH", 100, || call(&mut mcp, &json!(["shell", "web", "echo hello"]), "hello"));
    time("a command on localhost", 100, || call(&mut mcp, &json!(["shell", "localhost", "echo hello"]), "hello"));

    let (path, block) = (home.path("big.log"), format!("{}\n", "x".repeat(99)).repeat(10_000));
    let mut log = std::fs::File::create(&path).unwrap();
    (0..1000).for_each(|_| log.write_all(block.as_bytes()).unwrap());
    log.sync_all().unwrap();
    for host in ["localhost", "web"] {
        time(&format!("read_file on {host}, the start of 1 GB"), 50, || {
            call(&mut mcp, &json!(["read", host, path]), "1: x");
        });
        time(&format!("read_file on {host}, the end of 1 GB"), 3, || {
            call(&mut mcp, &json!(["read", host, path, 10_000_000]), "10000000: x");
        });
    }
    fresh / reused
}

fn web() {
    let page = format!("<table>{}</table>", "<tr><td>a <a href=/x>link</a><td><p>some words of text</p>".repeat(5000));
    let site = WebServer::start(move |request| html(if request.path == "/large" { &page } else { "<p>words" }));
    let home = Home::granting(&[&site.permission(), "browser"]);
    let mut mcp = Mcp::start(&home);
    for (label, times, step) in [
        ("HTTP GET", 1000, json!(["http", "GET", site.url("/")])),
        ("HTTP POST, audited durably", 300, json!(["http", "POST", site.url("/")])),
        ("http_probe", 100, json!(["tool", "http_probe", {"url": site.url("/")}])),
        ("fetch_url, a small page", 300, json!(["tool", "fetch_url", {"url": site.url("/")}])),
        ("fetch_url, 290 kB of HTML", 10, json!(["tool", "fetch_url", {"url": site.url("/large")}])),
        ("browser_read_page", 5, json!(["tool", "browser_read_page", {"url": site.url("/")}])),
    ] {
        time(label, times, || call(&mut mcp, &step, "words"));
    }
}

fn knowledge() -> f64 {
    let (home, mut words) = (Home::granting(&["knowledge:read", "knowledge:write"]), Words(1));
    let files: Vec<String> =
        (0..1000).map(|number| home.file(&format!("{number}.txt"), words.take(16_600)).to_owned()).collect();
    let add: Vec<&str> = ["knowledge", "add"].into_iter().chain(files.iter().map(String::as_str)).collect();
    time("CLI: knowledge add, 1,000 files", 1, || drop(home.ok(&add)));
    let chunks: u64 = home
        .json(&["knowledge", "list"])
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|source| source["chunks"].as_u64())
        .sum();
    assert!(chunks >= CHUNKS as u64, "only {chunks} chunks");

    let mut mcp = Mcp::start(&home);
    let mut search = |count| {
        time(&format!("search_knowledge, {count} words, in {chunks} chunks"), 200, || {
            call(&mut mcp, &json!(["knowledge", words.take(count)]), "source");
        })
    };
    let slowest = [3, 12].map(&mut search).into_iter().fold(0.0, f64::max);
    time("CLI: knowledge search", 20, || drop(home.ok(&["knowledge", "search", &words.take(3)])));
    time("ingest_document, then search_knowledge", 20, || {
        call(&mut mcp, &json!(["ingest", "note", "a fresh note"]), "1");
        call(&mut mcp, &json!(["knowledge", "fresh"]), "note");
    });
    slowest
}

fn main() {
    println!("{:56}{:>10}{:>10}", "milliseconds", "median", "slowest");
    let reuse_gain = shell_and_files();
    web();
    let search_millis = knowledge();
    println!("a reused SSH connection is {reuse_gain:.1}x as fast as starting `ssh`");
    assert!(reuse_gain >= 5.0, "the target is 5x");
    assert!(search_millis < 10.0, "the target for a search is 10 ms");
}
