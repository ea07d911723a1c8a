//! The audit log in the database, as pieces of one text.
//!
//! A process appends to an outbox, a file of its own, and hands that in by the batch. How far it has got is stored with
//! each batch, so any process on this machine can finish the outbox of one that has died, and no record comes twice.

use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use skillbox_model::{Code, Error, Result};
use skillbox_system::{WorkDir, disk};

use super::{Borrowed, Server};
use crate::audit::{STRETCH_BYTES, open_for_appending, write_line};
use crate::{AUDIT, Locks};

const INTERVAL: Duration = Duration::from_millis(100);
/// The outboxes of other processes are looked for once in so many intervals.
const ROUNDS: usize = 50;
pub(super) const BATCH_BYTES: usize = 1 << 20;
const MAX_OUTBOX_BYTES: u64 = 4 << 20;
const ENDING: &str = "jsonl";
/// A mirror must end in as many of the log's own bytes.
const OVERLAP_BYTES: u64 = 512;

/// It appends nothing if a generation is given that is not the registry's. A change to that locks the same row.
pub(super) const APPEND: &str = "WITH grown AS (UPDATE skillbox.home SET audit_end = audit_end + length($1::bytea) WHERE generation = coalesce($2, generation) RETURNING audit_end)
    INSERT INTO skillbox.audit SELECT audit_end - length($1::bytea), $1 FROM grown RETURNING start";
const READ: &str = "SELECT substring(lines FROM greatest($1 - start, 0)::integer + 1) FROM skillbox.audit
    WHERE start >= (SELECT max(start) FROM skillbox.audit WHERE start <= $1) AND start < least($1 + 8000000, $2) ORDER BY start";

pub(crate) struct Trail {
    server: Arc<Server>,
    dir: PathBuf,
    /// Made by the first record, and locked until it is given up.
    outbox: Mutex<Option<Arc<fs_err::File>>>,
    /// How much of that has been handed in. Whoever hands anything in holds this.
    handed_in: Mutex<u64>,
    pub(crate) has_grown: AtomicBool,
}

impl Trail {
    pub(crate) fn start(server: Arc<Server>, dir: &Path) -> Result<Arc<Self>> {
        disk::create_private_dir(&dir.join("outboxes"))?;
        let trail = Arc::new(Self {
            server,
            dir: dir.to_owned(),
            outbox: Mutex::default(),
            handed_in: Mutex::default(),
            has_grown: false.into(),
        });
        let weak = Arc::downgrade(&trail);
        let keep_handing_in = move || {
            for round in (0..ROUNDS).cycle() {
                std::thread::sleep(INTERVAL);
                let Some(trail) = weak.upgrade() else { break };
                // What fails stays in its outbox.
                let _ = if round == 0 { trail.hand_in_all() } else { trail.hand_in_own() };
            }
        };
        std::thread::Builder::new()
            .name("skillbox-audit".to_owned())
            .spawn(keep_handing_in)
            .map_err(Error::internal)?;
        Ok(trail)
    }

    pub(crate) fn append(&self, line: &[u8]) -> Result<()> {
        let mut outbox = self.outbox.lock();
        match &*outbox {
            Some(file) => write_line(file, line),
            None => write_line(outbox.insert(Arc::new(self.new_outbox()?)), line),
        }
    }

    /// It gets its name once it is locked, or it would look abandoned.
    fn new_outbox(&self) -> Result<fs_err::File> {
        let mut random = [0; 16];
        aws_lc_rs::rand::fill(&mut random).map_err(Error::internal)?;
        let path = self.dir.join("outboxes").join(hex::encode(random)).with_extension(ENDING);
        let draft = disk::draft_beside(&path)?;
        let (file, _) = open_for_appending(draft.path())?.into_parts();
        file.lock().and_then(|()| Ok(draft.persist(&path)?)).map_err(|cause| disk::failed("create", &path, &cause))?;
        Ok(fs_err::File::from_parts(file, path))
    }

    /// Straight to the database. Says whether the registry's generation was still that one.
    pub(crate) fn append_as_of(&self, line: &[u8], generation: Option<u64>) -> Result<bool> {
        let added = self.server.query(APPEND, &[&line, &generation.map(u64::cast_signed)])?;
        if added.is_empty() {
            self.server.watch.forget();
        }
        self.note_growth(&added, line);
        Ok(!added.is_empty())
    }

    fn note_growth(&self, added: &[tokio_postgres::Row], lines: &[u8]) {
        let ends_a_stretch = |row: &tokio_postgres::Row| {
            row.get::<_, i64>(0).cast_unsigned() % STRETCH_BYTES + lines.len() as u64 >= STRETCH_BYTES
        };
        self.has_grown.fetch_or(added.iter().any(ends_a_stretch), Ordering::Relaxed);
    }

    /// This process's outbox, and those that others have left.
    pub(crate) fn hand_in_all(&self) -> Result<()> {
        self.hand_in_own()?;
        let _alone = self.handed_in.lock();
        let paths =
            std::fs::read_dir(self.dir.join("outboxes")).into_iter().flatten().flatten().map(|entry| entry.path());
        let files = paths
            .filter(|path| path.extension().is_some_and(|ending| ending == ENDING))
            .filter_map(|path| fs_err::File::open(path).ok());
        // Another process may have finished one since it was opened.
        let is_abandoned = |file: &fs_err::File| {
            file.file().try_lock().is_ok() && file.metadata().is_ok_and(|found| found.nlink() > 0)
        };
        files.filter(is_abandoned).try_for_each(|file| self.finish(&file))
    }

    fn hand_in_own(&self) -> Result<()> {
        let mut handed_in = self.handed_in.lock();
        let Some(file) = self.outbox.lock().clone() else { return Ok(()) };
        let length = file.metadata().map_err(Error::storage)?.len();
        if length > *handed_in {
            *handed_in = self.hand_in(&file, length)?;
        }
        if *handed_in > MAX_OUTBOX_BYTES {
            (*self.outbox.lock(), *handed_in) = (None, 0);
            self.finish(&file)?;
        }
        Ok(())
    }

    fn finish(&self, outbox: &fs_err::File) -> Result<()> {
        self.hand_in(outbox, u64::MAX)?;
        fs_err::remove_file(outbox.path()).and_then(|()| disk::sync_parent(outbox.path())).map_err(Error::storage)?;
        self.server.query("DELETE FROM skillbox.outboxes WHERE name = $1", &[&name_of(outbox)]).map(drop)
    }

    /// Its whole lines, at least as far as `end`. Returns how far that is.
    fn hand_in(&self, outbox: &fs_err::File, end: u64) -> Result<u64> {
        let (connection, name) = (Borrowed(Some(self.server.connection(&self.server.pool)?)), name_of(outbox));
        loop {
            connection.run("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'")?;
            let claim = "INSERT INTO skillbox.outboxes VALUES ($1, 0) ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING handed_in";
            let start: i64 = connection.query(claim, &[&name])?[0].get(0);
            let (lines, has_more) = lines_from(outbox, start.cast_unsigned())
                .map_err(|cause| disk::failed("read", outbox.path(), &cause))?;
            let reached = start.cast_unsigned() + lines.len() as u64;
            if !lines.is_empty() {
                connection.query(
                    "UPDATE skillbox.outboxes SET handed_in = $2 WHERE name = $1",
                    &[&name, &reached.cast_signed()],
                )?;
                self.note_growth(&connection.query(APPEND, &[&lines, &None::<i64>])?, &lines);
            }
            connection.run("COMMIT")?;
            if !has_more || reached >= end {
                connection.give_back();
                return Ok(reached);
            }
        }
    }

    pub(crate) fn start_of_log(&self, bytes: usize) -> Result<Vec<u8>> {
        let statement = format!("SELECT substring(lines FOR {bytes}) FROM skillbox.audit WHERE start = 0");
        Ok(self.server.query(&statement, &[])?.pop().map(|row| row.get(0)).unwrap_or_default())
    }

    /// From `offset` to where it ends now.
    pub(crate) fn copy(&self, offset: u64, to: &mut dyn Write) -> Result<()> {
        self.copy_until(offset, self.end()?, to)
    }

    fn end(&self) -> Result<u64> {
        Ok(self.server.query("SELECT audit_end FROM skillbox.home", &[])?[0].get::<_, i64>(0).cast_unsigned())
    }

    /// To the end of the piece in which `end` lies.
    fn copy_until(&self, mut offset: u64, end: u64, to: &mut dyn Write) -> Result<()> {
        while offset < end {
            let rows = self.server.query(READ, &[&offset.cast_signed(), &end.cast_signed()])?;
            let bytes = rows.iter().map(|row| row.get(0)).collect::<Vec<&[u8]>>().concat();
            if bytes.is_empty() {
                let hint = "Start a new log: TRUNCATE skillbox.audit; UPDATE skillbox.home SET audit_end = 0";
                return Err(Error::new(
                    Code::Storage,
                    "a part of the audit log has been deleted from the database",
                    hint,
                ));
            }
            to.write_all(&bytes).map_err(Error::storage)?;
            offset += bytes.len() as u64;
        }
        Ok(())
    }

    /// Brings this machine's copy up to date, and returns its path. One that is not of this log is begun again.
    pub(crate) fn mirror(&self) -> Result<PathBuf> {
        let (path, _alone) =
            (self.dir.join(AUDIT), Locks::new(self.dir.join("locks")).wait_for("the audit log's mirror")?);
        let (mut file, end) = (open_for_appending(&path)?, self.end()?);
        let mut length = file.metadata().map_err(Error::storage)?.len();
        let start = length.saturating_sub(OVERLAP_BYTES);
        let (mut ours, mut theirs) = (vec![0; usize::try_from(length - start).map_err(Error::internal)?], Vec::new());
        file.file().read_exact_at(&mut ours, start).map_err(|cause| disk::failed("read", &path, &cause))?;
        self.copy_until(start, length.min(end), &mut theirs)?;
        if !theirs.starts_with(&ours) {
            fs_err::remove_file(&path).map_err(Error::storage)?;
            (file, length) = (open_for_appending(&path)?, 0);
        }
        self.copy_until(length, end, &mut file).map(|()| path)
    }

    pub(crate) fn work_dir(&self) -> Result<WorkDir> {
        WorkDir::beside(&self.dir.join(AUDIT))
    }
}

impl Drop for Trail {
    fn drop(&mut self) {
        if let Some(outbox) = self.outbox.get_mut().take() {
            let _ = self.finish(&outbox);
        }
    }
}

fn name_of(outbox: &fs_err::File) -> String {
    outbox.path().file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// A batch, and whether more may follow. A line without its end is still being written, or was never acknowledged.
fn lines_from(outbox: &fs_err::File, start: u64) -> std::io::Result<(Vec<u8>, bool)> {
    let (mut lines, mut piece) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        let count = outbox.file().read_at(&mut piece, start + lines.len() as u64)?;
        lines.extend(&piece[..count]);
        if count == 0 || (lines.len() >= BATCH_BYTES && piece[..count].contains(&b'\n')) {
            lines.truncate(lines.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1));
            return Ok((lines, count > 0));
        }
    }
}
