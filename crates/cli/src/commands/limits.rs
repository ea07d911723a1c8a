use skillbox_model::{Error, Limit, Result};
use skillbox_runtime::{LimitChange, LimitSource};

use crate::terminal;

/// Show or change the limits, for all skills or for one
///
/// For example: `skillbox limits timeout=30s`, `skillbox limits notebook memory=64MiB`.
/// The value `default` takes a change back.
#[derive(clap::Args)]
#[command(override_usage = "skillbox limits [OPTIONS] [NAME] [KEY=VALUE]...")]
pub struct Limits {
    /// A skill's name, if the limits are that skill's alone, and then the limits to change
    #[arg(value_name = "NAME|KEY=VALUE")]
    arguments: Vec<String>,
    /// Print JSON, with times in milliseconds and sizes in bytes
    #[arg(long)]
    json: bool,
}

impl Limits {
    pub fn run(self) -> Result<()> {
        let (name, assignments) = match self.arguments.split_first() {
            Some((first, rest)) if !first.contains('=') => (Some(first.as_str()), rest),
            _ => (None, &self.arguments[..]),
        };
        let changes = assignments.iter().map(|assignment| change(assignment)).collect::<Result<Vec<_>>>()?;
        let admin = super::admin()?;
        let mut reports = if changes.is_empty() {
            admin.limits(name)?
        } else {
            admin.set_limits(name, &changes).and_then(|_| admin.limits(name))?
        };
        if self.json {
            return terminal::json(&reports);
        }
        reports.retain(|report| changes.is_empty() || changes.iter().any(|(limit, _)| *limit == report.limit));
        let rows = reports.into_iter().map(|report| {
            let source = match report.source {
                LimitSource::Default => "default",
                LimitSource::AllSkills => "all skills",
                LimitSource::ThisSkill => "this skill",
            };
            let limit = report.limit;
            [limit.to_string(), limit.format(report.value), source.to_owned(), limit.meaning().to_owned()]
        });
        terminal::table([["LIMIT", "VALUE", "SET FOR", "MEANING"].map(String::from)].into_iter().chain(rows))
    }
}

fn change(assignment: &str) -> Result<LimitChange> {
    let (key, value) = assignment.split_once('=').ok_or_else(|| {
        Error::invalid_input(format!("`{assignment}` is not KEY=VALUE"), "Write it like `skillbox limits timeout=30s`.")
    })?;
    let limit: Limit = key.parse()?;
    Ok((limit, (value != "default").then(|| limit.parse(value)).transpose()?))
}
