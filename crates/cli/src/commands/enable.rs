use skillbox_model::Result;

use super::Selected;
use crate::terminal;

#[derive(clap::Args)]
pub struct Enable {
    #[command(flatten)]
    skills: Selected,
}

#[derive(clap::Args)]
pub struct Disable {
    #[command(flatten)]
    skills: Selected,
    /// Do it even if other skills need it. Their calls of it then fail
    #[arg(long)]
    force: bool,
}

impl Enable {
    pub fn run(self) -> Result<()> {
        switch(&self.skills, true, false)
    }
}

impl Disable {
    pub fn run(self) -> Result<()> {
        switch(&self.skills, false, self.force)
    }
}

fn switch(skills: &Selected, enabled: bool, is_forced: bool) -> Result<()> {
    for (status, effect) in skills.apply(|skills| super::admin()?.forcing(is_forced).set_enabled(skills, enabled))? {
        terminal::note(status.switched(effect));
    }
    Ok(())
}
