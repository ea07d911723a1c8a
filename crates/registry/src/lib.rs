//! Which skills exist, in which versions, and how they are set up.
//!
//! Each method is one transaction: it happens whole or not at all, and every process sees it next.

mod authoring;
mod authority;
mod config;
mod finding;
mod requests;
mod skill;

use std::sync::Arc;

use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Code, Digest, Error, Limit, LimitOverrides, Result, Services, SkillName, Version};
use skillbox_store::{Snapshot, Store, Table, Transaction};

pub use authoring::Writing;
pub use authority::Giving;
pub use config::ConfigChange;
pub use requests::{Asked, Request};
pub use skill::{Entry, Revision, Skill};

const SERVICES: &str = "services";
const SHARED_LIMITS: &str = "limits";

/// The registry as an admin sees it, or as one agent does.
#[derive(Clone)]
pub struct Registry {
    store: Arc<Store>,
    agent: Option<AgentName>,
}

/// A version to add. Its code must already be among the store's blobs.
pub struct Addition {
    pub name: SkillName,
    pub version: Version,
    pub origin: String,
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
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, agent: None }
    }

    /// Finds only the skills that this agent may see, and switches or removes only its own.
    pub fn for_agent(&self, agent: &AgentName) -> Self {
        Self { store: self.store.clone(), agent: Some(agent.clone()) }
    }

    pub fn agent(&self) -> Option<&AgentName> {
        self.agent.as_ref()
    }

    /// The skill of that name, with the generation at which it was read. If there is none, the
    /// `not_found` error suggests an enabled skill.
    pub fn get(&self, name: &str) -> Result<(Entry, u64)> {
        self.store.read_registry(|snapshot, generation| Ok((entry(snapshot, self.find(snapshot, name)?)?, generation)))
    }

    /// Every skill, by name.
    pub fn list(&self) -> Result<Vec<Entry>> {
        self.store.read_registry(|snapshot, _| {
            self.visible(snapshot)?.into_iter().map(|skill| entry(snapshot, skill)).collect()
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

    /// Makes a version the active one of its skill. An existing skill keeps everything else.
    /// An upgrade that would lack a permission becomes its candidate instead.
    pub fn add(&self, addition: Addition) -> Result<(Entry, Effect)> {
        let Addition { name, version, origin, other_origin, giving } = addition;
        let digest = version.digest();
        self.store.change_registry(|transaction, generation| {
            let existing: Option<Skill> = transaction.get(Table::Skills, &name.key())?;
            let is_new = existing.is_none();
            let mut skill = existing.unwrap_or_else(|| Skill::new(generation, name, origin.clone(), digest));
            if skill.origin != origin && other_origin == OtherOrigin::Refuse {
                return Err(Error::new(
                    Code::Conflict,
                    format!("a skill named `{}` was already added from {}", skill.name, skill.origin),
                    "Use `--update` if this is the same skill, or `--as OTHER` to keep both.",
                ));
            }
            skill.origin = origin;
            skill.record(digest, &version.definition, None);
            transaction.put(Table::Versions, &digest.hex(), &version)?;
            skill.offer(digest, &version.definition, &giving, is_new);
            save_offered(transaction, skill, digest, is_new)
        })
    }

    pub fn set_enabled(&self, name: &str, enabled: bool) -> Result<(Entry, Effect)> {
        let mut was_enabled = enabled;
        let (entry, _) = self.edit(name, |Entry { skill, .. }| {
            self.check_ownership(skill)?;
            if self.agent.is_none() {
                skill.disabled_by_admin = !enabled;
            } else if enabled && skill.disabled_by_admin {
                let hint = format!("Ask the user. An admin can turn it on with `skillbox enable {}`.", skill.address());
                return Err(Error::new(Code::Denied, format!("an admin disabled `{}`", skill.name), hint));
            }
            was_enabled = std::mem::replace(&mut skill.enabled, enabled);
            Ok(())
        })?;
        Ok((entry, if was_enabled == enabled { Effect::Unchanged } else { Effect::Changed }))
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

    /// Frees the name. The skill is set aside whole, for [`Registry::undo_remove`].
    pub fn remove(&self, name: &str) -> Result<(Entry, Effect)> {
        self.store.change_registry(|transaction, generation| {
            let skill = self.find(transaction, name)?;
            self.check_ownership(&skill)?;
            let key = skill.key();
            transaction.delete(Table::Skills, &key)?;
            transaction.put(Table::RemovedSkills, &format!("{key}@{generation:020}"), &skill)?;
            Ok((entry(transaction, skill)?, Effect::Changed))
        })
    }

    /// Brings back the skill that was last removed under this name, as it was.
    pub fn undo_remove(&self, name: &str) -> Result<(Entry, Effect)> {
        self.store.change_registry(|transaction, _| {
            let prefix = format!("{}@", finding::address_key(name));
            let last = transaction.keys(Table::RemovedSkills, &prefix)?.pop();
            let key = prefix + &last.unwrap_or_default();
            let Some(skill) = transaction.get::<Skill>(Table::RemovedSkills, &key)? else {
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
    transaction.put(Table::Skills, &skill.key(), &skill)?;
    Ok((entry(transaction, skill)?, effect(transaction)))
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
