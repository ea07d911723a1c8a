//! Every agent's schedules.

use serde_json::{Map, Value};
use skillbox_capabilities::Fault;
use skillbox_capabilities::schedules::{self, Schedules, Shown, Task, Work};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, CALLER, Code, Error, Event, Limits, Result};
use skillbox_registry::Effect;

use super::permissions::noting;
use crate::Admin;

impl Admin {
    /// Oldest first.
    pub fn schedules(&self) -> Result<Vec<Shown>> {
        schedules::all(&self.core.store)
    }

    /// It runs skills as that agent, and holds just the permissions that its own fields name.
    pub fn create_schedule(&self, agent: &AgentName, task: &Task) -> Result<Shown> {
        self.check_names(agent, task)?;
        let fields = schedules::object(&serde_json::json!(task).to_string())?;
        let shown = self.change_schedules(agent, |schedules| schedules.create(fields))?;
        self.note_schedule("create", &shown.id).map(|()| shown)
    }

    /// One that a skill wrote keeps that skill's permissions.
    pub fn update_schedule(&self, id: &str, changes: &Map<String, Value>) -> Result<Shown> {
        let (before, keys) =
            (self.schedule(id)?, changes.keys().map(|key| excerpt(key, 30)).collect::<Vec<_>>().join(" "));
        // Pausing must work even if the skill or the channel has gone.
        if changes.keys().any(|key| key != "paused") {
            self.check_names(&before.agent, &before.task.changed(changes)?)?;
        }
        let shown = self.change_schedules(&before.agent, |schedules| schedules.update(id, changes))?;
        self.note_schedule(&format!("change {keys} of"), id)?;
        shown.ok_or_else(|| unknown(id))
    }

    pub fn delete_schedule(&self, id: &str) -> Result<Shown> {
        let shown = self.schedule(id)?;
        self.change_schedules(&shown.agent, |schedules| Ok(schedules.delete(id)?))?;
        self.note_schedule("remove", id).map(|()| shown)
    }

    fn schedule(&self, id: &str) -> Result<Shown> {
        self.schedules()?.into_iter().find(|schedule| schedule.id == id).ok_or_else(|| unknown(id))
    }

    /// A slip would otherwise show only when the schedule first fires.
    fn check_names(&self, agent: &AgentName, task: &Task) -> Result<()> {
        for (_, work) in task.steps()? {
            if let Work::Skill { name, input } = work {
                let (entry, _) = self.registry.for_agent(agent).get(name.as_str())?;
                let problems = entry.version.definition.input_checker()?.problems(&input.into());
                if !problems.is_empty() {
                    let message = format!("the input does not fit `{name}`: {}", problems.join("; "));
                    return Err(Error::invalid_input(
                        message,
                        format!("`skillbox status {name}` shows what it takes."),
                    ));
                }
            }
        }
        let id = &task.channel_id;
        if id.is_empty() || id == CALLER {
            return Ok(());
        }
        skillbox_capabilities::channels::find(&self.registry.services()?.0, id).map(drop)
    }

    fn change_schedules<T>(&self, agent: &AgentName, change: impl FnOnce(Schedules) -> Result<T, Fault>) -> Result<T> {
        let limits = &Limits::shared(&self.registry.shared_limits()?);
        change(Schedules { store: &self.core.store, agent, by: None, limits }).map_err(|fault| match fault {
            Fault::Failed(error) => error,
            Fault::Needs(needed) => Error::internal(format!("an admin was refused `{needed}`")),
        })
    }

    fn note_schedule(&self, verb: &str, id: &str) -> Result<()> {
        self.core.record(&self.registry, noting(Event::Schedule, format!("{verb} {id}")), Effect::Changed)
    }
}

fn unknown(id: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no schedule `{}`", excerpt(id, 64)), "`skillbox schedule` lists them.")
}
