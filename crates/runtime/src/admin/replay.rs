//! Checking a version against the runs that were recorded.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;
use skillbox_capabilities::blocking;
use skillbox_model::{AgentName, AuditRecord, Code, Digest, Error, Event, Kind, Result, name_key};
use skillbox_registry::Effect;

use super::history::unified_diff;
use crate::catalogue::{ReadyCode, ReadySkill};
use crate::recording::{Made, Recording, Tape};
use crate::replay::Played;
use crate::{Admin, SkillStatus};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Same,
    Different,
    Inconclusive,
}

/// How a version did with one recorded run.
#[derive(Debug, Clone, Serialize)]
pub struct Replayed {
    /// As in the audit log.
    pub run: String,
    pub time: Timestamp,
    pub agent: AgentName,
    pub recorded_version: String,
    pub input: Option<Value>,
    pub verdict: Verdict,
    /// Why it is inconclusive, or why its output cannot be compared.
    pub reason: Option<String>,
    /// Unified diffs from the recorded run, where there is a difference.
    pub output_diff: Option<String>,
    pub effects_diff: Option<String>,
}

impl Admin {
    /// Keeps that many of the skill's latest runs from now on. With 0 it stops, and keeps those that there are.
    pub fn record(&self, name: &str, runs: u32) -> Result<(SkillStatus, Effect)> {
        self.audited(Event::Record, Some(format!("{runs} runs")), self.registry.set_recorded_runs(name, runs)?)
    }

    pub fn count_recordings(&self, name: &str) -> Result<usize> {
        self.registry.count_recordings(&self.registry.get(name)?.0.skill)
    }

    pub fn clear_recordings(&self, name: &str) -> Result<()> {
        let (entry, _) = self.registry.get(name)?;
        self.registry.clear_recordings(&entry.skill)?;
        self.audited(Event::Record, Some("cleared".to_owned()), (entry, Effect::Changed)).map(drop)
    }

    /// Runs the version in `NAME[@VERSION]` against each recording, oldest first. Nothing is sent, run or stored.
    pub async fn replay(&self, name: &str) -> Result<Vec<Replayed>> {
        let tried = self.ready(name.to_owned()).await?;
        let (core, skill, address) = (self.core.clone(), tried.clone(), &tried.address);
        let recordings: Vec<Recording> = blocking(move || core.registry.recordings(&skill.entry.skill)).await?;
        if recordings.is_empty() || tried.entry.version.kind == Kind::Instructions {
            let hint = format!("Turn recording on with `skillbox record {address}`, and let the skill be used.");
            return Err(Error::new(Code::NotFound, format!("no run of `{address}` has been recorded"), hint));
        }
        let (mut originals, mut all) = (HashMap::<Digest, _>::from([(tried.code.version, tried.clone())]), Vec::new());
        for Recording { run, time, agent, version, tape } in recordings {
            let mut replayed = Replayed {
                run,
                time,
                agent,
                recorded_version: tried.entry.skill.spelling_of(version),
                input: tape.as_ref().map(|tape| tape.input.clone()),
                verdict: Verdict::Inconclusive,
                reason: Some("the run was too large to record, or held a secret too short to mask".to_owned()),
                output_diff: None,
                effects_diff: None,
            };
            if let Some(tape) = tape {
                let original = match originals.entry(version) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(place) => place.insert(self.ready(format!("{address}@{version}")).await?),
                };
                self.judge(&mut replayed, &Arc::new(tape), &tried, original).await?;
            }
            all.push(replayed);
        }
        let (skill, skill_id, digest) = (Some(address.clone()), tried.id, Some(tried.code.version));
        let detail = Some(format!(
            "{} of {} the same",
            all.iter().filter(|one| one.verdict == Verdict::Same).count(),
            all.len()
        ));
        self.core.store.audit.append(&AuditRecord {
            skill,
            skill_id,
            digest,
            detail,
            ..AuditRecord::now(Event::Replay)
        })?;
        Ok(all)
    }

    async fn ready(&self, name: String) -> Result<Arc<ReadySkill>> {
        let registry = self.registry.clone();
        let (entry, _) = blocking(move || registry.get(&name)).await?;
        let code = ReadyCode::new(&entry, None)?;
        Ok(Arc::new(ReadySkill::new(entry, None, code)))
    }

    async fn judge(
        &self,
        replayed: &mut Replayed,
        tape: &Arc<Tape>,
        tried: &Arc<ReadySkill>,
        original: &Arc<ReadySkill>,
    ) -> Result<()> {
        // Masking its secrets can make an input unfit.
        let checks_input = original.code.input.problems(&tape.input).is_empty();
        let played = self.core.play(tried, tape, checks_input).await?;
        let first_line = |made: &Made| made.text.lines().next().unwrap_or_default().to_owned();
        let unanswered =
            played.unanswered.as_ref().map(|made| format!("the recording has no answer to: {}", first_line(made)));
        let relocked = played.skills_called.iter().find(|name| lock_of(tried, name) != lock_of(original, name));
        replayed.effects_diff = diff(&effects(&tape.calls), &effects(&played.calls));
        replayed.output_diff = diff(&tape.ending, &played.ending);

        (replayed.verdict, replayed.reason) = if played
            .unanswered
            .as_ref()
            .is_some_and(|made| !made.is_effect && !has_strayed_before(made, tape, &played))
        {
            (Verdict::Inconclusive, unanswered)
        } else if is_same(tape, &played) {
            let reason =
                relocked.map(|name| format!("it calls another version of `{name}`, which needs a replay of its own"));
            (if reason.is_some() { Verdict::Inconclusive } else { Verdict::Same }, reason)
        } else if self.core.play(original, tape, checks_input).await.is_ok_and(|again| is_same(tape, &again)) {
            (Verdict::Different, unanswered)
        } else {
            let reason =
                "the recorded version does not repeat it either: config has changed, or it turns on timing or a secret";
            (Verdict::Inconclusive, Some(reason.to_owned()))
        };
        Ok(())
    }
}

fn lock_of(skill: &ReadySkill, name: &str) -> Option<Digest> {
    skill.entry.version.locks.iter().find(|lock| lock.requirement.name.key() == name_key(name)).map(|lock| lock.digest)
}

/// What a version did before its first unanswered call is certain.
fn has_strayed_before(unanswered: &Made, tape: &Tape, played: &Played) -> bool {
    let mut recorded = tape.calls.iter().filter(|made| made.is_effect);
    played
        .calls
        .iter()
        .take_while(|made| *made != unanswered)
        .filter(|made| made.is_effect)
        .any(|made| recorded.next() != Some(made))
}

fn is_same(tape: &Tape, played: &Played) -> bool {
    tape.ending == played.ending && effects(&tape.calls) == effects(&played.calls)
}

fn effects(calls: &[Made]) -> String {
    calls.iter().filter(|made| made.is_effect).map(|made| made.text.as_str()).collect::<Vec<_>>().join("\n")
}

fn diff(recorded: &str, replayed: &str) -> Option<String> {
    let ended = |text: &str| if text.is_empty() { String::new() } else { format!("{text}\n") };
    (recorded != replayed).then(|| unified_diff(&ended(recorded), &ended(replayed)))
}
