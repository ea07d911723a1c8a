//! Making a home match a list of skills: getting each as the lock file has it, and then one change to the registry.

mod files;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use skillbox_bundle::{Bundle, Location, Source, skill_md};
use skillbox_capabilities::blocking;
use skillbox_model::{AuditRecord, Code, Digest, Error, Event, Result, SkillName, Version, name_key};
use skillbox_registry::{Addition, Entry, Expected, Listed, OtherOrigin, SyncOptions, Synced};

use crate::gate::for_the_record;
use crate::loading::Packages;
use crate::{Admin, Checked, SkillStatus, signatures};
use files::{Item, LockFile, Pin};

/// How to treat the lock file.
#[derive(Debug, Clone, Default)]
pub enum Locking {
    /// It holds for what it has, and gains the rest. A path's files are taken as they are.
    #[default]
    Follow,
    /// Anything that would change it is an error.
    Strict,
    /// These skills, or with none all, are resolved anew.
    Update(Vec<String>),
}

#[derive(Default, Serialize)]
pub struct SyncReport {
    /// What changed, or would, for each skill that it did.
    pub changes: BTreeMap<String, Vec<String>>,
    /// The lock file, if it changed or would.
    pub lock_file: Option<PathBuf>,
    pub warnings: Vec<String>,
    /// The listed skills, as they are or would be.
    #[serde(skip)]
    pub skills: Vec<SkillStatus>,
}

/// A listed skill's version, and where it came from.
struct Got {
    version: Version,
    origin: String,
    signature: Option<String>,
    resolved: Option<String>,
    /// There is none if the home has the version already.
    checked: Option<Checked>,
}

/// The skills at one location, by the key of their name if there are several.
type Found = Arc<Vec<(Option<String>, Source)>>;

impl Admin {
    /// Changes all that the list at `path` calls for, or on any error nothing.
    pub async fn sync(&self, path: &Path, locking: &Locking, options: SyncOptions) -> Result<SyncReport> {
        let (list, lock_path) = (files::read_list(path)?, LockFile::path_for(path));
        let (old, updated) =
            (LockFile::read(&lock_path)?, if let Locking::Update(names) = locking { Some(names) } else { None });
        let is_listed = |wanted: &&String| list.iter().any(|(name, _)| name.key() == name_key(wanted));
        if let Some(unknown) = updated.into_iter().flatten().find(|name| !is_listed(name)) {
            return Err(Error::new(Code::NotFound, format!("`{unknown}` is not listed"), "Name skills of the list."));
        }
        let _kept = self.core.store.keep_blobs()?;
        let (mut listed, mut pins, mut warnings, mut found) = (Vec::new(), BTreeMap::new(), Vec::new(), HashMap::new());
        for (name, item) in list {
            let is_updated =
                updated.is_some_and(|names| names.is_empty() || names.iter().any(|one| name_key(one) == name.key()));
            let holds = |pin: &&Pin| !is_updated && pin.source == item.source && pin.sha256 == item.sha256;
            let prepare = async {
                let (scope, config, location) = (item.scope()?, item.config()?, location_of(&item.source, path)?);
                let got =
                    self.get(&name, &item, &location, old.skills.get(name.as_str()).filter(holds), &mut found).await?;
                Ok((scope, config, location, got))
            };
            let (scope, config, location, got) =
                prepare.await.map_err(|error: Error| error.about(format!("skills.{name}")))?;
            let Got { version, origin, signature, resolved, checked } = got;
            let source = checked.as_ref().and_then(|checked| checked.bundle.source.clone());
            if let Some(checked) = checked {
                warnings.extend(checked.warnings.iter().map(|warning| format!("{name}: {warning}")));
                let core = self.core.clone();
                blocking(move || (!options.is_dry_run).then(|| core.store_files([&checked])).transpose()).await?;
            }
            let (files, wheels, giving, collection) =
                (version.files_digest(), version.wheels.clone(), item.giving(), location.written());
            pins.insert(name.to_string(), Pin { source: item.source, sha256: item.sha256, resolved, files, wheels });
            let other_origin = OtherOrigin::Update;
            let addition = Addition {
                name,
                expected: Expected::Anything,
                version,
                origin,
                collection,
                source,
                other_origin,
                giving,
                signature,
                is_held_back: false,
            };
            listed.push(Listed { addition, scope, enabled: item.enabled, config });
        }

        let new = LockFile::new(pins);
        let differs = |name: &&String| new.skills.get(*name) != old.skills.get(*name);
        let stale = new.skills.keys().chain(old.skills.keys()).find(differs);
        if let (Locking::Strict, Some(name)) = (locking, stale) {
            let message = format!("`{}` is out of date for `{name}`", lock_path.display());
            return Err(Error::new(Code::Conflict, message, "Sync without `--locked`, and check the lock file in."));
        }
        let (admin, lock_file) = (self.clone(), stale.map(|_| lock_path));
        blocking(move || {
            let report = admin.apply(listed, options)?;
            lock_file.iter().filter(|_| !options.is_dry_run).try_for_each(|path| new.write(path))?;
            Ok(SyncReport { lock_file, warnings, ..report })
        })
        .await
    }

    fn apply(&self, listed: Vec<Listed>, options: SyncOptions) -> Result<SyncReport> {
        let synced = self.registry.sync(listed, options)?;
        let touched = || synced.iter().filter(|one| !one.changes.is_empty());
        let record = |Synced { entry: Entry { skill, .. }, changes, .. }: &Synced| AuditRecord {
            skill: Some(skill.address()),
            skill_id: Some(skill.id),
            digest: Some(skill.active),
            detail: Some(changes.iter().map(|change| for_the_record(change)).collect::<Vec<_>>().join("; ")),
            ..AuditRecord::now(Event::Sync)
        };
        self.core
            .record_all(&self.registry, touched().filter(|_| !options.is_dry_run).map(record).collect::<Vec<_>>())?;
        let skills =
            synced.iter().filter(|one| !one.is_removed).map(|one| SkillStatus::without_statistics(&one.entry, None));
        let changes = touched().map(|one| (one.entry.skill.address(), one.changes.clone())).collect();
        Ok(SyncReport { changes, skills: skills.collect(), ..SyncReport::default() })
    }

    async fn get(
        &self,
        name: &SkillName,
        item: &Item,
        location: &Location,
        pin: Option<&Pin>,
        found: &mut HashMap<String, Found>,
    ) -> Result<Got> {
        let resolved = pin.and_then(|pin| pin.resolved.as_ref());
        let pinned = resolved.map(|text| Location::parse(text.as_ref())).transpose()?;
        if pinned.as_ref().is_some_and(|pinned| pinned.origin() != location.origin()) {
            return Err(Error::new(
                Code::InvalidConfig,
                "the lock file has it from another place",
                "Sync with `--update`.",
            ));
        }
        let mut at_hand = self.at_hand(name, pin).await?;
        if let Some(got) =
            at_hand.take_if(|got| pinned.is_some() && Path::new(&got.origin).starts_with(location.origin()))
        {
            return Ok(Got { resolved: resolved.cloned(), ..got });
        }

        let location = pinned.as_ref().unwrap_or(location);
        let key = format!("{} {:?}", location.written(), item.sha256);
        if !found.contains_key(&key) {
            let sources = self.find(location, item.sha256.as_deref()).await?;
            found.insert(key.clone(), blocking(move || Ok::<_, Error>(named(sources))).await?);
        }
        let (sources, wanted) = (found[&key].clone(), name.clone());
        let (mut bundle, resolved) = blocking(move || choose(&sources, &wanted)).await?;
        let files = Digest::of(&signatures::message_of(&mut bundle)?);
        let same = pin.filter(|pin| pin.files == files);
        if pinned.is_some() && same.is_none() {
            let hint = format!("If that change is expected, sync with `--update {name}`.");
            return Err(Error::new(Code::InvalidSkill, "its files are not those that the lock file has", hint));
        }
        let (origin, signature) = (bundle.origin.clone(), bundle.signature.clone());
        if let Some(got) = at_hand.filter(|_| same.is_some()) {
            return self.core.vet_signature(&mut bundle).map(|_| Got { origin, signature, resolved, ..got });
        }
        let packages = match (same, pin) {
            (Some(pin), _) => Packages::Exactly(&pin.wheels),
            (None, Some(_)) => Packages::AsBefore(Some(name)),
            (None, None) => Packages::Latest,
        };
        let checked = self.load(bundle, packages).await?;
        Ok(Got { version: checked.entry.version.clone(), origin, signature, resolved, checked: Some(checked) })
    }

    /// The skill's active version, if it is what the pin says and may run.
    async fn at_hand(&self, name: &SkillName, pin: Option<&Pin>) -> Result<Option<Got>> {
        let Some(pin) = pin.cloned() else { return Ok(None) };
        let (core, name) = (self.core.clone(), name.clone());
        blocking(move || {
            let fits = |entry: &Entry| {
                entry.revision().files == pin.files && entry.version.wheels == pin.wheels && core.admit(entry).is_ok()
            };
            Ok(core.registry.get_if_any(name.as_str())?.filter(fits).map(|Entry { skill, version, .. }| Got {
                version,
                origin: skill.origin,
                signature: None,
                resolved: None,
                checked: None,
            }))
        })
        .await
    }
}

/// A path is relative to the list.
fn location_of(source: &str, list: &Path) -> Result<Location> {
    Ok(match Location::parse(source.as_ref())? {
        Location::Path(path) => Location::Path(Location::Path(list.with_file_name("").join(path)).origin()),
        remote => remote,
    })
}

fn named(sources: Vec<Source>) -> Found {
    let is_one = Source::are_one(&sources);
    let name_of = |source: &Source| {
        let Bundle { code, folder, .. } = source.read().ok()?;
        Some(skill_md::parse(&String::from_utf8_lossy(&code), &folder).ok()?.definition.name.key())
    };
    // A source of one skill gives that skill, under whatever name it is listed.
    let named = |(place, source)| {
        (if is_one && place == 0 { None } else { Some(name_of(&source).unwrap_or_default()) }, source)
    };
    Arc::new(sources.into_iter().enumerate().map(named).collect())
}

/// With where it can be had again.
fn choose(found: &Found, name: &SkillName) -> Result<(Bundle, Option<String>)> {
    let key = Some(name.key());
    let mut matching = found.iter().filter(|(other, _)| *other == key);
    match (matching.next().or(found.first().filter(|(other, _)| other.is_none())), matching.next()) {
        (Some((_, source)), None) => Ok((source.read()?, source.pinned().map(Location::written))),
        (first, _) => {
            let message =
                format!("its source has {} valid skills of that name", if first.is_some() { "several" } else { "no" });
            Err(Error::new(Code::NotFound, message, "Give the skill's own folder as the source."))
        }
    }
}
