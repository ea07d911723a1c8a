use skillbox_model::Result;

use crate::terminal;

/// Show how two versions of a skill differ, in all their files
#[derive(clap::Args)]
pub struct Diff {
    /// The skill's name
    name: String,
    /// One or two versions from `skillbox versions`, or the starts of their digests. The second defaults to the active one
    #[arg(value_name = "VERSION", num_args = 0..=2)]
    versions: Vec<String>,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let diff = super::admin()?.diff(&self.name, &self.versions)?;
        if diff.is_empty() {
            terminal::note("Their files are the same.");
        }
        terminal::output(diff)
    }
}
