use std::process::ExitCode;

use skillbox_model::Result;

use crate::{progress, terminal};

/// Show the skills whose file, URL or repository now holds another version
#[derive(clap::Args)]
pub struct Outdated {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Outdated {
    /// It fails if a source could not be read.
    pub async fn run(self) -> Result<ExitCode> {
        let outdated = progress::showing("Reading the skills' sources", Box::pin(super::admin()?.outdated())).await?;
        let rows = outdated.iter().map(|one| {
            [
                one.name.clone(),
                one.version.clone(),
                one.source.clone(),
                one.available.clone().unwrap_or_else(|| "unknown".to_owned()),
            ]
        });
        terminal::listing(
            self.json,
            &outdated,
            ["NAME", "VERSION", "SOURCE", "AVAILABLE"],
            rows,
            "Every skill that an admin added is as its source has it.",
        )?;
        let errors = outdated.into_iter().filter_map(|one| Some(one.error?.about(one.name)));
        Ok(errors.fold(ExitCode::SUCCESS, |_, error| super::report(&error)))
    }
}
