//! Reading one skill's folder, without what must not leave the machine.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;
use skillbox_model::text::one_line;
use skillbox_model::{Denylist, Kind, Result, SKILL_MD, SkillName};

use crate::signature::is_a_folders;
use crate::tree::{entries, is_litter, is_skill_md};
use crate::{Bundle, check_paths, check_totals, invalid, read_file, read_text, skill_md, unreadable};

pub(crate) static CREDENTIALS: LazyLock<Denylist> = LazyLock::new(Denylist::for_bundles);

/// The standard's folders, which are a skill's wherever its SKILL.md is.
const USUAL: [&str; 3] = ["scripts", "references", "assets"];

struct Reading {
    root: PathBuf,
    /// Each file's path in the skill, and where it really is.
    files: Vec<(String, PathBuf)>,
    /// Folders count too, since links can multiply them.
    entries: usize,
    bytes: u64,
    left_out: Vec<String>,
}

/// The real folder of the skill whose SKILL.md this is.
pub(crate) fn root_of(path: &Path) -> Result<PathBuf> {
    let real = path.canonicalize().map_err(unreadable)?;
    let beside =
        std::path::absolute(path).and_then(|path| path.with_file_name("").canonicalize()).map_err(unreadable)?;
    // A link to another folder's SKILL.md stands for that skill.
    match real.parent() {
        Some(parent) if is_skill_md(&real) && !real.starts_with(&beside) => Ok(parent.to_owned()),
        _ if real.strip_prefix(&beside).is_ok_and(|inside| !CREDENTIALS.has(inside)) => Ok(beside),
        _ => Err(invalid("its SKILL.md is a link to a file outside the skill", "Put the file itself there.")),
    }
}

/// With `may_be_foreign`, a folder that is not named after the skill gives only what the skill's text names.
pub(crate) fn read(path: &Path, may_be_foreign: bool) -> Result<Bundle> {
    let root = root_of(path)?;
    let bundle = read_text(Kind::Instructions, path)?;
    let folder = root.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let text = String::from_utf8_lossy(&bundle.code);
    let is_own = !may_be_foreign || is_named_after(&text, &folder)?;

    let mut reading = Reading { root: root.clone(), files: Vec::new(), entries: 0, bytes: 0, left_out: Vec::new() };
    let mut foreign = 0;
    for (path, _) in entries(&root)?.into_iter().filter(|(path, _)| !is_skill_md(path) && !is_a_folders(path)) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mention = if path.is_dir() { format!("{name}/") } else { name.clone() };
        if is_own || USUAL.contains(&name.as_str()) || (mention.contains(['.', '/']) && text.contains(&mention)) {
            reading.take(&path, name)?;
        } else {
            foreign += 1;
        }
    }
    if foreign > 0 {
        let why = "the folder is not named after the skill, whose text does not name them; add the folder to take them";
        reading.left_out.push(format!("{foreign} other entries of `{folder}`: {why}"));
    }

    let Reading { files: found, mut left_out, .. } = reading;
    check_paths(found.iter().map(|(path, _)| path.as_str()).chain([SKILL_MD]))?;
    let mut files = Vec::new();
    for (name, path) in found {
        let bytes = read_file(&path).map_err(|error| error.about(&name))?;
        if has_private_key(&bytes) {
            left_out.push(format!("`{name}`: it holds a private key"));
        } else {
            files.push((name, bytes));
        }
    }
    files.sort();
    Ok(Bundle { files, folder, left_out, ..bundle })
}

fn is_named_after(text: &str, folder: &str) -> Result<bool> {
    let name = skill_md::parse(text, folder)?.definition.name;
    Ok(SkillName::slug_of(folder).is_ok_and(|slug| slug.key() == name.key()))
}

/// By itself or inside other text, such as JSON. An example that shows only a key's first line is none.
pub(crate) fn has_private_key(bytes: &[u8]) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        let start = "-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----";
        Regex::new(&format!(r"(?-u)\A\s*{start}|{start}(\s|\\[rn])*[A-Za-z0-9+/]{{60}}")).expect("the pattern is valid")
    });
    KEY.is_match(bytes)
}

impl Reading {
    fn take(&mut self, path: &Path, name: String) -> Result<()> {
        match self.real_place(path, &name) {
            _ if is_a_folders(path) => {}
            Err(why) => self.left_out.push(format!("`{}`: {why}", one_line(&name))),
            Ok(real) if real.is_dir() => {
                self.entries += 1;
                check_totals(self.entries / 2, 0)?;
                for (inner, _) in entries(&real).map_err(|error| error.about(&name))? {
                    self.take(&inner, format!("{name}/{}", inner.file_name().unwrap_or_default().to_string_lossy()))?;
                }
            }
            Ok(real) => {
                self.bytes += real.metadata().map_err(unreadable)?.len();
                self.files.push((name, real));
                check_totals(self.files.len(), self.bytes)?;
            }
        }
        Ok(())
    }

    /// Or why it is left out.
    fn real_place(&self, path: &Path, name: &str) -> Result<PathBuf, &'static str> {
        let real = path.canonicalize().map_err(|_| "it is a link to nothing in the source")?;
        let inside = real.strip_prefix(&self.root).map_err(|_| "it is a link to outside the skill")?;
        if inside.iter().chain(path.file_name()).any(is_litter) || real.join("pyvenv.cfg").exists() {
            Err("it is a tool's, and no part of a skill")
        } else if CREDENTIALS.has(inside) || CREDENTIALS.has(name.as_ref()) {
            Err("it may hold credentials")
        } else if real != path && (path.starts_with(&real) || name.matches('/').count() > 32) {
            Err("it is a link that leads in a circle")
        } else if !real.is_dir() && !real.is_file() {
            Err("it is neither a file nor a folder")
        } else if check_paths([name]).is_err() {
            Err("its name has a character that is not allowed")
        } else {
            Ok(real)
        }
    }
}
