//! Skills that agents write: whose they are, which edits wait for an admin, and publishing.

use skillbox_model::{AgentName, Code, Digest, Error, Limit, Limits, Result, SkillName, Version};
use skillbox_store::{Snapshot, Table, Transaction};

use crate::{Effect, Entry, Registry, Skill, dependencies, next_id, save, save_offered, shared_limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    Create,
    Edit,
    /// Either of those, for an admin to review: a new skill asks to be published, and an edit of a shared one to be approved.
    Ship,
}

/// A version that an agent wrote. Its files must already be among the store's blobs.
pub struct Work<'a> {
    pub name: &'a SkillName,
    pub version: &'a Version,
    pub signature: Option<String>,
}

impl Skill {
    /// Whether an admin has entrusted it with anything: other agents' calls, a permission or a secret setting.
    fn is_trusted(&self) -> bool {
        self.owner.is_none()
            || self.revisions.iter().any(|revision| !revision.grant.permissions.is_empty())
            || self.config.values().any(|setting| setting.write_only)
    }

    /// An agent can edit its own skill between an admin's reading it and trusting it.
    pub(crate) fn check_unchanged_since_review(&self) -> Result<()> {
        if self.is_trusted() || self.reviewed.is_none_or(|digest| digest == self.active) {
            return Ok(());
        }
        let address = self.address();
        let message = format!("`{address}` has been edited since it was reviewed");
        Err(Error::new(Code::Conflict, message, format!("Read it again with `skillbox review {address}`.")))
    }

    /// The candidate, if that agent wrote it.
    pub fn candidate_of(&self, agent: Option<&AgentName>) -> Option<Digest> {
        self.candidate.filter(|digest| self.revision(*digest).is_some_and(|one| one.author.as_ref() == agent))
    }
}

impl Registry {
    /// Notes that an admin is reading the candidate, or else the active version.
    pub fn begin_review(&self, name: &str) -> Result<Entry> {
        let note = |_: &Snapshot, skill: &mut Skill, named| {
            let shown = skill.candidate.unwrap_or(skill.active);
            if name.contains('@') && named != shown {
                let hint = "Leave the version out. `skillbox diff` compares any two.";
                return Err(Error::invalid_input(
                    format!("the version to review is {}", skill.spelling_of(shown)),
                    hint,
                ));
            }
            skill.reviewed = skill.owner.as_ref().map(|_| shown);
            Ok(())
        };
        let Entry { skill, in_service, .. } = self.edit_version(name, note)?.0;
        self.store.read_registry(|snapshot, _| crate::entry(snapshot, Skill { active: in_service, ..skill }))
    }

    /// Fails as [`Registry::write`] would whatever the code, before time is spent on that.
    /// Returns whether the skill is, or would be, the agent's own.
    pub fn check_writing(&self, name: &SkillName, writing: Writing) -> Result<bool> {
        let target = self.store.read_registry(|snapshot, _| self.target(snapshot, name, writing))?;
        Ok(target.is_none_or(|skill| skill.owner.is_some() && skill.written_by == self.agent))
    }

    /// Stores a version that this registry's agent wrote.
    /// An edit of a skill that is trusted with anything becomes its candidate.
    pub fn write(&self, Work { name, version, signature }: Work, writing: Writing) -> Result<(Entry, Effect)> {
        let agent = self.agent.as_ref().ok_or_else(|| Error::internal("only agents write skills"))?;
        self.store.change_registry(|transaction, _| {
            name.check_for(version.kind)?;
            let mut skill = match self.target(transaction, name, writing)? {
                Some(skill) => skill,
                None => Skill {
                    written_by: Some(agent.clone()),
                    owner: Some(agent.clone()),
                    ..Skill::new(next_id(transaction)?, name.clone(), format!("the agent {agent}"), version)
                },
            };
            let (written, is_new) = (&version.definition.name, skill.history.is_empty());
            skill.is_offered |= writing == Writing::Ship && skill.owner.is_some();
            // A skill that was added under another name keeps the one in its code.
            let is_kept = !is_new && crate::version(transaction, skill.active)?.definition.name == *written;
            if written.key() != name.key() && !is_kept {
                let message = format!("its definition names the skill `{written}`, not `{name}`");
                return Err(Error::new(Code::InvalidSkill, message, "Make the two names the same."));
            }
            let digest = self.keep(transaction, &mut skill, version.clone(), signature)?;
            if !skill.is_trusted() {
                skill.activate(digest, &version.definition, self.author());
            } else if skill.candidate == skill.candidate_of(Some(agent)) {
                skill.candidate = (digest != skill.active).then_some(digest);
            } else if digest != skill.active && skill.candidate != Some(digest) {
                let hint =
                    format!("Ask the user. An admin can decide on it with `skillbox review {}`.", skill.address());
                return Err(Error::new(
                    Code::Conflict,
                    format!("someone else's edit of `{name}` is still waiting"),
                    hint,
                ));
            }
            save_offered(transaction, skill, digest, is_new)
        })
    }

    /// Stores a new skill that this registry's agent downloaded. It has no writer, so no allowance covers it.
    pub fn install(&self, version: &Version, origin: &str, signature: Option<String>) -> Result<(Entry, Effect)> {
        let agent = self.agent.as_ref().ok_or_else(|| Error::internal("only agents install skills"))?;
        let definition = &version.definition;
        self.store.change_registry(|transaction, _| {
            definition.name.check_for(version.kind)?;
            self.target(transaction, &definition.name, Writing::Create).map_err(|error| match error.code {
                Code::Conflict => Error { hint: "Installing never replaces a skill.".to_owned(), ..error },
                _ => error,
            })?;
            let mut skill = Skill::new(next_id(transaction)?, definition.name.clone(), origin.to_owned(), version);
            skill.owner = Some(agent.clone());
            let digest = self.keep(transaction, &mut skill, version.clone(), signature)?;
            skill.activate(digest, definition, self.author());
            save_offered(transaction, skill, digest, true)
        })
    }

    /// Locks a version's requirements, and stores it as one of the skill's. Returns its digest.
    fn keep(
        &self,
        transaction: &mut Transaction,
        skill: &mut Skill,
        mut version: Version,
        signature: Option<String>,
    ) -> Result<Digest> {
        self.lock(transaction, skill, &mut version)?;
        let digest = skill.record(&version, self.agent.as_ref(), signature);
        transaction.put(Table::Versions, &digest.hex(), &version).map(|()| digest)
    }

    /// Opens an agent's skill to all, with its memory, config and grant. With `reviewed`, only if that version is active.
    pub fn publish(&self, address: &str, rename: Option<SkillName>, reviewed: Option<&str>) -> Result<(Entry, Effect)> {
        self.store.change_registry(|transaction, _| {
            let skill = self.find(transaction, address)?;
            if skill.owner.is_none() {
                let message = format!("`{}` is not one agent's own", skill.name);
                return Err(Error::new(Code::Conflict, message, "`skillbox list` shows those as AGENT/NAME."));
            }
            if reviewed.is_some_and(|text| !skill.active.is_written_as(text)) {
                let message =
                    format!("the active version of `{address}` is {}, which is not that digest", skill.active);
                return Err(Error::new(Code::Conflict, message, format!("See it with `skillbox review {address}`.")));
            }
            if reviewed.is_none() {
                skill.check_unchanged_since_review()?;
            }
            self.open_to_all(transaction, skill, rename)
        })
    }

    pub(crate) fn open_to_all(
        &self,
        transaction: &mut Transaction,
        mut skill: Skill,
        rename: Option<SkillName>,
    ) -> Result<(Entry, Effect)> {
        if rename.as_ref().is_some_and(|other| other.key() != skill.name.key()) {
            let hint = "They know it by its present name. Publish it under that, or remove them.".to_owned();
            self.check_unneeded(transaction, std::slice::from_ref(&skill), |_| true)
                .map_err(|error| Error { hint, ..error })?;
        }
        crate::free_name(transaction, &skill.key())?;
        let address = skill.address();
        (skill.owner, skill.name) = (None, rename.unwrap_or(skill.name));
        skill.name.check_for(crate::version(transaction, skill.active)?.kind)?;
        if transaction.get_text(Table::Skills, &skill.key())?.is_some() {
            let message = format!("a shared skill is already named `{}`", skill.name);
            return Err(Error::new(
                Code::Conflict,
                message,
                format!("To keep both, publish it under another name: `skillbox publish {address} --as OTHER`."),
            ));
        }
        dependencies::check_graph(transaction, &skill, skill.locks(skill.active))?;
        save(transaction, Skill { is_offered: false, ..skill })
    }

    pub(crate) fn check_ownership(&self, skill: &Skill) -> Result<()> {
        if self.agent.is_none() || skill.owner == self.agent {
            return Ok(());
        }
        let message =
            format!("`{}` is shared, and an agent may delete, enable and disable only its own skills", skill.name);
        Err(Error::new(Code::Denied, message, "Ask the user. An admin can do it at the command line."))
    }

    /// The skill to edit, or none if one can be created.
    fn target(&self, snapshot: &Snapshot, name: &SkillName, writing: Writing) -> Result<Option<Skill>> {
        if writing == Writing::Edit {
            return self.find(snapshot, name.as_str()).map(Some);
        }
        if let Some(skill) = self.look_up(snapshot, name.as_str())? {
            if writing == Writing::Ship {
                return Ok(Some(skill));
            }
            let message = format!("a skill named `{}` already exists", skill.name);
            return Err(Error::new(Code::Conflict, message, "Change it with `edit_skill`, or choose another name."));
        }
        let limits = Limits::shared(&shared_limits(snapshot)?);
        let prefix = self.agent.as_ref().map(|agent| format!("{agent}/")).unwrap_or_default();
        if snapshot.keys(Table::Skills, &prefix)?.len() >= limits.size(Limit::AgentSkills) {
            return Err(limits.exceeded(Limit::AgentSkills, "this agent's skills have reached"));
        }
        Ok(None)
    }
}
