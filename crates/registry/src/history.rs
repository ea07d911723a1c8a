//! A skill's earlier versions: when each was active, naming one, and going back to it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Digest, Error, Result};
use skillbox_store::{Snapshot, Table, Transaction};

use crate::{Effect, Entry, Registry, Revision, Skill, dependencies, save, version};

/// Fewer could be taken for a version's number.
const MIN_DIGITS: usize = 6;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Activation {
    pub digest: Digest,
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// Such as "agent helper" or "admin root".
    pub author: String,
    /// Whether that version had been active before.
    pub is_restore: bool,
    pub is_rollback: bool,
}

/// What a skill's record says of its activations. They are in a table of their own, since the record is read after
/// every change to the registry.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// Each version that has been active, once. The latest is last.
    versions: Vec<Digest>,
    pub(crate) changed_at: Timestamp,
    saved: u64,
    #[serde(skip)]
    unsaved: Vec<Activation>,
}

impl History {
    pub(crate) fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub(crate) fn latest(&self) -> Option<Digest> {
        self.versions.last().copied()
    }

    /// It is higher for a version that was active later.
    pub(crate) fn place_of(&self, digest: Digest) -> Option<usize> {
        self.versions.iter().position(|version| *version == digest)
    }

    pub(crate) fn note(&mut self, digest: Digest, author: String) {
        if self.latest() != Some(digest) {
            let is_restore = self.place_of(digest).map(|place| self.versions.remove(place)).is_some();
            self.versions.push(digest);
            self.changed_at = Timestamp::now();
            self.unsaved.push(Activation { digest, time: self.changed_at, author, is_restore, is_rollback: false });
        }
    }

    pub(crate) fn save(&mut self, transaction: &mut Transaction, skill_id: u64) -> Result<()> {
        for activation in self.unsaved.drain(..) {
            self.saved += 1;
            transaction.put(Table::Activations, &format!("{skill_id}/{:020}", self.saved), &activation)?;
        }
        Ok(())
    }
}

/// Oldest first.
pub(crate) fn activations(snapshot: &Snapshot, skill: &Skill) -> Result<Vec<Activation>> {
    snapshot.values(Table::Activations, &format!("{}/", skill.id))
}

/// The versions that led to the active one, and then that. Those that were rolled back from are left out.
pub(crate) fn way_back(activations: &[Activation]) -> Vec<Digest> {
    let mut way = Vec::new();
    for step in activations {
        match step.is_rollback.then(|| way.iter().rposition(|digest| *digest == step.digest)).flatten() {
            Some(place) => way.truncate(place + 1),
            None => way.push(step.digest),
        }
    }
    way
}

impl Skill {
    /// The version with this label, or whose digest starts so, or the `candidate`. Of several that have the same label
    /// and the same files, it is the one that was active last.
    pub fn revision_named(&self, text: &str) -> Result<&Revision> {
        let digits = Some(text.strip_prefix("sha256:").unwrap_or(text)).filter(|digits| digits.len() >= MIN_DIGITS);
        let is_named = |one: &&Revision| {
            one.version == text
                || digits.is_some_and(|digits| one.digest.hex().starts_with(digits))
                || (text == "candidate" && self.candidate == Some(one.digest))
        };
        let (found, address) = (self.revisions.iter().filter(is_named), self.address());
        let hint = format!("`skillbox status {address}` lists them. Give a version, or the start of a digest.");
        match found.clone().max_by_key(|one| self.history.place_of(one.digest)) {
            Some(last) if found.clone().all(|one| one.files == last.files) => Ok(last),
            Some(_) => {
                let digests = found.map(|one| one.digest.short()).collect::<Vec<_>>().join(", ");
                Err(Error::invalid_input(
                    format!("several versions of `{address}` are called `{text}`"),
                    format!("Give one's digest: {digests}."),
                ))
            }
            None => {
                Err(Error::new(Code::NotFound, format!("`{address}` has no version `{}`", excerpt(text, 80)), hint))
            }
        }
    }

    /// What [`Skill::revision_named`] takes for this version: its label, if that is enough.
    pub fn spelling_of(&self, digest: Digest) -> String {
        let label = self.revision(digest).map(|revision| &revision.version);
        let is_enough = |label: &&String| self.revision_named(label).is_ok_and(|named| named.digest == digest);
        label.filter(is_enough).cloned().unwrap_or_else(|| digest.short())
    }
}

impl Registry {
    /// A skill, and each time that a version became its active one, oldest first.
    pub fn activations(&self, name: &str) -> Result<(Skill, Vec<Activation>)> {
        self.store.read_registry(|snapshot, _| {
            let (skill, _) = self.find_version(snapshot, name)?;
            activations(snapshot, &skill).map(|activations| (skill, activations))
        })
    }

    /// Makes a version that was active before active again, with what it was granted. Without one named, it is the
    /// last before the present one that has not itself been rolled back from.
    pub fn rollback(&self, name: &str, to: Option<&str>) -> Result<(Entry, Effect)> {
        let (name, to) =
            name.split_once('@').filter(|_| to.is_none()).map_or((name, to), |(name, to)| (name, Some(to)));
        self.store.change_registry(|transaction, _| {
            let mut skill = self.find(transaction, name)?;
            let wanted = to.map(|text| skill.revision_named(text).map(|revision| revision.digest)).transpose()?;
            let found = match wanted {
                Some(one) => skill.has_been_at(one).then_some(one),
                None => way_back(&activations(transaction, &skill)?).into_iter().nth_back(1),
            };
            let Some(digest) = found else {
                let (address, which) = (skill.address(), if to.is_some() { "that" } else { "an earlier" });
                let hint =
                    format!("`skillbox versions {address}` shows its history. A candidate needs `skillbox approve`.");
                return Err(Error::new(Code::NotFound, format!("`{address}` has never been at {which} version"), hint));
            };
            dependencies::check_none_gone(transaction, &skill, digest)?;
            let candidate = skill.candidate;
            skill.activate(digest, &version(transaction, digest)?.definition, self.author());
            skill.history.unsaved.iter_mut().for_each(|activation| activation.is_rollback = true);
            skill.candidate = candidate.filter(|candidate| *candidate != digest);
            save(transaction, skill)
        })
    }
}
