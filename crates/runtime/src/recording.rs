//! Recording a run for replay: its input, its calls with their answers, its clocks and its random numbers.

mod wording;

use std::collections::HashSet;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillbox_capabilities::blocking;
use skillbox_model::{
    AgentName, Call, Code, CommandOutput, Digest, Error, HttpResponse, Limit, Outcome, Reply, Result,
};
use skillbox_sandbox::{Impressions, Program, Senses};

pub(crate) use wording::{Made, Wording};

use crate::run::Run;

const MAX_BYTES: usize = 4 << 20;

/// It is stored, so its form is part of the data format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recording {
    pub(crate) run: String,
    pub(crate) time: Timestamp,
    pub(crate) agent: AgentName,
    pub(crate) version: Digest,
    /// There is none if it was too large to keep, or held a secret that could not be masked.
    pub(crate) tape: Option<Tape>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tape {
    pub(crate) input: Value,
    pub(crate) impressions: Impressions,
    /// In the order in which they were made.
    pub(crate) calls: Vec<Made>,
    /// In the order in which they came.
    pub(crate) answers: Vec<Answer>,
    /// As [`Wording::ending`].
    pub(crate) ending: String,
    /// In characters. It is higher for a run that another skill called.
    pub(crate) output_limit: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    /// Its call's place.
    pub(crate) call: usize,
    pub(crate) was_awaited: bool,
    reply: Result<Tagged>,
    /// A response's, in Base64.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    body: String,
}

#[derive(Serialize, Deserialize)]
struct Tagged(#[serde(with = "TaggedReply")] Reply);

/// A reply's own form is for the Python guest, and does not say which kind it is.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Reply", rename_all = "snake_case")]
enum TaggedReply {
    Done,
    Flag(bool),
    Count(u32),
    Text(String),
    OptionalText(Option<String>),
    Names(Vec<String>),
    Http(HttpResponse),
    Command(CommandOutput),
}

impl Answer {
    pub(crate) fn reply(&self) -> Result<Reply> {
        match self.reply.as_ref().map_err(Error::clone)?.0.clone() {
            Reply::Http(response) => {
                Ok(Reply::Http(HttpResponse { body: BASE64.decode(&self.body).map_err(Error::storage)?, ..response }))
            }
            other => Ok(other),
        }
    }
}

pub(crate) struct Recorder {
    wording: Wording,
    input: Value,
    attempt: Mutex<Attempt>,
}

struct Attempt {
    senses: Senses,
    calls: Vec<Made>,
    answers: Vec<Answer>,
    /// The keys of its memory that the run has changed. A replay knows what they hold, and must not mistake it for
    /// what they held before.
    written: HashSet<String>,
    /// Past the limit, nothing more is kept.
    bytes: usize,
}

impl Attempt {
    fn new() -> Self {
        Self {
            senses: Senses::new(Impressions::fresh()),
            calls: Vec::new(),
            answers: Vec::new(),
            written: HashSet::new(),
            bytes: 0,
        }
    }
}

impl Recorder {
    pub(crate) async fn new(run: &Run, input: &Value) -> Result<Box<Self>> {
        let mut input = input.clone();
        let given = wording::take_secrets(&mut input, run.skill.code.input.source());
        let wording = Wording::new(&run.core.setup().await?.services, &run.config, &given)?;
        wording.mask_json(&mut input);
        Ok(Box::new(Self { wording, input, attempt: Attempt::new().into() }))
    }

    /// Forgets any earlier attempt at the run.
    pub(crate) fn begin(&self) -> Senses {
        let attempt = &mut *self.attempt.lock();
        *attempt = Attempt::new();
        attempt.senses.clone()
    }

    pub(crate) async fn note<F: Future<Output = Result<Reply>>>(
        &self,
        call: Call,
        pass: impl FnOnce(Call) -> F,
    ) -> Result<Reply> {
        let Some(place) = self.keep_call(&call) else { return pass(call).await };
        let (mut passing, mut polls) = (pin!(pass(call)), 0);
        let answer = poll_fn(|context| {
            polls += 1;
            passing.as_mut().poll(context)
        })
        .await;

        let mut reply = self.wording.masked(answer.clone());
        let body = if let Ok(Reply::Http(response)) = &mut reply {
            BASE64.encode(std::mem::take(&mut response.body))
        } else {
            String::new()
        };
        let kept = Answer { call: place, was_awaited: polls > 1, reply: reply.map(Tagged), body };
        let attempt = &mut *self.attempt.lock();
        attempt.bytes += serde_json::to_vec(&kept).map_err(Error::internal)?.len();
        attempt.answers.extend((attempt.bytes <= MAX_BYTES).then_some(kept));
        answer
    }

    /// Returns its place, unless it is not kept.
    fn keep_call(&self, call: &Call) -> Option<usize> {
        let mut attempt = Some(self.attempt.lock()).filter(|attempt| attempt.bytes <= MAX_BYTES)?;
        match call {
            Call::Recall { key } if attempt.written.contains(key) => return None,
            Call::Remember { key, .. } | Call::Forget { key } => drop(attempt.written.insert(key.clone())),
            _ => {}
        }
        let made = self.wording.of(call);
        attempt.bytes += made.text.len();
        attempt.calls.push(made);
        Some(attempt.calls.len() - 1)
    }

    fn finish(&self, run: &Run, result: &Result<String>) -> Result<String> {
        let Attempt { senses, calls, answers, bytes, .. } =
            std::mem::replace(&mut *self.attempt.lock(), Attempt::new());
        let (input, ending) = (self.input.clone(), self.wording.ending(result));
        let output_limit = run.limits.size(Limit::OutputChars);
        let tape = Tape { input, impressions: senses.impressions(), calls, answers, ending, output_limit };
        let json = |tape| {
            let (time, agent, version) = (run.began, run.agent.clone(), run.skill.code.version);
            serde_json::to_string(&Recording { run: format!("{:016x}", run.id), time, agent, version, tape })
                .map_err(Error::internal)
        };
        let whole = json(Some(tape))?;
        if bytes.max(whole.len()) > MAX_BYTES || self.wording.has_let_one_through() { json(None) } else { Ok(whole) }
    }
}

impl Run {
    /// A run that was cut short by the clock or its caller could never be repeated, and is not kept.
    pub(crate) async fn execute_and_record(self: Arc<Self>, program: &Program, input: &str) -> Result<Outcome> {
        let mut outcome = self.execute(program, input).await?;
        let was_cut_short =
            outcome.result.as_ref().is_err_and(|error| matches!(error.code, Code::Timeout | Code::Cancelled));
        if let Some(recorder) = self.recorder.as_ref().filter(|_| !was_cut_short) {
            let json = recorder.finish(&self, &outcome.result)?;
            let kept =
                blocking(move || self.core.registry.keep_recording(&self.skill.entry.skill, self.id, &json)).await;
            // The call has had its effects, and its caller needs its result.
            outcome.log.extend(kept.err().map(|error| format!("the run could not be recorded: {}\n", error.message)));
        }
        Ok(outcome)
    }
}
