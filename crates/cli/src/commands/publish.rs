use skillbox_model::Result;
use skillbox_server::api;

use crate::api::perform;
use crate::terminal;

/// Open an agent's own skill to all agents
///
/// Its author's later edits wait for approval. Other agents' calls get its grant, but never its author's allowance.
#[derive(clap::Args)]
pub struct Publish {
    /// The skill, as AGENT/NAME
    name: String,
    /// Publish it only if this version, from `skillbox review`, is still the active one
    #[arg(long)]
    digest: Option<String>,
    /// Publish it under another name
    #[arg(long = "as", value_name = "OTHER")]
    rename: Option<String>,
}

impl Publish {
    pub async fn run(self) -> Result<()> {
        let Self { name, digest, rename } = self;
        let status = perform(api::Publish { name, digest, rename }).await?;
        let skill = &status.summary;
        terminal::note(format!("Published `{}` {} ({})", skill.name, skill.version, skill.digest.short()));
        super::grant::warn_of_gaps(&status);
        Ok(())
    }
}
