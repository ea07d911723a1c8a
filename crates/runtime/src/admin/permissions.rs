//! Giving and taking permissions, and answering requests for them.

use std::collections::BTreeSet;

use skillbox_model::{AgentName, AuditRecord, Event, Permission, Permissions, Result};
use skillbox_registry::{Asked, Effect, Giving, Request};

use crate::{Admin, SkillStatus};

impl Admin {
    /// Grants a skill's active version, and no other.
    pub fn grant(&self, name: &str, giving: &Giving) -> Result<(SkillStatus, Effect)> {
        self.audited(Event::Grant, Some(describe(giving)), self.registry.grant(name, giving)?)
    }

    /// Takes permissions from every version of a skill, or all of them if none is named. Runs that
    /// are under way lose them before their next effect.
    pub fn revoke(&self, name: &str, permissions: &[Permission]) -> Result<(SkillStatus, Effect)> {
        self.audited(Event::Revoke, Some(listed(permissions)), self.registry.revoke(name, permissions)?)
    }

    /// What the skills that this agent writes may do when it calls them.
    pub fn allowance(&self, agent: &AgentName) -> Result<Permissions> {
        Ok(Permissions::of([&self.registry.allowance(agent)?]))
    }

    pub fn allow(&self, agent: &AgentName, giving: &Giving) -> Result<()> {
        let effect = self.registry.allow(agent, giving)?;
        self.core.record(&self.registry, noting(Event::Allow, format!("{agent}: {}", describe(giving))), effect)
    }

    pub fn disallow(&self, agent: &AgentName, permissions: &[Permission]) -> Result<()> {
        let effect = self.registry.disallow(agent, permissions)?;
        self.core.record(&self.registry, noting(Event::Revoke, format!("{agent}: {}", listed(permissions))), effect)
    }

    pub fn requests(&self) -> Result<Vec<Request>> {
        self.registry.requests()
    }

    /// Gives what was asked for. Nothing is run again by itself.
    pub fn approve(&self, id: &str, confirm_combination: bool) -> Result<(Request, SkillStatus)> {
        let (request, entry) = self.registry.approve(id, confirm_combination)?;
        let giving = Giving { permissions: request.permissions.clone(), confirm_combination };
        if request.asked == Asked::Consent {
            let (status, _) =
                self.audited(Event::Consent, Some(format!("request {}", request.id)), (entry, Effect::Changed))?;
            return Ok((request, status));
        }
        let given = if giving.permissions.is_empty() { "the candidate".to_owned() } else { describe(&giving) };
        let (status, _) =
            self.audited(Event::Grant, Some(format!("request {}: {given}", request.id)), (entry, Effect::Changed))?;
        Ok((request, status))
    }

    pub fn deny(&self, id: &str) -> Result<Request> {
        let (request, entry) = self.registry.deny(id)?;
        let denied = if request.permissions.is_empty() {
            format!("the {}", if request.asked == Asked::Consent { "consent" } else { "candidate" })
        } else {
            listed(&request.permissions)
        };
        self.audited(Event::Deny, Some(format!("request {}: {denied}", request.id)), (entry, Effect::Changed))?;
        Ok(request)
    }
}

pub(super) fn noting(event: Event, detail: String) -> AuditRecord {
    AuditRecord { detail: Some(detail), ..AuditRecord::now(event) }
}

pub(super) fn describe(giving: &Giving) -> String {
    listed(&giving.permissions) + if giving.confirm_combination { ", combination confirmed" } else { "" }
}

fn listed<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> String {
    let written: BTreeSet<String> =
        permissions.into_iter().map(|one| crate::gate::for_the_record(&one.quoted())).collect();
    if written.is_empty() { "all".to_owned() } else { Vec::from_iter(written).join(" ") }
}
