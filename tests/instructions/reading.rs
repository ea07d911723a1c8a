//! A skill's files, through the tool, as resources, and through the official TypeScript client.

use serde_json::{Value, json};

use crate::support::{Home, Mcp, Output, SKILLBOX, has, node, text_of};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

#[test]
fn text_images_and_other_files_come_back_properly_at_stable_uris() {
    let home = Home::new();
    home.file("my_skill/references/Tone Guide.md", "é".repeat(60_000));
    home.file("my_skill/logo.png", PNG);
    home.file("my_skill/data.bin", b"\0\xff");
    home.ok(&["add", home.instructions("my_skill", "", "one")]);
    let manifest = json!([
        {"name": "data.bin", "uri": "skill://my-skill/data.bin", "mimetype": "application/octet-stream"},
        {"name": "logo.png", "uri": "skill://my-skill/logo.png", "mimetype": "image/png"},
        {"name": "references/Tone Guide.md", "uri": "skill://my-skill/references/Tone%20Guide.md", "mimetype": "text/markdown"},
    ]);
    assert_eq!(home.opened("my_skill")["resources"], manifest);
    home.ok(&["add", home.instructions("my_skill", "", "two")]);
    assert_eq!(home.opened("my_skill")["resources"], manifest);

    let mut mcp = Mcp::start(&home);
    let mut read = |uri: &Value, offset: Value| mcp.call("read_resource", &json!({"uri": uri, "offset": offset}));
    assert_eq!(read(&manifest[0]["uri"], Value::Null)["content"][0]["resource"]["blob"], "AP8=");
    assert_eq!(read(&manifest[1]["uri"], Value::Null)["content"][0]["type"], "image");
    let (first, rest) = (
        read(&manifest[2]["uri"], Value::Null),
        read(&json!("skill://my_skill/REFERENCES/tone guide.md"), json!("50000")),
    );
    has(text_of(&first, 1), "continue with offset=50000");
    assert_eq!([text_of(&first, 0), text_of(&rest, 0)].concat(), "é".repeat(60_000));
    for (uri, words) in [
        ("skill://my-skill/logo.pgn", "Did you mean `logo.png`?"),
        ("skill://my-skill/../../etc/passwd", "has no file"),
        ("file:///etc/passwd", "is not the URI"),
    ] {
        has(text_of(&read(&json!(uri), Value::Null), 0), words);
    }

    let mut contents = |uri: &Value| mcp.request("resources/read", &json!({"uri": uri}))["contents"][0].take();
    assert_eq!(contents(&manifest[0]["uri"])["blob"], "AP8=");
    assert_eq!(contents(&manifest[2]["uri"])["text"], "é".repeat(60_000));
    assert_eq!(
        contents(&json!("skill://my-skill/SKILL.md"))["text"],
        "---\nname: my-skill\ndescription: A test\n---\ntwo"
    );
    home.ok(&["disable", "my_skill"]);
    has(&mcp.attempt("resources/read", &json!({"uri": manifest[0]["uri"]})).to_string(), "error[disabled]");
}

#[test]
fn the_official_typescript_client_lists_reads_and_verifies_every_skill_and_is_asked_for_consent() {
    let home = Home::with(&["word_count"]);
    let untidy = "\u{feff}---\r\nname: Untidy One\r\ndescription: Use when: #1 \"a\"\r\nversion: 1.10\r\nadded: 2026-03-01\r\n\
        argument-hint: [a] [b]\r\nlong: |\r\n  one\r\n  two\r\n---\r\nBody\r\n";
    home.file("t/untidy/SKILL.md", untidy);
    home.file("t/under_score/assets/a b#1.png", PNG);
    home.file("t/under_score/bom.txt", "\u{feff}text\r\n");
    home.instructions("t/under_score", "use_when: asked\nbase: &b {n: 1.5, ok: no}\ncopy: *b", "Body\n");
    home.instructions("t/guarded", "requires_user_approval: true", "Body\n");
    home.instructions("t/typed", "metadata: {version: 1.0, list: [a]}\ncompatibility: [a]", "Body\n");
    home.instructions("t/blank", "metadata: text\ncompatibility: ''", "Body\n");
    (0..118).for_each(|number| _ = home.instructions(&format!("t/s{number}"), "", "Body\n"));
    home.ok(&["add", "t"]);
    for mode in ["auto", "legacy"] {
        let Some(mut client) = node::script(&home, "skills.mjs", 20) else { return };
        let seen = Output::of(client.args([SKILLBOX, mode])).succeeded();
        let expected = json!({
            "is_modern": mode == "auto", "skills": 123, "verified": 125, "bodies": ["Body\n"], "questions": 1,
            "folder": ["SKILL.md", "assets", "bom.txt"], "copy": {"n": 1.5, "ok": "no"},
        });
        assert_eq!(serde_json::from_str::<Value>(&seen).unwrap(), expected);
    }
}
