use skillbox_model::Result;

use crate::terminal;

#[derive(clap::Args)]
pub struct Enable {
    /// The skill's name
    name: String,
}

impl Enable {
    pub fn run(self, enabled: bool) -> Result<()> {
        let (status, effect) = super::admin()?.set_enabled(&self.name, enabled)?;
        terminal::note(status.switched(effect));
        Ok(())
    }
}
