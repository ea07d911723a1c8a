//! Reading a file on this machine.

use std::io::{BufRead, BufReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use skillbox_model::{FileRange, Result};

use super::window::ENOUGH_BYTES;
use super::{Files, Resolved, not_found, on_denylist};
use crate::Wanted;

/// The bytes from the range's first line on, as many as a window can need. `keys` are files that
/// skillbox itself logs in with.
pub(super) fn read(
    files: &Files,
    dirs: &[String],
    keys: &[PathBuf],
    range: &FileRange,
    wanted: &Wanted,
) -> Result<Vec<u8>> {
    let path = std::fs::canonicalize(&range.path).map_err(|_| not_found())?;
    let roots = dirs.iter().filter_map(|dir| std::fs::canonicalize(dir).ok()).collect();
    // Merely opening a device can do something, so the path is judged first.
    let metadata = std::fs::metadata(&path).map_err(|_| not_found())?;
    let mut resolved = Resolved { path, roots, is_regular: metadata.is_file(), links: metadata.nlink() };
    let root = files.check_resolved(&resolved)?;

    let root = if root == resolved.path { root.parent().unwrap_or(root) } else { root };
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::NOFOLLOW;
    let open = || {
        let beneath = resolved.path.strip_prefix(root).map_err(std::io::Error::other)?;
        let mut options = OpenOptions::new();
        Dir::open_ambient_dir(root, ambient_authority())?
            .open_with(beneath, options.read(true).custom_flags(flags.bits().cast_signed()))
    };
    let file = open().map_err(|_| not_found())?.into_std();

    // The path may have changed since, so what was opened is judged as well.
    let opened = file.metadata().map_err(|_| not_found())?;
    (resolved.is_regular, resolved.links) = (opened.is_file(), opened.nlink());
    resolved.path = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or(resolved.path);
    files.check_resolved(&resolved)?;
    let is_opened = |other: &std::fs::Metadata| (other.dev(), other.ino()) == (opened.dev(), opened.ino());
    if !is_opened(&metadata) {
        return Err(not_found());
    }
    if keys.iter().filter_map(|key| std::fs::metadata(key).ok()).any(|key| is_opened(&key)) {
        return Err(on_denylist());
    }

    let mut reader = BufReader::with_capacity(256 << 10, wanted.reading(file));
    let mut bytes = Vec::new();
    let read =
        skip_lines(&mut reader, range.start_line - 1).and_then(|()| reader.take(ENOUGH_BYTES).read_to_end(&mut bytes));
    read.map_err(|_| not_found())?;
    Ok(bytes)
}

fn skip_lines(reader: &mut impl BufRead, mut lines: u64) -> std::io::Result<()> {
    while lines > 0 {
        let buffer = reader.fill_buf()?;
        let (ends, mut used) = (memchr::memchr_iter(b'\n', buffer).count() as u64, buffer.len());
        if used == 0 {
            break;
        }
        if ends >= lines {
            used = memchr::memchr_iter(b'\n', buffer)
                .zip(1..)
                .find(|(_, line)| *line == lines)
                .map_or(used, |(end, _)| end + 1);
        }
        lines = lines.saturating_sub(ends);
        reader.consume(used);
    }
    Ok(())
}
