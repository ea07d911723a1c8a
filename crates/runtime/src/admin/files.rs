//! From a file to a skill: checking it, trying it out and adding it.

use std::collections::BTreeSet;
use std::sync::Arc;

use skillbox_bundle::{Bundle, Source};
use skillbox_capabilities::blocking;
use skillbox_model::{AgentName, Event, Kind, Outcome, Permission, Result, SkillName};
use skillbox_registry::{Addition, ConfigChange, Effect, Entry, Expected, Giving, OtherOrigin};

use super::permissions::describe;
use crate::catalogue::{ReadyCode, ReadySkill};
use crate::loading::Packages;
use crate::pipeline::{self, Target};
use crate::{Admin, Checked, Request, SkillStatus, Validated};

/// How to add a file.
#[derive(Debug, Clone, Default)]
pub struct AddOptions {
    pub rename: Option<SkillName>,
    pub expected: Expected,
    pub other_origin: OtherOrigin,
    /// What an admin has said yes to, out of [`Admin::permissions_wanted`].
    pub giving: Giving,
    /// An upgrade is to wait as the candidate, even if it lacks nothing.
    pub is_held_back: bool,
}

/// What a file gets for one run, in place of a place in the registry.
#[derive(Default)]
pub struct Trial {
    pub config: Vec<ConfigChange>,
    pub giving: Giving,
    pub agent: AgentName,
}

impl Admin {
    /// Reads a skill that [`Admin::find`] found: compiles it, installs its packages and reads its definition.
    /// The registry is left as it is.
    pub async fn check(&self, source: Source) -> Result<Checked> {
        let place = source.place.clone();
        let load = async { self.load(blocking(move || source.read()).await?, Packages::AsBefore(None)).await };
        load.await.map_err(|error| error.about(place))
    }

    /// The signature is looked at before anything is compiled, installed or run.
    pub(super) async fn load(&self, mut bundle: Bundle, packages: Packages<'_>) -> Result<Checked> {
        let signed_by = self.core.vet_signature(&mut bundle)?;
        let mut checked = Checked { signed_by, ..self.core.load(bundle, &self.registry, packages).await? };
        if checked.bundle.signature.is_some() && checked.signed_by.is_none() {
            checked.warnings.push("its signature was not checked, since it is not by a trusted key".to_owned());
        }
        Ok(checked)
    }

    /// As [`Admin::check`], but none of a Python skill's code runs, and nothing is installed for it.
    pub async fn validate(&self, source: Source) -> Result<Validated> {
        let place = source.place.clone();
        let validate = async { self.core.validate(blocking(move || source.read()).await?).await };
        validate.await.map_err(|error| error.about(place))
    }

    /// What the file lists, and what the version that it would replace holds, as far as it lacks them.
    pub fn permissions_wanted(&self, checked: &Checked, rename: Option<&SkillName>) -> Result<BTreeSet<Permission>> {
        let Entry { skill, version, .. } = &checked.entry;
        self.registry.permissions_wanted(rename.unwrap_or(&skill.name), version)
    }

    /// Makes each the active version of its skill, or its candidate if it is an upgrade that is not given all that it
    /// wants. They are stored in one step, and one that is refused stops no other.
    pub fn add(&self, all: Vec<(Checked, AddOptions)>) -> Result<Vec<Result<(SkillStatus, Effect)>>> {
        let _kept = self.core.store_files(all.iter().map(|(checked, _)| checked))?;
        let describe_and_offer = |(mut checked, options): (Checked, AddOptions)| {
            let name = options.rename.clone().unwrap_or_else(|| checked.name().clone());
            self.core.keep_trusted_signature(&self.registry, &name, &mut checked);
            let (Entry { skill, version, .. }, AddOptions { expected, other_origin, giving, is_held_back, .. }) =
                (checked.entry, options);
            let granted =
                if giving.permissions.is_empty() { String::new() } else { format!(", granted {}", describe(&giving)) };
            let signed = checked.signed_by.map(|key| format!(", signed by {key}")).unwrap_or_default();
            let detail =
                Some(format!("from {}{signed}{granted}", checked.bundle.source.as_ref().unwrap_or(&skill.origin)));
            let Bundle { origin, collection, source, signature, .. } = checked.bundle;
            (
                detail,
                Addition {
                    name,
                    expected,
                    version,
                    origin,
                    collection,
                    source,
                    other_origin,
                    giving,
                    signature,
                    is_held_back,
                },
            )
        };
        let (details, additions): (Vec<_>, Vec<_>) = all.into_iter().map(describe_and_offer).unzip();
        let results = self.registry.add_all(additions)?;
        let added =
            details.into_iter().zip(&results).filter_map(|(detail, result)| Some((detail, result.clone().ok()?)));
        let mut statuses = self.core.audited_all(&self.registry, Event::Add, added)?.into_iter();
        Ok(results
            .into_iter()
            .map(|result| result.map(|_| statuses.next().expect("each that was added has one")))
            .collect())
    }

    /// Runs a checked file without adding it. Its memory starts empty and is not kept.
    pub async fn try_out(&self, checked: Checked, trial: Trial, request: Request) -> Outcome {
        let (Checked { entry, program, bundle, .. }, registry) = (checked, self.registry.clone());
        let mut entry = match blocking(move || registry.lock_unregistered(entry)).await {
            Ok(entry) => entry,
            Err(error) => return error.into(),
        };
        entry.grant(&trial.giving);
        match entry.change_config(&trial.config).and_then(|()| ReadyCode::new(&entry, program)) {
            Ok(code) => {
                let _ = (bundle.kind == Kind::Instructions)
                    .then(|| code.skill_md.set(String::from_utf8_lossy(&bundle.code).into_owned()));
                let target = Target::Unregistered(Arc::new(ReadySkill::new(entry, None, code)));
                pipeline::invoke(&self.core, trial.agent, target, request).await
            }
            Err(error) => error.into(),
        }
    }
}
