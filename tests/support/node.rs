//! The scripts in `tests/clients` that run on Node, with their packages.

use std::path::Path;
use std::process::Command;

use super::guests::in_repository;
use super::python::once;
use super::{Home, Output, program, skip};

/// There is none if Node is missing, or older than `version`.
pub fn script(home: &Home, name: &str, version: u32) -> Option<Command> {
    let (npm, node) = (program("npm")?, program("node")?);
    let found = Output::of(home.program(&node).args(["-p", "parseInt(process.versions.node)"])).succeeded();
    if found.parse::<u32>().unwrap() < version {
        skip(&format!("it needs Node {version}"));
        return None;
    }
    let files = std::fs::read_dir(in_repository("tests/clients")).unwrap().map(|entry| entry.unwrap().path());
    let mut sources: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|end| end == "mjs" || end == "json")).collect();
    sources.sort();
    let install = |dir: &Path| {
        std::fs::create_dir_all(dir).unwrap();
        for source in &sources {
            std::fs::copy(source, dir.join(source.file_name().unwrap())).unwrap();
        }
        Output::of(home.program(&npm).args(["ci", "--ignore-scripts", "--no-audit"]).current_dir(dir)).succeeded();
    };
    let mut command = home.program(node);
    command.arg(once("node", &sources, install).join(name));
    Some(command)
}
