//! Files that are damaged or deleted: rebuilt where they are derived, and reported where they are not.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::python::{skill, wheel};
use crate::support::{Home, Mcp, has};

fn files_in(dir: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

#[test]
fn a_database_that_is_deleted_or_cut_short_is_reported_and_never_begun_again() {
    for name in ["registry", "state"] {
        let home = Home::with(&["relay"]);
        let (mut mcp, count) = (Mcp::start(&home), json!({"steps": [["count"]]}));
        assert_eq!(mcp.invoke("relay", &count), "[1]");
        let path = home.path(&format!("home/{name}.redb"));
        std::fs::rename(&path, home.path("aside")).unwrap();
        let created = mcp.text("create_skill", &json!({"name": "new", "code": "---\ndescription: d\n---\n"}));
        has(&if name == "state" { mcp.invoke("relay", &count) } else { created }, "has been deleted");
        drop(mcp);

        let whole = std::fs::read(home.path("aside")).unwrap();
        for damaged in [None, Some(&[][..]), Some(&whole[..whole.len() / 2]), Some(&vec![7; whole.len()])] {
            damaged.inspect(|bytes| std::fs::write(&path, bytes).unwrap());
            home.run(&["run", "relay", "-i", &count.to_string()]).failed(4, "storage", &format!("{name}.redb"));
            has(&home.run(&["doctor"]).stdout, &format!("FAULT  {name}"));
            assert!(std::fs::read(&path).ok().as_deref() == damaged, "it was written to");
        }
        std::fs::write(&path, whole).unwrap();
        assert_eq!(home.step(json!(["count"])), 2);
    }
}

#[test]
fn a_server_whose_generation_file_is_deleted_stops_and_misses_no_revocation() {
    let home = Home::with(&["word_count"]);
    let (token, server) = (home.token("a", "invoke"), home.serve(&[]));
    let status = |route| server.attempt(&token, route, &json!(null)).0;
    assert_eq!(status("GET skills"), 200);
    std::fs::remove_file(home.path("home/generation")).unwrap();
    home.ok(&["disable", "word_count"]);
    assert_eq!([status("GET skills"), status("GET /readyz")], [503; 2]);
    assert_eq!(home.serve(&[]).attempt(&token, "GET skills", &json!(null)).0, 200);
}

#[test]
fn a_backup_that_lacks_a_skills_file_says_so_and_an_old_version_is_mended_in_place() {
    let home = Home::new();
    for body in ["one", "two"] {
        home.ok(&["add", home.instructions("guide", "", body)]);
    }
    home.instructions("guide", "", "one");
    let first = skillbox_model::Digest::of(&std::fs::read(home.path("guide/SKILL.md")).unwrap());
    std::fs::remove_file(home.path("home/blobs").join(first.hex())).unwrap();
    home.run(&["backup", "home.zip"]).failed(4, "storage", "`guide`: version 1");
    Home::new().run(&["restore", home.path("home.zip").to_str().unwrap()]).failed(4, "storage", "`guide`: version 1");
    has(&home.run(&["doctor"]).stdout, "add --candidate");
    home.run(&["add", "--candidate", "guide"]);
    home.ok(&["backup", "mended.zip"]);
    assert_eq!(home.opened("guide")["body"], "two");
}

#[test]
fn a_changed_byte_in_a_database_is_found_by_doctor_and_is_not_backed_up() {
    let home = Home::with(&["relay"]);
    home.ok(&["config", "relay", "title=UNHARMED"]);
    let mut bytes = std::fs::read(home.path("home/registry.redb")).unwrap();
    let places: Vec<_> = (0..bytes.len()).filter(|place| bytes[*place..].starts_with(b"UNHARMED")).collect();
    for place in places {
        bytes[place] = b'X';
    }
    home.file("home/registry.redb", bytes);
    has(&home.run(&["doctor"]).stdout, "FAULT  registry");
    home.run(&["backup", "home.zip"]).failed(4, "storage", "registry.redb");
    assert!(!home.path("home.zip").exists());
}

#[test]
fn a_damaged_end_of_the_audit_log_costs_no_other_record_and_is_reported() {
    let home = Home::with(&["word_count"]);
    let log = home.path("home/audit.jsonl");
    for tail in [&b"{\"time\":\"20"[..], &[0; 4096], b"\xff\xfe\n"] {
        std::fs::write(&log, [&std::fs::read(&log).unwrap(), tail].concat()).unwrap();
        home.invoke("word_count", &json!({"text": "a"}));
    }
    assert_eq!(home.json(&["status", "word_count"])["statistics"]["total_executions"], 3);
    has(&home.ok(&["doctor"]), "1 of its lines are damaged");
}

#[test]
fn records_that_are_deleted_from_the_audit_log_are_reported_once_and_for_good() {
    let home = Home::with(&["word_count"]);
    let (log, mut mcp, input) = (home.path("home/audit.jsonl"), Mcp::start(&home), json!({"text": "a"}));
    let gaps = || {
        home.json(&["audit", "--failed"]).as_array().unwrap().iter().filter(|record| record["event"] == "gap").count()
    };
    let before = std::fs::read(&log).unwrap();
    home.invoke("word_count", &input);
    assert_eq!(gaps(), 0);

    let lost = std::fs::read(&log).unwrap().len() - before.len();
    std::fs::write(&log, before).unwrap();
    (0..5).for_each(|_| assert_eq!(mcp.invoke("word_count", &input), "1"));
    has(&home.ok(&["doctor"]), &format!("cut or edited, and lost {lost} bytes"));
    assert_eq!(gaps(), 1);

    std::fs::remove_file(&log).unwrap();
    has(&home.ok(&["doctor"]), "moved, deleted or emptied");
    std::fs::write(home.path("home/audit.length"), [0xa5; 16]).unwrap();
    assert_eq!(gaps(), 1);
}

#[test]
fn unpacked_packages_and_scripts_files_are_rebuilt_when_damaged() {
    let mut home = Home::for_python();
    // The cache is shared, so these hold a text that no other test's files do.
    let own = format!("only for {}", home.path("").display());
    let (file, bytes) = wheel("greeting", "1.0", "", &[("greeting/__init__.py", ""), ("greeting/word.txt", &own)]);
    home.file(&format!("wheels/{file}"), bytes);
    home.environment.push(("PIP_FIND_LINKS", home.path("wheels").display().to_string()));
    let body = "return open(greeting.__path__[0] + '/word.txt').read()";
    home.ok(&["add", home.file("s.py", skill("s", &json!({"dependencies": ["greeting"]}), "import greeting", body))]);
    home.file("guide/word.txt", &own);
    home.file("guide/say.py", "print(open('/skill/word.txt').read())");
    home.ok(&["add", home.instructions("guide", "", "Body")]);

    for (command, folder) in [(&["run", "s"][..], "python/packages"), (&["script", "guide", "say.py"], "skills")] {
        assert_eq!(home.ok(command), own);
        let is_own = |dir: &PathBuf| {
            ["files/word.txt", "files/greeting/word.txt"]
                .iter()
                .any(|file| std::fs::read(dir.join(file)).is_ok_and(|text| text == own.as_bytes()))
        };
        let dir = std::fs::read_dir(home.cache.join(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .find(is_own)
            .unwrap();
        let word = files_in(&dir).into_iter().find(|file| file.ends_with("word.txt")).unwrap();
        std::fs::write(&word, own.to_uppercase()).unwrap();
        assert_eq!(home.ok(command), own);
        std::fs::remove_file(&word).unwrap();
        assert_eq!(home.ok(command), own);
    }
}

#[test]
fn any_file_of_an_index_can_be_damaged_or_deleted() {
    let home = Home::new();
    home.ok(&["knowledge", "add", home.file("notes.txt", "Apples are ripe")]);
    let check = || has(&home.ok(&["knowledge", "search", "apple"]), "Apples are ripe");
    check();
    for place in 0..files_in(&home.path("home/index")).len() {
        for damage in [None, Some(&b""[..]), Some(&[0xa5; 200])] {
            let mut files = files_in(&home.path("home/index"));
            files.sort_by_key(|file| file.extension().map(ToOwned::to_owned));
            let file = &files[place % files.len()];
            damage.map_or_else(|| std::fs::remove_file(file), |bytes| std::fs::write(file, bytes)).unwrap();
            check();
        }
    }
}
