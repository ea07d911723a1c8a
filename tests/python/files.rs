//! Python files at the command line: `new`, `check`, `add` and `export`.

use serde_json::json;

use crate::support::Home;
use crate::support::python::skill;

#[test]
fn a_new_skill_checks_runs_and_exports_as_it_was_written() {
    let home = Home::for_python();
    home.ok(&["new", "greet", "--lang", "python"]);
    assert_eq!(home.json(&["check", "greet/greet.py"])["kind"], "python");
    home.ok(&["add", "greet"]);
    home.ok(&["run", "greet", "--input", r#"{"name": "a"}"#]);
    assert_eq!(home.ok(&["run", "greet", "--input", r#"{"name": "b"}"#]), "Hello, b! This is greeting number 2.");
    home.run(&["export", "greet", "-o", home.file("mine.py", "# Mine")]).failed(3, "conflict", "--force");
    home.ok(&["export", "greet", "-o", "copy.py"]);
    assert_eq!(std::fs::read(home.path("copy.py")).unwrap(), std::fs::read(home.path("greet/greet.py")).unwrap());
}

#[test]
fn check_runs_nothing_and_installs_nothing() {
    let home = Home::for_python();
    let source = skill("s", &json!({"dependencies": ["no-such-package"]}), "raise SystemExit('it ran')", "pass");
    assert_eq!(home.json(&["check", home.file("s.py", source)])["dependencies"], json!(["no-such-package"]));
    home.file("s.py", skill("s", &json!({}), "raise SystemExit('it ran')", "pass"));
    home.run(&["add", "s.py"]).failed(1, "invalid_skill", "it ran");
}

#[test]
fn check_names_what_cannot_work_with_its_line_and_passes_what_can() {
    let home = Home::for_python();
    let body = "import socket as s\nfrom ctypes import CDLL\nimport threading\ns.create_connection(('h', 1))\nthreading.Thread(target=print)\nos.system('ls')";
    let checked = home.run(&["check", home.file("s.py", skill("s", &json!({}), "import os, subprocess", body))]);
    for named in [
        "2: `subprocess`",
        "5: `ctypes.CDLL`",
        "7: `socket.create_connection`",
        "8: `threading.Thread`",
        "9: `os.system`",
    ] {
        checked.failed(1, "invalid_skill", &format!("line {named}"));
    }
    let harmless = "try:\n    import lzma\nexcept ImportError:\n    pass\nreturn threading.Lock(), socket.timeout, os.path.join('a'), json.loads('1')";
    home.ok(&["check", home.file("s.py", skill("s", &json!({}), "import json, os, socket, threading", harmless))]);
}

#[test]
fn a_faulty_file_is_refused_with_its_cause_by_check_and_by_add() {
    let (home, good) = (Home::for_python(), skill("s", &json!({}), "", "pass"));
    for (source, words) in [
        (String::new(), "no `SKILL_DEFINITION`"),
        (good.replace("pass", "return ("), "line 4: SyntaxError"),
        (good.replace("execute", "run"), "no `execute` function"),
        (good.replace("inp, context", "inp"), "must take two arguments"),
        (good.replace("\"object\"", "\"string\""), "input_schema"),
        (good.replace("\"A test\"", "{1, 2}"), "is not JSON"),
        (good.replace("\"s\"", "\"create_skill\""), "built-in tool"),
        (good.clone() + "\0", "null bytes"),
        (good.clone() + &format!("x = {}1", "-".repeat(100_000)), "nested too deeply"),
        (good.clone() + &"#".repeat(1 << 20), "`source_size` limit of 1MiB"),
        (skill("s", &json!({"dependencies": vec!["a"; 11]}), "", "pass"), "`dependencies` limit of 10"),
    ] {
        for command in ["check", "add"] {
            home.run(&[command, home.file("s.py", &source)]).failed(1, "invalid_skill", words);
        }
    }
    home.run(&["add", home.file("s.py", b"# caf\xe9")]).failed(1, "invalid_skill", "Save it as UTF-8");
}

#[test]
fn what_odin_only_warns_of_is_dropped_with_a_warning_and_a_definition_may_be_computed() {
    let home = Home::for_python();
    let odd = json!({"version": "1.0", "tags": "one", "colour": "red", "handoff_to_codex": true, "author": "A"});
    let source = skill("s", &odd, "SKILL_DEFINITION['description'] += '!'", "return 1").replace("async def", "def");
    let added = home.run(&["add", home.file("s.py", source)]);
    assert_eq!(added.stderr.matches("warning: ").count(), 4, "{}", added.stderr);
    let status = home.json(&["status", "s"]);
    assert_eq!([&status["description"], &status["version"], &status["author"]], ["A test!", "1", "A"]);
    assert_eq!(home.ok(&["run", "s"]), "1");
}

#[test]
fn a_file_saved_on_windows_is_the_same_version() {
    let (home, source) = (Home::for_python(), skill("s", &json!({}), "", "return '''é\nb'''"));
    let windows = format!("\u{feff}{}", source.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let digests = [source.as_bytes(), windows.as_bytes(), &utf16]
        .map(|bytes| home.json(&["check", home.file("S.PY", bytes)])["digest"].clone());
    assert!(digests[0].is_string() && digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
}
