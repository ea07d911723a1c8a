use std::collections::BTreeSet;
use std::process::ExitCode;

use skillbox_model::{Code, Error, Result};
use skillbox_runtime::{Admin, Dependent, Effect};

use crate::{input, terminal};

/// Lock skills to the active versions of the skills that they require
///
/// That makes a new version with the same files. If the skill has a grant, it waits until that is carried over.
/// To get a new version from a skill's source, add it again.
#[derive(clap::Args)]
pub struct Update {
    /// The skills to lock anew [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Carry each skill's grant over
    #[arg(long)]
    grant: bool,
}

impl Update {
    /// One that fails stops no other. The exit status is that of the last to fail.
    pub fn run(self) -> Result<ExitCode> {
        let (admin, mut exit, mut is_quiet) = (super::admin()?, ExitCode::SUCCESS, true);
        for name in admin.update_order(&self.names)? {
            let updated = self.update(&admin, &name);
            is_quiet &= updated == Ok(false);
            exit = updated.map_or_else(|error| super::report(&error), |_| exit);
        }
        if is_quiet {
            terminal::note("Nothing needs locking anew. `skillbox tree` shows any version that is out of range.");
        }
        Ok(exit)
    }

    /// Returns whether it changed.
    fn update(&self, admin: &Admin, name: &str) -> Result<bool> {
        let (mut status, mut effect, granted) = admin.update(name, self.grant)?;
        if effect == Effect::Candidate {
            super::grant::tell_wanted(name, &granted);
            if !input::says_yes("Grant these to it with its new dependencies?") {
                let message = format!("`{name}` keeps its old dependencies until its grant is carried over");
                return Err(Error::new(
                    Code::ApprovalRequired,
                    message,
                    "Run `skillbox update --grant`, or approve it from `skillbox requests`.",
                ));
            }
            (status, effect, _) = admin.update(name, true)?;
        }
        if effect != Effect::Unchanged {
            let requires = admin.tree(Some(&status.address))?.into_iter().flat_map(|root| root.requires);
            let locks: Vec<_> =
                requires.map(|one| format!("{} {}", one.name, one.version.unwrap_or_default())).collect();
            terminal::note(format!("`{}` now calls {}", status.address, locks.join(", ")));
        }
        Ok(effect != Effect::Unchanged)
    }
}

/// After a skill's active version has changed, says who goes on calling another.
pub(super) fn note_earlier_callers(name: &str, callers: BTreeSet<Dependent>) {
    let behind = callers.into_iter().filter(|one| one.still_calls.is_some());
    let behind: Vec<_> = behind.map(|one| super::tree::describe_dependent(&one)).collect();
    if !behind.is_empty() {
        terminal::note(format!(
            "Another version of `{name}` is still called by {}. `skillbox update` locks them anew.",
            behind.join(", ")
        ));
    }
}
