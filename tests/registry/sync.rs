//! Making a home match a list.

use serde_json::{Value, json};

use super::sources::serving;
use crate::support::python::{skill, wheel};
use crate::support::{Home, Mcp, guests, has};

fn sync(home: &Home, options: &[&str]) -> Value {
    home.json(&[&["sync", "team/skills.toml"], options].concat())["changes"].clone()
}

fn state(home: &Home) -> Vec<Value> {
    home.names().iter().map(|name| home.json(&["status", name])).collect()
}

#[test]
fn a_home_comes_to_match_the_list_and_a_dry_run_changes_nothing() {
    let home = Home::with(&["word_count"]);
    home.instructions("team/guides/a", "requires_skills: [notes]", "one");
    home.instructions("team/guides/b", "", "");
    Mcp::as_agent(&home, "ann").text("create_skill", &json!({"name": "own", "code": "---\ndescription: d\n---\n"}));
    let list = |notes: &str| {
        let source = guests::path("notebook");
        home.file(
            "team/skills.toml",
            format!("[skills.a]\nsource = 'guides'\n[skills.notes]\nsource = '{source}'\n{notes}"),
        );
    };
    list("grants = ['history', 'audit']\nscope = ['ann']\nconfig = { title = 'Shopping', max_notes = 5 }");
    let (before, audit) = (state(&home), home.ok(&["audit"]));
    let planned = sync(&home, &["--dry-run"]);
    assert_eq!((state(&home), home.ok(&["audit"]), home.path("team/skills.lock").exists()), (before, audit, false));
    assert_eq!(sync(&home, &[]), planned);
    assert_eq!(
        (home.names(), &planned["word_count"]),
        (vec!["a".into(), "ann/own".into(), "notes".into()], &json!(["removed"]))
    );
    let notes = home.json(&["status", "notes"]);
    assert_eq!(
        json!([notes["permissions"]["held"], notes["agents"], notes["config"]["max_notes"]]),
        json!([["history", "audit"], ["ann"], 5])
    );
    assert_eq!(sync(&home, &["--locked"]), json!({}));

    list("grants = ['history', 'audit']\nconfig = { title = 'Shopping', max_notes = 5 }");
    assert_eq!(sync(&home, &[]), json!({}));

    home.ok(&["grant", "notes", "search"]);
    list("scope = 'all'\ngrants = ['audit']\nenabled = false\nconfig = { title = 'Shopping' }");
    assert_eq!(
        sync(&home, &[]),
        json!({"notes": ["revoked history", "revoked search", "for all agents", "disabled", "unset max_notes"]})
    );
    home.instructions("team/guides/a", "", "two");
    home.run(&["sync", "team/skills.toml", "--locked"]).failed(3, "conflict", "out of date for `a`");
    home.ok(&["remove", "word_count", "--undo"]);
    sync(&home, &["--keep-others"]);
    assert_eq!((&home.opened("a")["body"], home.names().len()), (&json!("two"), 4));
}

#[test]
fn any_fault_leaves_the_home_as_it_was() {
    let home = Home::with(&["word_count"]);
    home.instructions("team/a", "", "");
    home.instructions("team/needy", "requires_skills: [word_count]", "");
    let (before, notebook) = (state(&home), format!("[skills.z]\nsource = '{}'", guests::path("notebook")));
    for (rest, status, code, words) in [
        ("[skills.z]\nsource = 'absent'".to_owned(), 1, "not_found", "skills.z"),
        ("[skills.z]\nsource = 'needy'".to_owned(), 1, "invalid_skill", "z -> word_count"),
        ("[skills.z]\nsource = '.'".to_owned(), 1, "not_found", "no valid skills of that name"),
        (format!("{notebook}\nconfig = {{ max_notes = 'many' }}"), 1, "invalid_config", "max_notes"),
        (format!("{notebook}\ngrant = []"), 1, "invalid_config", "unknown field `grant`"),
        (format!("{notebook}\ngrants = ['net']"), 1, "invalid_config", "`net` is not a permission"),
        (format!("{notebook}\nscope = []"), 1, "invalid_config", "all agents or none"),
        (format!("{notebook}\nconfig_from_env = {{ title = 'UNSET_TITLE' }}"), 1, "invalid_config", "UNSET_TITLE"),
    ] {
        home.file("team/skills.toml", format!("[skills.a]\nsource = 'a'\n{rest}"));
        home.run(&["sync", "team/skills.toml"]).failed(status, code, words);
    }
    home.run(&["sync", home.file("empty.toml", "")]).failed(1, "invalid_config", "missing field `skills`");
    assert_eq!((state(&home), home.path("team/skills.lock").exists()), (before, false));
}

#[test]
fn secrets_come_from_the_environment_and_stay_when_they_are_not_listed() {
    let mut home = Home::for_python();
    let schema =
        json!({"config_schema": {"type": "object", "properties": {"key": {"type": "string", "writeOnly": true}}}});
    home.file("team/s.py", skill("s", &schema, "", "return len(context.get_config('key'))"));
    home.environment.push(("THE_KEY", "CANARY".to_owned()));
    let list = |line: &str| home.file("team/skills.toml", format!("[skills.s]\nsource = 's.py'\n{line}"));
    home.run(&["sync", list("config = { key = 'CANARY' }")]).failed(1, "invalid_config", "`key` is a secret");
    let said = home.ok(&["sync", list("config_from_env = { key = 'THE_KEY' }")]);
    home.ok(&["sync", list("")]);
    assert_eq!(home.ok(&["run", "s"]), "6");
    let lock = std::fs::read_to_string(home.path("team/skills.lock")).unwrap();
    assert!(!(said + &lock + &home.ok(&["audit"])).contains("CANARY"));
}

#[test]
fn the_lock_file_gives_another_home_the_same_commit_file_and_packages() {
    let (mut first, mut second) = (Home::for_python(), Home::for_python());
    let publish = |version: &str| {
        let (name, bytes) = wheel("locked", version, "", &[("locked.py", &format!("VERSION = '{version}'"))]);
        first.file(&format!("wheels/{name}"), bytes);
        first.instructions("repo/guide", "", version);
        first.commit();
    };
    publish("1.0");
    first.file("www/s.py", skill("s", &json!({"dependencies": ["locked"]}), "import locked", "return locked.VERSION"));
    let (server, repository) = (serving(&first), first.path("repo"));
    let list = format!(
        "[skills.guide]\nsource = 'file://{}#main'\n[skills.s]\nsource = '{}'",
        repository.display(),
        server.url("/s.py")
    );
    let links = ("PIP_FIND_LINKS", first.path("wheels").display().to_string());
    first.file("team/skills.toml", &list);
    let mut command = first.command(&["sync", "team/skills.toml"]);
    crate::support::Output::of(command.env(links.0, &links.1)).succeeded();
    publish("2.0");
    let requests = server.requests().len();
    assert_eq!((sync(&first, &[]), server.requests().len()), (json!({}), requests));

    // With the wheel gone from the cache, it must be fetched by its locked version.
    let digest = first.json(&["status", "s"])["wheels"][0]["digest"].as_str().unwrap()["sha256:".len()..].to_owned();
    std::fs::remove_file(first.cache.join("python/wheels").join(digest)).unwrap();
    // Another spelling of the folder is another setting to pip, so no resolution is reused.
    second.environment.push((links.0, format!("{}/", links.1)));
    second.file("team/skills.toml", &list);
    second.file("team/skills.lock", std::fs::read(first.path("team/skills.lock")).unwrap());
    let original = std::fs::read(first.path("www/s.py")).unwrap();
    first.file("www/s.py", skill("s", &json!({}), "", "return 'swapped'"));
    second.run(&["sync", "team/skills.toml"]).failed(1, "invalid_skill", "not those that the lock file has");
    first.file("www/s.py", original);
    sync(&second, &["--locked"]);
    let seen = |home: &Home| json!([home.opened("guide")["body"], home.ok(&["run", "s"])]);
    assert_eq!(seen(&second), json!(["1.0", "1.0"]));
    sync(&second, &["--update", "guide"]);
    assert_eq!(seen(&second), json!(["2.0", "1.0"]));
    first.environment = second.environment.clone();
    has(&sync(&first, &["--update"]).to_string(), "->");
    assert_eq!(seen(&first), json!(["2.0", "2.0"]));
}
