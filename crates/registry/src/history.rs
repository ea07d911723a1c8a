//! Naming a skill's earlier versions, and going back to one.

use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Result};

use crate::{Effect, Entry, Registry, Revision, Skill, save, version};

/// Fewer could be taken for a version's number.
const MIN_DIGITS: usize = 6;

impl Skill {
    /// The version with this label, or whose digest starts so.
    pub fn revision_named(&self, text: &str) -> Result<&Revision> {
        let digits = Some(text.strip_prefix("sha256:").unwrap_or(text)).filter(|digits| digits.len() >= MIN_DIGITS);
        let is_named =
            |one: &&Revision| one.version == text || digits.is_some_and(|digits| one.digest.hex().starts_with(digits));
        let (mut found, address) = (self.revisions.iter().filter(is_named), self.address());
        let hint = format!("`skillbox versions {address}` lists them. Give a version, or the start of a digest.");
        match (found.next(), found.next()) {
            (Some(revision), None) => Ok(revision),
            (None, _) => {
                Err(Error::new(Code::NotFound, format!("`{address}` has no version `{}`", excerpt(text, 80)), hint))
            }
            _ => Err(Error::invalid_input(format!("several versions of `{address}` are called `{text}`"), hint)),
        }
    }
}

impl Registry {
    /// Makes a version that was active before active again, with what it was granted. Without one named, it is the
    /// last before the present one.
    pub fn rollback(&self, name: &str, to: Option<&str>) -> Result<(Entry, Effect)> {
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
