//! The scheduler, on an injected clock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::web_server::{WebServer, echo, response};
use crate::support::{Home, has, wait_until};

const CLOCK: [&str; 2] = ["--clock", "clock"];

fn set_clock(home: &Home, time: &str) {
    std::fs::rename(home.path(home.file("clock.new", time)), home.path("clock")).unwrap();
}

fn schedules(home: &Home) -> Vec<Value> {
    serde_json::from_value(home.json(&["schedule"])).unwrap()
}

/// Moves the clock, and waits until that many schedules have finished a firing of that time.
fn fire_at(home: &Home, time: &str, count: usize) -> Vec<Value> {
    set_clock(home, time);
    let is_done = |one: &&Value| one["last_run"] == time && one["last_result"] != "started";
    wait_until(&format!("{count} have fired at {time}"), || schedules(home).iter().filter(is_done).count() == count);
    schedules(home)
}

fn add(home: &Home, description: &str, arguments: &[&str]) -> String {
    home.json(&[&["schedule", "add", description, "--timezone", "UTC"], arguments].concat())["id"]
        .as_str()
        .unwrap()
        .to_owned()
}

fn posted(channel: &WebServer) -> Vec<String> {
    let text = |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap()["text"].as_str().unwrap().to_owned();
    channel.requests().iter().map(|request| text(&request.body)).collect()
}

/// Each calls its own path at 02:30 in Berlin.
fn add_a_thousand(home: &Home, server: &Server, hook: &WebServer) {
    let admin = home.token("root", "admin");
    for number in 0..1000 {
        let task = json!({
            "description": "A test", "action": "webhook", "cron": "30 2 * * *", "cron_timezone": "Europe/Berlin",
            "webhook_config": {"url": hook.url(&format!("/{number}"))},
        });
        server.ok(&admin, "POST schedules", &json!({"agent": format!("a{}", number % 20), "task": task}));
    }
}

/// How many paths were called how often.
fn tally(hook: &WebServer) -> BTreeMap<usize, usize> {
    let (mut calls, mut paths) = (BTreeMap::new(), BTreeMap::new());
    hook.requests().into_iter().for_each(|request| *calls.entry(request.path).or_insert(0) += 1);
    for times in calls.into_values() {
        *paths.entry(times).or_insert(0) += 1;
    }
    paths
}

#[test]
fn a_thousand_schedules_fire_once_on_two_servers_across_both_changes_of_the_clocks_and_none_twice_when_killed() {
    let (home, holds_from) = (Home::new(), Arc::new(AtomicUsize::new(usize::MAX)));
    let (gate, seen) = (holds_from.clone(), AtomicUsize::new(0));
    let hook = WebServer::start(move |request| {
        let number = seen.fetch_add(1, Ordering::SeqCst);
        wait_until("the hook may answer", || number < gate.load(Ordering::SeqCst));
        echo(request)
    });
    let servers = [home.serve(&CLOCK), home.serve(&CLOCK)];
    add_a_thousand(&home, &servers[0], &hook);
    let next_runs = |all: Vec<Value>, next: &str| assert!(all.iter().all(|one| one["next_run"] == next), "{}", all[0]);

    // Years have been missed by then, and count as one. On the next day there is no 02:30.
    next_runs(fire_at(&home, "2099-03-28T12:00:00Z", 1000), "2099-03-29T03:00:00+02:00");
    assert_eq!(tally(&hook), [(1, 1000)].into());
    next_runs(fire_at(&home, "2099-03-29T01:00:00Z", 1000), "2099-03-30T02:30:00+02:00");
    // On this day it comes twice.
    next_runs(fire_at(&home, "2099-10-25T00:30:00Z", 1000), "2099-10-26T02:30:00+01:00");
    set_clock(&home, "2099-10-25T01:30:00Z");
    let marker = add(&home, "Marker", &["--at", "2099-10-25T01:30:00Z"]);
    wait_until("the second 02:30 has passed", || schedules(&home).iter().all(|one| one["id"] != marker));
    assert_eq!(tally(&hook), [(3, 1000)].into());
    assert!(servers.iter().all(|server| server.log().iter().any(|line| line["event"] == "firing")));

    // Both die with calls that have arrived and not been answered.
    holds_from.store(3400, Ordering::SeqCst);
    set_clock(&home, "2099-10-26T01:30:00Z");
    wait_until("firings are under way", || hook.requests().len() > 3410);
    drop(servers);
    holds_from.store(usize::MAX, Ordering::SeqCst);
    let cut_off = schedules(&home).iter().filter(|one| one["last_result"] == "started").count();
    assert!((10..=64).contains(&cut_off), "{cut_off}");
    let _servers = [home.serve(&CLOCK), home.serve(&CLOCK)];
    next_runs(fire_at(&home, "2099-10-26T01:30:00Z", 1000 - cut_off), "2099-10-27T02:30:00+01:00");
    let times = tally(&hook);
    assert!(times.keys().all(|times| *times <= 4) && times[&4] >= 1000 - cut_off + 10, "{times:?}");
}

#[test]
fn each_action_does_its_work_and_delivers_to_its_channel() {
    let (home, channel, hook) = (Home::with(&["word_count"]), WebServer::start(echo), WebServer::start(echo));
    home.ok(&["channel", "add", "ops", "--webhook", &channel.url("/")]);
    home.invoke("word_count", &json!({"text": "a"}));
    let count = |text: &str| json!({"tool_name": "word_count", "tool_input": {"text": text}});
    let steps = json!([
        count("a b"),
        {"tool_name": "word_count", "tool_input": {"text": "a"}, "condition": "!2"},
        {"tool_name": "run_command", "tool_input": {"host": "localhost", "command": "echo no; exit 3"}, "on_failure": "continue"},
        count("a b c d"),
    ]);
    let tasks = [
        json!({"action": "skill", "tool_name": "word_count", "tool_input": {"text": "a b c"}}),
        json!({"action": "reminder", "message": "Stand up"}),
        json!({"action": "check", "tool_name": "run_command", "tool_input": {"host": "localhost", "command": "echo fine"}}),
        json!({"action": "digest"}),
        json!({"action": "workflow", "steps": steps}),
        json!({"action": "webhook", "webhook_config": {"url": hook.url("/go"), "body": {"a": 1}}}),
    ];
    for task in tasks {
        add(&home, "Task", &["--cron", "0 9 * * *", "--channel", "ops", "--fields", &task.to_string()]);
    }
    add(&home, "Water the plants", &["--at", "1h", "--agent", "gardener"]);
    let _server = home.serve(&CLOCK);
    assert!(fire_at(&home, "2099-01-01T00:00:00Z", 6).iter().all(|one| one["last_result"] != "failed"));
    let mut said = posted(&channel);
    said.sort();
    assert_eq!((said.len(), &*said[0], &*said[1], &*said[4]), (5, "3", "Stand up", "Task\nfine"), "{said:?}");
    has(&said[2], "# Runs of the last 24 hours\nword_count: ");
    assert_eq!(
        said[3],
        "Task\n1. word_count:\n2\n2. word_count: skipped\n3. run_command:\nError: Command failed (exit 3):\nno\n4. word_count:\n4"
    );
    assert_eq!((&*hook.requests()[0].path, &*hook.requests()[0].body), ("/go", &br#"{"a":1}"#[..]));
    wait_until("the one-off is done", || schedules(&home).len() == 6);
    has(&home.ok(&["history", "list", "--agent", "gardener"]), "Water the plants");
}

#[test]
fn a_failure_is_retried_then_reported_and_a_failed_delivery_does_not_run_the_skill_again() {
    let (home, failures) = (Home::with(&["relay"]), AtomicUsize::new(0));
    let channel = WebServer::start(move |_| {
        response(if failures.fetch_add(1, Ordering::SeqCst) == 0 { "400 No" } else { "200 OK" }, "")
    });
    let broken = WebServer::start(|_| response("500 Broken", ""));
    home.ok(&["channel", "add", "ops", "--webhook", &channel.url("/")]);
    let yearly = ["--cron", "0 0 1 1 *", "--channel", "ops", "--retries", "2"];
    add(&home, "Count", &[&yearly[..], &["--skill", "relay", "-i", r#"{"steps": [["count"]]}"#]].concat());
    let hook = json!({"action": "webhook", "webhook_config": {"url": broken.url("/")}}).to_string();
    add(&home, "Ping", &[&yearly[..], &["--fields", &hook]].concat());
    let _server = home.serve(&CLOCK);
    assert_eq!(fire_at(&home, "2099-06-01T00:00:00Z", 2)[1]["next_run"], "2099-06-01T00:01:00+00:00");
    assert_eq!(fire_at(&home, "2099-06-01T00:01:00Z", 2)[1]["next_run"], "2099-06-01T00:03:00+00:00");
    let all = fire_at(&home, "2099-06-01T00:03:00Z", 1);
    assert_eq!(
        (&all[1]["next_run"], &all[1]["consecutive_failures"]),
        (&json!("2100-01-01T00:00:00+00:00"), &json!(3))
    );
    assert_eq!(posted(&channel), ["[1]", "[1]", "The schedule \"Ping\" failed: the webhook answered 500"]);
    assert_eq!((broken.requests().len(), home.step(json!(["count"]))), (3, json!(2)));
    has(&home.run(&["schedule"]).stderr, "the webhook answered 500");
}

#[test]
fn a_retry_delivers_just_the_files_that_are_left_and_a_report_with_no_retry_is_kept() {
    let (home, posts) = (Home::with(&["relay"]), AtomicUsize::new(0));
    let channel = WebServer::start(move |_| {
        response(if posts.fetch_add(1, Ordering::SeqCst) == 2 { "500 No" } else { "200 OK" }, "")
    });
    let broken = WebServer::start(|_| response("500 Broken", ""));
    home.ok(&["channel", "add", "ops", "--webhook", &channel.url("/")]);
    home.ok(&["channel", "add", "down", "--webhook", &broken.url("/")]);
    let files = json!({"steps": [["post_file", "caller", "a.txt", "FIRST", ""], ["post_file", "caller", "b.txt", "SECOND", ""]]}).to_string();
    add(
        &home,
        "Files",
        &["--cron", "0 0 1 1 *", "--channel", "ops", "--retries", "1", "--skill", "relay", "-i", &files],
    );
    add(&home, "Water the plants", &["--cron", "0 0 1 1 *", "--channel", "down"]);
    let _server = home.serve(&CLOCK);
    fire_at(&home, "2099-06-01T00:00:00Z", 2);
    let all = fire_at(&home, "2099-06-01T00:01:00Z", 1);
    assert_eq!((&all[0]["last_result"], &all[0]["undelivered"]), (&json!("ok"), &json!(null)));
    assert_eq!(all[1]["undelivered"], "Water the plants");
    let bodies: Vec<_> =
        channel.requests().into_iter().map(|request| String::from_utf8(request.body).unwrap()).collect();
    assert_eq!(bodies.len(), 4);
    bodies.iter().zip(["null", "FIRST", "SECOND", "SECOND"]).for_each(|(body, words)| has(body, words));
}

#[test]
fn a_firing_has_its_owners_authority_of_that_moment() {
    let hook = WebServer::start(echo);
    let home = Home::granting(&["schedule", &hook.permission()]);
    let create = json!(["schedule", "webhook", "", {"cron": "0 9 * * *", "webhook_config": {"url": hook.url("/")}}]);
    let made = home.step(create.clone());
    has(made["warning"].as_str().unwrap(), "skillbox serve");
    home.step(json!(["unschedule", made["id"]]));
    let _server = home.serve(&CLOCK);
    assert_eq!(home.step(create)["warning"], Value::Null);

    let permission = hook.permission();
    let changes: [(&[&str], &[&str], &str); 5] = [
        (&["revoke", "relay", &permission], &["grant", "relay", &permission], "error[denied]"),
        (&["revoke", "relay", "schedule"], &["grant", "relay", "schedule"], "`schedule`"),
        (&["disable", "relay"], &["enable", "relay"], "error[disabled]"),
        (&["scope", "relay", "other"], &["scope", "relay", "--all"], "hidden from its agent"),
        (&["remove", "relay"], &["remove", "relay", "--undo"], "has been removed"),
    ];
    for (month, (take, give_back, words)) in (1..).zip(changes) {
        home.ok(take);
        has(fire_at(&home, &format!("2099-0{month}-01T12:00:00Z"), 1)[0]["last_error"].as_str().unwrap(), words);
        home.ok(give_back);
        assert_eq!(fire_at(&home, &format!("2099-0{month}-02T12:00:00Z"), 1)[0]["last_result"], "ok");
        assert_eq!(hook.requests().len(), month);
    }
}

#[test]
fn schedules_are_edited_paused_and_removed_at_the_command_line() {
    let home = Home::with(&["word_count"]);
    for (arguments, code, words) in [
        (&["--cron", "0 25 * * *"][..], "invalid_input", "`cron` is wrong"),
        (&["--cron", "0 9 30 2 *"], "invalid_input", "would never run"),
        (&["--cron", "0 9 * * *", "--timezone", "Mars/Olympus"], "invalid_input", "Mars/Olympus"),
        (&["--at", "2020-01-01"], "invalid_input", "would never run"),
        (&["--at", "1h", "--skill", "wrod_count"], "not_found", "word_count"),
        (&["--at", "1h", "--skill", "word_count"], "invalid_input", "text"),
        (&["--at", "1h", "--channel", "nowhere"], "unavailable", "nowhere"),
        (&["--at", "1h", "-i", "{}"], "invalid_input", "no skill"),
        (&[], "invalid_input", "exactly one of"),
    ] {
        home.run(&[&["schedule", "add", "A test"], arguments].concat()).failed(1, code, words);
    }
    let (paused, live) = (add(&home, "Paused", &["--cron", "0 9 * * *"]), add(&home, "Live", &["--at", "1h"]));
    has(&home.run(&["schedule", "pause", &paused]).stdout, "paused");
    has(
        &home.ok(&["schedule", "edit", &live, "--cron", "15 8 * * *", "--timezone", "Asia/Kolkata"]),
        "T08:15:00+05:30",
    );
    home.run(&["schedule", "edit", &live, "--skill", "wrod_count"]).failed(1, "not_found", "word_count");
    let edited = home.json(&[
        "schedule",
        "edit",
        &paused,
        "--description",
        "New",
        "--at",
        "2098-01-31T09:00",
        "--timezone",
        "Asia/Tokyo",
    ]);
    assert_eq!([&edited["message"], &edited["run_at"]], ["New", "2098-01-31T00:00:00Z"]);
    home.ok(&["schedule", "edit", &paused, "--cron", "0 9 * * *"]);
    has(&home.run(&["schedule"]).stderr, "none is running");
    let _server = home.serve(&CLOCK);
    assert_eq!(fire_at(&home, "2099-01-01T00:00:00Z", 1)[0]["last_run"], Value::Null);
    home.ok(&["schedule", "resume", &paused]);
    fire_at(&home, "2099-01-01T00:00:00Z", 2);
    home.ok(&["schedule", "remove", &paused]);
    home.run(&["schedule", "remove", &paused]).failed(1, "not_found", "no schedule");
    assert_eq!(schedules(&home).len(), 1);
}
