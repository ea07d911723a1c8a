//! The context API and its quotas, through real guests, under the default limits.

use serde_json::{Value, json};

use crate::support::{Home, Mcp, guests, text_of};

#[test]
fn each_counted_quota_refuses_the_calls_past_it_and_the_run_goes_on() {
    let home = Home::with(&["unruly"]);
    // The guest reads its config as it starts, which is one of the 10,000.
    for (call, allowed, usage, total) in [
        ("message", 10, "messages_sent", 10),
        ("file", 10, "files_sent", 10),
        ("config", 9_999, "host_calls", 10_000),
        ("tool", 50, "tool_calls", 50),
    ] {
        let outcome = home.invoke("unruly", &json!({"act": "repeat", "text": call, "n": allowed + 3}));
        assert_eq!(outcome["output"], "3 over quota", "{call}");
        assert_eq!(outcome["usage"][usage], total, "{call}");
        let denial = outcome["denials"].as_array().unwrap().last().unwrap();
        assert_eq!((&denial["code"], &denial["count"]), (&json!("quota_exceeded"), &json!(3)), "{call}");
    }
}

#[test]
fn each_size_limit_admits_its_size_and_refuses_a_byte_more() {
    let home = Home::with(&["unruly"]);
    let mut mcp = Mcp::start(&home);
    // A remembered string also stores its one-byte key and two quotes.
    for (act, size, limit) in [("post_message", 64 << 10, "64KiB"), ("remember", (16 << 20) - 3, "16MiB")] {
        let refused = mcp.invoke("unruly", &json!({"act": act, "text": "k", "n": size + 1}));
        assert!(refused.starts_with("error[quota_exceeded]") && refused.contains(limit), "{refused}");
        assert!(!mcp.invoke("unruly", &json!({"act": act, "text": "k", "n": size})).starts_with("error"));
    }
    let post = |size: usize| {
        home.run(&["run", "unruly", "--input", &json!({"act": "post_file", "text": "a", "n": size}).to_string()])
    };
    post((25 << 20) + 1).failed(1, "quota_exceeded", "25MiB");
    assert_eq!(post(25 << 20).succeeded(), "posted");

    let another = json!({"act": "remember", "text": "other", "n": 1});
    assert!(mcp.invoke("unruly", &another).starts_with("error[quota_exceeded]"));
    assert_eq!(mcp.invoke("unruly", &json!({"act": "forget", "text": "k"})), "true");
    assert_eq!(mcp.invoke("unruly", &another), "remembered");
}

#[test]
fn a_last_print_without_a_line_end_is_logged() {
    assert_eq!(Home::with(&["unruly"]).invoke("unruly", &json!({"act": "print_unfinished", "text": "x"}))["log"], "x");
}

#[test]
fn a_slow_call_is_not_starved_by_quick_ones_in_another_server() {
    let home = Home::with(&["unruly"]);
    let (mut slow, mut quick) = (Mcp::start(&home), Mcp::start(&home));
    quick.invoke("unruly", &json!({"act": "keys"}));
    let (last, quick_calls) = std::thread::scope(|scope| {
        let slow = scope.spawn(|| slow.invoke("unruly", &json!({"act": "count", "n": 500})));
        let counts =
            std::iter::from_fn(|| (!slow.is_finished()).then(|| quick.invoke("unruly", &json!({"act": "count"}))));
        let quick_calls = counts.count();
        (slow.join().unwrap(), quick_calls)
    });
    assert!(last.parse::<usize>().unwrap() > 1, "the quick calls must have got in its way");
    assert_eq!(home.json(&["memory", "unruly"]), json!({"count": quick_calls + 1}));
}

#[test]
fn a_guest_cannot_pose_as_the_host() {
    let home = Home::with(&["unruly"]);
    let code =
        |claimed: &str| home.invoke("unruly", &json!({"act": "fail_as", "text": claimed}))["error"]["code"].clone();
    assert_eq!(code("invalid_input"), "invalid_input");
    for claimed in ["storage", "quota_exceeded", "denied", "made_up"] {
        assert_eq!(code(claimed), "skill_failed");
    }
}

#[test]
fn the_notebook_uses_its_config_and_keeps_memory_per_skill_and_agent() {
    let home = Home::with(&["notebook"]);
    home.ok(&["add", &guests::path("notebook"), "--as", "diary"]);
    assert_eq!(home.invoke("notebook", &json!({"add": "milk"}))["output"], "# Notes\n1. milk");

    home.ok(&["config", "notebook", "title=Shopping", "max_notes=1"]);
    assert_eq!(home.ok(&["run", "notebook"]), "# Shopping\n1. milk");
    assert_eq!(home.ok(&["run", "notebook", "--agent", "other"]), "# Shopping");
    assert_eq!(home.ok(&["run", "diary"]), "# Notes");
    home.run(&["run", "notebook", "--input", r#"{"add": "eggs"}"#]).failed(1, "skill_failed", "Delete a note first.");
}

#[test]
fn memory_is_stored_even_when_the_run_fails() {
    let home = Home::with(&["unruly"]);
    assert_eq!(home.invoke("unruly", &json!({"act": "remember_then_panic", "text": "panicked"}))["ok"], false);
    let spun = home.json(&["run", "unruly", "--timeout", "3s", "--input", r#"{"act": "spin"}"#]);
    assert_eq!(spun["error"]["code"], "timeout");
    assert!(spun["usage"]["fuel"].as_u64().unwrap() > 10_000_000, "an interrupted loop's fuel counts");
    assert_eq!(home.invoke("unruly", &json!({"act": "keys"}))["output"], "panicked spun");
}

#[test]
fn overlapping_calls_in_two_servers_lose_no_update_and_reply_once() {
    let home = Home::with(&["unruly"]);
    let mut servers = [Mcp::start(&home), Mcp::start(&home)];
    let calls: Vec<_> =
        (0..60).map(|call| (call % 2, servers[call % 2].begin("unruly", &json!({"act": "count"})))).collect();
    let results: Vec<Value> = calls.into_iter().map(|(server, id)| servers[server].result(id)).collect();

    let mut counts: Vec<u32> = results.iter().map(|result| text_of(result, 0).parse().unwrap()).collect();
    counts.sort_unstable();
    assert_eq!(counts, (1..=60).collect::<Vec<_>>());
    assert!(results.iter().all(|result| result["content"].as_array().unwrap().len() == 2));
    assert_eq!(home.json(&["status", "unruly"])["statistics"]["total_executions"], 60);
}

#[test]
fn a_file_that_is_tried_out_takes_config_and_keeps_nothing() {
    let home = Home::with(&["notebook"]);
    home.invoke("notebook", &json!({"add": "kept"}));
    let notebook = guests::path("notebook");
    for _ in 0..2 {
        assert_eq!(home.ok(&["run", &notebook, "--config", "title=T", "--input", r#"{"add": "a"}"#]), "# T\n1. a");
    }
    assert_eq!(home.ok(&["run", "notebook"]), "# Notes\n1. kept");
}

#[test]
fn sent_files_are_saved_without_overwriting() {
    let home = Home::with(&["notebook"]);
    for note in ["a", "b"] {
        home.ok(&[
            "run",
            "notebook",
            "--save-files",
            "out",
            "--input",
            &json!({"add": note, "export": true}).to_string(),
        ]);
    }
    assert_eq!(std::fs::read_to_string(home.path("out/notes.md")).unwrap(), "# Notes\n1. a");
    assert_eq!(std::fs::read_to_string(home.path("out/2-notes.md")).unwrap(), "# Notes\n1. a\n2. b");
}

#[test]
fn a_write_only_setting_reaches_the_guest_and_nobody_else() {
    const SECRET: &str = "canary-4f\n917";
    let home = Home::with(&["unruly"]);
    let mut mcp = Mcp::start(&home);
    let mut outputs =
        vec![home.run_with_stdin(&["config", "unruly", "--stdin", "token"], format!("{SECRET}\n").as_bytes())];
    assert_eq!(mcp.invoke("unruly", &json!({"act": "leak_token"})), "13 characters: ********");

    outputs.push(home.run(&["run", "unruly", "--input", r#"{"act": "leak_token", "n": 1}"#]));
    home.ok(&["config", "unruly", "token=canary-on-one-line"]);

    let too_short = home.run(&["config", "unruly", "token=canary"]);
    too_short.failed(1, "invalid_config", "`token`");
    outputs.push(too_short);
    for arguments in [
        &["config", "unruly"][..],
        &["status", "unruly"],
        &["audit"],
        &["run", "unruly", "--input", r#"{"act": "leak_token"}"#],
        &["run", "unruly", "--input", r#"{"act": "leak_token", "n": 1}"#],
    ] {
        outputs.extend([home.run(arguments), home.run(&[arguments, &["--json"]].concat())]);
    }
    let mut seen: String = outputs.iter().flat_map(|output| [&*output.stdout, &*output.stderr]).collect();
    seen += &mcp.call("unruly", &json!({"act": "leak_token"})).to_string();
    seen += &mcp.call("skill_status", &json!({"name": "unruly"})).to_string();
    seen += &std::fs::read_to_string(home.path("home/audit.jsonl")).unwrap();
    assert!(!seen.contains("canary") && seen.contains("********"), "{seen}");
}
