//! MCP over Streamable HTTP.

use serde_json::{Value, json};

use crate::support::server::{Server, answer};
use crate::support::{Home, Output, SKILLBOX, guests, has, node, python, text_of};

#[test]
fn the_official_conformance_suite_passes_with_nothing_skipped() {
    let home = Home::with(&["word_count"]);
    let Some(mut suite) = node::script(&home, "conformance.mjs", 22) else { return };
    home.ok(&["add", guests::in_repository("skills-examples/instructions").to_str().unwrap()]);
    let server = home.serve(&[]);
    let ran = Output::of(suite.args([&server.url, &home.token("a", "author"), SKILLBOX])).succeeded();
    let manual = std::fs::read_to_string(guests::in_repository("docs/serving.md")).unwrap();
    assert_eq!(ran.lines().count(), 15, "{ran}");
    for scenario in ran.lines() {
        has(&manual, &format!("`{scenario}`"));
    }
}

#[test]
fn the_official_python_client_sees_over_http_what_it_sees_over_stdio() {
    for mode in ["auto", "legacy"] {
        let home = Home::with(&["word_count", "notebook"]);
        let (server, token) = (home.serve(&[]), home.token("a", "author"));
        let seen = |remote: &[&str]| {
            home.ok(&["enable", "word_count"]);
            let mut client = home.program(python::with_sdk());
            Output::of(
                client.arg(guests::in_repository("tests/clients/official.py")).args([SKILLBOX, mode]).args(remote),
            )
            .succeeded()
        };
        assert_eq!(seen(&[&format!("{}/mcp", server.url), &token]), seen(&[]));
        assert_eq!(home.json(&["audit", "--agent", "a"]).as_array().unwrap().len(), 4);
    }
}

fn call(server: &Server, token: &str, tool: &str, arguments: &Value) -> Value {
    answer(server.mcp(token, "tools/call", json!({"name": tool, "arguments": arguments}))).1["result"].take()
}

#[test]
fn each_token_is_its_own_agent_and_only_authors_write() {
    let home = Home::with(&["notebook"]);
    let (server, [ann, bob]) =
        (home.serve(&[]), [("ann", "author"), ("bob", "invoke")].map(|(agent, role)| home.token(agent, role)));
    call(&server, &ann, "notebook", &json!({"add": "apples"}));
    assert_eq!(
        [&ann, &bob].map(|token| text_of(&call(&server, token, "notebook", &json!({})), 0).contains("apples")),
        [true, false]
    );

    let source = json!({"name": "mine", "code": "---\ndescription: Mine\n---\nBody"});
    has(text_of(&call(&server, &ann, "create_skill", &source), 0), "Created");
    has(text_of(&call(&server, &bob, "invoke_skill", &json!({"name": "mine"})), 0), "error[not_found]");
    for tool in
        ["create_skill", "edit_skill", "install_skill", "delete_skill", "enable_skill", "disable_skill", "export_skill"]
    {
        let arguments = json!({"name": "notebook", "code": source["code"], "url": "https://skills.invalid/a.py"});
        has(text_of(&call(&server, &bob, tool, &arguments), 0), "this token may use skills, but not write");
        let is_listed = |token| {
            answer(server.mcp(token, "tools/list", json!({}))).1["result"]["tools"]
                .as_array()
                .unwrap()
                .iter()
                .any(|one| one["name"] == tool)
        };
        assert!(is_listed(&ann) && !is_listed(&bob), "{tool}");
    }
}

#[test]
fn a_consent_may_be_answered_on_another_server_but_a_user_there_cannot_allow_an_origin() {
    let home = Home::for_python();
    home.ok(&["add", home.instructions("guarded", "requires_user_approval: true", "Body")]);
    let (servers, token) = ([home.serve(&[]), home.serve(&[])], home.token("a", "author"));
    let mut params = json!({"name": "invoke_skill", "arguments": {"name": "guarded"}});
    params["requestState"] =
        answer(servers[0].mcp(&token, "tools/call", params.clone())).1["result"]["requestState"].take();
    params["inputResponses"] = json!({"allow": {"action": "accept", "content": {"allow": "yes"}}});
    has(text_of(&answer(servers[1].mcp(&token, "tools/call", params)).1["result"], 0), "Body");

    let code = python::skill("fetch", &json!({}), "", "return await context.http_get('https://skills.invalid/')");
    call(&servers[0], &token, "create_skill", &json!({"name": "fetch", "code": code}));
    let refused = call(&servers[0], &token, "fetch", &json!({}));
    assert!(refused["resultType"] == "complete" && refused.to_string().contains("skillbox allow"), "{refused}");
}

#[test]
fn a_session_is_its_tokens_alone_holds_no_place_while_idle_and_ends_when_that_is_revoked() {
    let home = Home::new();
    let (server, [own, other]) = (home.serve(&[]), ["a", "b"].map(|agent| home.token(agent, "invoke")));
    let params =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let begin = || {
        server.post_mcp(&own, &json!({"id": 1, "method": "initialize", "params": params})).send().unwrap().headers()["mcp-session-id"].clone()
    };
    let (id, unused) = (begin(), begin());
    let send = |token, id, message| answer(server.post_mcp(token, &message).header("mcp-session-id", id)).0;
    let ping = |token, id| send(token, id, json!({"id": 2, "method": "ping"}));
    assert_eq!(send(&own, &id, json!({"method": "notifications/initialized"})), 202);
    assert_eq!([ping(&own, &id), ping(&other, &id)], [200, 404]);
    let stream = server
        .request(&own, "GET /mcp")
        .header("accept", "text/event-stream")
        .header("mcp-session-id", &id)
        .send()
        .unwrap();
    server.wait_for_requests(&other, 0);

    (0..255).for_each(|_| drop(begin()));
    assert_eq!([ping(&own, &id), ping(&own, &unused)], [200, 404]);
    home.ok(&["token", "revoke", &own]);
    assert!(stream.status() == 200 && stream.text().is_ok());
}
