//! Which of a skill's Python files can run in the sandbox, as far as their imports show. This needs no interpreter,
//! so that adding a tree of instruction skills does not wait for one.

use std::collections::{BTreeMap, BTreeSet};

/// The public modules that work in the guest, separated by white space. A test compares them with the guest's own.
pub const STANDARD_LIBRARY: &str = include_str!("standard_library.txt");

/// Takes all of a skill's files, and returns the paths of the scripts among them.
pub fn runnable_scripts(files: &[(String, Vec<u8>)]) -> BTreeSet<&str> {
    let sources: BTreeMap<&str, _> = files
        .iter()
        .filter_map(|(path, bytes)| Some((path.strip_suffix(".py")?, String::from_utf8_lossy(bytes))))
        .collect();
    let standard: BTreeSet<&str> = STANDARD_LIBRARY.split_whitespace().collect();
    let is_runnable = |script: &&str| {
        let Some(script) = script.strip_suffix(".py").filter(|stem| !stem.ends_with("__init__")) else { return false };
        let has_packages = sources[script].lines().any(|line| line.trim_end() == "# /// script");
        let folder = &script[..script.rfind('/').map_or(0, |slash| slash + 1)];
        let (mut pending, mut seen) = (vec![script], BTreeSet::new());
        while let Some(file) = pending.pop() {
            for module in imports(&sources[file]).filter(|module| seen.insert(*module)) {
                // Scripts often put the skill's root on their path.
                let is_it = |path: &&str| {
                    [folder, ""]
                        .iter()
                        .any(|base| path.strip_prefix(base).is_some_and(|rest| rest.split('/').next() == Some(module)))
                };
                let count = pending.len();
                pending.extend(sources.keys().copied().filter(is_it));
                if pending.len() == count && !standard.contains(module) && (!has_packages || NEVER.contains(&module)) {
                    return false;
                }
            }
        }
        true
    };
    files.iter().map(|(path, _)| path.as_str()).filter(is_runnable).collect()
}

/// No package makes up for these.
const NEVER: [&str; 5] = ["subprocess", "socket", "ctypes", "multiprocessing", "tkinter"];

/// The top-level modules of the imports that always run. An indented one is often optional.
fn imports(source: &str) -> impl Iterator<Item = &str> {
    let listed = source.lines().filter_map(|line| {
        let code = line.split(['#', ';']).next()?;
        code.strip_prefix("import ").or_else(|| Some(code.strip_prefix("from ")?.split_once(" import")?.0))
    });
    // A line of prose in a docstring can start the same way.
    let is_code = |names: &&str| {
        names.split(',').all(|name| matches!(name.split_whitespace().collect::<Vec<_>>()[..], [_] | [_, "as", _]))
    };
    let names = listed.filter(is_code).flat_map(|names| names.split(','));
    names.filter_map(|name| name.trim().split(['.', ' ']).next()).filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_runnable_if_it_and_its_siblings_need_only_what_the_sandbox_has() {
        let files = [
            (
                "scripts/plain.py",
                "'''\nimport the data first\n'''\nimport os.path, json as j\nfrom . import x\ntry:\n    import yaml",
            ),
            ("scripts/declared.py", "# /// script\n# dependencies = ['pyyaml']\n# ///\nimport yaml"),
            ("scripts/uses_plain.py", "from plain import j\nimport uses_plain"),
            ("scripts/undeclared.py", "import yaml"),
            ("scripts/uses_shell.py", "from lib.shell import run"),
            ("scripts/lib/shell.py", "import subprocess"),
            ("scripts/lib/__init__.py", ""),
            ("scripts/run.sh", ""),
        ];
        let files = files.map(|(path, text)| (path.to_owned(), text.into()));
        assert_eq!(
            Vec::from_iter(runnable_scripts(&files)),
            ["scripts/declared.py", "scripts/plain.py", "scripts/uses_plain.py"]
        );
    }
}
