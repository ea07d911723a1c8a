//! The skillbox library: invoke and manage sandboxed skills.
//!
//! A [`Runtime`] hands out two handles. A [`Session`] does what one agent may do, and is all that
//! code serving a model should be given. An [`Admin`] changes things.
//!
//! ```no_run
//! use skillbox_runtime::{Options, Request, Runtime};
//!
//! # async fn example() -> skillbox_model::Result<()> {
//! let session = Runtime::open(Options::from_env()?)?.session("helper".parse()?);
//! let outcome = session.invoke("word_count", Request::new(serde_json::json!({"text": "one two"}))).await;
//! assert_eq!(outcome.result?, "2");
//! # Ok(())
//! # }
//! ```

mod access;
mod admin;
mod catalogue;
mod changes;
mod gate;
mod input;
mod instructions;
mod listing;
mod loading;
mod options;
mod pipeline;
mod python;
mod queues;
mod recording;
mod replay;
mod report;
mod run;
mod running;
mod scheduler;
mod scripts;
mod session;
mod settings;
mod signatures;
mod tree;
mod turns;
mod upload;
mod workers;
mod world;

use std::sync::{Arc, OnceLock};

use skillbox_model::{AgentName, AuditRecord, Error, Result};
use skillbox_registry::Registry;
use skillbox_sandbox::Sandbox;
use skillbox_store::Store;

pub use access::Access;
pub use admin::{
    AddOptions, Admin, ChannelReport, Editable, Exported, Finding, Health, HistoryEntry, Locking, MemoryOf, Node,
    Outdated, Period, Replayed, Review, ServiceKind, ServiceReport, SyncReport, Trial, Verdict,
};
pub use input::parse_input;
pub use instructions::Manifest;
pub use listing::Found;
pub use loading::{Checked, Validated};
pub use options::Options;
pub use pipeline::{Invoker, Request};
pub use python::Steps;
pub use report::{LimitReport, LimitSource, SkillStatus, SkillSummary};
pub use scheduler::{Clock, Scheduler};
pub use scripts::{Script, ScriptEnding};
pub use session::{OriginAnswer, OriginQuestion, PROMPT_CHARS, Session, Slash, Written};
pub use settings::Settings;
pub use skillbox_bundle::signature::{NewKey, SigningKey, path_beside as signature_beside};
pub use skillbox_bundle::{Artifact, Location, Source};
pub use skillbox_capabilities::corpus::Owner;
pub use skillbox_capabilities::history::Message;
pub use skillbox_capabilities::schedules::{Shown as Schedule, Task};
pub use skillbox_registry::{
    Asked, Card, ConfigChange, Dependent, Effect, Expected, FieldChange, Garbage, Giving, LimitChange, OtherOrigin,
    Request as PermissionRequest, Role, Selection, SyncOptions, Token, Writing,
};
pub use skillbox_sandbox::{Allocation, COMPILER_ARGUMENT, compiler_main};
pub use skillbox_store::{AuditFilter, DatabaseAddress};
pub use tokio_util::sync::CancellationToken;
pub use upload::{Draft, Upload};

/// One home, open in this process. Other processes may have it open too.
#[derive(Clone)]
pub struct Runtime(Arc<Core>);

/// What the handles share.
struct Core {
    options: Options,
    settings: Settings,
    store: Arc<Store>,
    registry: Registry,
    catalogue: catalogue::Catalogue,
    listings: listing::Listings,
    python: python::Python,
    turns: turns::Turns,
    running: running::Running,
    world: world::World,
    workers: workers::Workers,
    sandbox: OnceLock<Result<Arc<Sandbox>>>,
    access: access::LatestAccess,
    observer: OnceLock<Box<Observer>>,
}

type Observer = dyn Fn(&AuditRecord, &str) + Send + Sync;

impl Runtime {
    /// Opens the home, and creates it if it is missing.
    pub fn open(options: Options) -> Result<Self> {
        let store = Arc::new(
            options
                .database
                .as_ref()
                .map_or_else(|| Store::open(&options.home), |address| Store::connect(&options.home, address))?,
        );
        Ok(Self(Arc::new(Core {
            settings: Settings::read(&options.home)?,
            world: world::World::new(&store),
            python: python::Python::new(&options.cache),
            options,
            registry: Registry::new(store.clone(), &std::env::var("USER").unwrap_or_default()),
            store,
            catalogue: catalogue::Catalogue::default(),
            listings: listing::Listings::default(),
            turns: turns::Turns::default(),
            running: running::Running::default(),
            workers: workers::Workers::default(),
            sandbox: OnceLock::new(),
            access: access::LatestAccess::default(),
            observer: OnceLock::new(),
        })))
    }

    pub fn session(&self, agent: AgentName) -> Session {
        Session::new(self.0.clone(), agent)
    }

    pub fn admin(&self) -> Admin {
        Admin::new(self.0.clone())
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Whether this process could reserve the pool that makes instances quick to start.
    pub fn allocation(&self) -> Result<Allocation> {
        Ok(self.0.sandbox()?.allocation())
    }

    /// The slow step that is under way, if any: building the Python guest, or installing packages.
    pub fn steps(&self) -> Steps {
        self.0.python.steps()
    }

    /// Has each run and each firing of this process reported as it ends, with its record and its log. `observer` must
    /// not block. Only the first that is given counts.
    pub fn observe(&self, observer: impl Fn(&AuditRecord, &str) + Send + Sync + 'static) {
        self.0.observer.get_or_init(|| Box::new(observer));
    }

    /// Waits until every run has ended and been recorded. Call it before the process exits.
    pub async fn drain(&self) {
        self.0.workers.drain().await;
        // Otherwise the next process on this home does it.
        let store = self.0.store.clone();
        let _ = skillbox_capabilities::blocking(move || store.audit.publish()).await;
    }
}

impl Core {
    /// Started on first use, since most commands run nothing.
    fn sandbox(&self) -> Result<&Arc<Sandbox>> {
        let start = || Sandbox::new(&self.options.cache, self.options.compiler.clone()).map(Arc::new);
        self.sandbox.get_or_init(start).as_ref().map_err(Error::clone)
    }
}
