//! `NAME@VERSION`.

use serde_json::json;

use crate::support::{Home, Mcp, has};

fn with_two_versions() -> Home {
    let home = Home::for_python();
    home.add_version("a", "1.0.0", &[]).succeeded();
    home.add_version("a", "2.0.0", &[]).succeeded();
    home
}

#[test]
fn an_admin_reads_runs_and_grants_one_version() {
    let home = with_two_versions();
    assert_eq!((home.ok(&["run", "a@1.0.0"]), home.ok(&["run", "a"])), ("a1.0.0".into(), "a2.0.0".into()));
    has(&home.ok(&["export", "a@1.0.0"]), "a1.0.0");
    assert_eq!(home.ok(&["diff", "a@1.0.0"]), home.ok(&["diff", "a", "1.0.0", "2.0.0"]));
    let digest = home.json(&["status", "a@1.0.0"])["digest"].clone();
    let records = home.json(&["audit", "a@1.0.0"]);
    assert_eq!(records.as_array().unwrap().iter().map(|record| &record["digest"]).collect::<Vec<_>>(), [&digest; 2]);

    let held = |name| home.json(&["grant", name])["held"].clone();
    home.ok(&["grant", "a@1.0.0", "history"]);
    home.ok(&["grant", "a", "history", "audit"]);
    home.ok(&["revoke", "a@2.0.0", "history"]);
    assert_eq!((held("a@1.0.0"), held("a")), (json!(["history"]), json!(["audit"])));
    home.run(&["run", "a@3.0.0"]).failed(1, "not_found", "has no version `3.0.0`");
    home.ok(&["rollback", "a@1.0.0"]);
    assert_eq!(home.ok(&["run", "a"]), "a1.0.0");
}

#[test]
fn a_change_to_the_whole_skill_takes_only_its_active_version() {
    let home = with_two_versions();
    for command in [&["remove", "a@1.0.0"][..], &["disable", "a@1.0.0"], &["config", "a@1.0.0", "k=1"]] {
        home.run(command).failed(3, "conflict", "its active version is 2.0.0");
    }
    home.ok(&["remove", "a@2.0.0"]);
    assert_eq!(home.names(), [] as [String; 0]);
}

#[test]
fn an_agent_gets_no_version_that_was_replaced_and_nobody_runs_a_candidate() {
    let home = with_two_versions();
    home.ok(&["add", "--candidate", &home.python("a", &json!({"version": "3.0.0"}), "return 'unapproved'")]);
    let mut mcp = Mcp::start(&home);
    assert_eq!(mcp.invoke("a@2.0.0", &json!({})), "a2.0.0");
    for tool in ["invoke_skill", "export_skill", "skill_status"] {
        has(&mcp.text(tool, &json!({"name": "a@1.0.0"})), "has been replaced");
        has(&mcp.text(tool, &json!({"name": "a@candidate"})), "has never been active");
    }
    home.run(&["run", "a@3.0.0"]).failed(3, "denied", "has never been active");
    home.ok(&["approve", home.json(&["status", "a"])["candidate"].as_str().unwrap()]);
    assert_eq!(mcp.invoke("a", &json!({})), "unapproved");
    has(&mcp.text("invoke_skill", &json!({"name": "a@2.0.0"})), "has been replaced");
}

#[test]
fn each_rollback_goes_one_further_back_but_not_to_a_version_whose_dependency_has_gone() {
    let home = Home::for_python();
    home.add_version("x", "1.0.0", &[]).succeeded();
    home.add_version("y", "1.0.0", &["x"]).succeeded();
    for version in ["2.0.0", "3.0.0", "4.0.0"] {
        home.add_version("y", version, &[]).succeeded();
    }
    for version in ["y3.0.0", "y2.0.0"] {
        home.ok(&["rollback", "y"]);
        assert_eq!(home.ok(&["run", "y"]), version);
    }
    home.ok(&["remove", "x"]);
    home.run(&["rollback", "y"]).failed(3, "conflict", "y -> x");
}
