//! Call trees: whose permissions hold, and what the runs share.

use serde_json::{Value, json};

use crate::support::python::output_of;
use crate::support::web_server::{WebServer, response};
use crate::support::{Home, Mcp, has};

fn call(home: &Home, calls: &Value) -> Value {
    home.invoke("caller", &json!({"calls": calls}))
}

fn relayed(steps: &Value) -> Value {
    json!(["relay", {"steps": steps, "strict": true}])
}

impl Home {
    fn with_pair(more: &Value, callee: &str, top: &str) -> Self {
        let home = Self::for_python();
        home.ok(&["add", &home.python("callee", more, callee)]);
        home.ok(&["add", &home.python("top", &json!({"requires_skills": ["callee"]}), top)]);
        home
    }
}

#[test]
fn a_component_calls_only_what_it_requires_and_passes_on_what_those_send() {
    let home = Home::with(&["word_count", "relay", "notebook", "caller"]);
    let outcome =
        call(&home, &json!([["word-count", {"text": "a b"}], relayed(&json!([["count"], ["say", "hello"]]))]));
    assert_eq!((output_of(&outcome), &outcome["messages"]), (r#"["2","[1,null]"]"#.into(), &json!(["hello"])));
    assert_eq!(home.step(json!(["count"])), 2, "it has the memory that it has when it is called directly");
    let records = home.json(&["audit", "word_count"]);
    has(records[1]["detail"].as_str().unwrap(), "called by caller in run");

    let error = |calls| call(&home, &calls)["error"].to_string();
    has(&error(json!([["notebook", {}]])), "does not require a skill named `notebook`");
    has(&error(json!([["word_count", {}]])), "the input does not fit `word_count`");
    let tried =
        ["run", &crate::support::guests::path("caller"), "--input", r#"{"calls": [["word_count", {"text": "a"}]]}"#];
    assert_eq!(home.ok(&tried), r#"["1"]"#);
}

#[test]
fn a_dependency_has_its_own_grant_and_calling_it_takes_a_permission() {
    let (home, server) = (Home::with(&["word_count", "relay", "caller"]), WebServer::start(|_| response("200 OK", "")));
    let fetch = || call(&home, &json!([relayed(&json!([["http", "GET", server.url("/")]]))]));
    home.ok(&["grant", "caller", &server.permission()]);
    has(&fetch()["error"]["hint"].to_string(), "skillbox grant relay intranet:");
    home.ok(&["grant", "relay", &server.permission()]);
    has(&fetch()["error"]["hint"].to_string(), "skillbox grant caller skill:relay");
    assert_eq!(server.connections(), 0);
    home.ok(&["approve", home.json(&["requests"])[0]["id"].as_str().unwrap()]);
    assert_eq!((&fetch()["ok"], server.requests().len()), (&json!(true), 1));
}

#[test]
fn private_data_and_an_open_exit_do_not_meet_through_a_dependency() {
    let home = Home::with(&["word_count", "relay", "caller"]);
    let withheld = || home.json(&["grant", "caller"])["withheld"].clone();
    home.ok(&["grant", "caller", "skill:relay", "http:*"]);
    assert_eq!(withheld(), json!([]));
    home.ok(&["grant", "relay", "history"]);
    assert_eq!(withheld(), json!(["http:*"]));

    home.ok(&["revoke", "caller", "http:*"]);
    home.ok(&["grant", "relay", "http:*", "--confirm-combination"]);
    assert_eq!(withheld(), json!([]), "that combination is the dependency's own");
    home.ok(&["grant", "caller", "audit"]);
    let error = || call(&home, &json!([relayed(&json!([]))]))["error"].to_string();
    has(&error(), "skill:relay --confirm-combination");
    home.ok(&["grant", "caller", "--confirm-combination"]);
    assert_eq!(error(), "null");
    home.ok(&["grant", "relay", "knowledge:read"]);
    has(&error(), "skill:relay --confirm-combination");
}

#[test]
fn a_replaced_version_that_is_still_called_can_ask_for_a_permission() {
    let home = Home::with_pair(
        &json!({"version": "1.0.0"}),
        "return await context.search_history('x')",
        "return await context.invoke_skill('callee')",
    );
    home.ok(&["grant", "top", "skill:callee"]);
    home.run(&["run", "top"]).failed(3, "denied", "skillbox grant callee history");
    home.add_version("callee", "2.0.0", &[]).succeeded();
    assert_eq!(home.json(&["requests"]), json!([]));
    home.run(&["run", "top"]).failed(3, "denied", "skillbox grant callee@1.0.0 history");
    home.ok(&["approve", home.json(&["requests"])[0]["id"].as_str().unwrap()]);
    assert_eq!((home.ok(&["run", "top"]), &home.json(&["grant", "callee"])["held"]), ("[]".into(), &json!([])));
}

#[test]
fn the_original_agent_must_pass_a_dependencys_scope_and_consent() {
    let home = Home::with_pair(
        &json!({"requires_user_approval": true}),
        "return inp['n']",
        "return await context.invoke_skill('callee', inp)",
    );
    let run = |agent, input| home.run(&["run", "top", "--agent", agent, "--input", input]);
    run("ann", r#"{"n": 1}"#).failed(3, "approval_required", "`callee` needs its user's approval");
    home.ok(&["approve", home.json(&["requests"])[0]["id"].as_str().unwrap()]);
    run("ann", r#"{"n": 2}"#).failed(3, "approval_required", "skillbox approve");
    run("bob", r#"{"n": 1}"#).failed(3, "approval_required", "skillbox approve");
    assert_eq!(run("ann", r#"{"n": 1}"#).succeeded(), "1");
    run("ann", r#"{"n": 1}"#).failed(3, "approval_required", "skillbox approve");
    home.ok(&["scope", "callee", "ann"]);
    run("bob", r#"{"n": 1}"#).failed(1, "unavailable", "no skill named `callee`");
}

#[test]
fn a_tree_shares_its_quotas() {
    let home = Home::with(&["word_count", "relay", "caller"]);
    let say = relayed(&json!([["say", "a"], ["say", "b"], ["say", "c"], ["say", "d"]]));
    let outcome = call(&home, &json!([say, say, say]));
    has(&outcome["error"]["message"].to_string(), "together have used up the `messages` limit");
    assert_eq!((outcome["messages"].as_array().unwrap().len(), &outcome["usage"]["messages_sent"]), (10, &json!(10)));
    let outcome = call(&home, &json!(vec![relayed(&json!([])); 51]));
    assert_eq!((&outcome["error"]["code"], &outcome["usage"]["skill_calls"]), (&json!("quota_exceeded"), &json!(50)));
}

#[test]
fn a_tree_shares_its_fuel_memory_and_deadline() {
    let callee = "
        kept = bytearray(inp.get('bytes', 0))
        sum(range(inp.get('count', 0)))
        await asyncio.sleep(inp.get('seconds', 0))";
    let home = Home::with_pair(
        &json!({}),
        callee,
        "await asyncio.gather(*(context.invoke_skill('callee', one) for one in inp['all']))",
    );
    let run = |one: Value, times| home.invoke("top", &json!({"all": vec![one; times]}));
    assert_eq!(run(json!({"seconds": 0.2}), 20)["ok"], true, "Python's image is not charged to the tree");
    assert_eq!(run(json!({"bytes": 150 << 20}), 1)["ok"], true);
    has(
        &run(json!({"bytes": 150 << 20, "seconds": 20}), 2)["error"].to_string(),
        "together needed more than the `memory` limit",
    );

    let once = run(json!({"count": 1_000_000}), 1)["usage"]["fuel"].as_u64().unwrap();
    home.ok(&["limits", "top", &format!("fuel={}", once * 2)]);
    assert_eq!(run(json!({"count": 1_000_000}), 1)["ok"], true);
    assert_eq!(run(json!({"count": 1_000_000}), 3)["error"]["code"], "out_of_fuel");

    home.ok(&["limits", "top", "timeout=2s"]);
    assert_eq!(run(json!({"seconds": 100}), 1)["error"]["code"], "timeout");
    assert_eq!(home.json(&["audit", "callee"]).as_array().unwrap().last().unwrap()["error"], "cancelled");
}

#[test]
fn a_caller_gets_long_output_whole_and_a_dependencys_secret_never() {
    let schema =
        json!({"config_schema": {"type": "object", "properties": {"key": {"type": "string", "writeOnly": true}}}});
    let home = Home::with_pair(
        &schema,
        "print('note'); return 'x' * 100_000 + context.get_config('key')",
        "said = await context.invoke_skill('callee'); return len(said), said[-8:][::-1]",
    );
    home.ok(&["config", "callee", "key=a-secret"]);
    let outcome = home.invoke("top", &json!({}));
    assert_eq!((output_of(&outcome), &outcome["log"]), ("(100008, '********')".into(), &json!("callee: note\n")));
}

#[test]
fn callers_that_wait_leave_room_for_those_that_they_call() {
    let home = Home::with(&["word_count", "relay", "caller"]);
    let other = crate::support::guests::path("caller");
    home.ok(&["add", &other, "--as", "second"]);
    home.ok(&["add", &other, "--as", "third"]);
    let (mut mcp, input) = (Mcp::start(&home), json!({"calls": [relayed(&json!([["sleep", 20]]))]}));
    let ids: Vec<_> =
        ["caller", "second", "third"].repeat(130).into_iter().map(|name| mcp.begin(name, &input)).collect();
    for id in ids {
        assert_eq!(crate::support::text_of(&mcp.result(id), 0), r#"["[null]"]"#);
    }
}
