//! Random operations, on the registry and on a plain model of it.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];
const AGENTS: [&str; 2] = ["ann", "bob"];

#[derive(Debug, Clone, PartialEq)]
struct Modelled {
    /// The code of each version as it became active.
    history: Vec<String>,
    enabled: bool,
    scope: Option<&'static str>,
}

#[derive(Default)]
struct Model {
    live: BTreeMap<&'static str, Modelled>,
    removed: BTreeMap<&'static str, Vec<Modelled>>,
}

impl Model {
    fn add(&mut self, name: &'static str, code: &str) -> bool {
        let skill = self.live.entry(name).or_insert(Modelled { history: Vec::new(), enabled: true, scope: None });
        skill.history.push(code.to_owned());
        skill.history.dedup();
        true
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut Modelled) -> bool) -> bool {
        self.live.get_mut(name).is_some_and(change)
    }

    fn remove(&mut self, name: &'static str) -> bool {
        self.live.remove(name).map(|skill| self.removed.entry(name).or_default().push(skill)).is_some()
    }

    fn undo_remove(&mut self, name: &'static str) -> bool {
        let last = self.removed.get_mut(name).filter(|_| !self.live.contains_key(name)).and_then(Vec::pop);
        last.map(|skill| self.live.insert(name, skill)).is_some()
    }
}

fn roll_back(skill: &mut Modelled) -> bool {
    let before = skill.history.iter().rev().nth(1).cloned();
    before.map(|code| skill.history.push(code)).is_some()
}

/// Returns whether the registry and the model succeeded.
fn step(registry: &Registry, model: &mut Model, random: &mut fastrand::Rng) -> (bool, bool) {
    let name = random.choice(NAMES).unwrap();
    let selection = Selection::Named(name);
    match random.u8(..9) {
        0..=2 => {
            let code = random.u8(..4).to_string();
            registry.store.blobs.put(code.as_bytes()).unwrap();
            (registry.add(plain(name, &code)).is_ok(), model.add(name, &code))
        }
        3 => {
            let enabled = random.bool();
            let switch = |skill: &mut Modelled| {
                skill.enabled = enabled;
                true
            };
            (registry.set_enabled(selection, enabled).is_ok(), model.change(name, switch))
        }
        4 => {
            let agent = random.choice(AGENTS).filter(|_| random.bool());
            let scope = |skill: &mut Modelled| {
                skill.scope = agent;
                true
            };
            let agents = agent.iter().map(|agent| agent.parse().unwrap()).collect();
            (registry.set_scope(selection, &agents).is_ok(), model.change(name, scope))
        }
        5 => (registry.rollback(name, None).is_ok(), model.change(name, roll_back)),
        6 => (registry.remove(selection).is_ok(), model.remove(name)),
        7 => (registry.undo_remove(name).is_ok(), model.undo_remove(name)),
        _ => {
            model.removed.clear();
            registry.collect_garbage(false).unwrap();
            let needed: BTreeSet<_> = model.live.values().flat_map(|skill| &skill.history).collect();
            assert_eq!(registry.store.blobs.other_than(&[].into()).unwrap().len(), needed.len());
            (true, true)
        }
    }
}

fn observe(registry: &Registry, Entry { skill, .. }: &Entry) -> Modelled {
    let code = |digest| String::from_utf8(registry.store.blobs.get(&registry.version(digest).unwrap().code).unwrap());
    assert_eq!(skill.history.last().map(|last| last.digest), Some(skill.active));
    let sees = |agent: &&str| registry.for_agent(&agent.parse().unwrap()).get(skill.name.as_str()).is_ok();
    let agents: Vec<_> = AGENTS.into_iter().filter(sees).collect();
    Modelled {
        history: skill.history.iter().map(|activation| code(activation.digest).unwrap()).collect(),
        enabled: skill.enabled,
        scope: (agents != AGENTS).then(|| agents[0]),
    }
}

#[test]
fn the_registry_does_what_its_model_does() {
    for seed in 0..8 {
        let ((registry, _home), mut model, mut random) = (registry(), Model::default(), fastrand::Rng::with_seed(seed));
        for number in 0..150 {
            let (real, modelled) = step(&registry, &mut model, &mut random);
            assert_eq!(real, modelled, "seed {seed}, step {number}");
            let entries = registry.list().unwrap();
            let seen: BTreeMap<_, _> =
                entries.iter().map(|entry| (entry.skill.name.as_str(), observe(&registry, entry))).collect();
            assert_eq!(seen, model.live, "seed {seed}, step {number}");
        }
    }
}
