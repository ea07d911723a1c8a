//! An instruction skill's Python scripts, in the sandbox.

use serde_json::{Value, json};

use crate::support::web_server::{WebServer, response};
use crate::support::{Home, Mcp, guests, has, text_of};

fn with_scripts(files: &[(&str, &str)]) -> Home {
    let home = Home::for_python();
    for (path, text) in files {
        home.file(&format!("s/{path}"), text);
    }
    home.ok(&["add", home.instructions("s", "", "")]);
    home
}

#[test]
fn a_script_has_its_arguments_stdin_siblings_and_files_and_what_it_writes_comes_back() {
    let script = "\u{feff}import argparse, asyncio, pathlib, sys\r\nimport calendar\r\nfrom lib import helper\r\n\
        parser = argparse.ArgumentParser(); parser.add_argument('file'); parser.add_argument('-n', type=int)\r\n\
        given = parser.parse_args()\r\n\
        print(__name__, given.n, sys.stdin.read(), open(given.file, 'rb').read(), calendar.OWN, helper.HELP, asyncio.run(asyncio.sleep(0, 'é')))\r\n\
        print((pathlib.Path(__file__).parent.parent / 'assets/a.txt').read_text(), file=sys.stderr)\r\n\
        pathlib.Path('out').mkdir(); left_open = open('out/made.txt', 'w'); left_open.write('made')\r\n\
        sys.exit(3)\r\n";
    let home = with_scripts(&[
        ("scripts/run.py", script),
        ("scripts/calendar.py", "OWN = 'own'"),
        ("scripts/lib/helper.py", "HELP = 'help'"),
        ("assets/a.txt", "asset"),
    ]);
    let arguments = json!({"name": "s", "script": "scripts/run.py", "args": ["in/data", "-n", 7], "stdin": "typed", "files": {"in/data": {"base64": "AP8="}}});
    let result = Mcp::start(&home).call("run_skill_script", &arguments);
    let stdout = "__main__ 7 typed b'\\x00\\xff' own help é\n";
    assert_eq!(
        serde_json::from_str::<Value>(text_of(&result, 0)).unwrap(),
        json!({"exit_code": 3, "stdout": stdout, "stderr": "asset\n"})
    );
    assert_eq!(
        (&result["isError"], &result["content"][2]["resource"]["text"], &result["content"][3]),
        (&json!(true), &json!("made"), &Value::Null)
    );

    let command = [
        "script",
        "s",
        "./scripts/run.py",
        "--file",
        home.file("in/data", b"\0\xff"),
        "--save-files",
        "saved",
        "--",
        "in/data",
        "-n",
        "7",
    ];
    let output = home.run_with_stdin(&command, b"typed");
    assert_eq!((output.status, output.stdout.as_str(), output.stderr.lines().next()), (3, stdout, Some("asset")));
    assert_eq!(std::fs::read_to_string(home.path("saved/out/made.txt")).unwrap(), "made");
}

#[test]
fn a_script_is_held_to_the_sandbox_and_its_limits() {
    let server = WebServer::start(|_| response("200 OK", "fetched"));
    let fetch = format!("import urllib.request; print(urllib.request.urlopen('{}').read().decode())", server.url("/"));
    let cases = [
        ("open(__file__, 'w')", "PermissionError"),
        ("import os; os.rename(__file__, 'moved')", "PermissionError"),
        ("open('/etc/passwd')", "FileNotFoundError"),
        ("import os; print(os.listdir('..'))", "PermissionError"),
        ("import subprocess; subprocess.run('id')", "cannot start processes"),
        ("import yaml", "PEP 723"),
        ("def f():\n    1 / 0\nf()", "line 2, in f\n    1 / 0"),
        ("print(", "SyntaxError"),
        ("print('so far', flush=True)\nwhile True: open('big', 'ab').write(bytes(1 << 20))", "`scratch` limit of 4MiB"),
        (&fetch, "skillbox grant s intranet:"),
    ];
    let names: Vec<_> = (0..cases.len()).map(|number| format!("{number}.py")).collect();
    let more = [
        ("loud.py", "import sys; sys.stdout.buffer.write(b'x' * 300_000 + b'\\xff')"),
        ("many.py", "for n in range(11): open(f'{n}.txt', 'w').close()"),
        ("run.sh", ""),
    ];
    let home = with_scripts(
        &names.iter().zip(cases).map(|(name, (text, _))| (name.as_str(), text)).chain(more).collect::<Vec<_>>(),
    );
    home.ok(&["limits", "s", "scratch=4MiB"]);
    for (name, (text, words)) in names.iter().zip(cases) {
        let output = home.run(&["script", "s", name]);
        assert!(output.status != 0 && output.stderr.contains(words), "{text}: {}", output.stderr);
    }
    has(&home.run(&["script", "s", "8.py"]).stderr, "so far");
    home.ok(&["grant", "s", &server.permission()]);
    assert_eq!(home.ok(&["script", "s", "9.py"]), "fetched");
    has(home.json(&["script", "s", "loud.py"])["output"].as_str().unwrap(), "x\\n... [truncated at 50000 chars]");
    let piped = home.command(&["script", "s", "loud.py"]).output().unwrap().stdout;
    assert!(piped == ["x".repeat(300_000).as_bytes(), b"\xff"].concat());
    assert_eq!(home.json(&["script", "s", "many.py"])["files"][0]["filename"], "files.zip");
    home.run(&["script", "s", "run.sh"]).failed(1, "invalid_input", "not a Python script");
    home.run(&["script", "s", "loud.py", "--file", "../x=s/run.sh"]).failed(1, "invalid_input", "not a plain path");
}

#[test]
fn the_packages_that_a_script_declares_are_installed_and_the_manifest_says_what_can_run() {
    let declared =
        "# /// script\n# dependencies = [\n#   \"pyyaml\",\n# ]\n# ///\nimport yaml\nprint(yaml.safe_load('a: [1]'))";
    let mut home = with_scripts(&[
        ("declared.py", declared),
        ("plain.py", "import json"),
        ("needy.py", "import numpy"),
        ("shell.py", "import subprocess"),
    ]);
    assert_eq!(
        home.opened("s")["scripts"],
        json!({"run_with": "run_skill_script", "paths": ["declared.py", "plain.py"]})
    );
    assert_eq!(home.ok(&["script", "s", "declared.py"]), "{'a': [1]}");
    home.environment = vec![("PIP_NO_INDEX", "1".to_owned()), ("PIP_FIND_LINKS", String::new())];
    assert_eq!(home.ok(&["script", "s", "declared.py"]), "{'a': [1]}");
}

#[test]
fn the_modules_that_make_a_script_count_as_runnable_can_all_be_imported() {
    let listed = std::fs::read_to_string(guests::in_repository("crates/python/src/standard_library.txt")).unwrap();
    let script = "import sys\nnames = sys.stdin.read().split()\nprint(len([__import__(name) for name in names]))";
    let count =
        with_scripts(&[("all.py", script)]).run_with_stdin(&["script", "s", "all.py"], listed.as_bytes()).succeeded();
    assert_eq!(count, listed.split_whitespace().count().to_string());
}

#[test]
fn the_example_profiles_a_csv_file() {
    let home = Home::for_python();
    home.ok(&["add", guests::in_repository("skills-examples/instructions/profile-csv").to_str().unwrap()]);
    let file = home.file("d.csv", "\u{feff}price,city\r\n1,Wien\r\n1,Wien\r\n4,\r\nn/a,Graz\r\n9\r\n");
    let expected = "5 rows: 1 duplicates, 1 of the wrong length\n\
        - price: 0 empty; 3 distinct; from 1 to 4, median 1; 1 not numbers, such as 'n/a'\n\
        - city: 1 empty; 2 distinct; most often 'Wien' (2)";
    assert_eq!(home.ok(&["script", "profile-csv", "scripts/profile.py", "-f", file, "--", file]), expected);
}
