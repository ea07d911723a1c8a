use skillbox_model::Result;

use crate::terminal;

/// Remove a skill. This can be undone
#[derive(clap::Args)]
pub struct Remove {
    /// The skill's name
    name: String,
    /// Bring back the skill last removed under this name, with its config and memory
    #[arg(long)]
    undo: bool,
}

impl Remove {
    pub fn run(self) -> Result<()> {
        let admin = super::admin()?;
        if self.undo {
            terminal::note(format!("Brought back `{}`", admin.undo_remove(&self.name)?.0.summary.name));
        } else {
            let name = admin.remove(&self.name)?.0.summary.name;
            terminal::note(format!("Removed `{name}`. `skillbox remove --undo {name}` brings it back."));
        }
        Ok(())
    }
}
