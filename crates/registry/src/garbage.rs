//! Purging removed skills, and whatever only they referred to.

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;
use skillbox_model::{Digest, Result, Version, Wheel};
use skillbox_store::{Snapshot, Table};

use crate::{LAST_ID, Registry, Skill, version};

/// The tables of the state whose keys start with a skill's id.
const BY_SKILL: [Table; 6] =
    [Table::Recordings, Table::Memory, Table::MemorySizes, Table::Statistics, Table::Requests, Table::Consents];

fn id_in(key: &str) -> Option<u64> {
    key.split('/').next()?.parse().ok()
}

/// What is purged, or would be.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Garbage {
    pub skills: Vec<String>,
    /// Theirs, and those of any purged before.
    #[serde(skip)]
    pub ids: HashSet<u64>,
    pub files: usize,
    pub bytes: u64,
}

/// What is still needed.
#[derive(Default)]
struct Needed {
    ids: HashSet<u64>,
    /// These two are digests in hex.
    versions: HashSet<String>,
    blobs: HashSet<String>,
    /// The keys of skills that lie inside others. What they were when removed decides who sees their files there.
    nested: BTreeSet<String>,
}

impl Needed {
    fn add(&mut self, snapshot: &Snapshot, skill: &Skill) -> Result<()> {
        self.ids.insert(skill.id);
        for revision in &skill.revisions {
            let Version { code, wheels, resources, nested, .. } = version(snapshot, revision.digest)?;
            let files = wheels.iter().map(|wheel| wheel.digest).chain(resources.iter().map(|file| file.digest));
            self.blobs.extend(files.chain([code]).map(|digest| digest.hex()));
            self.versions.insert(revision.digest.hex());
            self.nested.extend(nested.values().map(skillbox_model::SkillName::key));
        }
        Ok(())
    }

    /// Also returns the removed skills that are not needed, by key.
    fn find(snapshot: &Snapshot) -> Result<(Self, Vec<(String, Skill)>)> {
        let (mut needed, mut unneeded) = (Self::default(), Vec::new());
        snapshot.values(Table::Skills, "")?.iter().try_for_each(|skill| needed.add(snapshot, skill))?;
        let (keys, removed) =
            (snapshot.keys(Table::RemovedSkills, "")?, snapshot.values::<Skill>(Table::RemovedSkills, "")?);
        let nested = needed.nested.clone();
        for (key, skill) in keys.into_iter().zip(removed) {
            if nested.contains(&skill.key()) {
                needed.add(snapshot, &skill)?;
            } else {
                unneeded.push((key, skill));
            }
        }
        Ok((needed, unneeded))
    }

    /// A script's lock has its skill's version at the start of its key.
    fn has_lock(&self, key: &str) -> bool {
        key.split('/').next().is_some_and(|version| self.versions.contains(version))
    }
}

impl Registry {
    /// What refers goes before what it refers to, so that being stopped at any point leaves only garbage for the next time.
    pub fn collect_garbage(&self, is_dry_run: bool) -> Result<Garbage> {
        let _sole = self.store.own_blobs()?;
        let (mut needed, removed, last_id) = self.store.change_registry(|transaction, _| {
            let (needed, removed) = Needed::find(transaction)?;
            if !is_dry_run {
                removed.iter().try_for_each(|(key, _)| transaction.delete(Table::RemovedSkills, key))?;
                transaction.delete_where(Table::Versions, |digest| !needed.versions.contains(digest))?;
                transaction
                    .delete_where(Table::Activations, |key| id_in(key).is_some_and(|id| !needed.ids.contains(&id)))?;
            }
            Ok((needed, removed, transaction.get::<u64>(Table::Meta, LAST_ID)?))
        })?;
        // If the registry's file has been lost, everything else would look like garbage.
        let Some(last_id) = last_id else { return Ok(Garbage::default()) };

        let locked: Vec<Digest> = self.store.state.write(|state| {
            if !is_dry_run {
                let is_gone = |key: &str| id_in(key).is_some_and(|id| id <= last_id && !needed.ids.contains(&id));
                BY_SKILL.into_iter().try_for_each(|table| state.delete_where(table, is_gone))?;
                state.delete_where(Table::ScriptLocks, |key| !needed.has_lock(key))?;
            }
            let locks = state
                .keys(Table::ScriptLocks, "")?
                .into_iter()
                .zip(state.values::<Vec<Wheel>>(Table::ScriptLocks, "")?);
            Ok(locks
                .filter(|(key, _)| needed.has_lock(key))
                .flat_map(|(_, wheels)| wheels)
                .map(|wheel| wheel.digest)
                .collect())
        })?;
        needed.blobs.extend(locked.iter().map(Digest::hex));

        if !is_dry_run {
            self.store.blobs.sweep();
        }
        let files = self.store.blobs.other_than(&needed.blobs)?;
        files.iter().filter(|_| !is_dry_run).try_for_each(|(hex, _)| self.store.blobs.delete(hex))?;
        Ok(Garbage {
            skills: removed.iter().map(|(_, skill)| skill.address()).collect(),
            ids: (1..=last_id).filter(|id| !needed.ids.contains(id)).collect(),
            files: files.len(),
            bytes: files.iter().map(|(_, size)| size).sum(),
        })
    }
}
