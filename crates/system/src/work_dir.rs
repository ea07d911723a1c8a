//! Private folders for work in progress, and clearing away those whose process was killed.

use std::fs::{DirEntry, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Once;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use skillbox_model::{Error, Result};
use tempfile::TempDir;

use crate::disk;

/// How the name of each work folder and draft starts.
pub(crate) const PREFIX: &str = ".skillbox-work-";
/// A folder is locked only once it exists, and a file not at all.
const GRACE: Duration = Duration::from_mins(10);

/// It is removed when dropped.
pub struct WorkDir {
    dir: TempDir,
    _lock: File,
}

impl WorkDir {
    /// In `/tmp` whatever `TMPDIR` says, since the path of a socket in it has to be short.
    pub fn temporary() -> Result<Self> {
        static SWEPT: Once = Once::new();
        SWEPT.call_once(|| sweep("/tmp".as_ref()));
        Self::inside("/tmp".as_ref())
    }

    /// One from which things can be renamed to `path`.
    pub fn beside(path: &Path) -> Result<Self> {
        disk::create_private_dir(disk::parent(path))?;
        sweep(disk::parent(path));
        Self::inside(disk::parent(path))
    }

    fn inside(parent: &Path) -> Result<Self> {
        let create = || {
            let dir = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)?;
            let lock = File::open(dir.path())?;
            lock.lock_shared().map(|()| Self { dir, _lock: lock })
        };
        create().map_err(Error::storage)
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

/// Removes from `dir` the work folders and drafts that nobody is using, as far as it can.
pub fn sweep(dir: &Path) {
    let remove = |entry: DirEntry| -> io::Result<()> {
        let found = File::from(rustix::fs::open(
            entry.path(),
            OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )?);
        let about = found.metadata()?;
        if !about.modified()?.elapsed().is_ok_and(|age| age > GRACE) {
            return Ok(());
        }
        found.try_lock()?;
        if about.is_dir() { std::fs::remove_dir_all(entry.path()) } else { std::fs::remove_file(entry.path()) }
    };
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()))
        .for_each(|entry| drop(remove(entry)));
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn only_what_is_ours_old_and_unused_is_swept() {
        let dir = tempfile::tempdir().unwrap();
        let in_use = WorkDir::beside(&dir.path().join("a")).unwrap();
        let [left, draft, new, other] =
            [".skillbox-work-left", ".skillbox-work-draft", ".skillbox-work-new", "skillbox-work"]
                .map(|name| dir.path().join(name));
        for path in [&left, &new, &other] {
            std::fs::create_dir_all(path.join("inside")).unwrap();
        }
        std::fs::write(&draft, "half").unwrap();
        for old in [&left, &draft, &other, in_use.path()] {
            File::open(old).unwrap().set_modified(SystemTime::now() - 2 * GRACE).unwrap();
        }
        WorkDir::beside(&dir.path().join("b")).unwrap();
        assert_eq!([&left, &draft, &new, &other, in_use.path()].map(Path::exists), [false, false, true, true, true]);
    }
}
