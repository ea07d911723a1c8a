//! Which skill a name stands for, and who may see it.

use std::path::Path;

use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Result, name_key, nearest};
use skillbox_store::{Snapshot, Table};

use crate::{Registry, Skill};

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

impl Registry {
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
    pub(crate) fn find(&self, snapshot: &Snapshot, name: &str) -> Result<Skill> {
        if let Some(skill) = self.look_up(snapshot, name)? {
            return Ok(skill);
        }
        let skills = self.visible(snapshot)?;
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
        let mut skills: Vec<Skill> = snapshot.values(Table::Skills, "")?;
        if self.agent.is_some() {
            skills.retain(|skill| self.sees(skill));
            skills.sort_by_cached_key(|skill| (skill.name.key(), skill.owner.is_none()));
            skills.dedup_by_key(|skill| skill.name.key());
        }
        Ok(skills)
    }

    fn sees(&self, skill: &Skill) -> bool {
        self.agent.as_ref().is_none_or(|agent| match &skill.owner {
            Some(owner) => owner == agent,
            None => skill.scope.is_empty() || skill.scope.contains(agent),
        })
    }
}
