use std::path::PathBuf;

use skillbox_model::Result;
use skillbox_runtime::Validated;

use crate::{progress, terminal};

/// Check that a file is a valid skill and show its definition, without adding it
///
/// None of a Python skill's code runs. What in it cannot work in the sandbox is named, with its line.
#[derive(clap::Args)]
pub struct Check {
    /// The skill's .py or .wasm file
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub async fn run(self) -> Result<()> {
        let activity = format!("Checking {}", self.path.display());
        let Validated { status, warnings } = progress::showing(&activity, super::admin()?.validate(&self.path)).await?;
        super::warn(&self.path, &warnings);
        if self.json {
            return terminal::json(&status);
        }
        terminal::note(format!("{} is a valid skill", self.path.display()));
        terminal::table(super::status::definition_rows(&status))
    }
}
