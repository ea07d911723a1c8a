//! Instruction skills, in a catalogue of the usual size and one of 10,000.

#[path = "../tests/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
mod support;
mod timing;
mod words;

use serde_json::json;

use support::{Home, Mcp, has};
use timing::time;
use words::Words;

/// Each skill has a description of 30 words, a body of 8 kB and one file of 8 kB.
fn catalogue(skills: usize) {
    println!("{skills} skills");
    let (home, mut words) = (Home::for_python(), Words(7));
    for number in 0..skills {
        home.file(
            &format!("t/s{number}/SKILL.md"),
            format!("---\ndescription: {}\n---\n{}", words.take(30), words.take(1000)),
        );
        home.file(&format!("t/s{number}/guide.md"), words.take(1000));
    }
    home.file(
        "t/s0/run.py",
        "import argparse, json, sys\nprint(json.dumps(sys.argv))\nopen('out.txt', 'w').write('x')",
    );
    time("CLI: add the tree", 1, || drop(home.ok(&["add", "t"])));
    time("CLI: add it again", 1, || drop(home.ok(&["add", "t"])));
    time("CLI: prompt", 10, || has(&home.ok(&["prompt"]), "more are not shown"));
    time("CLI: run", 10, || has(&home.ok(&["run", "s1"]), "body"));
    time("starting a server, to first result", 10, || has(&Mcp::start(&home).invoke("s1", &json!({})), "body"));

    let mut mcp = Mcp::start(&home);
    time("invoke_skill", 500, || has(&mcp.invoke("s1", &json!({})), "body"));
    time("read_resource", 500, || has(&mcp.text("read_resource", &json!({"uri": "skill://s1/guide.md"})), "word"));
    time("list_available_skills", 100, || has(&mcp.text("list_available_skills", &json!({})), "remaining"));
    let mut search = || has(&mcp.text("list_skills", &json!({"query": words.take(4)})), "remaining");
    time("the first search", 1, &mut search);
    time("a search of 4 words", 100, &mut search);
    time("skills/list, one page", 20, || assert!(mcp.request("skills/list", &json!({}))["skills"][99].is_object()));
    time("run_skill_script", 100, || {
        has(&mcp.text("run_skill_script", &json!({"name": "s0", "script": "run.py"})), "/skill/run.py");
    });
}

fn main() {
    println!("{:56}{:>10}{:>10}", "milliseconds", "median", "slowest");
    [500, 10_000].into_iter().for_each(catalogue);
}
