use skillbox_model::Permission;

use super::*;

fn permission(text: &str) -> Permission {
    text.parse().unwrap()
}

fn giving(permissions: &[&str]) -> Giving {
    Giving { permissions: permissions.iter().map(|text| permission(text)).collect(), confirm_combination: false }
}

fn agent(name: &str) -> AgentName {
    name.parse().unwrap()
}

fn holds(registry: &Registry, skill: &str, caller: &str, text: &str) -> bool {
    let (entry, _) = registry.get(skill).unwrap();
    entry.permissions(entry.skill.active, Some(&agent(caller))).covers(&permission(text))
}

fn refuse(registry: &Registry, skill: &str, caller: &str, text: &str) {
    let (entry, _) = registry.get(skill).unwrap();
    registry
        .file(&entry, Request::after_refusal(&entry, entry.skill.active, &agent(caller), permission(text)))
        .unwrap();
}

#[test]
fn an_upgrade_waits_for_what_the_active_version_holds() {
    let (registry, _home) = registry();
    let (first, _) = registry.add(plain("a", "one")).unwrap();
    registry.grant("a", &giving(&["history"])).unwrap();
    let (waiting, effect) = registry.add(plain("a", "two")).unwrap();
    assert_eq!((effect, waiting.skill.active), (Effect::Candidate, first.skill.active));

    let [request] = &registry.requests().unwrap()[..] else { panic!() };
    assert_eq!((request.asked, &request.permissions), (Asked::Upgrade, &giving(&["history"]).permissions));
    assert_eq!(registry.approve(&request.id, false).unwrap().1.revision().version, "2");
    assert!(holds(&registry, "a", "x", "history") && registry.requests().unwrap().is_empty());
}

#[test]
fn an_approval_cannot_land_on_a_candidate_that_has_been_swapped() {
    let (registry, _home) = registry();
    registry.add(Addition { giving: giving(&["history"]), ..plain("a", "one") }).unwrap();
    registry.add(plain("a", "reviewed")).unwrap();
    let reviewed = registry.requests().unwrap().remove(0);
    registry.add(plain("a", "swapped")).unwrap();
    assert_eq!(registry.approve(&reviewed.id, false).err().unwrap().code, Code::NotFound);
}

#[test]
fn a_revocation_reaches_older_versions_and_must_really_close_something() {
    let (registry, _home) = registry();
    let wide = giving(&["http:*.example.com"]);
    registry.add(Addition { giving: wide.clone(), ..plain("a", "one") }).unwrap();
    registry.add(Addition { giving: wide, ..plain("a", "two") }).unwrap();
    let revoke = |text| registry.revoke("a", &[permission(text)]).map(drop).map_err(|error| error.code);
    assert_eq!((revoke("http:api.example.com"), revoke("history")), (Err(Code::Conflict), Err(Code::NotFound)));
    assert_eq!(revoke("http:*"), Ok(()));
    assert_eq!(registry.add(plain("a", "one")).unwrap().1, Effect::Changed);
    assert!(!holds(&registry, "a", "x", "http:api.example.com"));
}

#[test]
fn an_allowance_covers_only_what_its_agent_wrote_and_calls_through_every_edit() {
    let (registry, _home) = registry();
    let write = |writer, name, code, writing| {
        let Addition { name, version, .. } = plain(name, code);
        registry
            .for_agent(&agent(writer))
            .write(crate::Work { name: &name, version: &version, signature: None }, writing)
            .unwrap();
    };
    registry.allow(&agent("x"), &giving(&["history"])).unwrap();
    write("x", "own", "one", Writing::Create);
    write("x", "own", "two", Writing::Edit);
    write("y", "others", "one", Writing::Create);
    registry.add(plain("admins", "one")).unwrap();
    assert!(holds(&registry, "x/own", "x", "history"));
    assert!(!holds(&registry, "y/others", "x", "history") && !holds(&registry, "admins", "x", "history"));

    refuse(&registry, "x/own", "x", "audit");
    let approve = || registry.approve(&registry.requests().unwrap()[0].id, false).unwrap();
    approve();
    assert!(registry.allowance(&agent("x")).unwrap().covers(&Permission::Audit));

    registry.publish("x/own", None, None).unwrap();
    assert!(holds(&registry, "own", "x", "history") && !holds(&registry, "own", "y", "history"));
    write("y", "own", "three", Writing::Edit);
    approve();
    assert!(!holds(&registry, "own", "x", "history") && !holds(&registry, "own", "y", "history"));
    write("x", "admins", "two", Writing::Edit);
    approve();
    assert!(!holds(&registry, "admins", "x", "history"));
}

#[test]
fn requests_are_filed_once_capped_and_not_again_after_a_denial() {
    let (registry, _home) = registry();
    registry.add(plain("a", "one")).unwrap();
    (0..2).for_each(|_| refuse(&registry, "a", "x", "history"));
    let [request] = &registry.requests().unwrap()[..] else { panic!() };
    registry.deny(&request.id).unwrap();
    refuse(&registry, "a", "x", "history");
    assert!(registry.requests().unwrap().is_empty());

    (0..30).for_each(|number| refuse(&registry, "a", "x", &format!("http:h{number}.example.com")));
    assert_eq!(registry.requests().unwrap().len(), 20);
    registry.grant("a", &giving(&["http:*.example.com"])).unwrap();
    assert!(registry.requests().unwrap().is_empty());
}
