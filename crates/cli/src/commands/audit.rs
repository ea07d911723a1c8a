use jiff::Timestamp;
use skillbox_model::{AgentName, AuditRecord, Event, Result};
use skillbox_server::api::SearchAudit;

use crate::api::perform;
use crate::{input, progress, terminal};

/// Show the latest runs and changes, oldest first
#[derive(clap::Args)]
pub struct Audit {
    /// Only this skill's
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// The same as NAME
    #[arg(long, conflicts_with = "name", hide = true)]
    skill: Option<String>,
    /// Only this agent's
    #[arg(long)]
    agent: Option<AgentName>,
    /// Only since this long ago (90m, 2d), or since a date or time (2027-01-31, 2027-01-31T09:00)
    #[arg(long, value_name = "WHEN", value_parser = input::time_past)]
    since: Option<Timestamp>,
    /// Only runs that failed or had a host call refused
    #[arg(long)]
    failed: bool,
    /// How many records at most
    #[arg(long, short = 'n', default_value_t = 50)]
    limit: usize,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

impl Audit {
    pub async fn run(self) -> Result<()> {
        let Self { name, skill, agent, since, failed, limit, json } = self;
        let search =
            SearchAudit { skill: name.or(skill), agent, since, failed, limit: Some(limit), ..SearchAudit::default() };
        let records = progress::showing("Reading the audit log", perform(search)).await?;
        let heading = ["TIME", "EVENT", "SKILL", "AGENT", "RESULT", "DETAIL"];
        terminal::listing(json, &records, heading, records.iter().cloned().map(row), "No record matches.")
    }
}

fn row(record: AuditRecord) -> [String; 6] {
    let time = record.usage.map(|usage| format!("{:.1} ms", usage.wall_time_ms));
    let denials = record.denials.iter().map(|denial| format!("{} × {} {}", denial.count, denial.call, denial.code));
    let no_agent = if record.event == Event::Gap { "-" } else { "(admin)" };
    [
        terminal::time(record.time),
        record.event.to_string(),
        record.skill.unwrap_or_else(|| "-".to_owned()),
        record.agent.map_or_else(|| no_agent.to_owned(), |agent| agent.to_string()),
        record.error.map_or_else(|| "ok".to_owned(), |code| code.to_string()),
        time.into_iter().chain(denials).chain(record.detail).collect::<Vec<_>>().join(", "),
    ]
}
