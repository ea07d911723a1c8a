use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};
use skillbox_model::{AgentName, AuditRecord, Result};
use skillbox_runtime::AuditFilter;

use crate::terminal;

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
    #[arg(long, value_name = "WHEN", value_parser = moment)]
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
        let filter = AuditFilter { skill: name.or(skill), agent, since, only_failures: failed };
        let records = super::slowly("Reading the audit log", move |admin| admin.audit(&filter, limit)).await?;
        let heading = ["TIME", "EVENT", "SKILL", "AGENT", "RESULT", "DETAIL"];
        terminal::listing(json, &records, heading, records.iter().cloned().map(row), "No record matches.")
    }
}

fn row(record: AuditRecord) -> [String; 6] {
    let time = record.usage.map(|usage| format!("{:.1} ms", usage.wall_time_ms));
    let denials = record.denials.iter().map(|denial| format!("{} × {} {}", denial.count, denial.call, denial.code));
    [
        terminal::time(record.time),
        record.event.to_string(),
        record.skill.unwrap_or_else(|| "-".to_owned()),
        record.agent.map_or_else(|| "(admin)".to_owned(), |agent| agent.to_string()),
        record.error.map_or_else(|| "ok".to_owned(), |code| code.to_string()),
        time.into_iter().chain(denials).chain(record.detail).collect::<Vec<_>>().join(", "),
    ]
}

/// A date or time without an offset is local.
fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let local = || text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok();
    let moment = text.parse().ok().or_else(|| ago().or_else(local).map(|zoned| zoned.timestamp()));
    moment.ok_or("write a length of time such as `90m` or `2d`, or a date such as `2027-01-31`")
}
