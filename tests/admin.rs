//! The commands that an admin uses.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::wat_skill::WatSkill;
use crate::support::{Home, Output, guests};

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn run_prints_the_output_alone_and_json_has_the_agreed_shape() {
    let home = Home::with(&["notebook"]);
    let output = home.run(&["run", "notebook", "--input", r#"{"add": "a", "export": true}"#]);
    assert_eq!(output.stdout, "# Notes\n1. a\n");
    assert!(output.stderr.contains("[log] 1 of 100") && output.stderr.contains("[file] notes.md"));

    let mut outcome = home.invoke("notebook", &json!({"export": true}));
    assert!(outcome["usage"].take()["fuel"].as_u64().unwrap() > 0);
    let file = json!({"filename": "notes.md", "caption": "Notes", "mimetype": "text/markdown", "size": 12, "base64": "IyBOb3RlcwoxLiBh"});
    assert_eq!(
        outcome,
        json!({"ok": true, "output": "# Notes\n1. a", "messages": [], "files": [file], "denials": [], "log": "", "usage": null, "error": null})
    );
}

#[test]
fn input_comes_from_a_file_or_stdin_however_it_was_saved() {
    let home = Home::with(&["word_count"]);
    let json = "{\r\n  \"text\": \"déjà vu\"\r\n}\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{json}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [json.into(), format!("\u{feff}{json}").into_bytes(), utf16] {
        home.file("input.json", &bytes);
        assert_eq!(home.ok(&["run", "word_count", "--input", "@input.json"]), "2");
        assert_eq!(home.run_with_stdin(&["run", "word-count", "--input", "-"], &bytes).succeeded(), "2");
    }
}

#[test]
fn a_skill_is_disabled_enabled_removed_and_brought_back() {
    let home = Home::with(&["notebook"]);
    home.invoke("notebook", &json!({"add": "kept"}));
    home.ok(&["disable", "notebook"]);
    assert!(home.run(&["disable", "notebook"]).stderr.contains("already disabled"));
    home.run(&["run", "notebook"]).failed(3, "disabled", "skillbox enable notebook");
    assert_eq!(column(&home.json(&["list"]), "enabled"), json!([false]));

    home.ok(&["enable", "notebook"]);
    home.ok(&["remove", "notebook"]);
    home.run(&["run", "notebook"]).failed(1, "not_found", "`notebook`");
    home.ok(&["remove", "--undo", "notebook"]);
    assert_eq!(home.ok(&["run", "notebook"]), "# Notes\n1. kept");

    home.ok(&["remove", "notebook"]);
    home.ok(&["add", &guests::path("notebook")]);
    assert_eq!(home.json(&["status", "notebook"])["statistics"]["total_executions"], 0);
    assert_eq!(home.ok(&["run", "notebook"]), "# Notes");
}

#[test]
fn adding_again_makes_a_version_and_another_origin_must_say_what_it_is() {
    let home = Home::new();
    let version = |description: &str| WatSkill::defining("description", json!(description)).wasm();
    home.ok(&["add", home.file("a.wasm", version("one"))]);
    assert!(home.run(&["add", "./a.wasm"]).stderr.contains("already at 1"));
    home.ok(&["add", home.file("a.wasm", version("two"))]);

    home.run(&["add", home.file("b.wasm", version("three"))]).failed(3, "conflict", "--update");
    home.ok(&["add", "b.wasm", "--as", "other"]);
    let listed = home.json(&["list"]);
    assert_eq!(
        (column(&listed, "description"), column(&listed, "version")),
        (json!(["two", "three"]), json!(["2", "1"]))
    );

    home.ok(&["add", "b.wasm", "--update"]);
    std::fs::remove_file(home.path("b.wasm")).unwrap();
    assert_eq!(column(&home.json(&["status", "echo"])["versions"], "version"), json!(["1", "2", "3"]));
    assert_eq!(home.ok(&["run", "echo", "--input", r#"{"z":1,"a":0.1}"#]), r#"{"z":1,"a":0.1}"#);
}

#[test]
fn one_bad_source_stops_no_other() {
    let home = Home::new();
    home.run(&["add", "missing.wasm", &guests::path("word_count")]).failed(1, "not_found", "missing.wasm");
    assert_eq!(column(&home.json(&["list", "--agent", "someone"]), "name"), json!(["word_count"]));
}

#[test]
fn a_skill_that_lacks_required_config_says_how_to_set_it() {
    let home = Home::new();
    let schema = json!({"type": "object", "properties": {"region": {"type": "string"}}, "required": ["region"]});
    let added = home.run(&["add", home.file("a.wasm", WatSkill::defining("config_schema", schema).wasm())]);
    assert!(added.status == 0 && added.stderr.contains("`region` is required"), "{}", added.stderr);
    home.run(&["run", "echo"]).failed(1, "invalid_config", "skillbox config echo");
    assert_eq!(home.json(&["config", "echo", "region=a=b"]), json!({"region": "a=b"}));
    assert_eq!(home.ok(&["run", "echo"]), "{}");
    assert_eq!(home.json(&["config", "echo", "--unset", "region"]), json!({}));
}

#[test]
fn limits_are_set_for_all_skills_or_for_one() {
    let home = Home::with(&["unruly"]);
    let echo = || home.invoke("unruly", &json!({"act": "echo", "text": "abcdef"}))["output"].clone();
    home.ok(&["limits", "output_chars=2"]);
    assert_eq!(echo(), "ab\n... [truncated at 2 chars]");
    home.ok(&["limits", "unruly", "output-chars=4"]);
    assert_eq!(echo(), "abcd\n... [truncated at 4 chars]");
    home.run(&["limits", "unruly", "output_chars=9", "memory=lots"]).failed(1, "invalid_config", "64MiB");
    home.run(&["limits", "timeot=1s"]).failed(1, "invalid_config", "Did you mean `timeout`?");
    assert_eq!(home.json(&["status", "unruly"])["limits"], json!({"output_chars": "4"}));
    home.ok(&["limits", "unruly", "output_chars=default"]);
    home.ok(&["limits", "output_chars=default"]);
    assert_eq!(echo(), "abcdef");
}

#[test]
fn the_audit_log_has_every_run_and_change_but_none_of_their_text() {
    let home = Home::with(&["unruly"]);
    home.ok(&["run", "unruly", "--agent", "helper", "--input", r#"{"act": "shout", "text": "private words"}"#]);
    home.invoke("unruly", &json!({"act": "shout", "text": "private words", "n": 1}));
    home.invoke("unruly", &json!({"act": "repeat", "text": "message", "n": 11}));
    home.invoke("nobody", &json!({}));
    home.ok(&["disable", "unruly"]);

    let all = home.json(&["audit"]);
    assert_eq!(column(&all, "event"), json!(["add", "run", "run", "run", "run", "disable"]));
    assert_eq!(column(&all, "error"), json!([null, null, "skill_failed", null, "not_found", null]));
    assert_eq!(all[3]["denials"][0]["call"], "reply.post-message");
    assert!(!std::fs::read_to_string(home.path("home/audit.jsonl")).unwrap().contains("private"));

    let found = |filter: &[&str]| home.json(&[&["audit"], filter].concat());
    assert_eq!(found(&["--agent", "helper"]), json!([all[1]]));
    assert_eq!(found(&["unruly", "--failed"]), json!([all[2], all[3]]));
    assert_eq!(found(&["-n", "2", "--since", "1h"]), json!([all[4], all[5]]));
    assert_eq!(found(&["--since", "2999-01-01"]), json!([]));

    let statistics = &home.json(&["status", "unruly"])["statistics"];
    assert_eq!((&statistics["total_executions"], &statistics["failures"]), (&json!(3), &json!(1)));
    assert_eq!(statistics["last_execution"]["usage"]["messages_sent"], 10);
}

#[test]
fn the_home_and_the_cache_are_their_owners_alone() {
    fn check(path: &Path) -> usize {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
        1 + path.read_dir().into_iter().flatten().map(|entry| check(&entry.unwrap().path())).sum::<usize>()
    }
    let home = Home::with_own_cache();
    std::fs::create_dir(home.path("home")).unwrap();
    home.ok(&["add", &guests::path("notebook")]);
    home.invoke("notebook", &json!({"add": "a"}));
    assert_eq!((check(&home.path("home")), check(&home.cache)), (13, 3));
}

#[test]
fn a_tilde_that_no_shell_expanded_means_the_users_home() {
    let home = Home::new();
    Output::of(home.command(&["list"]).env("HOME", home.path("user")).env("SKILLBOX_HOME", "~/skills")).succeeded();
    assert!(home.path("user/skills/audit.jsonl").exists());
}

#[test]
fn bash_completes_commands() {
    let home = Home::new();
    home.file("completions.bash", home.ok(&["completions", "bash"]));
    let script = "source ./completions.bash; COMP_WORDS=(skillbox dis); COMP_CWORD=1; _skillbox skillbox dis skillbox; echo $COMPREPLY";
    assert_eq!(Output::of(home.program("bash").args(["-c", script])).succeeded(), "disable");
}

#[test]
fn wrong_usage_exits_with_2_and_an_unusable_home_with_4() {
    let home = Home::new();
    for arguments in [&["frobnicate"][..], &["run"], &["run", "a", "--timeout", "soon"], &["config", "a", "key"]] {
        assert_eq!(home.run(arguments).status, 2, "{arguments:?}");
    }
    home.file("home", "a file, not a folder");
    home.run(&["list"]).failed(4, "storage", "home");
}
