//! The Python guest, from the cache or built on first need.

mod packages;
mod skills;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use skillbox_capabilities::blocking;
use skillbox_model::{Digest, Error, Limits, Result};
use skillbox_python::{Tools, build_guest, guest_digest};
use skillbox_sandbox::{Image, Interpreter, PythonCode};
use skillbox_store::{Lock, Locks};
use tokio::sync::{OnceCell, watch};

use crate::Core;
use crate::workers::Workers;

/// Names the slow step that is under way, if one is.
pub type Steps = watch::Receiver<Option<&'static str>>;

pub(crate) struct Python {
    cache: PathBuf,
    base: OnceCell<Arc<Base>>,
    /// Those with packages, for as long as any skill uses them.
    interpreters: Mutex<HashMap<Digest, Weak<Interpreter>>>,
    step: watch::Sender<Option<&'static str>>,
}

/// The guest with the standard library alone.
pub(crate) struct Base {
    code: PythonCode,
    image: Image,
    interpreter: Arc<Interpreter>,
}

/// Announces steps until it is dropped.
struct Progress<'a>(&'a Python);

impl Python {
    pub(crate) fn new(cache: &Path) -> Self {
        let step = watch::Sender::new(None);
        Self { cache: cache.join("python"), base: OnceCell::new(), interpreters: Mutex::default(), step }
    }

    pub(crate) fn steps(&self) -> Steps {
        self.step.subscribe()
    }

    fn begin(&self, step: &'static str) -> Progress<'_> {
        let progress = Progress(self);
        progress.next(step);
        progress
    }

    /// Processes that share the cache take turns, so that only the first does the work.
    async fn lock(&self, name: String) -> Result<Lock> {
        let locks = Locks::new(self.cache.join("locks"));
        blocking(move || locks.wait_for(&name)).await
    }
}

impl Progress<'_> {
    fn next(&self, step: &'static str) {
        self.0.step.send_replace(Some(step));
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.0.step.send_replace(None);
    }
}

impl Core {
    /// A build goes on when its caller gives up, so that a client which times out finds it done next time.
    pub(crate) async fn python_base(self: &Arc<Self>) -> Result<Arc<Base>> {
        if let Some(base) = self.python.base.get() {
            return Ok(base.clone());
        }
        let core = self.clone();
        Workers::detach(async move { core.python.base.get_or_try_init(|| core.load_base()).await.cloned() }).await
    }

    async fn load_base(self: &Arc<Self>) -> Result<Arc<Base>> {
        if let Some(base) = self.cached_base().await? {
            return Ok(base);
        }
        let progress = self.python.begin("Setting up Python, which takes about a minute, once");
        let _turn = self.python.lock("guest".to_owned()).await?;
        if let Some(base) = self.cached_base().await? {
            return Ok(base);
        }
        let tools = self.python_tools().await?;
        progress.next("Setting up Python: building it");
        let linked = build_guest(&tools, &self.python.cache).await?;
        progress.next("Setting up Python: compiling it");
        let sandbox = self.sandbox()?.clone();
        let code = sandbox.compile_python(guest_digest(), &linked.component).await?;
        let cold = sandbox.interpreter(&code, &sandbox.image(&linked.memory)?, None)?;
        let memory = sandbox.warm(&cold, "{}", &Limits::default()).await?;
        let memory = memory.ok_or_else(|| Error::internal("the Python guest refused its own image"))?;
        let this = self.clone();
        blocking(move || this.base_of(code.clone(), sandbox.keep_image(&code, &guest_digest(), &memory)?)).await
    }

    async fn cached_base(self: &Arc<Self>) -> Result<Option<Arc<Base>>> {
        let core = self.clone();
        blocking(move || {
            let (sandbox, key) = (core.sandbox()?, guest_digest());
            let found = sandbox.cached_python(&key).and_then(|code| Some((sandbox.cached_image(&code, &key)?, code)));
            found.map(|(image, code)| core.base_of(code, image)).transpose()
        })
        .await
    }

    fn base_of(&self, code: PythonCode, image: Image) -> Result<Arc<Base>> {
        Ok(Arc::new(Base { interpreter: self.sandbox()?.interpreter(&code, &image, None)?, code, image }))
    }

    async fn python_tools(&self) -> Result<Tools> {
        let tools = Tools::new(&self.settings.python.interpreter, &self.python.cache);
        tools.fetch().await.map(|()| tools)
    }
}
