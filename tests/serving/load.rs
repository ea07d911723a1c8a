//! Limits, what the server tells of itself, and what becomes of requests that are under way.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::{JoinHandle, spawn};

use serde_json::{Value, json};

use crate::support::server::{Server, answer};
use crate::support::{Home, has, wait_until};

const LONG: u64 = 100_000;

fn sleep(server: &Server, token: &str, millis: u64) -> JoinHandle<(u16, Value)> {
    let request = server
        .request(token, "POST skills/unruly/invoke")
        .body(json!({"input": {"act": "sleep", "n": millis}}).to_string());
    spawn(move || answer(request))
}

fn wait_for_cancelled_runs(home: &Home, count: usize) {
    let cancelled =
        || home.json(&["audit"]).as_array().unwrap().iter().filter(|record| record["error"] == "cancelled").count();
    wait_until("the runs are recorded as cancelled", || cancelled() == count);
}

/// A server whose `unruly` is ready to run, so that a request under way is a run under way.
fn warm(home: &Home, arguments: &[&str]) -> (Server, String) {
    let (server, watcher) = (home.serve(arguments), home.token("watcher", "invoke"));
    assert_eq!(sleep(&server, &watcher, 0).join().unwrap().1["output"], "awake");
    (server, watcher)
}

#[test]
fn an_agent_at_its_limit_is_refused_at_once_while_others_are_served_and_revoking_ends_its_runs() {
    let home = Home::with(&["unruly"]);
    let ((server, other), [first, second]) = (warm(&home, &[]), ["busy"; 2].map(|agent| home.token(agent, "invoke")));
    home.ok(&["limits", "agent_requests=3"]);
    let held = [&first; 3].map(|token| sleep(&server, token, LONG));
    server.wait_for_requests(&other, 3);
    for request in [server.request(&second, "GET skills"), server.mcp(&first, "tools/list", json!({}))] {
        let response = request.send().unwrap();
        assert_eq!((response.status().as_u16(), response.headers()["retry-after"].as_bytes()), (429, &b"1"[..]));
        has(&response.text().unwrap(), "`agent_requests` limit of 3");
    }
    assert_eq!(sleep(&server, &other, 1).join().unwrap().1["output"], "awake");
    home.ok(&["limits", "server_requests=3"]);
    assert_eq!(server.attempt(&other, "GET skills", &Value::Null).0, 503);
    assert_eq!(server.attempt("", "GET /healthz", &Value::Null).0, 200);

    home.ok(&["token", "revoke", &first]);
    assert_eq!(held.map(|call| call.join().unwrap().0), [401; 3]);
    wait_for_cancelled_runs(&home, 3);
    server.ok(&second, "GET skills", &Value::Null);
}

#[test]
fn an_agent_past_its_rate_is_refused_and_no_other() {
    let home = Home::new();
    let (server, [eager, calm]) = (home.serve(&[]), ["eager", "calm"].map(|agent| home.token(agent, "invoke")));
    home.ok(&["limits", "agent_rate=1"]);
    let refusal =
        (0..100).map(|_| server.attempt(&eager, "GET session", &Value::Null)).find(|(status, _)| *status == 429);
    has(&refusal.unwrap().1.to_string(), "`agent_rate` limit of 1");
    server.ok(&calm, "GET session", &Value::Null);
    wait_until("it may ask again", || server.attempt(&eager, "GET session", &Value::Null).0 == 200);
}

#[test]
fn a_body_past_the_limit_is_refused_unread_and_a_caller_who_leaves_cancels_its_run() {
    let home = Home::with(&["unruly"]);
    let (server, token) = warm(&home, &[]);
    let begin = |path: &str, rest: &str| {
        let mut stream = TcpStream::connect(&server.url["http://".len()..]).unwrap();
        write!(stream, "POST {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n{rest}").unwrap();
        stream
    };
    for path in ["/mcp", "/api/v1/slash"] {
        let mut said = String::new();
        begin(path, "content-length: 99999999999\r\n\r\n").read_to_string(&mut said).unwrap();
        assert!(said.starts_with("HTTP/1.1 413") && said.contains("`request_size` limit of 16MiB"), "{said}");
    }
    let body = json!({"input": {"act": "sleep", "n": LONG}}).to_string();
    let caller = begin("/api/v1/skills/unruly/invoke", &format!("content-length: {}\r\n\r\n{body}", body.len()));
    server.wait_for_requests(&token, 1);
    drop(caller);
    wait_for_cancelled_runs(&home, 1);
    server.wait_for_requests(&token, 0);
}

#[test]
fn a_shutdown_lets_runs_finish_ends_streams_and_in_the_end_cancels_and_records() {
    let home = Home::with(&["unruly"]);
    let (mut server, token) = warm(&home, &["--drain", "80s"]);
    let filter = json!({"notifications": {"toolsListChanged": true}});
    let stream = server.mcp(&token, "subscriptions/listen", filter).send().unwrap();
    let (short, long) = (sleep(&server, &token, 4000), sleep(&server, &token, LONG));
    server.wait_for_requests(&token, 2);
    server.terminate();
    has(&stream.text().unwrap(), "subscriptions/acknowledged");
    wait_until("it takes no connection", || TcpStream::connect(&server.url["http://".len()..]).is_err());
    assert_eq!(short.join().unwrap().1["output"], "awake");
    assert!(!long.is_finished());
    server.terminate();
    assert_eq!(long.join().unwrap().1["error"]["code"], "cancelled");
    assert!(server.child.wait().unwrap().success());
    wait_for_cancelled_runs(&home, 1);
    assert_eq!(server.log().last().unwrap()["event"], "stopped");

    let (mut server, token) = warm(&home, &["--drain", "200ms"]);
    let long = sleep(&server, &token, LONG);
    server.wait_for_requests(&token, 1);
    server.terminate();
    assert!(long.join().unwrap().0 == 500 && server.child.wait().unwrap().success());
}

#[test]
fn the_metrics_count_and_the_log_is_json_without_what_callers_sent() {
    let home = Home::with(&["unruly", "word_count"]);
    let (server, token) = warm(&home, &[]);
    server.ok(
        &token,
        "POST skills/unruly/invoke",
        &json!({"input": {"act": "print", "text": "a\u{1b}[2J\u{202e}", "n": 1}}),
    );
    server.ok(&token, "POST skills/word_count/invoke", &json!({"input": {"confidential": 1}}));
    server.attempt(&token, "GET skills?confidential=1", &Value::Null);
    server.attempt("sbx_confidential", "GET /confidential", &Value::Null);
    for (line, value) in [
        (r#"skillbox_runs_total{result="ok"}"#, "2"),
        (r#"skillbox_runs_total{result="invalid_input"}"#, "1"),
        (r#"skillbox_requests_total{route="/api/v1/skills/{name}/invoke",status="200"}"#, "3"),
        ("skillbox_run_seconds_count", "3"),
    ] {
        assert_eq!(server.metric(&token, line).as_deref(), Some(value), "{line}");
    }
    wait_until("the last is logged", || server.log().iter().any(|line| line["status"] == 404));
    let log = server.log();
    assert!(
        log.iter()
            .any(|line| line["event"] == "run" && line["log"] == "a\u{1b}[2J\u{202e}\n" && line["agent"] == "watcher")
    );
    assert!(
        log.iter().any(|line| line["route"] == "/api/v1/skills" && line["status"] == 400 && line["agent"] == "watcher")
    );
    assert!(!json!(log).to_string().contains("confidential") && !json!(log).to_string().contains(&token));
}
