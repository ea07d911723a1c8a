//! Turns a path, a download or a repository into skills' files, and a skill's files into an archive.

mod archive;
mod folder;
mod git;
mod location;
mod remote;
pub mod signature;
pub mod skill_md;
mod tree;

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillbox_model::{Code, Error, Kind, Result, text};
use unicode_normalization::UnicodeNormalization;

pub use archive::{MAX_BYTES as MAX_SOURCE_BYTES, pack};
pub use git::tags_of;
pub use location::{Artifact, Location, Repository};
pub use remote::{Download, find_in_download, find_in_repository};

const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 2000;
const SOURCES: &str = "Give a `.py` or `.wasm` file, a SKILL.md, a folder of skills, or a `.zip` or `.skill` archive.";

/// A skill's files, read but not yet understood.
#[derive(Debug)]
pub struct Bundle {
    pub kind: Kind,
    /// The component, the Python source or the SKILL.md. Text is in UTF-8, with plain line ends.
    pub code: Vec<u8>,
    /// The other files, in order of path.
    pub files: Vec<(String, Vec<u8>)>,
    /// The name to use if a SKILL.md gives none.
    pub folder: String,
    /// Where it came from. Adding from the same origin again makes a new version.
    pub origin: String,
    /// The path or URL that it was found under.
    pub collection: String,
    /// Where exactly this version came from, if the origin does not say: a commit, a manifest, or the console.
    pub source: Option<String>,
    /// What was left out, and why.
    pub left_out: Vec<String>,
    /// The one that lay beside it, unchecked.
    pub signature: Option<String>,
}

/// A skill that has been found, and not yet read.
pub struct Source {
    /// What to call it in a message.
    pub place: String,
    path: PathBuf,
    shape: Shape,
    collection: String,
    unpacked: Option<Arc<archive::Unpacked>>,
    fetched: Option<Arc<remote::Fetched>>,
    takes_signature: bool,
}

enum Shape {
    File,
    /// The path is that of its SKILL.md.
    Folder,
    /// A SKILL.md that was named by itself, so that its folder may be about something else.
    FolderIfItsOwn,
    /// A part of a tree that could not be searched.
    Unreadable(Error),
}

/// Every skill at a path or beneath it, in order of path. Fails with `not_found` if there is no such path, and with
/// `invalid_skill` if it holds no skill.
pub fn find(path: &Path) -> Result<Vec<Source>> {
    let (metadata, real) = (std::fs::metadata(path).map_err(unreadable)?, path.canonicalize().map_err(unreadable)?);
    let collection = real.to_string_lossy().into_owned();
    let is_archive = metadata.is_file() && (has_ending(path, "zip") || has_ending(path, "skill"));
    let unpacked = is_archive.then(|| archive::unpack(&real).map(Arc::new)).transpose()?;
    let source = |(found, shape): (PathBuf, Shape)| {
        let shown = if matches!(shape, Shape::Folder) { found.parent().unwrap_or(&found) } else { &found };
        let place = unpacked.as_ref().map_or_else(|| shown.to_owned(), |unpacked| unpacked.rename(shown, path));
        Source {
            place: place.display().to_string(),
            path: found,
            shape,
            collection: collection.clone(),
            unpacked: unpacked.clone(),
            fetched: None,
            takes_signature: true,
        }
    };
    if !metadata.is_dir() && !is_archive {
        return Ok(vec![source((
            path.into(),
            if tree::is_skill_md(path) { Shape::FolderIfItsOwn } else { Shape::File },
        ))]);
    }
    let mut found = tree::search(unpacked.as_ref().map_or(path, |unpacked| &unpacked.root))?;
    // This is how `skillbox new` lays a Python skill out.
    let python = path.join(real.file_name().unwrap_or_default()).with_added_extension("py");
    found.extend((found.is_empty() && python.is_file()).then_some((python, Shape::File)));
    match found.len() {
        0 if path.join("Cargo.toml").exists() => Err(not_built()),
        0 => Err(invalid("there is no SKILL.md in it", SOURCES)),
        _ => Ok(found.into_iter().map(source).collect()),
    }
}

impl Source {
    /// Whether these are one skill: the first, and others inside it.
    pub fn are_one(sources: &[Self]) -> bool {
        sources.iter().all(|source| Path::new(&source.place).starts_with(&sources[0].place))
    }

    /// That of its bundle, even if the skill cannot be read.
    pub fn origin(&self) -> String {
        let real = || self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let root = match self.shape {
            Shape::Folder | Shape::FolderIfItsOwn => folder::root_of(&self.path).unwrap_or_else(|_| real()),
            _ => real(),
        };
        let root = self
            .unpacked
            .as_ref()
            .map_or_else(|| root.clone(), |unpacked| unpacked.rename(&root, self.collection.as_ref()));
        let root = root.to_string_lossy();
        self.fetched.as_ref().map_or_else(|| root.to_string(), |fetched| fetched.rename(&root))
    }

    /// Where the same files can be had again, whatever a branch or a tag stands for by then.
    pub fn pinned(&self) -> Option<&Location> {
        self.fetched.as_ref().map(|fetched| &fetched.pinned)
    }

    /// Where its signature belongs, unless it is in an archive or on another machine.
    pub fn signature_path(&self) -> Option<PathBuf> {
        (self.unpacked.is_none() && self.fetched.is_none()).then(|| self.beside())
    }

    fn beside(&self) -> PathBuf {
        signature::path_beside(&self.path.canonicalize().unwrap_or_else(|_| self.path.clone()))
    }

    /// The same skill, as if no signature lay beside it.
    pub fn unsigned(self) -> Self {
        Self { takes_signature: false, ..self }
    }

    pub fn read(&self) -> Result<Bundle> {
        let bundle = match &self.shape {
            Shape::File => read_alone(&self.path)?,
            Shape::Folder => folder::read(&self.path, false)?,
            Shape::FolderIfItsOwn => folder::read(&self.path, true)?,
            Shape::Unreadable(error) => return Err(error.clone()),
        };
        let collection =
            self.fetched.as_ref().map_or_else(|| self.collection.clone(), |fetched| fetched.location.written());
        let signature = if self.takes_signature { signature::read(&self.beside())? } else { None };
        let source = self.pinned().filter(|pinned| !matches!(pinned, Location::Download(_))).map(Location::written);
        Ok(Bundle { origin: self.origin(), collection, source, signature, ..bundle })
    }
}

impl Bundle {
    /// Python and Markdown read every kind of line end as one. So must a digest, and whoever reviews a diff.
    pub fn of_text(kind: Kind, text: &str) -> Self {
        Self::of(kind, text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").into_bytes())
    }

    /// The same from a file's bytes.
    pub fn of_bytes(kind: Kind, bytes: Vec<u8>) -> Result<Self> {
        check_totals(1, bytes.len() as u64)?;
        if kind == Kind::Component {
            return Ok(Self::of(kind, bytes));
        }
        Ok(Self::of_text(
            kind,
            &text::decode(&bytes).ok_or_else(|| invalid("it is not UTF-8 text", "Save it as UTF-8."))?,
        ))
    }

    fn of(kind: Kind, code: Vec<u8>) -> Self {
        let [folder, origin, collection] = [const { String::new() }; 3];
        Self {
            kind,
            code,
            files: Vec::new(),
            folder,
            origin,
            collection,
            source: None,
            left_out: Vec::new(),
            signature: None,
        }
    }

    /// Checks files that did not come from a folder against the rules for those that do.
    pub fn with_files(self, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Result<Self> {
        let mut files: Vec<_> = files.into_iter().collect();
        files.sort();
        check_paths(files.iter().map(|(path, _)| path.as_str()).chain([skillbox_model::SKILL_MD]))?;
        check_totals(files.len(), files.iter().map(|(_, bytes)| bytes.len() as u64).sum())?;
        let is_secret = |(path, bytes): &&(String, Vec<u8>)| {
            folder::CREDENTIALS.has(path.as_ref()) || folder::has_private_key(bytes)
        };
        if let Some((path, _)) = files.iter().find(is_secret) {
            return Err(invalid(
                &format!("`{path}` may hold credentials"),
                "Leave it out, or if it holds none, rename it.",
            ));
        }
        Ok(Self { files, ..self })
    }
}

/// Whether these can be the files of one folder on any system: none leads out of it, and no two clash.
pub fn check_paths<'a>(paths: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = std::collections::BTreeMap::new();
    for path in paths {
        let is_plain = |part: &str| !matches!(part, "" | "." | "..") && part.len() <= 255;
        if path.len() > 1024 || !path.split('/').all(is_plain) || path.contains(|c| c == '\\' || text::is_control(c)) {
            let problem = format!("`{}` is not a plain path inside a folder", text::excerpt(path, 100));
            return Err(invalid(&problem, "Use a name like `references/guide.md`."));
        }
        // With its slash, a file sorts just before whatever would be inside it.
        if let Some(other) = seen.insert(path.nfc().collect::<String>().to_lowercase() + "/", path) {
            return Err(invalid(
                &format!("`{other}` and `{path}` clash"),
                "Rename one: some systems ignore letter case, or how an accent is encoded.",
            ));
        }
    }
    match seen.iter().zip(seen.iter().skip(1)).find(|((outer, _), (inner, _))| inner.starts_with(*outer)) {
        Some(((_, outer), (_, inner))) => Err(invalid(&format!("`{outer}` and `{inner}` clash"), "Rename one.")),
        None => Ok(()),
    }
}

fn check_totals(files: usize, bytes: u64) -> Result<()> {
    if files > MAX_FILES || bytes > MAX_BYTES {
        let problem =
            format!("it has more than the {MAX_FILES} files or {} MiB that a skill may have", MAX_BYTES >> 20);
        return Err(invalid(&problem, "Move what the skill does not need out of its folder."));
    }
    Ok(())
}

fn read_alone(path: &Path) -> Result<Bundle> {
    // Building runs a project's own scripts outside the sandbox, so it is never done unasked.
    if has_ending(path, "rs") || has_ending(path, "toml") {
        return Err(not_built());
    }
    if ["tar", "tgz", "gz", "xz", "bz2", "zst", "7z", "rar"].iter().any(|ending| has_ending(path, ending)) {
        return Err(invalid("only `.zip` and `.skill` archives are read", "Unpack it, and add the folder."));
    }
    let bundle = if has_ending(path, "py") {
        read_text(Kind::Python, path)?
    } else if has_ending(path, "md") {
        read_text(Kind::Instructions, path)?
    } else {
        Bundle::of(Kind::Component, read_file(path)?)
    };
    Ok(Bundle { folder: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), ..bundle })
}

fn read_text(kind: Kind, path: &Path) -> Result<Bundle> {
    Bundle::of_bytes(kind, read_file(path)?)
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let metadata = std::fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(invalid("this is not a file", SOURCES));
    }
    if metadata.len() > MAX_BYTES {
        let problem = format!("the file is larger than the {} MiB that a skill may be", MAX_BYTES >> 20);
        return Err(invalid(&problem, "If it is a component, build it in release mode, without debug information."));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)).map_err(unreadable)?;
    Ok(bytes)
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case(ending))
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn unreadable(cause: std::io::Error) -> Error {
    let code = if cause.kind() == ErrorKind::NotFound { Code::NotFound } else { Code::InvalidSkill };
    Error::new(code, format!("cannot read it: {cause}"), SOURCES)
}

fn not_built() -> Error {
    let hint = "Run `skillbox build` on the project's folder, then use the `.wasm` file that it prints.";
    invalid("this is source code, not a built skill", hint)
}

fn invalid(problem: &str, hint: &str) -> Error {
    Error::new(Code::InvalidSkill, problem, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(path: &Path) -> Result<Bundle> {
        find(path)?.remove(0).read()
    }

    #[test]
    fn two_spellings_of_a_path_are_one_origin() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("sub")).unwrap();
        std::fs::write(dir.path().join("a.wasm"), b"code").unwrap();
        let origin = |path| read(&dir.path().join(path)).unwrap().origin;
        assert_eq!(origin("a.wasm"), origin("sub/../a.wasm"));
    }

    #[test]
    fn paths_that_lead_out_or_clash_are_refused() {
        assert_eq!(check_paths(["a/b", "a.md", "a-b", ".hidden"]), Ok(()));
        for paths in [&["../a"][..], &["/a"], &["a//b"], &["a\\b"], &["a\nb"], &["a", "A"], &["a", "a.md", "A/b"]] {
            assert!(check_paths(paths.iter().copied()).is_err(), "{paths:?}");
        }
    }

    #[test]
    fn a_device_or_an_oversized_file_is_refused_unread() {
        assert!(read(Path::new("/dev/zero")).unwrap_err().message.contains("not a file"));
        let huge = tempfile::NamedTempFile::new().unwrap();
        huge.as_file().set_len(MAX_BYTES + 1).unwrap();
        assert!(read(huge.path()).unwrap_err().message.contains("64 MiB"));
    }
}
