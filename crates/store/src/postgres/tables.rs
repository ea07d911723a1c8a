//! Transactions on the tables, which are all rows of `entries`. Writers take turns, as they do with a file.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use deadpool_postgres::Pool;
use futures_util::TryStreamExt;
use skillbox_model::{Error, Result};

use super::{Borrowed, Seal, Server, Values, failed, locks, wait};
use crate::transaction::{Rows, Span, Visit};
use crate::{Snapshot, Table, Transaction};

pub(super) const ANNOUNCE: &str =
    "WITH moved AS (UPDATE skillbox.home SET generation = $1) SELECT pg_notify('skillbox', '')";
const GET: &str = "SELECT value FROM skillbox.entries WHERE space = $1 AND key = $2";
const SCAN: &str = "SELECT key, CASE WHEN $5 THEN value END FROM skillbox.entries WHERE space = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT $4";
const STORE: &str = "WITH changes AS (SELECT * FROM unnest($1::text[], $2::bytea[], $3::bytea[]) AS given (space, key, value)),
    deleted AS (DELETE FROM skillbox.entries old USING changes WHERE changes.value IS NULL AND old.space = changes.space AND old.key = changes.key)
    INSERT INTO skillbox.entries SELECT * FROM changes WHERE value IS NOT NULL ON CONFLICT (space, key) DO UPDATE SET value = excluded.value";
/// Changes are sent together, or when they have grown to this.
const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Registry,
    State,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Registry => "registry",
            Self::State => "state",
        }
    }

    /// A node that is suspended with it loses its connection, and so its turn.
    pub(super) fn take_turn(self, deadline: Instant) -> String {
        let millis = deadline.saturating_duration_since(Instant::now()).as_millis().max(1);
        let turn = locks::number(self.name());
        format!(
            "SET LOCAL lock_timeout = {millis}; SET LOCAL idle_in_transaction_session_timeout = '30s'; SELECT pg_advisory_xact_lock({turn});"
        )
    }
}

pub(crate) struct Tables {
    server: Arc<Server>,
    part: Part,
    pool: Pool,
}

impl Tables {
    pub(crate) fn open(server: &Arc<Server>, part: Part) -> Result<Self> {
        let tables = Self { server: server.clone(), part, pool: server.connector.pool()? };
        let is_new = |snapshot: &Snapshot| Ok(snapshot.get_text(Table::Meta, "format")?.is_none());
        let check = |snapshot: &Snapshot| {
            if is_new(snapshot)? { Ok(false) } else { snapshot.check_format(&"the database").map(|()| true) }
        };
        // On the connection that is open already: a command may have no other use for these tables.
        if !tables.read_on(&server.pool, check)? {
            tables.write(Instant::now() + crate::database::PATIENCE, |new| {
                if check(new)? { Ok(()) } else { new.mark_format() }
            })?;
        }
        Ok(tables)
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        self.read_on(&self.pool, read)
    }

    fn read_on<T>(&self, pool: &Pool, read: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
        self.within(pool, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", |rows| {
            Ok((read(&Snapshot(Some(rows)))?, false))
        })
    }

    pub(crate) fn write<T>(&self, deadline: Instant, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let (value, generation) =
            self.within(&self.pool, &format!("BEGIN; {}", self.part.take_turn(deadline)), |rows| {
                let mut transaction = Transaction::new(rows);
                let value = change(&mut transaction)?;
                if transaction.has_changes() {
                    rows.send_changes()?;
                    self.server.check_locks()?;
                }
                transaction.generation.map(|next| rows.query(ANNOUNCE, &[&next.cast_signed()])).transpose()?;
                Ok(((value, transaction.generation), transaction.has_changes()))
            })?;
        generation.inspect(|made| self.server.watch.made(*made));
        Ok(value)
    }

    /// `work` also says whether to commit.
    fn within<T>(&self, pool: &Pool, begin: &str, work: impl FnOnce(&Entries) -> Result<(T, bool)>) -> Result<T> {
        let connection = Borrowed(Some(self.server.connection(pool)?));
        connection.run(begin)?;
        let rows = Entries::new(&connection, &self.server.seal, self.part);
        let result = work(&rows);
        // Even if `work` went on without it: PostgreSQL would answer a commit with a silent rollback.
        rows.failure.into_inner().map_or(Ok(()), Err)?;
        if matches!(result, Ok((_, true))) {
            connection.run("COMMIT").map_err(|error| error.about("the change may or may not have been stored"))?;
            connection.give_back();
        } else if connection.run("ROLLBACK").is_ok() {
            connection.give_back();
        }
        result.map(|(value, _)| value)
    }
}

type Key = (String, String);

/// One transaction's view. Each value is fetched once.
pub(super) struct Entries<'a> {
    connection: &'a Borrowed,
    seal: &'a Seal,
    part: Part,
    known: RefCell<HashMap<Key, Option<String>>>,
    unsent: RefCell<BTreeSet<Key>>,
    known_bytes: Cell<usize>,
    failure: RefCell<Option<Error>>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(connection: &'a Borrowed, seal: &'a Seal, part: Part) -> Self {
        Self {
            connection,
            seal,
            part,
            known: RefCell::default(),
            unsent: RefCell::default(),
            known_bytes: Cell::new(0),
            failure: RefCell::default(),
        }
    }

    fn space(&self, table: &str) -> String {
        format!("{}/{table}", self.part.name())
    }

    fn noting<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| _ = self.failure.borrow_mut().get_or_insert_with(|| error.clone()))
    }

    fn query(&self, statement: &str, values: Values) -> Result<Vec<tokio_postgres::Row>> {
        self.noting(self.connection.query(statement, values))
    }

    /// As `set`, without looking at what was there.
    pub(super) fn overwrite(&self, table: &str, key: &str, value: Option<&str>) -> Result<()> {
        let place = (self.space(table), key.to_owned());
        self.unsent.borrow_mut().insert(place.clone());
        self.keep(place, value.map(String::from))
    }

    fn keep(&self, place: Key, value: Option<String>) -> Result<()> {
        self.known_bytes.update(|bytes| bytes + place.1.len() + value.as_ref().map_or(0, String::len));
        self.known.borrow_mut().insert(place, value);
        if self.known_bytes.get() > BATCH_BYTES {
            self.send_changes()?;
            drop((self.known.take(), self.known_bytes.take()));
        }
        Ok(())
    }

    pub(super) fn send_changes(&self) -> Result<()> {
        let (unsent, known) = (self.unsent.take(), self.known.borrow());
        if unsent.is_empty() {
            return Ok(());
        }
        let sealed =
            |place: &Key| known[place].as_ref().map(|value| self.seal.close(&place.0, &place.1, value)).transpose();
        let values = self.noting(unsent.iter().map(sealed).collect::<Result<Vec<_>>>())?;
        let (spaces, keys): (Vec<_>, Vec<_>) = unsent.iter().map(|(space, key)| (space, key.as_bytes())).unzip();
        self.query(STORE, &[&spaces, &keys, &values]).map(drop)
    }
}

impl Rows for Entries<'_> {
    fn get(&self, table: &str, key: &str) -> Result<Option<String>> {
        let place = (self.space(table), key.to_owned());
        if let Some(value) = self.known.borrow().get(&place) {
            return Ok(value.clone());
        }
        let row = self.query(GET, &[&place.0, &key.as_bytes()])?.pop();
        let value = row.map(|row| self.seal.open(&place.0, key, row.get(0))).transpose()?;
        self.keep(place, value.clone()).map(|()| value)
    }

    fn scan(&self, table: &str, span: &Span, visit: Visit) -> Result<()> {
        self.send_changes()?;
        let (client, space, limit) = (self.connection.client(), self.space(table), i64::try_from(span.limit).ok());
        let values: Values = &[&space, &span.first.as_bytes(), &span.end, &limit, &span.wants_values];
        let start = async {
            client
                .query_raw(&client.prepare_cached(SCAN).await.map_err(failed)?, values.iter().copied())
                .await
                .map_err(failed)
        };
        let mut rows = pin!(self.noting(wait(start))?);
        while let Some(row) = self.noting(wait(async { rows.try_next().await.map_err(failed) }))? {
            let key = str::from_utf8(row.get(0)).map_err(Error::storage)?;
            let value = row.get::<_, Option<_>>(1).map(|sealed| self.seal.open(&space, key, sealed)).transpose()?;
            visit(key, &value.unwrap_or_default())?;
        }
        Ok(())
    }

    fn tables(&self) -> Result<Vec<String>> {
        let (spaces, prefix) =
            (self.query("SELECT DISTINCT space FROM skillbox.entries ORDER BY space", &[])?, self.space(""));
        Ok(spaces.iter().filter_map(|row| row.get::<_, &str>(0).strip_prefix(&prefix).map(String::from)).collect())
    }

    fn set(&self, table: &str, key: &str, value: Option<&str>) -> Result<bool> {
        if self.get(table, key)?.as_deref() == value {
            return Ok(false);
        }
        self.overwrite(table, key, value).map(|()| true)
    }
}
