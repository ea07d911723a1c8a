use skillbox_model::{AgentName, Result};
use skillbox_server::api::{self, GetAllowance};

use super::grant::{Given, show};
use crate::api::perform;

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
    pub async fn run(self) -> Result<()> {
        let (is_only_to_show, agent) = (self.given.is_only_to_show(), self.agent);
        let Given { permissions, confirm_combination, json } = self.given;
        let allowance = if is_only_to_show {
            perform(GetAllowance { agent }).await?
        } else {
            perform(api::Allow { agent, permissions, confirm_combination }).await?
        };
        show(&allowance, json)
    }
}
