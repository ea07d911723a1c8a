//! Input that is far too large or too deep is refused by a process that has little memory and processor time.

use serde_json::json;

use crate::support::python::{skill, zipped};
use crate::support::{Home, Output, SKILLBOX};

#[test]
fn input_past_each_limit_is_refused_under_caps_on_memory_and_time() {
    let home = Home::for_python();
    home.ok(&["add", &crate::support::guests::path("word_count")]);
    home.add_python("ready", "return 1");
    let deep = "[".repeat(200_000);
    let header = |line: &str| format!("---\ndescription: d\n{line}\n---\n");
    let aliases: Vec<_> = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}]", level - 1)).collect();
    home.file("deep/SKILL.md", header(&format!("x:\n  {}", &deep[..20_000])));
    home.file("aliases/SKILL.md", header(&format!("x:\n  a0: &a0 x\n  {}", aliases.join("\n  "))));
    home.file("deep.json", &deep);
    home.file("deep.toml", format!("x = {deep}"));
    home.file("deep.py", skill("deep", &json!({}), &format!("x = {deep}"), "return 1"));
    let many: Vec<_> = (0..3000).map(|number| format!("s/{number}.md")).collect();
    home.file(
        "many.zip",
        zipped(&many.iter().map(|name| (name.as_str(), "")).chain([("s/SKILL.md", &*header(""))]).collect::<Vec<_>>()),
    );
    home.instructions("heavy", "", "");
    // These take no room on the disk.
    for huge in
        ["huge.json", "huge.py", "huge.wasm", "huge.zip", "huge.toml", "huge.txt", "huge/SKILL.md", "heavy/data.bin"]
    {
        std::fs::File::create(home.path(home.file(huge, ""))).unwrap().set_len(8 << 30).unwrap();
    }
    let lines = [
        "run word_count -i @deep.json",
        "run word_count -i @huge.json",
        "run word_count -i - </dev/zero",
        "add deep",
        "add aliases",
        "add deep.py",
        "add many.zip",
        "add heavy",
        "add huge",
        "add huge.py",
        "add huge.wasm",
        "add huge.zip",
        "sync deep.toml",
        "sync huge.toml",
        "knowledge add huge.txt",
        "history import - </dev/zero",
        "history import deep.json",
        "secret set key --origin https://example.com </dev/zero",
    ];
    let unless_refused = |line| {
        let ran = Output::of(home.program("sh").args([
            "-c",
            &format!("ulimit -t 30; ulimit -d 1500000; exec \"$0\" {line}"),
            SKILLBOX,
        ]));
        let is_refused = ran.status == 1 && ran.stderr.contains("error[invalid_") && ran.stderr.len() < 2000;
        (!is_refused).then(|| format!("{line}: {} {:.200}", ran.status, ran.stderr))
    };
    assert_eq!(lines.into_iter().filter_map(unless_refused).collect::<Vec<_>>(), [] as [String; 0]);
    assert_eq!(home.names(), ["ready", "word_count"]);
}
