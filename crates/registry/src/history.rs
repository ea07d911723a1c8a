//! Naming a skill's earlier versions, and going back to one.

use skillbox_model::text::excerpt;
use skillbox_model::{Code, Digest, Error, Result};

use crate::{Effect, Entry, Registry, Revision, Skill, save, version};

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
            Some(_) => Err(Error::invalid_input(format!("several versions of `{address}` are called `{text}`"), hint)),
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
    /// Makes a version that was active before active again, with what it was granted. Without one named, it is the
    /// last before the present one.
    pub fn rollback(&self, name: &str, to: Option<&str>) -> Result<(Entry, Effect)> {
        let (name, to) =
            name.split_once('@').filter(|_| to.is_none()).map_or((name, to), |(name, to)| (name, Some(to)));
        self.store.change_registry(|transaction, _| {
            let mut skill = self.find(transaction, name)?;
            let wanted = to.map(|text| skill.revision_named(text).map(|revision| revision.digest)).transpose()?;
            let mut earlier = skill.history.iter().rev().map(|activation| activation.digest);
            let Some(digest) =
                earlier.find(|digest| wanted.map_or(*digest != skill.active, |wanted| *digest == wanted))
            else {
                let (address, which) = (skill.address(), if to.is_some() { "that" } else { "any other" });
                let hint =
                    format!("`skillbox versions {address}` shows its history. A candidate needs `skillbox approve`.");
                return Err(Error::new(Code::NotFound, format!("`{address}` has never been at {which} version"), hint));
            };
            let candidate = skill.candidate;
            skill.activate(digest, &version(transaction, digest)?.definition, self.author());
            skill.candidate = candidate.filter(|candidate| *candidate != digest);
            save(transaction, skill)
        })
    }
}
