//! What skillbox keeps on disk. This is the only crate that names a database.
//!
//! Any number of processes may use one home at once, and any of them may be killed at any time.
//! Everything here blocks, apart from [`Store::generation_hint`] and [`AuditLog::append`].

mod audit;
mod blobs;
mod database;
pub mod disk;
mod generation;
mod locks;
mod statistics;
mod transaction;

use std::path::Path;

use skillbox_model::Result;

pub use audit::{AuditLog, AuditReader};
pub use blobs::Blobs;
pub use database::Database;
use generation::GenerationFile;
pub use locks::{Lock, Locks};
pub use transaction::{Snapshot, Table, Transaction};

/// One home's data.
pub struct Store {
    registry: Database,
    generation: GenerationFile,
    /// What skills remember. A commit empties other processes' caches of the file that it is in,
    /// so this is kept apart from the registry.
    pub state: Database,
    pub blobs: Blobs,
    pub audit: AuditLog,
    pub locks: Locks,
}

impl Store {
    /// Opens a home, creating it if need be. The databases are opened when first used.
    pub fn open(home: &Path) -> Result<Self> {
        disk::create_private_dir(home)?;
        let generation = GenerationFile::open(&home.join("generation"))?;
        Ok(Self {
            registry: Database::new(home.join("registry.redb")),
            state: Database::new(home.join("state.redb")),
            blobs: Blobs::new(home.join("blobs")),
            audit: AuditLog::open(&home.join("audit.jsonl"), generation.handle()?)?,
            locks: Locks::new(home.join("locks")),
            generation,
        })
    }
}
