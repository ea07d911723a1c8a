use skillbox_model::Result;
use skillbox_server::api::GetDiff;

use crate::api::perform;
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
    pub async fn run(self) -> Result<()> {
        let mut versions = self.versions.into_iter();
        let diff = perform(GetDiff { name: self.name, from: versions.next(), to: versions.next() }).await?.text;
        if diff.is_empty() {
            terminal::note("Their files are the same.");
        }
        terminal::output(diff)
    }
}
