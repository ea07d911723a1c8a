//! The pipeline's run step: a guest behind a gate, its memory committed, its text made fit to leave.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use skillbox_capabilities::corpus::Owner;
use skillbox_capabilities::history::{self, Message};
use skillbox_capabilities::{Memory, MemoryOwner, Saved, blocking};
use skillbox_model::text::{cut, excerpt};
use skillbox_model::{
    AgentName, AuditRecord, CALLER, Code, Config, Denial, Error, Event, Limit, Limits, Outcome, Result,
};
use skillbox_sandbox::{Failure, Finished, Job, Program};
use tokio_util::sync::CancellationToken;

use crate::catalogue::ReadySkill;
use crate::gate::{Gate, Ledger, RunMemory};
use crate::recording::Recorder;
use crate::scripts::ScriptRun;
use crate::tree::{Branch, Tree};
use crate::turns::Turn;
use crate::{Core, Invoker};

const MAX_ERROR_CHARS: usize = 4000;
/// Of each message that a skill posts, history keeps this much.
const HISTORY_CHARS: usize = 4000;
/// How long a run that is over, or out of time, still waits for its turn to store its memory.
const GRACE: Duration = Duration::from_secs(2);

/// All that is fixed about one run.
pub(crate) struct Run {
    pub(crate) core: Arc<Core>,
    pub(crate) id: u64,
    pub(crate) began: Timestamp,
    pub(crate) skill: Arc<ReadySkill>,
    pub(crate) agent: AgentName,
    pub(crate) by: Invoker,
    pub(crate) config: Arc<Config>,
    pub(crate) limits: Limits,
    /// Where its replies go, if not to the caller.
    pub(crate) channel: Option<String>,
    pub(crate) cancel: CancellationToken,
    pub(crate) script: Option<Box<ScriptRun>>,
    /// There is one if another skill called it.
    pub(crate) branch: Option<Arc<Branch>>,
    pub(crate) recorder: Option<Box<Recorder>>,
}

impl Run {
    /// Its level in its call tree, if it can call others.
    pub(crate) fn calling_level(&self) -> Option<usize> {
        let can_call = !self.skill.entry.version.locks.is_empty() && self.script.is_none();
        can_call.then(|| self.branch.as_ref().map_or(0, |branch| branch.level))
    }

    pub(crate) async fn execute(self: &Arc<Self>, program: &Program, input: &str) -> Result<Outcome> {
        let _listed = self.core.running.enter(self);
        let deadline = Instant::now() + self.limits.time(Limit::Timeout);
        let (outcome, memory) = self.attempt(program, input, deadline, 0, None).await?;
        if !memory.draft.needs_commit() && !memory.is_outdated && outcome.messages.is_empty() {
            return Ok(outcome);
        }
        // Boxed, so that the future of a run that stores nothing stays small.
        Box::pin(self.store(program, input, deadline, outcome, memory)).await
    }

    /// If another run has changed the memory that this one read, it is run once more, holding the
    /// turn. That is safe because it has had no effect yet; see [`RunMemory`].
    async fn store(
        self: &Arc<Self>,
        program: &Program,
        input: &str,
        deadline: Instant,
        mut outcome: Outcome,
        memory: RunMemory,
    ) -> Result<Outcome> {
        let RunMemory { draft, mut turn, is_outdated, has_effects } = memory;
        let mut is_current = !is_outdated;
        if is_current && draft.needs_commit() {
            if draft.has_writes() && turn.is_none() {
                turn = self.turn_by(deadline).await?;
            }
            is_current = (turn.is_some() || !draft.has_writes()) && draft.commit(self.limits).await? == Saved::Yes;
        }
        let was_stopped = outcome
            .result
            .as_ref()
            .is_err_and(|error| matches!(error.code, Code::Timeout | Code::OutOfFuel | Code::Cancelled));
        if !is_current && !was_stopped {
            if has_effects {
                return Ok(Outcome { result: Err(turn_lapsed()), ..outcome });
            }
            if turn.is_none() {
                turn = self.turn_by(deadline).await?;
            }
            if turn.is_none() || self.cancel.is_cancelled() {
                let waited = || self.limits.exceeded(Limit::Timeout, "the skill waited for its other calls past");
                let error = if self.cancel.is_cancelled() { Error::cancelled() } else { waited() };
                return Ok(Outcome { usage: outcome.usage, ..error.into() });
            }
            let memory;
            (outcome, memory) = self.attempt(program, input, deadline, outcome.usage.fuel, turn.take()).await?;
            if memory.draft.needs_commit() && memory.draft.commit(self.limits).await? == Saved::Outdated {
                return Ok(Outcome { result: Err(turn_lapsed()), ..outcome });
            }
        }
        drop(turn);
        // A dependency's messages go out with its root's.
        if self.branch.is_none() {
            self.clone().add_to_history(CALLER.to_owned(), outcome.messages.clone()).await?;
        }
        Ok(outcome)
    }

    async fn attempt(
        self: &Arc<Self>,
        program: &Program,
        input: &str,
        deadline: Instant,
        fuel_spent: u64,
        turn: Option<Turn>,
    ) -> Result<(Outcome, RunMemory)> {
        let draft = Memory::new(self.skill.id.map(|_| self.core.store.clone()), self.memory_owner());
        let (tree, senses) = (Tree::of(self), self.recorder.as_ref().map(|recorder| recorder.begin()));
        let memory = RunMemory { draft, turn, is_outdated: false, has_effects: false };
        let gate = Arc::new(Gate::new(self.clone(), memory, tree.clone()));
        let job = Job {
            input,
            host: gate.clone(),
            limits: &self.limits,
            deadline,
            fuel_spent,
            script: self.script.as_ref().map(|script| &script.folders),
            budget: tree.as_ref().map(|tree| &tree.budget),
            calling_level: self.calling_level(),
            senses: senses.as_ref(),
        };
        let finished = self.core.sandbox()?.execute(program, job, self.cancel.cancelled()).await;
        let (ledger, memory) = Arc::into_inner(gate).expect("the instance has let go of its host").close();
        let mut outcome = self.outcome(finished, ledger);
        if let Some(tree) = tree.filter(|_| self.branch.is_none()) {
            outcome.usage = Box::pin(tree.finish(outcome.usage)).await;
        }
        Ok((outcome, memory))
    }

    pub(crate) async fn take_turn(&self) -> Result<Turn> {
        self.core.turns.take(&self.core.store, &self.memory_owner()).await
    }

    async fn turn_by(&self, deadline: Instant) -> Result<Option<Turn>> {
        let patience = async {
            let _ = tokio::time::timeout_at(deadline.into(), self.cancel.cancelled()).await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            biased;
            turn = self.take_turn() => turn.map(Some),
            () = patience => Ok(None),
        }
    }

    pub(crate) fn memory_owner(&self) -> MemoryOwner {
        MemoryOwner::new(self.skill.id.unwrap_or_default(), &self.agent)
    }

    pub(crate) async fn add_to_history(self: Arc<Self>, channel_id: String, texts: Vec<String>) -> Result<()> {
        if texts.is_empty() || self.skill.id.is_none() {
            return Ok(());
        }
        let message = |text: String| Message {
            role: "skill".to_owned(),
            content: excerpt(&text, HISTORY_CHARS).into_owned(),
            timestamp: None,
            channel_id: channel_id.clone(),
            user_id: Some(self.skill.name.to_string()),
        };
        let messages = texts.into_iter().map(message).collect();
        let setup = self.core.setup().await?;
        blocking(move || {
            history::add(&self.core.world.history, &setup.vault, &Owner::Agent(self.agent.clone()), messages)
        })
        .await
    }

    /// A record that says which run it is of.
    pub(crate) fn record(&self, event: Event) -> AuditRecord {
        self.skill.record(event, self.id, &self.agent)
    }

    pub(crate) fn outcome(&self, finished: Finished, ledger: Ledger) -> Outcome {
        let Ledger { mut usage, denials, log, replies, calls, .. } = ledger;
        (usage.fuel, usage.memory_bytes) = (finished.fuel, finished.memory_bytes);
        let result = finished.result.map_err(|failure| blame(failure, &denials));

        // Masking comes before cutting, which could leave half a secret.
        let mask = |text: &mut String| self.config.mask(text);
        let log = log.finish(&self.limits, mask);
        let mut outcome =
            Outcome { result, messages: replies.messages, files: replies.files, denials, log, usage, calls };
        outcome.files.iter_mut().for_each(|file| self.config.mask_file(file));
        outcome
            .messages
            .iter_mut()
            .chain(outcome.denials.iter_mut().flat_map(|denial| [&mut denial.message, &mut denial.hint]))
            .for_each(mask);
        match &mut outcome.result {
            Ok(output) => {
                mask(output);
                outcome.usage.output_chars = output.chars().count() as u64;
                outcome.usage.truncated = cut(output, self.limits.size(Limit::OutputChars));
            }
            Err(error) => {
                for text in [&mut error.message, &mut error.hint] {
                    mask(text);
                    *text = excerpt(text, MAX_ERROR_CHARS).into_owned();
                }
            }
        }
        outcome
    }
}

/// A guest may blame its input or its config. It may pass on a refusal that it really got, which is
/// then given in the host's own words: a forged hint could be a command for someone to paste.
pub(crate) fn blame(failure: Failure, denials: &[Denial]) -> Error {
    let (claimed, message, hint) = match failure {
        Failure::Stopped(error) => return error,
        Failure::Returned { code, message, hint } => (code, message, hint),
    };
    let refusals = || denials.iter().rev().filter(|denial| denial.code.to_string() == claimed);
    if let Some(denial) = refusals().find(|denial| denial.message == message).or_else(|| refusals().next()) {
        return Error::new(denial.code, &denial.message, &denial.hint);
    }
    let (code, usual_hint) = match claimed.as_str() {
        "invalid_input" => (Code::InvalidInput, "Correct the input and call the skill again."),
        "invalid_config" => (Code::InvalidConfig, "An admin can change it with `skillbox config`."),
        _ => (Code::SkillFailed, "The skill itself reported this. Other input may work."),
    };
    Error::new(code, message, hint.unwrap_or_else(|| usual_hint.to_owned()))
}

/// A turn lapses with the connection to a database. What the run has done outside cannot be done again.
pub(crate) fn turn_lapsed() -> Error {
    let message = "the skill ran, but its memory was not stored: another call changed that while this node was cut off from the database";
    Error::new(Code::Storage, message, "Check what it did before calling it again.")
}
