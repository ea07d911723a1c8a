//! redb's file, with an end to every wait. redb itself waits for ever for a process that is suspended with a lock.

use std::io;
use std::ops::Bound;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redb::backends::FileBackend;
use redb::{BackendError, DatabaseError, StorageBackend};

/// redb passes on only the text of some errors.
pub(super) const STILL_LOCKED: &str = "it is still locked";

type Result<T> = std::result::Result<T, BackendError>;

#[derive(Debug)]
pub(super) struct PatientFile {
    file: FileBackend,
    patience: Duration,
    /// Threads queue inside redb, and those behind one that gave up must not each wait as long again.
    gave_up: Mutex<Option<Instant>>,
    /// Readers wait for the header's lock, so a sync under it is put off until the next write or the lock's release.
    holds_header: AtomicBool,
    owes_sync: AtomicBool,
}

impl PatientFile {
    pub(super) fn new(file: std::fs::File, patience: Duration) -> std::result::Result<Self, DatabaseError> {
        // redb would make a new database of it.
        if file.metadata()?.len() == 0 {
            return Err(io::Error::other("it is empty").into());
        }
        Ok(Self {
            file: FileBackend::new(file),
            patience,
            gave_up: Mutex::default(),
            holds_header: false.into(),
            owes_sync: false.into(),
        })
    }

    fn wait(&self, attempt: impl Fn() -> Result<bool>) -> Result<()> {
        let began = Instant::now();
        while !attempt()? {
            let has_just_given_up = self.gave_up.lock().is_some_and(|time| time.elapsed() < Duration::from_secs(1));
            if began.elapsed() > self.patience || has_just_given_up {
                *self.gave_up.lock() = Some(Instant::now());
                return Err(io::Error::new(io::ErrorKind::TimedOut, STILL_LOCKED).into());
            }
            std::thread::sleep(began.elapsed().min(Duration::from_micros(250)));
        }
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        if self.owes_sync.swap(false, Ordering::SeqCst) { self.file.sync_data() } else { Ok(()) }
    }
}

const HEADER: Bound<u64> = Bound::Included(0);

impl StorageBackend for PatientFile {
    fn len(&self) -> Result<u64> {
        self.file.len()
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.file.read(offset, out)
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.settle().and_then(|()| self.file.set_len(len))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.settle().and_then(|()| self.file.write(offset, data))
    }

    fn sync_data(&self) -> Result<()> {
        self.owes_sync.store(true, Ordering::SeqCst);
        if self.holds_header.load(Ordering::SeqCst) { Ok(()) } else { self.settle() }
    }

    fn close(&self) -> Result<()> {
        self.settle().and(self.file.close())
    }

    fn try_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.file.try_lock_range(start, end)
    }

    fn try_lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.file.try_lock_shared_range(start, end)
    }

    fn lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.wait(|| self.file.try_lock_range(start, end))?;
        self.holds_header.fetch_or(start == HEADER, Ordering::SeqCst);
        Ok(())
    }

    fn lock_shared_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.wait(|| self.file.try_lock_shared_range(start, end))
    }

    fn unlock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<()> {
        self.file.unlock_range(start, end)?;
        if start == HEADER && self.holds_header.swap(false, Ordering::SeqCst) { self.settle() } else { Ok(()) }
    }

    fn query_lock_range(&self, start: Bound<u64>, end: Bound<u64>) -> Result<bool> {
        self.file.query_lock_range(start, end)
    }
}
