use skillbox_model::Result;

use crate::terminal;

/// Show how two versions of a skill differ, in all their files
#[derive(clap::Args)]
pub struct Diff {
    /// The skill's name
    name: String,
    /// A version from `skillbox versions`, or the start of its digest
    #[arg(value_name = "A")]
    from: String,
    /// Another [default: the active one]
    #[arg(value_name = "B")]
    to: Option<String>,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let diff = super::admin()?.diff(&self.name, &self.from, self.to.as_deref())?;
        if diff.is_empty() {
            terminal::note("Their files are the same.");
        }
        terminal::output(diff)
    }
}
