//! The PostgreSQL back end. The client is asynchronous and runs on a thread of its own, and callers block on it.

mod address;
mod blobs;
mod import;
mod locks;
mod schema;
mod seal;
mod tables;
mod trail;
mod watch;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use skillbox_model::{Code, Error, Result};
use tokio::runtime::Runtime;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use address::Connector;
pub use address::DatabaseAddress;
pub(crate) use locks::AdvisoryLock;
use seal::Seal;
pub(crate) use tables::{Part, Tables};
pub(crate) use trail::Trail;
pub(crate) use watch::Presence;
use watch::Watch;

/// For each of a process's three pools.
const POOL_SIZE: usize = 4;
/// For each statement, or each row of its answer.
const PATIENCE: Duration = Duration::from_secs(30);
/// The server soon lets go of the locks of a machine that has vanished, and says that a commit is done only when it is.
const SESSION: &str = "SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 30000; SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("skillbox-postgres").enable_all().build().expect("tokio starts")
});

type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(crate) struct Server {
    /// Tells this database from any other.
    pub(crate) identity: String,
    pub(crate) watch: Arc<Watch>,
    connector: Connector,
    seal: Seal,
    /// For work that waits for no other connection, and so may be done inside a transaction.
    pool: Pool,
    locks: locks::Sessions,
}

impl Server {
    pub(crate) fn connect(address: &DatabaseAddress) -> Result<Arc<Self>> {
        let (connector, seal) = (address.connector()?, address.seal()?);
        let pool = connector.pool()?;
        let identity = wait(async { schema::prepare(&mut *connection(&pool).await?, &seal).await })?;
        let watch = Watch::start(connector.clone());
        Ok(Arc::new(Self { identity, watch, connector, seal, pool, locks: locks::Sessions::default() }))
    }

    /// Refuses at once while the database is known to be out of reach.
    fn connection(&self, pool: &Pool) -> Result<Object> {
        self.watch.check().inspect_err(|_| drop(pool.retain(|_, _| false)))?;
        wait(connection(pool))
    }

    /// One statement, as a transaction of its own.
    fn query(&self, statement: &str, values: Values) -> Result<Vec<Row>> {
        let connection = Borrowed(Some(self.connection(&self.pool)?));
        let rows = connection.query(statement, values)?;
        connection.give_back();
        Ok(rows)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.watch.stop();
    }
}

/// A pool's connection. Unless it is given back it is closed, which undoes any transaction that it had begun.
struct Borrowed(Option<Object>);

impl Borrowed {
    fn client(&self) -> &Object {
        self.0.as_ref().expect("it is there until it is dropped")
    }

    fn run(&self, statements: &str) -> Result<()> {
        wait(async { self.client().batch_execute(statements).await.map_err(failed) })
    }

    fn query(&self, statement: &str, values: Values) -> Result<Vec<Row>> {
        let client = self.client();
        wait(async {
            client.query(&client.prepare_cached(statement).await.map_err(failed)?, values).await.map_err(failed)
        })
    }

    fn give_back(mut self) {
        self.0.take();
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.take().map(Object::take);
    }
}

impl Connector {
    fn pool(&self) -> Result<Pool> {
        let prepare = Hook::async_fn(|client, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        Pool::builder(Manager::new(self.config.clone(), self.tls.clone()))
            .max_size(POOL_SIZE)
            .post_create(prepare)
            .build()
            .map_err(Error::internal)
    }
}

async fn connection(pool: &Pool) -> Result<Object> {
    pool.get().await.map_err(|cause| match cause {
        PoolError::Backend(cause) | PoolError::PostCreateHook(HookError::Backend(cause)) => failed(cause),
        other => unreachable_because(&other.to_string()),
    })
}

/// Blocks this thread, even one that another runtime is using.
fn wait<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let _inside = RUNTIME.enter();
    let ended = futures_executor::block_on(tokio::task::unconstrained(tokio::time::timeout(PATIENCE, work)));
    ended.map_err(|_| unreachable_because(&format!("it has not answered in {PATIENCE:?}")))?
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to `map_err`")]
fn failed(cause: tokio_postgres::Error) -> Error {
    match cause.as_db_error() {
        Some(said) if *said.code() == SqlState::LOCK_NOT_AVAILABLE => crate::database::busy(&"the database"),
        Some(said) => unreachable_because(said.message()),
        None => {
            let causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source());
            unreachable_because(&causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
        }
    }
}

fn unreachable_because(cause: &str) -> Error {
    let hint = if cause.contains("certificate") {
        "Connect by the name in its certificate, and give a private authority with `?sslrootcert=FILE` in SKILLBOX_DATABASE_URL."
    } else if cause.contains("support TLS") {
        "Turn on `ssl` in PostgreSQL. On a network that you trust, end SKILLBOX_DATABASE_URL with `?sslmode=disable`."
    } else {
        "Try again later. An admin can check PostgreSQL, and SKILLBOX_DATABASE_URL."
    };
    Error::new(Code::Storage, format!("cannot use the database: {cause}"), hint)
}
