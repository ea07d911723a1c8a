//! Claiming the schedules that are due, and noting how each firing ended.

use jiff::{SignedDuration, Timestamp};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Error, PostedFile, Result};
use skillbox_store::{Store, Table};

use super::{LastResult, Schedule, due_key, key_of, remove, save};

/// How far to look past the schedules of agents that have no room.
const MAX_LOOKED_AT: usize = 10_000;
const LONGEST_BACKOFF: u64 = 3600;

/// What a firing has to tell its channel.
#[derive(Default)]
pub struct Report {
    pub text: String,
    pub files: Vec<PostedFile>,
}

/// Takes the schedules that are due, as far as `has_room` agrees, and moves each to its next time after `now`. That is
/// committed before any is fired, so none fires twice, and the times that one has missed count as one.
pub fn claim(store: &Store, now: Timestamp, mut has_room: impl FnMut(&AgentName) -> bool) -> Result<Vec<Schedule>> {
    let end = due_key(now, "~");
    let due = store.state.read(|state| state.keys_before(Table::DueSchedules, &end, MAX_LOOKED_AT))?;
    let wanted: Vec<_> = due
        .iter()
        .filter(|key| key.split('/').nth(1).and_then(|agent| agent.parse().ok()).is_some_and(|agent| has_room(&agent)))
        .collect();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    store.state.write(|state| {
        let mut claimed = Vec::new();
        for key in wanted {
            // Another server may have been quicker.
            let Some(key) = state.get_text(Table::DueSchedules, key)? else { continue };
            let Some(mut schedule) = state.get::<Schedule>(Table::Schedules, &key)? else { continue };
            if !std::mem::take(&mut schedule.is_retry) {
                (schedule.progress.retry_count, schedule.undelivered) = (0, None);
            }
            (schedule.progress.last_run, schedule.progress.last_result) = (Some(now), Some(LastResult::Started));
            schedule.due = schedule.task.next_after(now).ok().flatten();
            save(state, &schedule)?;
            claimed.push(schedule);
        }
        Ok(claimed)
    })
}

/// What a claimed schedule has left to deliver, if this is a retry of only that.
pub fn undelivered(store: &Store, claimed: &Schedule) -> Result<Option<Report>> {
    let Some(text) = claimed.undelivered.clone() else { return Ok(None) };
    let files = store.state.read(|state| state.get(Table::UndeliveredFiles, &key_of(&claimed.agent, &claimed.id)))?;
    Ok(files.map(|files| Report { text, files }))
}

/// `fired` is as it was claimed. `undelivered` is the rest of its report, if only the delivery failed.
pub fn finish(
    store: &Store,
    fired: &Schedule,
    error: Option<&Error>,
    undelivered: Option<&Report>,
    now: Timestamp,
) -> Result<()> {
    store.state.write(|state| {
        let stored = state.get::<Schedule>(Table::Schedules, &key_of(&fired.agent, &fired.id))?;
        // A later firing has the last word.
        let Some(mut schedule) = stored.filter(|stored| stored.progress.last_run == fired.progress.last_run) else {
            return Ok(());
        };
        let progress = &mut schedule.progress;
        let Some(error) = error else {
            (progress.last_result, progress.consecutive_failures, progress.retry_count) = (Some(LastResult::Ok), 0, 0);
            schedule.undelivered = None;
            let is_over = schedule.task.run_at.is_some() && schedule.due.is_none();
            return if is_over { remove(state, &schedule) } else { save(state, &schedule) };
        };
        (progress.last_result, progress.last_error_at) = (Some(LastResult::Failed), Some(now));
        progress.last_error = Some(excerpt(&error.to_string(), 1000).into_owned());
        progress.consecutive_failures += 1;
        // If it has been rewritten meanwhile, this report is not the new writer's to send.
        let writer = |schedule: &Schedule| schedule.writer.as_ref().map(|writer| writer.id);
        if let Some(Report { text, files }) = undelivered.filter(|_| writer(&schedule) == writer(fired)) {
            schedule.undelivered = Some(text.clone());
            state.put(Table::UndeliveredFiles, &key_of(&fired.agent, &fired.id), files)?;
        }
        if let Some(retry) = schedule.retry_after_failing_at(now) {
            (schedule.due, schedule.is_retry) = (Some(retry), true);
            schedule.progress.retry_count += 1;
        }
        save(state, &schedule)
    })
}

impl Schedule {
    /// There is none if its retries are spent, or its next time comes first.
    pub fn retry_after_failing_at(&self, now: Timestamp) -> Option<Timestamp> {
        let tries = self.progress.retry_count;
        let seconds = (u64::from(self.task.retry_backoff_seconds.max(1)) << tries.min(12)).min(LONGEST_BACKOFF);
        let retry = now + SignedDuration::from_secs(seconds.cast_signed());
        (tries < self.task.max_retries && self.due.is_none_or(|due| retry < due)).then_some(retry)
    }
}
