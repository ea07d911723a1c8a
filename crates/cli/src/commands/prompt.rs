use skillbox_model::{AgentName, Result};
use skillbox_runtime::PROMPT_CHARS;
use skillbox_server::api::GetPrompt;

use crate::api::perform;
use crate::terminal;

/// Print the block that lists an agent's skills in a system prompt
#[derive(clap::Args)]
pub struct Prompt {
    /// The agent [default: `default`, or the token's]
    #[arg(long)]
    agent: Option<AgentName>,
    /// Its greatest length. It says how many skills did not fit
    #[arg(long, default_value_t = PROMPT_CHARS, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(500..))]
    max_chars: usize,
}

impl Prompt {
    pub async fn run(self) -> Result<()> {
        terminal::output(perform(GetPrompt { agent: self.agent, max_chars: Some(self.max_chars) }).await?.text)
    }
}
