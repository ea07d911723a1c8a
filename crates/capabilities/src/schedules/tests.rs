use super::*;
use crate::guard::tests::{holds, refusal};
use serde_json::json;

fn with_schedules(store: &Store, agent: &str, work: impl FnOnce(Schedules)) {
    let limits = Limits::default().with(Limit::Schedules, 2);
    let writer = Writer { id: 1, owner: None, name: "s".parse().unwrap(), digest: Digest::of(b"") };
    work(Schedules {
        store,
        agent: &agent.parse().unwrap(),
        by: Some((writer, &holds(&["http:hooks.example"]).permissions)),
        limits: &limits,
    });
}

#[test]
fn cron_follows_its_zone_across_a_change_of_the_clocks() {
    let fields = json!({"description": "d", "action": "digest", "channel_id": "", "cron": "0 9 * * *", "cron_timezone": "America/New_York"});
    let task: Task = serde_json::from_value(fields).unwrap();
    let after = |now: &str| task.local(task.next_after(now.parse().unwrap()).unwrap().unwrap());
    assert_eq!(after("2027-03-13T13:59:00Z"), "2027-03-13T09:00:00-05:00");
    assert_eq!(after("2027-03-13T14:00:00Z"), "2027-03-14T09:00:00-04:00");
}

#[test]
fn a_fixed_time_comes_once_on_the_days_when_the_clocks_change() {
    let fields =
        json!({"description": "d", "action": "digest", "cron": "30 2,14 * * *", "cron_timezone": "Europe/Berlin"});
    let task: Task = serde_json::from_value(fields).unwrap();
    for (now, next) in [
        ("2027-03-28T01:00+01:00", "2027-03-28T03:00:00+02:00"),
        ("2027-10-31T02:00+02:00", "2027-10-31T02:30:00+02:00"),
        ("2027-10-31T02:30+02:00", "2027-10-31T14:30:00+01:00"),
        ("2027-10-31T02:10+01:00", "2027-10-31T14:30:00+01:00"),
    ] {
        assert_eq!(task.local(task.next_after(now.parse().unwrap()).unwrap().unwrap()), next, "after {now}");
    }
}

#[test]
fn a_schedule_is_its_agents_alone_up_to_the_quota() {
    let home = tempfile::tempdir().unwrap();
    let (store, mut id) = (Store::open(home.path()).unwrap(), String::new());
    with_schedules(&store, "a", |own| {
        let create = || {
            own.create_from_call("water the plants", "reminder", "", r#"{"cron": "0 9 * * 1"}"#)
                .map(|shown| json!(shown))
        };
        id = create().unwrap()["id"].as_str().unwrap().to_owned();
        assert_eq!(create().unwrap()["message"], "water the plants");
        assert_eq!(refusal(create()), "quota_exceeded");
        let moved = json!(own.update(&id, &object(r#"{"run_at": "2999-01-01T10:00:00+01:00"}"#).unwrap()).unwrap());
        assert_eq!((&moved["next_run"], moved.get("cron")), (&json!("2999-01-01T09:00:00+00:00"), None));
    });
    with_schedules(&store, "b", |other| {
        assert!(other.list().unwrap().is_empty() && other.update(&id, &Map::new()).unwrap().is_none());
        assert_eq!(other.delete(&id), Ok(false));
    });
    with_schedules(&store, "a", |own| assert_eq!((own.delete(&id), own.list().unwrap().len()), (Ok(true), 1)));
}

#[test]
fn a_schedule_cannot_be_malformed_or_reach_further_than_its_run() {
    let home = tempfile::tempdir().unwrap();
    with_schedules(&Store::open(home.path()).unwrap(), "a", |own| {
        let hook = |url: &str| json!({"cron": "* * * * *", "webhook_config": {"url": url}});
        for (action, channel, options, expected) in [
            ("reminder", "", json!({}), "invalid_input"),
            ("reminder", "", json!({"cron": "* * * * * *"}), "invalid_input"),
            ("reminder", "", json!({"cron": "0 0 30 2 *"}), "invalid_input"),
            ("reminder", "", json!({"run_at": "2999-01-01T09:00"}), "invalid_input"),
            ("reminder", "", json!({"run_at": "2001-01-01T09:00Z"}), "invalid_input"),
            ("reminder", "", json!({"cron": "* * * * *", "requester_id": "b"}), "invalid_input"),
            ("explode", "", json!({"cron": "* * * * *"}), "invalid_input"),
            ("check", "", json!({"cron": "* * * * *", "tool_name": "run_command"}), "invalid_input"),
            (
                "check",
                "",
                json!({"cron": "* * * * *", "tool_name": "search_history", "tool_input": {"query": ""}}),
                "history",
            ),
            ("reminder", "ops", json!({"cron": "* * * * *"}), "channel:ops"),
            ("webhook", "", hook("https://other.example/"), "http:other.example"),
        ] {
            assert_eq!(
                refusal(own.create_from_call("d", action, channel, &options.to_string())),
                expected,
                "{options}"
            );
        }
        let id = own.create_from_call("d", "webhook", "", &hook("https://hooks.example/").to_string()).unwrap().id;
        assert_eq!(
            refusal(own.update(&id, &object(&hook("https://other.example/").to_string()).unwrap())),
            "http:other.example"
        );
    });
}
