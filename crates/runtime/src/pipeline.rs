//! The one way that a skill is invoked: resolve, authorise, validate, run, record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, AuditRecord, Code, Denial, Error, Event, Limit, Outcome, Result};
use tokio_util::sync::CancellationToken;

use crate::catalogue::{Catalogue, ReadySkill};
use crate::gate::for_the_record;
use crate::run::Run;
use crate::running::next_run_id;
use crate::{Core, input};

/// What a caller asks of a skill.
#[derive(Debug, Clone)]
pub struct Request {
    pub input: Value,
    /// Replaces the skill's `timeout` limit. Do not let a model choose it.
    pub timeout: Option<Duration>,
    /// Ends the run with `cancelled`. Dropping the invocation's future does too.
    pub cancel: Option<CancellationToken>,
    /// A channel to post the skill's messages and files to, in place of returning them.
    pub channel: Option<String>,
}

impl Request {
    pub fn new(input: Value) -> Self {
        Self { input, timeout: None, cancel: None, channel: None }
    }
}

pub(crate) enum Target {
    Named(String),
    /// A file that an admin is trying out.
    Unregistered(Arc<ReadySkill>),
}

/// Runs the pipeline to its end even if the caller goes away, so that every run is recorded.
pub(crate) async fn invoke(core: &Arc<Core>, agent: AgentName, target: Target, mut request: Request) -> Outcome {
    let cancel = request.cancel.take().map_or_else(CancellationToken::new, |outer| outer.child_token());
    let on_drop = cancel.clone().drop_guard();
    let outcome = core.workers.run(Box::pin(pipeline(core.clone(), agent, target, request, cancel))).await;
    on_drop.disarm();
    outcome.unwrap_or_else(Outcome::from)
}

async fn pipeline(
    core: Arc<Core>,
    agent: AgentName,
    target: Target,
    request: Request,
    cancel: CancellationToken,
) -> Result<Outcome> {
    let (began, id) = (Instant::now(), next_run_id());
    let (skill, mut record) = resolve(&core, target, began, id, &agent).await;

    let steps = async {
        let skill = skill?;
        authorise(&skill)?;
        let input = input::validate(&skill, request.input).await?;
        let config = skill.config.clone()?;
        let program = tokio::select! {
            biased;
            program = skill.program(&core) => program?,
            () = cancel.cancelled() => return Err(Error::cancelled()),
        };
        let limits = request.timeout.map_or(skill.limits, |timeout| {
            skill.limits.with(Limit::Timeout, u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX))
        });
        let run = Run {
            core: core.clone(),
            id,
            began: record.time,
            skill: skill.clone(),
            agent,
            config,
            limits,
            channel: request.channel,
            cancel,
        };
        Arc::new(run).execute(program, &input).await
    };
    let mut outcome = steps.await.unwrap_or_else(Outcome::from);
    outcome.usage.wall_time_ms = (began.elapsed().as_secs_f64() * 1e6).round() / 1e3;

    record.error = outcome.result.as_ref().err().map(|error| error.code);
    record.usage = Some(outcome.usage);
    record.denials = outcome.denials.iter().map(fit_for_the_record).collect();
    core.store.audit.append(&record).map_err(|error| error.about("the call was made, but cannot be recorded"))?;
    Ok(outcome)
}

/// The skill, and the start of the call's audit record, which is made even for an unknown name.
async fn resolve(
    core: &Arc<Core>,
    target: Target,
    now: Instant,
    id: u64,
    agent: &AgentName,
) -> (Result<Arc<ReadySkill>>, AuditRecord) {
    let (skill, detail) = match target {
        Target::Unregistered(skill) => (skill, Some("run from a file".to_owned())),
        Target::Named(name) => match Catalogue::resolve(core, agent, &name, now).await {
            Ok(skill) => (skill, None),
            Err(error) => {
                let (skill, agent) = (Some(excerpt(&name, 70).into_owned()), Some(agent.clone()));
                return (Err(error), AuditRecord { skill, agent, ..AuditRecord::now(Event::Run) });
            }
        },
    };
    let record = AuditRecord { detail, ..skill.record(Event::Run, id, agent) };
    (Ok(skill), record)
}

fn fit_for_the_record(denial: &Denial) -> Denial {
    Denial { message: for_the_record(&denial.message), hint: String::new(), permission: None, ..denial.clone() }
}

fn authorise(skill: &ReadySkill) -> Result<()> {
    if skill.entry.skill.enabled {
        return Ok(());
    }
    let name = &skill.name;
    let mut hint = format!("An admin can turn it on with `skillbox enable {}`.", skill.address);
    if skill.entry.skill.owner.is_some() && !skill.entry.skill.disabled_by_admin {
        hint.push_str(" So can the agent that owns it, with `enable_skill`.");
    }
    Err(Error::new(Code::Disabled, format!("the skill `{name}` is disabled"), hint))
}
