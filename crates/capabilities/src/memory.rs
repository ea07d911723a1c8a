//! What a skill remembers for one agent.
//!
//! A run works on a draft and commits once, at its end. The commit goes through only if everything
//! that the run read is still so; otherwise two runs that each add to a list would lose an item.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::de::IgnoredAny;
use skillbox_model::{AgentName, Error, Limit, Limits, Result};
use skillbox_store::{Snapshot, Store, Table, Transaction};

use crate::blocking;

const MAX_KEY_BYTES: usize = 1024;

/// Whose memory it is.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct MemoryOwner(String);

impl MemoryOwner {
    pub fn new(skill_id: u64, agent: &AgentName) -> Self {
        Self(format!("{skill_id}/{agent}/"))
    }

    /// The one memory that every agent's skills share.
    pub fn shared() -> Self {
        Self("shared/".to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn value(&self, snapshot: &Snapshot, key: &str) -> Result<Option<String>> {
        snapshot.get_text(Table::Memory, &format!("{}{key}", self.0))
    }

    fn keys(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        snapshot.keys(Table::Memory, &self.0)
    }

    fn size(&self, snapshot: &Snapshot) -> Result<usize> {
        Ok(snapshot.get(Table::MemorySizes, &self.0)?.unwrap_or(0))
    }
}

/// How a commit ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    Yes,
    /// Another run changed what this one read. Nothing was stored.
    Outdated,
}

/// One run's view of its memory.
#[derive(Clone)]
pub struct Memory {
    /// Without a store, memory starts empty and lasts for the run.
    store: Option<Arc<Store>>,
    owner: MemoryOwner,
    /// The stored values that the run has seen.
    read: BTreeMap<String, Option<String>>,
    listed: Option<Vec<String>>,
    /// `None` forgets a key.
    written: BTreeMap<String, Option<String>>,
    /// The size with the writes applied, once it has been looked up.
    size: Option<usize>,
}

impl Memory {
    pub fn new(store: Option<Arc<Store>>, owner: MemoryOwner) -> Self {
        Self { store, owner, read: BTreeMap::new(), listed: None, written: BTreeMap::new(), size: None }
    }

    pub async fn recall(&mut self, key: &str) -> Result<Option<String>> {
        check_key(key)?;
        if let Some(value) = self.known(key) {
            return Ok(value.clone());
        }
        let value = self.look_up(key).await?;
        self.read.insert(key.to_owned(), value.clone());
        Ok(value)
    }

    /// Fails with `quota_exceeded`, and keeps the old value, if the memory would outgrow its limit.
    pub async fn remember(&mut self, key: String, json: String, limits: &Limits) -> Result<()> {
        check_key(&key)?;
        let old_size = match self.known(&key) {
            Some(value) => size_of_entry(&key, value.as_deref()),
            None => size_of_entry(&key, self.look_up(&key).await?.as_deref()),
        };
        let before = self.size.unwrap_or(0);
        let after = before.saturating_sub(old_size) + size_of_entry(&key, Some(&json));
        if outgrows(before, after, limits) {
            return Err(limits.exceeded(Limit::StoredMemory, "the skill's memory would be larger than"));
        }
        if serde_json::from_str::<IgnoredAny>(&json).is_err() {
            let hint = "Encode it first: the text `hi` is stored as `\"hi\"`.";
            return Err(Error::invalid_input("the value to remember is not JSON", hint));
        }
        self.size = Some(after);
        self.written.insert(key, Some(json));
        Ok(())
    }

    pub async fn forget(&mut self, key: String) -> Result<bool> {
        let Some(old) = self.recall(&key).await? else { return Ok(false) };
        self.size = self.size.map(|size| size.saturating_sub(size_of_entry(&key, Some(&old))));
        self.written.insert(key, None);
        Ok(true)
    }

    pub async fn keys(&mut self) -> Result<Vec<String>> {
        if self.listed.is_none() {
            self.listed = Some(self.query(MemoryOwner::keys).await?);
        }
        let all: BTreeSet<&String> = self.listed.iter().flatten().chain(self.written.keys()).collect();
        Ok(all.into_iter().filter(|key| self.written.get(*key) != Some(&None)).cloned().collect())
    }

    /// Whether [`Memory::commit`] has anything to do. A single read is true of some moment as it is.
    pub fn needs_commit(&self) -> bool {
        let reads = self.read.len() + usize::from(self.listed.is_some());
        self.store.is_some() && (reads > 1 || !self.written.is_empty())
    }

    pub fn has_writes(&self) -> bool {
        !self.written.is_empty()
    }

    /// Whether what the run does from here on may rest on what is stored.
    pub fn is_touched(&self) -> bool {
        self.store.is_some() && (self.has_writes() || !self.read.is_empty() || self.listed.is_some())
    }

    /// Whether a commit at this moment would go through.
    pub async fn check(&self, limits: Limits) -> Result<Saved> {
        let draft = self.clone();
        Ok(self
            .query(move |_, snapshot| draft.size_if_current(snapshot, &limits))
            .await?
            .map_or(Saved::Outdated, |_| Saved::Yes))
    }

    /// Stores the run's writes durably, unless they rest on something that has changed.
    pub async fn commit(mut self, limits: Limits) -> Result<Saved> {
        let Some(store) = self.store.take() else { return Ok(Saved::Yes) };
        blocking(move || {
            let size = if self.has_writes() {
                store.state.write(|transaction| self.apply(transaction, &limits))?
            } else {
                store.state.read(|snapshot| self.size_if_current(snapshot, &limits))?
            };
            Ok(size.map_or(Saved::Outdated, |_| Saved::Yes))
        })
        .await
    }

    fn known(&self, key: &str) -> Option<&Option<String>> {
        self.written.get(key).or_else(|| self.read.get(key))
    }

    /// Reads a stored value, and with the first one the stored size.
    async fn look_up(&mut self, key: &str) -> Result<Option<String>> {
        let key = key.to_owned();
        let (value, size) =
            self.query(move |owner, snapshot| Ok((owner.value(snapshot, &key)?, owner.size(snapshot)?))).await?;
        self.size.get_or_insert(size);
        Ok(value)
    }

    async fn query<T: Default + Send + 'static>(
        &self,
        query: impl FnOnce(&MemoryOwner, &Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Some(store) = self.store.clone() else { return Ok(T::default()) };
        let owner = self.owner.clone();
        blocking(move || store.state.read(|snapshot| query(&owner, snapshot))).await
    }

    /// The size that a commit would leave, or `None` if the draft is out of date.
    fn size_if_current(&self, snapshot: &Snapshot, limits: &Limits) -> Result<Option<usize>> {
        for (key, seen) in &self.read {
            if self.owner.value(snapshot, key)? != *seen {
                return Ok(None);
            }
        }
        if self.listed.is_some() && self.listed != Some(self.owner.keys(snapshot)?) {
            return Ok(None);
        }
        let before = self.owner.size(snapshot)?;
        let mut after = before;
        for (key, value) in &self.written {
            after += size_of_entry(key, value.as_deref());
            after = after.saturating_sub(size_of_entry(key, self.owner.value(snapshot, key)?.as_deref()));
        }
        // If another run took the room, the next attempt learns that from `remember`.
        Ok((!outgrows(before, after, limits)).then_some(after))
    }

    fn apply(&self, transaction: &mut Transaction, limits: &Limits) -> Result<Option<usize>> {
        let Some(size) = self.size_if_current(transaction, limits)? else { return Ok(None) };
        for (key, value) in &self.written {
            transaction.set_text(Table::Memory, &format!("{}{key}", self.owner.0), value.as_deref())?;
        }
        transaction.put(Table::MemorySizes, &self.owner.0, &size)?;
        Ok(Some(size))
    }
}

fn size_of_entry(key: &str, value: Option<&str>) -> usize {
    value.map_or(0, |value| key.len() + value.len())
}

/// Memory that is over a lowered limit may still shrink.
fn outgrows(before: usize, after: usize, limits: &Limits) -> bool {
    after > before.max(limits.size(Limit::StoredMemory))
}

fn check_key(key: &str) -> Result<()> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(());
    }
    let message = format!("a memory key must have 1 to {MAX_KEY_BYTES} bytes");
    Err(Error::invalid_input(message, "Put long text in the value."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use skillbox_model::Code;

    struct Home(Arc<Store>, #[expect(dead_code, reason = "deleted on drop")] tempfile::TempDir);

    impl Home {
        fn new() -> Self {
            let dir = tempfile::tempdir().unwrap();
            Self(Arc::new(Store::open(dir.path()).unwrap()), dir)
        }

        fn run_of(&self, skill_id: u64, agent: &str) -> Memory {
            Memory::new(Some(self.0.clone()), MemoryOwner::new(skill_id, &agent.parse().unwrap()))
        }

        fn run(&self) -> Memory {
            self.run_of(1, "a")
        }
    }

    fn limits() -> Limits {
        Limits::default().with(Limit::StoredMemory, 10)
    }

    async fn remember(memory: &mut Memory, key: &str, json: &str) -> Result<(), Code> {
        memory.remember(key.to_owned(), json.to_owned(), &limits()).await.map_err(|error| error.code)
    }

    async fn commit(memory: Memory) -> Saved {
        memory.commit(limits()).await.unwrap()
    }

    #[tokio::test]
    async fn a_write_shows_to_its_run_at_once_and_to_its_owner_after_the_commit() {
        let home = Home::new();
        let mut run = home.run();
        remember(&mut run, "k", "1").await.unwrap();
        assert_eq!(run.recall("k").await.unwrap().as_deref(), Some("1"));
        assert_eq!(home.run().recall("k").await, Ok(None));
        commit(run).await;
        assert_eq!(home.run().keys().await.unwrap(), ["k"]);
        for (skill_id, agent) in [(1, "ab"), (11, "a"), (2, "a")] {
            assert!(home.run_of(skill_id, agent).keys().await.unwrap().is_empty());
        }
    }

    #[tokio::test]
    async fn the_quota_counts_what_is_stored_and_frees_what_is_forgotten() {
        let home = Home::new();
        let mut run = home.run();
        remember(&mut run, "a", "123456789").await.unwrap();
        commit(run).await;

        let mut run = home.run();
        assert_eq!(remember(&mut run, "b", "1").await, Err(Code::QuotaExceeded));
        remember(&mut run, "a", "987654321").await.unwrap();
        assert_eq!(run.forget("a".to_owned()).await, Ok(true));
        remember(&mut run, "b", "123456789").await.unwrap();
        assert_eq!(run.keys().await.unwrap(), ["b"]);
        assert_eq!(commit(run).await, Saved::Yes);
    }

    #[tokio::test]
    async fn a_run_that_read_a_changed_value_stores_nothing() {
        let home = Home::new();
        let (mut first, mut second, mut unrelated) = (home.run(), home.run(), home.run());
        for (run, key, value) in [(&mut first, "n", "1"), (&mut second, "n", "2"), (&mut unrelated, "m", "3")] {
            run.recall(key).await.unwrap();
            remember(run, key, value).await.unwrap();
        }
        assert_eq!([commit(first).await, commit(second).await], [Saved::Yes, Saved::Outdated]);
        assert_eq!(commit(unrelated).await, Saved::Yes);
        assert_eq!(home.run().recall("n").await.unwrap().as_deref(), Some("1"));
    }

    #[tokio::test]
    async fn overlapping_runs_cannot_pass_the_quota_together() {
        let home = Home::new();
        let (mut first, mut second) = (home.run(), home.run());
        remember(&mut first, "a", "1234567").await.unwrap();
        remember(&mut second, "b", "1234567").await.unwrap();
        assert_eq!([commit(first).await, commit(second).await], [Saved::Yes, Saved::Outdated]);
    }

    #[tokio::test]
    async fn a_bad_key_or_value_is_refused() {
        let mut run = Memory::new(None, MemoryOwner::new(0, &AgentName::default()));
        assert_eq!(remember(&mut run, "", "1").await, Err(Code::InvalidInput));
        assert_eq!(remember(&mut run, "k", "plain").await, Err(Code::InvalidInput));
    }
}
