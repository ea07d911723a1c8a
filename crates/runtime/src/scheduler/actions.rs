//! What each kind of schedule does, and the report that it makes of that.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::ops::ControlFlow;

use jiff::SignedDuration;
use skillbox_capabilities::blocking;
use skillbox_capabilities::schedules::{Action, OnFailure, Report, Schedule, Work};
use skillbox_model::text::excerpt;
use skillbox_model::{Call, Code, Error, Event, Permission, PostedFile, Reply, Result};
use skillbox_sandbox::Host;

use crate::AuditFilter;
use crate::gate::Gate;
use crate::run::Run;

const MAX_STEP_CHARS: usize = 3000;
const HOST_REPORT: &str = "uptime; df -h; free -h 2>/dev/null; true";

/// What is in `report` when this fails is delivered with the failure.
pub(super) async fn act(run: &Run, gate: &Gate, schedule: &Schedule, report: &mut Report) -> Result<()> {
    let task = &schedule.task;
    match (task.action, &task.webhook_config) {
        (Action::Reminder, _) => report.text = task.message.clone().unwrap_or_default(),
        (Action::Digest, _) => report.text = format!("{}\n{}", task.description, digest(run, gate).await?),
        (Action::Webhook, Some(webhook)) => match gate.call(Call::Http(webhook.request())).await? {
            Reply::Http(response) if !webhook.expects(response.status) => {
                return Err(Error::new(
                    Code::Unreachable,
                    format!("the webhook answered {}", response.status),
                    "Check its address.",
                ));
            }
            _ => {}
        },
        (Action::Workflow, _) => {
            let mut last = String::new();
            report.text = format!("{}\n", task.description);
            for (number, (step, work)) in (1..).zip(task.steps()?) {
                let name = step.description.as_ref().unwrap_or(&step.tool_name);
                if !step.follows(&last) {
                    let _ = writeln!(report.text, "{number}. {name}: skipped");
                    continue;
                }
                let done = perform(gate, work, &mut report.files).await;
                last = done.clone().unwrap_or_else(|error| format!("Error: {}", error.message));
                if let (Err(error), OnFailure::Abort) = (done, step.on_failure) {
                    return Err(error.about(format!("step {number}, {name}")));
                }
                let _ = writeln!(report.text, "{number}. {name}:\n{}", excerpt(last.trim_end(), MAX_STEP_CHARS));
            }
        }
        _ => {
            for (_, work) in task.steps()? {
                report.text = perform(gate, work, &mut report.files).await?;
            }
            if task.action == Action::Check {
                report.text = format!("{}\n{}", task.description, report.text);
            }
        }
    }
    Ok(())
}

async fn perform(gate: &Gate, work: Work, files: &mut Vec<PostedFile>) -> Result<String> {
    match work {
        Work::Call(call) => Ok(match gate.call(call).await? {
            Reply::Text(text) => text,
            other => serde_json::json!(other).to_string(),
        }),
        Work::Skill { name, input } => {
            let outcome = gate.invoke_scheduled(&name, input.into()).await;
            files.extend(outcome.files);
            let refusals = outcome.denials.iter().map(ToString::to_string);
            let parts = [outcome.result?].into_iter().chain(outcome.messages).chain(refusals);
            Ok(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
        }
        Work::Command { hosts, command } => {
            let (mut text, mut has_failed) = (String::new(), false);
            // One host that is down does not keep the others from being asked.
            for alias in &hosts {
                let said = match gate.call(Call::RunOnHost { alias: alias.clone(), command: command.clone() }).await {
                    Ok(Reply::Command(ran)) if ran.exit_code == 0 => Ok(ran.stdout + &ran.stderr),
                    Ok(Reply::Command(ran)) => {
                        Err(format!("Command failed (exit {}):\n{}{}", ran.exit_code, ran.stdout, ran.stderr))
                    }
                    Err(error) if hosts.len() == 1 => return Err(error),
                    other => Err(other.err().map(|error| error.message).unwrap_or_default()),
                };
                has_failed |= said.is_err();
                let heading = if hosts.len() > 1 { format!("# {alias}\n") } else { String::new() };
                let _ = writeln!(text, "{heading}{}", said.unwrap_or_else(|failure| failure).trim_end());
            }
            if has_failed {
                Err(Error::new(Code::SkillFailed, text.trim_end(), "See the command's output."))
            } else {
                Ok(text)
            }
        }
    }
}

/// The state of each host on which it may run any command, and with `audit` the agent's runs of the last day.
async fn digest(run: &Run, gate: &Gate) -> Result<String> {
    let held = gate.permissions_as_of(run.core.store.generation_hint()).await?;
    let mut parts = Vec::new();
    for permission in &held.held {
        if let Permission::Shell { host, template: None } = permission {
            let work = Work::Command { hosts: vec![host.clone()], command: HOST_REPORT.to_owned() };
            parts.push(format!(
                "# {host}\n{}",
                perform(gate, work, &mut Vec::new()).await.unwrap_or_else(|error| error.message)
            ));
        }
    }
    if held.covers(&Permission::Audit) {
        parts.push(runs_of_the_day(run).await?);
    } else if parts.is_empty() {
        return Err(gate.refuse("schedule.fire", Permission::Audit).await);
    }
    Ok(parts.join("\n"))
}

async fn runs_of_the_day(run: &Run) -> Result<String> {
    let (core, agent, since) = (run.core.clone(), run.agent.clone(), run.began - SignedDuration::from_hours(24));
    blocking(move || {
        let mut counts = BTreeMap::<String, (u64, u64)>::new();
        let runs =
            AuditFilter { agent: Some(agent), since: Some(since), event: Some(Event::Run), ..AuditFilter::default() };
        core.store.audit.reader()?.records(&runs, |record| {
            if record.skill_id.is_some() {
                let (runs, failures) = counts.entry(record.skill.unwrap_or_default()).or_default();
                (*runs, *failures) = (*runs + 1, *failures + u64::from(record.error.is_some()));
            }
            ControlFlow::Continue(())
        })?;
        let lines =
            counts.iter().map(|(skill, (runs, failures))| format!("\n{skill}: {runs} in all, {failures} failed"));
        let lines = Some(lines.collect::<Vec<_>>().concat()).filter(|lines| !lines.is_empty());
        Ok(format!("# Runs of the last 24 hours{}", lines.as_deref().unwrap_or("\nNone")))
    })
    .await
}
