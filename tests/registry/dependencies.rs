//! Locking skills to the skills that they require.

use serde_json::json;

use crate::support::python::skill;
use crate::support::{Home, Mcp, has};

#[test]
fn a_skill_keeps_its_locked_versions_until_it_is_updated() {
    let home = Home::for_python();
    for (name, requires) in [("low", &[][..]), ("mid", &["low@^1"]), ("top", &["mid"])] {
        home.add_version(name, "1.0.0", requires).succeeded();
    }
    has(&home.add_version("low", "1.1.0", &[]).stderr, "still called by mid (at 1.0.0), top (at 1.0.0)");
    assert_eq!(home.ok(&["run", "top"]), "top1.0.0 mid1.0.0 low1.0.0");
    assert_eq!(home.ok(&["tree", "top"]), "top 1.0.0\n└── mid 1.0.0\n    └── low 1.0.0 (for ^1, 1.1.0 is active)");

    home.ok(&["grant", "top", "history"]);
    home.run(&["update"]).failed(3, "approval_required", "`top` keeps its old dependencies");
    assert_eq!(
        (home.ok(&["run", "mid"]), home.ok(&["run", "top"])),
        ("mid1.0.0 low1.1.0".into(), "top1.0.0 mid1.0.0 low1.0.0".into())
    );
    home.ok(&["update", "--grant"]);
    assert_eq!(
        (home.ok(&["run", "top"]), &home.json(&["grant", "top"])["held"]),
        ("top1.0.0 mid1.0.0 low1.1.0".into(), &json!(["history"]))
    );

    home.add_version("low", "2.0.0", &[]).succeeded();
    has(&home.run(&["update"]).stderr, "Nothing needs locking");
    home.add_version("mid", "1.0.1", &["low@^1"]).succeeded();
    assert_eq!(home.ok(&["run", "mid"]), "mid1.0.1 low1.1.0");
    home.ok(&["rollback", "top"]);
    home.ok(&["gc"]);
    assert_eq!(home.ok(&["run", "top"]), "top1.0.0 mid1.0.0 low1.0.0");
}

#[test]
fn what_cannot_be_locked_is_refused_with_its_chain() {
    let home = Home::for_python();
    for (name, requires) in [("a", &[][..]), ("b", &["a"]), ("c", &["b"]), ("d", &["c"])] {
        home.add_version(name, "1.0.0", requires).succeeded();
    }
    assert_eq!(home.ok(&["run", "d"]), "d1.0.0 c1.0.0 b1.0.0 a1.0.0");
    let before = home.json(&["list"]);
    let many: Vec<_> = (0..11).map(|number| format!("s{number}")).collect();
    for (name, requires, words) in [
        ("a", vec!["c"], "cycle: a -> c -> b -> a"),
        ("e", vec!["e"], "cycle: e -> e"),
        ("e", vec!["d"], "e -> d -> c -> b -> a: calls may go four levels deep"),
        ("e", vec!["a@^2"], "e -> a@^2: `a` is at 1.0.0"),
        ("e", vec!["absent"], "e -> absent: there is no skill named"),
        ("e", vec!["a@soon"], "`a@soon` is not a skill's name"),
        ("e", vec!["a", "a@1"], "listed twice"),
        ("e", many.iter().map(String::as_str).collect(), "requires 11 skills"),
    ] {
        home.add_version(name, "2.0.0", &requires).failed(1, "invalid_skill", words);
    }
    assert_eq!(home.json(&["list"]), before);
}

#[test]
fn one_command_adds_skills_in_any_order_and_names_a_cycle_among_them() {
    let home = Home::new();
    for (name, requires) in [("a", "[b]"), ("b", "c"), ("c", "[]"), ("x", "[y]"), ("y", "[x]")] {
        home.instructions(&format!("tree/{name}"), &format!("requires_skills: {requires}"), "");
    }
    has(&home.run(&["add", "tree"]).stderr, "cycle: x -> y -> x");
    assert_eq!(
        (home.names(), home.ok(&["tree", "c", "--invert"])),
        (vec!["a".into(), "b".into(), "c".into()], "NEEDED BY\na\nb".into())
    );
    home.ok(&["remove", "--from", "tree"]);
}

#[test]
fn a_needed_skill_goes_only_by_force() {
    let home = Home::for_python();
    for (name, requires) in [("low", &[][..]), ("mid", &["low"]), ("top", &["mid"])] {
        home.add_version(name, "1.0.0", requires).succeeded();
    }
    for command in ["remove", "disable"] {
        home.run(&[command, "low"]).failed(3, "conflict", "`low` is needed by `mid`, `top`");
    }
    home.ok(&["disable", "low", "--force"]);
    home.run(&["run", "top"]).failed(3, "disabled", "skillbox enable low");
    home.ok(&["remove", "low", "--force"]);
    home.run(&["run", "top"]).failed(1, "unavailable", "no skill named `low`");
    has(&home.ok(&["tree", "top"]), "low is missing");
    home.add_version("new", "1.0.0", &["mid"]).failed(
        1,
        "invalid_skill",
        "new -> mid -> low: the version that is locked",
    );
    home.add_version("low", "5.0.0", &[]).succeeded();
    home.ok(&["update"]);
    assert_eq!(home.ok(&["run", "top"]), "top1.0.0 mid1.0.0 low5.0.0");
}

#[test]
fn an_agents_skills_require_its_own_and_never_stand_in_for_shared_ones() {
    let home = Home::for_python();
    home.add_version("hidden", "1.0.0", &[]).succeeded();
    home.add_version("shared", "1.0.0", &["hidden"]).succeeded();
    home.ok(&["scope", "hidden", "bob"]);
    let mut mcp = Mcp::as_agent(&home, "ann");
    let mut create = |name: &str, needed: &str| {
        let code = skill(
            name,
            &json!({"requires_skills": [needed]}),
            "",
            &format!("return await context.invoke_skill('{needed}')"),
        );
        mcp.text("create_skill", &json!({"name": name, "code": code}))
    };
    assert_eq!(create("mine", "hidden"), create("mine", "absent").replace("absent", "hidden"));

    let copy = home.ok(&["export", "hidden"]) + "\n";
    mcp.text("create_skill", &json!({"name": "hidden", "code": copy}));
    assert_eq!(home.json(&["status", "ann/hidden"])["digest"], home.json(&["status", "hidden"])["digest"]);
    has(&mcp.text("invoke_skill", &json!({"name": "shared"})), "no skill named `hidden`");

    let code = skill("own", &json!({}), "", "return 'own'");
    mcp.text("create_skill", &json!({"name": "own", "code": code}));
    let code = skill("mine", &json!({"requires_skills": ["own"]}), "", "return await context.invoke_skill('own')");
    mcp.text("create_skill", &json!({"name": "mine", "code": code}));
    has(&mcp.text("delete_skill", &json!({"name": "own"})), "is needed by `ann/mine`");
    home.run(&["publish", "ann/mine"]).failed(
        1,
        "invalid_skill",
        "mine -> own: a shared skill can require only shared ones",
    );
    home.run(&["publish", "ann/own", "--as", "other"]).failed(3, "conflict", "is needed by");
    home.ok(&["publish", "ann/own"]);
    assert_eq!(mcp.invoke("mine", &json!({})), "own");
    home.ok(&["publish", "ann/mine"]);
    assert_eq!(home.ok(&["run", "mine", "--agent", "bob"]), "own");
}
