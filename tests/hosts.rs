//! Shell commands, on this machine and through a real sshd.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::sshd::Sshd;
use crate::support::{Home, Mcp, Output, is_running, refused, text_of, wait_until};

#[test]
fn commands_share_one_connection_and_give_their_streams_and_status() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::granting(&["shell:web", "shell:unknown", "files:localhost:/tmp"]);
    sshd.add_to(&home);
    let mut mcp = Mcp::start(&home);
    let steps = json!({"steps": [["shell", "web", "echo \"it's\" ${SSH_CONNECTION%% *}; echo é >&2; exit 255"], ["shell", "web", "cat; sleep 1000 &"], ["hosts"]]});
    let calls: Vec<_> = (0..15).map(|_| mcp.begin("relay", &steps)).collect();
    for id in calls {
        assert_eq!(text_of(&mcp.result(id), 0), r#"[[255,"it's 127.0.0.1\n","é\n"],[0,"",""],["localhost","web"]]"#);
    }
    assert_eq!(sshd.logins(), 1);
    refused(&home.step(json!(["shell", "unknown", "true"])), "unavailable", "skillbox host add unknown");
    assert_eq!(home.json(&["host", "list"])["web"]["destination"], "127.0.0.1");
}

#[test]
fn nothing_gets_through_a_templates_slot_on_either_kind_of_host() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::granting(&["shell:web:echo said {word}", "shell:localhost:echo said {word}"]);
    sshd.add_to(&home);
    let touch = format!("touch {}", home.path("owned").display());
    for host in ["web", "localhost"] {
        let said = |words: &str| json!(["shell", host, format!("echo said {words}")]);
        let literal = [
            format!("$({touch})"),
            format!("`{touch}`"),
            format!("a; {touch}"),
            format!("' ; {touch} ; '"),
            "*".to_owned(),
        ];
        for (answer, text) in home.steps(&literal.clone().map(|text| said(&format!("\"{text}\"")))).iter().zip(&literal)
        {
            assert_eq!(*answer, json!([0, format!("said {text}\n"), ""]));
        }
        let extra = [
            format!("a; {touch}"),
            format!("a && {touch}"),
            format!("a\n{touch}"),
            format!("$({touch})"),
            "-n".to_owned(),
        ];
        home.steps(&extra.map(|words| said(&words)))
            .iter()
            .for_each(|answer| refused(answer, "denied", "skillbox grant"));
    }
    assert!(!home.path("owned").exists());
}

#[test]
fn fifty_commands_are_allowed() {
    let answers = Home::granting(&["shell:localhost:true"]).steps(&vec![json!(["shell", "localhost", "true"]); 51]);
    assert_eq!(answers[49], json!([0, "", ""]));
    refused(&answers[50], "quota_exceeded", "`shell_commands` limit of 50");
}

#[test]
fn a_command_and_its_children_end_with_a_timeout_or_with_skillbox_itself() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::granting(&["shell:web", "shell:localhost"]);
    sshd.add_to(&home);
    for (host, is_killed) in [("web", false), ("localhost", false), ("web", true), ("localhost", true)] {
        let pid_file = home.path(&format!("{host}-{is_killed}"));
        let command =
            format!("trap '' HUP TERM; sleep 1000 & echo $! > {0}.new; mv {0}.new {0}; wait", pid_file.display());
        home.ok(&["limits", if is_killed { "timeout=1h" } else { "timeout=5s" }]);
        let mut mcp = Mcp::start(&home);
        let id = mcp.begin("relay", &json!({"steps": [["shell", host, command]]}));
        wait_until("the command has started", || pid_file.exists());
        assert!(is_running(&pid_file));
        if is_killed {
            mcp.process.kill().unwrap();
        } else {
            assert!(text_of(&mcp.result(id), 0).starts_with("error[timeout]"));
        }
        wait_until("the command has ended", || !is_running(&pid_file));
    }
}

#[test]
fn a_lost_connection_is_reported_as_an_unknown_outcome_and_is_made_again() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::granting(&["shell:web"]);
    sshd.add_to(&home);
    // The shell that leads the command's process group is a child of this connection's own sshd.
    let hang_up = "kill -9 $(ps -o ppid= -p $(ps -o pgid= -p $$)); sleep 1000";
    let answers =
        home.steps(&[json!(["shell", "web", hang_up]), json!(["sleep", 500]), json!(["shell", "web", "echo back"])]);
    refused(&answers[0], "unreachable", "outcome is unknown");
    assert_eq!((&answers[2], sshd.logins()), (&json!([0, "back\n", ""]), 2));
}

#[test]
fn a_host_whose_key_is_unknown_or_changed_is_never_logged_in_to() {
    let Some(sshd) = Sshd::start() else { return };
    let home = Home::granting(&["shell:web"]);
    std::fs::write(sshd.file("empty"), "").unwrap();
    for known_hosts in ["empty", "wrong_known_hosts"] {
        sshd.add_with(&home, known_hosts, Some("login"));
        home.run(&["host", "test", "web"]).failed(1, "unreachable", "host key is unknown or has changed");
        refused(&home.step(json!(["shell", "web", "true"])), "unreachable", "Host key verification failed");
    }
    sshd.add_with(&home, "known_hosts", Some("stranger"));
    home.run(&["host", "test", "web"]).failed(1, "unreachable", "--identity");
    assert_eq!(sshd.logins(), 0);
}

#[test]
fn a_key_in_ssh_agent_logs_in() {
    let Some(sshd) = Sshd::start() else { return };
    let (home, socket) = (Home::new(), sshd.file("agent"));
    let mut agent = Command::new("ssh-agent").args(["-D", "-a"]).arg(&socket).stdout(Stdio::null()).spawn().unwrap();
    wait_until("the agent listens", || socket.exists());
    let added = Output::of(Command::new("ssh-add").env("SSH_AUTH_SOCK", &socket).arg(sshd.file("login")));
    sshd.add_with(&home, "known_hosts", None);
    let tested = Output::of(home.command(&["host", "test", "web"]).env("SSH_AUTH_SOCK", &socket));
    agent.kill().and_then(|()| agent.wait()).unwrap();
    assert!(added.status == 0 && tested.stderr.contains("`web` works"), "{}", tested.stderr);
}
