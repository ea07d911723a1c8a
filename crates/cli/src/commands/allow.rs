use skillbox_model::{AgentName, Result};

use super::grant::{Given, show};

/// Give permissions to the skills that an agent itself writes, or show its allowance
///
/// An allowance never reaches a skill that someone else wrote or that an admin added.
#[derive(clap::Args)]
pub struct Allow {
    /// The agent
    #[arg(long, default_value_t)]
    agent: AgentName,
    #[command(flatten)]
    given: Given,
}

impl Allow {
    pub fn run(self) -> Result<()> {
        let admin = super::admin()?;
        if let Some(giving) = self.given.giving()? {
            admin.allow(&self.agent, &giving)?;
        }
        show(&admin.allowance(&self.agent)?, self.given.json)
    }
}
