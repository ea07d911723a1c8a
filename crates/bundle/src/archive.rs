//! Zip archives. One is unpacked into a private folder, and then read as any tree is.

use std::fmt::Display;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};

use skillbox_model::{Error, Result};
use skillbox_system::{WorkDir, disk};
use zip::write::SimpleFileOptions;

use crate::{check_paths, invalid, unreadable};

/// An archive may hold many skills.
pub const MAX_BYTES: u64 = 256 << 20;
pub(crate) const MAX_ENTRIES: usize = 50_000;

pub(crate) struct Unpacked {
    _dir: WorkDir,
    /// Named after the archive, which names a skill that has no other name.
    pub(crate) root: PathBuf,
}

impl Unpacked {
    /// The path as it would be if the archive were a folder at `archive`.
    pub(crate) fn rename(&self, path: &Path, archive: &Path) -> PathBuf {
        archive.iter().chain(path.strip_prefix(&self.root).unwrap_or(path)).collect()
    }
}

pub(crate) fn unpack(path: &Path) -> Result<Unpacked> {
    let damaged =
        |cause: &dyn Display| invalid(&format!("the archive is damaged: {cause}"), "Download or pack it again.");
    let too_large = || {
        let problem =
            format!("the archive has more than {MAX_ENTRIES} files, or unpacks to more than {} MiB", MAX_BYTES >> 20);
        invalid(&problem, "Split it.")
    };
    let file = std::io::BufReader::new(std::fs::File::open(path).map_err(unreadable)?);
    let mut archive = zip::ZipArchive::new(file).map_err(|cause| damaged(&cause))?;
    if archive.len() > MAX_ENTRIES || archive.decompressed_size().is_some_and(|size| size > MAX_BYTES.into()) {
        return Err(too_large());
    }

    if archive.has_duplicate_names() {
        return Err(invalid(
            "two files in the archive clash, having the same name",
            "Pack it again, into a new archive.",
        ));
    }

    let mut files = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(|cause| damaged(&cause))?;
        // Windows PowerShell writes backslashes, and `zip -r x .` a leading dot.
        let name =
            entry.name().map_err(|cause| damaged(&cause))?.replace('\\', "/").trim_start_matches("./").to_owned();
        if entry.is_symlink() {
            return Err(invalid(&format!("`{name}` in the archive is a link"), "Pack the file itself."));
        }
        files.extend((!name.ends_with('/') && !name.is_empty()).then_some((index, name)));
    }
    check_paths(files.iter().map(|(_, name)| name.as_str()))?;

    let dir = WorkDir::temporary()?;
    let root = dir.path().canonicalize().map_err(Error::storage)?.join(path.file_stem().unwrap_or_default());
    std::fs::create_dir(&root).map_err(Error::storage)?;
    let mut bytes_left = MAX_BYTES;
    for (index, name) in files {
        let mut bytes = Vec::new();
        let entry = archive.by_index(index).map_err(|cause| damaged(&cause))?;
        entry.take(bytes_left + 1).read_to_end(&mut bytes).map_err(|cause| damaged(&cause))?;
        bytes_left = bytes_left.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;
        disk::write_beneath(&root, name.as_ref(), &bytes)?;
    }
    Ok(Unpacked { _dir: dir, root })
}

/// The same files always give the same bytes.
pub fn pack(files: impl IntoIterator<Item = Result<(String, Vec<u8>)>>) -> Result<Vec<u8>> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for file in files {
        let (name, bytes) = file?;
        archive.start_file(name, SimpleFileOptions::default()).map_err(Error::internal)?;
        archive.write_all(&bytes).map_err(Error::internal)?;
    }
    Ok(archive.finish().map_err(Error::internal)?.into_inner())
}
