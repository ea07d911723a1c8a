//! The audit log: one JSON record a line, appended by every process without a lock.

mod index;
mod marks;

use std::io::Write;
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skillbox_model::{AuditRecord, Code, Error, Result};

pub use marks::{AuditFilter, Mark};
use skillbox_system::disk;

use index::Index;

/// How every record starts. Quotes inside JSON strings are escaped, so it occurs nowhere else.
const RECORD_START: &[u8] = br#"{"time":"#;
/// Processes append without waiting for each other, so records are in order only roughly.
const DISORDER_MS: f64 = 600_000.0;
/// Each time that the log has grown by this much, it is worth indexing.
const STRETCH_BYTES: u64 = 2 << 20;

/// How often a busy process looks whether its log is still in place. To the records written in
/// between, it is as if the log had been moved that much later.
const LOOK_INTERVAL: Duration = Duration::from_millis(2);

pub struct AuditLog {
    path: PathBuf,
    /// A file that is in the home for as long as the home is the one that was opened.
    anchor: fs_err::File,
    /// With when it was last looked at, and how many stretches long it was then.
    open: Mutex<(fs_err::File, Instant, u64)>,
    has_grown: AtomicBool,
}

impl AuditLog {
    pub(crate) fn open(path: &Path, anchor: fs_err::File) -> Result<Self> {
        let file = open_for_appending(path)?;
        let stretches = file.metadata().map_err(Error::storage)?.len() / STRETCH_BYTES;
        Ok(Self {
            path: path.to_owned(),
            anchor,
            open: Mutex::new((file, Instant::now(), stretches)),
            has_grown: false.into(),
        })
    }

    /// Appends a record in one write, so that records never interleave. It then survives the end of
    /// this process, but a power cut only after [`AuditLog::sync`] or the kernel's own write-back.
    /// If the log has been moved away or deleted, a new one is begun.
    pub fn append(&self, record: &AuditRecord) -> Result<()> {
        let mut line = Vec::with_capacity(512);
        serde_json::to_writer(&mut line, record).map_err(Error::internal)?;
        line.push(b'\n');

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
        if file.write(&line).map_err(Error::storage)? < line.len() {
            return Err(disk::failed("write", &self.path, &"only part of a record fitted"));
        }
        Ok(())
    }

    /// Whether it is time for [`crate::Store::digest_audit_log`]. It says so once.
    pub fn has_grown(&self) -> bool {
        self.has_grown.load(Ordering::Relaxed) && self.has_grown.swap(false, Ordering::Relaxed)
    }

    pub fn sync(&self) -> Result<()> {
        let file = self.open.lock().0.try_clone();
        file.and_then(|file| file.sync_data()).map_err(Error::storage)
    }

    /// The log as it is now, for reading.
    pub fn reader(&self) -> Result<AuditReader> {
        Ok(AuditReader { file: open_for_appending(&self.path)?, index: self.path.with_file_name("index/audit") })
    }
}

fn open_for_appending(path: &Path) -> Result<fs_err::File> {
    disk::private_file().append(true).open(path).map_err(Error::storage)
}

fn is_in_place(file: &fs_err::File) -> bool {
    let identity = |metadata: std::io::Result<std::fs::Metadata>| metadata.ok().map(|found| (found.dev(), found.ino()));
    identity(file.metadata()) == identity(std::fs::metadata(file.path()))
}

pub struct AuditReader {
    file: fs_err::File,
    index: PathBuf,
}

impl AuditReader {
    /// The time of the first record, which tells this log from the one that it replaced.
    pub(crate) fn identity(&self) -> String {
        let mut start = [0; 40];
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
            mark.is_record() && filter.since.is_some_and(|since| early(since) > mark.wall_time_ms + DISORDER_MS)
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
        let (mut index, damaged) =
            (Index::open(self)?, |marks: &[Mark]| marks.iter().filter(|mark| !mark.is_record()).count());
        (0..index.blocks).try_fold(damaged(&index.tail), |count, number| Ok(count + damaged(&index.block(number)?)))
    }

    pub(crate) fn record(&self, mark: &Mark) -> Result<Option<AuditRecord>> {
        self.line(mark).map(|line| parse(&line))
    }

    fn line(&self, mark: &Mark) -> Result<Vec<u8>> {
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
fn parse(line: &[u8]) -> Option<AuditRecord> {
    serde_json::from_slice(line).ok().or_else(|| {
        let start = line.windows(RECORD_START.len()).rposition(|window| window == RECORD_START)?;
        serde_json::from_slice(&line[start..]).ok()
    })
}

#[cfg(test)]
mod tests {
    use skillbox_model::Event;

    use super::*;

    fn numbered(number: u64) -> AuditRecord {
        AuditRecord { skill_id: Some(number), detail: Some(r#"{"time":"#.to_owned()), ..AuditRecord::now(Event::Run) }
    }

    fn found(log: &AuditLog, filter: &AuditFilter) -> Vec<u64> {
        let records = log.reader().unwrap().latest(filter, usize::MAX, |_| true, || true).unwrap();
        records.iter().rev().filter_map(|record| record.skill_id).collect()
    }

    fn all(log: &AuditLog) -> Vec<u64> {
        found(log, &AuditFilter::default())
    }

    #[test]
    fn a_search_finds_the_same_whatever_has_happened_to_the_index_or_the_log() {
        let dir = tempfile::tempdir().unwrap();
        let (log, index) = (crate::Store::open(dir.path()).unwrap().audit, dir.path().join("index/audit"));
        for number in 0..4096 {
            let (skill, agent) = (Some(format!("x/s-{}", number % 7)), format!("a{}", number % 5).parse().ok());
            log.append(&AuditRecord {
                skill,
                agent,
                error: (number % 3 == 0).then_some(Code::Timeout),
                ..numbered(number)
            })
            .unwrap();
        }
        let filter = AuditFilter {
            skill: Some("s_0".into()),
            agent: "a0".parse().ok(),
            only_failures: true,
            ..AuditFilter::default()
        };
        let check = |numbers: &[u64]| {
            assert_eq!(all(&log), numbers);
            assert_eq!(
                found(&log, &filter),
                numbers.iter().copied().filter(|number| number % 105 == 0).collect::<Vec<_>>()
            );
        };
        let mut numbers: Vec<_> = (0..4096).collect();
        check(&numbers);
        let sound = std::fs::read(&index).unwrap();
        assert!(sound.len() > 4 * index::MARKS_IN_A_BLOCK * size_of::<Mark>());
        for place in [0, sound.len() / 2, sound.len() - 1] {
            let mut bytes = sound.clone();
            bytes[place] ^= 1;
            for damaged in [&bytes, &sound[..place]] {
                std::fs::write(&index, damaged).unwrap();
                check(&numbers);
                assert!(std::fs::read(&index).unwrap() == sound);
            }
        }
        for gone in [100..101, 2000..4095, 0..1] {
            let mut lines: Vec<_> =
                std::fs::read_to_string(&log.path).unwrap().split_inclusive('\n').map(String::from).collect();
            lines.drain(gone.clone());
            numbers.drain(gone);
            std::fs::write(&log.path, lines.concat()).unwrap();
            check(&numbers);
        }
    }

    #[test]
    fn a_deleted_log_is_begun_again_but_not_in_another_home() {
        let dir = tempfile::tempdir().unwrap();
        let log = crate::Store::open(&dir.path().join("home")).unwrap().audit;
        std::fs::remove_file(dir.path().join("home/audit.jsonl")).unwrap();
        std::thread::sleep(2 * LOOK_INTERVAL);
        log.append(&numbered(1)).unwrap();
        assert_eq!(all(&log), [1]);

        std::fs::remove_dir_all(dir.path().join("home")).unwrap();
        crate::Store::open(&dir.path().join("home")).unwrap();
        std::thread::sleep(2 * LOOK_INTERVAL);
        assert!(log.append(&numbered(2)).unwrap_err().message.contains("replaced"));
    }

    #[test]
    fn a_record_torn_at_any_byte_costs_no_other_record() {
        let torn = serde_json::to_vec(&numbered(99)).unwrap();
        for length in 0..torn.len() {
            let dir = tempfile::tempdir().unwrap();
            let log = crate::Store::open(dir.path()).unwrap().audit;
            log.append(&numbered(1)).unwrap();
            log.open.lock().0.write_all(&torn[..length]).unwrap();
            assert_eq!(all(&log), [1]);
            log.append(&numbered(2)).unwrap();
            assert_eq!(all(&log), [1, 2]);
        }
    }
}
