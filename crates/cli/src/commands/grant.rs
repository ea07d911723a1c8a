use std::collections::BTreeSet;

use skillbox_model::{Permission, Permissions, Result};
use skillbox_runtime::{Giving, SkillStatus};
use skillbox_server::api::{self, GetSkill};

use crate::api::perform;
use crate::terminal;

/// Give permissions to a skill's active version or to NAME@VERSION, or show those that it holds
///
/// For example: `skillbox grant weather http:api.example.com secret:weather_key`.
#[derive(clap::Args)]
pub struct Grant {
    /// The skill's name
    name: String,
    #[command(flatten)]
    given: Given,
}

#[derive(clap::Args)]
pub(super) struct Given {
    /// Such as http:HOST, intranet:HOST:PORT, files:HOST:DIR, 'shell:HOST:df -h {dir}' or secret:NAME
    #[arg(value_name = "PERMISSION")]
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    pub(super) permissions: Vec<String>,
    /// Let the private sources that it then holds go together with http:* or search
    #[arg(long)]
    pub(super) confirm_combination: bool,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Given {
    pub(super) fn is_only_to_show(&self) -> bool {
        self.permissions.is_empty() && !self.confirm_combination
    }
}

impl Grant {
    pub async fn run(self) -> Result<()> {
        let (is_only_to_show, name) = (self.given.is_only_to_show(), self.name);
        let Given { permissions, confirm_combination, json } = self.given;
        let status = if is_only_to_show {
            perform(GetSkill { name, brief: true }).await?
        } else {
            perform(api::Grant { name, permissions, confirm_combination }).await?.status
        };
        show(&status.permissions, json)?;
        warn_of_gaps(&status);
        Ok(())
    }
}

pub(super) fn giving<'a>(
    permissions: impl IntoIterator<Item = &'a String>,
    confirm_combination: bool,
) -> Result<Giving> {
    Ok(Giving {
        permissions: permissions.into_iter().map(|text| text.parse()).collect::<Result<_>>()?,
        confirm_combination,
    })
}

pub(super) fn lines(permissions: &Permissions) -> Vec<String> {
    let withheld =
        permissions.withheld.iter().map(|open| format!("{open} (withheld until the combination is confirmed)"));
    permissions.held.iter().map(ToString::to_string).chain(withheld).collect()
}

pub(super) fn show(permissions: &Permissions, as_json: bool) -> Result<()> {
    terminal::listing(
        as_json,
        permissions,
        ["PERMISSION"],
        lines(permissions).into_iter().map(|line| [line]),
        "It holds no permission.",
    )
}

pub(super) fn tell_wanted(name: &str, wanted: &BTreeSet<Permission>) {
    if !wanted.is_empty() {
        terminal::note(format!("`{name}` wants:"));
    }
    for permission in wanted {
        terminal::note(format!("  {permission}"));
    }
}

pub(super) fn warn_of_gaps(status: &SkillStatus) {
    let name = &status.address;
    if !status.missing_permissions.is_empty() {
        let missing = status.missing_permissions.iter().map(Permission::quoted).collect::<Vec<_>>().join(" ");
        terminal::note(format!("It lacks permissions that it lists. To give them: skillbox grant {name} {missing}"));
    }
    if let Some(open) = status.permissions.withheld.first() {
        terminal::note(format!(
            "`{open}` is withheld: with it, the skill could send the private data that it can read anywhere. \
             Grant it single hosts instead, or: skillbox grant {name} --confirm-combination"
        ));
    }
}
