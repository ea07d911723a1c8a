//! Making the shared skills match a list, in one transaction.

use std::collections::BTreeSet;

use skillbox_model::{AgentName, Code, Error, Holding, Permission, Result, in_dependency_order};
use skillbox_store::{Table, Transaction};

use crate::{Addition, ConfigChange, Entry, Registry, Skill, entry, save, set_aside};

/// One skill as it should be. Its addition's `giving` is all that it is to hold.
pub struct Listed {
    pub addition: Addition,
    /// Without one, its definition decides.
    pub scope: Option<BTreeSet<AgentName>>,
    /// Without one, it stays as it is.
    pub enabled: Option<bool>,
    /// Its other settings are unset, unless they are `writeOnly`.
    pub config: Vec<ConfigChange>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct SyncOptions {
    pub is_dry_run: bool,
    /// Shared skills that are not listed are left, and not removed.
    pub keeps_others: bool,
}

/// A skill that is listed or has been removed, with what changed, in words. Those hold no setting's value.
pub struct Synced {
    pub entry: Entry,
    pub changes: Vec<String>,
    pub is_removed: bool,
}

impl Registry {
    /// Does all of it or none. Agents' own skills are left as they are.
    pub fn sync(&self, listed: Vec<Listed>, options: SyncOptions) -> Result<Vec<Synced>> {
        let mut would_be = None;
        let synced = self.store.change_registry(|transaction, generation| {
            let mut synced = Vec::new();
            if !options.keeps_others {
                synced = self.remove_unlisted(transaction, &listed, generation)?;
            }
            let ordered = in_dependency_order(listed, |one| {
                (&one.addition.name, &one.addition.version.definition.requires_skills)
            });
            for (one, cycle) in ordered {
                let name = one.addition.name.clone();
                cycle.map_or(Ok(()), Err)?;
                synced.push(self.sync_one(transaction, one).map_err(|error| error.about(format!("skills.{name}")))?);
            }
            if options.is_dry_run {
                would_be = Some(synced);
                return Err(Error::cancelled());
            }
            Ok(synced)
        });
        would_be.map_or(synced, Ok)
    }

    fn remove_unlisted(
        &self,
        transaction: &mut Transaction,
        listed: &[Listed],
        generation: u64,
    ) -> Result<Vec<Synced>> {
        let keys: BTreeSet<_> = listed.iter().map(|one| one.addition.name.key()).collect();
        let mut skills = self.visible(transaction)?;
        skills.retain(|skill| skill.owner.is_none() && !keys.contains(&skill.key()));
        // A listed skill that needs one of these is refused when it is locked.
        self.check_unneeded(transaction, &skills, |dependent| dependent.name.contains('/'))?;
        let remove = |skill| {
            let entry = set_aside(transaction, skill, generation)?.0;
            Ok(Synced { entry, changes: vec!["removed".to_owned()], is_removed: true })
        };
        skills.into_iter().map(remove).collect()
    }

    fn sync_one(&self, transaction: &mut Transaction, listed: Listed) -> Result<Synced> {
        let Listed { mut addition, scope, enabled, mut config } = listed;
        let before = transaction.get::<Skill>(Table::Skills, &addition.name.key())?;
        let (mut skill, digest) = self.stage(transaction, &mut addition)?;
        let Addition { version, collection, giving, .. } = addition;

        *skill.grant_mut(digest) = Holding::default();
        skill.give(transaction, digest, &giving)?;
        let grant = skill.grant_mut(digest).clone();
        // Going back to an earlier version must not bring back what the list has taken away.
        for earlier in skill.revisions.iter_mut().map(|revision| &mut revision.grant) {
            earlier.permissions.retain(|held| grant.covers(held));
            earlier.confirmed.retain(|held| grant.confirmed.contains(held));
        }
        let waiting = skill.candidate.filter(|candidate| *candidate != digest && skill.active == digest);
        skill.collection = collection;
        if let Some(scope) = scope {
            (skill.scope_is_set, skill.scope) = (true, scope);
        }
        skill.activate(digest, &version.definition, self.author());
        skill.candidate = waiting;
        if let Some(enabled) = enabled {
            (skill.enabled, skill.disabled_by_admin) = (enabled, !enabled);
        }

        let mut entry = entry(transaction, skill)?;
        let is_listed = |key: &str| config.iter().any(|change| change.key() == key);
        let others = entry.skill.config.iter().filter(|(key, setting)| !setting.write_only && !is_listed(key));
        let unsets: Vec<_> = others.map(|(key, _)| ConfigChange::Unset { key: key.clone() }).collect();
        config.extend(unsets);
        entry.change_config(&config)?;
        let is_secret = |change: &&ConfigChange| matches!(change, ConfigChange::Put { key, .. } if entry.skill.config[key].write_only);
        if let Some(key) = config.iter().find(is_secret).map(ConfigChange::key) {
            let hint = format!(
                "Name a variable instead, like config_from_env = {{ {key} = \"VARIABLE\" }}, or leave it to `skillbox config`."
            );
            return Err(Error::new(
                Code::InvalidConfig,
                format!("`{key}` is a secret, and must not be in a file that is checked in"),
                hint,
            ));
        }
        let entry = save(transaction, entry.skill)?.0;
        Ok(Synced { changes: changes(before.as_ref(), &entry.skill), entry, is_removed: false })
    }
}

fn changes(before: Option<&Skill>, after: &Skill) -> Vec<String> {
    let version = |skill: &Skill| format!("{} ({})", skill.active_revision().version, skill.active.short());
    let mut changes = Vec::from_iter(match before {
        None => Some(format!("added at {}", version(after))),
        Some(before) => (before.active != after.active).then(|| format!("{} -> {}", version(before), version(after))),
    });
    if before.is_some_and(|before| before.origin != after.origin) {
        changes.push(format!("now from {}", after.origin));
    }

    let (held, holds) =
        (before.map(|skill| skill.active_revision().grant.clone()).unwrap_or_default(), &after.active_revision().grant);
    let ever_held: BTreeSet<&Permission> = before
        .into_iter()
        .flat_map(|skill| &skill.revisions)
        .flat_map(|revision| &revision.grant.permissions)
        .collect();
    changes.extend(holds.permissions.difference(&held.permissions).map(|new| format!("granted {new}")));
    let is_gone =
        |old: &&Permission| !holds.covers(old) || (held.permissions.contains(old) && !holds.permissions.contains(old));
    changes.extend(ever_held.into_iter().filter(is_gone).map(|old| format!("revoked {old}")));
    if held.confirmed != holds.confirmed {
        changes.push(format!("combination {}confirmed", if holds.confirmed.is_empty() { "no longer " } else { "" }));
    }

    if before.map_or(!after.scope.is_empty(), |before| before.scope != after.scope) {
        let agents: Vec<_> = after.scope.iter().map(AgentName::as_str).collect();
        changes.push(if agents.is_empty() {
            "for all agents".to_owned()
        } else {
            format!("only for {}", agents.join(", "))
        });
    }
    if before.is_none_or(|before| before.enabled) != after.enabled {
        changes.push(if after.enabled { "enabled" } else { "disabled" }.to_owned());
    }
    let was = |key: &String| before.and_then(|before| before.config.get(key));
    changes.extend(after.config.iter().filter(|(key, now)| was(key) != Some(now)).map(|(key, _)| format!("set {key}")));
    let keys_before = before.into_iter().flat_map(|before| before.config.keys());
    changes.extend(keys_before.filter(|key| !after.config.contains_key(*key)).map(|key| format!("unset {key}")));
    changes
}
