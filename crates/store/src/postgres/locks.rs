//! Locks between machines. A process holds them all on one connection, and they lapse if that ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use deadpool_postgres::{ClientWrapper, Object};
use parking_lot::Mutex;
use skillbox_model::{Digest, Result};

use super::{RUNTIME, Server, failed, wait};
use crate::locks::Hold;

/// A suspended process loses its locks. PostgreSQL has this from version 14.
const END_WHEN_SILENT: &str =
    "SELECT set_config(name, '15s', false) FROM pg_settings WHERE name = 'idle_session_timeout'";

#[derive(Default)]
pub(super) struct Sessions {
    current: Mutex<Option<Arc<ClientWrapper>>>,
    held: Mutex<Vec<Weak<Held>>>,
}

struct Held {
    session: Arc<ClientWrapper>,
    is_needed: AtomicBool,
}

pub(crate) struct AdvisoryLock {
    held: Arc<Held>,
    unlock: String,
}

/// PostgreSQL's locks have numbers for names.
pub(super) fn number(name: &str) -> i64 {
    let digest = Digest::of(format!("skillbox {name}").as_bytes());
    digest.as_bytes()[..7].iter().fold(0, |number, byte| number << 8 | i64::from(*byte))
}

impl Server {
    pub(crate) fn try_lock(&self, name: &str, way: Hold) -> Result<Option<AdvisoryLock>> {
        let (session, arguments) =
            (self.session()?, format!("{}({})", if way == Hold::Share { "_shared" } else { "" }, number(name)));
        let taken = wait(async {
            session.query_typed_one(&format!("SELECT pg_try_advisory_lock{arguments}"), &[]).await.map_err(failed)
        });
        // It may have been taken all the same. That ends with the session, once its other locks are dropped.
        if !taken.inspect_err(|_| *self.locks.current.lock() = None)?.get::<_, bool>(0) {
            return Ok(None);
        }
        let (held, mut all) = (Arc::new(Held { session, is_needed: false.into() }), self.locks.held.lock());
        all.retain(|held| held.strong_count() > 0);
        all.push(Arc::downgrade(&held));
        Ok(Some(AdvisoryLock { held, unlock: format!("SELECT pg_advisory_unlock{arguments}") }))
    }

    /// Fails if a lock has lapsed that its holder insists on.
    pub(super) fn check_locks(&self) -> Result<()> {
        let held: Vec<_> = self.locks.held.lock().iter().filter_map(Weak::upgrade).collect();
        let check = |held: &Arc<Held>| wait(async { held.session.batch_execute("").await.map_err(failed) });
        held.iter().filter(|held| held.is_needed.load(Ordering::Relaxed)).try_for_each(check)
    }

    fn session(&self) -> Result<Arc<ClientWrapper>> {
        let mut current = self.locks.current.lock();
        self.watch.check().inspect_err(|_| *current = None)?;
        if let Some(session) = current.as_ref().filter(|session| !session.is_closed()) {
            return Ok(session.clone());
        }
        let session = Arc::new(Object::take(self.connection(&self.pool)?));
        wait(async { session.batch_execute(END_WHEN_SILENT).await.map_err(failed) })?;
        RUNTIME.spawn(keep_talking(Arc::downgrade(&session)));
        Ok(current.insert(session).clone())
    }
}

async fn keep_talking(session: Weak<ClientWrapper>) -> Option<()> {
    loop {
        tokio::time::sleep(Duration::from_secs(3)).await;
        session.upgrade()?.batch_execute("").await.ok()?;
    }
}

impl AdvisoryLock {
    pub(crate) fn insist(&self) {
        self.held.is_needed.store(true, Ordering::Relaxed);
    }
}

impl Drop for AdvisoryLock {
    fn drop(&mut self) {
        let (session, unlock) = (self.held.session.clone(), std::mem::take(&mut self.unlock));
        RUNTIME.spawn(async move { session.batch_execute(&unlock).await });
    }
}
