//! A disk that is full, read-only or failing.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use rustix::process::{Pid, Resource, Rlimit, geteuid, prlimit};
use serde_json::{Value, json};

use crate::support::web_server::{WebServer, echo};
use crate::support::{Home, Mcp, Output, SKILLBOX, has, program};

#[test]
fn with_no_room_nothing_is_done_unrecorded_and_a_server_recovers_without_a_restart() {
    let server = WebServer::start(echo);
    let home = Home::granting(&[server.permission()]);
    // A limit on the size of files fails writes as a full disk does, and can be lifted.
    let mut command = home.program("sh");
    let mut mcp =
        Mcp::over_pipes(command.args(["-c", "trap '' XFSZ; exec \"$0\" mcp", SKILLBOX]).stderr(Stdio::null()));
    let process = Pid::from_child(&mcp.process);
    let limit = |current| prlimit(Some(process), Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
    let steps = [json!(["count"]), json!(["http", "POST", server.url("/")]), json!(["say", "Hello"])];
    for round in 1..=3 {
        assert_eq!(mcp.invoke("relay", &json!({"steps": [["count"]]})), format!("[{round}]"));
        limit(Some(0));
        for step in &steps {
            let answer = mcp.invoke("relay", &json!({"steps": [step]}));
            assert!(answer.starts_with("error[storage]") && answer.contains("free space"), "{step}: {answer}");
        }
        has(&mcp.text("create_skill", &json!({"name": "new", "code": "---\ndescription: d\n---\n"})), "error[storage]");
        limit(None);
    }
    assert!(server.requests().is_empty());
    has(&mcp.invoke("relay", &json!({"steps": steps})), "[4,");
    has(&mcp.text("create_skill", &json!({"name": "new", "code": "---\ndescription: d\n---\n"})), "Created");
    home.ok(&["doctor"]);
}

#[test]
fn a_read_only_home_is_a_clear_error_and_is_whole_afterwards() {
    let home = Home::with(&["word_count"]);
    // File modes mean nothing to root, and another user may not reach the program where it was built.
    std::fs::hard_link(SKILLBOX, home.path("skillbox"))
        .or_else(|_| std::fs::copy(SKILLBOX, home.path("skillbox")).map(drop))
        .unwrap();
    Output::of(home.program("chmod").args(["a+rx", "."])).succeeded();
    Output::of(home.program("chmod").args(["-R", "a+rX,a-w", "home"])).succeeded();
    for arguments in [&["run", "word_count"][..], &["disable", "word_count"], &["mcp"]] {
        let mut command = home.program(home.path("skillbox"));
        if geteuid().is_root() {
            command.uid(65_534).gid(65_534);
        }
        Output::of(command.args(arguments)).failed(4, "storage", "are writable");
    }
    Output::of(home.program("chmod").args(["-R", "u+w", "home"])).succeeded();
    assert_eq!(home.invoke("word_count", &json!({"text": "a b"}))["output"], "2");
}

/// Fails each use of each kind of system call in turn, as `command` of a rising number makes it. `changes` says how many
/// of that number's changes, of which there are two, have been made.
fn fail_each_step(home: &Home, command: impl Fn(usize) -> Vec<String>, changes: impl Fn(usize) -> usize) {
    let Some(strace) = program("strace") else { return };
    let (mut number, mut failures) = (0, 0);
    for call in ["pwrite64", "write", "fdatasync", "fsync", "ftruncate", "mkdir,mkdirat", "renameat,renameat2,rename"] {
        // Threads also write to wake each other, and survive only this error there.
        let error = match call {
            "write" => "EAGAIN",
            "pwrite64" => "ENOSPC",
            _ => "EIO",
        };
        for step in (1..).step_by(super::amount("STRIDE", 3)) {
            number += 1;
            let mut traced = home.program(&strace);
            traced.args([
                "-f",
                "-y",
                "-o",
                "trace",
                "-e",
                &format!("trace={call}"),
                "-e",
                &format!("inject={call}:error={error}:when={step}"),
            ]);
            let ran = Output::of(traced.arg(SKILLBOX).args(command(number)));
            let trace = std::fs::read_to_string(home.path("trace")).unwrap();
            let injected: Vec<_> = trace.lines().filter(|line| line.contains("(INJECTED)")).collect();
            let made = changes(number);
            assert!(
                made == 2 || (made == 0 && ran.status != 0),
                "{made} of 2 changes after {injected:?}: {}",
                ran.stderr
            );
            if injected.is_empty() {
                assert_eq!(ran.status, 0, "{}", ran.stderr);
                break;
            }
            // The others are of its stdout and stderr, and of its threads waking each other.
            if ran.status != 0 && injected.iter().all(|line| line.contains(home.path("").to_str().unwrap())) {
                assert!(ran.status == 4 && ran.stderr.contains("error[storage]"), "{injected:?}: {}", ran.stderr);
                failures += 1;
            }
        }
    }
    assert!(failures >= 2, "only {failures} steps failed");
    home.ok(&["doctor"]);
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

#[test]
fn an_error_at_any_step_of_an_addition_leaves_it_whole_or_absent() {
    let home = Home::new();
    let add = |number| {
        home.file(&format!("s{number}/notes.md"), format!("notes {number}"));
        words(&format!("add {}", home.instructions(&format!("s{number}"), "", &format!("body {number}"))))
    };
    fail_each_step(&home, add, |number| {
        let name = format!("s{number}");
        usize::from(home.names().contains(&name))
            + usize::from(home.run(&["export", &name, "-o", "out.zip", "--force"]).status == 0)
    });
}

#[test]
fn an_error_at_any_step_of_a_change_of_config_leaves_it_whole_or_absent() {
    let home = Home::with(&["relay"]);
    let count = |number| {
        ["a", "b"].iter().filter(|key| home.json(&["config", "relay"])[format!("{key}{number}")] != Value::Null).count()
    };
    fail_each_step(&home, |number| words(&format!("config relay a{number}=1 b{number}=1")), count);
}

#[test]
fn an_error_at_any_step_of_a_run_loses_no_acknowledged_memory_and_lets_no_effect_go_unrecorded() {
    let server = WebServer::start(echo);
    let home = Home::granting(&[server.permission()]);
    home.step(json!(["count"]));
    let run = |number| {
        let save =
            |key| json!(["tool", "memory_manage", {"action": "save", "key": format!("{key}{number}."), "value": "v"}]);
        words(&format!(
            "run relay -i {}",
            json!({"strict": true, "steps": [["http", "POST", server.url("/")], save("a"), save("b")]})
        ))
    };
    let before = std::cell::Cell::new((0, 0));
    fail_each_step(&home, run, |number| {
        let effects = home.ok(&["audit", "-n", "10000"]).matches(" POST http").count();
        let (sent, recorded) = before.replace((server.requests().len(), effects));
        assert!(server.requests().len() - sent <= effects - recorded, "a request was sent without a record");
        let keys = home.tool("memory_manage", &json!({"action": "list"}));
        ["a", "b"].iter().filter(|key| keys.contains(&format!("\"{key}{number}."))).count()
    });
}

#[test]
fn an_error_at_any_step_of_a_grant_or_an_ingestion_leaves_it_whole_or_absent() {
    let home = Home::with(&["relay"]);
    let held = |number| home.ok(&["grant", "relay"]).matches(&format!("-{number}.example")).count();
    fail_each_step(
        &home,
        |number| words(&format!("grant relay http:a-{number}.example http:b-{number}.example")),
        held,
    );
    let ingest = |number| {
        words(&format!(
            "knowledge add {}",
            home.file(&format!("d{number}.txt"), format!("first{number} {} last{number}", "filler ".repeat(600)))
        ))
    };
    let found = |number| {
        ["first", "last"]
            .iter()
            .filter(|word| home.json(&["knowledge", "search", &format!("{word}{number}")]) != json!([]))
            .count()
    };
    fail_each_step(&home, ingest, found);
}

#[test]
fn an_error_at_any_step_of_a_backup_leaves_a_whole_file_or_none() {
    let home = Home::with(&["word_count"]);
    let parts = |number| {
        let (file, other) = (home.path(&format!("{number}.zip")), Home::new());
        usize::from(file.exists())
            + usize::from(
                other.run(&["restore", file.to_str().unwrap()]).status == 0 && other.names() == ["word_count"],
            )
    };
    fail_each_step(&home, |number| words(&format!("backup {number}.zip")), parts);
}
