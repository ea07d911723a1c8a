//! The Rust guests, built on first use by `skillbox build`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::Home;

static BUILT: LazyLock<Vec<String>> = LazyLock::new(|| {
    // Some test runners start a process for each test.
    let lock = std::fs::File::create(Path::new(super::SCRATCH).join("guests.lock")).unwrap();
    lock.lock().unwrap();
    let build = |workspace| Home::new().ok(&["build", in_repository(workspace).to_str().unwrap()]);
    ["skills-examples", "tests/guests"].map(build).iter().flat_map(|paths| paths.lines()).map(String::from).collect()
});

pub fn path(name: &str) -> String {
    BUILT.iter().find(|path| path.ends_with(&format!("/{name}.wasm"))).unwrap().clone()
}

/// Makes sure that the WebAssembly target is installed.
pub fn prepare() {
    LazyLock::force(&BUILT);
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
