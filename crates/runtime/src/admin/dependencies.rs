//! The graph of skills that require others: showing it, and locking it anew.

use std::collections::BTreeSet;

use serde::Serialize;
use skillbox_model::{Digest, Event, Permission, Result, in_dependency_order};
use skillbox_registry::{Dependent, Effect, Link, Skill};

use crate::{Admin, SkillStatus};

/// One version in a tree of calls.
#[derive(Debug, Clone, Serialize)]
pub struct Node {
    pub name: String,
    /// What its caller asks for, if not any version.
    pub range: Option<String>,
    pub digest: Digest,
    /// There is none if the skill or that version of it has been removed.
    pub version: Option<String>,
    /// The skill's active version, if that is another.
    pub active: Option<String>,
    pub enabled: bool,
    pub requires: Vec<Node>,
}

impl Node {
    fn of(skill: &Skill, digest: Digest, active: Digest, links: Vec<Link>) -> Self {
        Self {
            name: skill.address(),
            range: None,
            digest,
            version: Some(skill.spelling_of(digest)),
            active: (digest != active).then(|| skill.spelling_of(active)),
            enabled: skill.enabled,
            requires: links.into_iter().map(Self::linked).collect(),
        }
    }

    fn linked(Link { lock, skill, links }: Link) -> Self {
        let (name, range) = (lock.requirement.name.to_string(), lock.requirement.range.map(|range| range.to_string()));
        match skill {
            Some(skill) => Self { range, ..Self::of(&skill, lock.digest, skill.active, links) },
            None => Self {
                name,
                range,
                digest: lock.digest,
                version: None,
                active: None,
                enabled: false,
                requires: Vec::new(),
            },
        }
    }
}

impl Admin {
    /// What one version calls. Without a name, the same for each skill that requires any.
    pub fn tree(&self, name: Option<&str>) -> Result<Vec<Node>> {
        let registry = &self.registry;
        let mut entries = name.map_or_else(|| registry.list(), |name| Ok(vec![registry.get(name)?.0]))?;
        entries.retain(|entry| name.is_some() || !entry.version.locks.is_empty());
        entries
            .iter()
            .map(|entry| Ok(Node::of(&entry.skill, entry.skill.active, entry.in_service, registry.links(entry)?)))
            .collect()
    }

    pub fn dependents(&self, name: &str) -> Result<BTreeSet<Dependent>> {
        self.registry.dependents(&self.registry.get(name)?.0.skill)
    }

    /// These skills, or all that require any, in the order in which to update them.
    pub fn update_order(&self, names: &[String]) -> Result<Vec<String>> {
        let registry = &self.registry;
        let mut entries =
            names.iter().map(|name| Ok((name.clone(), registry.get(name)?.0))).collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            let dependents = registry.list()?.into_iter().filter(|entry| !entry.version.locks.is_empty());
            entries.extend(dependents.map(|entry| (entry.skill.address(), entry)));
        }
        // Locking is what refuses a cycle: two agents' skills may have the same names and be in none.
        let ordered =
            in_dependency_order(entries, |(_, entry)| (&entry.skill.name, &entry.version.definition.requires_skills));
        Ok(ordered.into_iter().map(|((name, _), _)| name).collect())
    }

    /// Locks a skill to the active versions of those that it requires, as far as they are in range. That makes a new
    /// version. If there is a grant and it is not carried over, the version is a candidate, which lacks what is returned.
    pub fn update(&self, name: &str, carries_grant: bool) -> Result<(SkillStatus, Effect, BTreeSet<Permission>)> {
        let (entry, effect) = self.registry.update(name, carries_grant)?;
        let granted = entry.revision().grant.permissions.clone();
        let detail = (carries_grant && !granted.is_empty()).then(|| "grant carried over".to_owned());
        Ok((self.audited(Event::Update, detail, (entry, effect))?.0, effect, granted))
    }
}
