use skillbox_model::{Permission, Result};
use skillbox_runtime::{Asked, PermissionRequest};
use skillbox_server::api::ListRequests;

use crate::api::perform;
use crate::terminal;

/// List what waits for an admin: refused permissions, upgrades that need some, agents' edits and skills, and consents
#[derive(clap::Args)]
pub struct Requests {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Requests {
    pub async fn run(self) -> Result<()> {
        let requests = perform(ListRequests {}).await?;
        let row = |request: &PermissionRequest| {
            let what = match (request.asked, &request.agent) {
                (Asked::Upgrade, Some(agent)) => format!("edit by {agent} (`skillbox review` shows it)"),
                (Asked::Upgrade, _) => format!("upgrade to {}", request.digest.short()),
                (Asked::Publish, _) => "publishing (`skillbox review` shows it)".to_owned(),
                (Asked::Allowance, Some(agent)) => format!("allowance of {agent}"),
                (Asked::Consent, Some(agent)) => format!("one use by {agent}"),
                _ => "grant".to_owned(),
            };
            [request.id.clone(), terminal::time(request.time), request.skill.clone(), what, permissions(request)]
        };
        terminal::listing(
            self.json,
            &requests,
            ["ID", "TIME", "SKILL", "FOR", "WHAT"],
            requests.iter().map(row),
            "Nothing is waiting.",
        )
    }
}

pub(super) fn permissions(request: &PermissionRequest) -> String {
    if let Some(subject) = &request.subject {
        return format!("to {subject}");
    }
    if request.permissions.is_empty() {
        return "no permissions".to_owned();
    }
    request.permissions.iter().map(Permission::quoted).collect::<Vec<_>>().join(" ")
}
