use std::collections::BTreeMap;

use skillbox_model::{Error, Result, fields};
use skillbox_runtime::{ConfigChange, SkillStatus};
use skillbox_server::api::{Configure, GetSkill};

use crate::api::perform;
use crate::{input, terminal};

/// Show or change a skill's settings
///
/// Changes are checked against the skill's config_schema, and made all together or not at all.
/// Values marked writeOnly are never shown.
#[derive(clap::Args)]
#[expect(clippy::doc_markdown, reason = "this is help text")]
pub struct Config {
    /// The skill's name
    name: String,
    /// Settings to make. A value is text where the schema allows text, and JSON elsewhere
    #[arg(value_name = "KEY=VALUE", value_parser = super::assignment)]
    settings: Vec<(String, String)>,
    /// Put a setting back to its default
    #[arg(long, value_name = "KEY")]
    unset: Vec<String>,
    /// Read this setting's value from stdin, which keeps a secret out of the shell's history
    #[arg(long, value_name = "KEY")]
    stdin: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Config {
    pub async fn run(self) -> Result<()> {
        let Self { name, settings, unset, stdin, json } = self;
        let mut texts = BTreeMap::from_iter(settings);
        if let Some(key) = stdin {
            texts.insert(key.clone(), input::hidden(&key)?);
        }
        let status = if texts.is_empty() && unset.is_empty() {
            perform(GetSkill { name, brief: true }).await?
        } else {
            perform(Configure { name, values: serde_json::Map::new(), texts, unset }).await?.status
        };
        show(&status, json)?;
        warn_if_incomplete(&status);
        Ok(())
    }
}

fn show(status: &SkillStatus, as_json: bool) -> Result<()> {
    let described: Vec<_> = status.config_schema.iter().flat_map(fields).collect();
    let value = |key: &str| status.config.get(key).map_or_else(|| "(unset)".to_owned(), ToString::to_string);
    let mut rows: Vec<_> = described
        .iter()
        .map(|field| [field.name.to_owned(), value(field.name), field.description.unwrap_or("").to_owned()])
        .collect();
    let others = status.config.keys().filter(|key| described.iter().all(|field| field.name != *key));
    rows.extend(others.map(|key| [key.clone(), value(key), String::new()]));
    terminal::listing(as_json, &status.config, ["KEY", "VALUE", "DESCRIPTION"], rows, "It has no settings.")
}

pub(super) fn changes(settings: &[(String, String)]) -> Vec<ConfigChange> {
    settings.iter().cloned().map(|(key, text)| ConfigChange::Set { key, text }).collect()
}

pub(super) fn warn_if_incomplete(status: &SkillStatus) {
    if let Some(Error { message, hint, .. }) = &status.config_error {
        terminal::note(format!("warning: {message}\nhint: {hint}"));
    }
}
