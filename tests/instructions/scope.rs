//! An agent outside a skill's scope learns nothing, on any path.

use serde_json::{Value, json};

use crate::support::{Home, Mcp, guests, has};

/// Every way to name the skills `secret-plan` and `word_count`, or to come across them.
fn paths() -> Vec<(&'static str, Value)> {
    let tool = |name: &str, arguments: Value| ("tools/call", json!({"name": name, "arguments": arguments}));
    let mut paths = vec![
        tool("list_skills", json!({})),
        tool("list_skills", json!({"query": "secret plan word count"})),
        tool("list_available_skills", json!({})),
        tool("list_available_skills", json!({"query": "secret"})),
        tool("read_resource", json!({"uri": "skill://secret-plan/SKILL.md"})),
        tool("read_resource", json!({"uri": "skill://secret-plan/absent.md"})),
        tool("read_resource", json!({"uri": "skill://outer/secret-plan/SKILL.md"})),
        tool("invoke_skill", json!({"name": "outer"})),
        tool("export_skill", json!({"name": "outer"})),
        tool("invoke_skill", json!({"name": "relay", "input": {"steps": [["tool", "list_skills", {}]]}})),
        tool("run_skill_script", json!({"name": "secret-plan", "script": "run.py"})),
        tool("word_count", json!({"text": "a"})),
        ("resources/read", json!({"uri": "skill://secret-plan/run.py"})),
        ("resources/directory/read", json!({"uri": "skill://secret-plan"})),
        ("resources/directory/read", json!({"uri": "skill://outer"})),
        ("skills/get", json!({"uri": "skill://secret-plan/SKILL.md"})),
        (
            "completion/complete",
            json!({"ref": {"type": "ref/prompt", "name": "secret-plan"}, "argument": {"name": "arguments", "value": ""}}),
        ),
    ];
    paths.extend(
        ["tools/list", "prompts/list", "resources/list", "skills/list", "server/discover"]
            .map(|method| (method, json!({}))),
    );
    for argument in ["name", "path"] {
        let (reference, earlier) = (
            json!({"type": "ref/resource", "uri": "skill://{name}/{+path}"}),
            json!({"arguments": {"name": "secret-plan"}}),
        );
        paths.push((
            "completion/complete",
            json!({"ref": reference, "argument": {"name": argument, "value": ""}, "context": earlier}),
        ));
    }
    // The misspelt names would be answered with a suggestion.
    for name in ["secret-plan", "secret-plam", "word_count", "word_cuont"] {
        let tools = ["invoke_skill", "skill_status", "export_skill", "enable_skill", "disable_skill", "delete_skill"];
        paths.extend(tools.map(|one| tool(one, json!({"name": name}))));
        paths.push(tool("edit_skill", json!({"name": name, "code": "---\ndescription: d\n---\n"})));
        paths.push(("prompts/get", json!({"name": name})));
    }
    paths
}

fn all_that_is_seen(home: &Home, agent: &str) -> Vec<String> {
    let mut mcp = Mcp::asking(home, agent);
    let mut seen: Vec<_> = paths().iter().map(|(method, params)| mcp.attempt(method, params).to_string()).collect();
    for command in [&["prompt"][..], &["list"], &["run", "secret-plan"], &["script", "secret-plan", "run.py"]] {
        let output = home.run(&[command, &["--agent", agent]].concat());
        seen.push(output.stdout + &output.stderr);
    }
    seen
}

#[test]
fn every_path_answers_an_outsider_exactly_as_it_would_without_the_skill() {
    let home = Home::for_python();
    home.ok(&["add", &guests::path("relay"), home.instructions("outer", "version: 1.0.0", "outer")]);
    let without = all_that_is_seen(&home, "bob");

    home.instructions("outer/secret-plan", "argument-hint: a|b", "the plan");
    home.file("outer/secret-plan/run.py", "print('ran')");
    home.ok(&["add", "outer", &guests::path("word_count")]);
    for name in ["secret-plan", "word_count"] {
        home.ok(&["scope", name, "ann", "cat"]);
    }
    let (outsider, insider) = (all_that_is_seen(&home, "bob"), all_that_is_seen(&home, "ann"));
    for ((without, outsider), insider) in without.iter().zip(&outsider).zip(&insider) {
        assert_eq!(outsider, without);
        assert_ne!(insider, without, "this path shows nothing to an insider either");
        assert!(!insider.contains("cat\\\"") && !insider.contains("\"cat\""), "{insider}");
    }
}

#[test]
fn a_change_of_scope_holds_from_a_running_servers_next_call() {
    let home = Home::new();
    home.ok(&["add", home.instructions("s", "", "body")]);
    let mut mcp = Mcp::as_agent(&home, "bob");
    for (agents, words) in
        [("ann", "error[not_found]"), ("bob", "body"), ("ann", "error[not_found]"), ("--all", "body")]
    {
        home.ok(&["scope", "s", agents]);
        has(&mcp.invoke("s", &json!({})), words);
        assert_eq!(mcp.text("list_skills", &json!({})).contains("A test"), words == "body");
    }
}
