//! How long the log has been seen to be, kept in a file beside it. A log that is shorter has lost records, and then gets
//! one that says so.

use std::os::unix::fs::FileExt;
use std::path::Path;

use skillbox_model::{AuditRecord, Code, Error, Event, Result};
use skillbox_system::disk;
use zerocopy::IntoBytes;

use super::{line_of, write_line};

/// It holds the length and its complement, so that a torn or damaged one counts as none.
pub(super) struct KnownLength(fs_err::File);

impl KnownLength {
    pub(super) fn beside(log: &Path) -> Result<Self> {
        disk::private_file().write(true).open(log.with_extension("length")).map(Self).map_err(Error::storage)
    }

    /// The log's length, once any loss is recorded in it.
    pub(super) fn check(&self, log: &fs_err::File) -> Result<u64> {
        // In this order, since others may be appending.
        let (known, length) = (self.get().unwrap_or(0), log.metadata().map_err(Error::storage)?.len());
        if length >= known {
            return Ok(length);
        }
        let how = if length == 0 { "moved, deleted or emptied" } else { "cut or edited" };
        let detail = Some(format!("the log was {how}, and lost {} bytes", known - length));
        let line = line_of(&AuditRecord { detail, error: Some(Code::Storage), ..AuditRecord::now(Event::Gap) })?;
        write_line(log, &line)?;
        let length = length + line.len() as u64;
        self.set(length);
        Ok(length)
    }

    fn get(&self) -> Option<u64> {
        let mut pair = [0_u64; 2];
        self.0.file().read_exact_at(pair.as_mut_bytes(), 0).ok()?;
        (pair[0] == !pair[1]).then_some(pair[0])
    }

    /// A failure costs no record, so it fails no call.
    pub(super) fn set(&self, length: u64) {
        let _ = self.0.file().write_all_at([length, !length].as_bytes(), 0);
    }
}
