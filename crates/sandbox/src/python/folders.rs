//! The folders that Python sees: packages and a script's skill, read-only, and a scratch folder of capped size.
//!
//! wasmtime-wasi has no quota, so each of its functions that can make a folder grow is replaced by one that counts first.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use skillbox_model::{Code, Error, Limit, Limits};
use skillbox_system::WorkDir;
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynOutputStream, FsResult, OutputStream, Pollable, StreamError, StreamResult};
use wasmtime_wasi::{FsPerms, WasiCtx};

use crate::instance::InstanceState;

/// The version under which wasmtime-wasi defines them. A test of the cap fails if that moves.
const WASI: &str = "0.2.12";
const MAX_CREATED: u32 = 1000;

/// Where a script's `/skill` and `/tmp` are.
#[derive(Debug, Clone)]
pub struct ScriptFolders {
    pub skill: PathBuf,
    pub scratch: PathBuf,
}

pub(crate) struct Folders {
    packages: Option<PathBuf>,
    script: Option<ScriptFolders>,
    /// A skill's `/tmp`, which goes with its instance.
    own_scratch: Option<WorkDir>,
    is_open: bool,
    written: Arc<AtomicU64>,
    created: u32,
}

impl Folders {
    pub(crate) fn new(packages: Option<&Path>, script: Option<&ScriptFolders>) -> Self {
        let (packages, script) = (packages.map(Path::to_owned), script.cloned());
        Self { packages, script, own_scratch: None, is_open: false, written: Arc::default(), created: 0 }
    }

    fn open(&mut self) -> Result<WasiCtx, Error> {
        let scratch = match &self.script {
            Some(script) => &script.scratch,
            None => self.own_scratch.insert(WorkDir::temporary()?).path(),
        };
        let mut wasi = WasiCtx::builder();
        // Small plain files on a local disk take less time to read than to hand to a thread.
        wasi.allow_blocking_current_thread(true);
        for (dir, name, access) in [
            (self.packages.as_deref(), "/packages", FsPerms::ReadOnly),
            (self.script.as_ref().map(|script| &*script.skill), "/skill", FsPerms::ReadOnly),
            (Some(scratch), "/tmp", FsPerms::ReadWrite),
        ] {
            if let Some(dir) = dir {
                wasi.preopened_dir(dir, name, access).map_err(|cause| Error::storage(cause).about(dir.display()))?;
            }
        }
        self.is_open = true;
        Ok(wasi.build())
    }
}

/// Counts every byte that is written, so rewriting a file costs as much as a new one.
#[derive(Clone)]
struct Meter {
    written: Arc<AtomicU64>,
    limits: Limits,
}

impl Meter {
    /// A file that starts far out takes no room, but would have to be read back whole.
    fn charge(&self, offset: u64, bytes: u64) -> Result<(), Error> {
        let total = self.written.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes);
        if total.max(offset.saturating_add(bytes)) > self.limits.get(Limit::Scratch) {
            return Err(self.limits.exceeded(Limit::Scratch, "it wrote more to /tmp than"));
        }
        Ok(())
    }
}

impl InstanceState {
    fn folders(&mut self) -> &mut Folders {
        self.folders.as_mut().expect("only Python is linked with these functions")
    }

    fn meter(&mut self) -> Meter {
        Meter { written: self.folders().written.clone(), limits: *self.limits() }
    }

    fn count_creation(&mut self) -> Result<(), Error> {
        self.folders().created += 1;
        if self.folders().created > MAX_CREATED {
            let message = format!("it created more than {MAX_CREATED} files and folders");
            return Err(Error::new(Code::QuotaExceeded, message, "Make do with fewer."));
        }
        Ok(())
    }

    fn metered(&mut self, stream: FsResult<Resource<DynOutputStream>>) -> Answer<Resource<DynOutputStream>> {
        let meter = self.meter();
        let table = self.filesystem().table;
        answer(stream.and_then(|stream| {
            let inner = table.delete(stream)?;
            Ok(table.push(Box::new(Metered { inner, meter }) as DynOutputStream)?)
        }))
    }
}

type Answer<T> = wasmtime::Result<(Result<T, ErrorCode>,)>;
type Context<'a> = StoreContextMut<'a, InstanceState>;
type Handle = Resource<Descriptor>;

fn answer<T>(result: FsResult<T>) -> Answer<T> {
    Ok((match result {
        Ok(value) => Ok(value),
        Err(error) => Err(error.downcast()?),
    },))
}

pub(super) fn add_to_linker(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    linker.allow_shadowing(true);
    // Most calls touch no file, and never get here.
    linker.instance(&format!("wasi:filesystem/preopens@{WASI}"))?.func_wrap(
        "get-directories",
        |mut store: Context, ()| {
            let state = store.data_mut();
            if !state.folders().is_open {
                *state.wasi.filesystem() = std::mem::take(state.folders().open()?.filesystem());
            }
            Ok((preopens::Host::get_directories(&mut state.filesystem())?,))
        },
    )?;

    let mut types = linker.instance(&format!("wasi:filesystem/types@{WASI}"))?;
    types.func_wrap("[method]descriptor.write-via-stream", |mut store: Context, (file, offset): (Handle, u64)| {
        let state = store.data_mut();
        state.meter().charge(offset, 0)?;
        let stream = state.filesystem().write_via_stream(file, offset);
        state.metered(stream)
    })?;
    types.func_wrap("[method]descriptor.append-via-stream", |mut store: Context, (file,): (Handle,)| {
        let stream = store.data_mut().filesystem().append_via_stream(file);
        store.data_mut().metered(stream)
    })?;
    types.func_wrap_async(
        "[method]descriptor.write",
        |mut store: Context, (file, bytes, offset): (Handle, Vec<u8>, u64)| {
            Box::new(async move {
                store.data_mut().meter().charge(offset, bytes.len() as u64)?;
                answer(store.data_mut().filesystem().write(file, bytes, offset).await)
            })
        },
    )?;
    types.func_wrap_async("[method]descriptor.set-size", |mut store: Context, (file, size): (Handle, u64)| {
        Box::new(async move {
            store.data_mut().meter().charge(size, 0)?;
            answer(store.data_mut().filesystem().set_size(file, size).await)
        })
    })?;
    types.func_wrap_async(
        "[method]descriptor.create-directory-at",
        |mut store: Context, (dir, path): (Handle, String)| {
            Box::new(async move {
                let made = store.data_mut().filesystem().create_directory_at(dir, path).await;
                made.is_ok().then(|| store.data_mut().count_creation()).transpose()?;
                answer(made)
            })
        },
    )?;
    types.func_wrap_async(
        "[method]descriptor.open-at",
        |mut store: Context,
         (dir, lookup, path, how, access): (Handle, PathFlags, String, OpenFlags, DescriptorFlags)| {
            Box::new(async move {
                let (state, same_dir) = (store.data_mut(), Resource::new_borrow(dir.rep()));
                if how.contains(OpenFlags::CREATE)
                    && state.filesystem().stat_at(same_dir, lookup, path.clone()).await.is_err()
                {
                    state.count_creation()?;
                }
                answer(state.filesystem().open_at(dir, lookup, path, how, access).await)
            })
        },
    )?;
    // The host reads the folder afterwards, and should find only what is in it.
    let refusal = || Answer::<()>::Ok((Err(ErrorCode::NotPermitted),));
    types.func_wrap("[method]descriptor.symlink-at", move |_, _: (Handle, String, String)| refusal())?;
    types.func_wrap("[method]descriptor.link-at", move |_, _: (Handle, PathFlags, String, Handle, String)| refusal())
}

struct Metered {
    inner: DynOutputStream,
    meter: Meter,
}

impl Metered {
    fn charge(&self, bytes: &Bytes) -> StreamResult<()> {
        self.meter.charge(0, bytes.len() as u64).map_err(|error| StreamError::Trap(error.into()))
    }
}

#[wasmtime_wasi::async_trait]
impl OutputStream for Metered {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        self.inner.write(bytes)
    }

    async fn blocking_write_and_flush(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.charge(&bytes)?;
        self.inner.blocking_write_and_flush(bytes).await
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.inner.flush()
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        self.inner.check_write()
    }

    async fn cancel(&mut self) {
        self.inner.cancel().await;
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Metered {
    async fn ready(&mut self) {
        self.inner.ready().await;
    }
}
