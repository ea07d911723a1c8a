mod shipping;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use skillbox_model::{Code, Error, Result, SkillName, in_dependency_order};
use skillbox_runtime::{AddOptions, Admin, Checked, Effect, Giving, OtherOrigin, SkillStatus, Source};

use crate::api::{Api, SERVER};
use crate::{Cli, input, terminal};

/// Add skills, or new versions of them
///
/// Adding a name again from the same source makes a new version, which keeps the skill's config,
/// limits, memory and enabled state. If it needs permissions, it waits until they are granted.
/// With `--server` and an author's token, the skill waits for an admin's review.
#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, clippy::doc_markdown, reason = "these are flags, and their help text")]
pub struct Add {
    /// .py or .wasm files, SKILL.md files, folders of skills, .zip or .skill archives, the URLs of such files, git
    /// repositories as URL.git[#REF[:FOLDER]], or oci://HOST/REPOSITORY[:TAG]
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
    /// Keep the active version, and let the new one wait for `skillbox replay` and `skillbox approve`
    #[arg(long, conflicts_with = "grant")]
    candidate: bool,
}

/// How many skills are held in memory, and stored in one step.
const BATCH: usize = 128;

/// A skill that has been checked, with the name that it is to have.
struct Offer {
    place: String,
    checked: Checked,
    rename: Option<SkillName>,
}

impl Offer {
    fn name(&self) -> &SkillName {
        self.rename.as_ref().unwrap_or(self.checked.name())
    }
}

/// What one command has done so far.
#[derive(Default)]
struct Tally {
    /// Where each name was found, so that `--update` does not let one skill overwrite another of the same tree.
    places: HashMap<String, (String, String)>,
    is_many: bool,
    added: usize,
    updated: Vec<String>,
    unchanged: usize,
    skipped: usize,
    /// For review, on a server.
    waiting: usize,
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
        let rename = self.rename.as_deref().map(str::parse).transpose()?;
        let (admin, mut tally, mut sources) = (super::own_runtime()?.admin(), Tally::default(), Vec::new());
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
        tally.is_many = sources.len() > self.sources.len();
        if SERVER.get().is_some() {
            self.ship(&Api::open()?, sources, &mut tally).await?;
        } else {
            self.add_here(&admin, sources, rename, &mut tally).await?;
        }
        let Tally { is_many, added, updated, unchanged, skipped, waiting, exit, .. } = tally;
        let waiting = if waiting > 0 { format!(", {waiting} waiting for review") } else { String::new() };
        if is_many {
            terminal::note(format!(
                "{added} added, {} updated, {unchanged} unchanged, {skipped} skipped{waiting}",
                updated.len()
            ));
        }
        Ok(exit.unwrap_or(ExitCode::SUCCESS))
    }

    async fn add_here(
        &self,
        admin: &Admin,
        mut sources: Vec<Source>,
        mut rename: Option<SkillName>,
        tally: &mut Tally,
    ) -> Result<()> {
        let mut dependents = Vec::new();
        while !sources.is_empty() {
            let mut batch = Vec::new();
            for source in sources.drain(..sources.len().min(BATCH)) {
                match offer(admin, source, rename.take(), tally).await {
                    Ok(offer) if offer.checked.requires_skills().is_empty() => batch.push(offer),
                    Ok(offer) => dependents.push(offer),
                    Err(error) => tally.skip(&error),
                }
            }
            self.add(admin, batch, tally)?;
        }
        // One at a time, since what each is locked to decides what it is asked for.
        for (offer, cycle) in in_dependency_order(dependents, |offer| (offer.name(), offer.checked.requires_skills())) {
            match cycle {
                Some(error) => tally.skip(&error.about(offer.place)),
                None => self.add(admin, vec![offer], tally)?,
            }
        }
        for name in &tally.updated {
            super::update::note_earlier_callers(name, admin.dependents(name)?);
        }
        Ok(())
    }

    fn add(&self, admin: &Admin, offers: Vec<Offer>, tally: &mut Tally) -> Result<()> {
        let (mut about, mut batch) = (Vec::new(), Vec::new());
        for offer in offers {
            match self.options(admin, &offer) {
                Ok(options) => {
                    about.push((offer.place, offer.checked.signed_by.clone()));
                    batch.push((offer.checked, options));
                }
                Err(error) => tally.skip(&error.about(offer.place)),
            }
        }
        if batch.is_empty() {
            return Ok(());
        }
        for ((place, signed_by), added) in about.into_iter().zip(admin.add(batch)?) {
            match added {
                Ok((status, Effect::Candidate)) if self.candidate => tell_of_candidate(&status),
                added => added
                    .and_then(|(status, effect)| tell(&SkillStatus { signed_by, ..status }, effect, tally))
                    .unwrap_or_else(|error| tally.skip(&error.about(place))),
            }
        }
        Ok(())
    }

    fn options(&self, admin: &Admin, offer: &Offer) -> Result<AddOptions> {
        let wanted = admin.permissions_wanted(&offer.checked, offer.rename.as_ref())?;
        super::grant::tell_wanted(offer.name().as_str(), &wanted);
        let is_granted = !wanted.is_empty() && !self.candidate && (self.grant || input::says_yes("Grant these?"));
        let permissions = if is_granted { wanted } else { BTreeSet::new() };
        Ok(AddOptions {
            rename: offer.rename.clone(),
            other_origin: if self.update { OtherOrigin::Update } else { OtherOrigin::Refuse },
            giving: Giving { permissions, confirm_combination: self.confirm_combination },
            is_held_back: self.candidate,
            ..AddOptions::default()
        })
    }
}

async fn offer(admin: &Admin, source: Source, rename: Option<SkillName>, tally: &mut Tally) -> Result<Offer> {
    let (place, origin) = (source.place.clone(), source.origin());
    let offer = Offer { checked: super::check(admin, source).await?, place, rename };
    let (name, place) = (offer.name(), &offer.place);
    let (first, its_origin) = tally.places.entry(name.key()).or_insert_with(|| (place.clone(), origin.clone()));
    if *its_origin != origin {
        let message = format!("{place}: its name, `{name}`, is also that of {first}");
        return Err(Error::new(Code::Conflict, message, "To keep both, add this one by itself with `--as OTHER`."));
    }
    Ok(offer)
}

fn tell_of_candidate(status: &SkillStatus) {
    let (name, digest) = (&status.summary.name, status.candidate.map(|digest| digest.to_string()).unwrap_or_default());
    terminal::note(format!(
        "The new version of `{name}` waits, and {} is still active.\nTo try it: skillbox replay {name}@candidate\nTo activate it: skillbox approve {digest}",
        status.summary.version
    ));
}

fn tell(status: &SkillStatus, effect: Effect, tally: &mut Tally) -> Result<()> {
    let skill = &status.summary;
    let (name, version) = (&skill.name, format!("{} ({})", skill.version, skill.digest.short()));
    let said = match effect {
        Effect::Created => {
            tally.added += 1;
            format!("Added `{name}` {version}")
        }
        Effect::Changed => {
            tally.updated.push(name.clone());
            format!("Updated `{name}` to {version}")
        }
        Effect::Unchanged => {
            tally.unchanged += 1;
            format!("`{name}` is already at {version}")
        }
        Effect::Candidate => {
            let message = format!("the new version of `{name}` waits for those permissions; {version} is still active");
            return Err(Error::new(
                Code::ApprovalRequired,
                message,
                "Add it again with `--grant`, or approve it from `skillbox requests`.",
            ));
        }
    };
    if tally.is_many && effect == Effect::Unchanged {
        return Ok(());
    }
    terminal::note(said + &status.signed_by.as_ref().map(|key| format!(", signed by `{key}`")).unwrap_or_default());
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
