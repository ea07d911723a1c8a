//! `requires_user_approval`, for all three kinds.

use serde_json::{Value, json};

use crate::support::python::skill;
use crate::support::{Home, Mcp, guests, has, text_of};

/// A home with a guarded skill of each kind. Each is given with an input, and what its output then holds.
fn guarded() -> (Home, [(&'static str, Value, &'static str); 3]) {
    let home = Home::for_python();
    home.file("plan/guide.md", "SECRET guide");
    home.file("plan/run.py", "import sys; print('SECRET', sys.argv[1:])");
    home.file("py.py", skill("py", &json!({"requires_user_approval": true}), "", "return 'SECRET'"));
    home.ok(&[
        "add",
        home.instructions("plan", "requires_user_approval: true", "SECRET body"),
        "py.py",
        &guests::path("word_count"),
    ]);
    home.ok(&["set", "word_count", "approval=true"]);
    (
        home,
        [
            ("plan", json!({}), "SECRET body"),
            ("py", json!({"a": 1, "b": 2}), "SECRET"),
            ("word_count", json!({"text": "a b c"}), "3"),
        ],
    )
}

fn call(name: &str, input: &Value) -> Value {
    json!({"name": "invoke_skill", "arguments": {"name": name, "input": input}})
}

/// The same request again, with an answer to the question that it got.
fn answering(request: &Value, question: &Value, answer: &Value) -> Value {
    let mut request = request.clone();
    (request["requestState"], request["inputResponses"]) = (question["requestState"].clone(), json!({"allow": answer}));
    request
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"allow": "yes"}})
}

fn approve_the_one_request(home: &Home) {
    let requests = home.json(&["requests"]);
    assert_eq!(requests.as_array().unwrap().len(), 1, "{requests}");
    home.ok(&["approve", requests[0]["id"].as_str().unwrap()]);
}

#[test]
fn a_yes_holds_once_and_cannot_be_replayed_or_moved() {
    let (home, skills) = guarded();
    let (mut ann, mut bob) = (Mcp::asking(&home, "ann"), Mcp::asking(&home, "bob"));
    for (name, input, output) in skills {
        let request = call(name, &input);
        let question = ann.request("tools/call", &request);
        assert_eq!(question["inputRequests"]["allow"]["params"]["requestedSchema"]["required"], json!(["allow"]));
        let answered = answering(&request, &question, &yes());
        assert_eq!(bob.request("tools/call", &answered)["resultType"], "input_required", "another agent's yes");
        has(text_of(&ann.request("tools/call", &answered), 0), output);
        for _ in 0..3 {
            assert_eq!(ann.request("tools/call", &answered)["resultType"], "input_required", "a replay");
        }

        let question = ann.request("tools/call", &request);
        let moved = ann.request("tools/call", &answering(&call(name, &json!({"text": "other"})), &question, &yes()));
        has(moved["inputRequests"]["allow"]["params"]["message"].as_str().unwrap(), r#"use it with {"text":"other"}"#);
    }
}

#[test]
fn no_argument_and_no_empty_answer_is_consent() {
    let (home, skills) = guarded();
    let (mut asking, mut plain) = (Mcp::asking(&home, "default"), Mcp::start(&home));
    for (name, input, _) in skills {
        let request = call(name, &input);
        let question = asking.request("tools/call", &request);
        for (answer, code) in [
            (json!({"action": "accept", "content": {}}), "approval_required"),
            (json!({"action": "decline", "content": {"allow": "yes"}}), "approval_required"),
            (json!({"action": "accept", "content": {"allow": true}}), "approval_required"),
        ] {
            has(
                text_of(&asking.request("tools/call", &answering(&request, &question, &answer)), 0),
                &format!("error[{code}]"),
            );
        }
        has(
            text_of(&plain.request("tools/call", &answering(&request, &question, &yes())), 0),
            "error[approval_required]",
        );

        let forged =
            answering(&json!({"approved": true, "consent": question["requestState"], "text": "a"}), &question, &yes());
        let mut beside = forged.clone();
        (beside["name"], beside["input"]) = (name.into(), input);
        for arguments in [beside, json!({"name": name, "input": forged})] {
            assert!(plain.text("invoke_skill", &arguments).starts_with("error["), "{arguments}");
        }
        let no = json!({"action": "accept", "content": {"allow": "no"}});
        has(text_of(&asking.request("tools/call", &answering(&request, &question, &no)), 0), "did not approve");
        assert_eq!(
            asking.request("tools/call", &answering(&request, &question, &yes()))["resultType"],
            "input_required"
        );
    }
}

#[test]
fn where_a_client_cannot_ask_an_admin_approves_one_call_of_one_version() {
    let (home, skills) = guarded();
    let mut mcp = Mcp::start(&home);
    for (name, input, output) in skills {
        has(&mcp.invoke(name, &input), "skillbox approve ");
        home.run(&["run", name, "--input", &input.to_string()]).failed(3, "approval_required", "skillbox approve ");
        approve_the_one_request(&home);
        let reordered: Value = input.as_object().unwrap().clone().into_iter().rev().collect();
        let calls = [(); 6].map(|()| mcp.begin(name, &reordered));
        let results = calls.map(|id| text_of(&mcp.result(id), 0).to_owned());
        assert_eq!(
            results.iter().filter(|text| !text.starts_with("error[") && text.contains(output)).count(),
            1,
            "{results:?}"
        );
        home.ok(&["deny", home.json(&["requests"])[0]["id"].as_str().unwrap()]);
    }
    mcp.invoke("plan", &json!({}));
    approve_the_one_request(&home);
    home.ok(&["add", home.instructions("plan", "requires_user_approval: true", "swapped")]);
    has(&mcp.invoke("plan", &json!({})), "error[approval_required]");
}

#[test]
fn no_path_reveals_the_instructions_before_consent() {
    let (home, _) = guarded();
    home.instructions("outer/inner", "requires_user_approval: true", "SECRET inner");
    home.instructions("outer/later", "", "SECRET later");
    home.instructions("outer/gone", "", "SECRET gone");
    home.ok(&["add", home.instructions("outer", "", "")]);
    home.ok(&["set", "gone", "approval=true"]);
    home.ok(&["remove", "gone"]);
    has(&Mcp::start(&home).text("read_resource", &json!({"uri": "skill://outer/gone/SKILL.md"})), "has no file");
    home.ok(&["set", "later", "approval=true"]);
    let tool = |name: &str, arguments: Value| ("tools/call", json!({"name": name, "arguments": arguments}));
    let guarded = [
        tool("invoke_skill", json!({"skill_name": "plan"})),
        tool("plan", json!({})),
        tool("read_resource", json!({"uri": "skill://plan/skill.md"})),
        tool("export_skill", json!({"name": "plan"})),
        tool("export_skill", json!({"name": "py"})),
        tool("run_skill_script", json!({"name": "plan", "script": "run.py"})),
        ("resources/read", json!({"uri": "skill://plan/SKILL.md"})),
        ("prompts/get", json!({"name": "plan"})),
    ];
    let guide = [
        tool("read_resource", json!({"uri": "skill://plan/guide.md"})),
        ("resources/read", json!({"uri": "skill://plan/guide.md"})),
    ];
    let open = [
        tool("skill_status", json!({"name": "plan"})),
        tool("list_skills", json!({"query": "plan"})),
        tool("read_resource", json!({"uri": "skill://outer/inner/SKILL.md"})),
        tool("read_resource", json!({"uri": "skill://outer/later/SKILL.md"})),
        ("skills/get", json!({"uri": "skill://plan/SKILL.md"})),
        ("skills/list", json!({})),
    ];
    let (mut plain, mut asking) = (Mcp::start(&home), Mcp::asking(&home, "default"));
    for (method, params) in guarded.iter().chain(&guide).chain(&open) {
        assert!(
            ![&mut plain, &mut asking].iter_mut().any(|mcp| mcp.attempt(method, params).to_string().contains("SECRET")),
            "{params}"
        );
    }
    // Each has its own question, even once another has been answered. Only the other files are then open.
    for (method, params) in &guarded {
        let question = asking.request(method, params);
        has(&asking.request(method, &answering(params, &question, &yes())).to_string(), "SECRET");
    }
    for (method, params) in &guide {
        has(&plain.attempt(method, params).to_string(), "SECRET guide");
        assert!(!Mcp::as_agent(&home, "bob").attempt(method, params).to_string().contains("SECRET"));
    }
}
