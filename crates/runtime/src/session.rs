//! What one agent can do.

mod authoring;
mod origins;

use std::sync::Arc;
use std::time::Duration;

use skillbox_capabilities::{blocking, history};
use skillbox_model::{AgentName, Outcome, Result, name_key};
use skillbox_registry::Registry;

pub use authoring::Written;
pub use origins::{OriginAnswer, OriginQuestion};

use crate::pipeline::{self, Request, Target};
use crate::{Core, Message, Owner, SkillStatus, SkillSummary, Steps};

/// The database has no way to tell other processes of a commit, so they look this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// One agent's handle. It changes only that agent's own skills.
#[derive(Clone)]
pub struct Session {
    core: Arc<Core>,
    agent: AgentName,
}

impl Session {
    pub(crate) fn new(core: Arc<Core>, agent: AgentName) -> Self {
        Self { core, agent }
    }

    /// Runs a skill in a fresh instance. Its memory and its audit record are stored before this returns.
    pub async fn invoke(&self, name: &str, request: Request) -> Outcome {
        pipeline::invoke(&self.core, self.agent.clone(), Target::Named(name.to_owned()), request).await
    }

    /// The skills, by name, whose name, description or tags hold every word of `query`.
    pub async fn list(&self, query: &str) -> Result<Vec<SkillSummary>> {
        let fold = |text: &str| name_key(&text.to_lowercase());
        let query = fold(query);
        self.with_registry(move |_, registry| {
            let matches = |skill: &SkillSummary| {
                let text = fold(&format!("{} {} {}", skill.name, skill.description, skill.tags.join(" ")));
                query.split_whitespace().all(|word| text.contains(word))
            };
            Ok(registry
                .list()?
                .iter()
                .map(|entry| SkillSummary::of(entry, registry.agent()))
                .filter(|skill| query.is_empty() || matches(skill))
                .collect())
        })
        .await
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
