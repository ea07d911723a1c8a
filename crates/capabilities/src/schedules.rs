//! Tasks for later, each belonging to an agent. All of this blocks.

mod firing;
mod steps;
mod task;

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Digest, Limit, Limits, Permissions, Result, SkillName};
use skillbox_store::{Snapshot, Store, Table, Transaction};

pub use firing::{Report, claim, finish, undelivered};
pub use steps::{OnFailure, Step, Work};
pub use task::{Action, Task};

use crate::Fault;
use task::{MAX_BYTES, invalid};

const NO_SERVER: &str = "Schedules are stored, but only `skillbox serve` fires them, and none is running on this home.";

#[derive(Serialize, Deserialize)]
pub struct Schedule {
    pub id: String,
    pub agent: AgentName,
    pub task: Task,
    created_at: Timestamp,
    /// The version that last wrote it, whose permissions it has at each firing. An admin's has none.
    pub writer: Option<Writer>,
    due: Option<Timestamp>,
    is_retry: bool,
    /// The text of its last report, if the channel did not take all of that.
    undelivered: Option<String>,
    pub progress: Progress,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Writer {
    pub id: u64,
    pub owner: Option<AgentName>,
    pub name: SkillName,
    pub digest: Digest,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    #[schemars(with = "Option<String>")]
    pub last_run: Option<Timestamp>,
    pub last_result: Option<LastResult>,
    pub consecutive_failures: u32,
    pub retry_count: u8,
    pub last_error: Option<String>,
    #[schemars(with = "Option<String>")]
    pub last_error_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LastResult {
    /// It is under way, or its server died.
    Started,
    Ok,
    Failed,
}

/// A schedule as its readers get it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Schedule")]
pub struct Shown {
    pub id: String,
    pub agent: AgentName,
    /// The skill that wrote it, unless an admin did.
    pub skill: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    pub one_time: bool,
    pub next_run: Option<String>,
    #[serde(flatten)]
    pub task: Task,
    #[serde(flatten)]
    pub progress: Progress,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// For admins: the text of its last report, if the channel did not take it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undelivered: Option<String>,
}

/// One agent's schedules.
pub struct Schedules<'a> {
    pub store: &'a Store,
    pub agent: &'a AgentName,
    /// The run that asks, with what it holds. It does not see an admin's schedules. An admin is none.
    pub by: Option<(Writer, &'a Permissions)>,
    pub limits: &'a Limits,
}

impl Schedules<'_> {
    pub fn create_from_call(
        &self,
        description: &str,
        action: &str,
        channel_id: &str,
        options: &str,
    ) -> Result<Shown, Fault> {
        let named = [("description", description), ("action", action), ("channel_id", channel_id)];
        self.create(
            object(options)?.into_iter().chain(named.map(|(key, text)| (key.to_owned(), text.into()))).collect(),
        )
    }

    pub fn create(&self, fields: Map<String, Value>) -> Result<Shown, Fault> {
        let task = self.checked(Task::read(fields)?)?;
        let schedule = Schedule {
            id: format!("{:08x}", RandomState::new().hash_one(()) >> 32),
            agent: self.agent.clone(),
            due: Some(first_time(&task)?),
            task,
            created_at: Timestamp::now(),
            writer: self.by.as_ref().map(|(writer, _)| writer.clone()),
            is_retry: false,
            undelivered: None,
            progress: Progress::default(),
        };
        self.store.state.write(|transaction| {
            let existing = transaction.keys(Table::Schedules, &key_of(self.agent, ""))?;
            if existing.len() >= self.limits.size(Limit::Schedules) || existing.contains(&schedule.id) {
                return Err(self.limits.exceeded(Limit::Schedules, "this agent has reached"));
            }
            save(transaction, &schedule)
        })?;
        Ok(Shown { warning: warning(self.store)?, ..schedule.shown() })
    }

    pub fn list(&self) -> Result<Vec<Shown>> {
        let all = listed(self.store, &key_of(self.agent, ""))?;
        Ok(all.iter().filter(|schedule| self.by.is_none() || schedule.writer.is_some()).map(Schedule::shown).collect())
    }

    /// Once resumed, a cron leaves out the times that it missed while it was paused.
    pub fn update(&self, id: &str, changes: &Map<String, Value>) -> Result<Option<Shown>, Fault> {
        self.store.state.write(|transaction| {
            let Some(mut schedule) = self.find(transaction, id)? else { return Ok(Ok(None)) };
            let task = match self.checked(schedule.task.changed(changes)?) {
                Ok(task) => task,
                Err(fault) => return Ok(Err(fault)),
            };
            let is_moved = (schedule.task.paused && !task.paused) || schedule.task.cron_timezone != task.cron_timezone;
            if task::is_retimed_by(changes) || (is_moved && task.cron.is_some()) {
                (schedule.due, schedule.is_retry) = (Some(first_time(&task)?), false);
            }
            schedule.writer = self.by.as_ref().map(|(writer, _)| writer.clone()).or(schedule.writer);
            // What one skill's firing found must not go where another skill says.
            (schedule.task, schedule.undelivered) = (task, schedule.undelivered.filter(|_| self.by.is_none()));
            save(transaction, &schedule).map(|()| Ok(Some(schedule.shown())))
        })?
    }

    pub fn delete(&self, id: &str) -> Result<bool> {
        self.store.state.write(|transaction| {
            Ok(self.find(transaction, id)?.map(|schedule| remove(transaction, &schedule)).transpose()?.is_some())
        })
    }

    fn find(&self, snapshot: &Snapshot, id: &str) -> Result<Option<Schedule>> {
        let found = snapshot.get::<Schedule>(Table::Schedules, &key_of(self.agent, id))?;
        Ok(found.filter(|schedule| self.by.is_none() || schedule.writer.is_some()))
    }

    fn checked(&self, task: Task) -> Result<Task, Fault> {
        match &self.by {
            Some((_, held)) => task.check_against(held)?,
            None => drop(task.needs()?),
        }
        Ok(task)
    }
}

impl Task {
    /// What an admin gives a schedule by writing it: all that it is known to need, and nothing else.
    pub fn needs(&self) -> Result<Permissions> {
        let mut needs = Permissions::default();
        loop {
            match self.check_against(&needs) {
                Ok(()) => return Ok(needs),
                Err(Fault::Failed(error)) => return Err(error),
                Err(Fault::Needs(needed)) if needs.held.insert(needed.clone()) => {}
                Err(Fault::Needs(needed)) => return Err(invalid(&format!("`{needed}` cannot be given"))),
            }
        }
    }
}

impl Schedule {
    fn shown(&self) -> Shown {
        let address = |writer: &Writer| {
            writer.owner.iter().map(AgentName::as_str).chain([writer.name.as_str()]).collect::<Vec<_>>().join("/")
        };
        Shown {
            id: self.id.clone(),
            agent: self.agent.clone(),
            skill: self.writer.as_ref().map(address),
            created_at: self.created_at,
            one_time: self.task.run_at.is_some(),
            next_run: self.due.filter(|_| !self.task.paused).map(|due| self.task.local(due)),
            task: self.task.clone(),
            progress: self.progress.clone(),
            warning: None,
            undelivered: None,
        }
    }

    fn due_key(&self) -> Option<String> {
        self.due.filter(|_| !self.task.paused).map(|due| due_key(due, &key_of(&self.agent, &self.id)))
    }
}

/// Every agent's, oldest first.
pub fn all(store: &Store) -> Result<Vec<Shown>> {
    let warning = warning(store)?;
    Ok(listed(store, "")?
        .into_iter()
        .map(|schedule| Shown {
            warning: warning.clone(),
            undelivered: schedule.undelivered.clone(),
            ..schedule.shown()
        })
        .collect())
}

fn warning(store: &Store) -> Result<Option<String>> {
    Ok((!store.has_scheduler()?).then(|| NO_SERVER.to_owned()))
}

/// Deletes the schedules that these skills wrote.
pub fn purge<S: BuildHasher>(store: &Store, skill_ids: &HashSet<u64, S>) -> Result<()> {
    store.state.write(|state| {
        let is_theirs = |one: &&Schedule| one.writer.as_ref().is_some_and(|writer| skill_ids.contains(&writer.id));
        state.values(Table::Schedules, "")?.iter().filter(is_theirs).try_for_each(|schedule| remove(state, schedule))
    })
}

fn listed(store: &Store, prefix: &str) -> Result<Vec<Schedule>> {
    let mut all: Vec<Schedule> = store.state.read(|snapshot| snapshot.values(Table::Schedules, prefix))?;
    all.sort_by_key(|schedule| schedule.created_at);
    Ok(all)
}

fn first_time(task: &Task) -> Result<Timestamp> {
    task.next_after(Timestamp::now())?.ok_or_else(|| invalid("it would never run: no time to come fits it"))
}

fn key_of(agent: &AgentName, id: &str) -> String {
    format!("{agent}/{}", excerpt(id, 64))
}

fn due_key(time: Timestamp, key: &str) -> String {
    format!("{:016}/{key}", time.as_millisecond())
}

/// Keeps the index of due times in step.
fn save(transaction: &mut Transaction, schedule: &Schedule) -> Result<()> {
    let key = key_of(&schedule.agent, &schedule.id);
    let before = transaction.get::<Schedule>(Table::Schedules, &key)?;
    before.and_then(|before| before.due_key()).map(|due| transaction.delete(Table::DueSchedules, &due)).transpose()?;
    if schedule.undelivered.is_none() {
        transaction.delete(Table::UndeliveredFiles, &key)?;
    }
    schedule.due_key().map(|due| transaction.set_text(Table::DueSchedules, &due, Some(&key))).transpose()?;
    transaction.put(Table::Schedules, &key, schedule)
}

fn remove(transaction: &mut Transaction, schedule: &Schedule) -> Result<()> {
    schedule.due_key().map(|due| transaction.delete(Table::DueSchedules, &due)).transpose()?;
    let key = key_of(&schedule.agent, &schedule.id);
    [Table::Schedules, Table::UndeliveredFiles].into_iter().try_for_each(|table| transaction.delete(table, &key))
}

/// Reads the JSON that a guest gives for a schedule's fields.
pub fn object(json: &str) -> Result<Map<String, Value>> {
    skillbox_model::json::check_numbers(json.as_bytes()).map_err(|cause| invalid(&cause.to_string()))?;
    let parsed = Some(json)
        .filter(|json| json.len() <= 2 * MAX_BYTES)
        .and_then(|json| serde_json::from_str::<Option<_>>(json).ok());
    Ok(parsed.ok_or_else(|| invalid("its fields are not a JSON object of at most 64 KiB"))?.unwrap_or_default())
}

#[cfg(test)]
mod tests;
