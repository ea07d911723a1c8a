//! Every agent's schedules.

use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillbox_model::{AgentName, Result};
use skillbox_runtime::{Role, Schedule, Task};

use super::{Caller, Operation, Route};

/// List the schedules, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSchedules {}

impl Operation for ListSchedules {
    const ROUTE: Route = Route::new(Method::GET, "/schedules", Role::Admin);
    type Output = Vec<Schedule>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(|admin| admin.schedules()).await
    }
}

/// Add a schedule. It holds just the permissions that its own fields need.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateSchedule {
    /// It runs skills as this agent.
    #[serde(default)]
    pub agent: AgentName,
    pub task: Task,
}

impl Operation for CreateSchedule {
    const ROUTE: Route = Route::new(Method::POST, "/schedules", Role::Admin);
    type Output = Schedule;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.create_schedule(&self.agent, &self.task)).await
    }
}

/// Change, pause or resume a schedule.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateSchedule {
    pub id: String,
    /// Any of a task's fields. A new `cron` or `run_at` replaces the other.
    pub changes: Map<String, Value>,
}

impl Operation for UpdateSchedule {
    const ROUTE: Route = Route::new(Method::PATCH, "/schedules/{id}", Role::Admin);
    type Output = Schedule;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.update_schedule(&self.id, &self.changes)).await
    }
}

/// Remove a schedule.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSchedule {
    pub id: String,
}

impl Operation for RemoveSchedule {
    const ROUTE: Route = Route::new(Method::DELETE, "/schedules/{id}", Role::Admin);
    type Output = Schedule;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.delete_schedule(&self.id)).await
    }
}

/// List the ids of the channels that a schedule can deliver to.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListChannels {}

impl Operation for ListChannels {
    const ROUTE: Route = Route::new(Method::GET, "/channels", Role::Admin);
    type Output = Vec<String>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(|admin| Ok(admin.services()?.channels.into_keys().collect())).await
    }
}
