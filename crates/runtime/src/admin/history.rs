//! A skill's past: which version was active when, how two differ, and going back.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::time::Duration;

use serde::Serialize;
use similar::TextDiff;
use skillbox_model::text::decode;
use skillbox_model::{Digest, Event, Kind, Result, SKILL_MD, Version};
use skillbox_registry::{Activation, Effect};

use crate::{Admin, SkillStatus};

/// One time that a version became the active one.
#[derive(Debug, Clone, Serialize)]
pub struct HistoryEntry {
    pub version: String,
    #[serde(flatten)]
    pub activation: Activation,
}

impl Admin {
    /// Newest first, so the first is the active version's.
    pub fn versions(&self, name: &str) -> Result<Vec<HistoryEntry>> {
        let skill = self.core.registry.get(name)?.0.skill;
        let entry = |activation: &Activation| {
            Some(HistoryEntry {
                version: skill.revision(activation.digest)?.version.clone(),
                activation: activation.clone(),
            })
        };
        Ok(skill.history.iter().rev().filter_map(entry).collect())
    }

    /// A unified diff from one version to another, or to the active one. A version is its label, or its digest's start.
    pub fn diff(&self, name: &str, from: &str, to: Option<&str>) -> Result<String> {
        let (registry, (entry, _)) = (&self.core.registry, self.core.registry.get(name)?);
        let named = |text| registry.version(entry.skill.revision_named(text)?.digest);
        self.diff_of(Some(&named(from)?), &to.map_or_else(|| Ok(entry.version.clone()), named)?)
    }

    /// Goes back to a version that was active before, or to the last such. That is itself an entry in the history.
    pub fn rollback(&self, name: &str, to: Option<&str>) -> Result<(SkillStatus, Effect)> {
        self.audited(Event::Rollback, None, self.core.registry.rollback(name, to)?)
    }

    pub(super) fn diff_of(&self, before: Option<&Version>, after: &Version) -> Result<String> {
        let (old, new) = (before.map(files).unwrap_or_default(), files(after));
        let mut diff = String::new();
        for path in old
            .keys()
            .chain(new.keys())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter(|path| old.get(*path) != new.get(*path))
        {
            let side = |version: Option<&Version>, digest: Option<&Digest>| match version.zip(digest) {
                Some((version, digest)) => Ok::<_, skillbox_model::Error>((
                    format!("{}/{path}", version.digest().short()),
                    self.text_of(version, digest)?,
                )),
                None => Ok(("/dev/null".to_owned(), String::new())),
            };
            let ((from, old), (to, new)) = (side(before, old.get(path))?, side(Some(after), new.get(path))?);
            let lines = TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(&old, &new);
            let _ = write!(diff, "--- {from}\n+++ {to}\n{}", lines.unified_diff());
        }
        Ok(diff)
    }

    /// What is not text is shown by its digest, and a component by its definition too.
    fn text_of(&self, version: &Version, digest: &Digest) -> Result<String> {
        if version.kind == Kind::Component {
            return Ok(format!("component {digest}\n{:#}\n", serde_json::json!(version.definition)));
        }
        let bytes = self.core.store.blobs.get(digest)?;
        let text = decode(&bytes).filter(|text| !text.contains('\0'));
        Ok(text.map_or_else(|| format!("{} bytes that are not text, {digest}\n", bytes.len()), String::from))
    }
}

fn files(version: &Version) -> BTreeMap<&str, Digest> {
    let main = match version.kind {
        Kind::Component => "skill.wasm",
        Kind::Python => "skill.py",
        Kind::Instructions => SKILL_MD,
    };
    version.resources.iter().map(|file| (file.path.as_str(), file.digest)).chain([(main, version.code)]).collect()
}
