use skillbox_model::Result;

use crate::terminal;

/// Purge removed skills for good, with their memory, and the files that no skill needs
///
/// The other skills keep all their versions, and the audit log is left as it is.
#[derive(clap::Args)]
pub struct Gc {
    /// Only show what would go
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Gc {
    pub async fn run(self) -> Result<()> {
        let garbage = super::slowly("Collecting garbage", move |admin| admin.collect_garbage(self.dry_run)).await?;
        if self.json {
            return terminal::json(&garbage);
        }
        let (purged, freed) = if self.dry_run { ("Would purge", "Would free") } else { ("Purged", "Freed") };
        for skill in &garbage.skills {
            terminal::note(format!("{purged} `{skill}`"));
        }
        terminal::note(format!("{freed} {} KiB of files ({})", garbage.bytes.div_ceil(1024), garbage.files));
        Ok(())
    }
}
