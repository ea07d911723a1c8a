//! From a file to a skill: checking it, trying it out and adding it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use skillbox_bundle::Bundle;
use skillbox_capabilities::blocking;
use skillbox_model::{
    AgentName, Code, Definition, Digest, Error, Event, Limits, Outcome, Permission, Result, SkillName, Version,
};
use skillbox_registry::{Addition, ConfigChange, Effect, Entry, Giving, OtherOrigin};
use skillbox_sandbox::Program;

use super::permissions::describe;
use crate::catalogue::{ReadyCode, ReadySkill, cached_program};
use crate::pipeline::{self, Target};
use crate::{Admin, Request, SkillStatus};

/// A file that is known to be a valid skill.
pub struct Checked {
    entry: Entry,
    code: Vec<u8>,
    program: Program,
}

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

impl Checked {
    pub fn status(&self) -> SkillStatus {
        SkillStatus::without_statistics(&self.entry)
    }
}

impl Admin {
    /// Compiles a file and reads its definition. The registry is left as it is.
    pub async fn check(&self, path: &Path) -> Result<Checked> {
        self.load(path).await.map_err(|error| error.about(path.display()))
    }

    async fn load(&self, path: &Path) -> Result<Checked> {
        let (core, path) = (self.core.clone(), path.to_owned());
        let (Bundle { kind, code, origin }, shared_limits) =
            blocking(move || Ok::<_, Error>((Bundle::read(&path)?, core.registry.shared_limits()?))).await?;
        let (limits, digest) = (Limits::default().overridden(&shared_limits), Digest::of(&code));

        let sandbox = self.core.sandbox()?;
        let program = match cached_program(&self.core, digest).await? {
            Some(program) => program,
            None => sandbox.compile(code.clone(), &limits).await?,
        };
        let json = sandbox.definition(&program, &limits).await.map_err(|error| {
            let hint = "`definition` must return at once, and call nothing of the host's.";
            Error::new(Code::InvalidSkill, format!("its definition cannot be read: {}", error.message), hint)
        })?;
        let version = Version { kind, code: digest, definition: Definition::parse(&json)? };
        Ok(Checked { entry: Entry::unregistered(version, origin, shared_limits), code, program })
    }

    /// What the file lists, and what the version that it would replace holds, as far as it lacks them.
    pub fn permissions_wanted(&self, checked: &Checked, rename: Option<&SkillName>) -> Result<BTreeSet<Permission>> {
        let Entry { skill, version, .. } = &checked.entry;
        self.core.registry.permissions_wanted(rename.unwrap_or(&skill.name), skill.active, &version.definition)
    }

    /// Makes a checked file the active version of its skill, or its candidate if it is an upgrade
    /// that is not given all that it wants.
    pub fn add(&self, checked: Checked, options: AddOptions) -> Result<(SkillStatus, Effect)> {
        let (Entry { skill, version, .. }, AddOptions { rename, other_origin, giving }) = (checked.entry, options);
        self.core.store.blobs.put(&checked.code)?;
        let granted =
            if giving.permissions.is_empty() { String::new() } else { format!(", granted {}", describe(&giving)) };
        let detail = Some(format!("{} from {}{granted}", skill.active.short(), skill.origin));
        let addition = Addition {
            name: rename.unwrap_or(skill.name),
            version,
            origin: skill.origin,
            other_origin,
            giving,
            written_by: None,
        };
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
