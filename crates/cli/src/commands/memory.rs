use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Result};
use skillbox_runtime::MemoryOf;

use crate::terminal;

/// Show or change what a skill remembers for an agent, or the memory that all share
#[derive(clap::Args)]
pub struct Memory {
    /// The skill's name
    #[arg(required_unless_present = "shared")]
    name: Option<String>,
    /// The agent
    #[arg(long, default_value_t)]
    agent: AgentName,
    /// The shared memory, in place of a skill's
    #[arg(long, conflicts_with_all = ["name", "agent"])]
    shared: bool,
    /// Set a key. The value is JSON if it reads as JSON, and text otherwise
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::assignment)]
    set: Vec<(String, String)>,
    /// Forget a key
    #[arg(long, value_name = "KEY")]
    forget: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Memory {
    pub async fn run(self) -> Result<()> {
        let (admin, agent) = (super::admin()?, self.agent);
        let of = self.name.map_or(MemoryOf::Shared, |name| MemoryOf::Skill { name, agent });
        let sets = self
            .set
            .into_iter()
            .map(|(key, text)| (key, Some(skillbox_model::json::parse(&text).unwrap_or_else(|_| text.into()))));
        let changes: Vec<_> = sets.chain(self.forget.into_iter().map(|key| (key, None))).collect();
        if !changes.is_empty() {
            crate::progress::showing("Waiting for the skill's runs", admin.change_memory(&of, changes)).await?;
        }
        let values = admin.memory(&of).await?;
        let rows = values.iter().map(|(key, value)| [key.clone(), excerpt(&value.to_string(), 100).into_owned()]);
        terminal::listing(self.json, &values, ["KEY", "VALUE"], rows, "Nothing is remembered.")
    }
}
