//! Finding the skills in a tree of folders.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use skillbox_model::{Result, SKILL_MD};

use crate::{Shape, invalid, unreadable};

const MAX_FOLDERS: usize = 100_000;
const MAX_DEPTH: usize = 32;

/// What tools leave in a folder. It is never a part of a skill.
const LITTER: [&str; 10] = [
    ".git",
    ".hg",
    ".svn",
    "node_modules",
    "__pycache__",
    ".venv",
    ".mypy_cache",
    ".ruff_cache",
    ".DS_Store",
    "__MACOSX",
];

pub(crate) fn is_litter(name: &OsStr) -> bool {
    LITTER.iter().any(|litter| name == *litter) || crate::has_ending(name.as_ref(), "pyc")
}

pub(crate) fn is_skill_md(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_MD))
}

/// In order of name.
pub(crate) fn entries(dir: &Path) -> Result<Vec<(PathBuf, std::fs::FileType)>> {
    let read =
        |entry: std::io::Result<std::fs::DirEntry>| entry.and_then(|entry| Ok((entry.path(), entry.file_type()?)));
    let mut entries: Vec<_> = dir.read_dir().and_then(|entries| entries.map(read).collect()).map_err(unreadable)?;
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// Each SKILL.md, a skill before those inside it. A folder that several links lead to counts once.
pub(crate) fn search(root: &Path) -> Result<Vec<(PathBuf, Shape)>> {
    let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![(root.to_owned(), 0, false)]);
    while let Some((dir, depth, was_in_skill)) = pending.pop() {
        if !seen.insert(dir.canonicalize().unwrap_or_else(|_| dir.clone())) {
            continue;
        }
        if seen.len() > MAX_FOLDERS {
            return Err(invalid(
                &format!("it has more than {MAX_FOLDERS} folders"),
                "Give the folder that holds the skills.",
            ));
        }
        let too_deep = || Err(invalid(&format!("it is more than {MAX_DEPTH} folders deep"), "Add it by itself."));
        let entries = match if depth > MAX_DEPTH { too_deep() } else { entries(&dir) } {
            Ok(entries) => entries,
            Err(error) => {
                found.push((dir, Shape::Unreadable(error)));
                continue;
            }
        };
        let skill_md = entries.iter().find(|(path, kind)| is_skill_md(path) && !kind.is_dir());
        found.extend(skill_md.map(|(path, _)| (path.clone(), Shape::Folder)));
        let is_in_skill = was_in_skill || skill_md.is_some();
        for (path, kind) in entries.iter().rev().filter(|(path, _)| !path.file_name().is_some_and(is_litter)) {
            // Installers link whole skills into place. Inside a skill, a link leads to no further one.
            let is_followed = kind.is_symlink() && !is_in_skill;
            if kind.is_dir() || (is_followed && path.is_dir()) {
                pending.push((path.clone(), depth + 1, is_in_skill));
            } else if is_followed && !path.exists() && path.extension().is_none() {
                found.push((
                    path.clone(),
                    Shape::Unreadable(invalid("it is a link to nothing in the source", "Mend it, or delete it.")),
                ));
            }
        }
    }
    Ok(found)
}
