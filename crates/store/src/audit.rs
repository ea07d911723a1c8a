//! The audit log: one JSON record a line, appended by every process without a lock.

use std::io::{BufRead, BufReader, Seek, SeekFrom, Write};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use skillbox_model::{AuditRecord, Code, Error, Result};

use crate::disk;

/// How every record starts. Quotes inside JSON strings are escaped, so it occurs nowhere else.
const RECORD_START: &[u8] = br#"{"time":"#;
const BLOCK_BYTES: u64 = 64 * 1024;

/// How often a busy process looks whether its log is still in place. To the records written in
/// between, it is as if the log had been moved that much later.
const LOOK_INTERVAL: Duration = Duration::from_millis(2);

pub struct AuditLog {
    path: PathBuf,
    /// A file that is in the home for as long as the home is the one that was opened.
    anchor: fs_err::File,
    open: Mutex<(fs_err::File, Instant)>,
}

impl AuditLog {
    pub(crate) fn open(path: &Path, anchor: fs_err::File) -> Result<Self> {
        Ok(Self { path: path.to_owned(), anchor, open: Mutex::new((open_for_appending(path)?, Instant::now())) })
    }

    /// Appends a record in one write, so that records never interleave. It then survives the end of
    /// this process, but a power cut only after [`AuditLog::sync`] or the kernel's own write-back.
    /// If the log has been moved away or deleted, a new one is begun.
    pub fn append(&self, record: &AuditRecord) -> Result<()> {
        let mut line = Vec::with_capacity(512);
        serde_json::to_writer(&mut line, record).map_err(Error::internal)?;
        line.push(b'\n');

        let (file, looked) = &mut *self.open.lock();
        if looked.elapsed() > LOOK_INTERVAL {
            if !is_in_place(file) {
                if !is_in_place(&self.anchor) {
                    return Err(Error::new(Code::Storage, "the home has been moved or replaced", "Restart skillbox."));
                }
                *file = open_for_appending(&self.path)?;
            }
            *looked = Instant::now();
        }
        if file.write(&line).map_err(Error::storage)? < line.len() {
            return Err(disk::failed("write", &self.path, &"only part of a record fitted"));
        }
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        let file = self.open.lock().0.try_clone();
        file.and_then(|file| file.sync_data()).map_err(Error::storage)
    }

    /// The log as it is now, for reading.
    pub fn reader(&self) -> Result<AuditReader> {
        open_for_appending(&self.path).map(AuditReader)
    }
}

fn open_for_appending(path: &Path) -> Result<fs_err::File> {
    disk::private_file().append(true).open(path).map_err(Error::storage)
}

fn is_in_place(file: &fs_err::File) -> bool {
    let identity = |metadata: std::io::Result<std::fs::Metadata>| metadata.ok().map(|found| (found.dev(), found.ino()));
    identity(file.metadata()) == identity(std::fs::metadata(file.path()))
}

pub struct AuditReader(fs_err::File);

impl AuditReader {
    /// The time of the first record, which tells this log from the one that it replaced.
    pub(crate) fn identity(&self) -> String {
        let mut start = [0; 40];
        let read = self.0.file().read_exact_at(&mut start, 0);
        read.map(|()| String::from_utf8_lossy(&start).into_owned()).unwrap_or_default()
    }

    /// The latest `limit` records that match, newest first. It ends early when `go_on` says so.
    pub fn latest(
        &self,
        limit: usize,
        matches: impl Fn(&AuditRecord) -> bool,
        go_on: impl Fn() -> bool,
    ) -> Result<Vec<AuditRecord>> {
        let mut found = Vec::new();
        self.read_backwards(|record| {
            if found.len() == limit || !go_on() {
                return ControlFlow::Break(());
            }
            found.extend(matches(&record).then_some(record));
            ControlFlow::Continue(())
        })?;
        Ok(found)
    }

    /// Visits records from the newest to the oldest, until `visit` breaks.
    pub fn read_backwards(&self, mut visit: impl FnMut(AuditRecord) -> ControlFlow<()>) -> Result<()> {
        let mut end = self.len()?;
        let mut partial_line = Vec::new();
        while end > 0 {
            let start = end.saturating_sub(BLOCK_BYTES);
            let mut block = vec![0; usize::try_from(end - start).map_err(Error::internal)?];
            let read = self.0.file().read_exact_at(&mut block, start);
            read.map_err(|cause| disk::failed("read", self.0.path(), &cause))?;
            block.append(&mut partial_line);

            let mut lines = block.split(|byte| *byte == b'\n');
            if start > 0 {
                partial_line = lines.next().unwrap_or_default().to_vec();
            }
            if lines.rev().filter_map(parse).try_for_each(&mut visit).is_break() {
                break;
            }
            end = start;
        }
        Ok(())
    }

    /// Visits the whole lines from `offset` on, and returns the offset after the last.
    pub(crate) fn read_from(&self, mut offset: u64, mut visit: impl FnMut(AuditRecord)) -> Result<u64> {
        let mut reader = BufReader::new(&self.0);
        reader.seek(SeekFrom::Start(offset)).map_err(Error::storage)?;
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line).map_err(Error::storage)? > 0 && line.ends_with(b"\n") {
            offset += line.len() as u64;
            parse(&line).into_iter().for_each(&mut visit);
            line.clear();
        }
        Ok(offset)
    }

    pub(crate) fn len(&self) -> Result<u64> {
        Ok(self.0.metadata().map_err(Error::storage)?.len())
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

    fn both_ways(log: &AuditLog) -> Vec<u64> {
        let (log, mut forwards, mut backwards) = (log.reader().unwrap(), Vec::new(), Vec::new());
        log.read_from(0, |record| forwards.extend(record.skill_id)).unwrap();
        log.read_backwards(|record| {
            backwards.extend(record.skill_id);
            ControlFlow::Continue(())
        })
        .unwrap();
        backwards.reverse();
        assert_eq!(forwards, backwards);
        forwards
    }

    #[test]
    fn records_read_the_same_in_both_directions_across_blocks() {
        let dir = tempfile::tempdir().unwrap();
        let log = crate::Store::open(dir.path()).unwrap().audit;
        (0..3000).for_each(|number| log.append(&numbered(number)).unwrap());
        assert!(log.reader().unwrap().len().unwrap() > 3 * BLOCK_BYTES);
        assert_eq!(both_ways(&log), (0..3000).collect::<Vec<_>>());
    }

    #[test]
    fn a_deleted_log_is_begun_again_but_not_in_another_home() {
        let dir = tempfile::tempdir().unwrap();
        let log = crate::Store::open(&dir.path().join("home")).unwrap().audit;
        std::fs::remove_file(dir.path().join("home/audit.jsonl")).unwrap();
        std::thread::sleep(2 * LOOK_INTERVAL);
        log.append(&numbered(1)).unwrap();
        assert_eq!(both_ways(&log), [1]);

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
            assert_eq!(both_ways(&log), [1]);
            log.append(&numbered(2)).unwrap();
            assert_eq!(both_ways(&log), [1, 2]);
        }
    }
}
