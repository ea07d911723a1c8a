//! The pipeline's run step: a guest behind a gate, its memory committed, its text made fit to leave.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use skillbox_capabilities::{Memory, MemoryOwner, Saved};
use skillbox_model::text::{excerpt, truncate};
use skillbox_model::{AgentName, Code, Config, Denial, Error, Limit, Limits, Outcome, Result};
use skillbox_sandbox::{Failure, Finished, Job, Program};
use tokio::sync::RwLock;
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

use crate::Core;
use crate::gate::{Gate, Ledger};

const MAX_ERROR_CHARS: usize = 4000;

pub(crate) struct Run<'a> {
    pub(crate) core: &'a Core,
    pub(crate) skill_id: Option<u64>,
    pub(crate) agent: &'a AgentName,
    pub(crate) program: &'a Program,
    pub(crate) config: Arc<Config>,
    pub(crate) limits: Limits,
    pub(crate) cancel: &'a CancellationToken,
}

impl Run<'_> {
    /// Runs the guest, and again if another run changed the memory that it read. That is safe
    /// because nothing that a guest does leaves the runtime before its memory is committed.
    pub(crate) async fn execute(&self, input: &str) -> Result<Outcome> {
        let deadline = Instant::now() + self.limits.time(Limit::Timeout);
        let (outcome, memory) = self.attempt(input, deadline).await?;
        if !memory.needs_commit() {
            return Ok(outcome);
        }
        // Boxed, so that the future of a run that stores nothing stays small.
        Box::pin(self.commit(input, deadline, outcome, memory)).await
    }

    async fn commit(&self, input: &str, deadline: Instant, mut outcome: Outcome, memory: Memory) -> Result<Outcome> {
        // The turn only keeps a second attempt from losing again, so it is never waited for past
        // the deadline. The commit itself is what keeps memory right.
        let turn = self.core.turns.of(self.owner());
        let shared = timeout_at(deadline.into(), turn.read()).await;
        let mut saved = memory.commit(self.limits).await?;
        drop(shared);

        let mut sole = None;
        while saved == Saved::Outdated {
            if sole.is_none() && !self.cancel.is_cancelled() {
                sole = timeout_at(deadline.into(), turn.write()).await.ok();
            }
            if self.cancel.is_cancelled() {
                return Err(Error::cancelled());
            }
            if Instant::now() >= deadline {
                return Err(self
                    .limits
                    .exceeded(Limit::Timeout, "other calls changed the skill's memory, and it ran past"));
            }
            let memory;
            (outcome, memory) = self.attempt(input, deadline).await?;
            saved = memory.commit(self.limits).await?;
        }
        Ok(outcome)
    }

    async fn attempt(&self, input: &str, deadline: Instant) -> Result<(Outcome, Memory)> {
        let memory = Memory::new(self.skill_id.map(|_| self.core.store.clone()), self.owner());
        let gate = Arc::new(Gate::new(self.limits, self.config.clone(), memory));
        let job = Job { input, host: gate.clone(), limits: &self.limits, deadline };
        let finished = self.core.sandbox()?.execute(self.program, job, self.cancel.cancelled()).await;
        let (ledger, memory) = Arc::into_inner(gate).expect("the instance is gone, and with it its host").close();
        Ok((self.outcome(finished, ledger), memory))
    }

    fn owner(&self) -> MemoryOwner {
        MemoryOwner::new(self.skill_id.unwrap_or_default(), self.agent)
    }

    fn outcome(&self, finished: Finished, ledger: Ledger) -> Outcome {
        let Ledger { mut usage, denials, log, replies } = ledger;
        usage.fuel = finished.fuel;
        usage.memory_bytes = finished.memory_bytes;
        let result = finished.result.map_err(|failure| blame(failure, &denials));
        let mut outcome =
            Outcome { result, messages: replies.messages, files: replies.files, denials, log: log.finish(), usage };

        // Masking comes before cutting, which could leave half a secret.
        for file in &mut outcome.files {
            self.config.mask(&mut file.caption);
            self.config.mask_file(&mut file.data);
        }
        outcome.messages.iter_mut().chain([&mut outcome.log]).for_each(|text| self.config.mask(text));
        match &mut outcome.result {
            Ok(output) => {
                self.config.mask(output);
                outcome.usage.output_chars = output.chars().count() as u64;
                let limit = self.limits.size(Limit::OutputChars);
                outcome.usage.truncated = truncate(output, limit);
                if outcome.usage.truncated {
                    *output = format!("{output}\n... [truncated at {limit} chars]");
                }
            }
            Err(error) => {
                for text in [&mut error.message, &mut error.hint] {
                    self.config.mask(text);
                    *text = excerpt(text, MAX_ERROR_CHARS).into_owned();
                }
            }
        }
        outcome
    }
}

/// A guest may blame its input, or pass on a refusal that it really got. It cannot pose as the host.
fn blame(failure: Failure, denials: &[Denial]) -> Error {
    let (claimed, message, hint) = match failure {
        Failure::Stopped(error) => return error,
        Failure::Returned { code, message, hint } => (code, message, hint),
    };
    let mut honest = denials.iter().map(|denial| denial.code).chain([Code::InvalidInput]);
    let code = honest.find(|code| code.to_string() == claimed).unwrap_or(Code::SkillFailed);
    let usual_hint = match code {
        Code::InvalidInput => "Correct the input and call the skill again.",
        _ => "The skill itself reported this. Other input may work.",
    };
    Error::new(code, message, hint.unwrap_or_else(|| usual_hint.to_owned()))
}

/// A lock for each memory that runs of this process are committing to.
#[derive(Default)]
pub(crate) struct Turns(Mutex<HashMap<MemoryOwner, Weak<RwLock<()>>>>);

impl Turns {
    fn of(&self, owner: MemoryOwner) -> Arc<RwLock<()>> {
        let mut turns = self.0.lock();
        turns.get(&owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turn = Arc::default();
            turns.retain(|_, turn| turn.strong_count() > 0);
            turns.insert(owner, Arc::downgrade(&turn));
            turn
        })
    }
}
