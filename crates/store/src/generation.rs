//! The registry's generation: a number that every change moves, and a cheap way to watch it.
//!
//! Opening a snapshot is too slow for every call. With files, a writer also puts the next generation in a small one,
//! *before* it commits. Whoever reads there the generation that they already hold has missed no commit. Any other value,
//! including one left by a writer that died before committing, only sends them to the database. With PostgreSQL, each
//! process [watches](crate::postgres) it.

use std::os::unix::fs::FileExt;

use skillbox_model::Result;
use skillbox_system::disk;

use crate::{BackEnd, Snapshot, Store, Table, Transaction};

const GENERATION: &str = "generation";

pub(crate) fn announce(file: &fs_err::File, generation: u64) -> Result<()> {
    file.file().write_all_at(&generation.to_le_bytes(), 0).map_err(|cause| disk::failed("write", file.path(), &cause))
}

impl Store {
    /// If this equals a generation that the caller has read, the registry has not changed since, unless another machine
    /// has changed it within the last second. It never waits.
    pub fn generation_hint(&self) -> Option<u64> {
        match &self.back_end {
            BackEnd::Files { generation } => {
                let mut bytes = [0; 8];
                generation.file().read_exact_at(&mut bytes, 0).ok().map(|()| u64::from_le_bytes(bytes))
            }
            BackEnd::Postgres(server) => server.watch.generation(),
        }
    }

    /// Reads the registry. `read` also gets the generation that it is looking at.
    pub fn read_registry<T>(&self, read: impl FnOnce(&Snapshot, u64) -> Result<T>) -> Result<T> {
        self.registry.read(|snapshot| read(snapshot, generation(snapshot)?))
    }

    /// Changes the registry in one durable step. `change` also gets the generation that it makes.
    pub fn change_registry<T>(&self, change: impl FnOnce(&mut Transaction, u64) -> Result<T>) -> Result<T> {
        self.registry.write(|transaction| {
            let next = (generation(transaction)? + 1).max(match self.back_end {
                BackEnd::Files { .. } => 0,
                // A standby that takes over may lack the last changes, and must not give out their numbers again.
                BackEnd::Postgres(_) => jiff::Timestamp::now().as_millisecond().cast_unsigned(),
            });
            let value = change(transaction, next)?;
            if transaction.has_changes() {
                transaction.put(Table::Meta, GENERATION, &next)?;
                match &self.back_end {
                    BackEnd::Files { generation } => announce(generation, next)?,
                    BackEnd::Postgres(_) => transaction.generation = Some(next),
                }
            }
            Ok(value)
        })
    }
}

pub(crate) fn generation(snapshot: &Snapshot) -> Result<u64> {
    Ok(snapshot.get(Table::Meta, GENERATION)?.unwrap_or(0))
}
