//! A whole home as one zip file, made while other processes go on using it.
//!
//! The databases are in it as lines of `[table, key, value]`, so that a backup does not depend on redb's file format.

use std::io::{BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use skillbox_model::{Code, Error, Result};
use skillbox_system::{WorkDir, disk};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::{AUDIT, BLOBS, Database, REGISTRY, STATE, Store};

const REGISTRY_ROWS: &str = "registry.jsonl";
const STATE_ROWS: &str = "state.jsonl";
const FILES: &str = "files";

impl Store {
    /// Creates `path` in one step, unless it exists. `files` are the home's others, such as its settings, as relative paths.
    ///
    /// Each part is read after those that refer to it: memory and records name skills, and skills name blobs.
    pub fn back_up(&self, path: &Path, files: &[PathBuf]) -> Result<()> {
        let _kept = self.keep_blobs()?;
        let failed = |cause: &dyn std::fmt::Display| Error {
            hint: "Name a new file, in a folder that you can write to and that has room.".to_owned(),
            ..disk::failed("write", path, cause)
        };
        if path.exists() {
            return Err(Error::new(Code::Conflict, format!("`{}` exists", path.display()), "Name a new file."));
        }
        // It holds secrets, so one that a killed process leaves is plain to see.
        let draft = tempfile::Builder::new()
            .prefix("skillbox-backup-")
            .suffix(".partial")
            .tempfile_in(path.parent().unwrap_or(path));
        let draft = draft.map_err(|cause| failed(&cause))?;
        let mut archive = ZipWriter::new(BufWriter::new(draft.as_file()));
        let mut add = |name: &str, write: &dyn Fn(&mut dyn Write) -> Result<()>| {
            let options =
                SimpleFileOptions::default().large_file(true).unix_permissions(0o600).compression_level(Some(2));
            archive.start_file(name, options).map_err(|cause| failed(&cause))?;
            let mut buffered = BufWriter::new(&mut archive);
            write(&mut buffered)?;
            buffered.flush().map_err(|cause| failed(&cause))
        };
        // The audit log grows as it is read.
        let copy = |file: &Path, to: &mut dyn Write| {
            let file = fs_err::File::open(self.home.join(file)).map_err(Error::storage)?;
            let size = file.metadata().map_err(Error::storage)?.len();
            std::io::copy(&mut file.take(size), to).map(drop).map_err(|cause| failed(&cause))
        };
        add(STATE_ROWS, &|to| self.state.dump(to))?;
        add(AUDIT, &|to| copy(AUDIT.as_ref(), to))?;
        add(REGISTRY_ROWS, &|to| self.registry.dump(to))?;
        for name in self.blobs.names()? {
            let name = format!("{BLOBS}/{name}");
            add(&name, &|to| copy(name.as_ref(), to))?;
        }
        for file in files {
            add(&format!("{FILES}/{}", file.display()), &|to| copy(file, to))?;
        }
        archive.finish().map_err(|cause| failed(&cause))?.flush().map_err(|cause| failed(&cause))?;
        draft.as_file().sync_all().map_err(|cause| failed(&cause))?;
        draft.persist_noclobber(path).map_err(|cause| failed(&cause))?;
        disk::sync_parent(path).map_err(|cause| failed(&cause))
    }

    /// Fills a home that holds nothing yet. All of the backup is read before any of it is put in place.
    /// Returns the files that the home already had, which are kept.
    pub fn restore(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let _sole = self.own_blobs()?;
        let check_empty = || {
            if [REGISTRY, STATE].iter().any(|name| self.home.join(name).exists()) || self.audit.reader()?.len()? > 0 {
                let hint = "Move that folder away, or point SKILLBOX_HOME at a new one.";
                return Err(Error::new(Code::Conflict, format!("the home `{}` is in use", self.home.display()), hint));
            }
            Ok(())
        };
        check_empty()?;
        let draft = WorkDir::beside(&self.home.join(REGISTRY))?;
        let files = unpack(path, draft.path())?;
        disk::sync_tree(draft.path()).map_err(Error::storage)?;
        check_empty()?;

        let place = |from: &Path, to: &Path| {
            let to = self.home.join(to);
            disk::create_private_dir(to.parent().unwrap_or(&self.home))?;
            fs_err::rename(draft.path().join(from), to).map_err(Error::storage)
        };
        let mut kept = Vec::new();
        for file in files {
            match file.strip_prefix(FILES) {
                Ok(own) if self.home.join(own).exists() => kept.push(own.to_owned()),
                own => place(&file, own.unwrap_or(&file))?,
            }
        }
        // The registry comes last, so that no skill runs without its files and memory.
        [STATE, REGISTRY].iter().try_for_each(|name| place(name.as_ref(), name.as_ref()))?;
        disk::sync_tree(&self.home).map_err(Error::storage)?;
        self.generation.write(self.read_registry(|_, generation| Ok(generation))?).map(|()| kept)
    }
}

/// Returns the files other than the databases.
fn unpack(path: &Path, dir: &Path) -> Result<Vec<PathBuf>> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::invalid_input(
            format!("it is damaged, or no backup: {cause}"),
            "Give a file that `skillbox backup` wrote.",
        )
    };
    let file =
        fs_err::File::open(path).map_err(|cause| Error::new(Code::NotFound, cause.to_string(), "Check the path."))?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|cause| damaged(&cause))?;
    for (rows, database) in [(REGISTRY_ROWS, REGISTRY), (STATE_ROWS, STATE)] {
        let rows = BufReader::new(archive.by_name(rows).map_err(|cause| damaged(&cause))?);
        let rows = serde_json::Deserializer::from_reader(rows).into_iter();
        Database::load(&dir.join(database), rows.map(|row| row.map_err(|cause| damaged(&cause))))?;
    }
    let mut files = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).map_err(|cause| damaged(&cause))?;
        let name = entry.enclosed_name().ok_or_else(|| damaged(&"a path in it leads out of the home"))?;
        if name == Path::new(AUDIT) || (!entry.is_dir() && [BLOBS, FILES].iter().any(|folder| name.starts_with(folder)))
        {
            let to = dir.join(&name);
            fs_err::create_dir_all(to.parent().unwrap_or(dir)).map_err(Error::storage)?;
            let mut file = disk::private_file().write(true).open(to).map_err(Error::storage)?;
            std::io::copy(&mut entry, &mut file).map_err(|cause| match cause.kind() {
                std::io::ErrorKind::StorageFull => Error::storage(cause),
                _ => damaged(&cause),
            })?;
            files.push(name);
        }
    }
    Ok(files)
}
