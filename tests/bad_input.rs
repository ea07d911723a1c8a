//! Bad input gets an error with a code and a hint, and changes nothing.

use serde_json::json;

use crate::support::wat_skill::WatSkill;
use crate::support::{Home, Mcp, Output, SKILLBOX, guests, has};

/// Checks that `check`, `run` and `add` refuse each file, even as an update of a working skill.
#[track_caller]
fn refused(files: &[(Vec<u8>, &str)]) {
    let home = Home::new();
    home.ok(&["add", home.file("skill.wasm", WatSkill::default().wasm())]);
    let state =
        || (home.json(&["status", "echo"]), home.json(&["audit"]), home.path("home/blobs").read_dir().unwrap().count());
    let before = state();
    for (bytes, words) in files {
        home.file("skill.wasm", bytes);
        for command in ["check", "run", "add"] {
            home.run(&[command, "skill.wasm"]).failed(1, "invalid_skill", words);
        }
    }
    assert_eq!(state(), before);
    assert_eq!(home.json(&["list"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_file_that_is_not_a_whole_component_is_refused() {
    let whole = std::fs::read(guests::path("word_count")).unwrap();
    refused(&[
        (wat::parse_str("(module (func (export \"execute\")))").unwrap(), "core WebAssembly module"),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (whole[..6].to_vec(), "cut short"),
        (Vec::new(), "empty"),
        (b"<html>Not Found</html>".to_vec(), "not a WebAssembly file"),
    ]);
}

#[test]
fn a_component_for_another_world_or_a_newer_wit_is_refused() {
    let command = r#"(component (instance $run) (export "wasi:cli/run@0.2.0" (instance $run)))"#;
    let imports = r#"(import "wasi:http/outgoing-handler@0.2.0" (instance (export "handle" (func))))"#;
    refused(&[
        (wat::parse_str(command).unwrap(), "another world: it exports `wasi:cli/run@0.2.0`"),
        (WatSkill { imports, ..WatSkill::default() }.wasm(), "wasi:http/outgoing-handler"),
        (WatSkill { wit_version: "0.1.1", ..WatSkill::default() }.wasm(), "0.1.1, which is newer"),
        (WatSkill { wit_version: "0.2.0", ..WatSkill::default() }.wasm(), "0.2.0, which is newer"),
    ]);
}

#[test]
fn a_bad_name_or_schema_is_refused() {
    let with = |key, value| WatSkill::defining(key, value).wasm();
    let field = |schema| json!({"type": "object", "properties": {"x": schema}});
    refused(&[
        (with("name", json!("../escape")), "`../escape` cannot be a skill's name"),
        (with("name", json!("a".repeat(51))), "too long"),
        (with("name", json!("invoke_skill")), "built-in tool"),
        (with("input_schema", json!({"type": "array"})), "input_schema"),
        (with("input_schema", field(json!({"type": "strnig"}))), "/properties/x/type"),
        (with("input_schema", field(json!({"$ref": "file:///etc/hostname"}))), "does not point into the schema"),
        (with("config_schema", field(json!({"pattern": "("}))), "config_schema"),
        (WatSkill { definition: "{'name'".to_owned(), ..WatSkill::default() }.wasm(), "definition is not valid"),
    ]);
}

#[test]
fn a_definition_may_not_call_the_host_crash_or_hang() {
    let starting = |in_definition| WatSkill { in_definition, ..WatSkill::default() }.wasm();
    refused(&[
        (starting("(call $get_config (i32.const 64))"), "config.get-all"),
        (starting("unreachable"), "crashed"),
        (starting("(loop $again (br $again))"), "its definition cannot be read"),
    ]);
}

#[test]
fn source_code_is_not_built_unasked() {
    let project = guests::in_repository("skills-examples/word_count");
    Home::new().run(&["add", project.to_str().unwrap()]).failed(1, "invalid_skill", "skillbox build");
}

#[test]
fn bad_input_names_its_cause_and_the_skill_does_not_run() {
    let home = Home::with(&["notebook", "word_count"]);
    let run = |skill: &str, input: &str| home.run(&["run", skill, "--input", input]);
    run("word_count", "{}").failed(1, "invalid_input", "`text` is required");
    run("word_count", r#"{"text": 3}"#).failed(1, "invalid_input", "`text` is not of type \"string\"");
    run("word_count", "[]").failed(1, "invalid_input", "is not of type \"object\"");
    run("word_count", "{text: 1}").failed(1, "invalid_input", "line 1 column 2");
    run("word_count", &"[".repeat(100_000)).failed(1, "invalid_input", "recursion limit");
    run("word_count", "@missing.json").failed(1, "not_found", "missing.json");
    run("word_count", "@/dev/zero").failed(1, "invalid_input", "larger than");
    home.file("latin1.json", b"{\"text\": \"caf\xe9\"}");
    run("word_count", "@latin1.json").failed(1, "invalid_input", "not UTF-8");

    run("notebook", r#"{"add": "a", "exprot": true}"#).failed(1, "invalid_input", "`exprot` is not a known field");
    assert_eq!(home.ok(&["run", "notebook"]), "# Notes");
}

#[test]
fn input_may_be_4_mib_and_no_more() {
    let home = Home::with(&["word_count"]);
    let run = |size: usize| {
        home.file("input.json", json!({"text": "x".repeat(size - r#"{"text":""}"#.len())}).to_string());
        home.run(&["run", "word_count", "--input", "@input.json"])
    };
    assert_eq!(run(4 << 20).succeeded(), "1");
    run((4 << 20) + 1).failed(1, "invalid_input", "4MiB");
}

#[test]
fn an_unknown_skill_gets_the_nearest_name_from_every_command() {
    let home = Home::with(&["notebook", "word_count"]);
    for command in ["run", "status", "enable", "disable", "remove", "config", "limits"] {
        home.run(&[command, "word_cuont"]).failed(1, "not_found", "Did you mean `word_count`?");
    }
}

#[test]
fn a_whole_number_is_never_rounded_on_its_way_to_a_skill() {
    let home = Home::new();
    home.ok(&["add", home.file("echo.wasm", WatSkill::default().wasm())]);
    let (token, server, mut mcp) = (home.token("a", "invoke"), home.serve(&[]), Mcp::start(&home));
    for (number, words) in [("18446744073709551615", "18446744073709551615}"), ("18446744073709551617", "64 bits")] {
        let input = format!(r#"{{"n":{number}}}"#);
        let call = |input: &str| {
            let request = server.mcp(&token, "tools/call", json!({"name": "invoke_skill", "arguments": "HERE"}));
            let body = request.try_clone().unwrap().build().unwrap().body().unwrap().as_bytes().unwrap().to_vec();
            let arguments = format!(r#"{{"name":"echo","input":{input}}}"#);
            let line = format!(
                r#"{{"jsonrpc":"2.0","id":"n","method":"tools/call","params":{{"name":"invoke_skill","arguments":{arguments}}}}}"#
            );
            (request.body(String::from_utf8(body).unwrap().replace(r#""HERE""#, &arguments)), line)
        };
        for (request, line) in [call(&input), call(&json!(input).to_string())] {
            has(&request.send().unwrap().text().unwrap(), words);
            has(&mcp.raw(&line, "n").to_string(), words);
        }
        let request = server.request(&token, "POST skills/echo/invoke").body(format!(r#"{{"input":{input}}}"#));
        has(&request.send().unwrap().text().unwrap(), words);
        let ran = home.run(&["run", "echo", "-i", &input]);
        has(&(ran.stdout + &ran.stderr), words);
        home.ok(&["memory", "echo", "--set", &format!("n={number}")]);
        has(&home.ok(&["memory", "echo"]), number);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn guest_text_never_reaches_a_terminal_as_control_codes() {
    const TEXT: &str = "\u{1b}]0;title\u{7}\u{1b}[31m\u{9b}2J\u{202e}";
    let home = Home::with(&["unruly"]);
    home.ok(&["add", home.file("loud.wasm", WatSkill::defining("description", json!(TEXT)).wasm())]);
    home.file("bad.wasm", WatSkill::defining("name", json!(TEXT)).wasm());
    let shout = |fails: u8| json!({"act": "shout", "text": TEXT, "n": fails}).to_string();
    let (succeeding, failing, panicking) = (shout(0), shout(1), json!({"act": "panic", "text": TEXT}).to_string());
    home.invoke(TEXT, &json!({}));

    for arguments in [
        &["run", "unruly", "--input", &succeeding][..],
        &["run", "unruly", "--input", &succeeding, "--json"],
        &["run", "unruly", "--input", &failing],
        &["run", "unruly", "--input", &panicking],
        &["list"],
        &["list", "--json"],
        &["status", "echo"],
        &["check", "loud.wasm"],
        &["add", "bad.wasm"],
        &["audit"],
    ] {
        // A dumb terminal gets no spinner, whose own control codes would be in the way.
        let mut in_terminal = home.program("python3");
        in_terminal
            .env("TERM", "dumb")
            .args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", SKILLBOX])
            .args(arguments);
        let screen = Output::of(&mut in_terminal).succeeded();
        assert!(screen.contains("\\u001b[31m"), "{arguments:?}: {screen}");
        assert!(!screen.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{arguments:?}: {screen:?}");
    }
    assert_eq!(home.ok(&["run", "unruly", "--input", &succeeding]), TEXT, "a pipe gets the output exactly");
}
