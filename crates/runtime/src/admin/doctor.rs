//! Looking for what is wrong with a home, and with what it relies on. It changes nothing that cannot be rebuilt.

mod surroundings;

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::Serialize;
use skillbox_capabilities::blocking;
use skillbox_model::text::one_line;
use skillbox_model::{Code, Error, Event, Permission, Result};
use skillbox_registry::Entry;
use skillbox_store::AuditFilter;
use skillbox_system::disk;

use crate::{Admin, Node, SkillStatus};

const LOW_SPACE: u64 = 256 << 20;
const AUDIT_LOG: &str = "audit log";
const MOST_GAPS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    /// Something is missing that nothing here needs yet, or that only an admin can judge.
    Note,
    Fault,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub subject: String,
    pub health: Health,
    pub message: String,
    pub fix: Option<String>,
}

impl Finding {
    /// `found` says what is there, if all is well.
    pub fn of(subject: impl Into<String>, found: Result<String>) -> Self {
        let (health, message, fix) = match found {
            Ok(message) => (Health::Ok, message, None),
            Err(error) => (Health::Fault, error.message, Some(error.hint)),
        };
        Self { subject: subject.into(), health, message, fix }
    }

    fn only_a_note_unless(self, matters: bool) -> Self {
        if self.health == Health::Fault && !matters { Self { health: Health::Note, ..self } } else { self }
    }
}

impl Admin {
    /// It connects to each host and provider that is set up, and posts nothing.
    pub async fn examine(&self) -> Result<Vec<Finding>> {
        let admin = self.clone();
        let (mut findings, entries) = blocking(move || Ok::<_, Error>(admin.examine_home())).await?;
        findings.extend(self.examine_surroundings(&entries).await);
        Ok(findings)
    }

    fn examine_home(&self) -> (Vec<Finding>, Vec<Entry>) {
        let (store, options) = (&self.core.store, &self.core.options);
        let entries = store.check_registry().and_then(|()| self.registry.list());
        let place = if options.database.is_some() { "PostgreSQL" } else { "the home" };
        let mut findings = vec![
            Finding::of("home", check_folder(&options.home)),
            Finding::of("cache", check_folder(&options.cache)),
            Finding::of(
                "registry",
                entries.as_ref().map(|all| format!("{} skills, in {place}", all.len())).map_err(Error::clone),
            ),
            Finding::of("state", store.state.check().map(|()| "readable".to_owned())),
        ];
        findings.extend(self.examine_audit_log().unwrap_or_else(|error| vec![Finding::of(AUDIT_LOG, Err(error))]));
        let entries = entries.unwrap_or_default();
        findings.extend(entries.iter().flat_map(|entry| self.examine_skill(entry)));
        let schedules = self.schedules().unwrap_or_default();
        for schedule in schedules.iter().filter(|one| one.progress.consecutive_failures > 0) {
            let error = problem(
                format!(
                    "it last failed with {}",
                    one_line(schedule.progress.last_error.as_deref().unwrap_or_default())
                ),
                "Mend that, or use `skillbox schedule edit` or `remove`.",
            );
            findings.push(Finding::of(format!("schedule {}", schedule.id), Err(error)).only_a_note_unless(false));
        }
        let warning = schedules.into_iter().find(|one| one.next_run.is_some()).and_then(|one| one.warning);
        findings
            .extend(warning.map(|warning| Finding::of("schedules", Err(problem(warning, "Start `skillbox serve`.")))));
        (findings, entries)
    }

    /// What is lost cannot be mended, so that is only a note.
    fn examine_audit_log(&self) -> Result<Vec<Finding>> {
        let damaged = self.core.store.audit.reader()?.count_damaged()?;
        let damage = (damaged > 0).then(|| {
            let fix = "The other records are still read. To start anew, move audit.jsonl away.";
            problem(format!("{damaged} of its lines are damaged"), fix)
        });
        let gaps = self.audit(&AuditFilter { event: Some(Event::Gap), ..AuditFilter::default() }, MOST_GAPS)?;
        let gaps = gaps.into_iter().map(|gap| {
            let message = format!("by {:.0}, {}", gap.time, gap.detail.unwrap_or_default());
            problem(message, "If nobody meant that, look for the records in a backup.")
        });
        let note = |error| Finding::of(AUDIT_LOG, Err(error)).only_a_note_unless(false);
        let notes: Vec<_> = damage.into_iter().chain(gaps).map(note).collect();
        Ok(if notes.is_empty() { vec![Finding::of(AUDIT_LOG, Ok("readable".to_owned()))] } else { notes })
    }

    /// Only what is wrong with it.
    fn examine_skill(&self, entry: &Entry) -> Vec<Finding> {
        let (name, status) = (entry.skill.address(), SkillStatus::without_statistics(entry, None));
        let lacking = status.missing_permissions.iter().map(Permission::quoted).collect::<Vec<_>>().join(" ");
        let lacking = (!lacking.is_empty())
            .then(|| problem("it lacks permissions that it lists", format!("skillbox grant {name} {lacking}")));
        let is_used = entry.skill.enabled;
        let all = [
            (self.check_files(entry).err(), true),
            (self.core.admit(entry).err(), is_used),
            (status.config_error, is_used),
            (self.check_dependencies(entry).err(), is_used),
            (lacking, false),
        ];
        let finding = |(error, matters): (Option<Error>, bool)| {
            Some(Finding::of(format!("skill {name}"), Err(error?)).only_a_note_unless(matters))
        };
        all.into_iter().filter_map(finding).collect()
    }

    pub(super) fn check_files(&self, Entry { skill, .. }: &Entry) -> Result<()> {
        let mut seen = HashSet::new();
        let (active, others): (Vec<_>, Vec<_>) =
            skill.revisions.iter().partition(|revision| revision.digest == skill.active);
        for revision in active.into_iter().chain(others) {
            let version = self.registry.version(revision.digest)?;
            let files =
                version.resources.iter().map(|file| file.digest).chain(version.wheels.iter().map(|wheel| wheel.digest));
            for digest in files.chain([version.code]).filter(|digest| seen.insert(digest.hex())) {
                let mut read = self.core.store.blobs.get(&digest);
                if let (Err(error), false) = (&mut read, revision.digest == skill.active) {
                    "Add that version's files again with `skillbox add --candidate`, which does not activate it."
                        .clone_into(&mut error.hint);
                }
                read.map_err(|error| error.about(format!("version {}", revision.version)))?;
            }
        }
        Ok(())
    }

    fn check_dependencies(&self, entry: &Entry) -> Result<()> {
        let mut pending: Vec<Node> = if entry.version.locks.is_empty() {
            Vec::new()
        } else {
            self.tree(Some(&entry.skill.address()))?.remove(0).requires
        };
        while let Some(Node { name, version, enabled, requires, .. }) = pending.pop() {
            if version.is_none() {
                let fix = format!(
                    "Bring it back with `skillbox remove --undo {name}`, or add it again and run `skillbox update`."
                );
                return Err(problem(format!("the version of `{name}` that it calls has been removed"), fix));
            } else if !enabled {
                return Err(problem(
                    format!("it calls `{name}`, which is disabled"),
                    format!("skillbox enable {name}"),
                ));
            }
            pending.extend(requires);
        }
        Ok(())
    }
}

fn check_folder(dir: &Path) -> Result<String> {
    let (free, shown) = (disk::probe(dir)?, dir.display());
    if free < LOW_SPACE {
        return Err(problem(
            format!("{shown} has only {} MiB free", free >> 20),
            "Free some room. `skillbox gc` purges removed skills.",
        ));
    }
    if fs_err::metadata(dir).map_err(Error::storage)?.permissions().mode() & 0o077 != 0 {
        return Err(problem(format!("other users can look into {shown}"), format!("chmod 700 {shown}")));
    }
    Ok(format!("{shown}, with {} GiB free", free >> 30))
}

fn problem(message: impl Into<String>, fix: impl Into<String>) -> Error {
    Error::new(Code::Unavailable, message, fix)
}
