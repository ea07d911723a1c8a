//! Posting to channels. Discord is a stand-in that enforces its documented rules for webhooks.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::web_server::{Request, WebServer, response};
use crate::support::{Home, refused};

const HOOK: &str = "/api/webhooks/1/private-token";

fn payload(request: &Request) -> Value {
    let body = String::from_utf8_lossy(&request.body);
    let in_form = body.split_once("name=\"payload_json\"\r\n\r\n").and_then(|(_, rest)| rest.lines().next());
    serde_json::from_str(in_form.unwrap_or(&body)).unwrap()
}

/// Takes one request every 200 ms, and answers 429 to the first and to any that comes too soon.
fn discord() -> WebServer {
    let open_from = Mutex::new(None);
    WebServer::start(move |request| {
        let now = Instant::now();
        let was_open =
            open_from.lock().unwrap().replace(now + Duration::from_millis(200)).is_some_and(|from| now >= from);
        let error = |status, message: &str| {
            response(status, json!({"message": message, "retry_after": 0.2, "global": false}).to_string())
        };
        match payload(request)["content"].as_str().unwrap().chars().count() {
            _ if request.path != format!("{HOOK}?wait=true") => error("404 Not Found", "Unknown Webhook"),
            _ if !was_open => error("429 Too Many Requests", "You are being rate limited."),
            2001.. => error("400 Bad Request", "Invalid Form Body"),
            _ => response("200 OK\nx-ratelimit-remaining: 0\nx-ratelimit-reset-after: 0.2", "{}"),
        }
    })
}

fn home_with(kind: &str, url: &str) -> Home {
    let home = Home::granting(&["channel:ops"]);
    home.run_with_stdin(&["channel", "add", "ops", kind, "-"], url.as_bytes()).succeeded();
    home
}

#[test]
fn a_long_message_reaches_discord_whole_within_its_limits_and_pings_nobody() {
    let discord = discord();
    let (home, text) = (home_with("--discord", &discord.url(HOOK)), "@everyone, line é\n".repeat(300));
    assert_eq!(home.step(json!(["post", "ops", text])), Value::Null);
    let payloads: Vec<Value> = discord.requests().iter().map(payload).collect();
    assert_eq!(payloads[1..].iter().map(|payload| payload["content"].as_str().unwrap()).collect::<String>(), text);
    assert!(payloads.iter().all(|payload| payload["allowed_mentions"] == json!({"parse": []})));

    let posted = &home.json(&["history", "list", "--channel", "ops"])[0];
    assert_eq!((&posted["type"], &posted["user_id"]), (&json!("skill"), &json!("relay")));
}

#[test]
fn a_file_reaches_discord_as_a_multipart_upload() {
    let discord = discord();
    assert_eq!(
        home_with("--discord", &discord.url(HOOK)).step(json!(["post_file", "ops", "a,b", "résumé 1.csv", "For <@1>"])),
        Value::Null
    );
    let upload = discord.requests().pop().unwrap();
    assert!(upload.headers.contains("content-type: multipart/form-data; boundary="));
    assert_eq!(payload(&upload), json!({"content": "For <@1>", "allowed_mentions": {"parse": []}}));
    let body = String::from_utf8(upload.body).unwrap();
    assert!(
        body.contains("name=\"files[0]\"; filename=\"résumé 1.csv\"\r\nContent-Type: text/csv\r\n\r\na,b\r\n"),
        "{body}"
    );
}

#[test]
fn a_channels_failure_is_explained_and_its_url_is_never_shown() {
    let discord = discord();
    let home = home_with("--discord", &discord.url("/api/webhooks/2/private-token"));
    let answer = home.step(json!(["post", "ops", "hello"]));
    refused(&answer, "unreachable", "Unknown Webhook");
    let seen = format!(
        "{answer} {} {} {}",
        home.ok(&["channel", "list"]),
        home.json(&["channel", "list"]),
        home.json(&["audit"])
    );
    assert!(!seen.contains("private-token"), "{seen}");
    home.ok(&["channel", "remove", "ops"]);
    refused(&home.step(json!(["post", "ops", "hello"])), "unavailable", "skillbox channel add ops");
}

#[test]
fn a_runs_channel_takes_its_replies_and_shares_their_quota() {
    let hook = WebServer::start(|_| response("200 OK", "ok"));
    let home = home_with("--webhook", &hook.url("/hook"));
    let mut steps = vec![json!(["say", "<!channel> hi"]); 10];
    steps.push(json!(["post", "ops", "one more"]));
    let outcome = home.json(&["run", "relay", "--channel", "ops", "--input", &json!({"steps": steps}).to_string()]);
    assert_eq!(
        (&outcome["messages"], &outcome["denials"][0]["code"], hook.requests().len()),
        (&json!([]), &json!("quota_exceeded"), 10)
    );
    assert_eq!(
        payload(&hook.requests()[0]),
        json!({"text": "<\u{200b}!channel> hi", "skill": "relay", "agent": "default"})
    );
}
