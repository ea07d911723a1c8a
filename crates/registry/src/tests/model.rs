//! Random operations, on the registry and on a plain model of it.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
const AGENTS: [&str; 2] = ["ann", "bob"];

/// A version, with the versions that it is locked to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Release {
    name: String,
    major: u64,
    /// Each with the major version that it asks for, if any.
    locks: Vec<(Release, Option<u64>)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
struct Modelled {
    /// Each version as it became active.
    history: Vec<Release>,
    /// The same, without those that were rolled back from.
    way: Vec<Release>,
    candidate: Option<Release>,
    /// The versions that hold the one permission.
    granted: BTreeSet<Release>,
    disabled: bool,
    scope: Option<&'static str>,
}

impl Modelled {
    fn active(&self) -> &Release {
        self.history.last().unwrap()
    }

    fn activate(&mut self, release: Release) {
        self.candidate.take_if(|candidate| *candidate == release);
        self.way.push(release.clone());
        self.way.dedup();
        self.history.push(release);
        self.history.dedup();
    }

    /// Returns whether it became active.
    fn offer(&mut self, release: Release, grants: bool) -> bool {
        let wants = self.history.last().is_some_and(|active| self.granted.contains(active));
        self.granted.extend((wants && grants).then(|| release.clone()));
        let is_active = !wants || self.granted.contains(&release);
        if is_active {
            self.activate(release);
        } else {
            self.candidate = Some(release);
        }
        is_active
    }
}

#[derive(Default)]
struct Model {
    live: BTreeMap<String, Modelled>,
    removed: BTreeMap<String, Vec<Modelled>>,
}

impl Model {
    fn has(&self, release: &Release) -> bool {
        self.live.get(&release.name).is_some_and(|skill| skill.history.contains(release))
    }

    fn calls(&self, release: &Release, name: &str) -> bool {
        release.locks.iter().any(|(callee, _)| self.has(callee) && (callee.name == name || self.calls(callee, name)))
    }

    fn can_run(&self, release: &Release, levels: usize) -> bool {
        levels > 0 && release.locks.iter().all(|(callee, _)| self.has(callee) && self.can_run(callee, levels - 1))
    }

    fn lock(&self, name: &str, major: u64, requires: &[(String, Option<u64>)]) -> Option<Release> {
        let lock = |(needed, range): &(String, Option<u64>)| {
            let earlier = self.live.get(name).into_iter().flat_map(|skill| &skill.active().locks).map(|(one, _)| one);
            let fits =
                |one: &&Release| one.name == *needed && self.has(one) && range.is_none_or(|major| one.major == major);
            Some(([self.live.get(needed)?.active()].into_iter().chain(earlier).find(fits)?.clone(), *range))
        };
        let release =
            Release { name: name.to_owned(), major, locks: requires.iter().map(lock).collect::<Option<_>>()? };
        (!self.calls(&release, name) && self.can_run(&release, 4)).then_some(release)
    }

    fn add(&mut self, name: &str, major: u64, requires: &[(String, Option<u64>)], grants: bool) -> Option<()> {
        let release = self.lock(name, major, requires)?;
        let skill = self.live.entry(name.to_owned()).or_default();
        if skill.offer(release, grants) {
            skill.candidate = None;
        }
        Some(())
    }

    fn update(&mut self, name: &str, grants: bool) -> Option<()> {
        let requires_of =
            |release: &Release| release.locks.iter().map(|(one, range)| (one.name.clone(), *range)).collect::<Vec<_>>();
        let active = self.live.get(name)?.active().clone();
        let release = self.lock(name, active.major, &requires_of(&active))?;
        let skill = self.live.get_mut(name)?;
        let is_another = |other: &Release| (other.major, requires_of(other)) != (active.major, requires_of(&active));
        let would_wait = !grants && skill.granted.contains(&active) && !skill.granted.contains(&release);
        (!(would_wait && skill.candidate.as_ref().is_some_and(is_another))).then(|| _ = skill.offer(release, grants))
    }

    fn is_needed(&self, name: &str, counts: fn(&Modelled) -> bool) -> bool {
        self.live.iter().any(|(other, skill)| other != name && counts(skill) && self.calls(skill.active(), name))
    }

    fn switch(&mut self, name: &str, enabled: bool, is_forced: bool) -> Option<()> {
        let is_refused = !enabled && !is_forced && self.is_needed(name, |skill| !skill.disabled);
        self.live.get_mut(name).filter(|skill| skill.disabled || !is_refused).map(|skill| skill.disabled = !enabled)
    }

    fn remove(&mut self, name: &str, is_forced: bool) -> Option<()> {
        let skill = (is_forced || !self.is_needed(name, |_| true)).then(|| self.live.remove(name))??;
        self.removed.entry(name.to_owned()).or_default().push(skill);
        Some(())
    }

    fn undo_remove(&mut self, name: &str) -> Option<()> {
        let last = self.removed.get_mut(name).filter(|_| !self.live.contains_key(name))?.pop()?;
        self.live.insert(name.to_owned(), last);
        Some(())
    }

    fn roll_back(&mut self, name: &str) -> Option<()> {
        let before = self.live.get(name)?.way.iter().nth_back(1).filter(|before| self.is_whole(before))?.clone();
        let skill = self.live.get_mut(name)?;
        skill.way.pop();
        skill.activate(before);
        Some(())
    }

    fn is_whole(&self, release: &Release) -> bool {
        release.locks.iter().all(|(locked, _)| self.has(locked) && self.is_whole(locked))
    }

    fn approve(&mut self, name: &str) -> Option<()> {
        let skill = self.live.get_mut(name)?;
        skill.candidate.take().map(|candidate| _ = skill.offer(candidate, true))
    }
}

fn add(registry: &Registry, name: &str, major: u64, requires: &[(String, Option<u64>)], grants: bool) -> bool {
    let code = format!("{name} {major} {requires:?}");
    registry.store.blobs.put(code.as_bytes()).unwrap();
    let mut addition = plain(name, &code);
    let written =
        |(name, range): &(String, Option<u64>)| range.map_or_else(|| name.clone(), |major| format!("{name}@{major}"));
    addition.version.definition.version = Some(format!("{major}.0.0"));
    addition.version.definition.requires_skills = requires.iter().map(|one| written(one).try_into().unwrap()).collect();
    if grants {
        addition.giving.permissions =
            registry.permissions_wanted(&addition.name, &addition.version).unwrap_or_default();
    }
    registry.add(addition).is_ok()
}

/// Returns whether the registry and the model succeeded.
fn step(registry: &Registry, model: &mut Model, random: &mut fastrand::Rng) -> (bool, Option<()>) {
    let (name, flag, is_forced) = (random.choice(NAMES).unwrap(), random.bool(), random.u8(..4) == 0);
    let (selection, forced) = (Selection::Named(name), if is_forced { registry.forced() } else { registry.clone() });
    match random.u8(..17) {
        0..=5 => {
            let (major, count) = (random.u64(1..3), random.usize(..3));
            let needed = random.choose_multiple(NAMES, count).into_iter();
            let requires: Vec<_> =
                needed.map(|name| (name.to_owned(), random.choice([None, None, Some(1), Some(2)]).unwrap())).collect();
            (add(registry, name, major, &requires, flag), model.add(name, major, &requires, flag))
        }
        6 | 7 => (registry.update(name, flag).is_ok(), model.update(name, flag)),
        8 => (forced.set_enabled(selection, flag).is_ok(), model.switch(name, flag, is_forced)),
        9 => {
            let agent = random.choice(AGENTS).filter(|_| flag);
            let agents = agent.iter().map(|agent| agent.parse().unwrap()).collect();
            (registry.set_scope(selection, &agents).is_ok(), model.live.get_mut(name).map(|skill| skill.scope = agent))
        }
        10 => {
            let giving = Giving { permissions: [skillbox_model::Permission::History].into(), ..Giving::default() };
            (
                registry.grant(name, &giving).is_ok(),
                model.live.get_mut(name).map(|skill| _ = skill.granted.insert(skill.active().clone())),
            )
        }
        11 if is_forced => {
            (registry.revoke(name, &[]).is_ok(), model.live.get_mut(name).map(|skill| skill.granted.clear()))
        }
        11 => {
            let request = registry.requests().unwrap().into_iter().find(|request| request.skill == name);
            (request.is_some_and(|request| registry.approve(&request.id, false).is_ok()), model.approve(name))
        }
        12 | 13 => (registry.rollback(name, None).is_ok(), model.roll_back(name)),
        14 => (forced.remove(selection).is_ok(), model.remove(name, is_forced)),
        15 => (registry.undo_remove(name).is_ok(), model.undo_remove(name)),
        _ => {
            model.removed.clear();
            registry.collect_garbage(false).unwrap();
            let revisions = registry.list().unwrap().into_iter().flat_map(|entry| entry.skill.revisions);
            let needed: BTreeSet<_> = revisions.map(|revision| revision.files.hex()).collect();
            let blobs = registry.store.blobs.other_than(&[].into()).unwrap();
            assert!(needed.is_empty() || blobs.into_iter().map(|(hex, _)| hex).collect::<BTreeSet<_>>() == needed);
            (true, Some(()))
        }
    }
}

/// `known` has every version that has been seen, since a lock can outlive its version.
fn observe(registry: &Registry, skill: &Skill, known: &mut BTreeMap<String, Release>) -> Modelled {
    for revision in &skill.revisions {
        let Version { definition, locks, .. } = registry.version(revision.digest).unwrap();
        let lock = |lock: &skillbox_model::Locked| {
            (known[&lock.digest.hex()].clone(), lock.requirement.range.as_ref().map(|range| range.comparators[0].major))
        };
        let (name, major) = (definition.name.to_string(), revision.version[..1].parse().unwrap());
        known.insert(revision.digest.hex(), Release { name, major, locks: locks.iter().map(lock).collect() });
    }
    let activations = registry.store.read_registry(|snapshot, _| history::activations(snapshot, skill)).unwrap();
    assert_eq!([skill.history.latest(), activations.last().map(|last| last.digest)], [Some(skill.active); 2]);
    let sees = |agent: &&str| registry.for_agent(&agent.parse().unwrap()).get(skill.name.as_str()).is_ok();
    let (agents, release) =
        (AGENTS.into_iter().filter(sees).collect::<Vec<_>>(), |digest: Digest| known[&digest.hex()].clone());
    Modelled {
        way: history::way_back(&activations).into_iter().map(release).collect(),
        history: activations.iter().map(|activation| release(activation.digest)).collect(),
        candidate: skill.candidate.map(release),
        granted: skill
            .revisions
            .iter()
            .filter(|one| !one.grant.permissions.is_empty())
            .map(|one| release(one.digest))
            .collect(),
        disabled: !skill.enabled,
        scope: (agents != AGENTS).then(|| agents[0]),
    }
}

#[test]
fn the_registry_does_what_its_model_does() {
    compare_with_the_model(|home, _| Store::open(home));
}

#[test]
fn it_does_on_postgres_too() {
    let Some(postgres) = skillbox_test_postgres::Postgres::start() else { return };
    compare_with_the_model(|home, seed| {
        let (url, key) = (postgres.create_database(&format!("seed{seed}")), skillbox_test_postgres::KEY.to_owned());
        Store::connect(home, &skillbox_store::DatabaseAddress { url, key })
    });
}

fn compare_with_the_model(open: impl Fn(&std::path::Path, u64) -> Result<Store>) {
    for seed in 0..10 {
        let (home, mut model, mut random) =
            (tempfile::tempdir().unwrap(), Model::default(), fastrand::Rng::with_seed(seed));
        let registry = Registry::new(Arc::new(open(home.path(), seed).unwrap()), "root");
        let mut known = BTreeMap::new();
        for number in 0..300 {
            let (real, modelled) = step(&registry, &mut model, &mut random);
            assert_eq!(real, modelled.is_some(), "seed {seed}, step {number}");
            let skills = registry.list().unwrap().into_iter().map(|entry| entry.skill);
            let seen: BTreeMap<_, _> =
                skills.map(|skill| (skill.name.to_string(), observe(&registry, &skill, &mut known))).collect();
            assert_eq!(seen, model.live, "seed {seed}, step {number}");
        }
    }
}
