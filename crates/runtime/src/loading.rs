//! From a skill's files to a program and a version, for every kind.

use std::sync::Arc;

use skillbox_bundle::Bundle;
use skillbox_capabilities::blocking;
use skillbox_model::{
    Code, Definition, Digest, Error, Kind, Limit, LimitOverrides, Limits, Requirement, Resource, Result, SkillName,
    Version, Wheel,
};
use skillbox_registry::{Entry, Registry};
use skillbox_sandbox::Program;
use skillbox_store::Lock;

use crate::{Core, SkillStatus, instructions};

/// A file that is known to be a valid skill.
pub struct Checked {
    pub(crate) entry: Entry,
    /// Instructions have none.
    pub(crate) program: Option<Program>,
    pub(crate) bundle: Bundle,
    /// What was left out or ignored, and what in it cannot work.
    pub warnings: Vec<String>,
    /// The trusted key that signed it.
    pub signed_by: Option<String>,
}

/// Which files a Python skill's requirements get.
#[derive(Clone, Copy)]
pub(crate) enum Packages<'a> {
    /// Those that the skill of this name, or else of the name that it states, has for the same requirements.
    AsBefore(Option<&'a SkillName>),
    /// These, if it still lists these requirements.
    Keeping(&'a [String], &'a [Wheel]),
    Latest,
    Exactly(&'a [Wheel]),
}

impl Checked {
    pub fn name(&self) -> &SkillName {
        &self.entry.skill.name
    }

    pub fn requires_skills(&self) -> &[Requirement] {
        &self.entry.version.definition.requires_skills
    }

    pub fn status(&self) -> SkillStatus {
        SkillStatus::without_statistics(&self.entry, None)
    }
}

/// What can be said of a file without running a Python skill's code.
pub struct Validated {
    pub status: SkillStatus,
    pub warnings: Vec<String>,
}

impl Core {
    /// `registry` is that of whoever offers the file.
    pub(crate) async fn load(
        self: &Arc<Self>,
        mut bundle: Bundle,
        registry: &Registry,
        packages: Packages<'_>,
    ) -> Result<Checked> {
        let shared_limits = self.shared_limits().await?;
        let limits = Limits::shared(&shared_limits);
        let with_program = |(version, program, warnings)| (version, Some(program), warnings);
        let (version, program, warnings) = match bundle.kind {
            Kind::Component => with_program(self.load_component(&bundle.code, &limits).await?),
            Kind::Python => with_program(self.load_python(&bundle.code, registry, packages, &limits).await?),
            Kind::Instructions => {
                let version = instructions::load(&mut bundle)?;
                (version, None, bundle.left_out.iter().map(|what| format!("left out {what}")).collect())
            }
        };
        let entry = unregistered(version, bundle.origin.clone(), shared_limits)?;
        Ok(Checked { entry, bundle, program, warnings, signed_by: None })
    }

    pub(crate) async fn validate(self: &Arc<Self>, mut bundle: Bundle) -> Result<Validated> {
        let signed_by = self.signer_of(&mut bundle)?;
        let (entry, warnings) = if bundle.kind == Kind::Python {
            let shared_limits = self.shared_limits().await?;
            let (version, warnings) = self.validate_python(&bundle.code, &Limits::shared(&shared_limits)).await?;
            (unregistered(version, bundle.origin, shared_limits)?, warnings)
        } else {
            let checked = self.load(bundle, &self.registry, Packages::Latest).await?;
            (checked.entry, checked.warnings)
        };
        Ok(Validated { status: SkillStatus { signed_by, ..SkillStatus::without_statistics(&entry, None) }, warnings })
    }

    /// Puts their files and wheels into the home, so that versions may refer to them for as long as the lock is held.
    pub(crate) fn store_files<'a>(&self, all: impl IntoIterator<Item = &'a Checked>) -> Result<Lock> {
        let (kept, mut files) = (self.store.keep_blobs()?, Vec::new());
        for Checked { bundle, entry, .. } in all {
            files.extend(bundle.files.iter().map(|(_, bytes)| &bytes[..]).chain([&bundle.code[..]]));
            self.store_wheels(&entry.version.wheels)?;
        }
        self.store.blobs.put_all(&files).map(|()| kept)
    }

    /// Each with its path. Blocks.
    pub(crate) fn read_files(&self, resources: &[Resource]) -> Result<Vec<(String, Vec<u8>)>> {
        resources.iter().map(|file| Ok((file.path.clone(), self.store.blobs.get(&file.digest)?))).collect()
    }

    /// The program of a version that is in the registry. Whatever the cache lacks is rebuilt.
    pub(crate) async fn program(self: &Arc<Self>, entry: &Entry) -> Result<Program> {
        let (Version { kind, code, wheels, .. }, core, blob) = (&entry.version, self.clone(), entry.version.code);
        let read = blocking(move || core.store.blobs.get(&blob));
        match kind {
            Kind::Component => self.component(*code, read, &entry.limits()).await,
            Kind::Python => self.python_program(&read.await?, wheels, &entry.limits()).await,
            Kind::Instructions => Err(Error::internal("instructions are not a program")),
        }
    }

    async fn load_component(self: &Arc<Self>, wasm: &[u8], limits: &Limits) -> Result<(Version, Program, Vec<String>)> {
        let code = Digest::of(wasm);
        let program = self.component(code, async { Ok(wasm.to_vec()) }, limits).await?;
        let json = self.sandbox()?.definition(&program, limits).await.map_err(|error| {
            let hint = "`definition` must return at once, and call nothing of the host's.";
            Error::new(Code::InvalidSkill, format!("its definition cannot be read: {}", error.message), hint)
        })?;
        let definition = Definition::parse(&json, Kind::Component)?;
        if !definition.dependencies.is_empty() {
            let hint = "Those are pip packages, for Python skills. A component brings its libraries with it.";
            return Err(Error::new(Code::InvalidSkill, "its definition lists `dependencies`", hint));
        }
        Ok((Version::new(Kind::Component, code, definition), program, Vec::new()))
    }

    async fn component(
        self: &Arc<Self>,
        digest: Digest,
        wasm: impl Future<Output = Result<Vec<u8>>>,
        limits: &Limits,
    ) -> Result<Program> {
        let core = self.clone();
        match blocking(move || Ok::<_, Error>(core.sandbox()?.cached(&digest))).await? {
            Some(program) => Ok(program),
            None => self.sandbox()?.compile(wasm.await?, limits).await,
        }
    }

    pub(crate) async fn shared_limits(&self) -> Result<LimitOverrides> {
        let registry = self.registry.clone();
        blocking(move || registry.shared_limits()).await
    }

    /// Those for all skills, over the defaults.
    pub(crate) async fn limits(&self) -> Result<Limits> {
        Ok(Limits::shared(&self.shared_limits().await?))
    }
}

fn unregistered(version: Version, origin: String, shared_limits: LimitOverrides) -> Result<Entry> {
    let (limits, count) = (Limits::shared(&shared_limits), version.definition.requires_skills.len());
    if count > limits.size(Limit::Dependencies) {
        return Err(limits.exceeded(Limit::Dependencies, format!("it requires {count} skills, more than")));
    }
    Ok(Entry::unregistered(version, origin, shared_limits))
}
