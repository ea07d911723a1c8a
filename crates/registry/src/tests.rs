mod authority;
mod model;

use serde_json::{Value, json};
use skillbox_model::{Definition, Digest, Kind, MASK};

use super::*;

fn registry() -> (Registry, tempfile::TempDir) {
    let home = tempfile::tempdir().unwrap();
    (Registry::new(Arc::new(Store::open(home.path()).unwrap()), "root"), home)
}

impl Registry {
    fn add(&self, addition: Addition) -> Result<(Entry, Effect)> {
        self.add_all(vec![addition])?.remove(0)
    }
}

fn addition(name: &str, code: &str, config_schema: &Value) -> Addition {
    let definition =
        json!({"name": name, "description": "d", "input_schema": {"type": "object"}, "config_schema": config_schema});
    let definition = Definition::parse(&definition.to_string(), Kind::Component).unwrap();
    Addition {
        name: definition.name.clone(),
        version: Version::new(Kind::Component, Digest::of(code.as_bytes()), definition),
        expected: Expected::Anything,
        origin: "here".to_owned(),
        collection: "here".to_owned(),
        source: None,
        other_origin: OtherOrigin::Refuse,
        giving: Giving::default(),
        signature: None,
        is_held_back: false,
    }
}

fn plain(name: &str, code: &str) -> Addition {
    addition(name, code, &Value::Null)
}

fn with_fields(code: &str, fields: &Value) -> Addition {
    addition("a", code, &json!({"type": "object", "properties": fields}))
}

fn set(registry: &Registry, pairs: &[(&str, &str)]) -> Result<Value> {
    let changes: Vec<_> = pairs
        .iter()
        .map(|(key, text)| ConfigChange::Set { key: (*key).to_owned(), text: (*text).to_owned() })
        .collect();
    Ok(registry.configure("a", &changes)?.0.config().masked().into())
}

#[test]
fn a_new_version_keeps_the_skills_state_and_history() {
    let (registry, _home) = registry();
    let (first, effect) = registry.add(plain("a", "one")).unwrap();
    assert_eq!(effect, Effect::Created);
    assert_eq!(registry.add(plain("a", "one")).unwrap().1, Effect::Unchanged);
    registry.set_enabled(Selection::Named("a"), false).unwrap();
    set(&registry, &[("k", "1")]).unwrap();

    let (second, effect) = registry.add(plain("a", "two")).unwrap();
    assert_eq!((effect, second.skill.id, second.skill.enabled), (Effect::Changed, first.skill.id, false));
    assert_eq!((second.revision().version.as_str(), &second.config().masked()["k"]), ("2", &json!(1)));

    let (back, _) = registry.add(plain("a", "one")).unwrap();
    assert_eq!((back.revision().version.as_str(), back.skill.revisions.len()), ("1", 2));
}

#[test]
fn activations_do_not_enlarge_a_skills_record_and_are_purged_only_with_it() {
    let (registry, _home) = registry();
    let switch = |name, times: usize| {
        for time in 0..times {
            registry.add(plain(name, ["one", "two"][time % 2])).unwrap();
        }
        serde_json::to_string(&registry.get(name).unwrap().0.skill).unwrap().len()
    };
    let (early, late) = (switch("a", 2), switch("a", 20));
    assert!(late < early + 20, "{early} bytes, then {late}");

    switch("b", 3);
    registry.remove(Selection::Named("b")).unwrap();
    let stored = || registry.store.read_registry(|snapshot, _| snapshot.keys(Table::Activations, "")).unwrap().len();
    registry.collect_garbage(true).unwrap();
    assert_eq!(stored(), 25);
    registry.collect_garbage(false).unwrap();
    assert_eq!((stored(), registry.activations("a").unwrap().1.len()), (22, 22));
}

#[test]
fn a_name_from_another_origin_needs_an_explicit_update() {
    let (registry, _home) = registry();
    registry.add(plain("a_b", "one")).unwrap();
    let elsewhere = |other_origin| Addition { origin: "there".to_owned(), other_origin, ..plain("a-b", "two") };
    assert_eq!(registry.add(elsewhere(OtherOrigin::Refuse)).err().unwrap().code, Code::Conflict);
    assert_eq!(registry.get("A-B").unwrap().0.skill.revisions.len(), 1);
    assert_eq!(registry.add(elsewhere(OtherOrigin::Update)).unwrap().0.skill.origin, "there");
}

#[test]
fn a_removed_skill_comes_back_whole_and_passes_nothing_on() {
    let (registry, _home) = registry();
    let (old, _) = registry.add(plain("a", "one")).unwrap();
    set(&registry, &[("k", "1")]).unwrap();
    registry.remove(Selection::Named("a")).unwrap();
    assert!(registry.list().unwrap().is_empty());
    let (back, _) = registry.undo_remove("a").unwrap();
    assert_eq!((back.skill.id, back.config().masked().len()), (old.skill.id, 1));

    registry.remove(Selection::Named("a")).unwrap();
    let (new, _) = registry.add(plain("a", "one")).unwrap();
    assert_ne!(new.skill.id, old.skill.id);
    assert!(new.config().masked().is_empty());
    assert_eq!(registry.undo_remove("a").err().unwrap().code, Code::Conflict);
}

#[test]
fn only_enabled_skills_are_suggested() {
    let (registry, _home) = registry();
    registry.add(plain("word_count", "one")).unwrap();
    assert!(registry.get("wordcount").err().unwrap().hint.contains("word_count"));
    registry.set_enabled(Selection::Named("word_count"), false).unwrap();
    assert!(!registry.get("wordcount").err().unwrap().hint.contains("word_count"));
}

#[test]
fn the_schema_decides_how_a_setting_is_read() {
    let (registry, _home) = registry();
    let fields = json!({
        "zip": {"type": ["string", "null"]},
        "level": {"enum": ["1", "2"]},
        "tries": {"type": "integer", "default": 3},
        "names": {"type": "array", "items": {"type": "string"}},
    });
    registry.add(with_fields("one", &fields)).unwrap();
    assert_eq!(
        set(&registry, &[("zip", "10115"), ("level", "2"), ("names", r#"["a"]"#)]),
        Ok(json!({"zip": "10115", "level": "2", "tries": 3, "names": ["a"]}))
    );
}

#[test]
fn one_bad_setting_changes_none() {
    let (registry, _home) = registry();
    registry.add(with_fields("one", &json!({"tries": {"type": "integer", "maximum": 5}, "note": {}}))).unwrap();
    assert!(set(&registry, &[("note", "x"), ("tries", "6")]).unwrap_err().message.contains("`tries`"));
    assert!(set(&registry, &[("note", "x"), ("trys", "1")]).unwrap_err().hint.contains("`tries`"));
    assert_eq!(set(&registry, &[]), Ok(json!({})));
}

#[test]
fn required_settings_can_be_given_one_at_a_time() {
    let (registry, _home) = registry();
    let schema = json!({"type": "object", "properties": {"x": {}, "y": {}}, "required": ["x", "y"]});
    registry.add(addition("a", "one", &schema)).unwrap();
    set(&registry, &[("x", "1")]).unwrap();
    assert!(registry.get("a").unwrap().0.checked_config().err().unwrap().message.contains("`y` is required"));
    set(&registry, &[("y", "1")]).unwrap();
    assert!(registry.get("a").unwrap().0.checked_config().is_ok());
}

#[test]
fn a_secret_stays_masked_behind_a_reference_and_after_an_upgrade() {
    let (registry, _home) = registry();
    let schema = json!({
        "type": "object",
        "properties": {"token": {"$ref": "#/$defs/secret"}},
        "$defs": {"secret": {"type": "string", "writeOnly": true}},
    });
    registry.add(addition("a", "one", &schema)).unwrap();
    assert_eq!(set(&registry, &[("token", "123456")]), Ok(json!({"token": MASK})));
    let (upgraded, _) = registry.add(with_fields("two", &json!({"token": {"type": "string"}}))).unwrap();
    assert_eq!(upgraded.config().masked()["token"], MASK);
    assert_eq!(upgraded.config().unmasked()["token"], "123456");
}

#[test]
fn only_the_marked_part_of_a_setting_is_masked_in_text() {
    let (registry, _home) = registry();
    registry
        .add(with_fields("one", &json!({"db": {"properties": {"host": {}, "password": {"writeOnly": true}}}})))
        .unwrap();
    set(&registry, &[("db", r#"{"host": "db.example", "password": "hunter22"}"#)]).unwrap();
    let mut text = "db.example hunter22".to_owned();
    registry.get("a").unwrap().0.config().mask(&mut text);
    assert_eq!(text, format!("db.example {MASK}"));
}

#[test]
fn a_skills_own_limit_beats_the_shared_one() {
    let (registry, _home) = registry();
    registry.add(plain("a", "one")).unwrap();
    registry.set_shared_limits(&[(Limit::Files, Some(1)), (Limit::Messages, Some(1))]).unwrap();
    let limits = registry.set_limits("a", &[(Limit::Files, Some(2))]).unwrap().0.limits();
    assert_eq!((limits.get(Limit::Files), limits.get(Limit::Messages)), (2, 1));
    assert_eq!(registry.set_limits("a", &[(Limit::Files, None)]).unwrap().0.limits().get(Limit::Files), 1);
}
