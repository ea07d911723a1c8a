//! Filling and inspecting knowledge, history and memory.

use std::collections::BTreeMap;

use serde_json::Value;
use skillbox_capabilities::corpus::Owner;
use skillbox_capabilities::history::{self, Message};
use skillbox_capabilities::{Memory, MemoryOwner, Saved, knowledge};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Code, Error, Event, Limits, Result};
use skillbox_registry::Effect;

use super::permissions::noting;
use crate::Admin;

/// Which memory.
#[derive(Debug, Clone)]
pub enum MemoryOf {
    Skill { name: String, agent: AgentName },
    Shared,
}

impl Admin {
    /// Stores a document in place of the owner's earlier one from that source, and returns its number of chunks.
    pub fn ingest(&self, owner: &Owner, source: &str, content: String) -> Result<usize> {
        let chunks = knowledge::ingest(
            &self.core.world.knowledge,
            &self.core.setup_blocking()?.vault,
            owner,
            source,
            content,
            &self.shared_limits()?,
        )?;
        self.changed_data(format!("knowledge: add {source}")).map(|()| chunks)
    }

    /// Indexes what has been added. Otherwise the next search does.
    pub fn index_now(&self) -> Result<()> {
        self.core.world.knowledge.index_now().and_then(|()| self.core.world.history.index_now())
    }

    pub fn remove_document(&self, owner: &Owner, source: &str) -> Result<()> {
        if !knowledge::remove(&self.core.world.knowledge, owner, source)? {
            let hint = "`skillbox knowledge list` shows the sources. A shared one needs `--shared`.";
            return Err(Error::new(Code::NotFound, format!("there is no document `{}`", excerpt(source, 200)), hint));
        }
        self.changed_data(format!("knowledge: remove {source}"))
    }

    pub fn documents(&self, reader: &Owner) -> Result<Vec<knowledge::Source>> {
        knowledge::sources(&self.core.world.knowledge, reader)
    }

    pub fn search_knowledge(&self, reader: &Owner, query: &str, limit: u32) -> Result<Vec<knowledge::Found>> {
        knowledge::search(&self.core.world.knowledge, reader, query, limit)
    }

    /// Adds all the messages or none.
    pub fn add_history(&self, owner: &Owner, messages: Vec<Message>) -> Result<()> {
        let count = messages.len();
        history::add(&self.core.world.history, &self.core.setup_blocking()?.vault, owner, messages)?;
        self.changed_data(format!("history: add {count}"))
    }

    pub fn history(&self, reader: &Owner, channel: Option<&str>, limit: usize) -> Result<Vec<Message>> {
        history::latest(&self.core.world.history, reader, channel, limit)
    }

    pub fn search_history(&self, reader: &Owner, query: &str, limit: u32) -> Result<Vec<Message>> {
        history::search(&self.core.world.history, &self.core.setup_blocking()?.vault, reader, query, limit)
    }

    pub async fn memory(&self, of: &MemoryOf) -> Result<BTreeMap<String, Value>> {
        let mut memory = Memory::new(Some(self.core.store.clone()), self.memory_owner(of)?.0);
        let mut values = BTreeMap::new();
        for key in memory.keys().await? {
            let json = memory.recall(&key).await?;
            values.extend(json.map(|json| (key, skillbox_model::json::parse(&json).unwrap_or_else(|_| json.into()))));
        }
        Ok(values)
    }

    /// Sets keys, or forgets those that have no value, all together.
    pub async fn change_memory(&self, of: &MemoryOf, changes: Vec<(String, Option<Value>)>) -> Result<()> {
        let (owner, limits) = self.memory_owner(of)?;
        let _turn = self.core.turns.take(&self.core.store, &owner).await?;
        loop {
            let mut memory = Memory::new(Some(self.core.store.clone()), owner.clone());
            for (key, value) in changes.clone() {
                match value {
                    Some(value) => memory.remember(key, value.to_string(), &limits).await?,
                    None => drop(memory.forget(key).await?),
                }
            }
            if memory.commit(limits).await? == Saved::Yes {
                return self.changed_data(format!("memory: change {} of {}", changes.len(), owner.as_str()));
            }
        }
    }

    fn memory_owner(&self, of: &MemoryOf) -> Result<(MemoryOwner, Limits)> {
        let MemoryOf::Skill { name, agent } = of else { return Ok((MemoryOwner::shared(), self.shared_limits()?)) };
        let (entry, _) = self.registry.get(name)?;
        Ok((MemoryOwner::new(entry.skill.id, agent), entry.limits()))
    }

    fn shared_limits(&self) -> Result<Limits> {
        Ok(Limits::shared(&self.registry.shared_limits()?))
    }

    fn changed_data(&self, detail: String) -> Result<()> {
        self.core.record(&self.registry, noting(Event::Data, detail), Effect::Changed)
    }
}
