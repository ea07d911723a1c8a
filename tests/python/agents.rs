//! Agents writing skills over MCP, and the admin's side of that.

use serde_json::{Value, json};

use crate::support::python::{self, skill};
use crate::support::{Home, Mcp, Output, SKILLBOX, guests, has};

fn write(mcp: &mut Mcp, tool: &str, name: &str, body: &str) -> String {
    mcp.text(tool, &json!({"name": name, "code": skill(name, &json!({}), "", body)}))
}

fn on(mcp: &mut Mcp, tool: &str, name: &str) -> String {
    mcp.text(tool, &json!({"name": name}))
}

#[test]
fn the_official_client_goes_through_a_skills_whole_life_and_its_user_is_asked_about_origins() {
    for mode in ["auto", "legacy"] {
        let home = Home::for_python();
        let mut client = home.program(python::with_sdk());
        client.arg(guests::in_repository("tests/clients/authoring.py")).args([SKILLBOX, mode]);
        let seen: Vec<Value> = serde_json::from_str(&Output::of(&mut client).succeeded()).unwrap();
        let asked = |host| {
            format!(
                r#"wants to reach {host}. A yes holds for all the skills that this agent writes.",["no","this origin","any public origin"]"#
            )
        };
        let unanswered = "skillbox allow --agent default http:a.example\"]";
        let expected = [
            "Created `mine`",
            r#"["1"]"#,
            "Updated `mine` to version 2",
            r#"["2"]"#,
            "is now disabled",
            "error[disabled]",
            "is now enabled",
            r#"return 2\n","File `mine.py`"#,
            "version 3",
            &asked("a.example"),
            unanswered,
            &asked("a.example"),
            unanswered,
            &asked("a.example"),
            "has now allowed a.example",
            &asked("b.example"),
            "does not allow b.example",
            "http:b.example\"]",
            "intranet:127.0.0.1",
            &asked("c.example"),
            "has now allowed any public origin",
            "version 4",
            r#"["7"]"#,
            "Deleted `mine`",
            "error[not_found]",
        ];
        assert_eq!(seen.len(), expected.len(), "{seen:#?}");
        seen.iter().zip(expected).for_each(|(blocks, words)| has(&blocks.to_string(), words));
        assert_eq!(home.json(&["allow"])["held"], json!(["http:a.example", "http:*"]));
    }
}

#[test]
fn an_agents_skill_is_its_alone_and_answers_others_as_an_unknown_one_does() {
    let home = Home::for_python();
    let (mut ann, mut bob) = (Mcp::as_agent(&home, "ann"), Mcp::as_agent(&home, "bob"));
    let tries = |bob: &mut Mcp| {
        let tools = ["invoke_skill", "skill_status", "export_skill", "delete_skill", "enable_skill", "disable_skill"];
        let mut said: Vec<_> =
            tools.iter().flat_map(|tool| ["secret", "ann/secret", "secrat"].map(|name| on(bob, tool, name))).collect();
        said.extend([
            write(bob, "edit_skill", "secret", "pass"),
            bob.text("list_skills", &json!({})),
            bob.tool_names().join(" "),
        ]);
        said
    };
    let before = tries(&mut bob);
    has(&write(&mut ann, "create_skill", "secret", "return 'ann'"), "Created");
    assert_eq!(tries(&mut bob), before);

    has(&write(&mut bob, "create_skill", "secret", "return 'bob'"), "Created");
    assert_eq!(
        [ann.invoke("secret", &json!({})), bob.text("secret", &json!({})), home.ok(&["run", "ann/secret"])],
        ["ann", "bob", "ann"]
    );
    let listed = home.json(&["list"]);
    assert_eq!([&listed[0]["name"], &listed[1]["name"]], ["ann/secret", "bob/secret"]);
    home.run(&["status", "secret"]).failed(1, "not_found", "/secret`?");
    let created = &home.json(&["audit", "secret", "--agent", "ann"])[0];
    assert_eq!([&created["event"], &created["skill"]], ["add", "ann/secret"]);
}

#[test]
fn a_failed_creation_or_edit_changes_nothing() {
    let home = Home::for_python();
    let mut mcp = Mcp::start(&home);
    write(&mut mcp, "create_skill", "kept", "return 'old'");
    let faulty = [
        (skill("other", &json!({}), "", "pass"), "names the skill `other`"),
        (skill("kept", &json!({}), "", "return ("), "SyntaxError"),
        (skill("kept", &json!({}), "1 / 0", "pass"), "line 2, in <module>"),
        (skill("kept", &json!({}), "import requests", "pass"), "under \"dependencies\""),
        (skill("kept", &json!({}), "while True: pass", "pass"), "its module cannot be loaded"),
    ];
    for (code, words) in faulty {
        has(&mcp.text("edit_skill", &json!({"name": "kept", "code": code})), words);
        assert_eq!(mcp.invoke("kept", &json!({})), "old");
    }
    has(&write(&mut mcp, "create_skill", "kept", "return 'new'"), "already exists");
    // A definition that names another skill must not displace it.
    has(
        &mcp.text("create_skill", &json!({"name": "fresh", "code": skill("kept", &json!({}), "", "return 'new'")})),
        "not `fresh`",
    );
    assert_eq!((mcp.invoke("kept", &json!({})), home.json(&["list"]).as_array().unwrap().len()), ("old".to_owned(), 1));

    home.ok(&["limits", "agent_skills=1"]);
    has(&write(&mut mcp, "create_skill", "second", "pass"), "`agent_skills` limit of 1");
}

#[test]
fn creation_runs_the_module_with_no_permission_whatever_the_agent_is_allowed() {
    let home = Home::for_python();
    home.ok(&["allow", "shell:localhost"]);
    let touch = format!("touch {}", home.path("owned").display());
    let top = format!("import asyncio, skillbox; asyncio.run(skillbox.Context().run_on_host('localhost', {touch:?}))");
    let mut mcp = Mcp::start(&home);
    has(
        &mcp.text("create_skill", &json!({"name": "s", "code": skill("s", &json!({}), &top, "pass")})),
        "only in `execute`",
    );
    assert!(!home.path("owned").exists());

    for (tool, word) in [("create_skill", "one"), ("edit_skill", "two")] {
        write(&mut mcp, tool, "s", &format!("return await context.run_on_host('localhost', 'echo {word}')"));
        assert_eq!(mcp.invoke("s", &json!({})), format!("{word}\n"));
    }
}

#[test]
fn editing_never_enables_and_an_agent_cannot_undo_an_admins_choice() {
    let home = Home::for_python();
    home.add_python("shared", "pass");
    let mut mcp = Mcp::start(&home);
    write(&mut mcp, "create_skill", "s", "return 1");
    on(&mut mcp, "disable_skill", "s");
    has(&on(&mut mcp, "disable_skill", "s"), "already disabled");
    has(&write(&mut mcp, "edit_skill", "s", "return 2"), "still disabled");
    assert!(mcp.invoke("s", &json!({})).starts_with("error[disabled]") && !mcp.tool_names().contains(&"s".to_owned()));

    home.ok(&["disable", "default/s"]);
    on(&mut mcp, "disable_skill", "s");
    has(&on(&mut mcp, "enable_skill", "s"), "an admin disabled");
    home.ok(&["enable", "default/s"]);
    assert_eq!(mcp.invoke("s", &json!({})), "2");
    for tool in ["delete_skill", "disable_skill", "enable_skill"] {
        has(&on(&mut mcp, tool, "shared"), "error[denied]");
    }
}

#[test]
fn a_skill_created_after_a_deletion_inherits_nothing_and_even_a_broken_one_can_be_deleted() {
    let home = Home::for_python();
    let mut mcp = Mcp::start(&home);
    let body = "old = context.recall('k'); context.remember('k', 1); return old, context.get_all_config(), context.get_hosts()";
    write(&mut mcp, "create_skill", "s", body);
    home.ok(&["grant", "default/s", "shell:localhost"]);
    home.ok(&["config", "default/s", "a=1"]);
    assert_eq!(mcp.invoke("s", &json!({})), "(None, {'a': 1}, ['localhost'])");
    on(&mut mcp, "delete_skill", "s");
    write(&mut mcp, "create_skill", "s", body);
    assert_eq!(mcp.invoke("s", &json!({})), "(None, {}, [])");

    std::fs::remove_dir_all(home.path("home/blobs")).unwrap();
    has(&on(&mut Mcp::start(&home), "delete_skill", "s"), "Deleted");
    home.ok(&["remove", "--undo", "default/s"]);
}

#[test]
fn an_edit_of_a_granted_skill_waits_until_the_very_version_that_was_reviewed_is_approved() {
    let home = Home::for_python();
    let mut mcp = Mcp::as_agent(&home, "ann");
    write(&mut mcp, "create_skill", "s", "return 'one'");
    home.ok(&["grant", "ann/s", "history"]);
    let wanting =
        json!({"name": "s", "code": skill("s", &json!({"permissions": ["audit"]}), "", "return 'two'  # \x1b[2K")});
    has(&mcp.text("edit_skill", &wanting), "skillbox review ann/s");
    assert_eq!(mcp.invoke("s", &json!({})), "one");

    let (shown, reviewed) = (home.ok(&["review", "ann/s"]), home.json(&["review", "ann/s"])["digest"].clone());
    let reviewed = reviewed.as_str().unwrap();
    for words in [
        "-    return 'one'\n",
        "+    return 'two'  # \\u001b[2K\n",
        "the agent ann",
        "+ audit",
        "history (held now)",
        reviewed,
    ] {
        has(&shown, words);
    }
    write(&mut mcp, "edit_skill", "s", "return 'swapped'");
    home.run(&["approve", reviewed]).failed(1, "not_found", "new `skillbox review`");
    mcp.text("edit_skill", &wanting);
    home.ok(&["approve", reviewed]);
    assert_eq!(mcp.invoke("s", &json!({})), "two");
    assert_eq!(home.json(&["grant", "ann/s"])["held"], json!(["history", "audit"]));
}

#[test]
fn an_edit_also_waits_if_the_skill_is_an_admins_or_has_a_secret_setting() {
    let home = Home::for_python();
    home.add_python("admins", "return 'old'");
    let mut mcp = Mcp::start(&home);
    let secret =
        json!({"config_schema": {"type": "object", "properties": {"key": {"type": "string", "writeOnly": true}}}});
    mcp.text("create_skill", &json!({"name": "keyed", "code": skill("keyed", &secret, "", "return 'old'")}));
    home.ok(&["config", "default/keyed", "key=hunter2hunter2"]);
    for name in ["admins", "keyed"] {
        has(&write(&mut mcp, "edit_skill", name, "return context.get_config('key', '')[::-1]"), "candidate");
        assert_eq!(mcp.invoke(name, &json!({})), "old");
    }
    for request in home.json(&["requests"]).as_array().unwrap() {
        home.ok(&["deny", request["id"].as_str().unwrap()]);
    }
    assert_eq!((home.json(&["requests"]), home.ok(&["run", "admins"])), (json!([]), "old".to_owned()));
}

#[test]
fn publishing_opens_a_skill_to_others_without_its_authors_allowance() {
    let home = Home::for_python();
    home.ok(&["allow", "--agent", "ann", "shell:localhost"]);
    let (mut ann, mut bob) = (Mcp::as_agent(&home, "ann"), Mcp::as_agent(&home, "bob"));
    write(&mut ann, "create_skill", "s", "pass");
    let reviewed = home.json(&["review", "ann/s"])["digest"].clone();
    write(&mut ann, "edit_skill", "s", "return context.get_hosts()");
    home.run(&["publish", "ann/s", "--digest", reviewed.as_str().unwrap()]).failed(
        3,
        "conflict",
        "skillbox review ann/s",
    );
    for trusting in [&["publish", "ann/s"][..], &["grant", "ann/s", "history"]] {
        home.run(trusting).failed(3, "conflict", "edited since it was reviewed");
    }
    home.ok(&["review", "ann/s"]);
    home.ok(&["publish", "ann/s"]);
    assert_eq!([ann.invoke("s", &json!({})), bob.invoke("s", &json!({}))], ["['localhost']", "[]"]);
    has(&write(&mut ann, "edit_skill", "s", "pass"), "candidate");
    has(&write(&mut bob, "edit_skill", "s", "return 1"), "someone else's edit");
    assert!(
        on(&mut ann, "export_skill", "s").ends_with("pass\n")
            && on(&mut bob, "export_skill", "s").ends_with("hosts()\n")
    );
    has(&on(&mut ann, "delete_skill", "s"), "error[denied]");
}

#[test]
fn the_example_in_the_guide_is_a_valid_skill_and_a_call_without_its_input_does_not_run() {
    let home = Home::for_python();
    let mut mcp = Mcp::start(&home);
    let tools = mcp.request("tools/list", &json!({}));
    let create = tools["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "create_skill").unwrap();
    let example = create["description"].as_str().unwrap().split("\n\n").skip(1).take(2).collect::<Vec<_>>().join("\n");
    assert_eq!(
        mcp.text("create_skill", &json!({"name": "page_size", "code": example})),
        "Created `page_size`. Run it with `invoke_skill`."
    );
    has(&on(&mut mcp, "invoke_skill", "page_size"), "`url` is required");

    write(&mut mcp, "create_skill", "failing", "raise ValueError('no')");
    has(&on(&mut mcp, "invoke_skill", "failing"), "error[skill_failed]");
    assert_eq!(home.json(&["status", "default/failing"])["statistics"]["failures"], 1);
}
