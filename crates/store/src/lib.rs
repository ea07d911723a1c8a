//! What skillbox keeps on disk. This is the only crate that names a database.
//!
//! Any number of processes may use one home at once, and any of them may be killed at any time.
//! Everything here blocks, apart from [`Store::generation_hint`] and [`AuditLog::append`].

mod audit;
mod backup;
mod blobs;
mod database;
mod generation;
mod locks;
mod statistics;
mod transaction;

use std::path::{Path, PathBuf};

use skillbox_model::Result;
use skillbox_system::disk;

pub use audit::{AuditFilter, AuditLog, AuditReader};
pub use blobs::Blobs;
pub use database::Database;
use generation::GenerationFile;
pub use locks::{Lock, Locks};
pub use transaction::{Snapshot, Table, Transaction};

const REGISTRY: &str = "registry.redb";
const STATE: &str = "state.redb";
const BLOBS: &str = "blobs";
const SCHEDULER: &str = "scheduler";
const SERVER_URL: &str = "server-url";
const AUDIT: &str = "audit.jsonl";

/// One home's data.
pub struct Store {
    home: PathBuf,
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
            registry: Database::new(home.join(REGISTRY)),
            state: Database::new(home.join(STATE)),
            blobs: Blobs::new(home.join(BLOBS)),
            audit: AuditLog::open(&home.join(AUDIT), generation.handle()?)?,
            locks: Locks::new(home.join("locks")),
            generation,
            home: home.to_owned(),
        })
    }

    /// No blob is deleted while this is held. Hold it from storing a blob until the commit that refers to it.
    pub fn keep_blobs(&self) -> Result<Lock> {
        self.locks.wait_for_a_share(BLOBS)
    }

    /// Says that this process fires schedules, for as long as it is held.
    pub fn announce_scheduler(&self) -> Result<Lock> {
        self.locks.wait_for_a_share(SCHEDULER)
    }

    /// Notes where the latest server to start can be reached.
    pub fn set_server_url(&self, url: &str) -> Result<()> {
        disk::write_atomically(&self.home.join(SERVER_URL), &[url.as_bytes()])
    }

    pub fn server_url(&self) -> Option<String> {
        std::fs::read_to_string(self.home.join(SERVER_URL)).ok()
    }

    pub fn has_scheduler(&self) -> Result<bool> {
        let _one_at_a_time = self.locks.wait_for("asking for a scheduler")?;
        Ok(self.locks.try_take(SCHEDULER)?.is_none())
    }

    /// Reads all of the registry.
    pub fn check_registry(&self) -> Result<()> {
        self.registry.check()
    }

    /// While this is held, nobody else stores a blob or makes a new reference to one.
    pub fn own_blobs(&self) -> Result<Lock> {
        self.locks.wait_for(BLOBS)
    }
}
