//! A skill's past: which version was active when, how two differ, and going back.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use similar::TextDiff;
use skillbox_model::text::decode;
use skillbox_model::{Digest, Error, Event, Kind, Result, SKILL_MD, Version};
use skillbox_registry::{Activation, Effect};

use crate::{Admin, SkillStatus};

/// One time that a version became the active one.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HistoryEntry {
    pub version: String,
    #[serde(flatten)]
    pub activation: Activation,
}

impl Admin {
    /// Newest first, so the first is the active version's.
    pub fn versions(&self, name: &str) -> Result<Vec<HistoryEntry>> {
        let (skill, activations) = self.registry.activations(name)?;
        let entry = |activation: Activation| {
            Some(HistoryEntry { version: skill.revision(activation.digest)?.version.clone(), activation })
        };
        Ok(activations.into_iter().rev().filter_map(entry).collect())
    }

    /// A unified diff from one version to another, or to the active one. The first may be in `name`, as `NAME@VERSION`.
    pub fn diff(&self, name: &str, versions: &[String]) -> Result<String> {
        let (registry, (entry, _)) = (&self.registry, self.registry.get(name)?);
        let named = versions.iter().map(|text| Ok(entry.skill.revision_named(text)?.digest));
        let named = name.contains('@').then_some(Ok(entry.skill.active)).into_iter().chain(named);
        let (from, to) = match named.collect::<Result<Vec<_>>>()?[..] {
            [from] => (from, entry.in_service),
            [from, to] => (from, to),
            _ => return Err(Error::invalid_input("name one version or two", "`skillbox versions NAME` lists them.")),
        };
        self.diff_of(Some(&registry.version(from)?), &registry.version(to)?)
    }

    /// Goes back to a version that was active before, or to the last such. That is itself an entry in the history.
    pub fn rollback(&self, name: &str, to: Option<&str>) -> Result<(SkillStatus, Effect)> {
        self.audited(Event::Rollback, None, self.registry.rollback(name, to)?)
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
            let _ = write!(diff, "--- {from}\n+++ {to}\n{}", unified_diff(&old, &new));
        }
        let locks = |version: &Version| {
            version
                .locks
                .iter()
                .map(|lock| format!("{} {}\n", lock.requirement, lock.digest))
                .collect::<Vec<_>>()
                .concat()
        };
        let (old, new) = (before.map(locks).unwrap_or_default(), locks(after));
        if old != new {
            let _ = write!(diff, "--- locked skills\n+++ locked skills\n{}", unified_diff(&old, &new));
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

pub(super) fn unified_diff(old: &str, new: &str) -> String {
    TextDiff::configure().timeout(Duration::from_secs(2)).diff_lines(old, new).unified_diff().to_string()
}

fn files(version: &Version) -> BTreeMap<&str, Digest> {
    let main = match version.kind {
        Kind::Component => "skill.wasm",
        Kind::Python => "skill.py",
        Kind::Instructions => SKILL_MD,
    };
    version.resources.iter().map(|file| (file.path.as_str(), file.digest)).chain([(main, version.code)]).collect()
}
