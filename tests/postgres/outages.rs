//! Three nodes under load, of which one is killed before the database crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};
use skillbox_test_postgres::Postgres;

use crate::support::server::Server;
use crate::support::web_server::{WebServer, echo};
use crate::support::{Home, guests, wait_until};

const SCHEDULES: usize = 300;

/// The answer, if there was one and it was no refusal.
fn ask(node: &Server, token: &str, route: &str, body: &Value) -> Option<Value> {
    let response =
        node.request(token, route).body(body.to_string()).send().ok().filter(|response| response.status() == 200)?;
    serde_json::from_slice(&response.bytes().ok()?).ok()
}

/// What the nodes have acknowledged.
#[derive(Default)]
struct Ledger {
    counts: Vec<u64>,
    settings: Vec<usize>,
    runs: u64,
    consents_used: usize,
}

struct Load<'a> {
    nodes: &'a [Server],
    token: &'a str,
    ledger: Mutex<Ledger>,
}

impl Load<'_> {
    fn ask(&self, number: usize, route: &str, body: &Value) -> Option<Value> {
        ask(&self.nodes[number % self.nodes.len()], self.token, route, body)
    }

    fn write(&self, number: usize) {
        let invoke = |skill, input| {
            self.ask(number, &format!("POST skills/{skill}/invoke"), &json!({"input": input}))
                .filter(|outcome| outcome["ok"] == true)
        };
        let count = invoke("relay", json!({"strict": true, "steps": [["count"]]}))
            .map(|outcome| outcome["output"].as_str().unwrap().trim_matches(['[', ']']).parse::<u64>().unwrap());
        let has_run = invoke("word_count", json!({"text": "a"})).is_some();
        let is_set =
            self.ask(number, "PATCH skills/relay/config", &json!({"values": {format!("k{number}"): 1}})).is_some();
        let mut ledger = self.ledger.lock().unwrap();
        ledger.counts.extend(count);
        ledger.settings.extend(is_set.then_some(number));
        ledger.runs += u64::from(has_run);
    }

    /// Approves one use, and then has every node try for it at once.
    fn race_for_a_consent(&self, number: usize) -> Option<()> {
        let attempt =
            |node| self.ask(node, "POST skills/guarded/invoke", &json!({"input": {"text": number.to_string()}}));
        let id = attempt(number)?["error"]["consent"].as_str()?.to_owned();
        self.ask(number + 1, &format!("POST requests/{id}/approve"), &json!({}))?;
        let outcomes = std::thread::scope(|scope| {
            [0, 1, 2].map(|node| scope.spawn(move || attempt(node))).map(|thread| thread.join().unwrap())
        });
        let used = outcomes.iter().flatten().filter(|outcome| outcome["ok"] == true).count();
        assert!(used <= 1, "a consent was used {used} times");
        self.ledger.lock().unwrap().consents_used += used;
        Some(())
    }

    fn wait_for_progress(&self) {
        let progress = || {
            self.ledger.lock().map(|ledger| [ledger.counts.len(), ledger.settings.len(), ledger.consents_used]).unwrap()
        };
        let before = progress();
        wait_until("the load has got on", || progress().iter().zip(before).all(|(now, before)| *now >= before + 10));
    }
}

#[test]
fn no_acknowledged_write_is_lost_no_schedule_fires_twice_and_no_consent_is_used_twice() {
    let (Some(postgres), hook) = (Postgres::start(), WebServer::start(echo)) else { return };
    let (admin, homes) = (Home::on(&postgres.url()), [(); 3].map(|()| Home::on(&postgres.url())));
    admin.ok(&["add", &guests::path("relay"), &guests::path("word_count")]);
    admin.ok(&["add", &guests::path("word_count"), "--as", "guarded"]);
    admin.ok(&["set", "guarded", "approval=true"]);
    let (token, clock) = (admin.token("a", "admin"), admin.path("clock"));
    let nodes = homes.each_ref().map(|home| home.serve(&["--clock", clock.to_str().unwrap()]));
    let time = |number: usize| {
        (jiff::Timestamp::from_second(4_000_000_000).unwrap()
            + jiff::SignedDuration::from_secs(number.try_into().unwrap()))
        .to_string()
    };
    for number in 0..SCHEDULES {
        let task = json!({"description": "A test", "action": "webhook", "run_at": time(number), "webhook_config": {"url": hook.url(&format!("/{number}"))}});
        nodes[number % 3].ok(&token, "POST schedules", &json!({"agent": format!("a{}", number % 20), "task": task}));
    }
    let set_clock = |number| std::fs::rename(admin.path(admin.file("clock.new", time(number))), &clock).unwrap();
    let fire_up_to = |last: usize| {
        let before = hook.requests().len();
        set_clock(last);
        wait_until("firings are under way", || hook.requests().len() > before + 5);
    };

    let (load, next, is_over) =
        (Load { nodes: &nodes, token: &token, ledger: Mutex::default() }, AtomicUsize::new(0), AtomicBool::new(false));
    let numbers = || {
        std::iter::from_fn(|| (!is_over.load(Ordering::SeqCst)).then(|| next.fetch_add(1, Ordering::SeqCst)))
            .inspect(|_| std::thread::sleep(std::time::Duration::from_millis(2)))
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| numbers().for_each(|number| load.write(number)));
        }
        scope.spawn(|| numbers().for_each(|number| _ = load.race_for_a_consent(number)));
        let story = scope.spawn(|| {
            load.wait_for_progress();
            fire_up_to(SCHEDULES / 3);
            rustix::process::kill_process(
                rustix::process::Pid::from_child(&nodes[0].child),
                rustix::process::Signal::KILL,
            )
            .unwrap();
            load.wait_for_progress();
            fire_up_to(2 * SCHEDULES / 3);
            postgres.crash();
            wait_until("the nodes have stopped serving", || {
                nodes[1..].iter().all(|node| node.attempt(&token, "GET skills", &Value::Null).0 == 503)
            });
            postgres.resume();
            fire_up_to(SCHEDULES);
            load.wait_for_progress();
        });
        let ended = story.join();
        is_over.store(true, Ordering::SeqCst);
        ended.unwrap();
    });

    let Ledger { counts, settings, runs, .. } = load.ledger.into_inner().unwrap();
    assert_eq!(counts.iter().collect::<BTreeSet<_>>().len(), counts.len(), "a count was given twice");
    let last = super::nodes::relay(&nodes[1], &token, &json!(["count"])).1["output"]
        .as_str()
        .unwrap()
        .trim_matches(['[', ']'])
        .parse::<u64>()
        .unwrap();
    assert!(counts.iter().all(|count| *count < last));
    let config = admin.json(&["config", "relay"]);
    assert!(settings.iter().all(|number| config[format!("k{number}")] == 1));

    // Any command on the dead node's home hands in the records that it had left.
    homes[0].ok(&["list"]);
    wait_until("every run is recorded", || {
        admin.json(&["status", "word_count"])["statistics"]["total_executions"].as_u64() >= Some(runs)
    });
    let records = admin.json(&["audit", "word_count", "-n", "100000"]);
    let ids: Vec<_> = records.as_array().unwrap().iter().filter_map(|record| record["run"].as_str()).collect();
    assert!(
        ids.len() as u64 >= runs && ids.iter().collect::<BTreeSet<_>>().len() == ids.len(),
        "a record is missing or came twice"
    );

    // One that has been cut off stays, and says so.
    let left = || admin.json(&["schedule"]).as_array().unwrap().clone();
    wait_until("all have been claimed", || left().iter().all(|one| one["next_run"].is_null()));
    let mut fired = BTreeMap::new();
    hook.requests().into_iter().for_each(|request| *fired.entry(request.path).or_insert(0) += 1);
    assert!(fired.values().all(|times| *times == 1) && fired.len() >= SCHEDULES - 3 * 32, "{fired:?}");
}

#[test]
fn a_run_whose_turn_lapses_is_not_repeated_and_a_firing_outlasts_the_outage() {
    let (Some(postgres), may_answer) = (Postgres::start(), std::sync::Arc::new(AtomicUsize::new(0))) else { return };
    let gate = may_answer.clone();
    let hook = WebServer::start(move |request| {
        wait_until("the hook may answer", || gate.load(Ordering::SeqCst) >= request.path[1..].parse().unwrap());
        echo(request)
    });
    let (home, other) = (Home::on(&postgres.url()), Home::on(&postgres.url()));
    home.ok(&["add", &guests::path("relay")]);
    home.ok(&["grant", "relay", &hook.permission()]);
    let (token, node) = (home.token("default", "invoke"), home.serve(&[]));
    let task = json!({"action": "webhook", "webhook_config": {"url": hook.url("/1")}}).to_string();
    home.ok(&["schedule", "add", "Ping", "--at", "2s", "--fields", &task]);
    let outcome = std::thread::scope(|scope| {
        let input = json!({"input": {"steps": [["count"], ["http", "POST", hook.url("/2")]]}});
        let (node, token) = (&node, &token);
        let call = scope.spawn(move || node.attempt(token, "POST skills/relay/invoke", &input).1);
        wait_until("both have had their effect", || hook.requests().len() == 2);
        postgres.crash();
        may_answer.store(1, Ordering::SeqCst);
        wait_until("the firing has ended", || node.log().iter().any(|line| line["event"] == "firing"));
        postgres.resume();
        assert_eq!(other.step(json!(["count"])), 1);
        wait_until("the firing is noted as done", || other.json(&["schedule"]) == json!([]));
        may_answer.store(2, Ordering::SeqCst);
        call.join().unwrap()
    });
    crate::support::has(&outcome["error"].to_string(), "its memory was not stored");
    assert_eq!((hook.requests().len(), other.step(json!(["count"]))), (2, json!(2)));
}
