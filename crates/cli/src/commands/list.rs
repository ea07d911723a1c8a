use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Result};
use skillbox_server::api::ListSkills;

use crate::api::perform;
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
        let skills = perform(ListSkills { agent: self.agent, query: None }).await?;
        let rows = skills.iter().map(|skill| {
            let state = if skill.enabled { "enabled" } else { "disabled" };
            let description = excerpt(&skill.description, 70).into_owned();
            [skill.name.clone(), skill.version.clone(), skill.kind.to_string(), state.to_owned(), description]
        });
        let none = "There are no skills yet. `skillbox new NAME` starts one, and `skillbox add FILE` adds it.";
        terminal::listing(self.json, &skills, ["NAME", "VERSION", "KIND", "STATE", "DESCRIPTION"], rows, none)
    }
}
