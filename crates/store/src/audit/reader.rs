//! Searching a file of audit records.

use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use skillbox_model::{AuditRecord, Error, Result};
use skillbox_system::disk;

use super::index::Index;
use super::{AuditFilter, IDENTITY_BYTES, Mark, open_for_appending};

/// How every record starts. Quotes inside JSON strings are escaped, so it occurs nowhere else.
const RECORD_START: &[u8] = br#"{"time":"#;
/// Processes append without waiting for each other, so records are in order only roughly.
const DISORDER_MS: f64 = 600_000.0;

pub struct AuditReader {
    pub(super) file: fs_err::File,
    pub(super) index: PathBuf,
    /// It is not if a machine that was away can hand its records in late.
    pub(super) is_in_order: bool,
}

impl AuditReader {
    pub(super) fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: open_for_appending(path)?, index: path.with_file_name("index/audit"), is_in_order: true })
    }

    /// The time of the first record, which tells this log from the one that it replaced.
    pub(crate) fn identity(&self) -> String {
        let mut start = [0; IDENTITY_BYTES];
        let read = self.file.file().read_exact_at(&mut start, 0);
        read.map(|()| String::from_utf8_lossy(&start).into_owned()).unwrap_or_default()
    }

    /// The latest `limit` records that pass `filter` and then `matches`, newest first. It ends early when `go_on` says so.
    pub fn latest(
        &self,
        filter: &AuditFilter,
        limit: usize,
        matches: impl Fn(&AuditRecord) -> bool,
        go_on: impl Fn() -> bool,
    ) -> Result<Vec<AuditRecord>> {
        let mut found = Vec::new();
        self.records(filter, |record| {
            found.extend((found.len() < limit && matches(&record)).then_some(record));
            if found.len() < limit && go_on() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(found)
    }

    /// Visits the records that match, from the newest to the oldest, until `visit` breaks.
    pub fn records(&self, filter: &AuditFilter, mut visit: impl FnMut(AuditRecord) -> ControlFlow<()>) -> Result<()> {
        let mut failure = Ok(());
        self.marks(filter, 0, |mark| match self.record(mark) {
            Ok(record) => record.filter(|record| filter.confirms(record)).map_or(ControlFlow::Continue(()), &mut visit),
            Err(error) => {
                failure = Err(error);
                ControlFlow::Break(())
            }
        })
        .and(failure)
    }

    /// As [`AuditReader::records`], without reading any, and no further back than the offset `start`. Returns the offset
    /// after the last line that it could have seen.
    pub fn marks(
        &self,
        filter: &AuditFilter,
        start: u64,
        mut visit: impl FnMut(&Mark) -> ControlFlow<()>,
    ) -> Result<u64> {
        let (mut index, passes, mut end) = (Index::open(self)?, filter.sieve(), None);
        // A run's record has the time at which it began, and is written when it ends.
        #[expect(clippy::cast_precision_loss, reason = "the margin is minutes")]
        let is_well_before = |mark: &Mark| {
            let early = |since: jiff::Timestamp| (since.as_microsecond() - mark.microsecond()) as f64 / 1e3;
            self.is_in_order
                && mark.is_record()
                && filter.since.is_some_and(|since| early(since) > mark.wall_time_ms + DISORDER_MS)
        };
        let (mut marks, mut blocks) = (std::mem::take(&mut index.tail), 0..index.blocks);
        loop {
            end = end.or(marks.last().map(Mark::end));
            let mut wanted = marks.iter().rev().take_while(|mark| mark.offset >= start).filter(|mark| passes(mark));
            let is_over = wanted.try_for_each(&mut visit).is_break()
                || marks.first().is_some_and(|first| first.offset <= start || is_well_before(first));
            match blocks.next_back() {
                Some(number) if !is_over => marks = index.block(number)?,
                _ => return Ok(end.unwrap_or(start)),
            }
        }
    }

    /// How many of its lines hold no record.
    pub fn count_damaged(&self) -> Result<usize> {
        let mut lines = BufReader::new(fs_err::File::open(self.file.path()).map_err(Error::storage)?.take(self.len()?))
            .split(b'\n');
        lines.try_fold(0, |count, line| Ok(count + usize::from(parse(&line.map_err(Error::storage)?).is_none())))
    }

    pub(crate) fn record(&self, mark: &Mark) -> Result<Option<AuditRecord>> {
        self.line(mark).map(|line| parse(&line))
    }

    pub(super) fn line(&self, mark: &Mark) -> Result<Vec<u8>> {
        let mut line = vec![0; mark.length as usize];
        let read = self.file.file().read_exact_at(&mut line, mark.offset);
        read.map(|()| line).map_err(|cause| disk::failed("read", self.file.path(), &cause))
    }

    pub(crate) fn len(&self) -> Result<u64> {
        Ok(self.file.metadata().map_err(Error::storage)?.len())
    }
}

/// A process killed inside its write leaves part of a record with no line end, and the next record
/// lands on the same line. The part was never acknowledged; the record after it was.
pub(super) fn parse(line: &[u8]) -> Option<AuditRecord> {
    serde_json::from_slice(line).ok().or_else(|| {
        let start = line.windows(RECORD_START.len()).rposition(|window| window == RECORD_START)?;
        serde_json::from_slice(&line[start..]).ok()
    })
}
