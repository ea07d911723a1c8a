//! Named locks between processes. The system frees one when its holder dies.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use skillbox_model::{Digest, Error, Result};
use skillbox_system::disk;

type Take = fn(&File) -> Result<(), TryLockError>;

pub struct Locks {
    dir: PathBuf,
}

/// Held until it is dropped.
pub struct Lock(fs_err::File);

impl Locks {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Takes a lock, waiting as long as an index can take to be built.
    pub fn wait_for(&self, name: &str) -> Result<Lock> {
        self.wait(name, File::try_lock)
    }

    /// As [`Locks::wait_for`], but others may have a share at the same time.
    pub(crate) fn wait_for_a_share(&self, name: &str) -> Result<Lock> {
        self.wait(name, File::try_lock_shared)
    }

    /// The lock, or `None` if someone else has it. This never waits.
    pub fn try_take(&self, name: &str) -> Result<Option<Lock>> {
        self.attempt(name, File::try_lock)
    }

    fn wait(&self, name: &str, take: Take) -> Result<Lock> {
        let deadline = Instant::now() + Duration::from_mins(5);
        while Instant::now() < deadline {
            match self.attempt(name, take)? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(Duration::from_millis(2)),
            }
        }
        Err(Error::storage(format!("another process has kept `{name}` locked for five minutes")))
    }

    fn attempt(&self, name: &str, take: Take) -> Result<Option<Lock>> {
        let path = self.dir.join(&Digest::of(name.as_bytes()).hex()[..32]);
        let open = || disk::private_file().write(true).open(&path).map_err(Error::storage);
        let file = open().or_else(|_| disk::create_private_dir(&self.dir).and_then(|()| open()))?;
        match take(file.file()) {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(disk::failed("lock", &path, &cause)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just starting shares the descriptor.
        let _ = self.0.file().unlock();
    }
}
