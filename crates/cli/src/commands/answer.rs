use skillbox_model::Result;
use skillbox_runtime::Asked;
use skillbox_server::api::{self, Approved};

use super::requests::permissions;
use crate::api::perform;
use crate::terminal;

/// Give what a request asks for. Nothing is run again by itself
#[derive(clap::Args)]
pub struct Approve {
    /// The request's id, from `skillbox requests`, or a candidate's digest, from `skillbox review`
    id: String,
    /// Let the private sources that the holder then has go together with http:* or search
    #[arg(long)]
    confirm_combination: bool,
}

impl Approve {
    pub async fn run(self) -> Result<()> {
        let Self { id, confirm_combination } = self;
        let Approved { request, status } = perform(api::Approve { id, confirm_combination }).await?;
        if request.asked == Asked::Publish {
            terminal::note(format!(
                "Published `{}` as `{}`. {}",
                request.skill,
                status.summary.name,
                super::scope::describe(&status.summary)
            ));
        }
        terminal::note(format!(
            "Approved for `{}` {}: {}",
            request.skill,
            status.summary.version,
            permissions(&request)
        ));
        super::grant::warn_of_gaps(&status);
        Ok(())
    }
}

/// Turn a request down. The same version does not ask for that permission again
#[derive(clap::Args)]
pub struct Deny {
    /// The request's id, from `skillbox requests`, or a candidate's digest, from `skillbox review`
    id: String,
}

impl Deny {
    pub async fn run(self) -> Result<()> {
        let request = perform(api::Deny { id: self.id }).await?;
        terminal::note(match request.asked {
            Asked::Publish => format!("`{}` stays its agent's alone", request.skill),
            Asked::Upgrade => format!("Dropped the candidate of `{}`", request.skill),
            _ => format!("Denied to `{}`: {}", request.skill, permissions(&request)),
        });
        Ok(())
    }
}
