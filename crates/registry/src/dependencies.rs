//! Skills that require others: locking them to versions, the graph that this makes, and what it protects.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{
    AgentName, Beyond, Code, Digest, Error, Locked, MAX_LEVELS, Permission, Requirement, Result, SkillName, Version,
    cycle,
};
use skillbox_store::{Snapshot, Table};

use crate::finding::address_key;
use crate::{Effect, Entry, Registry, Skill, authority, save_offered, version};

/// A lock, with the skill that has that version now, if any does, and that version's own locks.
pub struct Link {
    pub lock: Locked,
    pub skill: Option<Skill>,
    pub links: Vec<Link>,
}

/// A skill whose calls reach another, directly or not.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Dependent {
    pub name: String,
    pub enabled: bool,
    /// The version that it calls, where that is not the active one.
    pub still_calls: Option<String>,
}

impl Link {
    fn visit<'a>(&'a self, path: &mut Vec<&'a Self>, see: &mut impl FnMut(&[&'a Self]) -> Result<()>) -> Result<()> {
        path.push(self);
        see(path)?;
        self.links.iter().try_for_each(|link| link.visit(path, see))?;
        path.pop();
        Ok(())
    }

    fn permission(&self) -> Permission {
        Permission::Skill(self.lock.requirement.name.key())
    }

    /// All that its skill has been given, and the skills that this lets it call.
    fn reach(&self, snapshot: &Snapshot) -> Result<BTreeSet<Permission>> {
        let Some(skill) = &self.skill else { return Ok(BTreeSet::new()) };
        let mut reach = given(snapshot, skill, self.lock.digest)?;
        for link in &self.links {
            if reach.contains(&link.permission()) {
                reach.extend(link.reach(snapshot)?);
            }
        }
        Ok(reach)
    }
}

/// An agent's own skill may require its others. A shared one gets only shared ones, whoever calls it.
fn named(snapshot: &Snapshot, owner: Option<&AgentName>, name: &SkillName) -> Result<Vec<Skill>> {
    let addresses = owner.map(|owner| format!("{owner}/{name}")).into_iter().chain([name.to_string()]);
    addresses.filter_map(|address| snapshot.get(Table::Skills, &address_key(&address)).transpose()).collect()
}

/// The skill that a lock of one of `owner`'s skills stands for.
pub(crate) fn holder(
    snapshot: &Snapshot,
    owner: Option<&AgentName>,
    name: &SkillName,
    digest: Digest,
) -> Result<Option<Skill>> {
    Ok(named(snapshot, owner, name)?.into_iter().find(|skill| skill.has_been_at(digest)))
}

/// It ends, since a digest cannot cover itself.
fn graph(snapshot: &Snapshot, owner: Option<&AgentName>, locks: &[Locked]) -> Result<Vec<Link>> {
    let link = |lock: &Locked| {
        let skill = holder(snapshot, owner, &lock.requirement.name, lock.digest)?;
        let links = skill.as_ref().map(|skill| graph(snapshot, skill.owner.as_ref(), skill.locks(lock.digest)));
        Ok(Link { lock: lock.clone(), links: links.transpose()?.unwrap_or_default(), skill })
    };
    locks.iter().map(link).collect()
}

/// A skill that holds `skill:NAME` without requiring that one can still schedule its active version.
pub(crate) fn beyond(snapshot: &Snapshot, skill: &Skill, digest: Digest) -> Result<Beyond> {
    let mut locks = skill.locks(digest).to_vec();
    for permission in given(snapshot, skill, digest)? {
        let Permission::Skill(key) = permission else { continue };
        let requirement = Requirement { name: key.parse()?, range: None };
        let found = named(snapshot, skill.owner.as_ref(), &requirement.name)?;
        locks.extend(found.iter().map(|other| Locked { requirement: requirement.clone(), digest: other.active }));
    }
    let mut beyond = Beyond::new();
    for link in graph(snapshot, skill.owner.as_ref(), &locks)? {
        beyond.entry(link.permission()).or_default().extend(link.reach(snapshot)?);
    }
    Ok(beyond)
}

/// To one version, by grant or by its writer's allowance.
fn given(snapshot: &Snapshot, skill: &Skill, digest: Digest) -> Result<BTreeSet<Permission>> {
    let Some(revision) = skill.revision(digest) else { return Ok(BTreeSet::new()) };
    let writer = revision.author.as_ref().filter(|agent| skill.is_work_of(digest, agent));
    let allowance = writer.map(|agent| authority::allowance(snapshot, agent)).transpose()?.unwrap_or_default();
    Ok(&revision.grant.permissions | &allowance.permissions)
}

/// Refuses a cycle, a tree that is too deep, and a version that is gone.
pub(crate) fn check_graph(snapshot: &Snapshot, skill: &Skill, locks: &[Locked]) -> Result<()> {
    let mut check = |path: &[&Link]| {
        let names = path.iter().map(|link| link.lock.requirement.name.to_string());
        let chain = || [skill.name.to_string()].into_iter().chain(names.clone()).collect::<Vec<_>>();
        let last = path[path.len() - 1];
        let (problem, hint) = match &last.skill {
            Some(found) if found.id == skill.id => return Err(cycle(&chain())),
            None if path.len() == 1 => {
                ("a shared skill can require only shared ones", "Publish or add that one first.")
            }
            None => ("the version that is locked there has been removed", "Add it again, or run `skillbox update`."),
            _ if path.len() >= MAX_LEVELS => ("calls may go four levels deep at most", "Merge two of these skills."),
            _ => return Ok(()),
        };
        Err(Error::new(Code::InvalidSkill, format!("{}: {problem}", chain().join(" -> ")), hint))
    };
    graph(snapshot, skill.owner.as_ref(), locks)?.iter().try_for_each(|link| link.visit(&mut Vec::new(), &mut check))
}

/// Refuses a version that calls, directly or not, one that has been removed.
pub(crate) fn check_none_gone(snapshot: &Snapshot, skill: &Skill, digest: Digest) -> Result<()> {
    let mut check = |path: &[&Link]| {
        if path[path.len() - 1].skill.is_some() {
            return Ok(());
        }
        let chain: Vec<_> = [&skill.name]
            .into_iter()
            .chain(path.iter().map(|link| &link.lock.requirement.name))
            .map(SkillName::as_str)
            .collect();
        let message = format!("{}: the version that is locked there has been removed", chain.join(" -> "));
        Err(Error::new(Code::Conflict, message, "Bring it back with `skillbox remove --undo`, or add it again."))
    };
    graph(snapshot, skill.owner.as_ref(), skill.locks(digest))?
        .iter()
        .try_for_each(|link| link.visit(&mut Vec::new(), &mut check))
}

pub(crate) fn dependents(snapshot: &Snapshot, needed: &Skill) -> Result<BTreeSet<Dependent>> {
    let mut dependents = BTreeSet::new();
    for key in snapshot.keys(Table::Dependents, "")? {
        let Some(skill) = snapshot.get::<Skill>(Table::Skills, &key)? else { continue };
        let mut note = |path: &[&Link]| {
            let Link { lock, skill: found, .. } = path[path.len() - 1];
            dependents.extend(found.as_ref().filter(|found| found.id == needed.id).map(|found| Dependent {
                name: skill.address(),
                enabled: skill.enabled,
                still_calls: (lock.digest != found.active).then(|| found.spelling_of(lock.digest)),
            }));
            Ok(())
        };
        let links = graph(snapshot, skill.owner.as_ref(), skill.locks(skill.active))?;
        links.iter().try_for_each(|link| link.visit(&mut Vec::new(), &mut note))?;
    }
    Ok(dependents)
}

impl Registry {
    /// Locks each requirement of a version of `skill` to the active version of its own skill. Where that is out of
    /// range, an earlier lock that still fits is kept.
    pub(crate) fn lock(&self, snapshot: &Snapshot, skill: &Skill, version: &mut Version) -> Result<()> {
        let view = skill.owner.as_ref().map_or_else(|| self.clone(), |owner| self.for_agent(owner));
        let lock = |requirement: &Requirement| {
            let Requirement { name, .. } = requirement;
            if name.key() == skill.name.key() {
                return Err(cycle(&[skill.name.to_string(), name.to_string()]));
            }
            let unmet = |problem: String, hint: &str| {
                Error::new(Code::InvalidSkill, format!("{} -> {requirement}: {problem}", skill.name), hint)
            };
            let found = named(snapshot, skill.owner.as_ref(), name)?.into_iter().find(|found| view.sees(found));
            let found =
                found.ok_or_else(|| unmet(format!("there is no skill named `{name}`"), "Add that one first."))?;
            let earlier = skill.locks(skill.active).iter().map(|lock| lock.digest);
            let label = |digest| found.revision(digest).map_or("", |revision| &revision.version);
            let fits = |digest: &Digest| found.has_been_at(*digest) && requirement.is_met_by(label(*digest));
            let digest =
                [found.active].into_iter().chain(earlier).find(fits).ok_or_else(|| match label(found.active) {
                    stated if stated.contains('.') => {
                        unmet(format!("`{name}` is at {stated}"), "Add a version of it that fits, or change the range.")
                    }
                    _ => unmet(
                        format!("`{name}` states no version"),
                        "Require it by its name alone, or give it a `version`.",
                    ),
                })?;
            Ok(Locked { requirement: requirement.clone(), digest })
        };
        version.locks = version.definition.requires_skills.iter().map(lock).collect::<Result<_>>()?;
        check_graph(snapshot, skill, &version.locks)
    }

    /// Locks the requirements of a file that is being tried out.
    pub fn lock_unregistered(&self, entry: Entry) -> Result<Entry> {
        if entry.version.definition.requires_skills.is_empty() {
            return Ok(entry);
        }
        let Entry { skill, mut version, shared_limits, .. } = entry;
        self.store.read_registry(|snapshot, _| {
            self.lock(snapshot, &skill, &mut version)?;
            let entry = Entry::unregistered(version, skill.origin, shared_limits);
            Ok(Entry { beyond: beyond(snapshot, &entry.skill, entry.in_service)?, ..entry })
        })
    }

    /// What the entry's version calls.
    pub fn links(&self, Entry { skill, .. }: &Entry) -> Result<Vec<Link>> {
        self.store.read_registry(|snapshot, _| graph(snapshot, skill.owner.as_ref(), skill.locks(skill.active)))
    }

    pub fn dependents(&self, skill: &Skill) -> Result<BTreeSet<Dependent>> {
        self.store.read_registry(|snapshot, _| dependents(snapshot, skill))
    }

    /// Locks a skill's requirements anew, which makes a version with the same files. If the active one has a grant,
    /// that is a candidate unless the grant is carried over.
    pub fn update(&self, name: &str, carries_grant: bool) -> Result<(Entry, Effect)> {
        self.store.change_registry(|transaction, _| {
            let mut skill = self.find(transaction, name)?;
            let (mut version, before) = (version(transaction, skill.active)?, skill.active_revision().clone());
            self.lock(transaction, &skill, &mut version)?;
            let digest = skill.record(&version, before.author.as_ref(), before.signature);
            transaction.put(Table::Versions, &digest.hex(), &version)?;

            let waiting = skill.candidate.filter(|other| *other != digest);
            if carries_grant {
                *skill.grant_mut(digest) = before.grant.clone();
            }
            if before.grant.permissions.iter().all(|held| skill.grant_mut(digest).covers(held)) {
                skill.activate(digest, &version.definition, self.author());
                skill.candidate = waiting;
            } else if waiting.and_then(|other| skill.revision(other)).is_none_or(|other| other.files == before.files) {
                skill.candidate = Some(digest);
            } else {
                let address = skill.address();
                let hint = format!("Decide on it with `skillbox review {address}`, or use `--grant`.");
                return Err(Error::new(Code::Conflict, format!("another version of `{address}` is waiting"), hint));
            }
            save_offered(transaction, skill, digest, false)
        })
    }

    /// Fails with `conflict` if any skill other than these needs one of them. `counts` says which would mind.
    pub(crate) fn check_unneeded(
        &self,
        snapshot: &Snapshot,
        skills: &[Skill],
        counts: fn(&Dependent) -> bool,
    ) -> Result<()> {
        let going: BTreeSet<_> = skills.iter().map(Skill::address).collect();
        for skill in skills.iter().filter(|_| !self.is_forced) {
            let left = dependents(snapshot, skill)?.into_iter().filter(|one| counts(one) && !going.contains(&one.name));
            let names = Vec::from_iter(left.map(|one| format!("`{}`", one.name)).collect::<BTreeSet<_>>());
            if !names.is_empty() {
                let force = if self.agent.is_some() { "" } else { " With `--force`, their calls of it fail." };
                let message = format!("`{}` is needed by {}", skill.address(), names.join(", "));
                return Err(Error::new(Code::Conflict, message, format!("Do the same to those first.{force}")));
            }
        }
        Ok(())
    }
}
