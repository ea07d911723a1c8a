use skillbox_model::Result;
use skillbox_runtime::HistoryEntry;
use skillbox_server::api::ListVersions;

use crate::api::perform;
use crate::terminal;

/// Show a skill's history, newest first: which version became active, when, and by whom
#[derive(clap::Args)]
pub struct Versions {
    /// The skill's name
    name: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Versions {
    pub async fn run(self) -> Result<()> {
        let history = perform(ListVersions { name: self.name }).await?;
        let row = |(place, HistoryEntry { version, activation }): (usize, &HistoryEntry)| {
            let notes = [(place == 0, "active"), (activation.is_restore, "restored")];
            let notes: Vec<_> = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
            [
                version.clone(),
                activation.digest.short(),
                terminal::time(activation.time),
                activation.author.clone(),
                notes.join(", "),
            ]
        };
        terminal::listing(
            self.json,
            &history,
            ["VERSION", "DIGEST", "TIME", "AUTHOR", ""],
            history.iter().enumerate().map(row),
            "",
        )
    }
}
