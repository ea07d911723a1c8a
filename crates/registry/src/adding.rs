//! An admin adding versions.

use skillbox_model::{AgentName, Code, Digest, Error, Result, SkillName, Version};
use skillbox_store::{Table, Transaction};

use crate::{Effect, Entry, Giving, Registry, Skill, fields, next_id, save, save_offered};

/// A version to add. Its files must already be among the store's blobs.
pub struct Addition {
    pub name: SkillName,
    pub expected: Expected,
    pub version: Version,
    pub origin: String,
    pub collection: String,
    /// As [`crate::Revision::source`].
    pub source: Option<String>,
    pub other_origin: OtherOrigin,
    /// What an admin has agreed to give it; see [`Registry::permissions_wanted`].
    pub giving: Giving,
    pub signature: Option<String>,
    /// An upgrade is to wait as the candidate, even if it lacks nothing.
    pub is_held_back: bool,
}

/// What must be there for an addition to be made.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Expected {
    #[default]
    Anything,
    Nothing,
    /// The skill of that name and owner, at this version.
    Version(Option<AgentName>, Digest),
}

/// What to do when a skill of the same name came from somewhere else.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OtherOrigin {
    #[default]
    Refuse,
    /// It is the same skill, so the new version gets its config and memory.
    Update,
}

impl Registry {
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

    fn add_one(&self, transaction: &mut Transaction, mut addition: Addition) -> Result<(Entry, Effect)> {
        let (mut skill, digest) = self.stage(transaction, &mut addition)?;
        let (Addition { version, collection, giving, is_held_back, .. }, is_new) = (addition, skill.history.is_empty());
        if is_held_back && digest != skill.active {
            skill.candidate = Some(digest);
        } else {
            skill.offer(transaction, digest, &version.definition, &giving, self.author())?;
        }
        let (entry, effect) = save_offered(transaction, skill, digest, is_new)?;
        // A URL also says which branch or tag to follow. That alone is no change to the skill.
        if entry.skill.collection != collection && !collection.starts_with('/') {
            return Ok((save(transaction, Skill { collection, ..entry.skill })?.0, effect));
        }
        Ok((entry, effect))
    }

    /// Locks and stores the version, and returns its skill, unsaved, with its digest. It refuses before it writes.
    pub(crate) fn stage(&self, transaction: &mut Transaction, addition: &mut Addition) -> Result<(Skill, Digest)> {
        let Addition { name, expected, version, origin, collection, source, other_origin, signature, .. } = addition;
        name.check_for(version.kind)?;
        let owner = if let Expected::Version(Some(owner), _) = expected { format!("{owner}/") } else { String::new() };
        let existing = transaction.get::<Skill>(Table::Skills, &(owner + &name.key()))?;
        match expected {
            Expected::Nothing if existing.is_some() => {
                return Err(Error::new(
                    Code::Conflict,
                    format!("a skill named `{name}` already exists"),
                    "Choose another name.",
                ));
            }
            Expected::Version(_, digest) if existing.as_ref().is_none_or(|skill| skill.active != *digest) => {
                let hint = "Open it again, and make your change to that version.";
                return Err(Error::new(Code::Conflict, format!("`{name}` has changed since it was read"), hint));
            }
            _ => {}
        }
        let mut skill = match existing {
            Some(skill) if skill.origin != *origin && *other_origin == OtherOrigin::Refuse => {
                return Err(Error::new(
                    Code::Conflict,
                    format!("a skill named `{}` was already added from {}", skill.name, skill.origin),
                    "Use `--update` if this is the same skill, or `--as OTHER` to keep both.",
                ));
            }
            Some(skill) => skill,
            None => Skill::new(0, name.clone(), origin.clone(), version),
        };
        self.lock(transaction, &skill, version)?;
        let known = skill.revisions.len();
        let (digest, is_new) = (skill.record(version, None, signature.take()), skill.history.is_empty());
        if let Some(recorded) = skill.revisions.get_mut(known) {
            recorded.source = source.take();
        }
        if is_new || skill.origin != *origin {
            (skill.origin, skill.collection) = (origin.clone(), collection.clone());
        }
        if is_new {
            (skill.id, skill.active) = (next_id(transaction)?, digest);
            skill.collection_scope = fields::collection_scope(transaction, &skill)?;
        }
        transaction.put(Table::Versions, &digest.hex(), version).map(|()| (skill, digest))
    }
}
