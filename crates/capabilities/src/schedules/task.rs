//! What a schedule does, and when.

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{CALLER, Error, HttpRequest, Permission, Permissions, Result};

use super::steps::{Step, Work};
use crate::Fault;
use crate::network::{parse_url, zone_for};
use crate::time_words::{iso, time_zone};

pub(super) const MAX_BYTES: usize = 64 << 10;

/// What a caller chooses about a schedule.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub description: String,
    pub action: Action,
    /// Where its result goes. `caller`, or nothing, is the agent's history.
    #[serde(default)]
    pub channel_id: String,
    /// Five fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron_timezone: Option<String>,
    /// In place of `cron`: one time, with its offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_input: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steps: Option<Vec<Step>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook_config: Option<Webhook>,
    /// It is kept, and changes nothing: every report is text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_format: Option<String>,
    #[serde(default)]
    pub max_retries: u8,
    #[serde(default = "a_minute")]
    pub retry_backoff_seconds: u32,
    #[serde(default)]
    pub paused: bool,
}

fn a_minute() -> u32 {
    60
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Skill,
    Reminder,
    Check,
    Digest,
    Workflow,
    Webhook,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    headers: std::collections::BTreeMap<String, String>,
    /// Text is sent as it is, and anything else as JSON.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    body: Value,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<u16>,
    /// Without any, 200 to 299.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    expected_status_codes: Vec<u16>,
}

impl Webhook {
    pub fn request(&self) -> HttpRequest {
        let mut headers = Vec::from_iter(self.headers.clone());
        let body = match &self.body {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            json => {
                let has_type = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
                headers.extend((!has_type).then(|| ("content-type".to_owned(), "application/json".to_owned())));
                json.to_string()
            }
        };
        let (method, url) = (self.method.clone().unwrap_or_else(|| "POST".to_owned()), self.url.clone());
        let timeout_ms = Some(u32::from(self.timeout.unwrap_or(30)) * 1000);
        HttpRequest { method, url, headers, body: body.into(), timeout_ms, ..HttpRequest::default() }
    }

    pub fn expects(&self, status: u16) -> bool {
        self.expected_status_codes.contains(&status) || (self.expected_status_codes.is_empty() && status / 100 == 2)
    }
}

impl Task {
    pub fn read(fields: Map<String, Value>) -> Result<Self> {
        let mut task: Self =
            serde_json::from_value(fields.into()).map_err(|cause| invalid(&excerpt(&cause.to_string(), 400)))?;
        if json!(task).to_string().len() > MAX_BYTES {
            return Err(invalid("it is larger than 64 KiB"));
        }
        if task.action == Action::Reminder
            && task.message.get_or_insert_with(|| task.description.clone()).trim().is_empty()
        {
            return Err(invalid("a `reminder` needs a `message` or a description"));
        }
        if task.action == Action::Webhook && task.webhook_config.is_none() {
            return Err(invalid("a `webhook` needs `webhook_config` with a `url`"));
        }
        if task.channel_id.is_empty() {
            CALLER.clone_into(&mut task.channel_id);
        }
        task.steps().and(task.next_after(Timestamp::now())).map(|_| task)
    }

    /// A new timing replaces the old one.
    pub fn changed(&self, changes: &Map<String, Value>) -> Result<Self> {
        let mut fields = super::object(&json!(self).to_string())?;
        fields.retain(|key, _| !(is_retimed_by(changes) && matches!(key.as_str(), "cron" | "run_at")));
        // It was only copied from the description.
        fields.retain(|key, text| key != "message" || *text != self.description);
        fields.extend(changes.clone());
        Self::read(fields)
    }

    /// What a `skill`, a `check` or a `workflow` does, in order.
    pub fn steps(&self) -> Result<Vec<(Step, Work)>> {
        let steps = match (self.action, &self.tool_name, &self.steps) {
            (Action::Skill | Action::Check, Some(name), _) => {
                vec![Step::of(name, self.tool_input.clone().unwrap_or_default())]
            }
            (Action::Skill | Action::Check, None, _) => {
                return Err(invalid("a `skill` or a `check` needs `tool_name`"));
            }
            (Action::Workflow, _, Some(steps)) if !steps.is_empty() => steps.clone(),
            (Action::Workflow, ..) => return Err(invalid("a `workflow` needs `steps`, each with a `tool_name`")),
            _ => Vec::new(),
        };
        steps.into_iter().map(|step| step.work(self.action == Action::Skill).map(|work| (step, work))).collect()
    }

    /// The first permission that it is known to need and that is not held. Each firing checks all again.
    pub(super) fn check_against(&self, held: &Permissions) -> Result<(), Fault> {
        let channel: Permission = format!("channel:{}", self.channel_id).parse()?;
        if self.channel_id != CALLER && !held.covers(&channel) {
            return Err(Fault::Needs(channel));
        }
        if let Some(webhook) = self.webhook_config.as_ref().filter(|_| self.action == Action::Webhook) {
            zone_for(&parse_url(&webhook.url)?, held)?;
        }
        self.steps()?.iter().try_for_each(|(_, work)| work.check_against(held))
    }

    /// When it is next due after `now`. A fixed time that a change of the clocks repeats or skips comes once.
    pub(super) fn next_after(&self, now: Timestamp) -> Result<Option<Timestamp>> {
        let zone = time_zone(self.cron_timezone.as_deref().unwrap_or("UTC"))?;
        match (&self.cron, &self.run_at) {
            (Some(pattern), None) => {
                let parser =
                    CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
                let cron = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(pattern);
                let cron =
                    cron.map_err(|cause| invalid(&format!("`cron` is wrong: {}", excerpt(&cause.to_string(), 200))))?;
                Ok(cron.find_next_occurrence(&now.to_zoned_datetime(zone), false).ok().map(|next| next.timestamp()))
            }
            (None, Some(text)) => {
                let unfit = |_| invalid("`run_at` needs a date, a time and an offset, like 2027-01-31T09:00:00+01:00");
                Ok(Some(text.parse().map_err(unfit)?).filter(|at| *at > now))
            }
            _ => Err(invalid("it needs exactly one of `cron` and `run_at`")),
        }
    }

    /// With the offset of its zone.
    pub(super) fn local(&self, time: Timestamp) -> String {
        iso(&time.to_zoned_datetime(
            time_zone(self.cron_timezone.as_deref().unwrap_or("UTC")).unwrap_or(jiff::tz::TimeZone::UTC),
        ))
    }
}

pub(super) fn is_retimed_by(changes: &Map<String, Value>) -> bool {
    ["cron", "run_at"].iter().any(|key| changes.get(*key).is_some_and(|value| !value.is_null()))
}

pub(super) fn invalid(problem: &str) -> Error {
    let hint = "Give `cron` (five fields, with `cron_timezone` if not UTC) or `run_at`, and the fields of its action.";
    Error::invalid_input(format!("the schedule is not valid: {problem}"), hint)
}
