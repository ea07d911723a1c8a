//! Running a version against a recording. Its host holds nothing but the recording, so it can have no effect.

use std::collections::{BTreeMap, HashMap};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use skillbox_capabilities::config;
use skillbox_model::text::cut;
use skillbox_model::{Call, Code, Config, Error, Limit, Reply, Result};
use skillbox_sandbox::{Host, Job, Senses, Stream};

use crate::catalogue::ReadySkill;
use crate::gate::Ledger;
use crate::recording::{Made, Tape, Wording};
use crate::run::blame;
use crate::{Core, input};

/// Twice what a run may make by default.
const MAX_CALLS: usize = 20_000;
/// As many as can be under way at once.
const MAX_TURNS: usize = 64;

/// What a version did with a recording.
pub(crate) struct Played {
    /// As [`Wording::ending`].
    pub(crate) ending: String,
    pub(crate) calls: Vec<Made>,
    /// The first call to which the recording has no answer. What followed it says little.
    pub(crate) unanswered: Option<Made>,
    pub(crate) skills_called: Vec<String>,
}

struct Player {
    tape: Arc<Tape>,
    wording: Wording,
    config: Arc<Config>,
    /// The places of the answers to each call, by its text.
    answers: HashMap<String, Vec<usize>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: Vec<Made>,
    unanswered: Option<Made>,
    skills_called: Vec<String>,
    /// How often each has been answered, by the place of its first answer.
    times: HashMap<usize, usize>,
    delivered: usize,
    /// What this run has remembered or forgotten.
    written: BTreeMap<String, Option<String>>,
    ledger: Ledger,
}

impl Core {
    pub(crate) async fn play(
        self: &Arc<Self>,
        skill: &Arc<ReadySkill>,
        tape: &Arc<Tape>,
        checks_input: bool,
    ) -> Result<Played> {
        let (config, limits) = (skill.config.clone()?, &skill.limits);
        let wording = Wording::new(&self.setup().await?.services, &config, &Config::default())?;
        let mut answers = HashMap::<_, Vec<_>>::new();
        let mut by_call: Vec<_> = tape.answers.iter().enumerate().map(|(place, answer)| (answer.call, place)).collect();
        by_call.sort_unstable();
        for (call, place) in by_call {
            answers.entry(tape.calls[call].text.clone()).or_default().push(place);
        }
        let player = Arc::new(Player { tape: tape.clone(), wording, config, answers, state: Mutex::default() });

        let input = if checks_input {
            input::validate(skill, Arc::new(tape.input.clone())).await
        } else {
            Ok(tape.input.to_string())
        };
        let result = match input {
            Err(unfit) => Err(unfit),
            Ok(input) => {
                let (program, senses) = (skill.program(self).await?, Senses::new(tape.impressions.clone()));
                let job = Job {
                    input: &input,
                    host: player.clone(),
                    limits,
                    deadline: Instant::now() + limits.time(Limit::Timeout),
                    fuel_spent: 0,
                    script: None,
                    budget: None,
                    calling_level: None,
                    senses: Some(&senses),
                };
                let finished = self.sandbox()?.execute(program, job, std::future::pending()).await;
                finished.result.map_err(|failure| blame(failure, &player.state.lock().ledger.denials))
            }
        };
        let mut ending = player.wording.ending(&result);
        cut(&mut ending, tape.output_limit);
        let State { calls, unanswered, skills_called, .. } = std::mem::take(&mut *player.state.lock());
        Ok(Played { ending, calls, unanswered, skills_called })
    }
}

impl Player {
    /// With how many turns the answer is held back, so that calls which overlap end in the recorded order.
    fn answer(&self, call: Call) -> (Result<Reply>, usize) {
        let (made, state) = (self.wording.of(&call), &mut *self.state.lock());
        if state.calls.len() >= MAX_CALLS {
            return (Err(Error::new(Code::QuotaExceeded, "it has made too many calls", "Make fewer.")), 0);
        }
        state.calls.push(made.clone());
        let recorded = self.answers.get(&made.text).and_then(|places| {
            let times = state.times.entry(places[0]).or_default();
            *times += 1;
            // Looking at the same thing again finds it as it last was.
            places.get(*times - 1).or(places.last().filter(|_| !made.is_effect)).copied()
        });
        let mut reply = recorded.map(|place| self.tape.answers[place].reply());
        match call {
            Call::Remember { key, value } if reply.get_or_insert(Ok(Reply::Done)).is_ok() => {
                state.written.insert(key, Some(value));
            }
            Call::Forget { key } => drop(state.written.insert(key, None)),
            Call::Recall { key } if state.written.contains_key(&key) => {
                reply = Some(Ok(Reply::OptionalText(state.written[&key].clone())));
            }
            Call::Post { .. } => drop(reply.get_or_insert(Ok(Reply::Done))),
            Call::InvokeSkill { name, .. } => state.skills_called.push(name),
            _ => {}
        }
        let reply = reply.unwrap_or_else(|| {
            state.unanswered.get_or_insert(made);
            Err(Error::new(
                Code::Unavailable,
                "the recording has no answer to that call",
                "A replay makes no real call.",
            ))
        });
        reply.as_ref().err().inspect(|error| _ = state.ledger.note("replay", error, None));
        let awaited = recorded.filter(|place| self.tape.answers[*place].was_awaited);
        (reply, awaited.map_or(0, |place| 1 + place.saturating_sub(state.delivered).min(MAX_TURNS)))
    }
}

impl Host for Player {
    fn call(&self, call: Call) -> Pin<Box<dyn Future<Output = Result<Reply>> + Send + '_>> {
        Box::pin(async move {
            let (reply, turns) = match call {
                Call::Log { .. } => return Ok(Reply::Done),
                Call::GetConfig { key } => return Ok(Reply::OptionalText(config::get(&self.config, &key))),
                Call::GetAllConfig => return config::get_all(&self.config).map(Reply::Text),
                other => self.answer(other),
            };
            for _ in 0..turns {
                tokio::task::yield_now().await;
            }
            self.state.lock().delivered += 1;
            reply
        })
    }

    fn print(&self, _: Stream, _: &[u8]) {}
}
