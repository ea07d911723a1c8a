//! Who holds which permissions: versions by grant, and agents by allowance.

use std::collections::BTreeSet;

use skillbox_model::{
    AgentName, Beyond, Code, Definition, Digest, Error, Holding, Permission, Permissions, Result, SkillName, Version,
};
use skillbox_store::{Snapshot, Table};

use crate::{Effect, Entry, Registry, Skill, dependencies, effect};

/// Permissions that an admin gives.
#[derive(Debug, Clone, Default)]
pub struct Giving {
    pub permissions: BTreeSet<Permission>,
    /// Whether the holder's private sources may then go together with its open exits.
    pub confirm_combination: bool,
}

impl Giving {
    fn add_to(&self, holding: &mut Holding, beyond: &Beyond) {
        holding.permissions.extend(self.permissions.iter().cloned());
        if self.confirm_combination {
            holding.confirm(beyond);
        }
    }
}

impl Skill {
    /// What a version lists, and what the active one holds, as far as it has not been granted them.
    pub(crate) fn wanted_by(&self, digest: Digest, definition: &Definition) -> BTreeSet<Permission> {
        let carried = self.revision(self.active).into_iter().flat_map(|active| &active.grant.permissions);
        let is_held = |wanted: &Permission| self.revision(digest).is_some_and(|revision| revision.grant.covers(wanted));
        definition.permissions.iter().chain(carried).filter(|wanted| !is_held(wanted)).cloned().collect()
    }

    /// Grants a recorded version what is given, and makes it active unless it is an upgrade that
    /// still lacks something.
    pub(crate) fn offer(
        &mut self,
        snapshot: &Snapshot,
        digest: Digest,
        definition: &Definition,
        giving: &Giving,
        author: String,
    ) -> Result<()> {
        if !giving.permissions.is_empty() {
            let confirmed = self.active_revision().grant.confirmed.clone();
            self.grant_mut(digest).confirmed = confirmed;
        }
        self.give(snapshot, digest, giving)?;
        if digest == self.active || self.wanted_by(digest, definition).is_empty() {
            self.activate(digest, definition, author);
        } else {
            self.candidate = Some(digest);
        }
        Ok(())
    }

    pub(crate) fn give(&mut self, snapshot: &Snapshot, digest: Digest, giving: &Giving) -> Result<()> {
        self.grant_mut(digest).permissions.extend(giving.permissions.iter().cloned());
        let beyond = dependencies::beyond(snapshot, self, digest)?;
        giving.add_to(self.grant_mut(digest), &beyond);
        Ok(())
    }
}

impl Entry {
    /// What a run of this version may do for this agent. A disabled skill may do nothing.
    pub fn permissions(&self, digest: Digest, agent: Option<&AgentName>) -> Permissions {
        if self.skill.enabled { self.given(digest, agent) } else { Permissions::default() }
    }

    /// As [`Entry::permissions`], whether or not the skill is enabled.
    pub fn given(&self, digest: Digest, agent: Option<&AgentName>) -> Permissions {
        let Some(revision) = self.skill.revision(digest) else { return Permissions::default() };
        let allowance = agent.is_some_and(|agent| self.skill.is_work_of(digest, agent)).then_some(&self.allowance);
        Permissions::reaching([&revision.grant].into_iter().chain(allowance), &self.beyond)
    }

    /// What the active version lists, and has neither been granted nor gets from its owner's allowance.
    pub fn missing_permissions(&self) -> BTreeSet<Permission> {
        let mut missing = self.skill.wanted_by(self.skill.active, &self.version.definition);
        missing.retain(|wanted| self.skill.owner.is_none() || !self.allowance.covers(wanted));
        missing
    }

    /// Grants the active version something, in this value only.
    pub fn grant(&mut self, giving: &Giving) {
        giving.add_to(self.skill.grant_mut(self.skill.active), &self.beyond);
    }
}

impl Registry {
    /// What an admin must agree to for this version to run as its skill should. It fails if its requirements are unmet.
    pub fn permissions_wanted(&self, name: &SkillName, version: &Version) -> Result<BTreeSet<Permission>> {
        self.store.read_registry(|snapshot, _| {
            let existing = snapshot.get::<Skill>(Table::Skills, &name.key())?;
            let skill = existing.unwrap_or_else(|| Skill::new(0, name.clone(), String::new(), version));
            let mut locked = version.clone();
            self.lock(snapshot, &skill, &mut locked)?;
            Ok(skill.wanted_by(locked.digest(), &version.definition))
        })
    }

    /// Grants the version that is named, or else the active one, and no other.
    pub fn grant(&self, name: &str, giving: &Giving) -> Result<(Entry, Effect)> {
        self.edit_version(name, |snapshot, skill, digest| {
            skill.check_unchanged_since_review()?;
            skill.give(snapshot, digest, giving)
        })
    }

    /// Takes permissions, and the narrower ones beneath them, from the version that is named, or else from all, so
    /// that going back to an older one does not bring them back. With no permission named, it takes every one.
    pub fn revoke(&self, name: &str, permissions: &[Permission]) -> Result<(Entry, Effect)> {
        self.edit_version(name, |_, skill, digest| {
            let in_force = skill.grant_mut(digest).clone();
            let revisions = skill.revisions.iter_mut().filter(|one| one.digest == digest || !name.contains('@'));
            take(&in_force, revisions.map(|revision| &mut revision.grant).collect(), permissions)
        })
    }

    pub fn allowance(&self, agent: &AgentName) -> Result<Holding> {
        self.store.read_registry(|snapshot, _| allowance(snapshot, agent))
    }

    pub fn allow(&self, agent: &AgentName, giving: &Giving) -> Result<Effect> {
        self.change_allowance(agent, |snapshot, holding| {
            giving.add_to(holding, &self.for_agent(agent).beyond_own_skills(snapshot, giving)?);
            Ok(())
        })
    }

    pub fn disallow(&self, agent: &AgentName, permissions: &[Permission]) -> Result<Effect> {
        self.change_allowance(agent, |_, holding| take(&holding.clone(), vec![holding], permissions))
    }

    /// What the dependencies of the agent's skills hold, where that is about to be confirmed.
    fn beyond_own_skills(&self, snapshot: &Snapshot, giving: &Giving) -> Result<Beyond> {
        let mut all = Beyond::new();
        let skills = if giving.confirm_combination { self.visible(snapshot)? } else { Vec::new() };
        for skill in skills.iter().filter(|skill| skill.written_by == self.agent) {
            for (permission, reach) in dependencies::beyond(snapshot, skill, skill.active)? {
                all.entry(permission).or_default().extend(reach);
            }
        }
        Ok(all)
    }

    fn change_allowance(
        &self,
        agent: &AgentName,
        change: impl FnOnce(&Snapshot, &mut Holding) -> Result<()>,
    ) -> Result<Effect> {
        self.store.change_registry(|transaction, _| {
            let mut holding = allowance(transaction, agent)?;
            change(transaction, &mut holding)?;
            transaction.put(Table::Allowances, agent.as_str(), &holding)?;
            Ok(effect(transaction))
        })
    }
}

pub(crate) fn allowance(snapshot: &Snapshot, agent: &AgentName) -> Result<Holding> {
    Ok(snapshot.get(Table::Allowances, agent.as_str())?.unwrap_or_default())
}

/// A revocation that would leave the permission in force, or that names nothing held, is an error:
/// the admin would otherwise believe that something had been closed.
fn take(in_force: &Holding, holdings: Vec<&mut Holding>, revoked: &[Permission]) -> Result<()> {
    let goes = |held: &Permission| revoked.is_empty() || revoked.iter().any(|one| one.covers(held));
    for one in revoked {
        if let Some(wider) = in_force.permissions.iter().find(|held| !goes(held) && held.covers(one)) {
            let hint = format!("Revoke {} instead, and give back the narrower ones that should stay.", wider.quoted());
            return Err(Error::new(Code::Conflict, format!("`{one}` would still be open through `{wider}`"), hint));
        }
        if !holdings.iter().flat_map(|holding| &holding.permissions).any(|held| one.covers(held)) {
            let held = in_force.permissions.iter().map(Permission::quoted).collect::<Vec<_>>().join(" ");
            let hint = if held.is_empty() { "Nothing is held.".to_owned() } else { format!("These are: {held}") };
            return Err(Error::new(Code::NotFound, format!("`{one}` is not held"), hint));
        }
    }
    for holding in holdings {
        holding.permissions.retain(|held| !goes(held));
        holding.confirmed.retain(|held| !goes(held));
    }
    Ok(())
}
