use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use skillbox_model::{Code, Error, Result, SkillName, name_key};
use skillbox_runtime::{AddOptions, Admin, Checked, Effect, Giving, OtherOrigin, SkillStatus, Source};

use crate::{Cli, input, terminal};

/// Add skills, or new versions of them
///
/// Adding a name again from the same source makes a new version, which keeps the skill's config,
/// limits, memory and enabled state. If it needs permissions, it waits until they are granted.
#[derive(clap::Args)]
pub struct Add {
    /// .py or .wasm files, SKILL.md files, folders of skills, .zip or .skill archives, the URLs of such files, or git
    /// repositories as URL.git[#REF[:FOLDER]]
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// Refuse the file unless it has this SHA-256
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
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

/// How many skills are held in memory, and stored in one step.
const BATCH: usize = 128;

/// What one command has done so far.
#[derive(Default)]
struct Tally {
    /// Where each name was found, so that `--update` does not let one skill overwrite another of the same tree.
    places: HashMap<String, (String, Option<String>)>,
    added: usize,
    updated: usize,
    unchanged: usize,
    skipped: usize,
    exit: Option<ExitCode>,
}

impl Tally {
    fn skip(&mut self, error: &Error) {
        self.skipped += 1;
        self.exit = Some(super::report(error));
    }
}

impl Add {
    /// One bad skill stops no other. The exit status is that of the last to fail.
    pub async fn run(self) -> Result<ExitCode> {
        if self.rename.is_some() && self.sources.len() > 1 {
            Cli::command().error(clap::error::ErrorKind::ArgumentConflict, "`--as` takes one SOURCE").exit();
        }
        let mut rename = self.rename.as_deref().map(str::parse).transpose()?;
        let (admin, mut tally, mut sources) = (super::admin()?, Tally::default(), Vec::new());
        for path in &self.sources {
            super::find(&admin, path, self.sha256.as_deref())
                .await
                .map_or_else(|error| tally.skip(&error), |found| sources.extend(found));
        }
        if rename.is_some() && !Source::are_one(&sources) {
            return Err(Error::invalid_input(
                format!("`--as` names one skill, and there are {}", sources.len()),
                "Give that skill's folder.",
            ));
        }
        let is_many = sources.len() > self.sources.len();
        while !sources.is_empty() {
            let (mut places, mut batch) = (Vec::new(), Vec::new());
            for source in sources.drain(..sources.len().min(BATCH)) {
                let place = source.place.clone();
                match self.prepare(&admin, source, rename.take(), &mut tally).await {
                    Ok(prepared) => {
                        places.push(place);
                        batch.push(prepared);
                    }
                    Err(error) => tally.skip(&error),
                }
            }
            for (place, added) in places.into_iter().zip(admin.add(batch)?) {
                if let Err(error) = added.and_then(|(status, effect)| tell(&status, effect, is_many, &mut tally)) {
                    tally.skip(&error.about(place));
                }
            }
        }
        let Tally { added, updated, unchanged, skipped, exit, .. } = tally;
        if is_many {
            terminal::note(format!("{added} added, {updated} updated, {unchanged} unchanged, {skipped} skipped"));
        }
        Ok(exit.unwrap_or(ExitCode::SUCCESS))
    }

    async fn prepare(
        &self,
        admin: &Admin,
        source: Source,
        rename: Option<SkillName>,
        tally: &mut Tally,
    ) -> Result<(Checked, AddOptions)> {
        let place = source.place.clone();
        let checked = super::check(admin, source).await?;
        let offered = checked.status();
        let name = rename.as_ref().map_or(&*offered.summary.name, SkillName::as_str);
        let (first, origin) =
            tally.places.entry(name_key(name)).or_insert_with(|| (place.clone(), offered.origin.clone()));
        if *origin != offered.origin {
            let message = format!("{place}: its name, `{name}`, is also that of {first}");
            return Err(Error::new(Code::Conflict, message, "To keep both, add this one by itself with `--as OTHER`."));
        }

        let wanted = admin.permissions_wanted(&checked, rename.as_ref())?;
        if !wanted.is_empty() {
            terminal::note(format!("`{name}` wants:"));
            for permission in &wanted {
                terminal::note(format!("  {permission}"));
            }
        }
        let is_granted = !wanted.is_empty() && (self.grant || input::says_yes("Grant these?"));
        let permissions = if is_granted { wanted } else { BTreeSet::new() };
        let giving = Giving { permissions, confirm_combination: self.confirm_combination };
        let other_origin = if self.update { OtherOrigin::Update } else { OtherOrigin::Refuse };
        Ok((checked, AddOptions { rename, other_origin, giving }))
    }
}

fn tell(status: &SkillStatus, effect: Effect, is_one_of_many: bool, tally: &mut Tally) -> Result<()> {
    let skill = &status.summary;
    let (name, version) = (&skill.name, format!("{} ({})", skill.version, skill.digest.short()));
    let (count, said) = match effect {
        Effect::Created => (&mut tally.added, format!("Added `{name}` {version}")),
        Effect::Changed => (&mut tally.updated, format!("Updated `{name}` to {version}")),
        Effect::Unchanged => (&mut tally.unchanged, format!("`{name}` is already at {version}")),
        Effect::Candidate => {
            let message = format!("the new version of `{name}` waits for those permissions; {version} is still active");
            return Err(Error::new(
                Code::ApprovalRequired,
                message,
                "Add it again with `--grant`, or approve it from `skillbox requests`.",
            ));
        }
    };
    *count += 1;
    if is_one_of_many && effect == Effect::Unchanged {
        return Ok(());
    }
    terminal::note(said);
    super::grant::warn_of_gaps(status);
    if !skill.enabled {
        let adverb = if effect == Effect::Created { "" } else { "still " };
        terminal::note(format!("It is {adverb}disabled. `skillbox enable {name}` turns it on."));
    }
    if skill.agents.as_ref().is_some_and(|agents| !agents.is_empty()) {
        terminal::note(super::scope::describe(skill));
    }
    super::config::warn_if_incomplete(status);
    Ok(())
}
