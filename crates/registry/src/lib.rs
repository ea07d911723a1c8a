//! Which skills exist, in which versions, and how they are set up.
//!
//! Each method is one transaction: it happens whole or not at all, and every process sees it next.

mod adding;
mod authoring;
mod authority;
mod cards;
mod config;
mod consents;
mod dependencies;
mod fields;
mod finding;
mod garbage;
mod history;
mod recordings;
mod requests;
mod skill;
mod sync;
mod tokens;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Code, Digest, Error, Limit, LimitOverrides, Result, Services, Version};
use skillbox_store::{Snapshot, Store, Table, Transaction};

pub use adding::{Addition, Expected, OtherOrigin};
pub use authoring::{Work, Writing};
pub use authority::Giving;
pub use cards::Card;
pub use config::ConfigChange;
pub use dependencies::{Dependent, Link};
pub use fields::FieldChange;
pub use finding::{Lookup, Selection};
pub use garbage::Garbage;
pub use history::Activation;
pub use requests::{Asked, Request};
pub use skill::{Entry, Revision, Skill};
pub use sync::{Listed, SyncOptions, Synced};
pub use tokens::{Role, Token};

const SERVICES: &str = "services";
const LAST_ID: &str = "last_skill_id";
const SHARED_LIMITS: &str = "limits";

/// The registry as an admin sees it, or as one agent does.
#[derive(Clone)]
pub struct Registry {
    store: Arc<Store>,
    agent: Option<AgentName>,
    /// The name under which an admin's changes enter a skill's history.
    admin: Arc<str>,
    is_forced: bool,
}

/// What an operation did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Created,
    Changed,
    /// The version was added, but waits for an admin.
    Candidate,
    Unchanged,
}

/// A limit's new value, or `None` to go back to the default.
pub type LimitChange = (Limit, Option<u64>);

impl Registry {
    pub fn new(store: Arc<Store>, admin: &str) -> Self {
        Self { store, agent: None, admin: admin.into(), is_forced: false }
    }

    /// Puts changes down to this admin.
    pub fn as_admin(&self, name: &str) -> Self {
        Self { admin: name.into(), ..self.clone() }
    }

    /// There is none in an agent's view, or if the admin has no name.
    pub fn admin(&self) -> Option<&str> {
        Some(&*self.admin).filter(|name| self.agent.is_none() && !name.is_empty())
    }

    /// Removes and disables skills even if others need them.
    pub fn forced(&self) -> Self {
        Self { is_forced: true, ..self.clone() }
    }

    /// Finds only the skills that this agent may see, and switches or removes only its own.
    pub fn for_agent(&self, agent: &AgentName) -> Self {
        Self { agent: Some(agent.clone()), ..self.clone() }
    }

    pub fn agent(&self) -> Option<&AgentName> {
        self.agent.as_ref()
    }

    /// The skill in `NAME[@VERSION]`, with the generation at which it was read. If there is none, the
    /// `not_found` error suggests an enabled skill.
    pub fn get(&self, name: &str) -> Result<(Entry, u64)> {
        self.get_by(&Lookup::Name(name.to_owned()))
    }

    pub fn get_by(&self, lookup: &Lookup) -> Result<(Entry, u64)> {
        self.store.read_registry(|snapshot, generation| {
            let (skill, digest) = self.find_by(snapshot, lookup)?;
            Ok((entry_at(snapshot, skill, digest)?, generation))
        })
    }

    /// As [`Registry::get`], without the cost of a suggestion.
    pub fn get_if_any(&self, name: &str) -> Result<Option<Entry>> {
        self.store
            .read_registry(|snapshot, _| self.look_up(snapshot, name)?.map(|skill| entry(snapshot, skill)).transpose())
    }

    /// The skill of that name, or else the last that was removed under it, as it was then.
    pub fn get_even_if_removed(&self, name: &str) -> Result<Option<Entry>> {
        self.store.read_registry(|snapshot, _| {
            let skill = match self.look_up(snapshot, name)? {
                None => last_removed(snapshot, name)?.map(|(_, skill)| skill),
                found => found,
            };
            skill.map(|skill| entry(snapshot, skill)).transpose()
        })
    }

    pub fn version(&self, digest: Digest) -> Result<Version> {
        self.store.read_registry(|snapshot, _| version(snapshot, digest))
    }

    pub fn generation(&self) -> Result<u64> {
        self.store.read_registry(|_, generation| Ok(generation))
    }

    /// The limits that an admin changed for all skills.
    pub fn shared_limits(&self) -> Result<LimitOverrides> {
        self.store.read_registry(|snapshot, _| shared_limits(snapshot))
    }

    pub fn set_enabled(&self, selection: Selection, enabled: bool) -> Result<Vec<(Entry, Effect)>> {
        self.store.change_registry(|transaction, _| {
            let skills = self.select(transaction, selection)?;
            skills.iter().try_for_each(|skill| self.check_ownership(skill))?;
            if !enabled && skills.iter().any(|skill| skill.enabled) {
                self.check_unneeded(transaction, &skills, |dependent| dependent.enabled)?;
            }
            let switch = |mut skill: Skill| {
                if self.agent.is_none() {
                    skill.disabled_by_admin = !enabled;
                } else if enabled && skill.disabled_by_admin {
                    let hint =
                        format!("Ask the user. An admin can turn it on with `skillbox enable {}`.", skill.address());
                    return Err(Error::new(Code::Denied, format!("an admin disabled `{}`", skill.name), hint));
                }
                let effect = if skill.enabled == enabled { Effect::Unchanged } else { Effect::Changed };
                Ok((save(transaction, Skill { enabled, ..skill })?.0, effect))
            };
            skills.into_iter().map(switch).collect()
        })
    }

    /// Applies all the changes, or fails with `invalid_config` and applies none.
    pub fn configure(&self, name: &str, changes: &[ConfigChange]) -> Result<(Entry, Effect)> {
        self.edit(name, |entry| entry.change_config(changes))
    }

    pub fn set_limits(&self, name: &str, changes: &[LimitChange]) -> Result<(Entry, Effect)> {
        self.edit(name, |entry| {
            if let Some((limit, _)) = changes.iter().find(|(limit, _)| limit.is_for_all()) {
                let message = format!("`{limit}` cannot be set for one skill");
                return Err(Error::new(
                    Code::InvalidConfig,
                    message,
                    format!("Set it for all, with `skillbox limits {limit}=VALUE`."),
                ));
            }
            apply(&mut entry.skill.limits, changes);
            Ok(())
        })
    }

    pub fn set_shared_limits(&self, changes: &[LimitChange]) -> Result<Effect> {
        self.store.change_registry(|transaction, _| {
            let mut limits = shared_limits(transaction)?;
            apply(&mut limits, changes);
            transaction.put(Table::Meta, SHARED_LIMITS, &limits)?;
            Ok(effect(transaction))
        })
    }

    /// The hosts, channels and secrets, with the generation at which they were read.
    pub fn services(&self) -> Result<(Services, u64)> {
        self.store.read_registry(|snapshot, generation| {
            Ok((snapshot.get(Table::Meta, SERVICES)?.unwrap_or_default(), generation))
        })
    }

    pub fn change_services(&self, change: impl FnOnce(&mut Services) -> Result<()>) -> Result<Effect> {
        self.store.change_registry(|transaction, _| {
            let mut services = transaction.get(Table::Meta, SERVICES)?.unwrap_or_default();
            change(&mut services)?;
            transaction.put(Table::Meta, SERVICES, &services)?;
            Ok(effect(transaction))
        })
    }

    /// Frees the names. Each skill is set aside whole, for [`Registry::undo_remove`].
    pub fn remove(&self, selection: Selection) -> Result<Vec<(Entry, Effect)>> {
        self.store.change_registry(|transaction, generation| {
            let skills = self.select(transaction, selection)?;
            skills.iter().try_for_each(|skill| self.check_ownership(skill))?;
            self.check_unneeded(transaction, &skills, |_| true)?;
            skills.into_iter().map(|skill| set_aside(transaction, skill, generation)).collect()
        })
    }

    /// Brings back the skill that was last removed under this name, as it was.
    pub fn undo_remove(&self, name: &str) -> Result<(Entry, Effect)> {
        self.store.change_registry(|transaction, _| {
            let Some((key, skill)) = last_removed(transaction, name)? else {
                let message = format!("no skill named `{}` has been removed", excerpt(name, 70));
                return Err(Error::new(Code::NotFound, message, "`skillbox audit` shows what was removed."));
            };
            if transaction.get_text(Table::Skills, &skill.key())?.is_some() {
                let message = format!("another skill is now named `{}`", skill.address());
                return Err(Error::new(Code::Conflict, message, "Only one skill can have a name at a time."));
            }
            transaction.delete(Table::RemovedSkills, &key)?;
            save(transaction, skill)
        })
    }

    fn edit(&self, name: &str, change: impl FnOnce(&mut Entry) -> Result<()>) -> Result<(Entry, Effect)> {
        self.store.change_registry(|transaction, _| {
            let mut entry = entry(transaction, self.find(transaction, name)?)?;
            change(&mut entry)?;
            save(transaction, entry.skill)
        })
    }

    /// As [`Registry::edit`], for a change to the one version in `NAME[@VERSION]`.
    fn edit_version(
        &self,
        name: &str,
        change: impl FnOnce(&Snapshot, &mut Skill, Digest) -> Result<()>,
    ) -> Result<(Entry, Effect)> {
        self.store.change_registry(|transaction, _| {
            let (mut skill, digest) = self.find_version(transaction, name)?;
            change(transaction, &mut skill, digest)?;
            let (entry, effect) = save(transaction, skill)?;
            Ok((entry_at(transaction, entry.skill, digest)?, effect))
        })
    }

    fn author(&self) -> String {
        self.agent
            .as_ref()
            .map_or_else(|| format!("admin {}", self.admin).trim_end().to_owned(), |agent| format!("agent {agent}"))
    }
}

fn set_aside(transaction: &mut Transaction, skill: Skill, generation: u64) -> Result<(Entry, Effect)> {
    let key = skill.key();
    free_name(transaction, &key)?;
    transaction.put(Table::RemovedSkills, &format!("{key}@{generation:020}"), &skill)?;
    Ok((entry(transaction, skill)?, Effect::Changed))
}

fn free_name(transaction: &mut Transaction, key: &str) -> Result<()> {
    [Table::Skills, Table::Cards, Table::Dependents].into_iter().try_for_each(|table| transaction.delete(table, key))
}

/// With its key among the removed skills.
fn last_removed(snapshot: &Snapshot, name: &str) -> Result<Option<(String, Skill)>> {
    let prefix = format!("{}@", finding::address_key(name));
    let last = snapshot.keys(Table::RemovedSkills, &prefix)?.pop();
    let key = prefix + &last.unwrap_or_default();
    Ok(snapshot.get(Table::RemovedSkills, &key)?.map(|skill| (key, skill)))
}

fn next_id(transaction: &mut Transaction) -> Result<u64> {
    let id = transaction.get(Table::Meta, LAST_ID)?.unwrap_or(0) + 1;
    transaction.put(Table::Meta, LAST_ID, &id).map(|()| id)
}

fn version(snapshot: &Snapshot, digest: Digest) -> Result<Version> {
    let lost = || Error::storage(format!("the registry has lost version {digest}"));
    snapshot.get(Table::Versions, &digest.hex())?.ok_or_else(lost)
}

fn entry(snapshot: &Snapshot, skill: Skill) -> Result<Entry> {
    let active = skill.active;
    entry_at(snapshot, skill, active)
}

fn entry_at(snapshot: &Snapshot, mut skill: Skill, digest: Digest) -> Result<Entry> {
    let in_service = std::mem::replace(&mut skill.active, digest);
    let beyond = dependencies::beyond(snapshot, &skill, digest)?;
    let version = version(snapshot, skill.active).map_err(|error| error.about(skill.address()))?;
    let allowance = skill.written_by.as_ref().map(|agent| authority::allowance(snapshot, agent)).transpose()?;
    let (shared_limits, allowance) = (shared_limits(snapshot)?, allowance.unwrap_or_default());
    Ok(Entry { skill, in_service, version, shared_limits, allowance, beyond })
}

fn save(transaction: &mut Transaction, mut skill: Skill) -> Result<(Entry, Effect)> {
    skill.history.save(transaction, skill.id)?;
    let (key, json) = (skill.key(), serde_json::to_string(&skill).map_err(Error::internal)?);
    let is_same = transaction.get_text(Table::Skills, &key)?.is_some_and(|stored| stored == json);
    transaction.set_text(Table::Skills, &key, Some(&json))?;
    transaction.set_text(Table::Dependents, &key, skill.locks(skill.active).first().map(|_| ""))?;
    let entry = entry(transaction, skill)?;
    transaction.put(Table::Cards, &key, &entry.card())?;
    Ok((entry, if is_same { Effect::Unchanged } else { Effect::Changed }))
}

/// Saves a skill that has just been offered a version, and says what became of that.
fn save_offered(transaction: &mut Transaction, skill: Skill, offered: Digest, is_new: bool) -> Result<(Entry, Effect)> {
    let (entry, effect) = save(transaction, skill)?;
    let effect = match entry.skill.active {
        _ if is_new => Effect::Created,
        active if active != offered => Effect::Candidate,
        _ => effect,
    };
    Ok((entry, effect))
}

fn effect(transaction: &Transaction) -> Effect {
    if transaction.has_changes() { Effect::Changed } else { Effect::Unchanged }
}

fn shared_limits(snapshot: &Snapshot) -> Result<LimitOverrides> {
    Ok(snapshot.get(Table::Meta, SHARED_LIMITS)?.unwrap_or_default())
}

fn apply(limits: &mut LimitOverrides, changes: &[LimitChange]) {
    for (limit, value) in changes {
        match value {
            Some(value) => limits.insert(*limit, *value),
            None => limits.remove(limit),
        };
    }
}

#[cfg(test)]
mod tests;
