//! The Python guest: one compiled copy of CPython, and the memory images that its instances start from.

mod calls;
mod folders;

use std::path::PathBuf;
use std::sync::Arc;

use skillbox_model::text::excerpt;
use skillbox_model::{Code, Digest, Error, Limit, Limits, Result};
use wasm_encoder::{ConstExpr, DataSection, ExportKind, ExportSection, MemorySection, MemoryType};
use wasmtime::component::{Component, HasSelf, Linker};
use wasmtime::{Module, Store};

pub(crate) use calls::CallsUnderWay;
pub(crate) use folders::Folders;
pub use folders::ScriptFolders;

use crate::cache::NativeCode;
use crate::instance::InstanceState;
use crate::{Program, Sandbox, compiler};

mod bindings {
    wasmtime::component::bindgen!({
        path: "python.wit",
        world: "python",
        imports: { default: async | trappable },
        exports: { default: async },
    });
}

const PAGE: u64 = 64 << 10;
/// A module's top level runs again in every call, so one that takes seconds is refused as it is added.
const MODULE_FUEL: u64 = 30_000_000_000;
const MODULE_MILLISECONDS: u64 = 20_000;

/// A code, a message and a hint.
type Returned = (String, String, Option<String>);

/// The guest's compiled code.
#[derive(Clone)]
pub struct PythonCode {
    component: Component,
    /// An image fits only the build that it was made with.
    build: u32,
}

/// What the guest's memory holds when an instance starts. Instances share it until they write.
pub struct Image(Module);

/// Code, image and packages, linked ahead of any call.
pub struct Interpreter {
    linked: bindings::PythonPre<InstanceState>,
    pub(crate) packages: Option<PathBuf>,
}

impl Interpreter {
    pub(crate) async fn execute(
        &self,
        store: &mut Store<InstanceState>,
        bytecode: &[u8],
        input: &str,
    ) -> wasmtime::Result<Result<String, Returned>> {
        self.linked.instantiate_async(&mut *store).await?.call_execute(store, bytecode, input).await
    }
}

impl PythonCode {
    fn key_of(&self, image: &Digest) -> Digest {
        Digest::of_parts(&[&self.build.to_le_bytes(), image.as_bytes()])
    }
}

/// Those that are not `async` block.
impl Sandbox {
    pub fn cached_python(&self, key: &Digest) -> Option<PythonCode> {
        self.cache.map_component(&self.engine, key).map(|(component, build)| PythonCode { component, build })
    }

    pub async fn compile_python(self: &Arc<Self>, key: Digest, wasm: &[u8]) -> Result<PythonCode> {
        // The guest is ours, so what an admin allows for skills does not matter, and a slow machine gets its time.
        let limits = Limits::default().with(Limit::CompileTimeout, 30 * 60 * 1000);
        let (native, sandbox) = (compiler::compile(&self.compiler, wasm, &limits).await?, self.clone());
        let keep =
            move || sandbox.cache.save(&key, &native).and_then(|()| sandbox.cached_python(&key).ok_or_else(lost));
        tokio::task::spawn_blocking(keep).await.map_err(Error::internal)?
    }

    pub fn cached_image(&self, code: &PythonCode, key: &Digest) -> Option<Image> {
        self.cache.map_module(&self.engine, &code.key_of(key)).map(Image)
    }

    /// An image that is not kept.
    pub fn image(&self, memory: &[u8]) -> Result<Image> {
        Module::new(&self.engine, module_holding(memory)).map(Image).map_err(Error::internal)
    }

    pub fn keep_image(&self, code: &PythonCode, key: &Digest, memory: &[u8]) -> Result<Image> {
        let native = self.engine.precompile_module(&module_holding(memory)).map_err(Error::internal)?;
        self.cache.save(&code.key_of(key), &NativeCode(native))?;
        self.cached_image(code, key).ok_or_else(lost)
    }

    /// Its instances can read the folder `packages`.
    pub fn interpreter(&self, code: &PythonCode, image: &Image, packages: Option<PathBuf>) -> Result<Arc<Interpreter>> {
        let link = || {
            let mut linker = Linker::new(&self.engine);
            wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
            bindings::Python::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
            folders::add_to_linker(&mut linker)?;
            linker.root().module("image", &image.0)?;
            bindings::PythonPre::new(linker.instantiate_pre(&code.component)?)
        };
        Ok(Arc::new(Interpreter { linked: link().map_err(Error::internal)?, packages }))
    }

    /// Reads and compiles a skill, or the script at that path, without running any of it. Returns the guest's report as JSON, and the bytecode.
    pub async fn inspect(
        &self,
        interpreter: &Arc<Interpreter>,
        source: &str,
        script: Option<&str>,
        limits: &Limits,
    ) -> Result<(String, Vec<u8>)> {
        let call = async |store: &mut Store<_>| {
            interpreter.linked.instantiate_async(&mut *store).await?.call_inspect(store, source, script).await
        };
        self.without_host(&Program::python(interpreter.clone(), Vec::new()), limits, call).await?.map_err(invalid)
    }

    /// Has the guest import packages, with no host. Returns its memory then, if it says that instances may share it.
    pub async fn warm(
        &self,
        interpreter: &Arc<Interpreter>,
        request: &str,
        limits: &Limits,
    ) -> Result<Option<Vec<u8>>> {
        let call = async |store: &mut Store<_>| {
            let guest = interpreter.linked.instantiate_async(&mut *store).await?;
            Ok(match guest.call_warm(&mut *store, request).await? {
                Ok(true) => Ok(Some(guest.call_memory_image(store).await?)),
                other => other.map(|_| None),
            })
        };
        self.without_host(&Program::python(interpreter.clone(), Vec::new()), limits, call).await?.map_err(invalid)
    }

    pub(crate) async fn python_definition(
        &self,
        program: &Program,
        interpreter: &Interpreter,
        bytecode: &[u8],
        limits: &Limits,
    ) -> Result<String> {
        let limits = limits.at_most(Limit::Fuel, MODULE_FUEL).at_most(Limit::Timeout, MODULE_MILLISECONDS);
        let call = async |store: &mut Store<_>| {
            interpreter.linked.instantiate_async(&mut *store).await?.call_definition(store, bytecode).await
        };
        self.without_host(program, &limits, call).await?.map_err(invalid)
    }
}

/// A module with no code, which exports a memory that starts as this one.
fn module_holding(memory: &[u8]) -> Vec<u8> {
    let minimum = memory.len() as u64 / PAGE;
    let used = memory.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let mut module = wasm_encoder::Module::new();
    let ty = MemoryType { minimum, maximum: None, memory64: false, shared: false, page_size_log2: None };
    module.section(MemorySection::new().memory(ty));
    module.section(ExportSection::new().export("memory", ExportKind::Memory, 0));
    module.section(DataSection::new().active(0, &ConstExpr::i32_const(0), memory[..used].iter().copied()));
    module.finish()
}

/// A skill's or a package's code may have written all of it.
fn invalid((_, message, hint): Returned) -> Error {
    let hint = hint.unwrap_or_else(|| "Correct the skill.".to_owned());
    Error::new(Code::InvalidSkill, excerpt(&message, 4000), excerpt(&hint, 500))
}

fn lost() -> Error {
    Error::storage("a file that was just written to the cache cannot be read back")
}
