//! Firing schedules as they come due. Any number of processes may do this on one home.

mod actions;
mod firing;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use skillbox_capabilities::{blocking, schedules};
use skillbox_model::{AgentName, Error, Result};
use skillbox_store::Lock;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{Core, Runtime};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// A claimed firing is lost if its server dies, so no more are claimed than can start at once.
const MAX_FIRINGS: usize = 32;
const MAX_FIRINGS_PER_AGENT: usize = 8;

/// What the scheduler takes the time from.
pub type Clock = Arc<dyn Fn() -> Timestamp + Send + Sync>;

pub struct Scheduler {
    core: Arc<Core>,
    clock: Clock,
    _announced: Lock,
}

impl Runtime {
    /// From now until it is dropped, `schedule_task` does not warn that nothing fires schedules.
    pub fn scheduler(&self, clock: Clock) -> Result<Scheduler> {
        Ok(Scheduler { core: self.0.clone(), clock, _announced: self.0.store.announce_scheduler()? })
    }
}

impl Scheduler {
    /// Claims no more once `stop` is cancelled, and returns when its firings have ended, which `cancel` hastens.
    /// `report` gets the failures of the store, after each of which it goes on.
    pub async fn run(self, stop: CancellationToken, cancel: CancellationToken, report: impl Fn(&Error)) {
        let (mut firings, busy) = (JoinSet::new(), Arc::<Mutex<HashMap<AgentName, usize>>>::default());
        while !stop.is_cancelled() {
            let (core, now, mut counts) = (self.core.clone(), (self.clock)(), busy.lock().clone());
            let mut room = MAX_FIRINGS.saturating_sub(firings.len());
            let has_room = move |agent: &AgentName| {
                let count = counts.entry(agent.clone()).or_default();
                (room > 0 && *count < MAX_FIRINGS_PER_AGENT).then(|| (room, *count) = (room - 1, *count + 1)).is_some()
            };
            let claimed = blocking(move || schedules::claim(&core.store, now, has_room)).await;
            for schedule in claimed.inspect_err(&report).unwrap_or_default() {
                let (core, clock, cancel, busy) =
                    (self.core.clone(), self.clock.clone(), cancel.child_token(), busy.clone());
                *busy.lock().entry(schedule.agent.clone()).or_default() += 1;
                firings.spawn(async move {
                    let agent = schedule.agent.clone();
                    let fired = firing::fire(core, schedule, clock, cancel).await;
                    busy.lock().entry(agent).and_modify(|count| *count -= 1);
                    fired
                });
            }
            let first = tokio::select! {
                Some(ended) = firings.join_next() => Some(ended),
                _ = tokio::time::timeout(LOOK_INTERVAL, stop.cancelled()) => None,
            };
            for ended in first.into_iter().chain(std::iter::from_fn(|| firings.try_join_next())) {
                ended.map_err(Error::internal).flatten().unwrap_or_else(|error| report(&error));
            }
        }
        firings.join_all().await.iter().filter_map(|fired| fired.as_ref().err()).for_each(report);
    }
}
