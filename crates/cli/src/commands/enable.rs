use skillbox_model::Result;
use skillbox_runtime::Written;
use skillbox_server::api::{DisableSkill, EnableSkill};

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
    pub async fn run(self) -> Result<()> {
        tell(self.skills.apply(|name| EnableSkill { name }, |admin, all| admin.set_enabled(all, true)).await?);
        Ok(())
    }
}

impl Disable {
    pub async fn run(self) -> Result<()> {
        let Self { skills, force } = self;
        tell(
            skills
                .apply(|name| DisableSkill { name, force }, |admin, all| admin.forcing(force).set_enabled(all, false))
                .await?,
        );
        Ok(())
    }
}

fn tell(changes: Vec<Written>) {
    for Written { status, effect, .. } in changes {
        terminal::note(status.switched(effect));
    }
}
