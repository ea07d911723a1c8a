//! From a Python skill's source to its program and its version.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use skillbox_capabilities::blocking;
use skillbox_model::text::{decode, excerpt};
use skillbox_model::{
    Code, Definition, Digest, Error, Kind, Limit, Limits, Resource, Result, SkillName, Version, Wheel,
};
use skillbox_python::Requirements;
use skillbox_registry::{Entry, Registry};
use skillbox_sandbox::Program;
use skillbox_store::Table;

use super::packages::Import;
use crate::Core;
use crate::loading::Packages;

/// What the guest reads from the source, before any of it has run.
#[derive(Deserialize)]
struct Inspection {
    /// There is none if it is computed.
    definition: Option<Value>,
    dependencies: Value,
    imports: Vec<Import>,
    obstacles: Vec<String>,
    /// Where it runs code that a reader cannot see.
    prohibited: Vec<String>,
    warnings: Vec<String>,
    #[serde(skip)]
    bytecode: Vec<u8>,
}

/// What the guest finds once the module has run. The skill's own code may have written it.
#[derive(Deserialize)]
struct Loaded {
    definition: Value,
    warnings: Vec<String>,
}

const MAX_WARNINGS: usize = 20;

impl Core {
    pub(crate) async fn load_python(
        self: &Arc<Self>,
        source: &[u8],
        registry: &Registry,
        packages: Packages<'_>,
        limits: &Limits,
    ) -> Result<(Version, Program, Vec<String>)> {
        let inspection = self.inspect_new(source, limits).await?;
        let requirements = Requirements::parse(&inspection.dependencies, limits)?;
        // A fault in the definition should not have to wait for packages.
        let stated = inspection
            .definition
            .as_ref()
            .map(|written| Definition::parse(&written.to_string(), Kind::Python))
            .transpose()?;
        let wheels = match packages {
            _ if requirements.as_slice().is_empty() => Vec::new(),
            Packages::AsBefore(name) => {
                let name = name.or(stated.as_ref().map(|definition| &definition.name));
                self.wheels_for(&requirements, registry, name, limits).await?
            }
            Packages::Keeping(listed, wheels) if listed == requirements.as_slice() => {
                self.fetch_exactly(wheels, limits).await?
            }
            Packages::Latest | Packages::Keeping(..) => {
                self.resolve_packages(&requirements, registry.agent().is_some(), limits).await?
            }
            Packages::Exactly(wheels) => self.fetch_exactly(wheels, limits).await?,
        };
        let program =
            Program::python(self.interpreter(&wheels, &inspection.imports, limits).await?, inspection.bytecode);

        let json = self.sandbox()?.definition(&program, limits).await.map_err(|error| match error.code {
            Code::Timeout | Code::OutOfFuel | Code::OutOfMemory | Code::SkillFailed => {
                let hint = "The module's top level runs as it is added, and in every call. Do the work in `execute`.";
                Error::new(Code::InvalidSkill, format!("its module cannot be loaded: {}", error.message), hint)
            }
            _ if inspection.obstacles.is_empty() => error,
            _ => Error { hint: format!("{} Also: {}", error.hint, inspection.obstacles.join("; ")), ..error },
        })?;
        let loaded: Loaded = serde_json::from_str(&json).map_err(|cause| not_json(&cause))?;
        let definition = Definition::parse(&loaded.definition.to_string(), Kind::Python)?;
        if definition.dependencies != requirements.as_slice() {
            let hint = r#"Write them out inside the dict, like "dependencies": ["requests>=2"]."#;
            return Err(Error::new(Code::InvalidSkill, "its `dependencies` are known only once it has run", hint));
        }
        let mut warnings = [inspection.obstacles, inspection.warnings].concat();
        let more: Vec<_> =
            loaded.warnings.into_iter().filter(|warning| !warnings.contains(warning)).take(MAX_WARNINGS).collect();
        warnings.extend(more);
        let warnings = warnings.iter().take(MAX_WARNINGS).map(|text| excerpt(text, 300).into_owned()).collect();
        Ok((Version { wheels, ..Version::new(Kind::Python, Digest::of(source), definition) }, program, warnings))
    }

    /// The version is without its wheels, since none is fetched.
    pub(crate) async fn validate_python(
        self: &Arc<Self>,
        source: &[u8],
        limits: &Limits,
    ) -> Result<(Version, Vec<String>)> {
        let inspection = self.inspect_new(source, limits).await?;
        Requirements::parse(&inspection.dependencies, limits)?;
        if !inspection.obstacles.is_empty() {
            let message = format!("parts of it cannot work in the sandbox:\n  {}", inspection.obstacles.join("\n  "));
            return Err(Error::new(
                Code::InvalidSkill,
                message,
                "It can still be added, but those lines fail if they run.",
            ));
        }
        let written = inspection.definition.ok_or_else(|| {
            let hint = "Write it as a literal dict. Or try the file with `skillbox run`, which does run it.";
            Error::new(Code::InvalidSkill, "its `SKILL_DEFINITION` is computed, so it cannot be checked unrun", hint)
        })?;
        let definition = Definition::parse(&written.to_string(), Kind::Python)?;
        Ok((Version::new(Kind::Python, Digest::of(source), definition), inspection.warnings))
    }

    /// The checks for a stranger's code. They are a courtesy to whoever reviews it: the sandbox does not rely on them.
    pub(crate) async fn vet_python(self: &Arc<Self>, source: &[u8]) -> Result<()> {
        let inspection = self.inspect_new(source, &self.limits().await?).await?;
        let computed = inspection.definition.is_none().then(|| "its `SKILL_DEFINITION` is not a literal".to_owned());
        let found: Vec<_> = inspection.prohibited.into_iter().chain(inspection.obstacles).chain(computed).collect();
        if found.is_empty() {
            return Ok(());
        }
        let message = format!("it does not pass the checks for downloaded code:\n  {}", found.join("\n  "));
        Err(Error::new(
            Code::InvalidSkill,
            message,
            "Ask the user. An admin who has read it can add it with `skillbox add`.",
        ))
    }

    pub(crate) async fn python_program(
        self: &Arc<Self>,
        source: &[u8],
        wheels: &[Wheel],
        limits: &Limits,
    ) -> Result<Program> {
        let Inspection { imports, bytecode, .. } = self.inspect(source, None).await?;
        Ok(Program::python(self.interpreter(wheels, &imports, limits).await?, bytecode))
    }

    /// A script's packages are resolved at its first run, and stay locked for that version of its skill.
    pub(crate) async fn script_program(
        self: &Arc<Self>,
        entry: &Entry,
        script: &Resource,
        limits: &Limits,
    ) -> Result<Program> {
        let (core, digest) = (self.clone(), script.digest);
        let bytes = blocking(move || core.store.blobs.get(&digest)).await?;
        let source = decode(&bytes)
            .ok_or_else(|| Error::new(Code::InvalidSkill, "it is not UTF-8 text", "Save it as UTF-8."))?;
        if source.len() > limits.size(Limit::SourceSize) {
            return Err(limits.exceeded(Limit::SourceSize, "its source is larger than"));
        }
        let inspection = self.inspect(source.as_bytes(), Some(&format!("/skill/{}", script.path))).await?;
        let requirements = Requirements::parse(&inspection.dependencies, limits)?;
        let mut wheels = Vec::new();
        if !requirements.as_slice().is_empty() {
            let key = format!("{}/{}", entry.skill.active.hex(), digest.hex());
            wheels = self.script_wheels(key, &requirements, entry.revision().author.is_some(), limits).await?;
        }
        Ok(Program::python(self.interpreter(&wheels, &inspection.imports, limits).await?, inspection.bytecode))
    }

    async fn script_wheels(
        self: &Arc<Self>,
        key: String,
        requirements: &Requirements,
        is_agents: bool,
        limits: &Limits,
    ) -> Result<Vec<Wheel>> {
        let (core, wanted) = (self.clone(), key.clone());
        if let Some(wheels) =
            blocking(move || core.store.state.read(|state| state.get(Table::ScriptLocks, &wanted))).await?
        {
            return Ok(wheels);
        }
        let (core, wheels) = (self.clone(), self.resolve_packages(requirements, is_agents, limits).await?);
        blocking(move || {
            let _kept = core.store.keep_blobs()?;
            core.store_wheels(&wheels)?;
            core.store.state.write(|state| {
                let first = state.get(Table::ScriptLocks, &key)?.unwrap_or(wheels);
                state.put(Table::ScriptLocks, &key, &first).map(|()| first)
            })
        })
        .await
    }

    /// A skill keeps its wheels for as long as it lists the same requirements.
    async fn wheels_for(
        self: &Arc<Self>,
        requirements: &Requirements,
        registry: &Registry,
        name: Option<&SkillName>,
        limits: &Limits,
    ) -> Result<Vec<Wheel>> {
        let (core, view, name) = (self.clone(), registry.clone(), name.cloned());
        let earlier = blocking(move || {
            let version = name.and_then(|name| view.get_if_any(name.as_str()).ok()?).map(|entry| entry.version);
            Ok::<_, Error>(version.filter(|version| version.wheels.iter().all(|wheel| core.wheel(wheel).is_ok())))
        });
        if let Some(earlier) =
            earlier.await?.filter(|version| version.definition.dependencies == requirements.as_slice())
        {
            return Ok(earlier.wheels);
        }
        self.resolve_packages(requirements, registry.agent().is_some(), limits).await
    }

    async fn inspect_new(self: &Arc<Self>, source: &[u8], limits: &Limits) -> Result<Inspection> {
        if source.len() > limits.size(Limit::SourceSize) {
            return Err(limits.exceeded(Limit::SourceSize, "its source is larger than"));
        }
        self.inspect(source, None).await
    }

    async fn inspect(self: &Arc<Self>, source: &[u8], script: Option<&str>) -> Result<Inspection> {
        let (base, source) = (self.python_base().await?, str::from_utf8(source).map_err(Error::internal)?);
        // Only our own code runs, and a syntax tree takes hundreds of times the room of its source.
        let limits = Limits::default().with(Limit::Memory, 1 << 30);
        let (report, bytecode) =
            self.sandbox()?.inspect(&base.interpreter, source, script, &limits).await.map_err(|error| {
                match error.code {
                    Code::SkillFailed => Error::new(
                        Code::InvalidSkill,
                        "its code is nested too deeply to be read",
                        "Split the longest expression.",
                    ),
                    _ => error,
                }
            })?;
        Ok(Inspection { bytecode, ..serde_json::from_str(&report).map_err(|cause| not_json(&cause))? })
    }
}

fn not_json(cause: &serde_json::Error) -> Error {
    let hint = "Keep it to plain text and numbers, nested less than 100 deep.";
    Error::new(Code::InvalidSkill, format!("its `SKILL_DEFINITION` cannot be read as JSON: {cause}"), hint)
}
