//! From a file to a skill: checking it, trying it out and adding it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use skillbox_bundle::Bundle;
use skillbox_capabilities::blocking;
use skillbox_model::{AgentName, Event, Outcome, Permission, PostedFile, Result, SkillName};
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
    /// Compiles a file, installs its packages and reads its definition. The registry is left as it is.
    pub async fn check(&self, path: &Path) -> Result<Checked> {
        let load = async { self.core.load(read(path).await?, &self.core.registry, None).await };
        load.await.map_err(|error| error.about(path.display()))
    }

    /// As [`Admin::check`], but none of a Python skill's code runs, and nothing is installed for it.
    pub async fn validate(&self, path: &Path) -> Result<Validated> {
        let validate = async { self.core.validate(read(path).await?).await };
        validate.await.map_err(|error| error.about(path.display()))
    }

    /// The active version's file.
    pub fn export(&self, name: &str) -> Result<PostedFile> {
        self.core.export(&self.core.registry, name)
    }

    /// What the file lists, and what the version that it would replace holds, as far as it lacks them.
    pub fn permissions_wanted(&self, checked: &Checked, rename: Option<&SkillName>) -> Result<BTreeSet<Permission>> {
        let Entry { skill, version, .. } = &checked.entry;
        self.core.registry.permissions_wanted(rename.unwrap_or(&skill.name), skill.active, &version.definition)
    }

    /// Makes a checked file the active version of its skill, or its candidate if it is an upgrade
    /// that is not given all that it wants.
    pub fn add(&self, checked: Checked, options: AddOptions) -> Result<(SkillStatus, Effect)> {
        self.core.store_files(&checked)?;
        let (Entry { skill, version, .. }, AddOptions { rename, other_origin, giving }) = (checked.entry, options);
        let granted =
            if giving.permissions.is_empty() { String::new() } else { format!(", granted {}", describe(&giving)) };
        let detail = Some(format!("{} from {}{granted}", skill.active.short(), skill.origin));
        let addition =
            Addition { name: rename.unwrap_or(skill.name), version, origin: skill.origin, other_origin, giving };
        self.audited(Event::Add, detail, self.core.registry.add(addition)?)
    }

    /// Runs a checked file without adding it. Its memory starts empty and is not kept.
    pub async fn try_out(&self, checked: Checked, trial: Trial, request: Request) -> Outcome {
        let Checked { mut entry, program, .. } = checked;
        entry.grant(&trial.giving);
        match entry.change_config(&trial.config).and_then(|()| ReadyCode::new(&entry, Some(program))) {
            Ok(code) => {
                let target = Target::Unregistered(Arc::new(ReadySkill::new(entry, None, code)));
                pipeline::invoke(&self.core, trial.agent, target, request).await
            }
            Err(error) => error.into(),
        }
    }
}

async fn read(path: &Path) -> Result<Bundle> {
    let path = path.to_owned();
    blocking(move || Bundle::read(&path)).await
}
