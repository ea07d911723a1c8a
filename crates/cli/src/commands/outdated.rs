use skillbox_model::Result;
use skillbox_model::text::excerpt;

use crate::{progress, terminal};

/// Show the skills whose file, URL or repository now holds another version
#[derive(clap::Args)]
pub struct Outdated {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Outdated {
    pub async fn run(self) -> Result<()> {
        let outdated = progress::showing("Reading the skills' sources", Box::pin(super::admin()?.outdated())).await?;
        let rows = outdated.iter().map(|one| {
            let available =
                one.available.clone().or_else(|| Some(format!("none: {}", excerpt(&one.error.as_ref()?.message, 80))));
            [one.name.clone(), one.version.clone(), one.source.clone(), available.unwrap_or_default()]
        });
        terminal::listing(
            self.json,
            &outdated,
            ["NAME", "VERSION", "SOURCE", "AVAILABLE"],
            rows,
            "Every skill that an admin added is as its source has it.",
        )
    }
}
