use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::CommandFactory;
use skillbox_model::{Code, Error, Result, SkillName};
use skillbox_runtime::{AddOptions, Admin, Effect, Giving, OtherOrigin};

use crate::{Cli, input, terminal};

/// Add skills, or new versions of them
///
/// Adding a name again from the same path makes a new version, which keeps the skill's config,
/// limits, memory and enabled state. If it needs permissions, it waits until they are granted.
#[derive(clap::Args)]
pub struct Add {
    /// The skills' .py or .wasm files
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// Add it under another name
    #[arg(long = "as", value_name = "OTHER")]
    rename: Option<String>,
    /// Say that it is the same skill as the one of its name that came from elsewhere
    #[arg(long)]
    update: bool,
    /// Grant the permissions that it lists, and those that the version it replaces holds
    #[arg(long)]
    grant: bool,
    /// Let its private sources go together with http:* or search
    #[arg(long, requires = "grant")]
    confirm_combination: bool,
}

impl Add {
    /// One bad file stops no other. The exit status is that of the last to fail.
    pub async fn run(self) -> Result<ExitCode> {
        if self.rename.is_some() && self.sources.len() > 1 {
            Cli::command().error(clap::error::ErrorKind::ArgumentConflict, "`--as` takes one SOURCE").exit();
        }
        let rename = self.rename.as_deref().map(str::parse).transpose()?;
        let admin = super::admin()?;
        let mut status = ExitCode::SUCCESS;
        for source in &self.sources {
            if let Err(error) = self.add(&admin, source, rename.clone()).await {
                status = super::report(&error);
            }
        }
        Ok(status)
    }

    async fn add(&self, admin: &Admin, source: &Path, rename: Option<SkillName>) -> Result<()> {
        let other_origin = if self.update { OtherOrigin::Update } else { OtherOrigin::Refuse };
        let checked = super::check(admin, source).await?;
        let (offered, wanted) = (checked.status().summary, admin.permissions_wanted(&checked, rename.as_ref())?);
        if !wanted.is_empty() {
            terminal::note(format!("`{}` wants:", rename.as_ref().map_or(&*offered.name, SkillName::as_str)));
            for permission in &wanted {
                terminal::note(format!("  {permission}"));
            }
        }
        let is_granted = !wanted.is_empty() && (self.grant || input::says_yes("Grant these?"));
        let permissions = if is_granted { wanted } else { BTreeSet::new() };
        let giving = Giving { permissions, confirm_combination: self.confirm_combination };

        let (status, effect) = admin.add(checked, AddOptions { rename, other_origin, giving })?;
        let skill = &status.summary;
        let (name, version) = (&skill.name, format!("{} ({})", skill.version, skill.digest.short()));
        terminal::note(match effect {
            Effect::Created => format!("Added `{name}` {version}"),
            Effect::Changed => format!("Updated `{name}` to {version}"),
            Effect::Unchanged => format!("`{name}` is already at {version}"),
            Effect::Candidate => {
                let message =
                    format!("the new version of `{name}` waits for those permissions; {version} is still active");
                return Err(Error::new(
                    Code::ApprovalRequired,
                    message,
                    "Add it again with `--grant`, or approve it from `skillbox requests`.",
                ));
            }
        });
        super::grant::warn_of_gaps(&status);
        if !skill.enabled {
            terminal::note(format!("It is still disabled. `skillbox enable {name}` turns it on."));
        }
        super::config::warn_if_incomplete(&status);
        Ok(())
    }
}
