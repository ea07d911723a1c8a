//! Versions, diffs and going back; and agents writing instruction skills.

use serde_json::{Value, json};

use crate::support::{Home, Mcp, has};

#[test]
fn a_restore_is_itself_an_entry_and_a_diff_covers_every_file() {
    let mut home = Home::new();
    home.environment.push(("USER", "operator".to_owned()));
    home.ok(&["add", home.instructions("s", "", "one\n")]);
    home.run(&["rollback", "s"]).failed(1, "not_found", "never been at an earlier version");
    home.file("s/notes.md", "noted\n");
    home.ok(&["add", home.instructions("s", "", "two\n")]);
    let diff = home.ok(&["diff", "s", "1", "2"]);
    assert!(
        ["-one\n+two\n", "--- /dev/null\n", "/notes.md\n", "+noted"].iter().all(|words| diff.contains(words)),
        "{diff}"
    );

    home.ok(&["rollback", "s"]);
    assert_eq!((&home.opened("s")["body"], &home.opened("s")["resources"]), (&json!("one\n"), &json!([])));
    let history = home.json(&["versions", "s"]);
    let entries: Vec<Value> = history
        .as_array()
        .unwrap()
        .iter()
        .map(|one| json!([one["version"], one["author"], one["is_restore"]]))
        .collect();
    assert_eq!(
        json!(entries),
        json!([["1", "admin operator", true], ["2", "admin operator", false], ["1", "admin operator", false]])
    );
    assert!(history[0]["time"].as_str() > history[1]["time"].as_str());

    home.ok(&["rollback", "s", &history[1]["digest"].as_str().unwrap()[7..15]]);
    assert_eq!(home.opened("s")["body"], "two\n");
    home.run(&["rollback", "s", "9"]).failed(1, "not_found", "skillbox status s");
}

#[test]
fn an_agent_writes_and_edits_instructions_with_their_files() {
    let home = Home::new();
    let mut mcp = Mcp::as_agent(&home, "ann");
    let text = |body: &str| format!("---\nname: Team Notes\ndescription: d\n---\n{body}");
    let files = json!({"references/a.md": "A", "b.bin": {"base64": "AP8="}});
    has(
        &mcp.text("create_skill", &json!({"name": "Team Notes", "code": text("one"), "files": files})),
        "Created `team-notes`",
    );
    has(
        &mcp.text("edit_skill", &json!({"name": "team-notes", "code": text("two"), "files": {"../x": "x"}})),
        "not a plain path",
    );
    has(
        &mcp.text("edit_skill", &json!({"name": "team-notes", "code": text("two"), "files": {".env": "x"}})),
        "credentials",
    );
    mcp.text("edit_skill", &json!({"name": "team-notes", "code": text("two"), "files": {"b.bin": null}}));
    let opened: Value = serde_json::from_str(&mcp.invoke("team-notes", &json!({}))).unwrap();
    assert_eq!((&opened["body"], opened["resources"].as_array().unwrap().len()), (&json!("two"), 1));
    assert_eq!(mcp.text("read_resource", &json!({"uri": opened["resources"][0]["uri"]})), "A");
    assert_eq!(mcp.text("export_skill", &json!({"name": "team-notes"})), text("two"));

    home.ok(&["publish", "ann/team-notes"]);
    has(
        &mcp.text(
            "edit_skill",
            &json!({"name": "team-notes", "code": text("two"), "files": {"scripts/x.py": "print(1)\n"}}),
        ),
        "candidate",
    );
    has(&home.ok(&["review", "team-notes"]), "+print(1)");
    let candidate = home.json(&["review", "team-notes"])["digest"].as_str().unwrap().to_owned();
    home.run(&["rollback", "team-notes", &candidate]).failed(1, "not_found", "needs `skillbox approve`");
    home.ok(&["approve", &candidate]);
    has(home.json(&["versions", "team-notes"])[0]["author"].as_str().unwrap(), "agent ann, approved by admin");
}
