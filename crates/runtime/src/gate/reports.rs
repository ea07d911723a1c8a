//! The tools through which a skill looks at skillbox itself. It sees only its calling agent's part.

use std::cell::LazyCell;

use serde_json::{Value, json};
use skillbox_capabilities::{Guard, Reach, abandonable};
use skillbox_model::{AuditQuery, AuditRecord, Event, Result};

use super::Passage;
use crate::{AuditFilter, Invoker, Session};

const RECENT_TASKS: usize = 20;

impl Passage<'_> {
    pub(super) async fn list_skills(&self) -> Result<Vec<Value>> {
        let run = &self.gate.run;
        let skills = Session::new(run.core.clone(), run.agent.clone())
            .list("", Invoker::Model)
            .await?
            .read_all()
            .await?
            .into_iter();
        Ok(skills.map(|skill| json!({"name": skill.name, "description": skill.description, "version": skill.version, "enabled": skill.enabled})).collect())
    }

    /// Newest first.
    pub(super) async fn search_audit(&self, query: AuditQuery) -> Result<Vec<AuditRecord>> {
        let AuditQuery { skill, keywords, date, has_error, min_duration_ms, limit } = query;
        let keywords: Vec<_> = keywords.iter().map(|word| word.to_lowercase()).collect();
        let filter = AuditFilter { skill, only_failures: has_error == Some(true), ..AuditFilter::default() };
        self.own_records(filter, limit, move |record| {
            let text = LazyCell::new(|| json!(record).to_string().to_lowercase());
            date.as_ref().is_none_or(|date| record.time.to_string().starts_with(date))
                && has_error.is_none_or(|wanted| record.event == Event::Run && record.error.is_some() == wanted)
                && min_duration_ms.is_none_or(|least| record.usage.is_some_and(|usage| usage.wall_time_ms >= least))
                && keywords.iter().all(|word| text.contains(word))
        })
        .await
    }

    /// The runs under way in this process, then the latest to have ended in any.
    pub(super) async fn list_tasks(&self, id: Option<String>) -> Result<Vec<Value>> {
        let filter = AuditFilter { event: Some(Event::Run), run: id.clone(), ..AuditFilter::default() };
        let is_wanted = move |record: &AuditRecord| record.event == Event::Run && (id.is_none() || id == record.run);
        let task = |record: &AuditRecord, status: &str| {
            let duration = record.usage.map(|usage| usage.wall_time_ms);
            json!({"id": record.run, "skill": record.skill, "status": status, "started_at": record.time, "duration_ms": duration, "error": record.error})
        };
        let run = &self.gate.run;
        let mut tasks: Vec<_> = run
            .core
            .running
            .of(&run.agent)
            .iter()
            .filter(|record| is_wanted(record))
            .map(|record| task(record, "running"))
            .collect();
        let ended = self.own_records(filter, RECENT_TASKS, is_wanted).await?;
        tasks.extend(
            ended.iter().map(|record| task(record, if record.error.is_some() { "failed" } else { "completed" })),
        );
        Ok(tasks)
    }

    async fn own_records(
        &self,
        filter: AuditFilter,
        limit: usize,
        matches: impl Fn(&AuditRecord) -> bool + Send + 'static,
    ) -> Result<Vec<AuditRecord>> {
        let run = self.gate.run.clone();
        let found = abandonable(move |wanted| {
            run.core.store.audit.reader()?.latest(
                &AuditFilter { agent: Some(run.agent.clone()), ..filter },
                limit,
                matches,
                || wanted.still(),
            )
        })
        .await?;
        // Recorded afterwards, so that a search does not find itself.
        self.before(Reach::Looks, self.name.to_owned()).await?;
        Ok(found)
    }
}
