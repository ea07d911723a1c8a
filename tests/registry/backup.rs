//! Moving a whole home.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;

use crate::support::{Home, Mcp, has, wait_until};

fn back_up(home: &Home) -> String {
    home.ok(&["backup", "home.zip"]);
    home.path("home.zip").to_str().unwrap().to_owned()
}

#[test]
fn a_restored_home_shows_and_does_all_that_the_first_did() {
    let home = Home::with(&["word_count", "notebook"]);
    home.file("guide/notes.md", "notes");
    for body in ["one", "two"] {
        home.ok(&["add", home.instructions("guide", "", body)]);
    }
    home.ok(&["add", home.instructions("gone", "", "")]);
    for command in [
        &["remove", "gone"][..],
        &["config", "notebook", "title=Shopping"],
        &["grant", "notebook", "http:example.com"],
        &["memory", "--shared", "--set", "key=1"],
        &["knowledge", "add", "guide/notes.md"],
        &["run", "word_count", "--input", r#"{"text": "a b"}"#],
    ] {
        home.ok(command);
    }
    home.run_with_stdin(&["secret", "set", "key", "--origin", "https://example.com"], b"a long secret value")
        .succeeded();
    home.file("home/skillbox.toml", "[mcp]\nskill_tools = false");
    let backup = back_up(&home);
    assert_eq!(std::fs::metadata(&backup).unwrap().permissions().mode() & 0o777, 0o600);

    let moved = Home::new();
    let mut already_serving = Mcp::start(&moved);
    has(&already_serving.text("invoke_skill", &json!({"name": "word_count"})), "no skill named");
    for record_of_that in ["home/audit.length", "home/audit.jsonl"] {
        moved.file(record_of_that, "");
    }
    moved.ok(&["restore", &backup]);
    for command in [
        &["list"][..],
        &["status", "notebook"],
        &["status", "word_count"],
        &["versions", "guide"],
        &["memory", "--shared"],
        &["secret", "list"],
        &["knowledge", "search", "notes"],
        &["audit", "guide"],
    ] {
        assert_eq!(moved.json(command), home.json(command), "{command:?}");
    }
    assert_eq!(already_serving.invoke("word_count", &json!({"text": "a b c"})), "3");
    moved.ok(&["remove", "gone", "--undo"]);
    moved.ok(&["rollback", "guide"]);
    assert_eq!(moved.opened("guide")["body"], "one");
    assert!(moved.path("home/skillbox.toml").exists());
}

#[test]
fn a_backup_made_under_load_has_all_that_was_acknowledged_before_it() {
    let (home, added) = (Home::new(), AtomicU64::new(0));
    let (before, backup) = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut mcp = Mcp::as_agent(&home, "ann");
            for number in 0..60 {
                let code = format!("---\ndescription: d\n---\nbody {number}");
                has(&mcp.text("create_skill", &json!({"name": format!("s{number}"), "code": code})), "Created");
                added.fetch_add(1, Ordering::SeqCst);
            }
        });
        wait_until("some skills are added", || added.load(Ordering::SeqCst) >= 5);
        (added.load(Ordering::SeqCst), back_up(&home))
    });
    let moved = Home::new();
    moved.ok(&["restore", &backup]);
    let (count, mut mcp) = (moved.names().len() as u64, Mcp::as_agent(&moved, "ann"));
    assert!(count >= before);
    (0..count).for_each(|number| has(&mcp.invoke(&format!("s{number}"), &json!({})), &format!("body {number}")));
}

#[test]
fn nothing_is_overwritten_and_a_damaged_backup_leaves_the_home_unused() {
    let home = Home::with(&["word_count"]);
    let backup = back_up(&home);
    home.run(&["restore", &backup]).failed(3, "conflict", "is in use");
    home.run(&["backup", &backup]).failed(3, "conflict", "exists");
    home.run(&["backup", "home/registry.redb"]).failed(1, "invalid_input", "in the home");

    let (moved, whole) = (Home::new(), std::fs::read(&backup).unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for bytes in [&whole[..whole.len() / 2], &flipped, b""] {
        moved.run(&["restore", moved.file("bad.zip", bytes)]).failed(1, "invalid_input", "damaged");
    }
    moved.ok(&["restore", &backup]);
    assert_eq!(moved.names(), ["word_count"]);
}
