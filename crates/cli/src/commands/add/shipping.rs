//! Adding skills to a server. They are read here, and checked there.

use skillbox_model::{Code, Result};
use skillbox_runtime::{Effect, Role, Source, Upload, Written};
use skillbox_server::api::{AddSkill, GetToken};

use super::{Add, Tally, tell, tell_of_candidate};
use crate::api::Api;
use crate::{commands, progress};

impl Add {
    pub(super) async fn ship(&self, server: &Api, mut sources: Vec<Source>, tally: &mut Tally) -> Result<()> {
        let role = server.perform(GetToken {}).await?.role;
        // Only the server can tell what a skill requires. So one that it refuses goes again, while others arrive.
        loop {
            let (count, mut refused) = (sources.len(), Vec::new());
            for source in sources {
                match self.send(server, &source).await {
                    Err(error) if error.code == Code::InvalidSkill => refused.push((source, error)),
                    Err(error) if matches!(error.code, Code::Unreachable | Code::Unauthenticated) => return Err(error),
                    sent => sent
                        .and_then(|written| self.tell_shipped(&written, role, tally))
                        .unwrap_or_else(|error| tally.skip(&error.about(&source.place))),
                }
            }
            if refused.len() == count {
                for (source, error) in refused {
                    tally.skip(&error.about(source.place));
                }
                return Ok(());
            }
            sources = refused.into_iter().map(|(source, _)| source).collect();
        }
    }

    async fn send(&self, server: &Api, source: &Source) -> Result<Written> {
        let (skill, left_out) = Upload::read(source)?;
        let Self { update, grant, confirm_combination, candidate, .. } = *self;
        let add = AddSkill { skill, rename: self.rename.clone(), update, grant, confirm_combination, candidate };
        let written = progress::showing(&format!("Sending {}", source.place), server.perform(add)).await?;
        commands::warn(&source.place, &[left_out, written.warnings.clone()].concat());
        Ok(written)
    }

    fn tell_shipped(&self, Written { status, effect, .. }: &Written, role: Role, tally: &mut Tally) -> Result<()> {
        let skill = &status.summary;
        if role == Role::Admin && self.candidate && *effect == Effect::Candidate {
            tell_of_candidate(status);
            return Ok(());
        }
        let (message, address) = match (&skill.owner, effect) {
            _ if role == Role::Admin => return tell(status, *effect, tally),
            (owner, Effect::Candidate) => (
                format!("the new version of `{}` waits for review, and {} is still active", skill.name, skill.version),
                owner.as_ref().map_or_else(|| skill.name.clone(), |owner| format!("{owner}/{}", skill.name)),
            ),
            (Some(owner), _) => (
                format!(
                    "`{}` {} waits for review, and until then only `{owner}` can use it",
                    skill.name, skill.version
                ),
                format!("{owner}/{}", skill.name),
            ),
            (None, _) => return tell(status, *effect, tally),
        };
        tally.waiting += 1;
        tally.exit.get_or_insert(crate::exit_status(Code::ApprovalRequired));
        crate::terminal::note(format!(
            "Shipped: {message}.\nAn admin finds it in the console's inbox, or with `skillbox review {address}`."
        ));
        Ok(())
    }
}
