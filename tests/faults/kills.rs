//! Several processes on one home, any of which may be killed at any moment.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::wat_skill::WatSkill;
use crate::support::{Home, Mcp, text_of};

fn random_part_of(whole: Duration, random: &mut fastrand::Rng) -> Duration {
    whole.mul_f64(random.f64())
}

/// How many processes of each of four kinds are killed.
fn kills() -> usize {
    super::amount("KILLS", 25)
}

/// Keeps servers writing without a pause, and kills each. Returns the keys that were acknowledged.
fn remember_through_kills(home: &Home, prefix: &str) -> Vec<String> {
    let (mut acknowledged, mut random) = (Vec::new(), super::random());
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
                let life = random_part_of(Duration::from_millis(150), &mut random);
                thread::spawn(move || {
                    thread::sleep(life);
                    kill_process(server, Signal::KILL).unwrap();
                })
            });
        }
        killer.expect("each new server answers at least once").join().unwrap();
    }
    acknowledged
}

/// Runs commands of up to four kinds in turn, killing them at any point of their lives. Returns the numbers of those that
/// succeeded first.
fn administer_through_kills(home: &Home, command: impl Fn(usize) -> String) -> Vec<usize> {
    let start = |number| -> Child {
        home.command(&command(number).split(' ').collect::<Vec<_>>())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let (mut acknowledged, mut killed, mut lifetimes, mut random) =
        (Vec::new(), 0, [Duration::ZERO; 4], super::random());
    for number in 0.. {
        let (began, mut command) = (Instant::now(), start(number));
        // Some are left alone, to learn how long a life is on this machine just now.
        let is_spared = number % 16 < 4;
        if !is_spared {
            thread::sleep(lifetimes[number % 4] / 3 + random_part_of(lifetimes[number % 4], &mut random));
            command.kill().unwrap();
        }
        let output = command.wait_with_output().unwrap();
        if is_spared {
            lifetimes[number % 4] = began.elapsed();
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

fn add_or_configure(number: usize) -> String {
    if number.is_multiple_of(2) {
        format!("add echo.wasm --as skill{number}")
    } else {
        format!("config echo a{number}=1 b{number}=1")
    }
}

/// The edits are of two files at once, and each document is several chunks long.
fn edit_grant_or_ingest(home: &Home, number: usize) -> String {
    match number % 4 {
        0 | 2 => {
            home.file("guide/notes.md", number.to_string());
            format!("add {}", home.instructions("guide", "", &number.to_string()))
        }
        1 => format!("grant echo http:a{number}.example http:b{number}.example"),
        _ => format!(
            "knowledge add {}",
            home.file(&format!("d{number}.txt"), format!("first{number} {} last{number}", "filler ".repeat(600)))
        ),
    }
}

fn check_edits_grants_and_documents(home: &Home, acknowledged: &[usize]) {
    let mut bodies = BTreeSet::new();
    for version in home.json(&["versions", "guide"]).as_array().unwrap() {
        let name = format!("guide@{}", version["version"].as_str().unwrap());
        let body = home.opened(&name)["body"].as_str().unwrap().to_owned();
        let notes = home.json(&["status", &name])["resources"][0]["digest"].take();
        assert_eq!(notes, skillbox_model::Digest::of(body.as_bytes()).to_string(), "an edit was half applied");
        bodies.insert(body);
    }
    let held = home.ok(&["grant", "echo"]);
    let is_found = |word: String| home.json(&["knowledge", "search", &word]) != json!([]);
    for number in 0..=acknowledged.last().unwrap() + 8 {
        let parts = match number % 4 {
            0 | 2 => [bodies.contains(&number.to_string()); 2],
            1 => ["a", "b"].map(|letter| held.contains(&format!(":{letter}{number}."))),
            _ => ["first", "last"].map(|word| is_found(format!("{word}{number}"))),
        };
        assert!(parts[0] == parts[1] && (parts[0] || !acknowledged.contains(&number)), "command {number}: {parts:?}");
    }
}

#[test]
fn two_servers_and_the_cli_lose_nothing_acknowledged_when_killed() {
    let home = Home::with(&["unruly"]);
    home.ok(&["limits", "stored_memory=1GiB", "output_chars=100_000_000"]);
    home.ok(&["add", home.file("echo.wasm", WatSkill::default().wasm())]);
    let mut survivor = Mcp::start(&home);
    assert_eq!(survivor.invoke("unruly", &json!({"act": "keys"})), "");

    let (keys, commands, others) = thread::scope(|scope| {
        let servers = ["left", "right"].map(|prefix| scope.spawn(|| remember_through_kills(&home, prefix)));
        let others = scope.spawn(|| administer_through_kills(&home, |number| edit_grant_or_ingest(&home, number)));
        let commands = administer_through_kills(&home, add_or_configure);
        (servers.map(|server| server.join().unwrap()).concat(), commands, others.join().unwrap())
    });
    check_edits_grants_and_documents(&home, &others);
    home.ok(&["doctor"]);

    let stored = survivor.invoke("unruly", &json!({"act": "keys"}));
    assert_eq!(home.invoke("unruly", &json!({"act": "keys"}))["output"], stored);
    let stored: BTreeSet<&str> = stored.split(' ').collect();
    assert_eq!(keys.iter().find(|key| !stored.contains(key.as_str())), None, "a remembered key was lost");
    let runs = home.json(&["status", "unruly"])["statistics"]["total_executions"].as_u64().unwrap();
    assert!(runs >= keys.len() as u64 + 3, "an audit record was lost");

    let (skills, config) = (home.names(), home.json(&["config", "echo"]));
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
        commands.len() + others.len(),
        4 * kills()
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

#[test]
fn a_process_stopped_in_a_write_gives_others_a_clear_error_and_their_reads_go_on() {
    let Some(strace) = crate::support::program("strace") else { return };
    let home = Home::with(&["word_count", "notebook"]);
    // With -D the child is skillbox itself. Its first sync is as it opens the registry, or in its commit.
    let mut stopped = home.program(strace);
    stopped.args(["-D", "-f", "-o", "trace", "-e", "trace=fdatasync", "-e", "inject=fdatasync:signal=STOP:when=1"]);
    let mut stopped = stopped
        .args([crate::support::SKILLBOX, "config", "notebook", "title=First"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let trace = || std::fs::read_to_string(home.path("trace")).unwrap_or_default();
    crate::support::wait_until("it has stopped", || trace().contains("stopped by SIGSTOP"));
    assert_eq!(Mcp::start(&home).invoke("word_count", &json!({"text": "a b"})), "2");
    home.run(&["disable", "word_count"]).failed(4, "storage", "Resume or end any suspended");
    crate::support::wait_until("it has finished", || {
        kill_process(Pid::from_child(&stopped), Signal::CONT).unwrap();
        stopped.try_wait().unwrap().is_some()
    });
    assert!(stopped.wait().unwrap().success() && home.json(&["config", "notebook"])["title"] == "First");
    home.ok(&["disable", "word_count"]);
}
