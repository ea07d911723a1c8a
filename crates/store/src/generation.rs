//! The registry's generation: a number that every change moves, and a cheap way to watch it.
//!
//! Opening a snapshot of a shared redb file takes several locks, which is too slow for every call.
//! So a writer also puts the next generation in a small file, *before* it commits. Whoever reads
//! there the generation that they already hold has missed no commit. Any other value, including one
//! left by a writer that died before committing, only sends them to the database.

use std::os::unix::fs::FileExt;
use std::path::Path;

use skillbox_model::{Error, Result};
use skillbox_system::disk;

use crate::{Snapshot, Store, Table, Transaction};

const GENERATION: &str = "generation";

pub(crate) struct GenerationFile(fs_err::File);

impl GenerationFile {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        disk::private_file().write(true).open(path).map(Self).map_err(Error::storage)
    }

    pub(crate) fn handle(&self) -> Result<fs_err::File> {
        self.0.try_clone().map_err(Error::storage)
    }

    pub(crate) fn write(&self, generation: u64) -> Result<()> {
        let written = self.0.file().write_all_at(&generation.to_le_bytes(), 0);
        written.map_err(|cause| disk::failed("write", self.0.path(), &cause))
    }
}

impl Store {
    /// If this equals a generation that the caller has read, the registry has not changed since.
    pub fn generation_hint(&self) -> Option<u64> {
        let mut bytes = [0; 8];
        self.generation.0.file().read_exact_at(&mut bytes, 0).ok()?;
        Some(u64::from_le_bytes(bytes))
    }

    /// Reads the registry. `read` also gets the generation that it is looking at.
    pub fn read_registry<T>(&self, read: impl FnOnce(&Snapshot, u64) -> Result<T>) -> Result<T> {
        self.registry.read(|snapshot| read(snapshot, generation(snapshot)?))
    }

    /// Changes the registry in one durable step. `change` also gets the generation that it makes.
    pub fn change_registry<T>(&self, change: impl FnOnce(&mut Transaction, u64) -> Result<T>) -> Result<T> {
        self.registry.write(|transaction| {
            let next = generation(transaction)? + 1;
            let value = change(transaction, next)?;
            if transaction.has_changes() {
                transaction.put(Table::Meta, GENERATION, &next)?;
                self.generation.write(next)?;
            }
            Ok(value)
        })
    }
}

fn generation(snapshot: &Snapshot) -> Result<u64> {
    Ok(snapshot.get(Table::Meta, GENERATION)?.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_moves_the_generation_and_every_handle_sees_it() {
        let home = tempfile::tempdir().unwrap();
        let (writer, watcher) = (Store::open(home.path()).unwrap(), Store::open(home.path()).unwrap());
        writer.change_registry(|transaction, _| transaction.put(Table::Skills, "a", &1)).unwrap();
        writer.change_registry(|_, _| Ok(())).unwrap();
        assert_eq!(watcher.generation_hint(), Some(1));
        assert_eq!(watcher.read_registry(|_, generation| Ok(generation)), Ok(1));
    }
}
