//! Keeping a run's memory right while it also acts on the world.
//!
//! A run whose memory is outdated starts again, which it cannot do once it has changed something
//! outside. So a run that does both takes its memory's turn, and others wait until it has committed.

use serde_json::json;
use skillbox_capabilities::{Fault, Guard, Memory, MemoryOwner, Reach, Saved};
use skillbox_model::{Call, Code, Error, MemoryAction, MemoryRequest, MemoryScope, Permission, Reply, Result};
use tokio::sync::MutexGuard;

use super::{Gate, Passage};
use crate::turns::Turn;

pub(crate) struct RunMemory {
    pub(crate) draft: Memory,
    pub(crate) turn: Option<Turn>,
    /// The attempt was stopped short of its first effect, and is to be made again.
    pub(crate) is_outdated: bool,
    pub(crate) has_effects: bool,
}

impl Gate {
    async fn memory(&self) -> Result<MutexGuard<'_, RunMemory>> {
        let mut memory = self.memory.lock().await;
        if memory.has_effects && memory.turn.is_none() && self.run.skill.id.is_some() {
            memory.turn = Some(self.run.take_turn().await?);
        }
        Ok(memory)
    }

    /// Fails with `conflict`, which stops the guest, if the run must start again first.
    pub(super) async fn pass_the_point_of_no_return(&self) -> Result<()> {
        let mut memory = self.memory.lock().await;
        if memory.draft.is_touched() && memory.turn.is_none() {
            memory.turn = Some(self.run.take_turn().await?);
            memory.is_outdated = memory.draft.check(self.run.limits).await? == Saved::Outdated;
        }
        if memory.is_outdated {
            return Err(Error::new(Code::Conflict, "other calls changed the skill's memory", "Call it again."));
        }
        memory.has_effects = true;
        Ok(())
    }
}

impl Passage<'_> {
    pub(super) async fn use_memory(&self, call: Call) -> Result<Reply> {
        let draft = &mut self.gate.memory().await?.draft;
        match call {
            Call::Remember { key, value } => draft.remember(key, value, self.limits()).await.map(|()| Reply::Done),
            Call::Recall { key } => draft.recall(&key).await.map(Reply::OptionalText),
            Call::Forget { key } => draft.forget(key).await.map(Reply::Flag),
            _ => draft.keys().await.map(Reply::Names),
        }
    }

    /// The `memory_manage` tool. Personal memory is the skill's own; global memory is one for all.
    pub(super) async fn manage_memory(&self, MemoryRequest { action, scope }: MemoryRequest) -> Result<String, Fault> {
        let is_read = matches!(action, MemoryAction::Get { .. } | MemoryAction::List);
        let mut answers = serde_json::Map::new();
        if scope != Some(MemoryScope::Global) {
            answers
                .insert("personal".to_owned(), self.apply(&mut self.gate.memory().await?.draft, &action).await?.into());
        }
        let also_shared = scope.is_none() && is_read && self.permissions().await?.covers(&Permission::SharedMemory);
        if also_shared || scope == Some(MemoryScope::Global) {
            self.before(if is_read { Reach::Looks } else { Reach::Changes }, "shared memory".to_owned()).await?;
            answers.insert("global".to_owned(), self.apply_to_shared(&action).await?.into());
        }
        if action == MemoryAction::List {
            return Ok(json!(answers).to_string());
        }
        match answers.into_iter().map(|(_, answer)| answer).find(|answer| !answer.is_null()) {
            Some(serde_json::Value::String(text)) => Ok(text),
            Some(other) => Ok(other.to_string()),
            None => Err(Error::new(
                Code::NotFound,
                "nothing is remembered under that key",
                "The action `list` shows the keys.",
            )
            .into()),
        }
    }

    /// Each action on shared memory is a commit of its own.
    async fn apply_to_shared(&self, action: &MemoryAction) -> Result<Option<serde_json::Value>> {
        loop {
            let mut shared = Memory::new(Some(self.gate.run.core.store.clone()), MemoryOwner::shared());
            let answer = self.apply(&mut shared, action).await?;
            if !shared.needs_commit() || shared.commit(*self.limits()).await? == Saved::Yes {
                return Ok(answer);
            }
        }
    }

    async fn apply(&self, memory: &mut Memory, action: &MemoryAction) -> Result<Option<serde_json::Value>> {
        Ok(match action.clone() {
            MemoryAction::Save { key, json } => {
                memory.remember(key, json, self.limits()).await.map(|()| Some("Saved.".into()))?
            }
            MemoryAction::Get { key } => memory
                .recall(&key)
                .await?
                .map(|json| skillbox_model::json::parse(&json).unwrap_or_else(|_| json.into())),
            MemoryAction::Delete { key } => memory.forget(key).await?.then(|| "Deleted.".into()),
            MemoryAction::List => Some(memory.keys().await?.into()),
        })
    }
}
