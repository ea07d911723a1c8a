//! The marks of the log's lines, in blocks. It is derived, and needs no lock: a block's place and bytes follow from
//! the log alone, so whoever writes it writes the same. A block that does not check out is made again.

use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use skillbox_model::{Error, Result};
use zerocopy::IntoBytes;

use super::reader::parse;
use super::{AuditReader, Mark};
use skillbox_system::disk;

pub(super) const MARKS_IN_A_BLOCK: usize = 1024;
/// The marks, and their checksum.
const BLOCK_BYTES: u64 = (MARKS_IN_A_BLOCK * size_of::<Mark>() + 4) as u64;

pub(super) struct Index<'a> {
    log: &'a AuditReader,
    file: fs_err::File,
    /// Has been fed what tells this log, and this layout, from any other.
    checksum: crc32fast::Hasher,
    pub(super) blocks: u64,
    /// Those after the last whole block.
    pub(super) tail: Vec<Mark>,
}

impl<'a> Index<'a> {
    /// Brings it up to date with the log.
    pub(super) fn open(log: &'a AuditReader) -> Result<Self> {
        log.index.parent().map(disk::create_private_dir).transpose()?;
        let file = disk::private_file().write(true).open(&log.index).map_err(Error::storage)?;
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(format!("{} {}", log.identity(), env!("CARGO_PKG_VERSION")).as_bytes());
        let blocks = file.metadata().map_err(Error::storage)?.len() / BLOCK_BYTES;
        let mut index = Self { log, file, checksum, blocks, tail: Vec::new() };
        match blocks.checked_sub(1).and_then(|last| index.stored(last)?.pop()).filter(|last| index.is_in_the_log(last))
        {
            Some(last) => index.extend_from(last.end())?,
            None => index.rebuild()?,
        }
        Ok(index)
    }

    pub(super) fn block(&mut self, number: u64) -> Result<Vec<Mark>> {
        if let Some(marks) = self.stored(number) {
            return Ok(marks);
        }
        self.rebuild()?;
        self.stored(number)
            .ok_or_else(|| disk::failed("read", &self.log.index, &"the audit log changed while it was searched"))
    }

    /// It is not if the log has been cut, or lines have been added or deleted.
    fn is_in_the_log(&self, mark: &Mark) -> bool {
        let is_same =
            |line: Vec<u8>| Mark::of(parse(&line).as_ref(), mark.offset, line.len()).as_bytes() == mark.as_bytes();
        self.log.line(mark).is_ok_and(|line| line.ends_with(b"\n") && is_same(line))
    }

    fn rebuild(&mut self) -> Result<()> {
        let stale = std::mem::take(&mut self.blocks);
        self.extend_from(0)?;
        if stale > self.blocks { self.file.set_len(self.blocks * BLOCK_BYTES).map_err(Error::storage) } else { Ok(()) }
    }

    fn extend_from(&mut self, mut offset: u64) -> Result<()> {
        let (mut reader, mut line) = (BufReader::with_capacity(64 << 10, &self.log.file), Vec::new());
        reader.seek(SeekFrom::Start(offset)).map_err(Error::storage)?;
        self.tail.clear();
        let mut can_store = true;
        while reader.read_until(b'\n', &mut line).map_err(Error::storage)? > 0 && line.ends_with(b"\n") {
            self.tail.push(Mark::of(parse(&line).as_ref(), offset, line.len()));
            offset += line.len() as u64;
            line.clear();
            if can_store && self.tail.len() == MARKS_IN_A_BLOCK {
                let block = [self.tail.as_bytes(), &self.sum(self.blocks, &self.tail)].concat();
                // On a full disk, the log can still be searched.
                can_store = self.file.file().write_all_at(&block, self.blocks * BLOCK_BYTES).is_ok();
                if can_store {
                    self.blocks += 1;
                    self.tail.clear();
                }
            }
        }
        Ok(())
    }

    fn stored(&self, number: u64) -> Option<Vec<Mark>> {
        let (mut marks, mut sum, start) = (vec![Mark::default(); MARKS_IN_A_BLOCK], [0; 4], number * BLOCK_BYTES);
        self.file.file().read_exact_at(marks.as_mut_bytes(), start).ok()?;
        self.file.file().read_exact_at(&mut sum, start + BLOCK_BYTES - 4).ok()?;
        (sum == self.sum(number, &marks)).then_some(marks)
    }

    fn sum(&self, number: u64, marks: &[Mark]) -> [u8; 4] {
        let mut checksum = self.checksum.clone();
        checksum.update(number.as_bytes());
        checksum.update(marks.as_bytes());
        checksum.finalize().to_le_bytes()
    }
}
