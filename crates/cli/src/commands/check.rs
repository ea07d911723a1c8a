use std::path::PathBuf;

use skillbox_model::Result;

use crate::terminal;

/// Check that a file is a valid skill and show its definition, without adding it
#[derive(clap::Args)]
pub struct Check {
    /// The skill's .wasm file
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let status = super::check(&super::admin()?, &self.path).await?.status();
        if self.json {
            return terminal::json(&status);
        }
        terminal::note(format!("{} is a valid skill", self.path.display()));
        terminal::table(super::status::definition_rows(&status))
    }
}
