use skillbox_model::Result;

use crate::terminal;

#[derive(clap::Args)]
pub struct Enable {
    #[command(flatten)]
    skills: super::Selected,
}

impl Enable {
    pub fn run(self, enabled: bool) -> Result<()> {
        for (status, effect) in self.skills.apply(|skills| super::admin()?.set_enabled(skills, enabled))? {
            terminal::note(status.switched(effect));
        }
        Ok(())
    }
}
