//! The REST API, as an agent's host uses it.

use serde_json::{Value, json};

use crate::support::server::answer;
use crate::support::{Home, has};

const NONE: &Value = &Value::Null;

#[test]
fn a_host_gets_the_prompt_block_invokes_runs_slash_commands_and_adds_history() {
    let home = Home::with(&["word_count", "relay"]);
    home.ok(&["grant", "relay", "history"]);
    home.file("guide/notes.md", "Notes");
    home.ok(&["add", home.instructions("guide", "", "Body"), home.instructions("hidden", "", "Body")]);
    home.ok(&["scope", "hidden", "other"]);
    let (server, token) = (home.serve(&[]), home.token("host", "invoke"));
    let ok = |route, body: &Value| server.ok(&token, route, body);

    assert_eq!(ok("GET prompt", NONE)["text"], home.ok(&["prompt", "--agent", "host"]));
    assert_eq!(ok("GET skills?query=count+words", NONE)[0]["name"], "word_count");
    assert_eq!(ok("POST skills/word-count/invoke", &json!({"input": {"text": "a b"}}))["output"], "2");
    assert_eq!(ok("GET resource?uri=skill://guide/notes.md", NONE)["base64"], "Tm90ZXM=");
    assert_eq!(ok("GET slash?built_in=help,relay", NONE), json!(["help", "relay", "guide", "word_count"]));
    let slash = ok("POST slash", &json!({"text": "/word_count a b c"}));
    assert_eq!(
        (&slash["outcome"]["output"], &slash["conversation"][0]["type"]),
        (&json!("3"), &json!("function_call"))
    );
    assert_eq!(ok("POST slash", &json!({"text": "/hidden"})), Value::Null);
    assert_eq!(ok("POST skills/hidden/invoke", NONE)["error"]["code"], "not_found");
    assert_eq!(server.attempt(&token, "GET skills/hidden", NONE).0, 404);

    ok("POST history", &json!({"messages": [{"role": "user", "content": "We spoke of apples"}]}));
    has(&ok("POST skills/relay/invoke", &json!({"input": {"steps": [["history", "apples"]]}})).to_string(), "We spoke");
    assert_eq!(home.step(json!(["history", "apples"])), json!([]));
}

#[test]
fn only_an_admin_acts_as_another_agent_lifts_a_limit_or_reads_a_shared_skills_log() {
    let home = Home::with(&["unruly"]);
    let (server, [author, admin]) = (home.serve(&[]), ["author", "admin"].map(|role| home.token(role, role)));
    let input = json!({"act": "print", "text": "private", "n": 1});
    for (key, value) in [("agent", json!("other")), ("timeout_ms", json!(999_999)), ("channel", json!("caller"))] {
        let statuses = [&author, &admin]
            .map(|token| server.attempt(token, "POST skills/unruly/invoke", &json!({"input": input, key: value})).0);
        assert_eq!(statuses, [403, 200], "{key}");
    }
    for route in
        ["GET skills?agent=other", "GET prompt?agent=other", "DELETE skills/unruly", "POST skills/unruly/disable"]
    {
        assert_eq!(server.attempt(&author, route, NONE).0, 403, "{route}");
    }
    let slash = json!({"text": format!("/unruly {input}")});
    for (token, log) in [(&author, ""), (&admin, "private\n")] {
        assert_eq!(server.ok(token, "POST skills/unruly/invoke", &json!({"input": input}))["log"], log);
        assert_eq!(server.ok(token, "POST slash", &slash)["outcome"]["log"], log);
        assert_eq!(server.ok(token, "GET skills/unruly", NONE)["origin"].is_null(), log.is_empty());
    }
    server.ok(&admin, "POST skills/unruly/disable", NONE);
    has(home.json(&["audit", "-n", "1"])[0]["admin"].as_str().unwrap(), "admin (token ");
}

#[test]
fn a_consent_is_for_one_call_of_one_agent() {
    let home = Home::new();
    home.ok(&["add", home.instructions("guarded", "requires_user_approval: true", "Body")]);
    let (server, [own, other]) = (home.serve(&[]), ["a", "b"].map(|agent| home.token(agent, "invoke")));
    let invoke = || server.ok(&own, "POST skills/guarded/invoke", NONE);
    let path = format!("skills/guarded/consents/{}", invoke()["error"]["consent"].as_str().unwrap());
    has(&server.ok(&own, &format!("GET {path}"), NONE).to_string(), "needs your approval");
    assert_eq!(
        [&other, &own].map(|token| server.attempt(token, &format!("POST {path}"), &json!({"approved": true})).0),
        [404, 200]
    );
    assert_eq!([invoke()["ok"].take(), invoke()["ok"].take()], [true, false]);
}

#[test]
fn a_bad_request_is_told_its_cause() {
    let home = Home::with(&["word_count"]);
    let (server, token) = (home.serve(&[]), home.token("a", "admin"));
    let deep = "[".repeat(100_000);
    for (route, body, status, words) in [
        ("POST skills/word_count/invoke", r#"{"text": "a"}"#, 400, "unknown field `text`"),
        ("POST skills/word_count/invoke", r#"{"name": "other"}"#, 400, "`name` is in the path"),
        ("POST skills/word_count/invoke?agent=b", "", 400, "not in the query"),
        ("POST skills/word_count/invoke", "text=a", 400, "not a JSON object"),
        ("POST slash", &format!(r#"{{"text": {deep}"#), 400, "recursion limit"),
        ("POST history", r#"{"messages": [{"role": "user", "content": 1}]}"#, 400, "messages[0].content"),
        ("GET audit?limit=many", "", 400, "limit: invalid digit"),
        ("GET prompt?agent=a/b", "", 400, "cannot be an agent's name"),
        ("POST skills/word_count/revoke", "{}", 400, "missing field `permissions`"),
        ("PUT skills", "", 405, "It takes GET, POST"),
        ("GET skills/a/b", "", 404, "%2F"),
    ] {
        let (seen, said) = answer(server.request(&token, route).body(body.to_owned()));
        assert!(seen == status && said["error"].to_string().contains(words), "{route}: {seen} {said}");
    }
}

#[test]
fn the_description_is_valid_and_answers_fit_it() {
    let home = Home::with(&["notebook"]);
    home.ok(&["schedule", "add", "Hello", "--cron", "0 9 * * *"]);
    let (server, token) = (home.serve(&[]), home.token("a", "admin"));
    let description = server.ok(&token, "GET openapi.json", NONE);
    let schema_of = |schema: &Value| {
        let whole = json!({"type": "object", "properties": {"it": schema}, "components": description["components"]});
        jsonschema::validator_for(&whole).unwrap_or_else(|cause| panic!("{schema}: {cause}"))
    };
    let mut checked = 0;
    server.ok(&token, "POST skills/notebook/invoke", NONE);
    for (path, methods) in description["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            assert!(operation["summary"].as_str().unwrap().ends_with('.'), "{operation}");
            let in_path = operation["parameters"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|one| one["in"] == "path" && one["required"] == true);
            assert_eq!(in_path.count(), path.matches('{').count(), "{path}");
            if method == "get" || path.ends_with("invoke") || path.ends_with("review") {
                let route =
                    format!("{} {}", method.to_uppercase(), path.replace("{name}", "notebook").replace("{agent}", "a"));
                let (status, said) = server.attempt(&token, &route, NONE);
                let response = &operation["responses"][if status == 200 { "200" } else { "default" }];
                let schema = schema_of(&response["content"]["application/json"]["schema"]);
                schema.validate(&json!({"it": said})).unwrap_or_else(|cause| panic!("{route}: {cause}"));
                assert!(path.contains("openapi") || !schema.is_valid(&json!({"it": 1})), "{route}");
                checked += usize::from(status == 200);
            }
        }
    }
    assert!(checked >= 19, "{checked}");
}
