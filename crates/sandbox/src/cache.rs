//! Compiled code, and its copies on disk.
//!
//! Loading compiled code means running whatever it holds. So a file is read into memory, where it
//! can no longer change, and is used only if it is ours and its checksum fits. Anything else counts
//! as missing, and is compiled again.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use skillbox_model::{Code, Digest, Error, Result};
use skillbox_store::disk;
use wasmtime::Engine;
use wasmtime::component::Component;

/// What our own compiler wrote, unchanged.
pub(crate) struct NativeCode(pub(crate) Vec<u8>);

impl NativeCode {
    pub(crate) fn load(&self, engine: &Engine) -> Result<Component> {
        #[expect(unsafe_code, reason = "these bytes come from our compiler, directly or past the cache's checks")]
        let loaded = unsafe { Component::deserialize(engine, &self.0) };
        loaded.map_err(|cause| {
            Error::new(
                Code::InvalidSkill,
                format!("the compiled component cannot be loaded: {cause:#}"),
                "Build it with fewer or smaller modules, tables and memories. If skillbox was just upgraded, restart it.",
            )
        })
    }
}

pub(crate) struct Cache {
    dir: PathBuf,
}

impl Cache {
    /// Each wasmtime version, configuration and processor has a folder of its own.
    pub(crate) fn new(root: &Path, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Self { dir: root.join(format!("compiled-{:016x}", hasher.finish())) }
    }

    pub(crate) fn load(&self, engine: &Engine, code: &Digest) -> Option<Component> {
        let mut file = std::fs::File::open(self.path(code)).ok()?;
        let metadata = file.metadata().ok()?;
        let others_can_write = metadata.mode() & 0o022 != 0;
        if others_can_write || metadata.uid() != rustix::process::geteuid().as_raw() {
            return None;
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let stored = bytes.split_off(bytes.len().checked_sub(size_of::<Digest>())?);
        (stored == checksum(code, &bytes).as_bytes()).then(|| NativeCode(bytes).load(engine).ok())?
    }

    pub(crate) fn save(&self, code: &Digest, native: &NativeCode) -> Result<()> {
        if let Some(root) = self.dir.parent() {
            disk::create_private_dir(root)?;
        }
        disk::write_atomically(&self.path(code), &[&native.0, checksum(code, &native.0).as_bytes()])
    }

    fn path(&self, code: &Digest) -> PathBuf {
        self.dir.join(format!("{}.cwasm", code.hex()))
    }
}

/// It covers the source's digest too, so that one skill's file cannot pass for another's.
fn checksum(code: &Digest, native: &[u8]) -> Digest {
    Digest::of_parts(&[code.as_bytes(), native])
}
