//! What one agent can do.

mod authoring;
mod consents;
mod discovery;
mod installing;
mod origins;
mod slash;

use std::sync::Arc;
use std::time::{Duration, Instant};

use skillbox_capabilities::{blocking, history};
use skillbox_model::{AgentName, Outcome, PostedFile, Result, parse_uri};
use skillbox_registry::{Lookup, Registry, Role};

pub use authoring::Written;
pub use discovery::PROMPT_CHARS;
pub use origins::{OriginAnswer, OriginQuestion};
pub use slash::Slash;

use crate::catalogue::{Catalogue, ReadySkill};
use crate::pipeline::{self, Request, Target};
use crate::{Core, Invoker, Manifest, Message, Owner, Script, SkillStatus, Steps, instructions};

/// The database has no way to tell other processes of a commit, so they look this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// One agent's handle. It changes only that agent's own skills.
#[derive(Clone)]
pub struct Session {
    core: Arc<Core>,
    agent: AgentName,
    /// An admin who acts as the agent may name versions that have been replaced.
    pub(crate) has_any_version: bool,
    may_author: bool,
}

impl Session {
    pub(crate) fn new(core: Arc<Core>, agent: AgentName) -> Self {
        Self { core, agent, has_any_version: false, may_author: true }
    }

    /// As the holder of a token with that role.
    pub fn with_role(self, role: Role) -> Self {
        Self { may_author: self.may_author && role >= Role::Author, ..self }
    }

    pub fn may_author(&self) -> bool {
        self.may_author
    }

    /// Whether all of the skill's log is the agent's own: the skill is, and it calls no other.
    pub async fn owns(&self, name: &str) -> bool {
        self.ready(name)
            .await
            .is_ok_and(|skill| skill.entry.skill.owner.is_some() && skill.entry.version.locks.is_empty())
    }

    /// As [`Session::generation`], without waiting for the database. It may be one ahead.
    pub fn generation_hint(&self) -> u64 {
        self.core.store.generation_hint().unwrap_or_default()
    }

    fn lookup(&self, name: &str) -> Lookup {
        if self.has_any_version { Lookup::AnyVersion(name.to_owned()) } else { Lookup::Name(name.to_owned()) }
    }

    /// Runs a skill in a fresh instance. Its memory and its audit record are stored before this returns.
    pub async fn invoke(&self, name: &str, request: Request) -> Outcome {
        pipeline::invoke(&self.core, self.agent.clone(), Target::Skill(self.lookup(name)), request).await
    }

    /// Runs a Python script that an instruction skill brings, with that skill's permissions. The output is JSON with
    /// `exit_code`, `stdout` and `stderr`, and the files are those that it left in its scratch folder.
    /// The request's input is not used.
    pub async fn run_script(&self, name: &str, script: Arc<Script>, request: Request) -> Outcome {
        pipeline::invoke(&self.core, self.agent.clone(), Target::Script(self.lookup(name), script), request).await
    }

    /// One of an instruction skill's files, by its URI. The `filename` is its path in the skill.
    pub async fn read(&self, uri: &str, by: Invoker) -> Result<PostedFile> {
        let (name, path) = parse_uri(uri)?;
        instructions::read(&self.core, &self.ready(name).await?, &self.agent, &path, by).await
    }

    /// What a client needs to list and verify an instruction skill's files. It holds none of the instructions.
    pub async fn manifest(&self, name: &str) -> Result<Manifest> {
        instructions::manifest(&self.core, &self.ready(name).await?, &self.agent).await
    }

    async fn ready(&self, name: &str) -> Result<Arc<ReadySkill>> {
        Catalogue::resolve(&self.core, &self.agent, &self.lookup(name), Instant::now()).await
    }

    pub async fn status(&self, name: &str) -> Result<SkillStatus> {
        let name = name.to_owned();
        self.with_registry(move |core, registry| SkillStatus::read(core, registry, &name)).await
    }

    /// As [`crate::Runtime::steps`].
    pub fn steps(&self) -> Steps {
        self.core.python.steps()
    }

    /// Does blocking work on the registry as this agent sees it.
    async fn with_registry<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Core, &Registry) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (core, registry) = (self.core.clone(), self.core.registry.for_agent(&self.agent));
        blocking(move || work(&core, &registry)).await
    }

    /// Adds messages of this agent's conversations to the history that its skills can search.
    pub async fn add_history(&self, messages: Vec<Message>) -> Result<()> {
        let (core, owner) = (self.core.clone(), Owner::Agent(self.agent.clone()));
        blocking(move || history::add(&core.world.history, &core.setup_blocking()?.vault, &owner, messages)).await
    }

    /// A number that moves with every change to the registry, by any process.
    pub async fn generation(&self) -> Result<u64> {
        let core = self.core.clone();
        blocking(move || core.registry.generation()).await
    }

    /// Waits until the generation is no longer `seen`, and returns it.
    pub async fn changed_from(&self, seen: u64) -> u64 {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            if self.core.store.generation_hint() != Some(seen)
                && let Ok(generation) = self.generation().await
                && generation != seen
            {
                return generation;
            }
        }
    }
}
