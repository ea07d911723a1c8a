use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Error, Result};
use skillbox_runtime::{Schedule as Shown, Task};
use skillbox_server::api::{CreateSchedule, ListSchedules, RemoveSchedule, UpdateSchedule};

use crate::api::perform;
use crate::{input, terminal};

/// List and edit what is to happen later. `skillbox serve` fires it
#[derive(clap::Args)]
pub struct Schedule {
    #[command(subcommand)]
    action: Option<Action>,
    /// The agent whose schedules to list, or that a new one runs as
    #[arg(long, global = true)]
    agent: Option<AgentName>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the schedules. This is the default
    List,
    /// Add one. Without `--skill` or `--fields`, it is a reminder
    ///
    /// For example: skillbox schedule add "Morning report" --cron '0 9 * * 1-5' --skill report --channel ops
    Add {
        /// What it is for
        description: String,
        #[command(flatten)]
        fields: Fields,
    },
    /// Change some of a schedule's fields
    Edit {
        id: String,
        /// What it is for
        #[arg(long)]
        description: Option<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Keep a schedule from firing
    Pause { id: String },
    /// Let it fire again. A cron leaves out the times that it missed
    Resume { id: String },
    /// Remove a schedule
    #[command(alias = "rm")]
    Remove { id: String },
}

#[derive(clap::Args)]
struct Fields {
    /// When it repeats: minute, hour, day of the month, month and day of the week
    #[arg(long, value_name = "PATTERN")]
    cron: Option<String>,
    /// The time zone of `--cron` or `--at`, such as Europe/Berlin [default: this machine's]
    #[arg(long, value_name = "ZONE")]
    timezone: Option<String>,
    /// When it fires, once: after this long (90m, 2d), or at a time (2027-01-31T09:00)
    #[arg(long, value_name = "WHEN", conflicts_with = "cron")]
    at: Option<String>,
    /// The skill to run
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    /// That skill's input
    #[arg(long, short, value_name = "JSON|@FILE|-")]
    input: Option<String>,
    /// A reminder's text [default: its description]
    #[arg(long, conflicts_with = "skill")]
    message: Option<String>,
    /// Where the result goes [default: `caller`, the agent's history]
    #[arg(long, value_name = "ID")]
    channel: Option<String>,
    /// How often a firing that fails is tried again [default: 0]
    #[arg(long, value_name = "N")]
    retries: Option<u8>,
    /// Any other fields, such as the `action` and the `steps` of a workflow
    #[arg(long = "fields", value_name = "JSON|@FILE|-")]
    others: Option<String>,
}

impl Fields {
    fn read(self, description: Option<&str>) -> Result<Map<String, Value>> {
        let Value::Object(mut all) = input::json(self.others.as_deref().unwrap_or_default())? else {
            return Err(Error::invalid_input(
                "`--fields` is not a JSON object",
                r#"Write it like {"action": "digest"}."#,
            ));
        };
        // An unknown zone is refused with the rest.
        let zone = self.timezone.as_ref().and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(TimeZone::system);
        let at = self.at.as_ref().map(|text| input::time_to_come_in(text, zone)).transpose();
        let at = at.map_err(|advice| Error::invalid_input("`--at` is not a time", format!("Instead, {advice}.")))?;
        let action = self.skill.as_ref().map(|_| "skill").or(self.message.as_ref().map(|_| "reminder"));
        let given = [
            ("description", json!(description)),
            ("action", json!(action.filter(|_| !all.contains_key("action")))),
            ("cron", json!(self.cron)),
            ("cron_timezone", json!(self.timezone)),
            ("run_at", json!(at)),
            ("tool_name", json!(self.skill)),
            ("tool_input", json!(self.input.as_deref().map(input::json).transpose()?)),
            ("message", json!(self.message)),
            ("channel_id", json!(self.channel)),
            ("max_retries", json!(self.retries)),
        ];
        all.extend(given.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value)));
        Ok(all)
    }
}

impl Schedule {
    pub async fn run(self) -> Result<()> {
        let pausing =
            |id, paused: bool| UpdateSchedule { id, changes: Map::from_iter([("paused".to_owned(), paused.into())]) };
        let schedule = match self.action.unwrap_or(Action::List) {
            Action::List => {
                let mut all = perform(ListSchedules {}).await?;
                all.retain(|schedule| self.agent.as_ref().is_none_or(|agent| *agent == schedule.agent));
                return show(&all, &all, self.json);
            }
            Action::Add { description, fields } => {
                let mut fields = fields.read(Some(&description))?;
                if fields.contains_key("tool_input") && !fields.contains_key("tool_name") {
                    return Err(Error::invalid_input("there is an input, and no skill", "Name one with `--skill`."));
                }
                fields.entry("action").or_insert("reminder".into());
                fields.entry("cron_timezone").or_insert(json!(TimeZone::system().iana_name()));
                perform(CreateSchedule { agent: self.agent.unwrap_or_default(), task: Task::read(fields)? }).await?
            }
            Action::Edit { .. } if self.agent.is_some() => {
                return Err(Error::invalid_input(
                    "a schedule's agent cannot be changed",
                    "Add a new one, and remove this.",
                ));
            }
            Action::Edit { id, description, fields } => {
                perform(UpdateSchedule { id, changes: fields.read(description.as_deref())? }).await?
            }
            Action::Pause { id } => perform(pausing(id, true)).await?,
            Action::Resume { id } => perform(pausing(id, false)).await?,
            Action::Remove { id } => {
                let removed = perform(RemoveSchedule { id }).await?;
                terminal::note(format!("Removed {}: {}", removed.id, excerpt(&removed.task.description, 70)));
                return Ok(());
            }
        };
        show(&schedule, std::slice::from_ref(&schedule), self.json)
    }
}

fn show<T: serde::Serialize>(whole: &T, schedules: &[Shown], as_json: bool) -> Result<()> {
    let word = |value: Value| value.as_str().unwrap_or("-").to_owned();
    let row = |Shown { id, agent, task, next_run, progress, .. }: &Shown| {
        let zone = task.cron_timezone.as_deref().unwrap_or("UTC");
        [
            id.clone(),
            agent.to_string(),
            task.cron.as_ref().map_or_else(|| "once".to_owned(), |cron| format!("{cron} ({zone})")),
            next_run.clone().unwrap_or_else(|| if task.paused { "paused" } else { "-" }.to_owned()),
            word(json!(progress.last_result)),
            [word(json!(task.action))].into_iter().chain(task.tool_name.clone()).collect::<Vec<_>>().join(" "),
            excerpt(&task.description, 60).into_owned(),
        ]
    };
    let (heading, none) = (
        ["ID", "AGENT", "WHEN", "NEXT", "LAST", "ACTION", "DESCRIPTION"],
        "There are no schedules. `skillbox schedule add` makes one.",
    );
    terminal::listing(as_json, whole, heading, schedules.iter().map(row), none)?;
    for Shown { id, progress, .. } in schedules.iter().filter(|schedule| schedule.progress.consecutive_failures > 0) {
        terminal::note(format!("{id} last failed with: {}", progress.last_error.as_deref().unwrap_or_default()));
    }
    if let Some(warning) = schedules.first().and_then(|schedule| schedule.warning.as_ref()) {
        terminal::note(format!("warning: {warning}"));
    }
    Ok(())
}
