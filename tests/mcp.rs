//! MCP on stdio.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::wat_skill::WatSkill;
use crate::support::{Home, Mcp, Output, SKILLBOX, guests, python, text_of, wait_until};

const BUILT_IN: [&str; 13] = [
    "invoke_skill",
    "list_available_skills",
    "list_skills",
    "skill_status",
    "read_resource",
    "run_skill_script",
    "create_skill",
    "edit_skill",
    "install_skill",
    "delete_skill",
    "enable_skill",
    "disable_skill",
    "export_skill",
];

#[test]
fn the_official_python_client_works_on_the_current_revision_and_an_older_one() {
    let python = python::with_sdk();
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        let home = Home::with(&["word_count", "notebook"]);
        let mut client = home.program(&python);
        client.arg(guests::in_repository("tests/clients/official.py")).args([SKILLBOX, mode]);
        let seen: Value = serde_json::from_str(&Output::of(&mut client).succeeded()).unwrap();
        let tools = |skills: &[&'static str]| [&BUILT_IN, skills].concat();
        let expected = json!({
            "revision": revision,
            "tools": tools(&["notebook", "word_count"]),
            "through_invoke_skill": "3",
            "under_its_own_name": "2",
            "bad_input_is_error": true,
            "blocks_with_a_file": ["text", "text", "resource"],
            "tools_after_announcement": tools(&["notebook"]),
        });
        assert_eq!(seen, expected);
    }
}

#[test]
fn invoke_skill_takes_its_arguments_as_clients_send_them() {
    let home = Home::with(&["word_count", "notebook"]);
    let mut mcp = Mcp::over_sockets(&home);
    let mut answer = |arguments: Value| {
        let result = mcp.call("invoke_skill", &arguments);
        assert_eq!(result["isError"], text_of(&result, 0).starts_with("error["), "{result}");
        text_of(&result, 0).to_owned()
    };
    assert_eq!(answer(json!({"name": "word_count", "input": {"text": "a b"}})), "2");
    assert_eq!(answer(json!({"skill_name": "word-count", "input": r#"{"text": "a b c"}"#})), "3");
    assert_eq!(answer(json!({"name": "word_count", "input": {"text": "word ".repeat(200_000)}})), "200000");
    assert_eq!(answer(json!({"name": "notebook"})), "# Notes");

    assert!(answer(json!({"name": "notebook", "add": "beside input"})).contains("inside `input`"));
    assert!(answer(json!({"name": "word_count", "input": "a b"})).contains("not JSON"));
    assert!(answer(json!({"name": "word_count", "input": {"text": 1}})).contains("`text`"));
    assert!(answer(json!({"input": {}})).contains("`name` is required"));
    assert!(answer(json!({"name": "count_words"})).contains("error[not_found]"));
}

#[test]
fn a_request_that_cannot_be_read_gets_an_error_and_the_session_goes_on() {
    let home = Home::with(&["word_count"]);
    let mut mcp = Mcp::start(&home);
    let params =
        |text: &str| format!(r#""method":"tools/call","params":{{"name":"word_count","arguments":{{"text":{text}}}}}"#);
    let id_last = |text: &str| format!(r#"{{{},"jsonrpc":"2.0","id":"bad"}}"#, params(text));
    for (line, words) in [
        (id_last(r#""half an emoji: \ud83d""#), "cannot be read"),
        (format!("[{}]", id_last("\"a\"")), "not a batch"),
        (id_last(&("[".repeat(5000) + &"]".repeat(5000))), "recursion limit"),
        (format!(r#"{{"jsonrpc":"2.0","id":"bad",{}}}"#, params(&format!(r#""{}""#, "x".repeat(65 << 20)))), "64 MiB"),
    ] {
        let reply = mcp.raw(&format!("not JSON at all\n\n{line}"), "bad");
        assert!(reply["error"]["message"].as_str().unwrap().contains(words), "{reply}");
        assert_eq!(mcp.invoke("word_count", &json!({"text": "a b"})), "2");
    }
    assert_eq!(mcp.unclaimed, [] as [Value; 0]);
}

#[test]
fn messages_files_and_refusals_follow_the_output() {
    let home = Home::with(&["unruly"]);
    let mut mcp = Mcp::start(&home);
    let mut content = |input: Value| mcp.call("unruly", &input)["content"].take();

    let flood = content(json!({"act": "repeat", "text": "message", "n": 12}));
    assert_eq!((&flood[0]["text"], &flood[10]["text"]), (&json!("2 over quota"), &json!("hello")));
    assert!(flood[11]["text"].as_str().unwrap().starts_with("refused[quota_exceeded]: 2 × `reply.post-message`"));

    assert_eq!(
        content(json!({"act": "post_png"}))[2],
        json!({"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="})
    );
    let not_an_image = json!({"uri": "skillbox://file/my%20fake.png", "mimeType": "image/png", "blob": "////"});
    assert_eq!(content(json!({"act": "post_file", "text": "my fake.png", "n": 3}))[2]["resource"], not_an_image);
}

#[test]
fn what_a_guest_prints_goes_to_stderr_and_never_into_the_stream() {
    let home = Home::with(&["unruly"]);
    let mut mcp = Mcp::over_pipes(home.command(&["mcp"]).stderr(std::fs::File::create(home.path("stderr")).unwrap()));
    let forged = "{\"jsonrpc\":\"2.0\",\"id\":2,\"result\":{}}\n\u{1b}[2J";
    let result = mcp.call("unruly", &json!({"act": "print", "text": forged, "n": 1}));
    assert_eq!(result["content"], json!([{"type": "text", "text": "printed"}]));
    assert_eq!(mcp.tool_names().len(), BUILT_IN.len() + 1);
    assert_eq!(mcp.unclaimed, [] as [Value; 0]);
    wait_until("the log is on stderr", || {
        std::fs::read_to_string(home.path("stderr")).unwrap().contains("[unruly] \\u001b[2J")
    });
}

#[test]
fn a_client_that_never_reads_stderr_is_still_served() {
    let home = Home::with(&["unruly"]);
    let mut mcp = Mcp::over_pipes(home.command(&["mcp"]).stderr(Stdio::piped()));
    for _ in 0..300 {
        assert_eq!(mcp.invoke("unruly", &json!({"act": "print", "text": "x".repeat(4000), "n": 1})), "printed");
    }
    mcp.close_stdin();
    wait_until("the server exits", || mcp.process.try_wait().unwrap().is_some());
}

#[test]
fn skills_are_listed_searched_and_described() {
    let home = Home::with(&["word_count", "notebook"]);
    let mut mcp = Mcp::start(&home);
    let mut ask =
        |tool, arguments: Value| serde_json::from_str::<Value>(text_of(&mcp.call(tool, &arguments), 0)).unwrap();
    assert_eq!(ask("list_skills", json!({}))["skills"].as_array().unwrap().len(), 2);
    let found = ask("list_skills", json!({"query": "WORDS text"}));
    let [skill] = &found["skills"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!((&skill["name"], &skill["input_schema"]["required"]), (&json!("word_count"), &json!(["text"])));

    home.ok(&["run", "notebook"]);
    let status = ask("skill_status", json!({"name": "notebook"}));
    assert_eq!((&status["version"], &status["config"]["max_notes"]), (&json!("0.1.0"), &json!(100)));
    assert_eq!((&status["statistics"]["total_executions"], status.get("origin")), (&json!(1), None));
}

#[test]
fn an_admin_can_turn_skills_own_tools_off() {
    let home = Home::with(&["word_count"]);
    home.file("home/skillbox.toml", "[mcp]\nskill_tools = false\n");
    let mut mcp = Mcp::start(&home);
    assert_eq!(mcp.tool_names(), BUILT_IN);
    assert!(text_of(&mcp.call("word_count", &json!({"text": "a"})), 0).starts_with("error[not_found]"));
    assert_eq!(mcp.invoke("word_count", &json!({"text": "a"})), "1");
}

#[test]
fn a_change_at_the_cli_holds_from_the_next_call_and_is_announced() {
    let home = Home::new();
    let mut mcp = Mcp::start(&home);
    assert!(mcp.invoke("notebook", &json!({})).starts_with("error[not_found]"));
    let notebook = guests::path("notebook");
    let upgrade = home.file("upgrade.wasm", WatSkill::defining("name", json!("notebook")).wasm());
    for (command, answer, is_a_tool) in [
        (&["add", &notebook][..], "# Notes", true),
        (&["config", "notebook", "title=New"], "# New", true),
        (&["limits", "output_chars=3"], "# N\n... [truncated", true),
        (&["disable", "notebook"], "error[disabled]", false),
        (&["enable", "notebook"], "# N", true),
        (&["add", upgrade, "--update"], "{}", true),
        (&["remove", "notebook"], "error[not_found]", false),
    ] {
        home.ok(command);
        let output = mcp.invoke("notebook", &json!({}));
        assert!(output.starts_with(answer), "after {command:?}: {output}");
        mcp.expect_announcement();
        assert_eq!(mcp.tool_names().contains(&"notebook".to_owned()), is_a_tool, "after {command:?}");
    }
}

/// Starts guests that would spin and sleep for ever, and checks that `stop` ends and records them.
fn stops_its_guests(stop: impl FnOnce(&mut Mcp, [u64; 2])) -> (Home, Mcp) {
    let home = Home::with(&["unruly"]);
    home.ok(&["limits", "timeout=1h", "fuel=1_000_000_000_000_000"]);
    let mut mcp = Mcp::start(&home);
    mcp.invoke("unruly", &json!({"act": "echo"}));
    let ids =
        [json!({"act": "spin_only"}), json!({"act": "sleep", "n": 3_600_000})].map(|input| mcp.begin("unruly", &input));
    mcp.invoke("unruly", &json!({"act": "sleep", "n": 200}));
    stop(&mut mcp, ids);
    wait_until("both runs are recorded", || home.json(&["audit", "--failed"]).as_array().unwrap().len() == 2);
    for record in home.json(&["audit", "--failed"]).as_array().unwrap() {
        assert!(record["error"] == "cancelled" && record["usage"]["memory_bytes"] != 0, "{record}");
    }
    (home, mcp)
}

#[test]
fn cancellation_stops_the_guest_and_the_session_goes_on() {
    let (_home, mut mcp) = stops_its_guests(|mcp, ids| {
        for id in ids {
            mcp.notify("notifications/cancelled", &json!({"requestId": id}));
        }
    });
    assert_eq!(mcp.invoke("unruly", &json!({"act": "echo", "text": "alive"})), "alive");
}

#[test]
fn a_client_that_leaves_takes_its_guests_and_the_server_with_it() {
    let (_home, mut mcp) = stops_its_guests(|mcp, _| mcp.close_stdin());
    assert!(mcp.process.wait().unwrap().success());
}

#[test]
fn sigterm_ends_the_server_after_its_runs_are_recorded() {
    let (_home, mut mcp) =
        stops_its_guests(|mcp, _| kill_process(Pid::from_child(&mcp.process), Signal::TERM).unwrap());
    assert!(mcp.process.wait().unwrap().success());
}

#[test]
fn a_file_can_be_stdin() {
    let home = Home::with(&["word_count"]);
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"name": "word_count", "arguments": {"text": "a b"}, "_meta": meta});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let reply: Value =
        serde_json::from_str(&home.run_with_stdin(&["mcp"], format!("{request}\n").as_bytes()).succeeded()).unwrap();
    assert_eq!(text_of(&reply["result"], 0), "2");
}
