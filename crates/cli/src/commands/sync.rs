use std::path::PathBuf;

use skillbox_model::Result;
use skillbox_runtime::{Locking, SyncOptions};

use crate::{progress, terminal};

/// Make the home match a list of skills, with their grants, scopes and config
///
/// It does all of it or none. Shared skills that are not listed are removed, which can be undone; agents' own are left.
/// A lock file beside the list pins each skill's files and packages.
#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Sync {
    /// A TOML file, with a table [skills.NAME] for each skill
    file: PathBuf,
    /// Only show what would change
    #[arg(long)]
    dry_run: bool,
    /// Fail if the lock file would change
    #[arg(long)]
    locked: bool,
    /// Resolve these skills anew, or all, whatever the lock file says
    #[arg(long, alias = "upgrade", value_name = "NAME", num_args = 0.., conflicts_with = "locked")]
    update: Option<Vec<String>>,
    /// Leave the skills that are not listed
    #[arg(long, alias = "inexact")]
    keep_others: bool,
    /// Remove skills even if agents' own skills need them
    #[arg(long)]
    force: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Sync {
    pub async fn run(self) -> Result<()> {
        let locking = self.update.map_or(if self.locked { Locking::Strict } else { Locking::Follow }, Locking::Update);
        let options = SyncOptions { is_dry_run: self.dry_run, keeps_others: self.keep_others };
        let admin = super::admin()?.forcing(self.force);
        let report = progress::showing("Syncing", Box::pin(admin.sync(&self.file, &locking, options))).await?;
        if self.json {
            return terminal::json(&report);
        }
        report.warnings.iter().for_each(|warning| terminal::note(format!("warning: {warning}")));
        let rows = report.changes.iter().flat_map(|(name, changes)| super::status::labelled(name, changes.clone()));
        terminal::table(rows)?;
        for status in &report.skills {
            let name = &status.summary.name;
            for missing in &status.missing_permissions {
                terminal::note(format!("warning: `{name}` asks for `{missing}`, which is not among its `grants`"));
            }
            for open in &status.permissions.withheld {
                terminal::note(format!(
                    "warning: `{open}` is withheld from `{name}` without `confirm_combination = true`"
                ));
            }
            super::config::warn_if_incomplete(status);
        }
        let (changed, wrote) = if self.dry_run { ("would change", "Would write") } else { ("changed", "Wrote") };
        report.lock_file.iter().for_each(|path| terminal::note(format!("{wrote} {}", path.display())));
        terminal::note(format!("{} listed, {} {changed}", report.skills.len(), report.changes.len()));
        Ok(())
    }
}
