//! Recording runs, and trying another version on them.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::support::web_server::{WebServer, echo, response};
use crate::support::{Home, has};

impl Home {
    /// Has the skill `s`, with this body, recorded and granted these.
    fn recording(body: &str, more: &Value, permissions: &[&str]) -> Self {
        let home = Self::for_python();
        home.ok(&["add", &home.python("s", more, body)]);
        home.ok(&[&["grant", "s"], permissions].concat());
        home.ok(&["record", "s"]);
        home
    }

    /// What replaying a candidate with this body reports.
    fn replay_of(&self, body: &str) -> Vec<Value> {
        self.ok(&["add", "--candidate", &self.python("s", &json!({"author": "someone"}), body)]);
        self.json(&["replay", "s@candidate"]).as_array().unwrap().clone()
    }
}

fn verdicts(replayed: &[Value]) -> Vec<&str> {
    replayed.iter().map(|one| one["verdict"].as_str().unwrap()).collect()
}

#[test]
fn a_version_that_calls_another_url_is_caught_and_sends_nothing() {
    let (server, other) = (WebServer::start(|_| response("200 OK", "sunny")), WebServer::start(echo));
    let body = |url: String| format!("return await context.http_get('{url}' + inp['city']) if inp else 'nothing'");
    let home = Home::recording(&body(server.url("/")), &json!({}), &[&server.permission(), &other.permission()]);
    home.invoke("s", &json!({"city": "oslo"}));
    home.invoke("s", &json!({}));

    assert_eq!(verdicts(&home.replay_of(&body(server.url("/")))), ["same", "same"]);
    home.ok(&["replay", "s@candidate"]);
    let replayed = home.replay_of(&body(other.url("/")));
    assert_eq!(verdicts(&replayed), ["different", "same"]);
    let diff = replayed[0]["effects_diff"].as_str().unwrap();
    has(diff, &format!("-GET {}\n+GET {}\n", server.url("/oslo"), other.url("/oslo")));
    let shown = home.run(&["replay", "s@candidate"]);
    has(&shown.stderr, "1 same, 1 different, 0 inconclusive");
    assert_eq!((shown.status, server.connections(), other.connections()), (1, 1, 0));
    assert_eq!(home.json(&["status", "s"])["statistics"]["total_executions"], 2);
}

#[test]
fn clocks_random_numbers_and_the_order_of_answers_are_as_they_were() {
    let server = WebServer::start(|request| {
        std::thread::sleep(std::time::Duration::from_millis(request.path[1..].parse().unwrap()));
        response("200 OK", &request.path)
    });
    let body = format!(
        "
        import os, uuid
        began, ended = time.monotonic(), []
        async def fetch(wait):
            ended.append((await context.http_get('{}' + wait), time.monotonic() - began))
        await asyncio.gather(fetch('300'), fetch('0'), fetch('150'))
        await asyncio.sleep(0.01)
        return ended, time.time(), random.random(), os.urandom(4), uuid.uuid4()",
        server.url("/")
    );
    let home = Home::recording(&body, &json!({}), &[&server.permission()]);
    let random_part = || home.ok(&["run", "s"]).split("UUID").last().unwrap().to_owned();
    assert_ne!(random_part(), random_part());
    assert_eq!(verdicts(&home.replay_of(&body)), ["same", "same"]);
}

#[test]
fn a_component_replays_without_its_dependencies_running() {
    let home = Home::with(&["word_count", "relay", "caller"]);
    home.ok(&["record", "caller"]);
    home.invoke("caller", &json!({"calls": [["relay", {"steps": [["count"]]}]], "stamp": true}));
    home.ok(&["replay", "caller"]);
    assert_eq!(home.step(json!(["count"])), 2);
}

#[test]
fn memory_is_as_it_was_and_stays_as_it_is() {
    let counting =
        |step| format!("context.remember('n', (context.recall('n') or 0) + {step}); return context.recall('n')");
    let home = Home::recording(&counting(1), &json!({}), &[]);
    assert_eq!([home.ok(&["run", "s"]), home.ok(&["run", "s"])], ["1", "2"]);
    assert_eq!(verdicts(&home.replay_of(&format!("context.recall('n'); {}", counting(1)))), ["same", "same"]);
    let replayed = home.replay_of(&counting(10));
    has(replayed[1]["output_diff"].as_str().unwrap(), "-2\n+11\n");
    has(replayed[1]["effects_diff"].as_str().unwrap(), r#"+memory.remember {"key":"n","value":"11"}"#);
    let replayed = home.replay_of("return context.recall('other')");
    assert_eq!(verdicts(&replayed), ["inconclusive", "inconclusive"]);
    has(replayed[0]["reason"].as_str().unwrap(), "no answer to: memory.recall");
    assert_eq!(home.ok(&["run", "s"]), "3");
}

#[test]
fn what_the_version_is_not_to_blame_for_is_inconclusive() {
    let body = "[context.remember('k', 'x' * 4000) for _ in range(inp['size'])]; return context.get_config('word')";
    let home = Home::recording(body, &json!({}), &[]);
    for size in [1, 1200] {
        home.invoke("s", &json!({"size": size}));
    }
    assert_eq!(verdicts(&home.replay_of(body)), ["same", "inconclusive"]);
    home.ok(&["config", "s", "word=changed"]);
    let replayed = home.replay_of(body);
    has(replayed[0]["reason"].as_str().unwrap(), "does not repeat it either");
    has(replayed[1]["reason"].as_str().unwrap(), "too large");

    home.add_version("low", "1.0.0", &[]).succeeded();
    home.add_version("top", "1.0.0", &["low"]).succeeded();
    home.ok(&["record", "top"]);
    home.ok(&["run", "top"]);
    home.add_version("low", "1.1.0", &[]).succeeded();
    home.ok(&["update"]);
    has(home.json(&["replay", "top"])[0]["reason"].as_str().unwrap(), "another version of `low`");
}

#[test]
fn recordings_are_capped_and_hold_no_secret() {
    let server = WebServer::start(|request| response("200 OK\nset-cookie: id=CANARY-cookie", echo(request)));
    let body = format!(
        "
        import base64
        key = context.get_config('key')
        headers = {{'x-a': '{{{{secret:stored}}}}', 'x-b': base64.b64encode(key.encode()).decode(), 'authorization': 'CAN' + 'ARY-made'}}
        await context.http_post('{}?k=' + key, json=[key, inp['pin']], headers=headers)
        context.remember('k', key)
        return key + inp['pin']",
        server.url("/")
    );
    let secret = |name: &str| json!({"type": "object", "properties": {name: {"type": "string", "writeOnly": true}}});
    let more = json!({"config_schema": secret("key"), "input_schema": secret("pin")});
    let home = Home::recording(&body, &more, &[&server.permission(), "secret:stored"]);
    home.ok(&["config", "s", "key=CANARY-config"]);
    home.run_with_stdin(&["secret", "set", "stored", "--origin", &server.url("")], b"CANARY-stored").succeeded();
    home.ok(&["record", "s", "--runs", "2"]);
    for number in 0..4 {
        assert_eq!(home.invoke("s", &json!({"pin": "CANARY-input", "number": number}))["ok"], true);
    }
    let store = skillbox_store::Store::open(&home.path("home")).unwrap();
    let kept: Vec<Value> = store.state.read(|state| state.values(skillbox_store::Table::Recordings, "")).unwrap();
    assert_eq!(kept.iter().map(|one| &one["tape"]["input"]["number"]).collect::<Vec<_>>(), [2, 3]);
    let mut first = kept[0].clone();
    let body = BASE64_STANDARD.decode(first["tape"]["answers"][0]["body"].take().as_str().unwrap()).unwrap();
    // A credential that the skill made up is known only in its header.
    let all = format!("{first} {}", String::from_utf8(body).unwrap().replace("authorization: CANARY-made", "echoed"));
    assert!(all.contains("echoed") && !all.contains("CANARY") && !all.contains("Q0FOQVJZ"), "{all}");

    home.ok(&["record", "s", "--off"]);
    home.invoke("s", &json!({"pin": ""}));
    assert_eq!(home.json(&["replay", "s"]).as_array().unwrap().len(), 2);
    home.ok(&["record", "s", "--clear"]);
    home.run(&["replay", "s"]).failed(1, "not_found", "skillbox record s");
}

#[test]
fn numbers_are_masked_too_and_a_run_that_shows_a_secret_too_short_to_mask_is_not_kept() {
    let secret = |kind| json!({"type": kind, "writeOnly": true, "minLength": 12});
    let schemas = json!({
        "input_schema": {"type": "object", "properties": {"pin": secret("integer"), "word": secret("string")}},
        "config_schema": {"type": "object", "properties": {"number": secret("integer"), "short": {"writeOnly": true}}},
    });
    let home =
        Home::recording("return [inp, context.get_config('short' if 'all' in inp else 'number')]", &schemas, &[]);
    home.ok(&["config", "s", "number=55512345", "short=Zq7x"]);
    for input in [json!({"word": "long enough to fit"}), json!({"pin": 98_765_432}), json!({"all": true})] {
        assert_eq!(home.invoke("s", &input)["ok"], true);
    }
    let replayed = home.json(&["replay", "s"]);
    assert_eq!([&replayed[0]["verdict"], &replayed[2]["verdict"]], ["same", "inconclusive"]);
    let stored = String::from_utf8_lossy(&std::fs::read(home.path("home/state.redb")).unwrap()).into_owned();
    assert!(
        stored.contains("'pin'")
            && !["55512345", "98765432", "Zq7x", "long enough"].iter().any(|text| stored.contains(text))
    );
}

#[test]
fn a_new_effect_is_a_difference_even_if_a_read_without_an_answer_follows() {
    let home = Home::recording("return 1", &json!({}), &[]);
    home.invoke("s", &json!({}));
    assert_eq!(verdicts(&home.replay_of("context.recall('new')\nawait context.post_message('a')")), ["inconclusive"]);
    assert_eq!(verdicts(&home.replay_of("await context.post_message('a')\ncontext.recall('new')")), ["different"]);
}
