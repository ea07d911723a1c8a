use clap::CommandFactory;
use skillbox_model::{AgentName, Result};
use skillbox_server::api::{self, Disallow};

use super::grant::show;
use crate::Cli;
use crate::api::perform;

/// Take permissions from a skill, or from an agent's allowance
///
/// Narrower permissions beneath those named go too. Runs that are under way lose them before their next effect.
#[derive(clap::Args)]
#[command(
    override_usage = "skillbox revoke NAME <PERMISSION...|--all>\n       skillbox revoke --agent AGENT <PERMISSION...|--all>"
)]
pub struct Revoke {
    /// The skill's name, unless --agent is given, and then the permissions
    #[arg(value_name = "NAME|PERMISSION", required_unless_present = "agent")]
    arguments: Vec<String>,
    /// Take them from this agent's allowance
    #[arg(long)]
    agent: Option<AgentName>,
    /// Take every permission
    #[arg(long)]
    all: bool,
}

impl Revoke {
    pub async fn run(self) -> Result<()> {
        let (name, texts) = self.arguments.split_at(usize::from(self.agent.is_none()));
        if texts.is_empty() != self.all {
            Cli::command()
                .error(clap::error::ErrorKind::MissingRequiredArgument, "name the permissions, or say `--all`")
                .exit();
        }
        let permissions = texts.to_vec();
        let left = match self.agent {
            Some(agent) => perform(Disallow { agent, permissions }).await?,
            None => perform(api::Revoke { name: name[0].clone(), permissions }).await?.status.permissions,
        };
        show(&left, false)
    }
}
