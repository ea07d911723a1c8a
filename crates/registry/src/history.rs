//! Naming a skill's earlier versions, and going back to one.

use skillbox_model::text::excerpt;
use skillbox_model::{Code, Digest, Error, Result};

use crate::{Effect, Entry, Registry, Revision, Skill, dependencies, save, version};

/// Fewer could be taken for a version's number.
const MIN_DIGITS: usize = 6;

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
        match found.clone().max_by_key(|one| self.history.iter().rposition(|then| then.digest == one.digest)) {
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

    /// The versions that led to the active one, and then that. Those that were rolled back from are left out.
    pub(crate) fn way_back(&self) -> Vec<Digest> {
        let mut way = Vec::new();
        for step in &self.history {
            match way.iter().rposition(|digest| *digest == step.digest).filter(|_| step.is_rollback) {
                Some(place) => way.truncate(place + 1),
                None => way.push(step.digest),
            }
        }
        way
    }

    /// What [`Skill::revision_named`] takes for this version: its label, if that is enough.
    pub fn spelling_of(&self, digest: Digest) -> String {
        let label = self.revision(digest).map(|revision| &revision.version);
        let is_enough = |label: &&String| self.revision_named(label).is_ok_and(|named| named.digest == digest);
        label.filter(is_enough).cloned().unwrap_or_else(|| digest.short())
    }
}

impl Registry {
    /// Makes a version that was active before active again, with what it was granted. Without one named, it is the
    /// last before the present one that has not itself been rolled back from.
    pub fn rollback(&self, name: &str, to: Option<&str>) -> Result<(Entry, Effect)> {
        let (name, to) =
            name.split_once('@').filter(|_| to.is_none()).map_or((name, to), |(name, to)| (name, Some(to)));
        self.store.change_registry(|transaction, _| {
            let mut skill = self.find(transaction, name)?;
            let wanted = to.map(|text| skill.revision_named(text).map(|revision| revision.digest)).transpose()?;
            let found = wanted
                .map_or_else(|| skill.way_back().into_iter().nth_back(1), |one| skill.has_been_at(one).then_some(one));
            let Some(digest) = found else {
                let (address, which) = (skill.address(), if to.is_some() { "that" } else { "an earlier" });
                let hint =
                    format!("`skillbox versions {address}` shows its history. A candidate needs `skillbox approve`.");
                return Err(Error::new(Code::NotFound, format!("`{address}` has never been at {which} version"), hint));
            };
            dependencies::check_none_gone(transaction, &skill, digest)?;
            let (candidate, before) = (skill.candidate, skill.history.len());
            skill.activate(digest, &version(transaction, digest)?.definition, self.author());
            skill.history.iter_mut().skip(before).for_each(|activation| activation.is_rollback = true);
            skill.candidate = candidate.filter(|candidate| *candidate != digest);
            save(transaction, skill)
        })
    }
}
