//! A Python skill's packages: resolved to wheels, unpacked, and imported once into an image that its calls start from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use skillbox_capabilities::blocking;
use skillbox_model::{Code, Digest, Error, Limit, Limits, Result, Wheel};
use skillbox_python::{NativeModules, Requirements, download, guest_digest, unpack};
use skillbox_sandbox::Interpreter;
use skillbox_store::Blobs;
use skillbox_system::disk;

use crate::Core;

/// For this long, the same requirements get the same wheels without asking the index again.
const RESOLUTION_LIFETIME: Duration = Duration::from_hours(1);

/// An import statement that names something outside the standard library.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Import {
    module: String,
    names: Vec<String>,
    /// The skill is ready for it to fail.
    is_optional: bool,
}

impl Core {
    pub(super) async fn resolve_packages(
        self: &Arc<Self>,
        requirements: &Requirements,
        is_agents: bool,
        limits: &Limits,
    ) -> Result<Vec<Wheel>> {
        if let Some(allowed) = self.settings.python.agent_packages.as_ref().filter(|_| is_agents) {
            requirements.check_among(allowed)?;
        }
        let settings: BTreeMap<_, _> =
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PIP_")).collect();
        let key = Digest::of(format!("{} {requirements:?} {settings:?}", guest_digest()).as_bytes());
        let path = self.python.cache.join("resolved").join(key.hex());
        let (core, record) = (self.clone(), path.clone());
        if let Some(wheels) = blocking(move || Ok::<_, Error>(core.recent_resolution(&record))).await? {
            return Ok(wheels);
        }
        let _progress = self.python.begin("Fetching packages");
        let files = download(&self.python_tools().await?, requirements, &self.python.cache, limits).await?;
        let cached = self.cached_wheels();
        blocking(move || {
            let keep = |(file, bytes): (String, Vec<u8>)| Ok(Wheel { file, digest: cached.put(&bytes)? });
            let wheels = files.into_iter().map(keep).collect::<Result<Vec<_>>>()?;
            disk::write_atomically(&path, &[json!(wheels).to_string().as_bytes()]).map(|()| wheels)
        })
        .await
    }

    /// Gets these very files from the index, unless they are at hand.
    pub(super) async fn fetch_exactly(self: &Arc<Self>, wheels: &[Wheel], limits: &Limits) -> Result<Vec<Wheel>> {
        let missing = || {
            let (core, wheels) = (self.clone(), wheels.to_vec());
            blocking(move || Ok::<_, Error>(wheels.into_iter().find(|wheel| core.wheel(wheel).is_err())))
        };
        if missing().await?.is_some() {
            self.resolve_packages(&Requirements::pinning(wheels)?, false, limits).await?;
        }
        let Some(Wheel { file, digest }) = missing().await? else { return Ok(wheels.to_vec()) };
        let message = format!("the package index has no `{file}` with the locked digest, {digest}");
        Err(Error::new(Code::InvalidSkill, message, "If that change is expected, sync with `--update`."))
    }

    fn recent_resolution(&self, record: &Path) -> Option<Vec<Wheel>> {
        let age = record.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        let wheels: Vec<Wheel> = serde_json::from_slice(&std::fs::read(record).ok()?).ok()?;
        (age < RESOLUTION_LIFETIME && wheels.iter().all(|wheel| self.wheel(wheel).is_ok())).then_some(wheels)
    }

    /// The home has those of its skills, so that they never need the index again.
    pub(crate) fn wheel(&self, wheel: &Wheel) -> Result<Vec<u8>> {
        let in_home = self.store.blobs.get(&wheel.digest);
        in_home.or_else(|error| self.cached_wheels().get(&wheel.digest).map_err(|_| error.about(&wheel.file)))
    }

    pub(crate) fn store_wheels(&self, wheels: &[Wheel]) -> Result<()> {
        wheels.iter().try_for_each(|wheel| self.store.blobs.put(&self.wheel(wheel)?).map(drop))
    }

    fn cached_wheels(&self) -> Blobs {
        Blobs::new(self.python.cache.join("wheels"))
    }

    pub(super) async fn interpreter(
        self: &Arc<Self>,
        wheels: &[Wheel],
        imports: &[Import],
        limits: &Limits,
    ) -> Result<Arc<Interpreter>> {
        let base = self.python_base().await?;
        if wheels.is_empty() {
            return Ok(base.interpreter.clone());
        }
        let key = Digest::of(json!([guest_digest(), wheels, imports]).to_string().as_bytes());
        let _turn = self.python.lock(key.hex()).await?;
        let (dir, native) = self.unpack_packages(wheels.to_vec()).await?;
        if let Some(interpreter) = self.python.interpreters.lock().get(&key).and_then(std::sync::Weak::upgrade) {
            return Ok(interpreter);
        }
        let (sandbox, code) = (self.sandbox()?, base.code.clone());
        let finder = sandbox.clone();
        let mut image = blocking(move || Ok::<_, Error>(finder.cached_image(&code, &key))).await?;
        if image.is_none() {
            let _progress = self.python.begin("Importing packages");
            let cold = sandbox.interpreter(&base.code, &base.image, Some(dir.clone()))?;
            let limits = Limits::default()
                .with(Limit::Memory, limits.get(Limit::Memory))
                .with(Limit::Timeout, limits.get(Limit::InstallTimeout));
            let warm = async |imports: &[Import]| {
                let request = json!({"imports": imports, "native": native}).to_string();
                sandbox.warm(&cold, &request, &limits).await
            };
            // One that has lost native code must show that it can do without, whether or not the skill imports it.
            let top_levels: BTreeSet<_> =
                native.values().flatten().filter_map(|module| module.split('.').next()).collect();
            let proofs = top_levels.into_iter().map(|module| Import {
                module: module.to_owned(),
                names: Vec::new(),
                is_optional: false,
            });
            // Packages that draw random numbers as they load must load in every call.
            let memory = match warm(&imports.iter().cloned().chain(proofs).collect::<Vec<_>>()).await? {
                Some(memory) => memory,
                None => warm(&[]).await?.ok_or_else(|| Error::internal("the Python guest refused its own image"))?,
            };
            let (sandbox, code) = (sandbox.clone(), base.code.clone());
            image = Some(blocking(move || sandbox.keep_image(&code, &key, &memory)).await?);
        }
        let interpreter = sandbox.interpreter(&base.code, &image.expect("it was found or made"), Some(dir))?;
        let mut interpreters = self.python.interpreters.lock();
        interpreters.retain(|_, interpreter| interpreter.strong_count() > 0);
        interpreters.insert(key, Arc::downgrade(&interpreter));
        Ok(interpreter)
    }

    /// The folder that holds these wheels' files, which skills with the same wheels share.
    pub(crate) async fn unpack_packages(self: &Arc<Self>, wheels: Vec<Wheel>) -> Result<(PathBuf, NativeModules)> {
        let core = self.clone();
        blocking(move || {
            let key = Digest::of(json!([guest_digest(), wheels]).to_string().as_bytes());
            let dir = core.python.cache.join("packages").join(key.hex());
            disk::derive_dir(&dir, |draft| {
                let files = wheels.iter().map(|wheel| Ok((wheel.file.clone(), core.wheel(wheel)?)));
                let native = unpack(files, &draft.join("files"))?;
                fs_err::write(draft.join("native.json"), json!(native).to_string()).map_err(Error::storage)
            })?;
            let native = serde_json::from_slice(&fs_err::read(dir.join("native.json")).map_err(Error::storage)?);
            Ok((dir.join("files"), native.map_err(Error::storage)?))
        })
        .await
    }
}
