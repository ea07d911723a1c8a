//! A whole home as one zip file, made while other processes go on using it.
//!
//! The databases are in it as lines of `[table, key, value]`, so that a backup fits either back end.

use std::collections::HashSet;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use skillbox_model::{Code, Error, Result};
use skillbox_system::{WorkDir, disk};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::{AUDIT, BLOBS, BackEnd, Blobs, Database, REGISTRY, STATE, Store, generation};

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
        add(STATE_ROWS, &|to| dump(&self.state, to))?;
        add(AUDIT, &|to| self.audit.copy(to))?;
        add(REGISTRY_ROWS, &|to| dump(&self.registry, to))?;
        let mut add_bytes =
            |name: String, bytes: Vec<u8>| add(&name, &|to| to.write_all(&bytes).map_err(|cause| failed(&cause)));
        for (hex, _) in self.blobs.other_than(&HashSet::new())? {
            add_bytes(format!("{BLOBS}/{hex}"), self.blobs.unchecked(&hex)?.unwrap_or_default())?;
        }
        for file in files {
            add_bytes(
                format!("{FILES}/{}", file.display()),
                fs_err::read(self.home.join(file)).map_err(Error::storage)?,
            )?;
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
        let check_empty = || match &self.back_end {
            BackEnd::Postgres(server) => server.check_unused(),
            BackEnd::Files { .. }
                if [REGISTRY, STATE].iter().any(|name| self.home.join(name).exists())
                    || self.audit.reader()?.len()? > 0 =>
            {
                let hint = "Move that folder away, or point SKILLBOX_HOME at a new one.";
                Err(Error::new(Code::Conflict, format!("the home `{}` is in use", self.home.display()), hint))
            }
            BackEnd::Files { .. } => Ok(()),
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
        for file in &files {
            match file.strip_prefix(FILES) {
                Ok(own) if self.home.join(own).exists() => kept.push(own.to_owned()),
                Ok(own) => place(file, own)?,
                Err(_) => {}
            }
        }
        match &self.back_end {
            BackEnd::Postgres(server) => {
                let [registry, state] = [REGISTRY, STATE].map(|name| Database::in_file(draft.path().join(name)));
                server.import(&registry, &state, &Blobs::new(draft.path().join(BLOBS)), &draft.path().join(AUDIT))?;
            }
            BackEnd::Files { generation } => {
                // The registry comes last, so that no skill runs without its files and memory.
                let data = files.iter().map(PathBuf::as_path).filter(|file| !file.starts_with(FILES));
                data.chain([STATE, REGISTRY].map(Path::new)).try_for_each(|file| place(file, file))?;
                generation.announce(self.registry.read(generation::generation)?)?;
            }
        }
        disk::sync_tree(&self.home).map_err(Error::storage).map(|()| kept)
    }
}

/// Writes every row as of one moment, each as a line of JSON. Damage is not passed on.
fn dump(database: &Database, to: &mut dyn Write) -> Result<()> {
    database.check()?;
    database.read(|snapshot| {
        snapshot.all(|row| {
            serde_json::to_writer(&mut *to, &row)
                .map_err(std::io::Error::from)
                .and_then(|()| to.write_all(b"\n"))
                .map_err(Error::storage)
        })
    })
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
        Database::in_file(dir.join(database)).write(|transaction| {
            for row in serde_json::Deserializer::from_reader(rows).into_iter::<[String; 3]>() {
                let [table, key, value] = row.map_err(|cause| damaged(&cause))?;
                transaction.set_row(&table, &key, Some(&value))?;
            }
            transaction.check_format(&"the backup")
        })?;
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
