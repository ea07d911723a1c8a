use skillbox_model::Result;

use crate::{progress, terminal};

/// Prepare now what would otherwise be prepared on first need
#[derive(clap::Args)]
pub struct Setup {
    #[arg(value_enum)]
    what: Part,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// Fetch the tools for the Python guest, and build it. This needs Python 3.10 or later with pip
    Python,
}

impl Setup {
    pub async fn run(self) -> Result<()> {
        let Part::Python = self.what;
        progress::showing("Working", super::admin()?.set_up_python()).await?;
        terminal::note("Python skills are ready to run.");
        Ok(())
    }
}
