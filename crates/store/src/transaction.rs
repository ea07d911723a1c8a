//! Tables of text keys and text values, read and written inside a transaction.

use std::ops::Deref;

use serde::Serialize;
use serde::de::DeserializeOwned;
use skillbox_model::{Code, Error, Result};

/// The version of what is stored in the tables.
const FORMAT: u32 = 1;

#[derive(Debug, Clone, Copy)]
pub enum Table {
    /// Single values, such as the data format's version.
    Meta,
    Skills,
    /// A few fields of each skill, under the same key.
    Cards,
    RemovedSkills,
    /// Each time that a version became the active one, by its skill's id and then in order.
    Activations,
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
    fn name(self) -> &'static str {
        match self {
            Self::Meta => "meta",
            Self::Skills => "skills",
            Self::Cards => "cards",
            Self::RemovedSkills => "removed_skills",
            Self::Activations => "activations",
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
        }
    }
}

/// The first `limit` keys from `first` on whose bytes sort before `end`.
pub(crate) struct Span<'a> {
    pub(crate) first: &'a str,
    pub(crate) end: &'a [u8],
    pub(crate) limit: usize,
    /// Without, a back end may give empty ones.
    pub(crate) wants_values: bool,
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(&str, &str) -> Result<()>;

/// All that a back end has to do within a transaction.
pub(crate) trait Rows {
    fn get(&self, table: &str, key: &str) -> Result<Option<String>>;
    fn scan(&self, table: &str, span: &Span, visit: Visit) -> Result<()>;
    fn tables(&self) -> Result<Vec<String>>;

    /// Says whether the value differs from what it was.
    fn set(&self, _table: &str, _key: &str, _value: Option<&str>) -> Result<bool> {
        Err(Error::internal("a snapshot was written to"))
    }
}

/// A view of a database at one moment. It has no rows if the database has not been created yet.
pub struct Snapshot<'a>(pub(crate) Option<&'a dyn Rows>);

impl Snapshot<'_> {
    pub fn get_text(&self, table: Table, key: &str) -> Result<Option<String>> {
        self.0.map_or(Ok(None), |rows| rows.get(table.name(), key))
    }

    pub fn get<T: DeserializeOwned>(&self, table: Table, key: &str) -> Result<Option<T>> {
        self.get_text(table, key)?.map(|json| decode(table, key, &json)).transpose()
    }

    /// The keys that start with `prefix`, without it, in order.
    pub fn keys(&self, table: Table, prefix: &str) -> Result<Vec<String>> {
        let span = Span { first: prefix, end: &past(prefix), limit: usize::MAX, wants_values: false };
        self.scan(table, &span, |key, _| Ok(key[prefix.len()..].to_owned()))
    }

    /// The first `limit` keys that sort before `end`.
    pub fn keys_before(&self, table: Table, end: &str, limit: usize) -> Result<Vec<String>> {
        self.scan(table, &Span { first: "", end: end.as_bytes(), limit, wants_values: false }, |key, _| {
            Ok(key.to_owned())
        })
    }

    /// The values whose keys start with `prefix`, in the order of their keys.
    pub fn values<T: DeserializeOwned>(&self, table: Table, prefix: &str) -> Result<Vec<T>> {
        self.values_from(table, prefix, prefix)
    }

    /// As [`Snapshot::values`], leaving out the keys before `first`.
    pub fn values_from<T: DeserializeOwned>(&self, table: Table, prefix: &str, first: &str) -> Result<Vec<T>> {
        let span = Span { first: first.max(prefix), end: &past(prefix), limit: usize::MAX, wants_values: true };
        self.scan(table, &span, |key, json| decode(table, key, json))
    }

    fn scan<T>(&self, table: Table, span: &Span, read: impl Fn(&str, &str) -> Result<T>) -> Result<Vec<T>> {
        let mut found = Vec::new();
        let mut visit = |key: &str, value: &str| read(key, value).map(|one| found.push(one));
        self.0.map_or(Ok(()), |rows| rows.scan(table.name(), span, &mut visit)).map(|()| found)
    }

    /// Visits each table, key and value.
    pub(crate) fn all(&self, mut visit: impl FnMut([&str; 3]) -> Result<()>) -> Result<()> {
        let (Some(rows), span) = (self.0, Span { first: "", end: &past(""), limit: usize::MAX, wants_values: true })
        else {
            return Ok(());
        };
        rows.tables()?
            .iter()
            .try_for_each(|table| rows.scan(table, &span, &mut |key, value| visit([table, key, value])))
    }

    pub(crate) fn check_format(&self, place: &dyn std::fmt::Display) -> Result<()> {
        if self.get(Table::Meta, "format")? == Some(FORMAT) {
            return Ok(());
        }
        let message = format!("{place} is in a format that this version of skillbox does not know");
        Err(Error::new(Code::Storage, message, "Upgrade skillbox."))
    }
}

/// Sorts after every text that starts with `prefix`, since no UTF-8 has that byte.
fn past(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), &[0xff]].concat()
}

fn decode<T: DeserializeOwned>(table: Table, key: &str, json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|cause| Error::storage(format!("the record {table:?}/{key} is damaged: {cause}")))
}

/// Changes that are stored together or not at all. Reads through it see them.
pub struct Transaction<'a> {
    rows: &'a dyn Rows,
    snapshot: Snapshot<'a>,
    has_changes: bool,
    /// The registry's, if this makes a new one.
    pub(crate) generation: Option<u64>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn new(rows: &'a dyn Rows) -> Self {
        Self { rows, snapshot: Snapshot(Some(rows)), has_changes: false, generation: None }
    }

    pub(crate) fn mark_format(&mut self) -> Result<()> {
        self.put(Table::Meta, "format", &FORMAT)
    }

    /// Stores `value`, or deletes the key if there is none.
    pub fn set_text(&mut self, table: Table, key: &str, value: Option<&str>) -> Result<()> {
        self.set_row(table.name(), key, value)
    }

    pub(crate) fn set_row(&mut self, table: &str, key: &str, value: Option<&str>) -> Result<()> {
        self.has_changes |= self.rows.set(table, key, value)?;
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
