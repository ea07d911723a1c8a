//! Compiled code, and its copies on disk.
//!
//! Loading compiled code means running whatever it holds. So a file is used only if nobody else can
//! write to it and its checksum fits. Anything else counts as missing, and is compiled again.
//!
//! A skill's file is read into memory, where it can no longer change. Python's are tens of megabytes,
//! and are mapped instead, so that processes share them. They are never written in place.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use skillbox_model::{Code, Digest, Error, Result};
use skillbox_system::disk;
use wasmtime::component::Component;
use wasmtime::{Engine, Module};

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
        let mut bytes = Vec::new();
        self.verify(code, &mut bytes)?;
        NativeCode(bytes).load(engine).ok()
    }

    /// With the file's checksum, which tells one build from another.
    pub(crate) fn map_component(&self, engine: &Engine, key: &Digest) -> Option<(Component, u32)> {
        let (_, checksum) = self.verify(key, &mut io::sink())?;
        #[expect(unsafe_code, reason = "the file is our compiler's, and has passed the cache's checks")]
        let component = unsafe { Component::deserialize_file(engine, self.path(key)) };
        Some((component.ok()?, checksum))
    }

    pub(crate) fn map_module(&self, engine: &Engine, key: &Digest) -> Option<Module> {
        let (file, _) = self.verify(key, &mut io::sink())?;
        #[expect(unsafe_code, reason = "the file is our compiler's, and has passed the cache's checks")]
        unsafe { Module::deserialize_open_file(engine, file) }.ok()
    }

    /// Copies a file's code to `output` while checking it.
    fn verify(&self, key: &Digest, output: &mut impl Write) -> Option<(File, u32)> {
        let mut file = File::open(self.path(key)).ok()?;
        let metadata = file.metadata().ok()?;
        let others_can_write = metadata.mode() & 0o022 != 0;
        if others_can_write || metadata.uid() != rustix::process::geteuid().as_raw() {
            return None;
        }
        let (mut checksum, mut stored) = (checksum_for(key), [0; 4]);
        let mut code = BufReader::with_capacity(128 << 10, (&file).take(metadata.len().checked_sub(4)?));
        while let part @ [_, ..] = code.fill_buf().ok()? {
            checksum.update(part);
            let length = output.write(part).ok()?;
            code.consume(length);
        }
        file.read_exact(&mut stored).ok()?;
        Some((file, checksum.finalize())).filter(|(_, checksum)| checksum.to_le_bytes() == stored)
    }

    pub(crate) fn save(&self, key: &Digest, native: &NativeCode) -> Result<()> {
        if let Some(root) = self.dir.parent() {
            disk::create_private_dir(root)?;
        }
        let mut checksum = checksum_for(key);
        checksum.update(&native.0);
        disk::write_atomically(&self.path(key), &[&native.0, &checksum.finalize().to_le_bytes()])
    }

    fn path(&self, key: &Digest) -> PathBuf {
        self.dir.join(format!("{}.cwasm", key.hex()))
    }
}

/// It covers the file's name too, so that one skill's file cannot pass for another's. It guards against
/// accidents only: whoever can write the file can write any checksum.
fn checksum_for(key: &Digest) -> crc32fast::Hasher {
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(key.as_bytes());
    checksum
}
