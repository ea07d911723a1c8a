//! Named locks between processes. The system frees one when its holder dies.

use std::fs::TryLockError;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use skillbox_model::{Code, Digest, Error, Result};
use skillbox_system::disk;

use crate::postgres::{AdvisoryLock, Presence};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    Alone,
    /// Others may have a share at the same time.
    Share,
}

pub struct Locks {
    dir: PathBuf,
}

/// Held until it is dropped.
pub struct Lock {
    file: fs_err::File,
    pub(crate) everywhere: Option<AdvisoryLock>,
    pub(crate) presence: Option<Presence>,
}

impl Lock {
    /// If it lapses, this process's changes fail until it is dropped.
    pub(crate) fn insist(&self) {
        self.everywhere.iter().for_each(AdvisoryLock::insist);
    }
}

pub(crate) fn wait(name: &str, attempt: impl Fn() -> Result<Option<Lock>>) -> Result<Lock> {
    let began = Instant::now();
    while began.elapsed() < Duration::from_mins(5) {
        match attempt()? {
            Some(lock) => return Ok(lock),
            None => std::thread::sleep(Duration::from_millis(2) + began.elapsed().min(Duration::from_secs(1)) / 20),
        }
    }
    let message = format!("another process has kept `{name}` locked for five minutes");
    Err(Error::new(Code::Storage, message, "Resume or end any suspended skillbox process, then try again."))
}

impl Locks {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Takes a lock, waiting as long as an index can take to be built.
    pub fn wait_for(&self, name: &str) -> Result<Lock> {
        wait(name, || self.try_take(name))
    }

    /// The lock, or `None` if someone else has it. This never waits.
    pub fn try_take(&self, name: &str) -> Result<Option<Lock>> {
        self.attempt(name, Hold::Alone)
    }

    pub(crate) fn attempt(&self, name: &str, hold: Hold) -> Result<Option<Lock>> {
        let path = self.dir.join(&Digest::of(name.as_bytes()).hex()[..32]);
        let open = || disk::private_file().write(true).open(&path).map_err(Error::storage);
        let file = open().or_else(|_| disk::create_private_dir(&self.dir).and_then(|()| open()))?;
        match if hold == Hold::Alone { file.file().try_lock() } else { file.file().try_lock_shared() } {
            Ok(()) => Ok(Some(Lock { file, everywhere: None, presence: None })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(disk::failed("lock", &path, &cause)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just starting shares the descriptor.
        let _ = self.file.file().unlock();
    }
}
