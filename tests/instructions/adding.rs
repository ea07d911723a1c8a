//! From files, folders, trees and archives, as people have them.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::python::zipped;
use crate::support::{Home, has};

fn files_of(skill: &Value) -> Vec<&str> {
    skill["resources"].as_array().unwrap().iter().map(|file| file["name"].as_str().unwrap()).collect()
}

#[test]
fn a_file_gives_the_same_skill_however_it_was_saved() {
    let clean =
        "---\nname: rotate\ndescription: Größe: prüfen --- now\n---\nOne\n\n---\n\n{{ two }} $ARGUMENTS !`id`\n";
    let windows = clean.replace('\n', "\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (file, bytes) in [
        ("SKILL.md", clean.as_bytes()),
        ("skill.md", clean.as_bytes()),
        ("SKILL.md", format!("\u{feff}{clean}").as_bytes()),
        ("SKILL.md", windows.as_bytes()),
        ("SKILL.md", &utf16),
        ("SKILL.md", clean.replace("name: rotate\n", "").as_bytes()),
        ("SKILL.md", clean.replace("Größe: prüfen", ">\n  Größe:\n  prüfen").as_bytes()),
        (
            "SKILL.md",
            clean
                .replace("name: rotate", "argument-hint: [a] [b]\nadded: 2026-03-01\nmetadata: {a: {b: c}}")
                .as_bytes(),
        ),
    ] {
        let home = Home::new();
        home.file(&format!("rotate/{file}"), bytes);
        home.ok(&["add", "rotate"]);
        let body = "One\n\n---\n\n{{ two }} $ARGUMENTS !`id`\n";
        assert_eq!(home.opened("rotate"), json!({"name": "rotate", "label": "Rotate", "body": body, "resources": []}));
        assert_eq!(home.json(&["list"])[0]["description"], "Größe: prüfen --- now");
    }
}

#[test]
fn a_name_may_be_free_text_and_a_body_empty_or_long() {
    let (home, long) = (Home::new(), "word ".repeat(60_000));
    home.file("a/SKILL.md", "---\nname: Apply Discount\ndescription: d\n---");
    home.ok(&["add", "a", home.instructions("3d_list-skills", "", &long), home.instructions("list-skills", "", "x")]);
    assert_eq!(
        home.opened("apply_discount"),
        json!({"name": "apply-discount", "label": "Apply Discount", "body": "", "resources": []})
    );
    assert_eq!(
        (&home.opened("3d-list-skills")["body"], &home.opened("list-skills")["body"]),
        (&json!(long), &json!("x"))
    );
}

#[test]
fn in_a_tree_a_bad_skill_stops_no_other_and_adding_it_again_changes_nothing() {
    let home = Home::new();
    for folder in ["tree/.claude/skills/a", "tree/b", "tree/b/inner", "tree/node_modules/x", "elsewhere/linked"] {
        home.instructions(folder, "", folder);
    }
    home.instructions("tree/twin", "name: A", "another");
    home.file("tree/bare/SKILL.md", "# No header");
    home.file("tree/latin/SKILL.md", b"---\ndescription: caf\xe9\n---\n");
    for link in ["tree/linked", "tree/linked-again"] {
        symlink("../elsewhere/linked", home.path(link)).unwrap();
    }
    symlink("..", home.path("tree/.claude/loop")).unwrap();

    let added = home.run(&["add", "tree", "--update"]);
    for words in [
        "tree/bare: it has no header",
        "tree/latin: it is not UTF-8",
        "tree/twin: its name, `a`, is also that of tree/.claude/skills/a",
        "4 added",
    ] {
        has(&added.stderr, words);
    }
    assert_ne!(added.status, 0);
    assert_eq!(home.names(), ["a", "b", "inner", "linked"]);
    assert_eq!(files_of(&home.opened("b")), ["inner/SKILL.md"]);

    let before = (home.json(&["audit"]), std::fs::read(home.path("home/generation")).unwrap());
    has(&home.run(&["add", "tree"]).stderr, "0 added, 0 updated, 4 unchanged, 3 skipped");
    assert_eq!((home.json(&["audit"]), std::fs::read(home.path("home/generation")).unwrap()), before);
}

#[test]
fn credentials_and_links_to_outside_are_left_out_and_named() {
    let home = Home::new();
    home.instructions("s", "", "body");
    let secrets = [".env", ".env.local", "keys/id_ed25519", "deploy.pem", ".git/config", "notes/credentials.json"];
    for path in secrets {
        home.file(&format!("s/{path}"), "CANARY");
    }
    home.file("s/plain-name", "-----BEGIN OPENSSH PRIVATE KEY-----\nCANARY");
    home.file("s/sa.json", json!({"key": format!("-----BEGIN PRIVATE KEY-----\n{}", "CANARY".repeat(11))}).to_string());
    home.file("s/env/pyvenv.cfg", "CANARY");
    home.file("outside/secret.txt", "CANARY");
    home.instructions("outside/other", "", "CANARY");
    home.file("s/config.yaml", "a: 1");
    let links = [
        ("../outside/secret.txt", "out.txt"),
        ("../outside", "dir"),
        (".env", "innocent.txt"),
        (".", "loop"),
        ("nowhere", "gone"),
    ];
    for (target, name) in links.into_iter().chain([("config.yaml", "alias.yaml")]) {
        symlink(target, home.path("s").join(name)).unwrap();
    }
    let added = home.run(&["add", "s"]);
    for name in [".env", "keys/id_ed25519", "deploy.pem", ".git", "plain-name", "sa.json", "env"]
        .into_iter()
        .chain(links.map(|(_, name)| name))
    {
        has(&added.stderr, &format!("left out `{name}`: "));
    }
    assert_eq!((added.status, home.names()), (0, vec!["s".to_owned()]));
    assert_eq!(files_of(&home.opened("s")), ["alias.yaml", "config.yaml"]);
    let blobs = home.path("home/blobs").read_dir().unwrap();
    assert!(
        !blobs.map(|blob| std::fs::read_to_string(blob.unwrap().path()).unwrap()).any(|text| text.contains("CANARY"))
    );
}

#[test]
fn a_linked_skill_md_stands_for_its_own_folder_and_for_no_other_file() {
    let home = Home::new();
    home.instructions("store/real", "", "body");
    home.file("store/real/guide.md", "g");
    home.file("private.md", "---\ndescription: d\n---\nCANARY");
    for (folder, target) in [("linked", "../store/real/SKILL.md"), ("sly", "../private.md")] {
        std::fs::create_dir(home.path(folder)).unwrap();
        symlink(target, home.path(folder).join("SKILL.md")).unwrap();
    }
    home.ok(&["add", "linked"]);
    assert_eq!(files_of(&home.opened("real")), ["guide.md"]);
    home.run(&["add", "sly"]).failed(1, "invalid_skill", "link to a file outside");
}

#[test]
fn a_skill_md_in_a_folder_of_other_things_takes_only_what_it_names() {
    let home = Home::new();
    home.instructions("Downloads", "name: s", "See guide.md.");
    for path in ["guide.md", "taxes.pdf", "photos/me.png", "scripts/run.py"] {
        home.file(&format!("Downloads/{path}"), "x");
    }
    has(&home.run(&["add", "Downloads/SKILL.md"]).stderr, "left out 2 other entries");
    assert_eq!(files_of(&home.opened("s")), ["guide.md", "scripts/run.py"]);
}

#[test]
fn an_archive_is_read_as_a_tree_and_an_export_adds_back_to_the_same_version() {
    let (home, text) = (Home::new(), "---\ndescription: d\n---\nbody");
    home.file("Rooted One.skill", zipped(&[("SKILL.md", text), ("references\\a.md", "a"), (".env", "x")]));
    home.file(
        "many.zip",
        zipped(&[("./x/b/SKILL.md", text), ("x/c/SKILL.md", text), ("__MACOSX/x/b/SKILL.md", "junk")]),
    );
    home.ok(&["add", "Rooted One.skill", "many.zip"]);
    has(&home.run(&["add", "many.zip"]).stderr, "2 unchanged");
    assert_eq!(home.names(), ["b", "c", "rooted-one"]);
    assert_eq!(files_of(&home.opened("rooted-one")), ["references/a.md"]);

    home.ok(&["export", "rooted-one", "-o", "copy.zip"]);
    assert_eq!(home.json(&["check", "copy.zip"])["digest"], home.json(&["status", "rooted-one"])["digest"]);
}

#[test]
fn a_bad_archive_or_an_oversized_skill_is_refused_whole() {
    let (home, skill) = (Home::new(), ("s/SKILL.md", "---\ndescription: d\n---\n"));
    let good = zipped(&[skill]);
    // No writer makes this, so a name is changed afterwards.
    let mut twice = zipped(&[skill, ("s/SKILL.mX", skill.1)]);
    while let Some(place) = twice.windows(3).position(|part| part == b".mX") {
        twice[place + 2] = b'd';
    }
    for (bytes, words) in [
        (zipped(&[skill, ("../escaped", "x")]), "not a plain path"),
        (zipped(&[skill, ("/absolute", "x")]), "not a plain path"),
        (zipped(&[skill, ("s/a", "x"), ("s/A", "y")]), "clash"),
        (zipped(&[skill, ("s/\u{e9}", "x"), ("s/e\u{301}", "y")]), "clash"),
        (twice, "having the same name"),
        (zipped(&[("readme.txt", "x")]), "no SKILL.md"),
        (good[..good.len() / 2].to_vec(), "damaged"),
    ] {
        home.run(&["add", home.file("bad.zip", bytes)]).failed(1, "invalid_skill", words);
    }
    home.instructions("big", "", "");
    std::fs::File::create(home.path("big/data")).unwrap().set_len(65 << 20).unwrap();
    home.run(&["add", "big"]).failed(1, "invalid_skill", "64 MiB");
    assert!(home.names().is_empty());
}

#[test]
fn a_collection_is_scoped_disabled_and_removed_together_even_once_its_folder_is_gone() {
    let home = Home::new();
    for folder in ["pack/a", "pack/b", "pack2/c", "store/d"] {
        home.instructions(folder, "", "");
    }
    symlink("../store/d", home.path("pack/d")).unwrap();
    home.ok(&["add", "pack", "pack2"]);
    home.ok(&["scope", "--from", "pack", "ann"]);
    home.ok(&["disable", "--from", "./pack/"]);
    let states: Vec<_> = home
        .json(&["list"])
        .as_array()
        .unwrap()
        .iter()
        .map(|skill| json!([skill["agents"], skill["enabled"]]))
        .collect();
    assert_eq!(json!(states), json!([[["ann"], false], [["ann"], false], [[], true], [["ann"], false]]));
    home.instructions("pack/later", "", "");
    home.instructions("pack/own", "agents: bob", "");
    home.ok(&["add", "pack"]);
    assert_eq!(
        json!(["later", "own"].map(|name| home.json(&["status", name])["agents"].clone())),
        json!([["ann"], ["bob"]])
    );
    std::fs::remove_dir_all(home.path("pack")).unwrap();
    home.ok(&["remove", "--from", "pack"]);
    assert_eq!(home.names(), ["c"]);
    home.run(&["remove", "--from", "pack"]).failed(1, "not_found", "no skill was added from");
}

#[test]
fn the_header_sets_the_fields_and_an_admins_choices_outlast_a_new_version() {
    let home = Home::new();
    let header = "label: Mine\nwhen_to_use: Always\nsequence: 3\nagents: [ann]\nactive: false\ncolour: red";
    has(&home.run(&["add", home.instructions("s", header, "one")]).stderr, "only for: ann");
    let fields = || {
        json!(
            ["label", "use_when", "sequence", "agents", "enabled", "requires_user_approval"]
                .map(|key| home.json(&["status", "s"])[key].clone())
        )
    };
    assert_eq!(
        (fields(), &home.json(&["status", "s"])["header"]["colour"]),
        (json!(["Mine", "Always", 3, ["ann"], false, false]), &json!("red"))
    );

    home.ok(&["set", "s", "label=Theirs", "sequence=-1", "approval=true"]);
    home.ok(&["scope", "s", "--all"]);
    home.ok(&["enable", "s"]);
    home.ok(&["add", home.instructions("s", &header.replace("Always", "Never"), "two")]);
    assert_eq!(fields(), json!(["Theirs", "Never", -1, [], true, true]));
    home.ok(&["set", "s", "label="]);
    assert_eq!(fields()[0], "Mine");
    home.run(&["set", "s", "approval=maybe"]).failed(1, "invalid_config", "true or false");
}

#[test]
fn a_new_instruction_skill_can_be_tried_before_it_is_added() {
    let home = Home::new();
    home.ok(&["new", "steps", "--lang", "instructions"]);
    has(&home.ok(&["run", "steps/SKILL.md"]), "# Steps");
    assert!(home.names().is_empty());
}
