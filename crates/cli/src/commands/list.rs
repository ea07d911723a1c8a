use std::sync::Arc;

use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Result};
use skillbox_runtime::Invoker;

use crate::terminal;

/// List the skills
#[derive(clap::Args)]
pub struct List {
    /// List them as this agent sees them
    #[arg(long)]
    agent: Option<AgentName>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub async fn run(self) -> Result<()> {
        let runtime = super::runtime()?;
        let skills = match self.agent {
            Some(agent) => runtime.session(agent).list("", Invoker::Program).await?,
            None => runtime.admin().list()?.into_iter().map(Arc::new).collect(),
        };
        let rows = skills.iter().map(|skill| {
            let state = if skill.enabled { "enabled" } else { "disabled" };
            let description = excerpt(&skill.description, 70).into_owned();
            [skill.name.clone(), skill.version.clone(), skill.kind.to_string(), state.to_owned(), description]
        });
        let none = "There are no skills yet. `skillbox new NAME` starts one, and `skillbox add FILE` adds it.";
        terminal::listing(self.json, &skills, ["NAME", "VERSION", "KIND", "STATE", "DESCRIPTION"], rows, none)
    }
}
