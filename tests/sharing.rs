//! Several processes on one home, any of which may be killed at any moment.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::wat_skill::WatSkill;
use crate::support::{Home, Mcp, text_of};

fn random_part_of(whole: Duration) -> Duration {
    whole * u32::try_from(RandomState::new().hash_one(0) % 1000).unwrap() / 1000
}

/// How many processes of each of the three kinds are killed.
fn kills() -> usize {
    std::env::var("SKILLBOX_TEST_KILLS").map_or(25, |kills| kills.parse().unwrap())
}

/// Keeps servers writing without a pause, and kills each. Returns the keys that were acknowledged.
fn remember_through_kills(home: &Home, prefix: &str) -> Vec<String> {
    let mut acknowledged = Vec::new();
    for life in 0..kills() {
        let mut mcp = Mcp::start(home);
        let begin = |mcp: &mut Mcp, number| {
            let key = format!("{prefix}-{life}-{number}");
            (mcp.begin("unruly", &json!({"act": "remember", "text": key, "n": 2000})), key)
        };
        let mut pending: std::collections::VecDeque<_> = (0..4).map(|number| begin(&mut mcp, number)).collect();
        let mut killer = None;
        for number in 4.. {
            let (id, key) = pending.pop_front().unwrap();
            let Some(result) = mcp.try_result(id) else { break };
            assert_eq!(text_of(&result, 0), "remembered");
            acknowledged.push(key);
            pending.push_back(begin(&mut mcp, number));
            let server = Pid::from_child(&mcp.process);
            killer.get_or_insert_with(|| {
                thread::spawn(move || {
                    thread::sleep(random_part_of(Duration::from_millis(150)));
                    kill_process(server, Signal::KILL).unwrap();
                })
            });
        }
        killer.expect("each new server answers at least once").join().unwrap();
    }
    acknowledged
}

/// Runs commands that write, killing them at any point of their lives. Returns the numbers of those
/// that succeeded first: even ones add a skill, and odd ones make two settings.
fn administer_through_kills(home: &Home) -> Vec<usize> {
    let start = |number: usize| -> Child {
        let (name, first, second) = (format!("skill{number}"), format!("a{number}=1"), format!("b{number}=1"));
        let arguments = if number.is_multiple_of(2) {
            ["add", "echo.wasm", "--as", &name]
        } else {
            ["config", "echo", &first, &second]
        };
        home.command(&arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let (mut acknowledged, mut killed, mut lifetimes) = (Vec::new(), 0, [Duration::ZERO; 2]);
    for number in 0.. {
        let (began, mut command) = (Instant::now(), start(number));
        // Some are left alone, to learn how long a life is on this machine just now.
        let is_spared = number % 8 < 2;
        if !is_spared {
            thread::sleep(lifetimes[number % 2] / 3 + random_part_of(lifetimes[number % 2]));
            command.kill().unwrap();
        }
        let output = command.wait_with_output().unwrap();
        if is_spared {
            lifetimes[number % 2] = began.elapsed();
        }
        if output.status.signal().is_some() {
            killed += 1;
        } else {
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            acknowledged.push(number);
        }
        if killed == kills() {
            break;
        }
    }
    acknowledged
}

#[test]
fn two_servers_and_the_cli_lose_nothing_acknowledged_when_killed() {
    let home = Home::with(&["unruly"]);
    home.ok(&["limits", "stored_memory=1GiB", "output_chars=100_000_000"]);
    home.ok(&["add", home.file("echo.wasm", WatSkill::default().wasm())]);
    let mut survivor = Mcp::start(&home);
    assert_eq!(survivor.invoke("unruly", &json!({"act": "keys"})), "");

    let (keys, commands) = thread::scope(|scope| {
        let servers = ["left", "right"].map(|prefix| scope.spawn(|| remember_through_kills(&home, prefix)));
        let commands = administer_through_kills(&home);
        (servers.map(|server| server.join().unwrap()).concat(), commands)
    });

    let stored = survivor.invoke("unruly", &json!({"act": "keys"}));
    assert_eq!(home.invoke("unruly", &json!({"act": "keys"}))["output"], stored);
    let stored: BTreeSet<&str> = stored.split(' ').collect();
    assert_eq!(keys.iter().find(|key| !stored.contains(key.as_str())), None, "a remembered key was lost");
    let runs = home.json(&["status", "unruly"])["statistics"]["total_executions"].as_u64().unwrap();
    assert!(runs >= keys.len() as u64 + 3, "an audit record was lost");

    let (skills, config) = (survivor.tool_names(), home.json(&["config", "echo"]));
    for number in &commands {
        let is_kept = skills.contains(&format!("skill{number}")) || config[format!("a{number}")] == 1;
        assert!(is_kept, "command {number} was lost");
    }
    let numbers =
        |letter| config.as_object().unwrap().keys().filter_map(|key| key.strip_prefix(letter)).collect::<Vec<_>>();
    assert_eq!(numbers('a'), numbers('b'), "a change was half applied");
    for skill in skills.iter().filter(|name| name.strip_prefix("skill").is_some_and(|rest| rest.parse::<u32>().is_ok()))
    {
        assert_eq!(survivor.invoke(skill, &json!({})), "{}");
    }
    println!(
        "{} memory writes and {} commands were acknowledged around {} kills",
        keys.len(),
        commands.len(),
        3 * kills()
    );
}

#[test]
fn processes_that_start_together_on_a_new_home_all_succeed() {
    let home = Home::with_own_cache();
    home.file("echo.wasm", WatSkill::default().wasm());
    thread::scope(|scope| {
        for number in 0..6 {
            let home = &home;
            scope.spawn(move || home.ok(&["add", "echo.wasm", "--as", &format!("skill{number}")]));
        }
    });
    assert_eq!(home.json(&["list"]).as_array().unwrap().len(), 6);
}
