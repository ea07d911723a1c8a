//! What capabilities keep from run to run. Each part is made when first needed, since most runs need none.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use skillbox_capabilities::corpus::Corpus;
use skillbox_capabilities::files::Files;
use skillbox_capabilities::network::{Downloads, Network};
use skillbox_capabilities::shell::Shells;
use skillbox_capabilities::{Vault, blocking};
use skillbox_model::{Error, Result, Services};
use skillbox_store::Store;

use crate::Core;

pub(crate) struct World {
    pub(crate) shells: Shells,
    pub(crate) knowledge: Corpus,
    pub(crate) history: Corpus,
    network: OnceLock<Result<Network>>,
    files: OnceLock<Result<Arc<Files>>>,
    setup: Mutex<Option<(u64, Arc<Setup>)>>,
}

/// The admin's hosts, channels and secrets as of one generation.
pub(crate) struct Setup {
    pub(crate) services: Services,
    pub(crate) vault: Vault,
}

impl World {
    pub(crate) fn new(store: &Arc<Store>) -> Self {
        // The indexes could be rebuilt, but they hold this home's texts, and homes share a cache.
        let corpus = |name| Corpus::new(store.clone(), name, &store.indexes());
        Self {
            shells: Shells::default(),
            knowledge: corpus("knowledge"),
            history: corpus("history"),
            network: OnceLock::new(),
            files: OnceLock::new(),
            setup: Mutex::default(),
        }
    }

    fn current_setup(&self, hint: Option<u64>) -> Option<Arc<Setup>> {
        self.setup.lock().as_ref().filter(|(generation, _)| Some(*generation) == hint).map(|(_, setup)| setup.clone())
    }
}

impl Core {
    pub(crate) fn network(&self) -> Result<&Network> {
        self.world.network.get_or_init(|| Network::new(&self.settings.http)).as_ref().map_err(Error::clone)
    }

    pub(crate) async fn downloads(&self) -> Result<Downloads<'_>> {
        Ok(Downloads::new(self.network()?, &self.limits().await?))
    }

    pub(crate) fn files(&self) -> Result<&Arc<Files>> {
        let make = || Files::new(&self.settings.files, &[&self.options.home, &self.options.cache]).map(Arc::new);
        self.world.files.get_or_init(make).as_ref().map_err(Error::clone)
    }

    pub(crate) async fn setup(self: &Arc<Self>) -> Result<Arc<Setup>> {
        self.setup_as_of(self.store.generation_hint()).await
    }

    /// `hint` is the store's generation hint, just read.
    pub(crate) async fn setup_as_of(self: &Arc<Self>, hint: Option<u64>) -> Result<Arc<Setup>> {
        if let Some(setup) = self.world.current_setup(hint) {
            return Ok(setup);
        }
        let core = self.clone();
        blocking(move || core.read_setup()).await
    }

    /// As [`Core::setup`], for a thread that may block.
    pub(crate) fn setup_blocking(&self) -> Result<Arc<Setup>> {
        self.world.current_setup(self.store.generation_hint()).map_or_else(|| self.read_setup(), Ok)
    }

    fn read_setup(&self) -> Result<Arc<Setup>> {
        let (services, generation) = self.registry.services()?;
        let setup = Arc::new(Setup { vault: Vault::new(&services)?, services });
        *self.world.setup.lock() = Some((generation, setup.clone()));
        Ok(setup)
    }
}
