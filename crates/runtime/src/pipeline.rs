//! The one way that a skill is invoked: resolve, authorise, validate, consent, run, record.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use skillbox_capabilities::blocking;
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, AuditRecord, Code, Denial, Error, Event, Invocable, Kind, Limit, Outcome, Result};
use skillbox_registry::Lookup;
use tokio_util::sync::CancellationToken;

use crate::catalogue::{Catalogue, ReadySkill};
use crate::gate::for_the_record;
use crate::recording::Recorder;
use crate::run::Run;
use crate::running::next_run_id;
use crate::tree::Branch;
use crate::{Core, Script, input, instructions, scripts};

/// What a caller asks of a skill.
#[derive(Debug, Clone)]
pub struct Request {
    pub input: Arc<Value>,
    pub by: Invoker,
    /// Replaces the skill's `timeout` limit. Do not let a model choose it.
    pub timeout: Option<Duration>,
    /// Ends the run with `cancelled`. Dropping the invocation's future does too.
    pub cancel: Option<CancellationToken>,
    /// A channel to post the skill's messages and files to, in place of returning them.
    pub channel: Option<String>,
}

/// Who chose the skill. A skill can be for a model alone, or for a user alone.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Invoker {
    #[default]
    Model,
    /// With a slash command.
    User,
    /// An admin, or a client that keeps those two apart itself.
    Program,
}

impl Invoker {
    pub fn may_invoke(self, invocable: Invocable) -> bool {
        match self {
            Self::Model => invocable.by_model,
            Self::User => invocable.by_user,
            Self::Program => true,
        }
    }
}

impl Request {
    /// One that a model made.
    pub fn new(input: impl Into<Arc<Value>>) -> Self {
        Self { input: input.into(), by: Invoker::Model, timeout: None, cancel: None, channel: None }
    }
}

pub(crate) enum Target {
    Skill(Lookup),
    /// One of that skill's scripts.
    Script(Lookup, Arc<Script>),
    /// A skill that another calls.
    Dependency(Lookup, Arc<Branch>),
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

/// As [`invoke`], for a run that is itself inside it.
pub(crate) fn invoke_boxed(
    core: Arc<Core>,
    agent: AgentName,
    target: Target,
    request: Request,
) -> Pin<Box<dyn Future<Output = Outcome> + Send>> {
    Box::pin(async move { invoke(&core, agent, target, request).await })
}

async fn pipeline(
    core: Arc<Core>,
    agent: AgentName,
    target: Target,
    request: Request,
    cancel: CancellationToken,
) -> Result<Outcome> {
    let (began, id) = (Instant::now(), next_run_id());
    let script = if let Target::Script(_, script) = &target { Some(script.clone()) } else { None };
    let branch = if let Target::Dependency(_, branch) = &target { Some(branch.clone()) } else { None };
    let (skill, record) = resolve(&core, target, began, id, &agent).await;

    let steps = async {
        let skill = skill?;
        // A model may run the scripts of a skill that only its user can invoke: the instructions tell it to.
        authorise(&skill, if script.is_some() { Invoker::Program } else { request.by })?;
        let limits = request.timeout.map_or(skill.limits, |timeout| {
            skill.limits.with(Limit::Timeout, u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX))
        });
        let mut run = Run {
            core: core.clone(),
            id,
            began: record.time,
            skill: skill.clone(),
            agent,
            by: request.by,
            config: skill.config.clone()?,
            limits: if branch.is_some() { Branch::limits(&limits) } else { limits },
            channel: request.channel,
            cancel,
            script: None,
            branch: branch.clone(),
            recorder: None,
        };
        // The rarer steps are boxed, so that a component's call does not carry room for them.
        if let Some(script) = script {
            return Box::pin(scripts::run(run, script)).await;
        }
        let input = input::validate(&skill, request.input.clone()).await?;
        if skill.entry.requires_approval() {
            Box::pin(consent(&core, &skill, &run.agent, subject_of(&request.input))).await?;
        }
        if skill.entry.version.kind == Kind::Instructions {
            return Box::pin(instructions::invoke(&core, &skill, &run.agent)).await;
        }
        let program = tokio::select! {
            biased;
            program = skill.program(&core) => program?,
            () = run.cancel.cancelled() => return Err(Error::cancelled()),
        };
        if skill.entry.skill.recorded_runs == 0 {
            return Arc::new(run).execute(program, &input).await;
        }
        run.recorder = Some(Box::pin(Recorder::new(&run, &request.input)).await?);
        Box::pin(Arc::new(run).execute_and_record(program, &input)).await
    };
    let mut outcome = steps.await.unwrap_or_else(Outcome::from);
    core.conclude(record, began, &mut outcome).map(|()| outcome)
}

impl Core {
    /// Completes a run's record, and appends it.
    pub(crate) fn conclude(&self, mut record: AuditRecord, began: Instant, outcome: &mut Outcome) -> Result<()> {
        outcome.usage.wall_time_ms = (began.elapsed().as_secs_f64() * 1e6).round() / 1e3;
        record.error = outcome.result.as_ref().err().map(|error| error.code);
        (record.usage, record.calls) = (Some(outcome.usage), std::mem::take(&mut outcome.calls));
        record.denials = outcome.denials.iter().map(fit_for_the_record).collect();
        self.store.audit.append(&record).map_err(|error| error.about("the call was made, but cannot be recorded"))?;
        if self.store.audit.has_grown() {
            // Nothing is lost if this fails: the next search does the work.
            let store = self.store.clone();
            let _ = std::thread::Builder::new().spawn(move || store.digest_audit_log());
        }
        self.observer.get().inspect(|observe| observe(&record, &outcome.log));
        Ok(())
    }
}

/// The skill, and the start of the call's audit record, which is made even for an unknown name.
async fn resolve(
    core: &Arc<Core>,
    target: Target,
    now: Instant,
    id: u64,
    agent: &AgentName,
) -> (Result<Arc<ReadySkill>>, AuditRecord) {
    let (lookup, detail) = match target {
        Target::Skill(lookup) => (lookup, None),
        Target::Dependency(lookup, branch) => (lookup, Some(branch.called_by.clone())),
        Target::Script(lookup, script) => (lookup, Some(format!("script {}", excerpt(&script.path, 200)))),
        Target::Unregistered(skill) => {
            let record =
                AuditRecord { detail: Some("run from a file".to_owned()), ..skill.record(Event::Run, id, agent) };
            return (Ok(skill), record);
        }
    };
    let skill = match Catalogue::resolve(core, agent, &lookup, now).await {
        Ok(skill) => skill,
        Err(error) => {
            let (skill, agent) = (Some(excerpt(lookup.name(), 70).into_owned()), Some(agent.clone()));
            return (Err(error), AuditRecord { skill, agent, detail, ..AuditRecord::now(Event::Run) });
        }
    };
    let record = AuditRecord { detail, ..skill.record(Event::Run, id, agent) };
    (Ok(skill), record)
}

fn fit_for_the_record(denial: &Denial) -> Denial {
    Denial { message: for_the_record(&denial.message), hint: String::new(), permission: None, ..denial.clone() }
}

/// What a consent to an invocation is for. The order of the input's keys does not matter.
pub(crate) fn subject_of(input: &Value) -> String {
    let mut input = input.clone();
    input.sort_all_objects();
    if input.as_object().is_some_and(serde_json::Map::is_empty) {
        "use it".to_owned()
    } else {
        format!("use it with {input}")
    }
}

/// Uses up the user's consent to `subject`, or files a request for it and fails with `approval_required`.
pub(crate) async fn consent(
    core: &Arc<Core>,
    skill: &Arc<ReadySkill>,
    agent: &AgentName,
    subject: String,
) -> Result<()> {
    // An admin who tries a file out is its user.
    if skill.id.is_none() {
        return Ok(());
    }
    let (core, skill, agent) = (core.clone(), skill.clone(), agent.clone());
    blocking(move || {
        let Some(request) = core.registry.use_consent(&skill.entry, &agent, &subject)? else { return Ok(()) };
        let message = format!("`{}` needs its user's approval each time that it is used", skill.name);
        let hint = format!("Ask the user to run `skillbox approve {}`, then make the same call again.", request.id);
        Err(Error { consent: Some(request.id.into()), ..Error::new(Code::ApprovalRequired, message, hint) })
    })
    .await
}

pub(crate) fn authorise(skill: &ReadySkill, by: Invoker) -> Result<()> {
    let name = &skill.name;
    if skill.entry.skill.enabled {
        let (who, hint) = match by {
            _ if by.may_invoke(skill.entry.version.definition.invocable) => return skill.admitted.clone(),
            Invoker::Model => ("a model", format!("The user can, with /{name}.")),
            _ => ("a slash command", "Ask for what you want, and the model can choose it.".to_owned()),
        };
        return Err(Error::new(Code::Denied, format!("{who} cannot invoke `{name}`"), hint));
    }
    let mut hint = format!("An admin can turn it on with `skillbox enable {}`.", skill.address);
    if skill.entry.skill.owner.is_some() && !skill.entry.skill.disabled_by_admin {
        hint.push_str(" So can the agent that owns it, with `enable_skill`.");
    }
    Err(Error::new(Code::Disabled, format!("the skill `{name}` is disabled"), hint))
}
