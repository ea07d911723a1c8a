//! Which skill a name stands for, and who may see it.

use std::collections::BTreeSet;
use std::path::Path;

use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Code, Digest, Error, Result, SkillName, name_key, nearest};
use skillbox_store::{Snapshot, Table};

use crate::{Registry, Skill, dependencies};

/// The key of `NAME` or `AGENT/NAME`. Agents' names are compared exactly.
pub(crate) fn address_key(address: &str) -> String {
    address.split_once('/').map_or_else(|| name_key(address), |(agent, name)| format!("{agent}/{}", name_key(name)))
}

/// The skills that a change is for.
#[derive(Debug, Clone, Copy)]
pub enum Selection<'a> {
    Named(&'a str),
    /// All that were added from this absolute path, or from beneath it.
    From(&'a Path),
}

/// A skill that is to run, and in which version.
#[derive(Debug, Clone)]
pub enum Lookup {
    /// `NAME` or `NAME@VERSION`, as an agent may ask: a shared skill has only its active version.
    Name(String),
    /// The same, with any version that has been active.
    AnyVersion(String),
    /// As one of `owner`'s skills, or else a shared one, has it locked.
    Locked { owner: Option<AgentName>, name: SkillName, digest: Digest },
}

impl Lookup {
    pub fn name(&self) -> &str {
        match self {
            Self::Name(text) | Self::AnyVersion(text) => without_version(text),
            Self::Locked { name, .. } => name.as_str(),
        }
    }
}

pub(crate) fn without_version(text: &str) -> &str {
    text.split('@').next().unwrap_or(text)
}

impl Registry {
    pub(crate) fn find_by(&self, snapshot: &Snapshot, lookup: &Lookup) -> Result<(Skill, Digest)> {
        let name = match lookup {
            Lookup::Name(name) | Lookup::AnyVersion(name) => name,
            Lookup::Locked { owner, name, digest } => {
                let found = dependencies::holder(snapshot, owner.as_ref(), name, *digest)?;
                return found.filter(|skill| self.sees(skill)).map(|skill| (skill, *digest)).ok_or_else(|| {
                    let message = format!("there is no skill named `{name}` in the version that is required");
                    Error::new(Code::NotFound, message, "Ask the user. `skillbox tree` shows an admin what is missing.")
                });
            }
        };
        let (skill, digest) = self.find_version(snapshot, name)?;
        let (problem, hint) = if self.agent.is_none() || digest == skill.active {
            return Ok((skill, digest));
        } else if !skill.has_been_at(digest) {
            ("has never been active", "An admin can try it with `skillbox replay`, or approve it.")
        } else if skill.owner.is_none() && matches!(lookup, Lookup::Name(_)) {
            ("has been replaced", "Leave the version out, to get the active one.")
        } else {
            return Ok((skill, digest));
        };
        Err(Error::new(Code::Denied, format!("`{}` {problem}", excerpt(name, 150)), hint))
    }

    /// The skill in `NAME[@VERSION]`, and that version or else the active one.
    pub(crate) fn find_version(&self, snapshot: &Snapshot, text: &str) -> Result<(Skill, Digest)> {
        let (name, version) = text.split_once('@').map_or((text, None), |(name, version)| (name, Some(version)));
        let skill = self.find_named(snapshot, name)?;
        let digest = version.map_or(Ok(skill.active), |text| skill.revision_named(text).map(|named| named.digest))?;
        Ok((skill, digest))
    }

    /// For a change to a skill as a whole, where a version can only say which is expected to be active.
    pub(crate) fn find(&self, snapshot: &Snapshot, name: &str) -> Result<Skill> {
        let (skill, digest) = self.find_version(snapshot, name)?;
        if digest == skill.active {
            return Ok(skill);
        }
        let (address, active) = (skill.address(), skill.spelling_of(skill.active));
        let message = format!("this would change `{address}` as a whole, and its active version is {active}");
        Err(Error::new(Code::Conflict, message, "Leave the version out, if you mean that."))
    }

    pub(crate) fn select(&self, snapshot: &Snapshot, selection: Selection) -> Result<Vec<Skill>> {
        let source = match selection {
            Selection::Named(name) => return Ok(vec![self.find(snapshot, name)?]),
            Selection::From(source) => source,
        };
        let mut skills = self.visible(snapshot)?;
        skills.retain(|skill| skill.is_from(source));
        if skills.is_empty() {
            let message = format!("no skill was added from {}", source.display());
            return Err(Error::new(Code::NotFound, message, "`skillbox status NAME` shows a skill's origin."));
        }
        Ok(skills)
    }

    /// An agent's own skill comes before a shared one of the same name.
    pub(crate) fn look_up(&self, snapshot: &Snapshot, name: &str) -> Result<Option<Skill>> {
        let own = self.agent.as_ref().map(|agent| format!("{agent}/{name}"));
        for address in own.as_deref().into_iter().chain([name]) {
            if let Some(skill) = snapshot.get(Table::Skills, &address_key(address))?.filter(|skill| self.sees(skill)) {
                return Ok(Some(skill));
            }
        }
        Ok(None)
    }

    /// A skill that the agent may not see gives exactly the error that an unknown one does.
    fn find_named(&self, snapshot: &Snapshot, name: &str) -> Result<Skill> {
        if let Some(skill) = self.look_up(snapshot, name)? {
            return Ok(skill);
        }
        let skills = self.visible_cards(snapshot)?;
        let enabled = skills.iter().filter(|skill| skill.enabled || skill.name.key() == name_key(name));
        let near = nearest(name, enabled.clone().map(|skill| skill.name.as_str()));
        let hint = match enabled.clone().find(|skill| Some(skill.name.as_str()) == near) {
            Some(skill) if self.agent.is_some() => format!("Did you mean `{}`?", skill.name),
            Some(skill) => format!("Did you mean `{}`?", skill.address()),
            None if skills.is_empty() && self.agent.is_some() => {
                "There are no skills yet. Write one with `create_skill`, or have an admin run `skillbox add`."
                    .to_owned()
            }
            None if skills.is_empty() => "There are no skills yet. An admin adds one with `skillbox add`.".to_owned(),
            None => "See which there are with the `list_skills` tool, or `skillbox list`.".to_owned(),
        };
        Err(Error::new(Code::NotFound, format!("there is no skill named `{}`", excerpt(name, 70)), hint))
    }

    /// In order of name, or for an admin of address.
    pub(crate) fn visible(&self, snapshot: &Snapshot) -> Result<Vec<Skill>> {
        self.visible_cards(snapshot)?.iter().filter_map(|card| self.skill_of(snapshot, card).transpose()).collect()
    }

    pub(crate) fn sees(&self, skill: &Skill) -> bool {
        self.is_for(skill.owner.as_ref(), &skill.scope)
    }

    pub(crate) fn is_for(&self, owner: Option<&AgentName>, scope: &BTreeSet<AgentName>) -> bool {
        self.agent.as_ref().is_none_or(|agent| match owner {
            Some(owner) => owner == agent,
            None => scope.is_empty() || scope.contains(agent),
        })
    }
}
