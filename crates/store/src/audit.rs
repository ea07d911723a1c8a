//! The audit log: one JSON record a line, in either back end.

mod file;
mod index;
mod length;
mod marks;
mod reader;

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use skillbox_model::{AuditRecord, Error, Result};
use skillbox_system::{WorkDir, disk};

use file::LogFile;
pub use marks::{AuditFilter, Mark};
pub use reader::AuditReader;

use crate::AUDIT;
use crate::postgres::Trail;

/// Each time that the log has grown by this much, it is worth digesting.
pub(crate) const STRETCH_BYTES: u64 = 2 << 20;
/// So much of a log's start holds the time of its first record.
const IDENTITY_BYTES: usize = 40;

pub struct AuditLog(Place);

enum Place {
    File(LogFile),
    Postgres(Arc<Trail>),
}

/// A log's identity, and an offset in it.
pub(crate) type Checkpoint = (String, u64);

/// The log from a checkpoint on.
pub(crate) struct Rest {
    pub(crate) reader: AuditReader,
    /// Where the checkpoint is in what the reader has.
    pub(crate) start: u64,
    /// Where what the reader has begins.
    pub(crate) origin: Checkpoint,
    _copy: Option<WorkDir>,
}

impl AuditLog {
    pub(crate) fn in_file(path: &Path, anchor: fs_err::File) -> Result<Self> {
        LogFile::open(path, anchor).map(Place::File).map(Self)
    }

    pub(crate) fn in_postgres(trail: Arc<Trail>) -> Self {
        Self(Place::Postgres(trail))
    }

    /// Appends a record to a file on this machine. It then survives the end of this process, but a power cut only after
    /// [`AuditLog::sync`] or the kernel's own write-back.
    pub fn append(&self, record: &AuditRecord) -> Result<()> {
        match &self.0 {
            Place::File(file) => file.append(&line_of(record)?),
            Place::Postgres(trail) => trail.append(&line_of(record)?),
        }
    }

    /// A database compares the generation itself, as it writes. For a file, `is_current` does.
    pub(crate) fn append_durably(
        &self,
        record: &AuditRecord,
        generation: Option<u64>,
        is_current: impl Fn() -> Result<bool>,
    ) -> Result<bool> {
        match &self.0 {
            Place::File(_) if !is_current()? => Ok(false),
            Place::File(file) => file.append(&line_of(record)?).and_then(|()| file.sync()).map(|()| true),
            Place::Postgres(trail) => trail.append_as_of(&line_of(record)?, generation),
        }
    }

    /// Whether it is time for [`crate::Store::digest_audit_log`]. It says so once.
    pub fn has_grown(&self) -> bool {
        let flag = match &self.0 {
            Place::File(file) => &file.has_grown,
            Place::Postgres(trail) => &trail.has_grown,
        };
        flag.load(Ordering::Relaxed) && flag.swap(false, Ordering::Relaxed)
    }

    pub fn sync(&self) -> Result<()> {
        match &self.0 {
            Place::File(file) => file.sync(),
            Place::Postgres(trail) => trail.hand_in_all(),
        }
    }

    /// Lets every reader see what this process has appended. Otherwise those on other machines do a moment later, and
    /// only if a process is still running on this one.
    pub fn publish(&self) -> Result<()> {
        if matches!(self.0, Place::File(_)) { Ok(()) } else { self.sync() }
    }

    /// The log as it is now, for reading.
    pub fn reader(&self) -> Result<AuditReader> {
        self.publish()?;
        match &self.0 {
            Place::File(file) => AuditReader::open(&file.path),
            Place::Postgres(trail) => Ok(AuditReader { is_in_order: false, ..AuditReader::open(&trail.mirror()?)? }),
        }
    }

    /// All of the log, if the checkpoint is another's.
    pub(crate) fn since(&self, checkpoint: Option<&Checkpoint>) -> Result<Rest> {
        let offset_in = |identity: &str| checkpoint.filter(|(of, _)| of == identity).map_or(0, |(_, offset)| *offset);
        let Place::Postgres(trail) = &self.0 else {
            let reader = self.reader()?;
            let identity = reader.identity();
            return Ok(Rest { reader, start: offset_in(&identity), origin: (identity, 0), _copy: None });
        };
        let identity = String::from_utf8_lossy(&trail.start_of_log(IDENTITY_BYTES)?).into_owned();
        let (offset, copy) = (offset_in(&identity), trail.work_dir()?);
        let reader = AuditReader::open(&copy.path().join(AUDIT))?;
        trail.copy(offset, &mut &reader.file)?;
        Ok(Rest { reader, start: 0, origin: (identity, offset), _copy: Some(copy) })
    }

    /// As far as it has got by now.
    pub(crate) fn copy(&self, to: &mut dyn Write) -> Result<()> {
        match &self.0 {
            Place::File(_) => {
                let reader = self.reader()?;
                std::io::copy(&mut (&reader.file).take(reader.len()?), to).map(drop).map_err(Error::storage)
            }
            Place::Postgres(trail) => trail.hand_in_all().and_then(|()| trail.copy(0, to)),
        }
    }
}

fn line_of(record: &AuditRecord) -> Result<Vec<u8>> {
    let mut line = Vec::with_capacity(512);
    serde_json::to_writer(&mut line, record).map_err(Error::internal)?;
    line.push(b'\n');
    Ok(line)
}

/// In one write, so that records never interleave.
pub(crate) fn write_line(mut file: &fs_err::File, line: &[u8]) -> Result<()> {
    if file.write(line).map_err(Error::storage)? < line.len() {
        return Err(disk::failed("write", file.path(), &"only part of a record fitted"));
    }
    Ok(())
}

pub(crate) fn open_for_appending(path: &Path) -> Result<fs_err::File> {
    disk::private_file().append(true).open(path).map_err(Error::storage)
}

#[cfg(test)]
mod tests;
