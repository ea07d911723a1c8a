//! The one way that a skill is invoked: resolve, authorise, validate, run, record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, AuditRecord, Code, Error, Event, Limit, Outcome, Result};
use tokio_util::sync::CancellationToken;

use crate::catalogue::{Catalogue, ReadySkill};
use crate::run::Run;
use crate::{Core, input};

/// What a caller asks of a skill.
#[derive(Debug, Clone)]
pub struct Request {
    pub input: Value,
    /// Replaces the skill's `timeout` limit. Do not let a model choose it.
    pub timeout: Option<Duration>,
    /// Ends the run with `cancelled`. Dropping the invocation's future does too.
    pub cancel: Option<CancellationToken>,
}

impl Request {
    pub fn new(input: Value) -> Self {
        Self { input, timeout: None, cancel: None }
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
    let began = Instant::now();
    let mut record = AuditRecord::now(Event::Run);

    let steps = async {
        let skill = resolve(&core, target, began, &mut record).await?;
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
        Run { core: &core, skill_id: skill.id, agent: &agent, program, config, limits, cancel: &cancel }
            .execute(&input)
            .await
    };
    let mut outcome = steps.await.unwrap_or_else(Outcome::from);
    outcome.usage.wall_time_ms = (began.elapsed().as_secs_f64() * 1e6).round() / 1e3;

    record.agent = Some(agent);
    record.error = outcome.result.as_ref().err().map(|error| error.code);
    record.usage = Some(outcome.usage);
    record.denials.clone_from(&outcome.denials);
    core.store.audit.append(&record).map_err(|error| error.about("the call was made, but cannot be recorded"))?;
    Ok(outcome)
}

async fn resolve(core: &Arc<Core>, target: Target, now: Instant, record: &mut AuditRecord) -> Result<Arc<ReadySkill>> {
    let skill = match target {
        Target::Named(name) => {
            record.skill = Some(excerpt(&name, 70).into_owned());
            Catalogue::resolve(core, name, now).await?
        }
        Target::Unregistered(skill) => {
            record.detail = Some("run from a file".to_owned());
            skill
        }
    };
    record.skill = Some(skill.name.as_str().to_owned());
    record.skill_id = skill.id;
    record.digest = Some(skill.code.version);
    Ok(skill)
}

fn authorise(skill: &ReadySkill) -> Result<()> {
    if skill.enabled {
        return Ok(());
    }
    let name = &skill.name;
    let hint = format!("An admin can turn it on with `skillbox enable {name}`.");
    Err(Error::new(Code::Disabled, format!("the skill `{name}` is disabled"), hint))
}
