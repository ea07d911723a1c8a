//! Tasks for later, each belonging to the agent whose call made it. All of this blocks.

use std::hash::{BuildHasher, RandomState};

use croner::parser::{CronParser, Seconds, Year};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, CALLER, Error, Limit, Limits, Permission, Permissions, Result};
use skillbox_store::{Store, Table};

use crate::Fault;
use crate::network::{parse_url, zone_for};
use crate::time_words::{iso, time_zone};

const MAX_BYTES: usize = 64 << 10;

/// What a caller chooses about a schedule.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    description: String,
    action: Action,
    channel_id: String,
    cron: Option<String>,
    cron_timezone: Option<String>,
    run_at: Option<String>,
    message: Option<String>,
    tool_name: Option<String>,
    tool_input: Option<Map<String, Value>>,
    steps: Option<Vec<Map<String, Value>>>,
    webhook_config: Option<Map<String, Value>>,
    report_format: Option<String>,
    #[serde(default)]
    max_retries: u8,
    #[serde(default = "a_minute")]
    retry_backoff_seconds: u32,
    #[serde(default)]
    paused: bool,
}

fn a_minute() -> u32 {
    60
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Reminder,
    Check,
    Digest,
    Workflow,
    Webhook,
}

#[derive(Serialize, Deserialize)]
struct Schedule {
    id: String,
    task: Task,
    created_at: Timestamp,
    /// The skill that last wrote it, so that an edit cannot borrow another skill's permissions.
    skill_id: u64,
}

/// One agent's schedules, as one of its runs sees them.
pub struct Schedules<'a> {
    pub store: &'a Store,
    pub agent: &'a AgentName,
    pub skill_id: u64,
    pub held: &'a Permissions,
    pub limits: &'a Limits,
}

impl Schedules<'_> {
    pub fn create(&self, description: &str, action: &str, channel_id: &str, options: &str) -> Result<Value, Fault> {
        let mut fields = object(options)?;
        fields.extend(
            [("description", description), ("action", action), ("channel_id", channel_id)]
                .map(|(key, text)| (key.to_owned(), text.into())),
        );
        let id = format!("{:08x}", RandomState::new().hash_one(()) >> 32);
        let schedule =
            Schedule { id, task: self.checked(fields, true)?, created_at: Timestamp::now(), skill_id: self.skill_id };
        self.store.state.write(|transaction| {
            let existing = transaction.keys(Table::Schedules, &self.key(""))?;
            if existing.len() >= self.limits.size(Limit::Schedules) || existing.contains(&schedule.id) {
                return Err(self.limits.exceeded(Limit::Schedules, "this agent has reached"));
            }
            transaction.put(Table::Schedules, &self.key(&schedule.id), &schedule)
        })?;
        let mut shown = schedule.shown();
        shown["warning"] = "It is stored, but nothing runs schedules in this version of skillbox.".into();
        Ok(shown)
    }

    pub fn list(&self) -> Result<Vec<Value>> {
        let mut all: Vec<Schedule> =
            self.store.state.read(|snapshot| snapshot.values(Table::Schedules, &self.key("")))?;
        all.sort_by_key(|schedule| schedule.created_at);
        Ok(all.iter().map(Schedule::shown).collect())
    }

    /// A new timing replaces the old one.
    pub fn update(&self, id: &str, changes: &str) -> Result<Option<Value>, Fault> {
        let changes = object(changes)?;
        self.store.state.write(|transaction| {
            let Some(mut schedule) = transaction.get::<Schedule>(Table::Schedules, &self.key(id))? else {
                return Ok(Ok(None));
            };
            let mut fields = object(&json!(schedule.task).to_string())?;
            let is_retimed =
                ["cron", "run_at"].iter().any(|key| changes.get(*key).is_some_and(|timing| !timing.is_null()));
            fields.retain(|key, _| !(is_retimed && matches!(key.as_str(), "cron" | "run_at")));
            fields.extend(changes);
            (schedule.task, schedule.skill_id) = match self.checked(fields, is_retimed) {
                Ok(task) => (task, self.skill_id),
                Err(fault) => return Ok(Err(fault)),
            };
            transaction.put(Table::Schedules, &self.key(id), &schedule)?;
            Ok(Ok(Some(schedule.shown())))
        })?
    }

    pub fn delete(&self, id: &str) -> Result<bool> {
        self.store.state.write(|transaction| {
            transaction.delete(Table::Schedules, &self.key(id))?;
            Ok(transaction.has_changes())
        })
    }

    fn key(&self, id: &str) -> String {
        format!("{}/{}", self.agent, excerpt(id, 64))
    }

    fn checked(&self, fields: Map<String, Value>, must_be_ahead: bool) -> Result<Task, Fault> {
        let mut task: Task =
            serde_json::from_value(fields.into()).map_err(|cause| invalid(&excerpt(&cause.to_string(), 400)))?;
        if json!(task).to_string().len() > MAX_BYTES {
            return Err(invalid("it is larger than 64 KiB").into());
        }
        if task.next_run(Timestamp::now())?.is_none() && must_be_ahead {
            return Err(invalid("it would never run: no time to come fits it").into());
        }
        match task.action {
            Action::Reminder if task.message.is_none() => task.message = Some(task.description.clone()),
            Action::Check if task.tool_name.is_none() => return Err(invalid("a `check` needs `tool_name`").into()),
            Action::Workflow
                if !task.steps.as_ref().is_some_and(|steps| {
                    !steps.is_empty() && steps.iter().all(|step| step.get("tool_name").is_some_and(Value::is_string))
                }) =>
            {
                return Err(invalid("a `workflow` needs `steps`, each with a `tool_name`").into());
            }
            Action::Webhook => {
                let url = task.webhook_config.as_ref().and_then(|config| config.get("url")?.as_str());
                zone_for(
                    &parse_url(url.ok_or_else(|| invalid("a `webhook` needs `webhook_config` with a `url`"))?)?,
                    self.held,
                )?;
            }
            _ => {}
        }
        if task.channel_id.is_empty() {
            CALLER.clone_into(&mut task.channel_id);
        }
        let channel: Permission = format!("channel:{}", task.channel_id).parse()?;
        if task.channel_id != CALLER && !self.held.covers(&channel) {
            return Err(Fault::Needs(channel));
        }
        Ok(task)
    }
}

impl Task {
    /// When it is next due after `now`, with the offset of its zone.
    fn next_run(&self, now: Timestamp) -> Result<Option<String>> {
        let zone = time_zone(self.cron_timezone.as_deref().unwrap_or("UTC"))?;
        match (&self.cron, &self.run_at) {
            (Some(pattern), None) => {
                let parser = CronParser::builder()
                    .seconds(Seconds::Disallowed)
                    .year(Year::Disallowed)
                    .sloppy_ranges(true)
                    .build();
                let cron = parser
                    .parse(pattern)
                    .map_err(|cause| invalid(&format!("`cron` is wrong: {}", excerpt(&cause.to_string(), 200))))?;
                Ok(cron.find_next_occurrence(&now.to_zoned_datetime(zone), false).ok().map(|next| iso(&next)))
            }
            (None, Some(text)) => {
                let at: Timestamp = text.parse().map_err(|_| {
                    invalid("`run_at` needs a date, a time and an offset, like 2027-01-31T09:00:00+01:00")
                })?;
                Ok((at > now).then(|| iso(&at.to_zoned_datetime(zone))))
            }
            _ => Err(invalid("it needs exactly one of `cron` and `run_at`")),
        }
    }
}

impl Schedule {
    fn shown(&self) -> Value {
        let next_run = self.task.next_run(Timestamp::now()).ok().flatten().filter(|_| !self.task.paused);
        let mut shown = json!({"id": self.id, "created_at": self.created_at, "one_time": self.task.run_at.is_some(), "next_run": next_run});
        for (key, value) in json!(self.task).as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            shown[key] = value.clone();
        }
        shown
    }
}

fn object(json: &str) -> Result<Map<String, Value>> {
    let parsed = Some(json)
        .filter(|json| json.len() <= 2 * MAX_BYTES)
        .and_then(|json| serde_json::from_str::<Option<_>>(json).ok());
    Ok(parsed.ok_or_else(|| invalid("its fields are not a JSON object of at most 64 KiB"))?.unwrap_or_default())
}

fn invalid(problem: &str) -> Error {
    let hint = "Give `cron` (five fields, with `cron_timezone` if not UTC) or `run_at`, and the fields of its action.";
    Error::invalid_input(format!("the schedule is not valid: {problem}"), hint)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guard::tests::{holds, refusal};

    fn with_schedules(store: &Store, agent: &str, work: impl FnOnce(Schedules)) {
        let limits = Limits::default().with(Limit::Schedules, 2);
        work(Schedules {
            store,
            agent: &agent.parse().unwrap(),
            skill_id: 1,
            held: &holds(&["http:hooks.example"]).permissions,
            limits: &limits,
        });
    }

    #[test]
    fn cron_follows_its_zone_across_a_change_of_the_clocks() {
        let fields = json!({"description": "d", "action": "digest", "channel_id": "", "cron": "0 9 * * *", "cron_timezone": "America/New_York"});
        let task: Task = serde_json::from_value(fields).unwrap();
        let after = |now: &str| task.next_run(now.parse().unwrap()).unwrap().unwrap();
        assert_eq!(after("2027-03-13T13:59:00Z"), "2027-03-13T09:00:00-05:00");
        assert_eq!(after("2027-03-13T14:00:00Z"), "2027-03-14T09:00:00-04:00");
    }

    #[test]
    fn a_schedule_is_its_agents_alone_up_to_the_quota() {
        let home = tempfile::tempdir().unwrap();
        let (store, mut id) = (Store::open(home.path()).unwrap(), String::new());
        with_schedules(&store, "a", |own| {
            let create = || own.create("water the plants", "reminder", "", r#"{"cron": "0 9 * * 1"}"#);
            id = create().unwrap()["id"].as_str().unwrap().to_owned();
            assert_eq!(create().unwrap()["message"], "water the plants");
            assert_eq!(refusal(create()), "quota_exceeded");
            let moved = own.update(&id, r#"{"run_at": "2999-01-01T10:00:00+01:00"}"#).unwrap().unwrap();
            assert_eq!((&moved["next_run"], moved.get("cron")), (&json!("2999-01-01T09:00:00+00:00"), None));
        });
        with_schedules(&store, "b", |other| {
            assert_eq!(
                (other.list(), other.update(&id, "{}"), other.delete(&id)),
                (Ok(Vec::new()), Ok(None), Ok(false))
            );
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
                ("reminder", "ops", json!({"cron": "* * * * *"}), "channel:ops"),
                ("webhook", "", hook("https://other.example/"), "http:other.example"),
            ] {
                assert_eq!(refusal(own.create("d", action, channel, &options.to_string())), expected, "{options}");
            }
            let id = own.create("d", "webhook", "", &hook("https://hooks.example/").to_string()).unwrap()["id"].clone();
            assert_eq!(
                refusal(own.update(id.as_str().unwrap(), &hook("https://other.example/").to_string())),
                "http:other.example"
            );
        });
    }
}
