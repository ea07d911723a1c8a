//! A set of tables with transactions, in either back end.

mod file;
mod patient;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skillbox_model::{Code, Error, Result};

use crate::{Snapshot, Transaction, postgres};
use file::DatabaseFile;

/// How long to wait for another process, which may be suspended in the middle of a write.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

pub struct Database {
    place: Place,
    /// Queues this process's writers, so that only one of them waits for other processes.
    turn: Mutex<()>,
}

enum Place {
    File(DatabaseFile),
    Postgres(postgres::Tables),
}

impl Database {
    pub(crate) fn in_file(path: PathBuf) -> Self {
        Self { place: Place::File(DatabaseFile::new(path)), turn: Mutex::default() }
    }

    pub(crate) fn in_postgres(tables: postgres::Tables) -> Self {
        Self { place: Place::Postgres(tables), turn: Mutex::default() }
    }

    /// Reads everything that any process has committed so far.
    pub fn read<T>(&self, read: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        match &self.place {
            Place::File(file) => file.read(read),
            Place::Postgres(tables) => tables.read(read),
        }
    }

    /// Stores the changes durably if `change` succeeds, and none of them if it fails. Writers take turns.
    pub fn write<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        let _turn = self.turn.try_lock_until(deadline).ok_or_else(|| busy(&"the database"))?;
        match &self.place {
            Place::File(file) => file.write(deadline, change),
            Place::Postgres(tables) => tables.write(deadline, change),
        }
    }

    /// Verifies all that is stored.
    pub fn check(&self) -> Result<()> {
        match &self.place {
            Place::File(file) => file.check(),
            Place::Postgres(tables) => tables.read(|snapshot| snapshot.all(|_| Ok(()))),
        }
    }
}

pub(crate) fn busy(what: &dyn std::fmt::Display) -> Error {
    let message = format!("another process has kept {what} locked for {PATIENCE:?}");
    Error::new(Code::Storage, message, "Resume or end any suspended skillbox process, then try again.")
}
