//! Knowledge, history, schedules, shared memory, and the tools that look at skillbox itself.

use serde_json::{Value, json};

use crate::support::{Home, Mcp, refused, wait_until};

fn tool_json(home: &Home, name: &str, input: &Value) -> Value {
    serde_json::from_str(&home.tool(name, input)).unwrap()
}

fn each(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap_or_else(|| panic!("{rows}")).iter().map(|row| row[key].clone()).collect()
}

fn as_other_agent(home: &Home, steps: &Value) -> Value {
    serde_json::from_str(&home.ok(&[
        "run",
        "relay",
        "--agent",
        "other",
        "--input",
        &json!({"steps": steps}).to_string(),
    ]))
    .unwrap()
}

#[test]
fn knowledge_from_skills_and_admins_is_ranked_replaced_and_kept_apart_by_agent() {
    let home = Home::granting(&["knowledge:read", "knowledge:write"]);
    home.ok(&[
        "knowledge",
        "add",
        "--shared",
        "--source",
        "handbook",
        home.file("a.md", "\u{feff}Backups run nightly.\r\n"),
    ]);
    let answers = home
        .steps(&[json!(["ingest", "runbook", "restore the backup ", 200]), json!(["knowledge", "restoring backups"])]);
    assert_eq!(
        (&answers[0], each(&answers[1], "source")),
        (&json!(3), json!(["runbook", "runbook", "runbook", "handbook"]))
    );
    assert_eq!(each(&as_other_agent(&home, &json!([["knowledge", "backup"]]))[0], "source"), json!(["handbook"]));

    home.step(json!(["ingest", "runbook", "Call the vendor."]));
    assert_eq!(
        each(&tool_json(&home, "search_knowledge", &json!({"query": "backup vendor"})), "content")
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(each(&tool_json(&home, "list_knowledge", &json!({})), "chunks"), json!([1, 1]));

    std::fs::remove_dir_all(home.path("home/index")).unwrap();
    assert_eq!(each(&home.json(&["knowledge", "search", "vendor"]), "content"), json!(["Call the vendor."]));
    home.run(&["knowledge", "remove", "handbook"]).failed(1, "not_found", "--shared");
    home.ok(&["knowledge", "remove", "runbook"]);
    assert_eq!(each(&home.json(&["knowledge", "list"]), "source"), json!(["handbook"]));
    refused(&home.step(json!(["ingest", "huge", "x", (10 << 20) + 1])), "quota_exceeded", "10MiB");
}

#[test]
fn two_servers_ingest_and_search_at_once() {
    let home = Home::granting(&["knowledge:read", "knowledge:write"]);
    let mut servers = [Mcp::start(&home), Mcp::start(&home)];
    let steps = |number| json!({"strict": true, "steps": [["ingest", format!("doc{number}"), format!("word{number}")], ["knowledge", format!("word{number}")]]});
    let calls: Vec<_> = (0..16).map(|number| servers[number % 2].begin("relay", &steps(number))).collect();
    for (number, id) in calls.into_iter().enumerate() {
        let result = servers[number % 2].result(id).to_string();
        assert!(result.contains(&format!("doc{number}")), "{result}");
    }
}

#[test]
fn history_has_what_skills_posted_and_what_was_added_for_that_agent() {
    let home = Home::granting(&["history"]);
    let lines = "{\"role\": \"user\", \"content\": \"Is the deploy done?\", \"channel_id\": \"ops\", \"timestamp\": 5}\n{\"role\": \"assistant\", \"content\": \"Not yet.\"}";
    home.ok(&["history", "import", home.file("chat.jsonl", lines)]);
    home.ok(&["history", "add", "--agent", "other", "my own deploy"]);
    home.run(&["history", "import", home.file("bad.jsonl", format!("{lines}\n{{\"role\": \"user\"}}"))]).failed(
        1,
        "invalid_input",
        "line 3",
    );
    home.step(json!(["say", "Deployed, deployed."]));

    let found = home.step(json!(["history", "deploying"]));
    assert_eq!(each(&found, "type"), json!(["skill", "user"]));
    assert_eq!(
        found[1],
        json!({"type": "user", "content": "Is the deploy done?", "timestamp": 5.0, "channel_id": "ops"})
    );
    assert_eq!(
        each(&tool_json(&home, "search_history", &json!({"query": "deploy", "limit": 1})), "user_id"),
        json!(["relay"])
    );
    assert_eq!(
        each(&home.json(&["history", "list", "--channel", "caller"]), "content"),
        json!(["Not yet.", "Deployed, deployed."])
    );

    home.ok(&["limits", "host_calls=0"]);
    refused(&home.step(json!(["history", "deploy"])), "quota_exceeded", "host_calls");
}

#[test]
fn schedules_are_made_changed_and_deleted_by_their_agent_alone() {
    let home = Home::granting(&["schedule"]);
    home.ok(&["limits", "schedules=1"]);
    let create = json!(["schedule", "reminder", "", {"cron": "30 9 * * MON", "cron_timezone": "Asia/Kolkata"}]);
    let answers = home.steps(&[create.clone(), create]);
    let id = &answers[0]["id"];
    assert!(answers[0]["next_run"].as_str().unwrap().ends_with("T09:30:00+05:30"), "{}", answers[0]);
    refused(&answers[1], "quota_exceeded", "`schedules` limit of 1");

    assert_eq!(
        as_other_agent(&home, &json!([["schedules"], ["reschedule", id, {}], ["unschedule", id]])),
        json!([[], null, false])
    );
    assert_eq!(home.step(json!(["reschedule", id, {"paused": true}]))["next_run"], Value::Null);
    assert_eq!(each(&tool_json(&home, "list_schedules", &json!({})), "paused"), json!([true]));
    assert_eq!(home.steps(&[json!(["unschedule", id]), json!(["schedules"])]), [json!(true), json!([])]);
}

#[test]
fn memory_manage_is_personal_unless_shared_memory_is_held() {
    let home = Home::with(&["relay"]);
    let manage = |action, key, scope: Value| json!(["tool", "memory_manage", {"action": action, "key": key, "value": "mine", "scope": scope}]);
    home.ok(&["memory", "--shared", "--set", "motto=ours"]);
    let answers = home.steps(&[
        manage("save", "a", Value::Null),
        manage("get", "a", Value::Null),
        manage("get", "motto", Value::Null),
    ]);
    assert_eq!((&answers[1], &answers[2]["error"]), (&json!("mine"), &json!("not_found")));

    home.ok(&["grant", "relay", "memory:shared"]);
    home.step(manage("save", "b", json!("global")));
    let steps = json!([
        manage("recall", "motto", Value::Null),
        manage("delete", "motto", json!("global")),
        manage("list", "", Value::Null)
    ]);
    assert_eq!(as_other_agent(&home, &steps), json!(["ours", "Deleted.", r#"{"personal":[],"global":["b"]}"#]));
    assert_eq!(home.json(&["memory", "relay", "--set", "n=1", "--forget", "a"]), json!({"n": 1}));

    home.ok(&["limits", "stored_memory=8"]);
    refused(&home.step(manage("save", "c", json!("global"))), "quota_exceeded", "stored_memory");
}

#[test]
fn a_skill_sees_its_agents_records_and_runs_and_no_others() {
    let home = Home::granting(&["audit"]);
    home.invoke("relay", &json!({"steps": "wrong"}));
    as_other_agent(&home, &json!([]));
    let failures = tool_json(&home, "search_audit", &json!({"has_error": true, "tool_name": "relay", "date": "2"}));
    assert_eq!(each(&failures, "error"), json!(["invalid_input"]));
    assert_eq!(tool_json(&home, "search_audit", &json!({"user": "other"})), json!([]));

    let mut mcp = Mcp::start(&home);
    mcp.begin("relay", &json!({"steps": [["sleep", 3_600_000]]}));
    wait_until("the sleeping run and the asking one are both listed", || {
        let answers: Vec<String> =
            serde_json::from_str(&mcp.invoke("relay", &json!({"steps": [["tool", "list_tasks", {}]]}))).unwrap();
        each(&serde_json::from_str(&answers[0]).unwrap(), "status")
            .as_array()
            .unwrap()
            .starts_with(&["running", "running", "completed"].map(Value::from))
    });
    assert_eq!(
        each(&tool_json(&home, "list_tasks", &json!({"task_id": failures[0]["run"]})), "status"),
        json!(["failed"])
    );
}

#[test]
fn listing_skills_and_parsing_times_need_no_permission() {
    let home = Home::with(&["relay", "word_count"]);
    assert_eq!(each(&tool_json(&home, "list_skills", &json!({})), "name"), json!(["relay", "word_count"]));
    assert!(
        home.tool("parse_time", &json!({"expression": "tomorrow at 5pm", "timezone": "Asia/Tokyo"}))
            .ends_with("T17:00:00+09:00")
    );
    refused(&home.step(json!(["tool", "parse_time", {"expression": "whenever"}])), "invalid_input", "in 2 hours");
}
