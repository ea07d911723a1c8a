use serde_json::Value;
use skillbox_model::Result;
use skillbox_runtime::SkillStatus;
use skillbox_server::api::GetSkill;

use crate::api::perform;
use crate::{progress, terminal};

/// Show a skill's definition, versions, config and statistics
#[derive(clap::Args)]
pub struct Status {
    /// The skill's name
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let status =
            progress::showing("Reading the audit log", perform(GetSkill { name: self.name, brief: false })).await?;
        if self.json {
            return terminal::json(&status);
        }
        let mut rows = definition_rows(&status);
        let mut add = |label: &str, values: Vec<String>| rows.extend(labelled(label, values));
        add("State", vec![if status.summary.enabled { "enabled" } else { "disabled" }.to_owned()]);
        add("Origin", Vec::from_iter(status.origin.clone()));
        add("Locked to", status.wheels.iter().map(|wheel| wheel.file.clone()).collect());
        add("Needed by", status.needed_by.iter().map(super::tree::describe_dependent).collect());
        add(
            "Recording",
            Vec::from_iter((status.recorded_runs > 0).then(|| format!("its latest {} runs", status.recorded_runs))),
        );
        let versions = status.versions.iter().rev().map(|revision| {
            let mark = match revision.digest {
                digest if digest == status.active => " (active)",
                digest if Some(digest) == status.candidate => " (waiting for approval)",
                _ => "",
            };
            let by = revision.author.as_ref().map(|agent| format!(" by the agent {agent}")).unwrap_or_default();
            let from = revision.source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
            format!(
                "{} {} added {}{by}{from}{mark}",
                revision.version,
                revision.digest.short(),
                terminal::time(revision.added_at)
            )
        });
        add("Versions", versions.collect());
        add("Granted", super::grant::lines(&status.permissions));
        add("Config", status.config.iter().map(|(key, value)| format!("{key} = {value}")).collect());
        add(
            "Limits",
            status.limits.iter().map(|(key, value)| format!("{key} = {}", value.as_str().unwrap_or(""))).collect(),
        );
        let statistics = &status.statistics;
        add("Runs", vec![format!("{}, of which {} failed", statistics.total_executions, statistics.failures)]);
        let last = statistics.last_execution.iter().map(|last| {
            let result = last.error.map_or_else(|| "ok".to_owned(), |code| code.to_string());
            format!("{}, {result} in {:.1} ms", terminal::time(last.time), last.usage.wall_time_ms)
        });
        add("Last run", last.collect());
        terminal::table(rows)?;
        super::config::warn_if_incomplete(&status);
        Ok(())
    }
}

/// What the skill says about itself.
pub(super) fn definition_rows(status: &SkillStatus) -> Vec<[String; 2]> {
    let skill = &status.summary;
    let sections = [
        ("Name", vec![skill.name.clone()]),
        ("Label", vec![skill.label.clone()]),
        ("Description", skill.description.lines().map(String::from).collect()),
        ("Use when", Vec::from_iter(skill.use_when.clone())),
        ("Approval", Vec::from_iter(skill.requires_user_approval.then(|| "its user's, for each use".to_owned()))),
        ("Agents", skill.agents.iter().flatten().map(ToString::to_string).collect()),
        ("Sequence", vec![skill.sequence.to_string()]),
        ("Version", vec![skill.version.clone()]),
        ("Kind", vec![skill.kind.to_string()]),
        ("Digest", vec![skill.digest.to_string()]),
        ("Author", Vec::from_iter(status.author.clone())),
        ("Homepage", Vec::from_iter(status.homepage.clone())),
        ("Tags", skill.tags.clone()),
        (
            "Files",
            status
                .resources
                .iter()
                .map(|file| file.path.clone() + if file.is_script { " (script)" } else { "" })
                .collect(),
        ),
        ("Dependencies", status.dependencies.clone()),
        ("Requires", status.requires_skills.iter().map(ToString::to_string).collect()),
        ("Signed by", Vec::from_iter(status.signed_by.clone())),
        ("Wants", status.missing_permissions.iter().map(ToString::to_string).collect()),
        ("Input", fields(&skill.input_schema)),
        ("Settings", status.config_schema.as_ref().map(fields).unwrap_or_default()),
    ];
    sections.into_iter().flat_map(|(label, values)| labelled(label, values)).collect()
}

/// A row for each value, with the label on the first.
pub(super) fn labelled(label: &str, values: Vec<String>) -> Vec<[String; 2]> {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(values).map(|(label, value)| [label.to_owned(), value]).collect()
}

fn fields(schema: &Value) -> Vec<String> {
    let line = |field: skillbox_model::Field| match field.description {
        Some(description) => format!("{field}: {description}"),
        None => field.to_string(),
    };
    skillbox_model::fields(schema).map(line).collect()
}
