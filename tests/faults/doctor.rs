//! `skillbox doctor`.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::python::skill;
use crate::support::web_server::{WebServer, response};
use crate::support::{Home, has};

/// Each fault's subject, with its message and fix.
fn faults(home: &Home) -> Vec<(String, String)> {
    let findings = home.json(&["doctor"]);
    let faults = findings.as_array().unwrap().iter().filter(|finding| finding["health"] == "fault");
    faults
        .map(|fault| (fault["subject"].as_str().unwrap().to_owned(), format!("{} {}", fault["message"], fault["fix"])))
        .collect()
}

#[test]
fn each_fault_is_named_with_its_fix_and_nothing_is_posted() {
    let home = Home::for_python();
    let provider = WebServer::start(|request| match request.path.as_str() {
        path if path.contains("gone") => response("404 Not Found", ""),
        _ => response("200 OK", r#"{"results": []}"#),
    });
    home.file("home/skillbox.toml", format!("[search]\nsearxng = '{}'", provider.url("/")));
    std::fs::set_permissions(home.path("home"), PermissionsExt::from_mode(0o700)).unwrap();
    home.ok(&["channel", "add", "ops", "--discord", &provider.url("/api/webhooks/1/there")]);
    home.add_python("base", "return 1");
    let more = json!({"requires_skills": ["base"], "permissions": ["history"]});
    home.ok(&["add", home.file("top.py", skill("top", &more, "", "return 2"))]);
    has(&home.ok(&["doctor"]), "fix: skillbox grant top history");
    home.ok(&["grant", "base", "secret:key"]);
    has(&home.ok(&["doctor"]), "`secret:key`, which names nothing");

    home.ok(&["channel", "add", "old", "--discord", &provider.url("/api/webhooks/1/gone")]);
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    home.ok(&["host", "add", "web", "127.0.0.1", "--port", &closed]);
    home.ok(&["disable", "base", "--force"]);
    home.ok(&["schedule", "add", "Hello", "--at", "1d"]);
    let code = skillbox_model::Digest::of(&std::fs::read(home.path("base.py")).unwrap());
    home.file(&format!("home/blobs/{}", code.hex()), "damaged");
    home.file(
        "home/skillbox.toml",
        format!("[search]\nsearxng = '{}'\n[python]\ninterpreter = '/none'", provider.url("/gone")),
    );
    std::fs::set_permissions(home.path("home"), PermissionsExt::from_mode(0o755)).unwrap();
    let expected = [
        ("home", "chmod 700"),
        ("skill base", "adding the same file again"),
        ("skill top", "skillbox enable base"),
        ("schedules", "skillbox serve"),
        ("Python", "`interpreter` under [python]"),
        ("search", "404"),
        ("host web", "web"),
        ("channel old", "skillbox channel add old"),
    ];
    let found = faults(&home);
    assert_eq!(found.iter().map(|(subject, _)| subject).collect::<Vec<_>>(), expected.map(|(subject, _)| subject));
    for ((_, said), (_, words)) in found.iter().zip(expected) {
        assert!(said.contains(words) && !said.contains("/webhooks/"), "{said}");
    }
    assert!(home.run(&["doctor"]).status == 1 && provider.requests().iter().all(|request| request.method == "GET"));

    home.file("home/skillbox.toml", "[serach]");
    has(&faults(&home)[0].1, "skillbox.toml");
}
