//! Signing skills, and requiring that.

use serde_json::json;

use super::sources::serving;
use crate::support::python::skill;
use crate::support::{Home, Mcp, Output, guests, has, program};

impl Home {
    /// Makes `team.key`, and returns its public half.
    pub(super) fn keygen(&self) -> String {
        self.ok(&["keygen", "team.key", "--no-password"])
    }

    pub(super) fn trust(&self, key: &str, settings: &str) {
        self.file("home/skillbox.toml", format!("[signatures]\n{settings}\ntrusted_keys = {{ team = '{key}' }}"));
    }
}

#[test]
fn a_signature_goes_with_each_kind_of_skill_through_export_url_and_git() {
    let (maker, home) = (Home::for_python(), Home::for_python());
    let key = maker.keygen();
    maker.file("word_count.wasm", std::fs::read(guests::path("word_count")).unwrap());
    maker.file("guide/notes.md", "notes");
    let files =
        ["word_count.wasm", &maker.python("hello", &json!({}), "return 1"), maker.instructions("guide", "", "Body")];
    maker.ok(&[&["sign", "--key", "team.key"], &files[..]].concat());
    has(&maker.run(&[&["add"], &files[..]].concat()).stderr, "its signature was not checked");
    assert_eq!(maker.opened("guide")["resources"].as_array().unwrap().len(), 1);

    home.trust(&key, "require = true");
    std::fs::create_dir(home.path("www")).unwrap();
    let server = serving(&home);
    for (name, file) in [("word_count", "w.wasm"), ("hello", "h.py"), ("guide", "g.zip")] {
        maker.ok(&["export", name, "-o", home.path("www").join(file).to_str().unwrap()]);
        has(&home.run(&["add", &server.url(&format!("/{file}"))]).stderr, "signed by `team`");
        let status = home.json(&["status", name]);
        assert_eq!(
            (&status["digest"], &status["signed_by"]),
            (&maker.json(&["status", name])["digest"], &json!("team"))
        );
    }
    assert_eq!((home.ok(&["run", "hello"]), &home.opened("guide")["body"]), ("1".into(), &json!("Body")));

    for file in ["h.py", "h.py.minisig"] {
        home.file(
            &format!("repo/{file}"),
            std::fs::read_to_string(home.path("www").join(file)).unwrap().replace('\n', "\r\n"),
        );
    }
    home.commit();
    has(
        &home.run(&["add", "--update", &format!("file://{}#:h.py", home.path("repo").display())]).stderr,
        "signed by `team`",
    );
}

#[test]
fn a_broken_signature_is_refused_before_anything_runs() {
    let home = Home::new();
    home.trust(&home.keygen(), "");
    home.file("guide/notes.md", "notes");
    home.ok(&["sign", "-k", "team.key", home.instructions("guide", "", ""), &home.python("s", &json!({}), "return 1")]);
    home.python("s", &json!({"permissions": ["http:*"]}), "return 1");
    home.run(&["add", "s.py"]).failed(1, "invalid_skill", "its signature by `team` does not match");
    for (path, text) in [("guide/notes.md", "changed"), ("guide/more.md", "")] {
        home.file("guide/notes.md", "notes");
        home.file(path, text);
        home.run(&["add", "guide"]).failed(1, "invalid_skill", "does not match");
    }
    home.file("s.py.minisig", "untrusted comment: x\nnot base64\n");
    home.run(&["add", "s.py"]).failed(1, "invalid_skill", "its signature is damaged");
    assert_eq!(home.names(), [] as [String; 0]);
}

#[test]
fn the_requirement_holds_for_what_is_already_there_and_for_agents() {
    let (home, stranger) = (Home::for_python(), Home::new());
    let key = home.keygen();
    home.add_version("old", "1.0.0", &[]).succeeded();
    home.trust(&key, "require = true");
    for command in [["run", "old"], ["add", "old.py"], ["run", "old.py"]] {
        home.run(&command).failed(3, "denied", "it is not signed");
    }
    home.ok(&["sign", "old.py", "-k", "team.key"]);
    home.ok(&["add", "old.py"]);
    assert_eq!(home.ok(&["run", "old"]), "old1.0.0");

    let draft = |name| json!({"name": name, "code": skill(name, &json!({}), "", "return 'mine'")});
    has(&Mcp::start(&home).text("create_skill", &draft("mine")), "only signed skills");
    home.trust(&key, "require = true\nexempt_agents = true");
    let (mut mcp, server) = (Mcp::start(&home), serving(&home));
    mcp.text("create_skill", &draft("mine"));
    assert_eq!(mcp.invoke("mine", &json!({})), "mine");
    has(&mcp.text("edit_skill", &draft("old")), "only signed skills");
    home.ok(&["allow", &server.permission()]);
    home.file("www/new.py", skill("new", &json!({}), "", "return 1"));
    has(&mcp.text("install_skill", &json!({"url": server.url("/new.py")})), "it is not signed");
    home.ok(&["sign", "www/new.py", "-k", "team.key"]);
    has(&mcp.text("install_skill", &json!({"url": server.url("/new.py")})), "Installed");
    assert_eq!(mcp.invoke("new", &json!({})), "1");

    home.trust(&stranger.keygen(), "require = true");
    home.run(&["run", "old"]).failed(3, "denied", "a key that is not trusted");
    home.trust("nonsense", "");
    home.run(&["list"]).failed(1, "invalid_config", "`team` is not a public key");
}

#[test]
fn keys_and_signatures_are_minisigns_own() {
    let Some(minisign) = program("minisign") else { return };
    let home = Home::new();
    let stock = |arguments: &[&str]| Output::of(home.program(&minisign).args(arguments)).succeeded();
    let key = home.run_with_stdin(&["keygen", "team.key"], b"a password\n").succeeded();
    home.file("w.wasm", std::fs::read(guests::path("word_count")).unwrap());
    let sign = |password| home.run_with_stdin(&["sign", "w.wasm", "-k", "team.key"], password);
    sign(b"another").failed(1, "invalid_input", "Wrong password");
    sign(b"a password").succeeded();
    stock(&["-V", "-m", "w.wasm", "-P", &key]);
    home.run(&["keygen", "team.key", "--no-password"]).failed(3, "conflict", "exists");

    stock(&["-G", "-W", "-s", "their.key", "-p", "their.pub"]);
    stock(&["-S", "-m", "w.wasm", "-s", "their.key"]);
    home.trust(std::fs::read_to_string(home.path("their.pub")).unwrap().lines().nth(1).unwrap(), "require = true");
    home.ok(&["add", "w.wasm"]);
    home.ok(&["sign", home.instructions("guide", "", ""), "-k", "their.key"]);
    home.file("listing", Output::of(home.program("sha256sum").arg("guide/SKILL.md")).stdout);
    stock(&["-V", "-m", "listing", "-x", "guide/SKILL.md.minisig", "-p", "their.pub"]);
}

#[test]
fn an_untrusted_signature_does_not_replace_a_trusted_one_and_an_export_leaves_no_stale_one() {
    let home = Home::for_python();
    home.trust(&home.keygen(), "");
    home.ok(&["keygen", "other.key", "--no-password"]);
    let file = home.python("signed", &json!({}), "return 1");
    for key in ["team.key", "other.key"] {
        home.ok(&["sign", "--key", key, &file]);
        home.ok(&["add", &file]);
        assert_eq!(home.json(&["status", "signed"])["signed_by"], "team");
    }
    home.ok(&["add", &home.python("plain", &json!({}), "return 2")]);
    for name in ["signed", "plain"] {
        home.ok(&["export", name, "-o", "out.py", "--force"]);
        assert_eq!(home.path("out.py.minisig").exists(), name == "signed");
    }
}
