//! The audit log as a file, which every process appends to without a lock.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use skillbox_model::{Code, Error, Result};
use skillbox_system::disk::{LOOK_INTERVAL, is_in_place};

use super::{STRETCH_BYTES, open_for_appending, write_line};

pub(super) struct LogFile {
    pub(super) path: PathBuf,
    /// A file that is in the home for as long as the home is the one that was opened.
    anchor: fs_err::File,
    /// With when it was last looked at, and how many stretches long it was then.
    open: Mutex<(fs_err::File, Instant, u64)>,
    pub(super) has_grown: AtomicBool,
}

impl LogFile {
    pub(super) fn open(path: &Path, anchor: fs_err::File) -> Result<Self> {
        let file = open_for_appending(path)?;
        let stretches = file.metadata().map_err(Error::storage)?.len() / STRETCH_BYTES;
        Ok(Self {
            path: path.to_owned(),
            anchor,
            open: Mutex::new((file, Instant::now(), stretches)),
            has_grown: false.into(),
        })
    }

    /// If the log has been moved away or deleted, a new one is begun.
    pub(super) fn append(&self, line: &[u8]) -> Result<()> {
        let (file, looked, stretches) = &mut *self.open.lock();
        if looked.elapsed() > LOOK_INTERVAL {
            if !is_in_place(file) {
                if !is_in_place(&self.anchor) {
                    return Err(Error::new(Code::Storage, "the home has been moved or replaced", "Restart skillbox."));
                }
                *file = open_for_appending(&self.path)?;
            }
            let now = file.metadata().map_or(0, |found| found.len()) / STRETCH_BYTES;
            self.has_grown.fetch_or(now > *stretches, Ordering::Relaxed);
            (*looked, *stretches) = (Instant::now(), now);
        }
        write_line(file, line)
    }

    pub(super) fn sync(&self) -> Result<()> {
        let file = self.open.lock().0.try_clone();
        file.and_then(|file| file.sync_data()).map_err(Error::storage)
    }
}
