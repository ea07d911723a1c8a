use std::path::PathBuf;

use skillbox_model::Result;

use crate::terminal;

/// Save the whole home in one file, while servers go on running
///
/// It holds the secrets unencrypted, and only you can read it.
#[derive(clap::Args)]
pub struct Backup {
    /// The new file to write
    file: PathBuf,
}

/// Fill a new home from a backup
#[derive(clap::Args)]
pub struct Restore {
    /// A file that `skillbox backup` wrote
    file: PathBuf,
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let saved = format!("Saved {}. It holds this home's secrets.", self.file.display());
        super::slowly("Backing up", move |admin| admin.back_up(&self.file)).await?;
        terminal::note(saved);
        Ok(())
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let (kept, skills) =
            super::slowly("Restoring", move |admin| Ok((admin.restore(&self.file)?, admin.list()?))).await?;
        for file in kept {
            terminal::note(format!("Kept this home's own {}, in place of the backup's.", file.display()));
        }
        terminal::note(format!("Restored the home. Skills: {}.", skills.len()));
        Ok(())
    }
}
