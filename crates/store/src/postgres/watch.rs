//! Keeping up with the registry's generation, by notification and by polling, so that a call need not ask.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use parking_lot::Mutex;
use skillbox_model::{Error, Result};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_postgres::{AsyncMessage, Client};

use super::{Connector, RUNTIME, SESSION, Server, failed, locks, schema, unreachable_because};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// After this, a call asks the database itself.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// After this, a call does not even try.
const POLL_PATIENCE: Duration = Duration::from_secs(3);
const CONNECT_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(crate) struct Watch {
    /// With a moment before it was asked for.
    seen: Mutex<Option<(u64, Instant)>>,
    lost: Mutex<Option<Error>>,
    woken: Notify,
    schedulers: Arc<()>,
    task: Mutex<JoinSet<()>>,
}

/// While this is held, other machines can tell that this one fires schedules.
pub(crate) struct Presence(#[expect(dead_code, reason = "it is counted")] Arc<()>);

impl Watch {
    pub(super) fn start(connector: Connector) -> Arc<Self> {
        let watch = Arc::new(Self::default());
        let watching = watch.clone();
        let keep_watching = async move {
            loop {
                let Err(error) = watching.follow(&connector).await;
                (*watching.seen.lock(), *watching.lost.lock()) = (None, Some(error));
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        watch.task.lock().spawn_on(keep_watching, RUNTIME.handle());
        watch
    }

    pub(super) fn stop(&self) {
        *self.task.lock() = JoinSet::new();
    }

    pub(crate) fn generation(&self) -> Option<u64> {
        self.seen.lock().filter(|(_, time)| time.elapsed() < FRESH_FOR).map(|(generation, _)| generation)
    }

    /// An answer to an earlier question does not undo that to a later one.
    fn saw(&self, generation: u64, asked: Instant) {
        let mut seen = self.seen.lock();
        if seen.is_none_or(|(known, time)| generation > known || asked > time) {
            *seen = Some((generation, asked));
        }
    }

    /// This process has just committed it. Another may have been later still.
    pub(super) fn made(&self, generation: u64) {
        let mut seen = self.seen.lock();
        if seen.is_none_or(|(known, _)| generation > known) {
            *seen = Some((generation, Instant::now()));
        }
    }

    /// The generation that it has is known to be out of date.
    pub(super) fn forget(&self) {
        self.saw(u64::MAX, Instant::now());
        self.woken.notify_one();
    }

    pub(super) fn check(&self) -> Result<()> {
        self.lost.lock().clone().map_or(Ok(()), Err)
    }

    pub(crate) fn announce(&self) -> Presence {
        let presence = Presence(self.schedulers.clone());
        self.woken.notify_one();
        presence
    }

    async fn follow(self: &Arc<Self>, connector: &Connector) -> Result<std::convert::Infallible> {
        let connecting = async { connector.config.connect(connector.tls.clone()).await.map_err(failed) };
        let ((client, mut connection), watch, mut reading) =
            (in_time(CONNECT_PATIENCE, connecting).await?, self.clone(), JoinSet::new());
        reading.spawn(async move {
            let mut messages = futures_util::stream::poll_fn(|context| connection.poll_message(context));
            while let Some(Ok(message)) = messages.next().await {
                if matches!(message, AsyncMessage::Notification(_)) {
                    watch.woken.notify_one();
                }
            }
            watch.woken.notify_one();
        });
        in_time(POLL_PATIENCE, async {
            client.batch_execute(&format!("{SESSION}; LISTEN skillbox")).await.map_err(failed)
        })
        .await?;
        let mut is_announced = false;
        loop {
            in_time(POLL_PATIENCE, self.poll(&client, &mut is_announced)).await?;
            *self.lost.lock() = None;
            let _ = tokio::time::timeout(POLL_INTERVAL, self.woken.notified()).await;
        }
    }

    async fn poll(&self, client: &Client, is_announced: &mut bool) -> Result<()> {
        if *is_announced != (Arc::strong_count(&self.schedulers) > 1) {
            let verb = if *is_announced { "unlock" } else { "lock" };
            client
                .batch_execute(&format!("SELECT pg_advisory_{verb}_shared({})", locks::number(crate::SCHEDULER)))
                .await
                .map_err(failed)?;
            *is_announced = !*is_announced;
        }
        let asked = Instant::now();
        let home =
            client.query_typed_one("SELECT version, generation FROM skillbox.home", &[]).await.map_err(failed)?;
        schema::steps_after(home.get(0)).map(|_| self.saw(home.get::<_, i64>(1).cast_unsigned(), asked))
    }
}

impl Server {
    pub(crate) fn has_scheduler(&self) -> Result<bool> {
        let statement =
            "SELECT FROM pg_locks WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = $1
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        Ok(!self.query(statement, &[&locks::number(crate::SCHEDULER)])?.is_empty())
    }
}

async fn in_time<T>(patience: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(patience, work).await.map_err(|_| unreachable_because("it does not answer"))?
}
