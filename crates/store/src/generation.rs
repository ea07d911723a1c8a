//! The registry's generation: a number that every change moves, and a cheap way to watch it.
//!
//! Opening a snapshot is too slow for every call. With files, a writer also puts the next generation in a small one,
//! *before* it commits. Whoever reads there the generation that they already hold has missed no commit. Any other value,
//! including one left by a writer that died before committing, only sends them to the database. With PostgreSQL, each
//! process [watches](crate::postgres) it.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skillbox_model::{Code, Error, Result};
use skillbox_system::disk;

use crate::{BackEnd, Snapshot, Store, Table, Transaction};

const GENERATION: &str = "generation";
/// A writer waits this long before it commits, so a reader need not look at the file more often.
const NOTICE: Duration = Duration::from_micros(10);

pub(crate) struct GenerationFile {
    pub(crate) file: fs_err::File,
    /// When it was last found in place.
    found: Mutex<Instant>,
    /// With a moment before it was read.
    last_read: Mutex<Option<(u64, Instant)>>,
}

impl GenerationFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            file: disk::private_file().write(true).open(path).map_err(Error::storage)?,
            found: Mutex::new(Instant::now()),
            last_read: Mutex::default(),
        })
    }

    /// Once it has been deleted, other processes write to another, and this one would miss every revocation.
    fn check_in_place(&self) -> Result<()> {
        let mut found = self.found.lock();
        if found.elapsed() > disk::LOOK_INTERVAL {
            if !disk::is_in_place(&self.file) {
                return Err(Error::new(
                    Code::Storage,
                    format!("`{}` has been deleted or replaced", self.file.path().display()),
                    "Restart skillbox.",
                ));
            }
            *found = Instant::now();
        }
        Ok(())
    }

    fn read(&self) -> Option<u64> {
        let (mut last, now, mut bytes) = (self.last_read.lock(), Instant::now(), [0; 8]);
        if last.is_none_or(|(_, time)| now - time > NOTICE) {
            self.check_in_place().ok()?;
            self.file.file().read_exact_at(&mut bytes, 0).ok()?;
            *last = Some((u64::from_le_bytes(bytes), now));
        }
        last.map(|(generation, _)| generation)
    }

    pub(crate) fn announce(&self, generation: u64) -> Result<()> {
        self.check_in_place()?;
        self.file
            .file()
            .write_all_at(&generation.to_le_bytes(), 0)
            .map_err(|cause| disk::failed("write", self.file.path(), &cause))?;
        std::thread::sleep(NOTICE);
        Ok(())
    }
}

impl Store {
    /// If this equals a generation that the caller has read, the registry has not changed since, unless another machine
    /// has changed it within the last second. It never waits.
    pub fn generation_hint(&self) -> Option<u64> {
        match &self.back_end {
            BackEnd::Files { generation } => generation.read(),
            BackEnd::Postgres(server) => server.watch.generation(),
        }
    }

    /// Reads the registry. `read` also gets the generation that it is looking at.
    pub fn read_registry<T>(&self, read: impl FnOnce(&Snapshot, u64) -> Result<T>) -> Result<T> {
        if let BackEnd::Files { generation } = &self.back_end {
            generation.check_in_place()?;
        }
        self.registry.read(|snapshot| read(snapshot, generation(snapshot)?))
    }

    /// Changes the registry in one durable step. `change` also gets the generation that it makes.
    pub fn change_registry<T>(&self, change: impl FnOnce(&mut Transaction, u64) -> Result<T>) -> Result<T> {
        self.registry.write(|transaction| {
            let next = (generation(transaction)? + 1).max(match self.back_end {
                BackEnd::Files { .. } => 0,
                // A standby that takes over may lack the last changes, and must not give out their numbers again.
                BackEnd::Postgres(_) => jiff::Timestamp::now().as_millisecond().cast_unsigned(),
            });
            let value = change(transaction, next)?;
            if transaction.has_changes() {
                transaction.put(Table::Meta, GENERATION, &next)?;
                match &self.back_end {
                    BackEnd::Files { generation } => generation.announce(next)?,
                    BackEnd::Postgres(_) => transaction.generation = Some(next),
                }
            }
            Ok(value)
        })
    }
}

pub(crate) fn generation(snapshot: &Snapshot) -> Result<u64> {
    Ok(snapshot.get(Table::Meta, GENERATION)?.unwrap_or(0))
}
