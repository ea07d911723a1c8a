//! Files that only their owner can read, and that appear whole or not at all.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use fs_err::os::unix::fs::OpenOptionsExt;
use skillbox_model::{Error, Result};
use tempfile::NamedTempFile;

use crate::work_dir::{PREFIX, WorkDir};

/// How often a busy process looks whether a file [is in place](is_in_place). It is as if the file had been moved that much later.
pub const LOOK_INTERVAL: Duration = Duration::from_millis(2);
const SEAL: &str = ".skillbox-seal";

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

/// Gives a finished folder its name, durably. If another process was quicker, its folder stays.
pub fn publish_dir(draft: &Path, path: &Path) -> Result<()> {
    let publish = || {
        sync_tree(draft)?;
        std::fs::rename(draft, path).or_else(|cause| if path.is_dir() { Ok(()) } else { Err(cause) })
    };
    publish().map_err(|cause| failed("create", path, &cause))
}

/// Has `fill` make the folder `path`, unless it is there just as it was made.
pub fn derive_dir(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let is_intact = || {
        std::fs::read(path.join(SEAL)).is_ok_and(|seal| fingerprint(path).is_ok_and(|now| now.to_le_bytes() == *seal))
    };
    if is_intact() {
        return Ok(());
    }
    let draft = WorkDir::beside(path)?;
    fill(draft.path())?;
    let seal = || std::fs::write(draft.path().join(SEAL), fingerprint(draft.path())?.to_le_bytes());
    seal().map_err(|cause| failed("create", path, &cause))?;
    if path.exists() && !is_intact() {
        fs_err::remove_dir_all(path)
            .or_else(|cause| if is_intact() || !path.exists() { Ok(()) } else { Err(cause) })
            .map_err(Error::storage)?;
    }
    publish_dir(draft.path(), path)
}

/// Of the names, sizes and times of the files. Their order does not matter.
fn fingerprint(dir: &Path) -> io::Result<u32> {
    std::fs::read_dir(dir)?.try_fold(0_u32, |sum, entry| {
        let (name, found, path) = entry.and_then(|entry| Ok((entry.file_name(), entry.metadata()?, entry.path())))?;
        let content = if found.is_dir() {
            (fingerprint(&path)?.into(), 0, 0)
        } else {
            (found.len(), found.mtime(), found.mtime_nsec())
        };
        Ok(if name == SEAL {
            sum
        } else {
            sum.wrapping_add(crc32fast::hash(format!("{} {content:?}", name.display()).as_bytes()))
        })
    })
}

/// Writes a file there and deletes it again, and returns how many bytes are free.
pub fn probe(dir: &Path) -> Result<u64> {
    let mut file = draft_beside(&dir.join("probe"))?;
    let written = file.write_all(&[0; 4096]).and_then(|()| file.as_file().sync_all());
    let space =
        written.and_then(|()| Ok(rustix::fs::statvfs(dir)?)).map_err(|cause| failed("write to", dir, &cause))?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}

/// One call for the whole file system is far quicker than one for each of thousands of files.
pub fn sync_tree(dir: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(std::fs::File::open(dir)?)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    Ok(())
}

/// A private temporary file that can be renamed to `path`.
pub fn draft_beside(path: &Path) -> Result<NamedTempFile> {
    create_private_dir(parent(path))?;
    NamedTempFile::with_prefix_in(PREFIX, parent(path)).map_err(Error::storage)
}

pub fn sync_parent(path: &Path) -> io::Result<()> {
    std::fs::File::open(parent(path))?.sync_all()
}

/// Options that open a file for reading, and create it privately if it is missing.
pub fn private_file() -> fs_err::OpenOptions {
    let mut options = fs_err::OpenOptions::new();
    options.read(true).create(true).mode(0o600);
    options
}

/// Whether its path still leads to it.
pub fn is_in_place(file: &fs_err::File) -> bool {
    let identity = |metadata: std::io::Result<std::fs::Metadata>| metadata.ok().map(|found| (found.dev(), found.ino()));
    identity(file.metadata()) == identity(std::fs::metadata(file.path()))
}

pub fn failed(action: &str, path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::storage(format!("cannot {action} `{}`: {cause}", path.display()))
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}
