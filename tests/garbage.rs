//! `skillbox gc`.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::{Home, Mcp, has};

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
    home.ok(&["gc"]);
    assert_eq!(blobs(&home), 2);
}

#[test]
fn a_skill_that_is_added_meanwhile_keeps_its_files() {
    let (home, is_done) = (Home::new(), AtomicBool::new(false));
    let mut mcp = Mcp::as_agent(&home, "ann");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                home.ok(&["gc"]);
            }
        });
        for number in 0..80 {
            let code = format!("---\ndescription: d\n---\nbody {number}");
            mcp.text("create_skill", &json!({"name": format!("s{number}"), "code": code}));
        }
        is_done.store(true, Ordering::Relaxed);
    });
    assert_eq!((home.names().len(), blobs(&home)), (80, 80));
}
