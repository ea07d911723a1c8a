//! What one agent can do.

use std::sync::Arc;
use std::time::Duration;

use skillbox_capabilities::{blocking, history};
use skillbox_model::{AgentName, Outcome, Result, name_key};

use crate::pipeline::{self, Request, Target};
use crate::{Core, Message, Owner, SkillStatus, SkillSummary};

/// The database has no way to tell other processes of a commit, so they look this often.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

/// One agent's handle. Nothing here changes the registry.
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
        let (core, query) = (self.core.clone(), fold(query));
        blocking(move || {
            let matches = |skill: &SkillSummary| {
                let text = fold(&format!("{} {} {}", skill.name, skill.description, skill.tags.join(" ")));
                query.split_whitespace().all(|word| text.contains(word))
            };
            Ok(core
                .registry
                .list()?
                .iter()
                .map(SkillSummary::from)
                .filter(|skill| query.is_empty() || matches(skill))
                .collect())
        })
        .await
    }

    pub async fn status(&self, name: &str) -> Result<SkillStatus> {
        let (core, name) = (self.core.clone(), name.to_owned());
        blocking(move || Ok(SkillStatus { origin: None, ..SkillStatus::read(&core, &name)? })).await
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
