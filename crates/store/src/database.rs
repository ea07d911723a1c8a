//! One redb file, shared with other processes.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redb::{
    ConcurrencyMode, DatabaseError, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, TableHandle,
    TransactionError,
};
use skillbox_model::{Code, Error, Result};
use skillbox_system::disk;

use crate::transaction::{Snapshot, Source, Table, Transaction};

/// The version of what is stored in the tables.
const FORMAT: u32 = 1;
/// How long to wait for another process, which may be suspended in the middle of a write.
const PATIENCE: Duration = Duration::from_secs(10);
const RESTORE: &str = "Check its owner and mode. If it is damaged, restore a backup into a new home.";
const CACHE_BYTES: usize = 16 << 20;

pub struct Database {
    path: PathBuf,
    patience: Duration,
    /// Opening for writing costs an fsync and waits for other writers, so reads have their own handle.
    reader: Mutex<Option<Arc<redb::ReadOnlyDatabase>>>,
    writer: Mutex<Option<Arc<redb::Database>>>,
    /// Queues this process's writers, so that only one of them polls for the file's lock.
    turn: Mutex<()>,
    /// Of the file that it first opened.
    identity: OnceLock<(u64, u64)>,
}

impl Database {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self {
            path,
            patience: PATIENCE,
            reader: Mutex::default(),
            writer: Mutex::default(),
            turn: Mutex::default(),
            identity: OnceLock::new(),
        }
    }

    /// Reads everything that any process has committed so far.
    pub fn read<T>(&self, read: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        let result = self
            .begin_read()
            .and_then(|transaction| read(&Snapshot(transaction.as_ref().map_or(Source::Nothing, Source::Read))));
        self.reopen_after_failure(result)
    }

    /// Stores the changes durably if `change` succeeds, and none of them if it fails.
    pub fn write<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + self.patience;
        let _turn = self.turn.try_lock_until(deadline).ok_or_else(|| self.busy())?;
        let result = self.begin_write(deadline).and_then(|inner| {
            let mut transaction = Transaction::new(&inner);
            let value = change(&mut transaction)?;
            if transaction.has_changes() {
                inner.commit().map_err(|cause| disk::failed("write", &self.path, &cause))?;
            }
            Ok(value)
        });
        self.reopen_after_failure(result)
    }

    /// Writes every row as of one moment, each as a line of JSON.
    pub(crate) fn dump(&self, to: &mut dyn Write) -> Result<()> {
        self.check()?;
        let Some(transaction) = self.begin_read()? else { return Ok(()) };
        for table in transaction.list_tables().map_err(Error::storage)? {
            let open =
                transaction.open_table(TableDefinition::<&str, &str>::new(table.name())).map_err(Error::storage)?;
            for row in open.iter().map_err(Error::storage)? {
                let (key, value) = row.map_err(Error::storage)?;
                serde_json::to_writer(&mut *to, &[table.name(), key.value(), value.value()]).map_err(Error::storage)?;
                to.write_all(b"\n").map_err(Error::storage)?;
            }
        }
        Ok(())
    }

    /// Makes a new file of the rows that [`Database::dump`] wrote. It fails if they are in an unknown format.
    pub(crate) fn load(path: &Path, rows: impl Iterator<Item = Result<[String; 3]>>) -> Result<()> {
        let database = Self::new(path.to_owned());
        let transaction = database.begin_write(Instant::now() + PATIENCE)?;
        for row in rows {
            let [table, key, value] = row?;
            let mut open =
                transaction.open_table(TableDefinition::<&str, &str>::new(&table)).map_err(Error::storage)?;
            open.insert(key.as_str(), value.as_str()).map_err(Error::storage)?;
        }
        transaction.commit().map_err(|cause| disk::failed("write", path, &cause))?;
        database.check_format(&*database.writer()?)
    }

    fn begin_read(&self) -> Result<Option<ReadTransaction>> {
        let writer = self.writer.lock().clone();
        let begun = match writer {
            Some(writer) => writer.begin_read(),
            None if !self.exists()? => return Ok(None),
            None => match self.handle(&self.reader, |path| builder().open_read_only(path)) {
                Ok(reader) => reader.begin_read(),
                // After a crash, only a writable handle can put the file in order.
                Err(_) => self.writer()?.begin_read(),
            },
        };
        begun.map(Some).map_err(|cause| disk::failed("read", &self.path, &cause))
    }

    fn begin_write(&self, deadline: Instant) -> Result<redb::WriteTransaction> {
        let writer = self.writer()?;
        self.check_in_place()?;
        loop {
            match writer.try_begin_write() {
                Err(TransactionError::WouldBlock) if Instant::now() >= deadline => return Err(self.busy()),
                Err(TransactionError::WouldBlock) => thread::sleep(Duration::from_micros(250)),
                begun => return begun.map_err(|cause| disk::failed("write", &self.path, &cause)),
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
        self.handle(&self.writer, |path| builder().open(path))
    }

    /// The handle in `slot`, opened if need be. redb waits without limit, so that is done on a thread.
    fn handle<D: ReadableDatabase + Send + 'static>(
        &self,
        slot: &Mutex<Option<Arc<D>>>,
        open: fn(&Path) -> Result<D, DatabaseError>,
    ) -> Result<Arc<D>> {
        if let Some(handle) = slot.lock().clone() {
            return Ok(handle);
        }
        let (sender, opened) = mpsc::channel();
        let path = self.path.clone();
        thread::Builder::new().spawn(move || drop(sender.send(open(&path)))).map_err(Error::internal)?;
        let handle = match opened.recv_timeout(self.patience) {
            Ok(Ok(handle)) => handle,
            Ok(Err(cause)) => {
                return Err(Error { hint: RESTORE.to_owned(), ..disk::failed("open", &self.path, &cause) });
            }
            Err(mpsc::RecvTimeoutError::Timeout) => return Err(self.busy()),
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                return Err(disk::failed("open", &self.path, &"it is damaged"));
            }
        };
        self.check_format(&handle).and_then(|()| self.check_in_place())?;
        Ok(slot.lock().get_or_insert_with(|| Arc::new(handle)).clone())
    }

    fn check_format(&self, handle: &impl ReadableDatabase) -> Result<()> {
        let transaction = handle.begin_read().map_err(|cause| disk::failed("read", &self.path, &cause))?;
        if Snapshot(Source::Read(&transaction)).get(Table::Meta, "format")? == Some(FORMAT) {
            return Ok(());
        }
        Err(Error::new(
            Code::Storage,
            format!("`{}` is in a format that this version of skillbox does not know", self.path.display()),
            "Upgrade skillbox, or point SKILLBOX_HOME at another directory.",
        ))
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
        self.path.with_extension("made")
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
    pub fn check(&self) -> Result<()> {
        // This first puts in order a file that a crash left.
        let Some(_readable) = self.begin_read()? else { return Ok(()) };
        let verify = |path: &Path| builder().set_check_integrity_on_open(true).open_read_only(path);
        let verified = std::thread::scope(|scope| scope.spawn(|| verify(&self.path)).join());
        let damaged = |cause: &dyn std::fmt::Display| Error {
            hint: RESTORE.to_owned(),
            ..disk::failed("verify", &self.path, cause)
        };
        verified.map_err(|_| damaged(&"it is damaged"))?.map(drop).map_err(|cause| damaged(&cause))
    }

    fn busy(&self) -> Error {
        Error::new(
            Code::Storage,
            format!("another process has kept `{}` locked for {:?}", self.path.display(), self.patience),
            "Resume or end any suspended skillbox process, then try again.",
        )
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
    Transaction::new(&inner).put(Table::Meta, "format", &FORMAT)?;
    inner.commit().map_err(|cause| failed(&cause))?;
    database.close().map_err(|cause| failed(&cause))?;
    match draft.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Err(failed(&lost)),
        _ => disk::sync_parent(path).map_err(|cause| failed(&cause)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_dir(dir: &tempfile::TempDir) -> Database {
        Database::new(dir.path().join("test.redb"))
    }

    fn put(database: &Database, value: u32) -> Result<()> {
        database.write(|transaction| transaction.put(Table::Skills, "key", &value))
    }

    fn get(database: &Database) -> Result<Option<u32>> {
        database.read(|snapshot| snapshot.get(Table::Skills, "key"))
    }

    #[test]
    fn a_reader_follows_another_handle_from_before_the_file_exists() {
        let dir = tempfile::tempdir().unwrap();
        let (reader, writer) = (in_dir(&dir), in_dir(&dir));
        assert_eq!(get(&reader), Ok(None));
        for value in 1..4 {
            put(&writer, value).unwrap();
            assert_eq!(get(&reader), Ok(Some(value)));
        }
    }

    #[test]
    fn a_failed_change_stores_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let database = in_dir(&dir);
        let failed: Result<()> = database.write(|transaction| {
            transaction.put(Table::Skills, "key", &1)?;
            Err(Error::cancelled())
        });
        assert_eq!(failed, Err(Error::cancelled()));
        assert_eq!(get(&database), Ok(None));
    }

    #[test]
    fn a_stuck_writer_times_other_writers_out_but_not_readers() {
        let dir = tempfile::tempdir().unwrap();
        let impatient = || Database { patience: Duration::from_millis(500), ..in_dir(&dir) };
        let (stuck, already_open) = (in_dir(&dir), impatient());
        put(&stuck, 0).unwrap();
        put(&already_open, 1).unwrap();
        let while_stuck = |_: &mut Transaction| {
            assert!(put(&already_open, 2).unwrap_err().message.contains("locked"));
            assert!(put(&impatient(), 2).unwrap_err().message.contains("locked"));
            get(&in_dir(&dir))
        };
        assert_eq!(stuck.write(while_stuck), Ok(Some(1)));
    }

    #[test]
    fn an_emptied_file_is_reported_and_not_started_afresh() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("test.redb"), b"").unwrap();
        assert_eq!(put(&in_dir(&dir), 1).unwrap_err().code, Code::Storage);
        assert_eq!(get(&in_dir(&dir)).unwrap_err().code, Code::Storage);
    }

    #[test]
    fn a_newer_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        in_dir(&dir).write(|transaction| transaction.put(Table::Meta, "format", &(FORMAT + 1))).unwrap();
        assert!(get(&in_dir(&dir)).unwrap_err().hint.contains("Upgrade"));
    }
}
