//! What skillbox keeps, in a home's files or in PostgreSQL. This is the only crate that names a database.
//!
//! Any number of processes may use one store at once, and any of them may be killed at any time.
//! Everything here blocks, apart from [`Store::generation_hint`] and [`AuditLog::append`].

mod audit;
mod backup;
mod blobs;
mod database;
mod generation;
mod locks;
mod postgres;
mod statistics;
mod transaction;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use skillbox_model::{AuditRecord, Code, Error, Result};
use skillbox_system::disk;

pub use audit::{AuditFilter, AuditLog, AuditReader};
pub use blobs::Blobs;
pub use database::Database;
use generation::GenerationFile;
use locks::Hold;
pub use locks::{Lock, Locks};
pub use postgres::DatabaseAddress;
use postgres::{Server, Tables, Trail};
pub use transaction::{Snapshot, Table, Transaction};

const REGISTRY: &str = "registry.redb";
const STATE: &str = "state.redb";
const BLOBS: &str = "blobs";
const POSTGRES: &str = "postgres";
const SCHEDULER: &str = "scheduler";
const SERVER_URL: &str = "server-url";
const AUDIT: &str = "audit.jsonl";

/// One home's data.
pub struct Store {
    home: PathBuf,
    /// For what belongs to this data, and stays on this machine.
    local: PathBuf,
    back_end: BackEnd,
    registry: Database,
    /// What skills remember. Its writers do not wait for the registry's, or empty other processes' caches of that.
    pub state: Database,
    pub blobs: Blobs,
    pub audit: AuditLog,
    /// Between the processes of this machine.
    pub locks: Locks,
}

enum BackEnd {
    Files { generation: GenerationFile },
    Postgres(Arc<Server>),
}

impl Store {
    /// Opens a home, creating it if need be. The databases are opened when first used.
    pub fn open(home: &Path) -> Result<Self> {
        // Whoever has only forgotten the address would revoke a permission in a registry that no server uses.
        if home.join(POSTGRES).exists() {
            let hint = format!(
                "Set it. To keep data in this home's own files instead, delete `{}`.",
                home.join(POSTGRES).display()
            );
            return Err(Error::new(
                Code::InvalidConfig,
                "this home has been used with PostgreSQL, and SKILLBOX_DATABASE_URL is not set",
                hint,
            ));
        }
        disk::create_private_dir(home)?;
        let generation = GenerationFile::open(&home.join("generation"))?;
        Ok(Self {
            registry: Database::in_file(home.join(REGISTRY)),
            state: Database::in_file(home.join(STATE)),
            blobs: Blobs::new(home.join(BLOBS)),
            audit: AuditLog::in_file(&home.join(AUDIT), generation.file.try_clone().map_err(Error::storage)?)?,
            locks: Locks::new(home.join("locks")),
            back_end: BackEnd::Files { generation },
            home: home.to_owned(),
            local: home.to_owned(),
        })
    }

    /// Connects to a database, and sets that up if need be. Of the home's files, it uses none that [`Store::open`] does.
    pub fn connect(home: &Path, address: &DatabaseAddress) -> Result<Self> {
        disk::create_private_dir(home)?;
        let server = Server::connect(address)?;
        let local = home.join(POSTGRES).join(&server.identity);
        Ok(Self {
            registry: Database::in_postgres(Tables::open(&server, postgres::Part::Registry)?),
            state: Database::in_postgres(Tables::open(&server, postgres::Part::State)?),
            blobs: Blobs::in_postgres(server.clone()),
            audit: AuditLog::in_postgres(Trail::start(server.clone(), &local)?),
            locks: Locks::new(local.join("locks")),
            back_end: BackEnd::Postgres(server),
            home: home.to_owned(),
            local,
        })
    }

    /// The folder for this machine's search indexes of this data.
    pub fn indexes(&self) -> PathBuf {
        self.local.join("index")
    }

    /// Verifies all of the registry.
    pub fn check_registry(&self) -> Result<()> {
        self.registry.check()
    }

    /// Records an effect durably, unless the registry has moved on from `generation`. Says whether it did.
    pub fn record_as_of(&self, record: &AuditRecord, generation: Option<u64>) -> Result<bool> {
        let is_current = || {
            Ok(generation.is_none()
                || self.generation_hint() == generation
                || self.read_registry(|_, now| Ok(Some(now)))? == generation)
        };
        self.audit.append_durably(record, generation, is_current)
    }

    /// A lock between all processes on all machines, or `None` if someone else has it. It lapses if this machine loses
    /// the database, so it can spare work, and cannot keep data right.
    pub fn try_turn(&self, name: &str) -> Result<Option<Lock>> {
        self.attempt(name, Hold::Alone)
    }

    /// No blob is deleted while this is held. Hold it from storing a blob until the commit that refers to it.
    pub fn keep_blobs(&self) -> Result<Lock> {
        locks::wait(BLOBS, || self.attempt(BLOBS, Hold::Share)).inspect(Lock::insist)
    }

    /// While this is held, nobody else stores a blob or makes a new reference to one.
    pub fn own_blobs(&self) -> Result<Lock> {
        locks::wait(BLOBS, || self.attempt(BLOBS, Hold::Alone)).inspect(Lock::insist)
    }

    /// Says that this process fires schedules, for as long as it is held.
    pub fn announce_scheduler(&self) -> Result<Lock> {
        let mut lock = locks::wait(SCHEDULER, || self.locks.attempt(SCHEDULER, Hold::Share))?;
        lock.presence = self.server().map(|server| server.watch.announce());
        Ok(lock)
    }

    pub fn has_scheduler(&self) -> Result<bool> {
        let _one_at_a_time = self.locks.wait_for("asking for a scheduler")?;
        Ok(self.locks.try_take(SCHEDULER)?.is_none() || self.server().map_or(Ok(false), Server::has_scheduler)?)
    }

    /// Notes where the latest server to start can be reached.
    pub fn set_server_url(&self, url: &str) -> Result<()> {
        self.state.write(|state| state.put(Table::Meta, SERVER_URL, &url))
    }

    pub fn server_url(&self) -> Option<String> {
        self.state.read(|state| state.get(Table::Meta, SERVER_URL)).ok()?
    }

    /// A database's session can take its own lock again, so this machine's is taken first.
    fn attempt(&self, name: &str, hold: Hold) -> Result<Option<Lock>> {
        match (self.locks.attempt(name, hold)?, self.server()) {
            (Some(mut lock), Some(server)) => Ok(server.try_lock(name, hold)?.map(|everywhere| {
                lock.everywhere = Some(everywhere);
                lock
            })),
            (lock, _) => Ok(lock),
        }
    }

    fn server(&self) -> Option<&Server> {
        if let BackEnd::Postgres(server) = &self.back_end { Some(server) } else { None }
    }
}

#[cfg(test)]
mod tests;
