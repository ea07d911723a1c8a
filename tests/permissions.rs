//! Grants, requests and revocations, as an admin and a model meet them.

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use crate::support::wat_skill::WatSkill;
use crate::support::web_server::{WebServer, echo};
use crate::support::{Home, Mcp, Output, SKILLBOX, guests, refused, text_of};

#[test]
fn with_nothing_granted_every_way_out_is_refused_and_names_its_permission() {
    let (home, server) = (Home::with(&["relay"]), WebServer::start(echo));
    let (url, intranet) = (server.url("/"), server.permission());
    let tool = |name: &str, input: Value| json!(["tool", name, input]);
    let cases = [
        (json!(["http", "GET", url]), &*intranet),
        (json!(["http", "GET", "https://site.invalid/"]), "http:site.invalid"),
        (json!(["shell", "localhost", "df -h"]), "'shell:localhost:df -h'"),
        (json!(["read", "localhost", "/var/log/syslog"]), "files:localhost:/var/log"),
        (json!(["knowledge", "q"]), "knowledge:read"),
        (json!(["ingest", "source", "text"]), "knowledge:write"),
        (json!(["history", "q"]), "history"),
        (json!(["schedule", "reminder", "", {"cron": "* * * * *"}]), "schedule"),
        (json!(["schedules"]), "schedule"),
        (json!(["reschedule", "id", {}]), "schedule"),
        (json!(["unschedule", "id"]), "schedule"),
        (json!(["post", "ops", "hello"]), "channel:ops"),
        (tool("read_file", json!({"host": "localhost", "path": "/var/log/syslog"})), "files:localhost:/var/log"),
        (tool("search_history", json!({"query": "q"})), "history"),
        (tool("search_audit", json!({})), "audit"),
        (tool("search_knowledge", json!({"query": "q"})), "knowledge:read"),
        (tool("list_knowledge", json!({})), "knowledge:read"),
        (tool("list_schedules", json!({})), "schedule"),
        (tool("list_tasks", json!({})), "audit"),
        (tool("memory_manage", json!({"action": "list", "scope": "global"})), "memory:shared"),
        (tool("web_search", json!({"query": "q"})), "search"),
        (tool("fetch_url", json!({"url": url})), &intranet),
        (tool("http_probe", json!({"url": url})), &intranet),
        (tool("browser_screenshot", json!({"url": url})), "browser"),
        (tool("browser_read_page", json!({"url": url})), "browser"),
        (tool("browser_read_table", json!({"url": url})), "browser"),
    ];
    for (answer, (_, permission)) in home.steps(&cases.clone().map(|(step, _)| step)).iter().zip(&cases) {
        refused(answer, "denied", &format!("skillbox grant relay {permission}\""));
    }
    refused(&home.step(tool("run_command", json!({"command": "id"}))), "denied", "is not allowed");
    assert_eq!((home.step(json!(["hosts"])), server.connections()), (json!([]), 0));
}

#[test]
fn the_command_in_a_refusal_works_when_pasted_and_allows_no_more() {
    let home = Home::with(&["relay"]);
    let command = r#"printf '%s\n' "it's" 'a\b $(touch owned)'"#;
    let failed = home.run(&[
        "run",
        "relay",
        "--input",
        &json!({"strict": true, "steps": [["shell", "localhost", command]]}).to_string(),
    ]);
    failed.failed(3, "denied", "Ask the user.");
    let pasted = failed.stderr.split_once("allow it with: skillbox").unwrap().1;
    Output::of(home.program("sh").args(["-c", &format!("{SKILLBOX}{pasted}")])).succeeded();

    assert_eq!(home.step(json!(["shell", "localhost", command])), json!([0, "it's\na\\b $(touch owned)\n", ""]));
    refused(&home.step(json!(["shell", "localhost", "printf x"])), "denied", "printf x");
    assert!(!home.path("owned").exists());
}

#[test]
fn a_swallowed_refusal_reaches_the_model_and_files_a_request_that_is_approved_or_denied() {
    let home = Home::with(&["relay"]);
    let mut mcp = Mcp::start(&home);
    let steps = json!({"steps": [["history", "q"], ["knowledge", "q"]]});
    let result = mcp.call("relay", &steps);
    assert!(
        text_of(&result, 1).contains("Ask the user. An admin can allow it with: skillbox grant relay history"),
        "{result}"
    );

    mcp.call("relay", &steps);
    let requests = home.json(&["requests"]);
    let [history, knowledge] = &requests.as_array().unwrap()[..] else { panic!("{requests}") };
    assert_eq!((&history["permissions"], &history["agent"]), (&json!(["history"]), &json!("default")));
    home.ok(&["approve", history["id"].as_str().unwrap()]);
    home.ok(&["deny", knowledge["id"].as_str().unwrap()]);

    let answers: Value = serde_json::from_str(&mcp.invoke("relay", &steps)).unwrap();
    assert_eq!(
        (&answers[0], &answers[1]["error"], home.json(&["requests"])),
        (&json!([]), &json!("denied"), json!([]))
    );
    home.run(&["approve", knowledge["id"].as_str().unwrap()]).failed(1, "not_found", "skillbox requests");
}

#[test]
fn a_refusal_that_cannot_be_written_as_a_permission_does_not_spoil_the_requests() {
    let home = Home::with(&["relay"]);
    let quotes = format!("echo \"{}\"", "'".repeat(400));
    for answer in home.steps(&[
        json!(["http", "GET", "http://./"]),
        json!(["shell", "localhost", quotes]),
        json!(["post", "a b", "x"]),
    ]) {
        refused(&answer, "denied", "");
    }
    assert_eq!(
        (home.json(&["requests"]), home.json(&["audit", "--failed"])[0]["denials"].as_array().unwrap().len()),
        (json!([]), 3)
    );
}

#[test]
fn a_revocation_holds_from_the_next_effect_of_a_run_under_way() {
    for change in [&["revoke", "relay", "--all"][..], &["disable", "relay"], &["remove", "relay"]] {
        let ((arrived, first_request), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let released = Mutex::new(released);
        let server = WebServer::start(move |request| {
            arrived.send(()).unwrap();
            let _ = released.lock().unwrap().recv();
            echo(request)
        });
        let home = Home::granting(&[server.permission()]);
        let mut mcp = Mcp::start(&home);
        let id = mcp
            .begin("relay", &json!({"steps": [["http", "GET", server.url("/1")], ["http", "POST", server.url("/2")]]}));
        first_request.recv().unwrap();
        home.ok(change);
        drop(release);

        let answers: Value = serde_json::from_str(text_of(&mcp.result(id), 0)).unwrap();
        assert_eq!(
            (&answers[0]["status"], &answers[1]["error"], server.requests().len()),
            (&json!(200), &json!("denied"), 1),
            "{change:?}"
        );
    }
}

fn wanting(permissions: &[&str]) -> Vec<u8> {
    WatSkill::defining("permissions", json!(permissions)).wasm()
}

#[test]
fn add_grants_only_when_told_and_an_upgrade_waits_for_its_permissions() {
    let home = Home::new();
    let held = || home.json(&["grant", "echo"])["held"].clone();
    let added = home.run(&["add", home.file("a.wasm", wanting(&["history"]))]);
    assert!(added.status == 0 && added.stderr.contains("skillbox grant echo history"), "{}", added.stderr);
    assert_eq!(held(), json!([]));
    home.ok(&["add", "a.wasm", "--grant"]);

    home.run(&["add", home.file("a.wasm", wanting(&["schedule"]))]).failed(
        3,
        "approval_required",
        "history\n  schedule",
    );
    assert_eq!((home.json(&["status", "echo"])["version"].clone(), held()), (json!("1"), json!(["history"])));
    home.ok(&["approve", home.json(&["requests"])[0]["id"].as_str().unwrap()]);
    assert_eq!(
        (home.json(&["status", "echo"])["version"].clone(), held()),
        (json!("2"), json!(["history", "schedule"]))
    );

    home.ok(&["add", home.file("a.wasm", wanting(&[])), "--grant"]);
    assert_eq!(
        (home.json(&["status", "echo"])["version"].clone(), held()),
        (json!("3"), json!(["history", "schedule"]))
    );
    home.run(&["add", home.file("a.wasm", wanting(&["everything"]))]).failed(
        1,
        "invalid_skill",
        "`everything` is not a permission",
    );
}

#[test]
fn at_a_terminal_add_asks_and_only_a_yes_grants() {
    const ANSWER: &str = "import os, pty, sys\npid, terminal = pty.fork()\nif not pid: os.execv(sys.argv[2], sys.argv[2:])\nseen = b''\n\
        while b'[y/N]' not in seen: seen += os.read(terminal, 999)\nos.write(terminal, sys.argv[1].encode() + b'\\n')\nos.waitpid(pid, 0)";
    let home = Home::new();
    home.file("a.wasm", wanting(&["history"]));
    for (answer, held) in [("", json!([])), ("y", json!(["history"]))] {
        Output::of(home.program("python3").args(["-c", ANSWER, answer, SKILLBOX, "add", "a.wasm"])).succeeded();
        assert_eq!(home.json(&["grant", "echo"])["held"], held);
    }
}

#[test]
fn an_open_exit_is_withheld_beside_a_private_source_until_that_is_confirmed() {
    let home = Home::granting(&["search", "http:*", "history"]);
    let search = || home.step(json!(["tool", "web_search", {"query": "q"}]));
    refused(&search(), "denied", "skillbox grant relay search --confirm-combination");
    assert_eq!(home.json(&["grant", "relay"])["withheld"], json!(["http:*", "search"]));
    home.ok(&["grant", "relay", "search", "--confirm-combination"]);
    refused(&search(), "unavailable", "under [search]");
    home.ok(&["grant", "relay", "audit"]);
    refused(&search(), "denied", "withheld");
}

#[test]
fn an_allowance_does_not_reach_a_skill_that_an_admin_added() {
    let home = Home::with(&["relay"]);
    assert_eq!(home.json(&["allow", "history", "audit"])["held"], json!(["history", "audit"]));
    refused(&home.step(json!(["history", "q"])), "denied", "skillbox grant relay");
    home.ok(&["revoke", "--agent", "default", "audit"]);
    assert_eq!(
        (home.json(&["allow"])["held"].clone(), home.json(&["allow", "--agent", "other"])["held"].clone()),
        (json!(["history"]), json!([]))
    );
}

#[test]
fn a_file_is_tried_out_with_just_the_permissions_given() {
    let (home, relay) = (Home::new(), guests::path("relay"));
    let run = ["run", &relay, "--input", r#"{"strict": true, "steps": [["history", "q"]]}"#];
    home.run(&run).failed(3, "denied", "--grant history");
    assert_eq!(home.ok(&[&run[..], &["--grant", "history"]].concat()), "[[]]");
    assert_eq!(home.json(&["requests"]), json!([]));
}

#[test]
fn overlapping_runs_that_act_and_remember_act_once_each_and_lose_no_update() {
    let server = WebServer::start(echo);
    let home = Home::granting(&[server.permission()]);
    let post = json!(["http", "POST", server.url("/")]);
    let orders = [
        json!({"steps": [["count"], ["sleep", 20], post]}),
        json!({"steps": [post, ["count"], ["sleep", 20]]}),
        json!({"steps": [["count"]]}),
    ];
    let mut servers = [Mcp::start(&home), Mcp::start(&home)];
    let calls: Vec<_> = (0..30).map(|call| (call % 2, servers[call % 2].begin("relay", &orders[call % 3]))).collect();
    for (server, id) in calls {
        assert_eq!(servers[server].result(id)["isError"], false);
    }
    assert_eq!((home.json(&["memory", "relay"]), server.requests().len()), (json!({"count": 30}), 20));
}
