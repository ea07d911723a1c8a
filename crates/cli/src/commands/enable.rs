use skillbox_model::Result;
use skillbox_runtime::Effect;

use crate::terminal;

#[derive(clap::Args)]
pub struct Enable {
    /// The skill's name
    name: String,
}

impl Enable {
    pub fn run(self, enabled: bool) -> Result<()> {
        let (status, effect) = super::admin()?.set_enabled(&self.name, enabled)?;
        let when = if effect == Effect::Unchanged { "already" } else { "now" };
        let state = if enabled { "enabled" } else { "disabled" };
        terminal::note(format!("`{}` is {when} {state}", status.summary.name));
        Ok(())
    }
}
