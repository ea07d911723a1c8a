//! How much each agent, and all together, may ask of a server. Nothing queues: what does not fit is refused at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use parking_lot::Mutex;
use skillbox_model::{AgentName, Limit, Limits};

use super::reply::Refusal;

/// They are counted apart, so that idle clients do not use up an agent's calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lane {
    Calls,
    Streams,
}

#[derive(Default)]
pub(super) struct Traffic(Mutex<Loads>);

#[derive(Default)]
struct Loads {
    all: [usize; 2],
    agents: HashMap<AgentName, Load>,
}

struct Load {
    places: [usize; 2],
    /// When the requests so far would have been made, had they kept to the rate. It may be a second ahead.
    paid_until: Instant,
}

/// A request that is under way, until this is dropped.
pub(super) struct Place {
    traffic: Arc<Traffic>,
    agent: AgentName,
    lane: Lane,
    count: usize,
}

impl Traffic {
    pub(super) fn admit(self: &Arc<Self>, agent: &AgentName, lane: Lane, limits: &Limits) -> Result<Place, Refusal> {
        self.pace(agent, limits, Instant::now())?;
        let mut place = Place { traffic: self.clone(), agent: agent.clone(), lane, count: 0 };
        place.grow(limits).map(|()| place)
    }

    fn pace(&self, agent: &AgentName, limits: &Limits, now: Instant) -> Result<(), Refusal> {
        let (mut loads, second) = (self.0.lock(), Duration::from_secs(1));
        let load = loads.agents.entry(agent.clone()).or_insert(Load { places: [0; 2], paid_until: now });
        let cost = second.checked_div(u32::try_from(limits.get(Limit::AgentRate)).unwrap_or(u32::MAX));
        let paid_until = cost.map(|cost| load.paid_until.max(now) + cost).filter(|until| *until <= now + second);
        load.paid_until = paid_until.ok_or_else(|| limits.exceeded(Limit::AgentRate, "this agent has reached"))?;
        Ok(())
    }

    pub(super) fn under_way(&self) -> usize {
        self.0.lock().all[Lane::Calls as usize]
    }
}

impl Place {
    /// A request counts once more for each MiB of its body, which bounds the memory that one agent can take.
    pub(super) fn hold_bytes(&mut self, bytes: usize, limits: &Limits) -> Result<(), Refusal> {
        (self.count..=bytes >> 20).try_for_each(|_| self.grow(limits))
    }

    fn grow(&mut self, limits: &Limits) -> Result<(), Refusal> {
        let (Loads { all, agents }, lane) = (&mut *self.traffic.0.lock(), self.lane as usize);
        let Some(Load { places, .. }) = agents.get_mut(&self.agent) else { return Ok(()) };
        // However large it is, a request has room when it is the only one.
        let is_full = |taken: usize, limit| taken >= limits.size(limit) && (self.count == 0 || taken > self.count);
        if is_full(places[lane], Limit::AgentRequests) {
            return Err(limits.exceeded(Limit::AgentRequests, "this agent has reached").into());
        }
        if is_full(all[lane], Limit::ServerRequests) {
            let error = limits.exceeded(Limit::ServerRequests, "the server has reached");
            return Err(Refusal::with(StatusCode::SERVICE_UNAVAILABLE, error));
        }
        (places[lane], all[lane], self.count) = (places[lane] + 1, all[lane] + 1, self.count + 1);
        Ok(())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let (mut loads, lane) = (self.traffic.0.lock(), self.lane as usize);
        loads.all[lane] -= self.count;
        if let Some(load) = loads.agents.get_mut(&self.agent) {
            load.places[lane] -= self.count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agent(name: &str) -> AgentName {
        name.parse().unwrap()
    }

    #[test]
    fn an_agent_gets_a_seconds_worth_at_once_and_then_its_rate() {
        let (traffic, limits, start) =
            (Traffic::default(), Limits::default().with(Limit::AgentRate, 10), Instant::now());
        let admitted = |name, millis| {
            (0..20)
                .filter(|_| traffic.pace(&agent(name), &limits, start + Duration::from_millis(millis)).is_ok())
                .count()
        };
        assert_eq!([admitted("a", 0), admitted("b", 0), admitted("a", 300), admitted("a", 60_000)], [10, 10, 3, 10]);
    }

    #[test]
    fn places_are_counted_by_agent_lane_and_size_and_come_back() {
        let limits = Limits::default().with(Limit::AgentRequests, 2).with(Limit::ServerRequests, 3);
        let traffic = Arc::new(Traffic::default());
        let admit = |name, lane| traffic.admit(&agent(name), lane, &limits).map_err(|refusal| refusal.status.as_u16());
        let mut held = ["a", "a", "b"].map(|name| admit(name, Lane::Calls).unwrap());
        assert_eq!(["a", "b"].map(|name| admit(name, Lane::Calls).err()), [Some(429), Some(503)]);
        assert!(admit("a", Lane::Streams).is_ok() && held[0].hold_bytes(1 << 20, &limits).is_err());
        drop(held);
        let mut large = admit("a", Lane::Calls).unwrap();
        assert!(large.hold_bytes(9 << 20, &limits).is_ok() && traffic.under_way() == 10);
        drop(large);
        assert_eq!(traffic.under_way(), 0);
    }
}
