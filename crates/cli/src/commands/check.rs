use std::path::PathBuf;
use std::process::ExitCode;

use skillbox_model::Result;
use skillbox_runtime::Validated;

use crate::{progress, terminal};

/// Check that a file is a valid skill and show its definition, without adding it
///
/// None of a Python skill's code runs. What in it cannot work in the sandbox is named, with its line.
#[derive(clap::Args)]
pub struct Check {
    /// A .py or .wasm file, a SKILL.md, a folder of skills, an archive, or the URL of one
    path: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    /// One bad skill stops no other. The exit status is that of the last to fail.
    pub async fn run(self) -> Result<ExitCode> {
        let admin = super::own_runtime()?.admin();
        let sources = super::find(&admin, &self.path, None).await?;
        let (is_alone, mut valid, mut exit) = (sources.len() == 1, Vec::new(), ExitCode::SUCCESS);
        for source in sources {
            let place = source.place.clone();
            match progress::showing(&format!("Checking {place}"), admin.validate(source)).await {
                Ok(Validated { status, warnings }) => {
                    super::warn(&place, &warnings);
                    terminal::note(format!("{place} is a valid skill"));
                    valid.push(status);
                }
                Err(error) => exit = super::report(&error),
            }
        }
        match valid.first().filter(|_| is_alone) {
            Some(status) if self.json => terminal::json(status)?,
            Some(status) => terminal::table(super::status::definition_rows(status))?,
            None if self.json && !is_alone => terminal::json(&valid)?,
            None => {}
        }
        Ok(exit)
    }
}
