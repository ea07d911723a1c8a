//! The names of skills, agents and other things that admins name.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{Code, Error, Kind, Result};

const MAX_SKILL_NAME: usize = 64;
const MAX_EXECUTABLE_NAME: usize = 50;
const MAX_LABEL: usize = 64;

/// An executable skill is also a tool, so it cannot take a name that skillbox keeps for its own tools.
const RESERVED: [&str; 13] = [
    "create_skill",
    "delete_skill",
    "disable_skill",
    "edit_skill",
    "enable_skill",
    "export_skill",
    "install_skill",
    "invoke_skill",
    "list_available_skills",
    "list_skills",
    "read_resource",
    "run_skill_script",
    "skill_status",
];

/// A valid name for some kind of skill. [`SkillName::check_for`] says whether it suits a given kind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SkillName(Arc<str>);

impl SkillName {
    /// Accepts a name, or words such as "Apply Discount", which become `apply-discount`.
    pub fn from_free_text(text: &str) -> Result<Self> {
        let slug = text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        Self::checked(&slug.to_ascii_lowercase(), text)
    }

    /// The name that any text stands for: "Größe prüfen (v2)" becomes `grosse-prufen-v2`.
    pub fn slug_of(text: &str) -> Result<Self> {
        let mut slug = String::new();
        for c in deunicode::deunicode(&excerpt(text, 500)).chars().filter(|c| *c != '\'') {
            if c.is_ascii_alphanumeric() {
                slug.push(c.to_ascii_lowercase());
            } else if slug.ends_with(|last: char| last.is_ascii_alphanumeric()) {
                slug.push(if c == '_' { c } else { '-' });
            }
        }
        slug.truncate(MAX_SKILL_NAME);
        Self::checked(slug.trim_end_matches(['-', '_']), text)
    }

    fn checked(name: &str, written: &str) -> Result<Self> {
        let problem = if name.len() > MAX_SKILL_NAME {
            "it is too long"
        } else if !name.starts_with(|c: char| c.is_ascii_lowercase() || c.is_ascii_digit()) {
            "it must start with a lower-case letter from a to z"
        } else if !name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_')) {
            "it has a character that is not allowed"
        } else {
            return Ok(Self(name.into()));
        };
        Err(unfit(written, problem))
    }

    pub fn check_for(&self, kind: Kind) -> Result<()> {
        let problem = match kind {
            // The Agent Skills standard forbids these.
            Kind::Instructions if self.0.split(['-', '_']).any(str::is_empty) => {
                "it has a `-` or `_` that joins no words"
            }
            Kind::Instructions => return Ok(()),
            _ if self.0.len() > MAX_EXECUTABLE_NAME => "it is too long",
            _ if !self.0.starts_with(|c: char| c.is_ascii_lowercase()) => {
                "it must start with a lower-case letter from a to z"
            }
            _ if RESERVED.contains(&self.key().as_str()) => "a built-in tool has that name",
            _ => return Ok(()),
        };
        Err(unfit(&self.0, problem))
    }

    /// `quote_followup` gives "Quote Followup".
    pub fn title(&self) -> String {
        let words = self.0.split(['-', '_']).filter(|word| !word.is_empty());
        words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect::<Vec<_>>().join(" ")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn key(&self) -> String {
        name_key(&self.0)
    }
}

fn unfit(name: &str, problem: &str) -> Error {
    Error::new(
        Code::InvalidSkill,
        format!("`{}` cannot be a skill's name: {problem}", excerpt(name, 70)),
        format!(
            "Choose a name like `word_count`: a lower-case letter, then lower-case letters, digits, `-` and `_`, {MAX_EXECUTABLE_NAME} at most."
        ),
    )
}

impl FromStr for SkillName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::checked(name, name)
    }
}

impl fmt::Display for SkillName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The form in which names are compared: lower case, with `-` and `_` the same character.
pub fn name_key(name: &str) -> String {
    name.chars().map(|c| if c == '-' { '_' } else { c.to_ascii_lowercase() }).collect()
}

/// The candidate that `typed` most likely stands for, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = name_key(&excerpt(typed, 100));
    let likeness = |candidate: &str| {
        let candidate = name_key(candidate);
        let is_part = typed.len() >= 3 && (candidate.contains(&typed) || typed.contains(&candidate));
        strsim::normalized_damerau_levenshtein(&typed, &candidate) + if is_part { 0.4 } else { 0.0 }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Who is calling. Memory is kept apart by agent, and the audit log names it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct AgentName(Arc<str>);

impl TryFrom<String> for AgentName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map_err(|error: Error| error.message)
    }
}

impl AgentName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for AgentName {
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for AgentName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        check_label(name, "an agent's name").map(|()| Self(name.into()))
    }
}

/// Checks the name of an agent, a host, a channel or a secret. `what` completes "`x` cannot be ...".
pub fn check_label(name: &str, what: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if name.len() <= MAX_LABEL && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed)
    {
        return Ok(());
    }
    Err(Error::invalid_input(
        format!("`{}` cannot be {what}", excerpt(name, 70)),
        format!("Use a letter or digit, then letters, digits, `-`, `_` and `.`, {MAX_LABEL} at most."),
    ))
}

impl fmt::Display for AgentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bad_skill_names_are_refused() {
        for name in ["", "9lives", "../up", "a.b", "line\n", "é", "invoke-skill", &"a".repeat(51)] {
            let checked = SkillName::from_free_text(name).and_then(|name| name.check_for(Kind::Python));
            assert_eq!(checked.unwrap_err().code, Code::InvalidSkill, "{name:?}");
        }
        assert!("a".repeat(50).parse::<SkillName>().unwrap().check_for(Kind::Python).is_ok());
    }

    #[test]
    fn words_become_a_slug() {
        assert_eq!(SkillName::from_free_text("Apply  Discount").unwrap().as_str(), "apply-discount");
        for (text, slug) in [("Größe prüfen (v2)", "grosse-prufen-v2"), ("3D__print's", "3d_prints"), ("../up", "up")]
        {
            assert_eq!(SkillName::slug_of(text).unwrap().as_str(), slug);
        }
        assert!("Apply Discount".parse::<SkillName>().is_err());
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        let names = ["word_count", "notebook"];
        assert_eq!(nearest("wrod-count", names), Some("word_count"));
        assert_eq!(nearest("note", names), Some("notebook"));
        assert_eq!(nearest("deploy", names), None);
    }

    #[test]
    fn an_agent_name_cannot_hold_a_separator() {
        assert!("ci-bot.2".parse::<AgentName>().is_ok());
        for name in ["", "a/b", "..", "a b"] {
            assert!(name.parse::<AgentName>().is_err(), "{name:?}");
        }
    }
}
