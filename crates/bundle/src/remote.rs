//! Skills from elsewhere. They are put in a private folder, and then read as local ones are.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillbox_model::{Error, Limits, Result};
use skillbox_system::WorkDir;

use crate::location::{Location, Repository};
use crate::{Source, find, git, signature, skill_md, tree};

pub(crate) struct Fetched {
    _dir: WorkDir,
    /// What stands for the location on disk.
    path: PathBuf,
    pub(crate) location: Location,
    pub(crate) pinned: Location,
}

impl Fetched {
    /// What a path on disk is called at the location.
    pub(crate) fn rename(&self, path: &str) -> String {
        // A SKILL.md stands for its folder.
        let inside = Path::new(path).strip_prefix(&self.path).unwrap_or(Path::new(""));
        // An artifact is one skill, whose archive has a folder of its name.
        let own_folder = self.path.file_stem().filter(|_| matches!(self.location, Location::Oci(_)));
        let (origin, inside) =
            (self.location.origin(), own_folder.and_then(|name| inside.strip_prefix(name).ok()).unwrap_or(inside));
        let renamed = if inside.as_os_str().is_empty() { origin } else { origin.join(inside) };
        renamed.to_string_lossy().into_owned()
    }
}

/// One file from a server or an OCI registry.
pub struct Download {
    pub location: Location,
    /// As [`Source::pinned`].
    pub pinned: Location,
    /// Its path there, which need not have a file's ending.
    pub path: String,
    pub bytes: Vec<u8>,
    pub signature: Option<Vec<u8>>,
}

pub fn find_in_download(download: Download) -> Result<Vec<Source>> {
    let Download { location, pinned, path: written, bytes, signature } = download;
    let ending = match bytes[..] {
        [0, b'a', b's', b'm', ..] => "wasm",
        [b'P', b'K', 3, 4, ..] => "zip",
        _ if skill_md::is_one(&String::from_utf8_lossy(&bytes)) => "md",
        _ => Path::new(&written)
            .extension()
            .and_then(|ending| ending.to_str())
            .filter(|ending| KNOWN.contains(ending))
            .unwrap_or("py"),
    };
    let name = written.rsplit('/').find(|part| !tree::is_skill_md(part.as_ref())).unwrap_or_default();
    let (dir, root) = private_folder()?;
    let path = root.join(stem_of(name)).with_added_extension(ending);
    std::fs::write(&path, bytes).map_err(Error::storage)?;
    signature.map(|bytes| std::fs::write(signature::path_beside(&path), bytes)).transpose().map_err(Error::storage)?;
    sources_of(Fetched { _dir: dir, path, location, pinned })
}

/// Endings that say what a file is meant to be, so that a damaged one is reported as that.
const KNOWN: [&str; 6] = ["wasm", "zip", "skill", "md", "gz", "tgz"];

pub fn find_in_repository(repository: &Repository, limits: &Limits) -> Result<Vec<Source>> {
    let (dir, root) = private_folder()?;
    // It names a skill that has no other name.
    let files = root.join("files").join(stem_of(repository.url.rsplit(['/', ':']).next().unwrap_or_default()));
    std::fs::create_dir_all(&files).map_err(Error::storage)?;
    let commit = git::check_out(repository, &root.join("git"), &files, limits)?;
    let path = files.iter().chain(Path::new(&repository.inside)).collect();
    let location = Location::Git(repository.clone());
    sources_of(Fetched { _dir: dir, path, pinned: location.at(&commit), location })
}

fn stem_of(name: &str) -> String {
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned();
    let stem = Path::new(&name).file_stem().unwrap_or("download".as_ref());
    stem.to_string_lossy().chars().filter(|c| !c.is_control()).take(64).collect()
}

fn private_folder() -> Result<(WorkDir, PathBuf)> {
    let dir = WorkDir::temporary()?;
    let real = dir.path().canonicalize().map_err(Error::storage)?;
    Ok((dir, real))
}

fn sources_of(fetched: Fetched) -> Result<Vec<Source>> {
    let (sources, fetched) = (find(&fetched.path)?, Arc::new(fetched));
    let rename =
        |source: Source| Source { place: fetched.rename(&source.place), fetched: Some(fetched.clone()), ..source };
    Ok(sources.into_iter().map(rename).collect())
}
