use skillbox_model::Result;
use skillbox_runtime::{Effect, Written};
use skillbox_server::api::{self, ListDependents};

use crate::api::Api;
use crate::terminal;

/// Make an earlier version of a skill active again
///
/// It has the permissions that it was granted then. Going back is itself an entry in the history.
#[derive(clap::Args)]
pub struct Rollback {
    /// The skill's name
    name: String,
    /// A version from `skillbox versions`, or the start of its digest [default: the one before, and each time one further back]
    version: Option<String>,
}

impl Rollback {
    pub async fn run(self) -> Result<()> {
        let (Self { name, version }, home) = (self, Api::open()?);
        let Written { status, effect, .. } = home.perform(api::Rollback { name, version }).await?;
        let (skill, when) = (&status.summary, if effect == Effect::Unchanged { "already" } else { "back" });
        terminal::note(format!("`{}` is {when} at {} ({})", skill.name, skill.version, skill.digest.short()));
        super::grant::warn_of_gaps(&status);
        super::config::warn_if_incomplete(&status);
        let callers = home.perform(ListDependents { name: skill.name.clone() }).await?;
        super::update::note_earlier_callers(&skill.name, callers);
        Ok(())
    }
}
