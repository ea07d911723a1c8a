//! `skillbox gc`.

use std::time::Duration;

use serde_json::json;
use skillbox_store::{Store, Transaction};

use crate::support::{Home, Mcp, has, wait_until};

fn blobs(home: &Home) -> usize {
    home.path("home/blobs").read_dir().unwrap().count()
}

/// A backup shows every row that the databases hold.
fn state(home: &Home) -> String {
    let _ = std::fs::remove_file(home.path("b.zip"));
    home.ok(&["backup", "b.zip"]);
    let mut archive = zip::ZipArchive::new(std::fs::File::open(home.path("b.zip")).unwrap()).unwrap();
    std::io::read_to_string(archive.by_name("state.jsonl").unwrap()).unwrap()
}

#[test]
fn removed_skills_go_with_their_memory_and_live_ones_keep_their_history() {
    let home = Home::with(&["notebook", "word_count"]);
    for (name, value) in [("notebook", "k=CANARY"), ("word_count", "k=KEPT"), ("--shared", "k=SHARED")] {
        home.ok(&["memory", name, "--set", value]);
    }
    for (name, body) in [("kept", "one"), ("kept", "two"), ("gone", "three")] {
        home.file(&format!("{name}/common.md"), "in both");
        home.ok(&["add", home.instructions(name, "", body)]);
    }
    home.ok(&["remove", "gone"]);
    home.ok(&["remove", "notebook"]);
    let (before, planned) = (blobs(&home), home.json(&["gc", "--dry-run"]));
    assert_eq!(
        (&planned["skills"], &planned["files"], blobs(&home)),
        (&json!(["gone", "notebook"]), &json!(2), before)
    );
    has(&state(&home), "CANARY");

    assert_eq!((home.json(&["gc"]), blobs(&home)), (planned, before - 2));
    assert_eq!(["CANARY", "KEPT", "SHARED"].map(|value| state(&home).contains(value)), [false, true, true]);
    home.run(&["remove", "gone", "--undo"]).failed(1, "not_found", "has been removed");
    has(&home.ok(&["audit", "gone"]), "purge");
    home.ok(&["rollback", "kept"]);
    assert_eq!(home.opened("kept")["body"], "one");
    assert_eq!(Mcp::start(&home).text("read_resource", &json!({"uri": "skill://kept/common.md"})), "in both");
}

#[test]
fn it_opens_no_guarded_files_and_takes_nothing_from_a_home_that_lost_its_registry() {
    let home = Home::new();
    home.instructions("outer/inner", "", "SECRET");
    home.ok(&["add", home.instructions("outer", "", "")]);
    home.ok(&["scope", "inner", "ann"]);
    home.ok(&["remove", "inner"]);
    home.ok(&["gc"]);
    assert_eq!(home.opened("outer")["resources"], json!([]));

    std::fs::remove_file(home.path("home/registry.redb")).unwrap();
    home.run(&["gc"]).failed(4, "storage", "has been deleted");
    std::fs::remove_file(home.path("home/.registry-made")).unwrap();
    home.ok(&["gc"]);
    assert_eq!(blobs(&home), 2);
}

#[test]
fn a_skill_that_is_being_added_keeps_its_files() {
    let home = Home::new();
    home.ok(&["add", home.instructions("first", "", "")]);
    let (store, mut mcp) = (Store::open(&home.path("home")).unwrap(), Mcp::as_agent(&home, "ann"));
    let draft = json!({"name": "s", "code": "---\ndescription: d\n---\nbody"});
    std::thread::scope(|scope| {
        // An open transaction stalls the server between storing the file and naming it.
        let create = || has(&mcp.text("create_skill", &draft), "Created");
        let stall = |_: &mut Transaction, _| {
            scope.spawn(create);
            wait_until("the file is stored", || blobs(&home) == 2);
            std::thread::sleep(Duration::from_millis(200));
            assert!(store.locks.try_take("blobs")?.is_none());
            scope.spawn(|| assert_eq!(home.json(&["gc"])["files"], 0));
            Ok(())
        };
        store.change_registry(stall).unwrap();
    });
    has(&mcp.invoke("s", &json!({})), "body");
}
