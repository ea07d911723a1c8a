//! Who holds which permissions: versions by grant, and agents by allowance.

use std::collections::BTreeSet;

use skillbox_model::{AgentName, Code, Definition, Digest, Error, Holding, Permission, Permissions, Result, SkillName};
use skillbox_store::{Snapshot, Table};

use crate::{Effect, Entry, Registry, Skill, effect};

/// Permissions that an admin gives.
#[derive(Debug, Clone, Default)]
pub struct Giving {
    pub permissions: BTreeSet<Permission>,
    /// Whether the holder's private sources may then go together with its open exits.
    pub confirm_combination: bool,
}

impl Giving {
    fn add_to(&self, holding: &mut Holding) {
        holding.permissions.extend(self.permissions.iter().cloned());
        if self.confirm_combination {
            holding.confirm();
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
    pub(crate) fn offer(&mut self, digest: Digest, definition: &Definition, giving: &Giving, author: String) {
        let confirmed = self.grant_mut(self.active).confirmed.clone();
        let grant = self.grant_mut(digest);
        if !giving.permissions.is_empty() {
            grant.confirmed = confirmed;
        }
        giving.add_to(grant);
        if digest == self.active || self.wanted_by(digest, definition).is_empty() {
            self.activate(digest, definition, author);
        } else {
            self.candidate = Some(digest);
        }
    }
}

impl Entry {
    /// What a run of this version may do for this agent. A disabled skill may do nothing.
    pub fn permissions(&self, digest: Digest, agent: Option<&AgentName>) -> Permissions {
        let Some(revision) = self.skill.revision(digest).filter(|_| self.skill.enabled) else {
            return Permissions::default();
        };
        let allowance = agent.is_some_and(|agent| self.skill.is_work_of(digest, agent)).then_some(&self.allowance);
        Permissions::of([&revision.grant].into_iter().chain(allowance))
    }

    /// What the active version lists, and has neither been granted nor gets from its owner's allowance.
    pub fn missing_permissions(&self) -> BTreeSet<Permission> {
        let mut missing = self.skill.wanted_by(self.skill.active, &self.version.definition);
        missing.retain(|wanted| self.skill.owner.is_none() || !self.allowance.covers(wanted));
        missing
    }

    /// Grants the active version something, in this value only.
    pub fn grant(&mut self, giving: &Giving) {
        giving.add_to(self.skill.grant_mut(self.skill.active));
    }
}

impl Registry {
    /// What an admin must agree to for this version to run as its skill should.
    pub fn permissions_wanted(
        &self,
        name: &SkillName,
        digest: Digest,
        definition: &Definition,
    ) -> Result<BTreeSet<Permission>> {
        let existing = self.store.read_registry(|snapshot, _| snapshot.get::<Skill>(Table::Skills, &name.key()))?;
        Ok(existing.map_or_else(|| definition.permissions.clone(), |skill| skill.wanted_by(digest, definition)))
    }

    /// Grants the active version, and no other.
    pub fn grant(&self, name: &str, giving: &Giving) -> Result<(Entry, Effect)> {
        self.edit(name, |entry| {
            entry.skill.check_unchanged_since_review()?;
            entry.grant(giving);
            Ok(())
        })
    }

    /// Takes permissions, and the narrower ones beneath them, from every version of a skill, so that
    /// going back to an older one does not bring them back. With none named, it takes all.
    pub fn revoke(&self, name: &str, permissions: &[Permission]) -> Result<(Entry, Effect)> {
        self.edit(name, |entry| {
            let (active, mut grants) = (entry.revision().grant.clone(), Vec::new());
            grants.extend(entry.skill.revisions.iter_mut().map(|revision| &mut revision.grant));
            take(&active, grants, permissions)
        })
    }

    pub fn allowance(&self, agent: &AgentName) -> Result<Holding> {
        self.store.read_registry(|snapshot, _| allowance(snapshot, agent))
    }

    pub fn allow(&self, agent: &AgentName, giving: &Giving) -> Result<Effect> {
        self.change_allowance(agent, |holding| {
            giving.add_to(holding);
            Ok(())
        })
    }

    pub fn disallow(&self, agent: &AgentName, permissions: &[Permission]) -> Result<Effect> {
        self.change_allowance(agent, |holding| take(&holding.clone(), vec![holding], permissions))
    }

    fn change_allowance(&self, agent: &AgentName, change: impl FnOnce(&mut Holding) -> Result<()>) -> Result<Effect> {
        self.store.change_registry(|transaction, _| {
            let mut holding = allowance(transaction, agent)?;
            change(&mut holding)?;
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
