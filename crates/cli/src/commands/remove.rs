use skillbox_model::Result;

use crate::terminal;

/// Remove a skill. This can be undone
#[derive(clap::Args)]
pub struct Remove {
    #[command(flatten)]
    skills: super::Selected,
    /// Bring back the skill last removed under this name, with its config and memory
    #[arg(long, conflicts_with = "from")]
    undo: bool,
    /// Do it even if other skills need it. Their calls of it then fail
    #[arg(long, conflicts_with = "undo")]
    force: bool,
}

impl Remove {
    pub fn run(self) -> Result<()> {
        let admin = super::admin()?.forcing(self.force);
        if let Some(name) = self.skills.name.as_ref().filter(|_| self.undo) {
            terminal::note(format!("Brought back `{}`", admin.undo_remove(name)?.0.summary.name));
            return Ok(());
        }
        for (status, _) in self.skills.apply(|skills| admin.remove(skills))? {
            let name = status.summary.name;
            terminal::note(format!("Removed `{name}`. `skillbox remove --undo {name}` brings it back."));
        }
        Ok(())
    }
}
