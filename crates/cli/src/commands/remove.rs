use skillbox_model::Result;
use skillbox_server::api::{RemoveSkill, UndoRemove};

use crate::api::perform;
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
    pub async fn run(self) -> Result<()> {
        let Self { skills, undo, force } = self;
        if let Some(name) = skills.name.clone().filter(|_| undo) {
            terminal::note(format!("Brought back `{}`", perform(UndoRemove { name }).await?.status.summary.name));
            return Ok(());
        }
        for removed in
            skills.apply(|name| RemoveSkill { name, force }, |admin, all| admin.forcing(force).remove(all)).await?
        {
            let name = removed.status.summary.name;
            terminal::note(format!(
                "Removed `{name}`. An admin brings it back with `skillbox remove --undo {}`.",
                removed.status.address
            ));
        }
        Ok(())
    }
}
