//! One firing. It is a run with no guest: what it does passes the gate, as the skill that wrote the schedule.

use std::sync::Arc;
use std::time::{Duration, Instant};

use skillbox_capabilities::corpus::Owner;
use skillbox_capabilities::history::{self, Message};
use skillbox_capabilities::schedules::{self, Report, Schedule, Writer};
use skillbox_capabilities::{Memory, Saved, blocking};
use skillbox_model::text::{cut, one_line};
use skillbox_model::{
    AuditRecord, CALLER, Call, Code, Definition, Digest, Error, Event, Kind, Limit, Outcome, Permission, Post, Result,
    Version,
};
use skillbox_registry::{Entry, Giving, Lookup};
use skillbox_sandbox::{Finished, Host};
use tokio_util::sync::CancellationToken;

use super::Clock;
use super::actions;
use crate::catalogue::{Catalogue, ReadyCode, ReadySkill};
use crate::gate::{Gate, RunMemory};
use crate::pipeline::authorise;
use crate::run::Run;
use crate::running::next_run_id;
use crate::{Core, Invoker};

/// Eight of Discord's messages, and within the default size of one.
const MAX_REPORT_CHARS: usize = 15_000;
const LONGEST_OUTAGE: Duration = Duration::from_hours(1);

pub(super) async fn fire(core: Arc<Core>, schedule: Schedule, clock: Clock, cancel: CancellationToken) -> Result<()> {
    let (began, id, agent) = (Instant::now(), next_run_id(), schedule.agent.clone());
    let mut record =
        AuditRecord { run: Some(format!("{id:016x}")), agent: Some(agent.clone()), ..AuditRecord::now(Event::Firing) };
    let (store, schedule) = (core.store.clone(), Arc::new(schedule));
    let claimed = schedule.clone();
    let left = blocking(move || schedules::undelivered(&store, &claimed));
    let (mut outcome, undelivered) = match tokio::try_join!(author_of(&core, &schedule), left) {
        Err(error) => (error.into(), None),
        Ok((skill, left)) => {
            if skill.id.is_some() {
                record = skill.record(Event::Firing, id, &agent);
            }
            let run = Run {
                core: core.clone(),
                id,
                began: record.time,
                agent,
                by: if skill.id.is_some() { Invoker::Model } else { Invoker::Program },
                config: skill.config.clone().unwrap_or_default(),
                limits: skill.limits,
                skill,
                channel: None,
                cancel: cancel.clone(),
                script: None,
                branch: None,
                recorder: None,
            };
            Box::pin(act_and_deliver(Arc::new(run), &schedule, left, &clock)).await
        }
    };
    record.detail = Some(format!("schedule {}", schedule.id));
    let recorded = core.conclude(record, began, &mut outcome);
    let ending = Arc::new((schedule, outcome.result.err(), undelivered, clock));
    // After an outage, this is all that is left of its report and its retries.
    loop {
        let (core, ending) = (core.clone(), ending.clone());
        let finish = move || {
            let (schedule, error, undelivered, clock) = &*ending;
            schedules::finish(&core.store, schedule, error.as_ref(), undelivered.as_ref(), clock())
        };
        let finished = blocking(finish).await;
        if finished.is_ok()
            || began.elapsed() > LONGEST_OUTAGE
            || tokio::time::timeout(Duration::from_secs(1), cancel.cancelled()).await.is_ok()
        {
            return finished.and(recorded);
        }
    }
}

/// The skill whose authority the firing has, as the registry has it now.
async fn author_of(core: &Arc<Core>, schedule: &Schedule) -> Result<Arc<ReadySkill>> {
    let Some(Writer { id, owner, name, digest }) = schedule.writer.clone() else {
        // An admin's schedule gets a skill that holds just what the task needs.
        let json = r#"{"name": "schedule", "description": "An admin's schedule", "input_schema": {"type": "object"}}"#;
        let version = Version::new(Kind::Component, Digest::of(b""), Definition::parse(json, Kind::Component)?);
        let mut entry = Entry::unregistered(version, String::new(), core.shared_limits().await?);
        let permissions =
            schedule.task.needs()?.held.into_iter().chain([Permission::Schedule, Permission::Audit]).collect();
        entry.grant(&Giving { permissions, confirm_combination: true });
        let ready = ReadyCode::new(&entry, None)?;
        return Ok(Arc::new(ReadySkill::new(entry, None, ready)));
    };
    let problem = format!("`{name}`, which wrote the schedule, has been removed or is hidden from its agent");
    let missing = Error::new(Code::NotFound, problem, "Bring it back, or remove the schedule.");
    match Catalogue::resolve(core, &schedule.agent, &Lookup::Locked { owner, name, digest }, Instant::now()).await {
        Ok(skill) if skill.id == Some(id) => authorise(&skill, Invoker::Program).map(|()| skill),
        Err(error) if error.code != Code::NotFound => Err(error),
        _ => Err(missing),
    }
}

/// With `left`, it only delivers that. Also returns the rest of the report, if only its delivery failed.
async fn act_and_deliver(
    run: Arc<Run>,
    schedule: &Schedule,
    left: Option<Report>,
    clock: &Clock,
) -> (Outcome, Option<Report>) {
    let draft = Memory::new(run.skill.id.map(|_| run.core.store.clone()), run.memory_owner());
    // With effects from the start, it takes its memory's turn before any use, and so is never repeated.
    let gate = Gate::new(run.clone(), RunMemory { draft, turn: None, is_outdated: false, has_effects: true }, None);
    let (mut result, mut undelivered) = (check_authority(&run, &gate).await, None);
    if result.is_ok() {
        let (is_new, mut report) = (left.is_none(), left.unwrap_or_default());
        if is_new {
            result = in_time(&run, actions::act(&run, &gate, schedule, &mut report)).await;
        }
        if let Err(error) = &result {
            // The channel hears of a failure once no retry is left.
            let is_last = schedule.retry_after_failing_at(clock()).is_none();
            let failed = format!("The schedule \"{}\" failed: {}", one_line(&schedule.task.description), error.message);
            report = if is_last {
                Report { text: format!("{failed}\n{}", report.text), ..report }
            } else {
                Report::default()
            };
        }
        run.config.mask(&mut report.text);
        cut(&mut report.text, MAX_REPORT_CHARS);
        report.text.truncate(report.text.trim_end().len());
        let delivered = in_time(&run, deliver(&run, &gate, &schedule.task.channel_id, &mut report)).await;
        undelivered = (result.is_ok() && delivered.is_err()).then_some(report);
        result = result.and(delivered);
    }
    let (ledger, RunMemory { draft, turn: _turn, .. }) = gate.close();
    if draft.needs_commit() {
        result = result.and(
            draft
                .commit(run.limits)
                .await
                .and_then(|saved| if saved == Saved::Yes { Ok(()) } else { Err(crate::run::turn_lapsed()) }),
        );
    }
    let result = result.map(|()| String::new()).map_err(skillbox_sandbox::Failure::Stopped);
    (run.outcome(Finished { result, fuel: 0, memory_bytes: 0 }, ledger), undelivered)
}

async fn check_authority(run: &Run, gate: &Gate) -> Result<()> {
    if gate.permissions_as_of(run.core.store.generation_hint()).await?.covers(&Permission::Schedule) {
        return Ok(());
    }
    Err(gate.refuse("schedule.fire", Permission::Schedule).await)
}

async fn in_time(run: &Run, work: impl Future<Output = Result<()>>) -> Result<()> {
    let ended = tokio::time::timeout(run.limits.time(Limit::Timeout), run.cancel.run_until_cancelled(work)).await;
    ended.map_err(|_| run.limits.exceeded(Limit::Timeout, "the firing ran past"))?.ok_or_else(Error::cancelled)?
}

/// Takes out of the report each part that the channel has accepted.
async fn deliver(run: &Arc<Run>, gate: &Gate, channel: &str, Report { text, files }: &mut Report) -> Result<()> {
    if channel != CALLER || (text.is_empty() && files.is_empty()) {
        let post = |post| gate.call(Call::Post { channel: Some(channel.to_owned()), post });
        if !text.is_empty() {
            post(Post::Message(text.clone())).await?;
            text.clear();
        }
        while let Some(file) = files.first() {
            post(Post::File(file.clone())).await?;
            files.remove(0);
        }
        return Ok(());
    }
    let (run, vault) = (run.clone(), run.core.setup().await?);
    let contents = files.iter().map(|file| format!("[{}] {}", file.filename, file.caption));
    let message = |content| Message {
        role: "schedule".to_owned(),
        content,
        timestamp: None,
        channel_id: CALLER.to_owned(),
        user_id: Some(run.skill.name.to_string()),
    };
    let messages = (!text.is_empty()).then(|| text.clone()).into_iter().chain(contents).map(message).collect();
    blocking(move || history::add(&run.core.world.history, &vault.vault, &Owner::Agent(run.agent.clone()), messages))
        .await
}
