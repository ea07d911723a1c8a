//! What one node does, and when the others know of it.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use skillbox_test_postgres::Postgres;

use crate::support::server::{Server, answer};
use crate::support::web_server::{WebServer, echo};
use crate::support::{Home, guests, has, text_of, wait_until};

pub(super) fn relay(node: &Server, token: &str, step: &Value) -> (u16, Value) {
    node.attempt(token, "POST skills/relay/invoke", &json!({"input": {"steps": [step]}}))
}

/// Suspends those of the nodes' sessions that fit `condition`, until it is dropped.
struct Suspended(Vec<Pid>);

impl Suspended {
    fn sessions(postgres: &Postgres, condition: &str) -> Self {
        let listed =
            postgres.sql(&format!("SELECT pid FROM pg_stat_activity WHERE usename = 'skillbox' AND {condition}"));
        let pids: Vec<_> = listed.lines().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect();
        assert!(!pids.is_empty() && pids.iter().all(|pid| kill_process(*pid, Signal::STOP).is_ok()));
        Self(pids)
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        self.0.iter().for_each(|pid| _ = kill_process(*pid, Signal::CONT));
    }
}

const WATCHES: &str = "query LIKE 'SELECT version, generation%'";

#[test]
fn a_change_reaches_every_node_and_either_takes_the_second_half_of_a_consent() {
    let Some(postgres) = Postgres::start() else { return };
    let homes = [(); 3].map(|()| Home::on(&postgres.url()));
    let ([one, other], admin) = ([homes[0].serve(&[]), homes[1].serve(&[])], &homes[2]);
    admin.ok(&["add", admin.instructions("guarded", "requires_user_approval: true", "Body")]);
    let token = admin.token("a", "invoke");
    wait_until("both know the token", || {
        [&one, &other].iter().all(|node| node.attempt(&token, "GET skills", &Value::Null).0 == 200)
    });

    let mut params = json!({"name": "invoke_skill", "arguments": {"name": "guarded"}});
    let call =
        |node: &Server, params: &Value| answer(node.mcp(&token, "tools/call", params.clone())).1["result"].take();
    params["requestState"] = call(&one, &params)["requestState"].take();
    params["inputResponses"] = json!({"allow": {"action": "accept", "content": {"allow": "yes"}}});
    has(text_of(&call(&other, &params), 0), "Body");
    assert_eq!(call(&one, &params)["resultType"], "input_required");

    admin.ok(&["disable", "guarded"]);
    wait_until("both know", || {
        [&one, &other].iter().all(|node| call(node, &params).to_string().contains("error[disabled]"))
    });
    let scheduled = admin.json(&["schedule", "add", "Hello", "--at", "1d"]);
    assert!(scheduled["warning"].is_null(), "{scheduled}");
    drop((one, other));
    wait_until("no node fires schedules", || !admin.json(&["schedule"])[0]["warning"].is_null());
}

#[test]
fn an_ordinary_call_waits_for_no_answer_from_the_database() {
    let Some(postgres) = Postgres::start() else { return };
    let home = Home::on(&postgres.url());
    home.ok(&["add", &guests::path("word_count")]);
    let (token, node) = (home.token("a", "invoke"), home.serve(&[]));
    let count = || {
        assert_eq!(node.ok(&token, "POST skills/word_count/invoke", &json!({"input": {"text": "a b"}}))["output"], "2");
    };
    count();
    let suspended = Suspended::sessions(&postgres, &format!("NOT {WATCHES}"));
    (0..20).for_each(|_| count());
    drop(suspended);
    let elsewhere = Home::on(&postgres.url());
    wait_until("all are recorded", || {
        elsewhere.json(&["status", "word_count"])["statistics"]["total_executions"] == 21
    });
}

#[test]
fn a_node_that_has_not_heard_of_a_revocation_performs_no_effect() {
    let (Some(postgres), hook) = (Postgres::start(), WebServer::start(echo)) else { return };
    let home = Home::on(&postgres.url());
    home.ok(&["add", &guests::path("relay")]);
    home.ok(&["grant", "relay", &hook.permission()]);
    let (token, node, post) = (home.token("a", "invoke"), home.serve(&[]), json!(["http", "POST", hook.url("/")]));
    has(&relay(&node, &token, &post).1.to_string(), "200");

    let _deaf = Suspended::sessions(&postgres, WATCHES);
    Home::on(&postgres.url()).ok(&["revoke", "relay", "--all"]);
    has(&relay(&node, &token, &post).1.to_string(), "denied");
    assert_eq!(hook.requests().len(), 1);
}

#[test]
fn a_node_stops_serving_while_the_database_is_silent_and_recovers_by_itself() {
    let Some(postgres) = Postgres::start() else { return };
    let home = Home::on(&postgres.url());
    home.ok(&["add", &guests::path("relay")]);
    let (token, node) = (home.token("a", "invoke"), home.serve(&[]));
    let status = || [relay(&node, &token, &json!(["sleep", 0])).0, node.attempt("", "GET /readyz", &Value::Null).0];
    assert_eq!(status(), [200; 2]);

    let mut silent = Suspended::sessions(&postgres, "true");
    let listener = postgres.sql("SELECT split_part(pg_read_file('postmaster.pid'), chr(10), 1)");
    silent.0.push(Pid::from_raw(listener.parse().unwrap()).unwrap());
    kill_process(*silent.0.last().unwrap(), Signal::STOP).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert_eq!(status(), [503; 2]);
    drop(silent);
    wait_until("it serves again", || status() == [200; 2]);
}
