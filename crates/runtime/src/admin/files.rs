//! From a file to a skill: checking it, trying it out and adding it.

use std::collections::BTreeSet;
use std::sync::Arc;

use skillbox_bundle::Source;
use skillbox_capabilities::blocking;
use skillbox_model::{AgentName, Event, Kind, Outcome, Permission, PostedFile, Result, SkillName};
use skillbox_registry::{Addition, ConfigChange, Effect, Entry, Giving, OtherOrigin};

use super::permissions::describe;
use crate::catalogue::{ReadyCode, ReadySkill};
use crate::pipeline::{self, Target};
use crate::{Admin, Checked, Request, SkillStatus, Validated};

/// How to add a file.
#[derive(Debug, Clone, Default)]
pub struct AddOptions {
    pub rename: Option<SkillName>,
    pub other_origin: OtherOrigin,
    /// What an admin has said yes to, out of [`Admin::permissions_wanted`].
    pub giving: Giving,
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
        let load = async { self.core.load(blocking(move || source.read()).await?, &self.core.registry, None).await };
        load.await.map_err(|error| error.about(place))
    }

    /// As [`Admin::check`], but none of a Python skill's code runs, and nothing is installed for it.
    pub async fn validate(&self, source: Source) -> Result<Validated> {
        let place = source.place.clone();
        let validate = async { self.core.validate(blocking(move || source.read()).await?).await };
        validate.await.map_err(|error| error.about(place))
    }

    /// The active version as one file.
    pub fn export(&self, name: &str) -> Result<PostedFile> {
        let (Entry { skill, version, .. }, _) = self.core.registry.get(name)?;
        self.core.export(&skill.name, &version, &version.resources)
    }

    /// What the file lists, and what the version that it would replace holds, as far as it lacks them.
    pub fn permissions_wanted(&self, checked: &Checked, rename: Option<&SkillName>) -> Result<BTreeSet<Permission>> {
        let Entry { skill, version, .. } = &checked.entry;
        self.core.registry.permissions_wanted(rename.unwrap_or(&skill.name), skill.active, &version.definition)
    }

    /// Makes each the active version of its skill, or its candidate if it is an upgrade that is not given all that it
    /// wants. They are stored in one step, and one that is refused stops no other.
    pub fn add(&self, all: Vec<(Checked, AddOptions)>) -> Result<Vec<Result<(SkillStatus, Effect)>>> {
        let _kept = self.core.store_files(all.iter().map(|(checked, _)| checked))?;
        let describe_and_offer = |(checked, options): (Checked, AddOptions)| {
            let (Entry { skill, version, .. }, AddOptions { rename, other_origin, giving }) = (checked.entry, options);
            let granted =
                if giving.permissions.is_empty() { String::new() } else { format!(", granted {}", describe(&giving)) };
            let detail = Some(format!("{} from {}{granted}", skill.active.short(), skill.origin));
            let (name, collection) = (rename.unwrap_or(skill.name), checked.bundle.collection);
            (detail, Addition { name, version, origin: skill.origin, collection, other_origin, giving })
        };
        let (details, additions): (Vec<_>, Vec<_>) = all.into_iter().map(describe_and_offer).unzip();
        let results = self.core.registry.add_all(additions)?;
        let added =
            details.into_iter().zip(&results).filter_map(|(detail, result)| Some((detail, result.clone().ok()?)));
        let mut statuses = self.core.audited_all(None, Event::Add, added)?.into_iter();
        Ok(results
            .into_iter()
            .map(|result| result.map(|_| statuses.next().expect("each that was added has one")))
            .collect())
    }

    /// Runs a checked file without adding it. Its memory starts empty and is not kept.
    pub async fn try_out(&self, checked: Checked, trial: Trial, request: Request) -> Outcome {
        let Checked { mut entry, program, bundle, .. } = checked;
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
