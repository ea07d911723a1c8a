//! The audit log as a file, which every process appends to without a lock.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use skillbox_model::{Code, Error, Result};
use skillbox_system::disk::{LOOK_INTERVAL, is_in_place};

use super::length::KnownLength;
use super::{STRETCH_BYTES, open_for_appending, write_line};

pub(super) struct LogFile {
    pub(super) path: PathBuf,
    /// A file that is in the home for as long as the home is the one that was opened.
    anchor: fs_err::File,
    /// With when it was last looked at, and how many stretches long it was then.
    open: Mutex<(fs_err::File, Option<Instant>, u64)>,
    length: KnownLength,
    pub(super) has_grown: AtomicBool,
}

impl LogFile {
    pub(super) fn open(path: &Path, anchor: fs_err::File) -> Result<Self> {
        let (file, length) = (open_for_appending(path)?, KnownLength::beside(path)?);
        // On a full disk it can still be read, and the next append looks again.
        let stretches = length.check(&file).unwrap_or(0) / STRETCH_BYTES;
        Ok(Self {
            path: path.to_owned(),
            anchor,
            open: Mutex::new((file, None, stretches)),
            length,
            has_grown: false.into(),
        })
    }

    /// If the log has been moved away or deleted, a new one is begun.
    pub(super) fn append(&self, line: &[u8]) -> Result<()> {
        let (file, looked, stretches) = &mut *self.open.lock();
        if looked.is_some_and(|looked| looked.elapsed() <= LOOK_INTERVAL) {
            return write_line(file, line);
        }
        if !is_in_place(file) {
            if !is_in_place(&self.anchor) {
                return Err(Error::new(Code::Storage, "the home has been moved or replaced", "Restart skillbox."));
            }
            *file = open_for_appending(&self.path)?;
        }
        let length = self.length.check(file)?;
        write_line(file, line)?;
        self.length.set(length + line.len() as u64);
        self.has_grown.fetch_or(length / STRETCH_BYTES > *stretches, Ordering::Relaxed);
        (*looked, *stretches) = (Some(Instant::now()), length / STRETCH_BYTES);
        Ok(())
    }

    pub(super) fn sync(&self) -> Result<()> {
        let file = self.open.lock().0.try_clone();
        file.and_then(|file| file.sync_data()).map_err(Error::storage)
    }
}
