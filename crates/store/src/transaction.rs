//! Tables of text keys and text values, read and written inside a transaction.

use std::ops::Deref;

use redb::{ReadableTable, TableDefinition, TableError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skillbox_model::{Error, Result};

#[derive(Debug, Clone, Copy)]
pub enum Table {
    /// Single values, such as the data format's version.
    Meta,
    Skills,
    /// A few fields of each skill, under the same key.
    Cards,
    RemovedSkills,
    Versions,
    /// The keys of the skills whose active version requires others.
    Dependents,
    Recordings,
    Memory,
    MemorySizes,
    Statistics,
    Allowances,
    Requests,
    Consents,
    ScriptLocks,
    Schedules,
    /// By the time at which each is next due.
    DueSchedules,
    /// The files of each schedule's report that its channel has not taken.
    UndeliveredFiles,
    Tokens,
    Documents,
    DocumentTexts,
    DocumentChanges,
}

impl Table {
    /// Plain strings, because redb has changed how it encodes richer types between releases.
    fn definition(self) -> TableDefinition<'static, &'static str, &'static str> {
        TableDefinition::new(match self {
            Self::Meta => "meta",
            Self::Skills => "skills",
            Self::Cards => "cards",
            Self::RemovedSkills => "removed_skills",
            Self::Versions => "versions",
            Self::Dependents => "dependents",
            Self::Recordings => "recordings",
            Self::Memory => "memory",
            Self::MemorySizes => "memory_sizes",
            Self::Statistics => "statistics",
            Self::Allowances => "allowances",
            Self::Requests => "requests",
            Self::Consents => "consents",
            Self::ScriptLocks => "script_locks",
            Self::Schedules => "schedules",
            Self::DueSchedules => "due_schedules",
            Self::UndeliveredFiles => "undelivered_files",
            Self::Tokens => "tokens",
            Self::Documents => "documents",
            Self::DocumentTexts => "document_texts",
            Self::DocumentChanges => "document_changes",
        })
    }
}

/// A view of a database at one moment.
pub struct Snapshot<'a>(pub(crate) Source<'a>);

pub(crate) enum Source<'a> {
    /// The database has not been created yet.
    Nothing,
    Read(&'a redb::ReadTransaction),
    Write(&'a redb::WriteTransaction),
}

/// Evaluates `$read` with the table open, whichever of redb's two types that gives it.
macro_rules! with_table {
    ($snapshot:expr, $table:expr, |$open:ident| $read:expr) => {
        match $snapshot.0 {
            Source::Nothing => Ok(Default::default()),
            Source::Read(transaction) => match transaction.open_table($table.definition()) {
                Err(TableError::TableDoesNotExist(_)) => Ok(Default::default()),
                opened => opened.map_err(Error::storage).and_then(|$open| $read),
            },
            Source::Write(transaction) => {
                transaction.open_table($table.definition()).map_err(Error::storage).and_then(|$open| $read)
            }
        }
    };
}

impl Snapshot<'_> {
    pub fn get_text(&self, table: Table, key: &str) -> Result<Option<String>> {
        with_table!(self, table, |open| {
            Ok(open.get(key).map_err(Error::storage)?.map(|value| value.value().to_owned()))
        })
    }

    pub fn get<T: DeserializeOwned>(&self, table: Table, key: &str) -> Result<Option<T>> {
        self.get_text(table, key)?.map(|json| decode(table, key, &json)).transpose()
    }

    /// The keys that start with `prefix`, without it, in order.
    pub fn keys(&self, table: Table, prefix: &str) -> Result<Vec<String>> {
        self.scan(table, prefix, prefix, |key, _| Ok(key[prefix.len()..].to_owned()))
    }

    /// The first `limit` keys that sort before `end`.
    pub fn keys_before(&self, table: Table, end: &str, limit: usize) -> Result<Vec<String>> {
        with_table!(self, table, |open| {
            let entries = open.range(..end).map_err(Error::storage)?.take(limit);
            entries.map(|entry| Ok(entry.map_err(Error::storage)?.0.value().to_owned())).collect()
        })
    }

    /// The values whose keys start with `prefix`, in the order of their keys.
    pub fn values<T: DeserializeOwned>(&self, table: Table, prefix: &str) -> Result<Vec<T>> {
        self.values_from(table, prefix, prefix)
    }

    /// As [`Snapshot::values`], leaving out the keys before `first`.
    pub fn values_from<T: DeserializeOwned>(&self, table: Table, prefix: &str, first: &str) -> Result<Vec<T>> {
        self.scan(table, prefix, first, |key, json| decode(table, key, json))
    }

    fn scan<T>(
        &self,
        table: Table,
        prefix: &str,
        first: &str,
        read: impl Fn(&str, &str) -> Result<T>,
    ) -> Result<Vec<T>> {
        with_table!(self, table, |open| {
            let mut found = Vec::new();
            for entry in open.range(first..).map_err(Error::storage)? {
                let (key, value) = entry.map_err(Error::storage)?;
                if !key.value().starts_with(prefix) {
                    break;
                }
                found.push(read(key.value(), value.value())?);
            }
            Ok(found)
        })
    }
}

fn decode<T: DeserializeOwned>(table: Table, key: &str, json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|cause| Error::storage(format!("the record {table:?}/{key} is damaged: {cause}")))
}

/// Changes that are stored together or not at all. Reads through it see them.
pub struct Transaction<'a> {
    inner: &'a redb::WriteTransaction,
    snapshot: Snapshot<'a>,
    has_changes: bool,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(inner: &'a redb::WriteTransaction) -> Self {
        Self { inner, snapshot: Snapshot(Source::Write(inner)), has_changes: false }
    }

    /// Stores `value`, or deletes the key if there is none.
    pub fn set_text(&mut self, table: Table, key: &str, value: Option<&str>) -> Result<()> {
        let mut open = self.inner.open_table(table.definition()).map_err(Error::storage)?;
        let old = match value {
            Some(value) => open.insert(key, value),
            None => open.remove(key),
        };
        self.has_changes |= old.map_err(Error::storage)?.as_ref().map(redb::AccessGuard::value) != value;
        Ok(())
    }

    pub fn put<T: Serialize>(&mut self, table: Table, key: &str, value: &T) -> Result<()> {
        self.set_text(table, key, Some(&serde_json::to_string(value).map_err(Error::internal)?))
    }

    pub fn delete(&mut self, table: Table, key: &str) -> Result<()> {
        self.set_text(table, key, None)
    }

    pub fn delete_where(&mut self, table: Table, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        self.keys(table, "")?.iter().filter(|key| is_unwanted(key)).try_for_each(|key| self.delete(table, key))
    }

    /// Whether any value differs from what it was. If none does, nothing is committed.
    pub fn has_changes(&self) -> bool {
        self.has_changes
    }
}

impl<'a> Deref for Transaction<'a> {
    type Target = Snapshot<'a>;

    fn deref(&self) -> &Self::Target {
        &self.snapshot
    }
}
