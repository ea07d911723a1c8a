//! One skill calling another, through the same pipeline as an agent's call.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use serde_json::Value;
use skillbox_capabilities::{Fault, Guard};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Limit, Outcome, Permission, Result, SkillName, name_key};
use skillbox_registry::Lookup;

use super::ledger::is_refusal;
use super::{Gate, Passage};
use crate::catalogue::{Catalogue, ReadySkill};
use crate::pipeline::{self, Target};
use crate::tree::Branch;
use crate::{Request, parse_input};

const SCHEDULED: &str = "schedule.fire";

impl Gate {
    /// Runs a skill for a schedule that this run's skill wrote, or that an admin did. It need not be a dependency.
    pub(crate) async fn invoke_scheduled(&self, name: &SkillName, input: Value) -> Outcome {
        let (run, lookup) = (&*self.run, Lookup::Name(name.to_string()));
        let check = async {
            let callee = Catalogue::resolve(&run.core, &run.agent, &lookup, Instant::now()).await?;
            if run.skill.id.is_none() || (run.skill.id == callee.id && run.skill.code.version == callee.code.version) {
                return Ok(());
            }
            let passage = Passage { gate: self, name: SCHEDULED, has_acted: false.into() };
            passage.check_may_call(&callee, Permission::Skill(name.key())).await
        };
        match check.await {
            Err(Fault::Needs(needed)) => self.refuse(SCHEDULED, needed).await.into(),
            Err(Fault::Failed(error)) => error.into(),
            Ok(()) => {
                let request = Request { by: run.by, cancel: Some(run.cancel.clone()), ..Request::new(input) };
                pipeline::invoke_boxed(run.core.clone(), run.agent.clone(), Target::Skill(lookup), request).await
            }
        }
    }
}

impl Passage<'_> {
    /// The inner error is the callee's, and no refusal by the host.
    pub(super) async fn invoke_skill(&self, name: String, input: String) -> Result<Result<String>, Fault> {
        let (run, key) = (&*self.gate.run, name_key(&name));
        let lock = run.skill.entry.version.locks.iter().find(|lock| lock.requirement.name.key() == key);
        let (Some(lock), Some(tree)) = (lock, self.gate.ledger.lock().tree.clone()) else {
            let message = format!("`{}` does not require a skill named `{}`", run.skill.name, excerpt(&name, 70));
            return Err(Error::new(Code::Denied, message, "List it under `requires_skills` in the definition.").into());
        };
        let (owner, name) = (run.skill.entry.skill.owner.clone(), lock.requirement.name.clone());
        let lookup = Lookup::Locked { owner, name, digest: lock.digest };
        let callee = match Catalogue::resolve(&run.core, &run.agent, &lookup, Instant::now()).await {
            // A skill that carries on without it must not hide that it is missing.
            Err(error) if error.code == Code::NotFound => return Err(Error { code: Code::Unavailable, ..error }.into()),
            callee => callee?,
        };
        if input.len() > callee.limits.size(Limit::InputSize) {
            return Err(callee.limits.exceeded(Limit::InputSize, "the input is larger than").into());
        }
        let request = Request { by: run.by, channel: run.channel.clone(), ..Request::new(parse_input(&input)?) };
        // It commits its own memory, so this run can no longer start again.
        self.gate.pass_the_point_of_no_return().await?;
        self.check_may_call(&callee, Permission::Skill(key)).await?;

        self.has_acted.store(true, Ordering::Relaxed);
        let target = Target::Dependency(lookup, Arc::new(tree.branch_from(run)));
        let outcome = pipeline::invoke_boxed(run.core.clone(), run.agent.clone(), target, request).await;
        self.adopt(&callee, outcome)
    }

    /// One that holds nothing, or only the allowance that covers the caller too, gives the caller nothing new.
    async fn check_may_call(&self, callee: &ReadySkill, needed: Permission) -> Result<(), Fault> {
        let (held, theirs) =
            (self.permissions().await?, callee.entry.given(callee.code.version, Some(&self.gate.run.agent)));
        let has_its_own =
            !callee.entry.revision().grant.permissions.is_empty() || !theirs.held.iter().all(|one| held.covers(one));
        if has_its_own && !held.covers(&needed) { Err(Fault::Needs(needed)) } else { Ok(()) }
    }

    /// Takes over what the callee sent, logged and was refused, and returns what the guest is told.
    fn adopt(&self, callee: &ReadySkill, outcome: Outcome) -> Result<Result<String>, Fault> {
        let Outcome { result, messages, files, denials, log, usage, .. } = outcome;
        let (run, mut ledger) = (&self.gate.run, self.gate.ledger.lock());
        ledger.replies.messages.extend(messages);
        ledger.replies.files.extend(files);
        log.lines().for_each(|line| _ = ledger.log.write(&format!("{}: {line}", callee.name), &run.limits));
        // A refused origin can be put to the user for the agent's allowance, which covers only its own work.
        let is_own_work = callee.entry.skill.is_work_of(callee.code.version, &run.agent);
        for mut denial in denials {
            denial.permission.take_if(|_| !is_own_work);
            ledger.keep(denial);
        }
        match result {
            Ok(_) if usage.truncated => {
                let what = format!("the output of `{}` is longer than", callee.name);
                Err(Branch::limits(&callee.limits).exceeded(Limit::OutputChars, what).into())
            }
            Ok(output) => Ok(Ok(output)),
            // It was turned away before it ran, so these are the host's own words.
            Err(error) if usage.fuel == 0 => Err(Error { consent: None, ..error }.into()),
            Err(error) => Ok(Err(match error.code {
                code if code != Code::InvalidConfig && is_refusal(code) => error,
                _ => error.about(format!("`{}`", callee.name)),
            })),
        }
    }
}
