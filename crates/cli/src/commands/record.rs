use skillbox_model::Result;

use crate::terminal;

/// Keep a skill's latest runs, so that `skillbox replay` can try another version on them
///
/// A recording holds the input, the output and all that the host answered, without secrets. It stays in the home.
#[derive(clap::Args)]
pub struct Record {
    /// The skill's name
    name: String,
    /// How many of the latest runs to keep
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Stop recording, and keep what has been recorded
    #[arg(long, conflicts_with = "runs")]
    off: bool,
    /// Delete what has been recorded
    #[arg(long, conflicts_with = "runs")]
    clear: bool,
}

impl Record {
    pub fn run(self) -> Result<()> {
        let admin = super::admin()?;
        if self.off || !self.clear {
            admin.record(&self.name, if self.off { 0 } else { self.runs })?;
        }
        if self.clear {
            admin.clear_recordings(&self.name)?;
        }
        let (status, kept) = (admin.describe(&self.name)?, admin.count_recordings(&self.name)?);
        terminal::note(match status.recorded_runs {
            0 => format!("`{}` is not being recorded. Runs kept: {kept}", status.summary.name),
            runs => format!("The latest {runs} runs of `{}` are recorded. Runs kept: {kept}", status.summary.name),
        });
        Ok(())
    }
}
