//! From `skillbox new` to a running skill, outside the checkout.

use std::path::Path;

use crate::support::{Home, Output, SCRATCH, guests};

/// A new project, and a way to run cargo in it.
fn project(name: &'static str) -> (Home, impl Fn(&Home, &[&str]) -> String) {
    guests::prepare();
    let home = Home::new();
    home.ok(&["new", name]);
    (home, move |home: &Home, arguments: &[&str]| {
        Output::of(home.program("cargo").current_dir(home.path(name)).args(arguments)).succeeded()
    })
}

#[track_caller]
fn greets(home: &Home, built: &str, name: &str) {
    home.ok(&["add", Path::new(SCRATCH).join("guests").join(built).to_str().unwrap()]);
    assert_eq!(home.ok(&["run", name, "--input", r#"{"name": "world"}"#]), "Hello, world!");
}

#[test]
fn a_new_project_passes_its_own_test_and_builds_with_plain_cargo() {
    let (home, cargo) = project("plain-cargo");
    assert!(cargo(&home, &["test"]).contains("1 passed"));
    cargo(&home, &["build", "--target", "wasm32-wasip2"]);
    greets(&home, "wasm32-wasip2/debug/plain_cargo.wasm", "plain-cargo");
}

#[test]
#[ignore = "needs cargo-component, which .ci/run installs"]
fn a_new_project_builds_with_cargo_component() {
    let (home, cargo) = project("with_component");
    cargo(&home, &["component", "build", "--release"]);
    greets(&home, "wasm32-wasip1/release/with_component.wasm", "with_component");
}

#[test]
fn build_prints_the_path_of_a_checked_skill_or_says_what_is_wrong() {
    let (home, _) = project("built");
    let wasm = home.ok(&["build", "built"]);
    assert_eq!(home.json(&["check", &wasm])["input_schema"]["properties"]["name"]["description"], "Who to greet.");
    assert_eq!(home.json(&["list"]), serde_json::json!([]));

    home.file("built/src/lib.rs", "#[skillbox_sdk::skill]\nfn undescribed() -> skillbox_sdk::Result<()> { Ok(()) }");
    home.run(&["build", "built"]).failed(1, "build_failed", "give the skill a doc comment");
    home.file("built/src/lib.rs", "");
    home.run(&["build", "built"]).failed(1, "invalid_skill", "#[skill]");
    home.run(&["build", "nowhere"]).failed(1, "not_found", "skillbox new");
}

#[test]
fn new_refuses_a_bad_name_and_an_occupied_folder() {
    let home = Home::new();
    home.run(&["new", "My Skill"]).failed(1, "invalid_skill", "word_count");
    assert!(!home.path("My Skill").exists());

    std::fs::create_dir(home.path("taken")).unwrap();
    home.file("taken/Cargo.toml", "mine");
    home.run(&["new", "taken"]).failed(3, "conflict", "already exists");
    assert_eq!(std::fs::read_to_string(home.path("taken/Cargo.toml")).unwrap(), "mine");
}
