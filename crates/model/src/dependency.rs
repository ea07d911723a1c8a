//! One skill's need of another, and the version that meets it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use semver::VersionReq;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{Code, Digest, Error, Result, SkillName};

/// The levels of a call tree, its root included.
pub const MAX_LEVELS: usize = 4;

/// `NAME` for any version, or `NAME@RANGE` with a range as Cargo reads it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Requirement {
    pub name: SkillName,
    pub range: Option<VersionReq>,
}

impl Requirement {
    /// A revision number meets no range.
    pub fn is_met_by(&self, version: &str) -> bool {
        self.range.as_ref().is_none_or(|range| version.parse().is_ok_and(|version| range.matches(&version)))
    }
}

impl TryFrom<String> for Requirement {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (name, range) = text.split_once('@').unwrap_or((&text, "*"));
        let read = SkillName::from_str(name.trim()).ok().zip(VersionReq::parse(range).ok());
        let (name, range) = read.ok_or_else(|| {
            format!("`{}` is not a skill's name, or a name and a range like `word_count@^1.2`", excerpt(&text, 80))
        })?;
        Ok(Self { name, range: Some(range).filter(|range| *range != VersionReq::STAR) })
    }
}

impl From<Requirement> for String {
    fn from(requirement: Requirement) -> Self {
        requirement.to_string()
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)?;
        self.range.iter().try_for_each(|range| write!(f, "@{range}"))
    }
}

/// The version that a skill calls for one of its requirements.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Locked {
    pub requirement: Requirement,
    pub digest: Digest,
}

/// The error for skills that require each other. `chain` ends with one that it has already named.
pub fn cycle(chain: &[String]) -> Error {
    let message = format!("skills cannot require each other in a cycle: {}", chain.join(" -> "));
    Error::new(Code::InvalidSkill, message, "Move what they share into a skill of its own.")
}

/// Puts each item after those that it requires. One that is in a cycle, or requires one that is, comes with the error.
pub fn in_dependency_order<T>(
    items: Vec<T>,
    describe: impl Fn(&T) -> (&SkillName, &[Requirement]),
) -> Vec<(T, Option<Error>)> {
    let described: Vec<_> = items.iter().map(describe).collect();
    let mut named = BTreeMap::<_, Vec<_>>::new();
    described.iter().enumerate().for_each(|(place, (name, _))| named.entry(name.key()).or_default().push(place));
    let needs = |place: usize| described[place].1.iter().filter_map(|one| named.get(&one.name.key())).flatten();

    // Each finished item's rank, and its error.
    let mut done: BTreeMap<usize, (usize, Option<Error>)> = BTreeMap::new();
    for first in 0..items.len() {
        let mut path = Vec::from_iter((!done.contains_key(&first)).then_some(first));
        while let Some(&place) = path.last() {
            let error = match needs(place).find(|next| !done.contains_key(next)) {
                Some(next) if !path.contains(next) => {
                    path.push(*next);
                    continue;
                }
                Some(next) => {
                    let chain = path.iter().skip_while(|one| *one != next).chain([next]);
                    Some(cycle(&chain.map(|one| described[*one].0.to_string()).collect::<Vec<_>>()))
                }
                None => needs(place).find_map(|next| done[next].1.clone()),
            };
            done.insert(place, (done.len(), error));
            path.pop();
        }
    }
    let mut ranked: Vec<_> = items.into_iter().zip(done.into_values()).collect();
    ranked.sort_by_key(|(_, (rank, _))| *rank);
    ranked.into_iter().map(|(item, (_, error))| (item, error)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn requirement(text: &str) -> Requirement {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_range_is_met_by_stated_versions_only() {
        for (text, version, expected) in [
            ("a", "3", true),
            ("a", "1.0.0-rc.1", true),
            ("a@1.2", "1.9.0", true),
            ("a@1", "1", false),
            ("a@<2", "2.0.0", false),
        ] {
            assert_eq!(requirement(text).is_met_by(version), expected, "{text} by {version}");
        }
    }

    #[test]
    fn requirements_come_first_and_a_cycle_spoils_only_those_that_lead_to_it() {
        let items = [("top", "x"), ("app", "lib_a"), ("x", "y"), ("y", "x"), ("lib-a", "elsewhere")];
        let items = items.map(|(name, needed)| (name.parse::<SkillName>().unwrap(), [requirement(needed)]));
        let ordered = in_dependency_order(items.into(), |(name, needs)| (name, needs));
        let seen: Vec<_> = ordered.iter().map(|((name, _), error)| (name.as_str(), error.is_some())).collect();
        assert_eq!(seen, [("y", true), ("x", true), ("top", true), ("lib-a", false), ("app", false)]);
        assert!(ordered[2].1.as_ref().unwrap().message.ends_with(": x -> y -> x"));
    }
}
