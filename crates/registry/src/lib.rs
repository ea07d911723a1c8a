//! Which skills exist, in which versions, and how they are set up.
//!
//! Each method is one transaction: it happens whole or not at all, and every process sees it next.

mod authoring;
mod authority;
mod config;
mod consents;
mod fields;
mod finding;
mod garbage;
mod history;
mod requests;
mod skill;

use std::sync::Arc;

use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Code, Digest, Error, Limit, LimitOverrides, Result, Services, SkillName, Version};
use skillbox_store::{Snapshot, Store, Table, Transaction};

pub use authoring::Writing;
pub use authority::Giving;
pub use config::ConfigChange;
pub use fields::FieldChange;
pub use finding::Selection;
pub use garbage::Garbage;
pub use requests::{Asked, Request};
pub use skill::{Activation, Entry, Revision, Skill};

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
}

/// A version to add. Its code must already be among the store's blobs.
pub struct Addition {
    pub name: SkillName,
    pub version: Version,
    pub origin: String,
    pub collection: String,
    pub other_origin: OtherOrigin,
    /// What an admin has agreed to give it; see [`Registry::permissions_wanted`].
    pub giving: Giving,
}

/// What to do when a skill of the same name came from somewhere else.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OtherOrigin {
    #[default]
    Refuse,
    /// It is the same skill, so the new version gets its config and memory.
    Update,
}

/// What an operation did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
        Self { store, agent: None, admin: admin.into() }
    }

    /// Finds only the skills that this agent may see, and switches or removes only its own.
    pub fn for_agent(&self, agent: &AgentName) -> Self {
        Self { agent: Some(agent.clone()), ..self.clone() }
    }

    pub fn agent(&self) -> Option<&AgentName> {
        self.agent.as_ref()
    }

    /// The skill of that name, with the generation at which it was read. If there is none, the
    /// `not_found` error suggests an enabled skill.
    pub fn get(&self, name: &str) -> Result<(Entry, u64)> {
        self.store.read_registry(|snapshot, generation| Ok((entry(snapshot, self.find(snapshot, name)?)?, generation)))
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

    /// Every skill, by sequence and then by name.
    pub fn list(&self) -> Result<Vec<Entry>> {
        self.store.read_registry(|snapshot, _| {
            let entries = self.visible(snapshot)?.into_iter().map(|skill| entry(snapshot, skill));
            let mut entries = entries.collect::<Result<Vec<_>>>()?;
            entries.sort_by_cached_key(Entry::sequence);
            Ok(entries)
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

    /// Makes each version the active one of its skill. An existing skill keeps everything else.
    /// An upgrade that would lack a permission becomes its candidate instead. One that is refused stops no other.
    pub fn add_all(&self, additions: Vec<Addition>) -> Result<Vec<Result<(Entry, Effect)>>> {
        self.store.change_registry(|transaction, _| {
            let add = |addition| match self.add_one(transaction, addition) {
                Err(error) if error.code == Code::Storage => Err(error),
                added => Ok(added),
            };
            additions.into_iter().map(add).collect()
        })
    }

    /// It refuses before it writes.
    fn add_one(&self, transaction: &mut Transaction, addition: Addition) -> Result<(Entry, Effect)> {
        let Addition { name, version, origin, collection, other_origin, giving } = addition;
        name.check_for(version.kind)?;
        let (digest, existing) = (version.digest(), transaction.get::<Skill>(Table::Skills, &name.key())?);
        let is_new = existing.is_none();
        let mut skill = match existing {
            Some(skill) if skill.origin != origin && other_origin == OtherOrigin::Refuse => {
                return Err(Error::new(
                    Code::Conflict,
                    format!("a skill named `{}` was already added from {}", skill.name, skill.origin),
                    "Use `--update` if this is the same skill, or `--as OTHER` to keep both.",
                ));
            }
            Some(skill) => skill,
            None => Skill::new(next_id(transaction)?, name, origin.clone(), &version),
        };
        if is_new || skill.origin != origin {
            (skill.origin, skill.collection) = (origin, collection.clone());
        }
        if is_new {
            skill.collection_scope = fields::collection_scope(transaction, &skill)?;
        }
        skill.record(digest, &version.definition, None);
        transaction.put(Table::Versions, &digest.hex(), &version)?;
        skill.offer(digest, &version.definition, &giving, self.author());
        let (entry, effect) = save_offered(transaction, skill, digest, is_new)?;
        // A URL also says which branch or tag to follow. That alone is no change to the skill.
        if entry.skill.collection != collection && !collection.starts_with('/') {
            return Ok((save(transaction, Skill { collection, ..entry.skill })?.0, effect));
        }
        Ok((entry, effect))
    }

    pub fn set_enabled(&self, selection: Selection, enabled: bool) -> Result<Vec<(Entry, Effect)>> {
        let mut effects = Vec::new();
        let changed = self.edit_all(selection, |Entry { skill, .. }| {
            self.check_ownership(skill)?;
            if self.agent.is_none() {
                skill.disabled_by_admin = !enabled;
            } else if enabled && skill.disabled_by_admin {
                let hint = format!("Ask the user. An admin can turn it on with `skillbox enable {}`.", skill.address());
                return Err(Error::new(Code::Denied, format!("an admin disabled `{}`", skill.name), hint));
            }
            effects.push(if std::mem::replace(&mut skill.enabled, enabled) == enabled {
                Effect::Unchanged
            } else {
                Effect::Changed
            });
            Ok(())
        })?;
        Ok(changed.into_iter().map(|(entry, _)| entry).zip(effects).collect())
    }

    /// Applies all the changes, or fails with `invalid_config` and applies none.
    pub fn configure(&self, name: &str, changes: &[ConfigChange]) -> Result<(Entry, Effect)> {
        self.edit(name, |entry| entry.change_config(changes))
    }

    pub fn set_limits(&self, name: &str, changes: &[LimitChange]) -> Result<(Entry, Effect)> {
        self.edit(name, |entry| {
            if let Some((limit, _)) = changes.iter().find(|(limit, _)| limit.is_for_adding()) {
                let message = format!("`{limit}` cannot be set for one skill: it holds before a skill has been added");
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
            let mut removed = Vec::new();
            for skill in self.select(transaction, selection)? {
                self.check_ownership(&skill)?;
                let key = skill.key();
                transaction.delete(Table::Skills, &key)?;
                transaction.put(Table::RemovedSkills, &format!("{key}@{generation:020}"), &skill)?;
                removed.push((entry(transaction, skill)?, Effect::Changed));
            }
            Ok(removed)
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

    fn edit(&self, name: &str, change: impl FnMut(&mut Entry) -> Result<()>) -> Result<(Entry, Effect)> {
        Ok(self.edit_all(Selection::Named(name), change)?.remove(0))
    }

    fn edit_all(
        &self,
        selection: Selection,
        mut change: impl FnMut(&mut Entry) -> Result<()>,
    ) -> Result<Vec<(Entry, Effect)>> {
        self.store.change_registry(|transaction, _| {
            let skills = self.select(transaction, selection)?;
            let edit = |skill| {
                let mut entry = entry(transaction, skill)?;
                change(&mut entry)?;
                save(transaction, entry.skill)
            };
            skills.into_iter().map(edit).collect()
        })
    }

    fn author(&self) -> String {
        self.agent
            .as_ref()
            .map_or_else(|| format!("admin {}", self.admin).trim_end().to_owned(), |agent| format!("agent {agent}"))
    }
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
    let version = version(snapshot, skill.active).map_err(|error| error.about(skill.address()))?;
    let allowance = skill.written_by.as_ref().map(|agent| authority::allowance(snapshot, agent)).transpose()?;
    Ok(Entry { skill, version, shared_limits: shared_limits(snapshot)?, allowance: allowance.unwrap_or_default() })
}

fn save(transaction: &mut Transaction, skill: Skill) -> Result<(Entry, Effect)> {
    let (key, json) = (skill.key(), serde_json::to_string(&skill).map_err(Error::internal)?);
    let is_same = transaction.get_text(Table::Skills, &key)?.is_some_and(|stored| stored == json);
    transaction.set_text(Table::Skills, &key, Some(&json))?;
    Ok((entry(transaction, skill)?, if is_same { Effect::Unchanged } else { Effect::Changed }))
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
