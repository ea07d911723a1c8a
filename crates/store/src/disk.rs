//! Files that only their owner can read, and that appear whole or not at all.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use fs_err::os::unix::fs::OpenOptionsExt;
use skillbox_model::{Error, Result};
use tempfile::{NamedTempFile, TempDir};

/// Creates a directory for its owner alone. An existing one is made private only while it is
/// empty: one with other things in it is not ours to lock up, and our files are private anyway.
pub fn create_private_dir(path: &Path) -> Result<()> {
    let create = || -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        if std::fs::read_dir(path)?.next().is_none() {
            // Refused where the directory is another user's, such as a mounted volume.
            let _ = std::fs::set_permissions(path, Permissions::from_mode(0o700));
        }
        Ok(())
    };
    create().map_err(|cause| failed("create the directory", path, &cause))
}

/// A directory for its owner alone, removed when dropped. It is in `/tmp` whatever `TMPDIR` says,
/// since the path of a socket in it has to be short.
pub fn private_temp_dir(prefix: &str) -> Result<TempDir> {
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix(prefix).permissions(private).tempdir_in("/tmp").map_err(Error::storage)
}

/// Creates or replaces a file in one step, durably.
pub fn write_atomically(path: &Path, parts: &[&[u8]]) -> Result<()> {
    let mut draft = draft_beside(path)?;
    let write = || {
        parts.iter().try_for_each(|part| draft.write_all(part))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        sync_parent(path)
    };
    write().map_err(|cause| failed("write", path, &cause))
}

/// Writes a file and the folders above it, not durably. `path` must be known to stay beneath `dir`.
pub fn write_beneath(dir: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    let path = dir.join(path);
    fs_err::create_dir_all(parent(&path)).and_then(|()| fs_err::write(&path, bytes)).map_err(Error::storage)
}

/// A private folder to work in, from which things can be renamed to `path`. It is removed when dropped.
pub fn draft_dir_beside(path: &Path) -> Result<TempDir> {
    create_private_dir(parent(path))?;
    let private = Permissions::from_mode(0o700);
    tempfile::Builder::new().permissions(private).tempdir_in(parent(path)).map_err(Error::storage)
}

/// Gives a finished folder its name, durably. If another process was quicker, its folder stays.
pub fn publish_dir(draft: &Path, path: &Path) -> Result<()> {
    let publish = || {
        sync_tree(draft)?;
        std::fs::rename(draft, path).or_else(|cause| if path.is_dir() { Ok(()) } else { Err(cause) })
    };
    publish().map_err(|cause| failed("create", path, &cause))
}

/// One call for the whole file system is far quicker than one for each of thousands of files.
pub(crate) fn sync_tree(dir: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(std::fs::File::open(dir)?)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    Ok(())
}

/// A private temporary file that can be renamed to `path`.
pub(crate) fn draft_beside(path: &Path) -> Result<NamedTempFile> {
    create_private_dir(parent(path))?;
    NamedTempFile::new_in(parent(path)).map_err(Error::storage)
}

pub(crate) fn sync_parent(path: &Path) -> io::Result<()> {
    std::fs::File::open(parent(path))?.sync_all()
}

/// Options that open a file for reading, and create it privately if it is missing.
pub(crate) fn private_file() -> fs_err::OpenOptions {
    let mut options = fs_err::OpenOptions::new();
    options.read(true).create(true).mode(0o600);
    options
}

pub(crate) fn failed(action: &str, path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::storage(format!("cannot {action} `{}`: {cause}", path.display()))
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}
