use skillbox_model::{AgentName, Result};
use skillbox_runtime::PROMPT_CHARS;

use crate::terminal;

/// Print the block that lists an agent's skills in a system prompt
#[derive(clap::Args)]
pub struct Prompt {
    /// The agent
    #[arg(long, default_value_t)]
    agent: AgentName,
    /// Its greatest length. It says how many skills did not fit
    #[arg(long, default_value_t = PROMPT_CHARS, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(500..))]
    max_chars: usize,
}

impl Prompt {
    pub async fn run(self) -> Result<()> {
        terminal::output(super::runtime()?.session(self.agent).prompt_block(self.max_chars).await?)
    }
}
