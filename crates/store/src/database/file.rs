//! One redb file, shared with other processes.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redb::{
    ConcurrencyMode, DatabaseError, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, TableError,
    TableHandle, TransactionError,
};
use skillbox_model::{Code, Error, Result};
use skillbox_system::disk;

use super::patient::{PatientFile, STILL_LOCKED};
use super::{PATIENCE, busy};
use crate::transaction::{Rows, Snapshot, Span, Transaction, Visit};

const RESTORE: &str = "Check its owner and mode. If it is damaged, restore a backup into a new home.";
const CACHE_BYTES: usize = 16 << 20;

pub(crate) struct DatabaseFile {
    path: PathBuf,
    patience: Duration,
    /// Opening for writing costs an fsync and waits for other writers, so reads have their own handle.
    reader: Mutex<Option<Arc<redb::ReadOnlyDatabase>>>,
    writer: Mutex<Option<Arc<redb::Database>>>,
    /// Of the file that it first opened.
    identity: OnceLock<(u64, u64)>,
}

impl DatabaseFile {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, patience: PATIENCE, reader: Mutex::default(), writer: Mutex::default(), identity: OnceLock::new() }
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        let result =
            self.begin_read().and_then(|transaction| read(&Snapshot(transaction.as_ref().map(|rows| rows as _))));
        self.reopen_after_failure(result)
    }

    pub(super) fn write<T>(&self, deadline: Instant, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let result = self.begin_write(deadline).and_then(|inner| {
            let mut transaction = Transaction::new(&inner);
            let value = change(&mut transaction)?;
            if transaction.has_changes() {
                inner.commit().map_err(|cause| self.failed("write", &cause))?;
            }
            Ok(value)
        });
        self.reopen_after_failure(result)
    }

    fn begin_read(&self) -> Result<Option<ReadTransaction>> {
        let writer = self.writer.lock().clone();
        let begun = match writer {
            Some(writer) => writer.begin_read(),
            None if !self.exists()? => return Ok(None),
            None => match self.handle(&self.reader, false, |file| builder().open_read_only_with_backend(file)) {
                Ok(reader) => reader.begin_read(),
                Err(error) if error == self.busy() => return Err(error),
                // After a crash, only a writable handle can put the file in order.
                Err(_) => self.writer()?.begin_read(),
            },
        };
        begun.map(Some).map_err(|cause| self.failed("read", &cause))
    }

    fn begin_write(&self, deadline: Instant) -> Result<redb::WriteTransaction> {
        let writer = self.writer()?;
        self.check_in_place()?;
        loop {
            match writer.try_begin_write() {
                Err(TransactionError::WouldBlock) if Instant::now() >= deadline => return Err(self.busy()),
                Err(TransactionError::WouldBlock) => thread::sleep(Duration::from_micros(250)),
                begun => return begun.map_err(|cause| self.failed("write", &cause)),
            }
        }
    }

    fn writer(&self) -> Result<Arc<redb::Database>> {
        if self.writer.lock().is_none() {
            if !self.exists()? {
                create(&self.path)?;
            }
            disk::private_file().write(true).open(self.mark()).map_err(Error::storage)?;
        }
        self.handle(&self.writer, true, |file| builder().create_with_backend(file))
    }

    fn open<D>(&self, writes: bool, open: fn(PatientFile) -> Result<D, DatabaseError>) -> Result<D> {
        let file =
            || PatientFile::new(std::fs::File::options().read(true).write(writes).open(&self.path)?, self.patience);
        // redb trusts its file, and may panic on a damaged one.
        let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| open(file()?)))
            .unwrap_or_else(|_| Err(std::io::Error::other("it is damaged").into()));
        opened.map_err(|cause| match self.failed("open", &cause) {
            error if error == self.busy() => error,
            error => Error { hint: RESTORE.to_owned(), ..error },
        })
    }

    fn failed(&self, action: &str, cause: &dyn std::fmt::Display) -> Error {
        if cause.to_string().contains(STILL_LOCKED) { self.busy() } else { disk::failed(action, &self.path, cause) }
    }

    /// The handle in `slot`, opened if need be.
    fn handle<D: ReadableDatabase>(
        &self,
        slot: &Mutex<Option<Arc<D>>>,
        writes: bool,
        open: fn(PatientFile) -> Result<D, DatabaseError>,
    ) -> Result<Arc<D>> {
        if let Some(handle) = slot.lock().clone() {
            return Ok(handle);
        }
        let handle = self.open(writes, open)?;
        self.check_format(&handle).and_then(|()| self.check_in_place())?;
        Ok(slot.lock().get_or_insert_with(|| Arc::new(handle)).clone())
    }

    fn check_format(&self, handle: &impl ReadableDatabase) -> Result<()> {
        let transaction = handle.begin_read().map_err(|cause| self.failed("read", &cause))?;
        Snapshot(Some(&transaction)).check_format(&format_args!("`{}`", self.path.display()))
    }

    /// After an I/O error, such as a full disk, a redb handle refuses everything until it is replaced.
    fn reopen_after_failure<T>(&self, result: Result<T>) -> Result<T> {
        if result.as_ref().is_err_and(|error| error.code == Code::Storage) {
            let closing = (self.reader.lock().take(), self.writer.lock().take());
            drop(closing);
        }
        result
    }

    /// Fails if it did once. Starting afresh would hide the loss, and give new skills the ids of the old.
    fn exists(&self) -> Result<bool> {
        let was_made = self.mark().exists();
        match self.path.try_exists().map_err(|cause| disk::failed("open", &self.path, &cause))? {
            false if was_made => {
                let hint = format!(
                    "Put it back, or restore a backup into a new home. To go on without it, delete `{}`.",
                    self.mark().display()
                );
                Err(Error::new(Code::Storage, format!("`{}` has been deleted", self.path.display()), hint))
            }
            exists => Ok(exists),
        }
    }

    fn mark(&self) -> PathBuf {
        // Hidden, or `rm registry.*` would take it along.
        self.path.with_file_name(format!(".{}-made", self.path.file_stem().unwrap_or_default().display()))
    }

    /// What is written to a file that has been deleted or replaced would be acknowledged, and lost.
    fn check_in_place(&self) -> Result<()> {
        let now = std::fs::metadata(&self.path).ok().map(|found| (found.dev(), found.ino()));
        if now.is_some_and(|now| *self.identity.get_or_init(|| now) == now) {
            return Ok(());
        }
        Err(Error::new(
            Code::Storage,
            format!("`{}` has been deleted or replaced", self.path.display()),
            "Restart skillbox.",
        ))
    }

    /// Verifies every page's checksum, which ordinary reads do not.
    pub(super) fn check(&self) -> Result<()> {
        // This first puts in order a file that a crash left.
        let Some(_readable) = self.begin_read()? else { return Ok(()) };
        self.open(false, |file| builder().set_check_integrity_on_open(true).open_read_only_with_backend(file)).map(drop)
    }

    fn busy(&self) -> Error {
        busy(&format_args!("`{}`", self.path.display()))
    }
}

fn builder() -> redb::Builder {
    let mut builder = redb::Builder::new();
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter).set_cache_size(CACHE_BYTES);
    builder
}

/// Makes the file under another name first. So a crash never leaves half a database, and a file
/// that is empty or damaged is never mistaken for a new one.
fn create(path: &Path) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| disk::failed("create", path, cause);
    let draft = disk::draft_beside(path)?;
    let database = builder().create(draft.path()).map_err(|cause| failed(&cause))?;
    let inner = database.begin_write().map_err(|cause| failed(&cause))?;
    Transaction::new(&inner).mark_format()?;
    inner.commit().map_err(|cause| failed(&cause))?;
    database.close().map_err(|cause| failed(&cause))?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(failed(&lost)),
        _ => disk::sync_parent(path).map_err(|cause| failed(&cause)),
    }
}

/// Plain strings, because redb has changed how it encodes richer types between releases.
fn definition(table: &str) -> TableDefinition<'_, &'static str, &'static str> {
    TableDefinition::new(table)
}

fn get(table: &impl ReadableTable<&'static str, &'static str>, key: &str) -> Result<Option<String>> {
    Ok(table.get(key).map_err(Error::storage)?.map(|value| value.value().to_owned()))
}

fn scan(table: &impl ReadableTable<&'static str, &'static str>, span: &Span, visit: Visit) -> Result<()> {
    for entry in table.range(span.first..).map_err(Error::storage)?.take(span.limit) {
        let (key, value) = entry.map_err(Error::storage)?;
        if key.value().as_bytes() >= span.end {
            break;
        }
        visit(key.value(), if span.wants_values { value.value() } else { "" })?;
    }
    Ok(())
}

impl Rows for ReadTransaction {
    fn get(&self, table: &str, key: &str) -> Result<Option<String>> {
        match self.open_table(definition(table)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(None),
            opened => get(&opened.map_err(Error::storage)?, key),
        }
    }

    fn scan(&self, table: &str, span: &Span, visit: Visit) -> Result<()> {
        match self.open_table(definition(table)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(()),
            opened => scan(&opened.map_err(Error::storage)?, span, visit),
        }
    }

    fn tables(&self) -> Result<Vec<String>> {
        Ok(self.list_tables().map_err(Error::storage)?.map(|table| table.name().to_owned()).collect())
    }
}

impl Rows for redb::WriteTransaction {
    fn get(&self, table: &str, key: &str) -> Result<Option<String>> {
        get(&self.open_table(definition(table)).map_err(Error::storage)?, key)
    }

    fn scan(&self, table: &str, span: &Span, visit: Visit) -> Result<()> {
        scan(&self.open_table(definition(table)).map_err(Error::storage)?, span, visit)
    }

    fn tables(&self) -> Result<Vec<String>> {
        Ok(self.list_tables().map_err(Error::storage)?.map(|table| table.name().to_owned()).collect())
    }

    fn set(&self, table: &str, key: &str, value: Option<&str>) -> Result<bool> {
        let mut open = self.open_table(definition(table)).map_err(Error::storage)?;
        let old = match value {
            Some(value) => open.insert(key, value),
            None => open.remove(key),
        };
        Ok(old.map_err(Error::storage)?.as_ref().map(redb::AccessGuard::value) != value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Table;

    fn in_dir(dir: &tempfile::TempDir) -> DatabaseFile {
        DatabaseFile::new(dir.path().join("test.redb"))
    }

    fn put(database: &DatabaseFile, value: u32) -> Result<()> {
        database.write(Instant::now() + database.patience, |transaction| transaction.put(Table::Skills, "key", &value))
    }

    fn get(database: &DatabaseFile) -> Result<Option<u32>> {
        database.read(|snapshot| snapshot.get(Table::Skills, "key"))
    }

    #[test]
    fn a_writer_that_is_stuck_does_not_hold_up_opening_for_ever() {
        let dir = tempfile::tempdir().unwrap();
        let impatient = DatabaseFile { patience: Duration::from_millis(500), ..in_dir(&dir) };
        in_dir(&dir)
            .write(Instant::now() + PATIENCE, |_| Ok(put(&impatient, 2).unwrap_err().message))
            .map(|said| assert!(said.contains("locked")))
            .unwrap();
    }

    #[test]
    fn a_process_that_is_suspended_with_the_header_locked_does_not_hold_up_readers_for_ever() {
        use redb::StorageBackend;
        let dir = tempfile::tempdir().unwrap();
        let [open, unopened] = [(); 2].map(|()| DatabaseFile { patience: Duration::from_millis(500), ..in_dir(&dir) });
        put(&in_dir(&dir), 1).and_then(|()| get(&open)).unwrap();
        let stuck =
            PatientFile::new(std::fs::File::options().read(true).write(true).open(&open.path).unwrap(), PATIENCE)
                .unwrap();
        stuck.lock_range(std::ops::Bound::Included(0), std::ops::Bound::Excluded(320)).unwrap();
        assert_eq!([get(&open), get(&unopened)], [Err(open.busy()), Err(open.busy())]);
        stuck.close().unwrap();
        assert_eq!(get(&open), Ok(Some(1)));
    }

    #[test]
    fn an_emptied_file_is_reported_and_not_started_afresh() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("test.redb"), b"").unwrap();
        assert_eq!(put(&in_dir(&dir), 1).unwrap_err().code, Code::Storage);
        assert_eq!(get(&in_dir(&dir)).unwrap_err().code, Code::Storage);
    }
}
