//! What each release wrote, which every later one must open whole. `tests/fixtures/make` adds a release.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::support::guests::in_repository;
use crate::support::{Home, has};

fn each_release(check: impl Fn(&dyn Fn() -> Home)) {
    let files = std::fs::read_dir(in_repository("tests/fixtures")).unwrap().map(|entry| entry.unwrap().path());
    let fixtures: Vec<_> = files.filter(|path| path.extension().is_some_and(|end| end == "zip")).collect();
    assert!(
        fixtures.iter().any(|path| path.ends_with(concat!(env!("CARGO_PKG_VERSION"), ".zip"))),
        "this release has none"
    );
    for path in fixtures {
        check(&|| unpack(&path));
    }
}

fn unpack(fixture: &Path) -> Home {
    let home = Home::for_python();
    zip::ZipArchive::new(std::fs::File::open(fixture).unwrap()).unwrap().extract(home.path("")).unwrap();
    std::fs::set_permissions(home.path("home"), PermissionsExt::from_mode(0o700)).unwrap();
    home
}

/// A later release may print more, and no less.
fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, then)| now.get(key).is_some_and(|now| includes(now, then)))
        }
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| includes(now, then))
        }
        _ => now == then,
    }
}

fn check_printed(home: &Home) {
    let printed: Map<String, Value> =
        serde_json::from_slice(&std::fs::read(home.path("printed.json")).unwrap()).unwrap();
    for (command, then) in &printed {
        let now = home.json(&command.split(' ').collect::<Vec<_>>());
        assert!(includes(&now, then), "`{command}` printed {then:#}, and now {now:#}");
    }
    assert_eq!(home.step(json!(["schedules"]))[0]["cron"], "0 9 * * *");
    home.ok(&["remove", "removed", "--undo"]);
    home.ok(&["sync", "team/skills.toml", "--locked", "--keep-others"]);
}

#[test]
fn a_home_of_each_release_shows_and_does_what_it_did() {
    each_release(|unpacked| check_printed(&unpacked()));
}

#[test]
fn a_backup_of_each_release_is_restored_whole() {
    each_release(|unpacked| {
        let home = unpacked();
        std::fs::remove_dir_all(home.path("home")).unwrap();
        home.ok(&["restore", "backup.zip"]);
        check_printed(&home);
    });
}

#[test]
fn the_components_and_signatures_of_each_release_can_be_added() {
    each_release(|unpacked| {
        let home = unpacked();
        let files = ["word_count", "relay", "caller"].map(|name| {
            home.ok(&["export", name, "-o", &format!("{name}.wasm")]);
            format!("{name}.wasm")
        });
        let settings = std::fs::read(home.path("home/skillbox.toml")).unwrap();
        std::fs::remove_dir_all(home.path("home")).unwrap();
        home.ok(&["add", &files[0], &files[1], &files[2]]);
        assert_eq!(home.ok(&["run", "caller", "-i", r#"{"calls": [["word_count", {"text": "a b"}]]}"#]), r#"["2"]"#);
        home.file("home/skillbox.toml", settings);
        has(&home.run(&["add", "team/guide"]).stderr, "signed by `team`");
    });
}
