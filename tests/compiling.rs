//! Compiling is capped, and compiled files are never trusted blindly.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::wat_skill::WatSkill;
use crate::support::{Home, Mcp, guests};

fn files_in(dir: &Path) -> Vec<PathBuf> {
    dir.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A home with the skill `echo`, and its compiled file.
fn home_with_compiled_file() -> (Home, PathBuf) {
    let home = Home::with_own_cache();
    home.ok(&["add", home.file("echo.wasm", WatSkill::default().wasm())]);
    let compiled = files_in(&files_in(&home.cache)[0]).remove(0);
    (home, compiled)
}

/// Checks that the next run works and replaces the compiled file, and that the one after keeps it.
#[track_caller]
fn is_rebuilt(home: &Home, compiled: &Path) {
    // While it is open, its inode cannot be given to the new file.
    let old = fs::File::open(compiled).unwrap();
    let inodes = [(); 2].map(|()| {
        let outcome = home.invoke("echo", &json!({}));
        assert!(outcome["output"] == "{}" && outcome["usage"]["fuel"] != 0, "{outcome}");
        compiled.metadata().unwrap().ino()
    });
    assert!(inodes[0] != old.metadata().unwrap().ino() && inodes[0] == inodes[1]);
}

#[test]
fn a_skill_is_compiled_when_it_is_added_and_not_again() {
    let (home, compiled) = home_with_compiled_file();
    let inode = compiled.metadata().unwrap().ino();
    home.ok(&["limits", "compile_memory=1"]);
    assert_eq!(home.ok(&["run", "echo"]), "{}");
    assert_eq!(compiled.metadata().unwrap().ino(), inode);
}

#[test]
fn a_damaged_or_foreign_compiled_file_is_rebuilt_and_never_run() {
    let (home, compiled) = home_with_compiled_file();
    let sound = fs::read(&compiled).unwrap();
    home.ok(&["check", home.file("trap.wasm", WatSkill { in_execute: "unreachable", ..WatSkill::default() }.wasm())]);
    let foreign = files_in(compiled.parent().unwrap()).into_iter().find(|file| *file != compiled).unwrap();

    let flipped = |at: usize| [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat();
    for damaged in [
        flipped(4100),
        flipped(sound.len() - 1),
        sound[..sound.len() / 2].to_vec(),
        Vec::new(),
        fs::read(foreign).unwrap(),
    ] {
        fs::write(&compiled, damaged).unwrap();
        is_rebuilt(&home, &compiled);
    }

    fs::set_permissions(&compiled, fs::Permissions::from_mode(0o666)).unwrap();
    is_rebuilt(&home, &compiled);

    fs::remove_dir_all(&home.cache).unwrap();
    assert_eq!(Mcp::start(&home).invoke("echo", &json!({})), "{}");
    assert!(compiled.exists());
}

#[test]
fn an_intact_file_from_a_differently_configured_engine_is_rebuilt() {
    let (home, compiled) = home_with_compiled_file();
    let wasm = WatSkill::default().wasm();
    let unmetered = wasmtime::Engine::default().precompile_component(&wasm).unwrap();
    let checksum = crc32fast::hash(&[skillbox_model::Digest::of(&wasm).as_bytes(), &unmetered[..]].concat());
    fs::write(&compiled, [&unmetered[..], &checksum.to_le_bytes()].concat()).unwrap();
    is_rebuilt(&home, &compiled);
}

#[test]
fn damage_to_a_file_that_a_server_has_loaded_does_not_reach_it() {
    let (home, compiled) = home_with_compiled_file();
    let mut mcp = Mcp::start(&home);
    assert_eq!(mcp.invoke("echo", &json!({})), "{}");
    fs::write(&compiled, vec![0xcc; fs::read(&compiled).unwrap().len()]).unwrap();
    assert_eq!(mcp.invoke("echo", &json!({})), "{}");
}

#[test]
fn damaged_code_is_reported_and_mended_by_adding_it_again() {
    let (home, compiled) = home_with_compiled_file();
    fs::remove_file(compiled).unwrap();
    fs::write(&files_in(&home.path("home/blobs"))[0], "damaged").unwrap();
    home.run(&["run", "echo"]).failed(4, "storage", "adding the same file again");
    home.ok(&["add", "echo.wasm"]);
    fs::remove_dir_all(&home.cache).unwrap();
    assert_eq!(home.ok(&["run", "echo"]), "{}");
}

#[test]
fn compiling_is_stopped_at_its_time_and_memory_caps() {
    let (home, unruly) = (Home::with_own_cache(), guests::path("unruly"));
    home.ok(&["limits", "compile_timeout=5ms"]);
    home.run(&["add", &unruly]).failed(1, "invalid_skill", "`compile_timeout` limit of 5ms");
    if cfg!(target_os = "linux") {
        let huge = format!(
            "(component (core module (func (local i32) {})))",
            "(local.set 0 (i32.div_u (local.get 0) (local.get 0)))".repeat(400_000)
        );
        home.ok(&["limits", "compile_timeout=default", "compile_memory=192MiB"]);
        home.ok(&["check", home.file("small.wasm", WatSkill::default().wasm())]);
        home.run(&["add", home.file("huge.wasm", wat::parse_str(huge).unwrap())]).failed(
            1,
            "invalid_skill",
            "`compile_memory` limit of 192MiB",
        );
    }
    assert_eq!(home.json(&["list"]), json!([]));
}
