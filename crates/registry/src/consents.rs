//! A user's consent to one use of a skill. It is bound to the agent, the version and the input, and is used up.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Digest, Error, Result};
use skillbox_store::{Snapshot, Table};

use crate::finding::without_version;
use crate::requests::{ID_DIGITS, not_waiting};
use crate::{Asked, Entry, Registry, Request, Skill};

/// A question lapses after this, as does a yes that has not been used, and the opening of a skill's files.
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// A model chooses its input, so it could otherwise fill the inbox.
const MAX_PER_AGENT: usize = 20;
const SHOWN_CHARS: usize = 4000;

#[derive(Serialize, Deserialize)]
struct Consent {
    key: String,
    request: Request,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Waiting,
    Given,
    /// All that is left of it is that the agent may read the skill's other files.
    Used,
}

impl Consent {
    fn holds_for(&self, skill: &Skill) -> bool {
        skill.is_current(self.request.digest, self.request.time)
            && Timestamp::now().duration_since(self.request.time) < LIFETIME
    }
}

impl Registry {
    /// Uses up the consent to `subject`, which says in full what is to be done. If there is none, returns the request
    /// for it, which is filed unless it is already waiting.
    pub fn use_consent(&self, entry: &Entry, agent: &AgentName, subject: &str) -> Result<Option<Request>> {
        let (skill, prefix) = (&entry.skill, format!("{}/{agent}/", entry.skill.id));
        let key = format!("{prefix}{}", Digest::of(format!("{} {subject}", skill.active).as_bytes()).hex());
        self.store.state.write(|transaction| {
            let stored = transaction.get::<Consent>(Table::Consents, &key)?.filter(|consent| consent.holds_for(skill));
            match stored {
                Some(Consent { request, state: State::Waiting, .. }) => return Ok(Some(request)),
                Some(Consent { request, state: State::Given, .. }) => {
                    transaction.delete(Table::Consents, &key)?;
                    let (key, request) =
                        (prefix + "used", Request { time: Timestamp::now(), subject: None, ..request });
                    return transaction
                        .put(Table::Consents, &key.clone(), &Consent { key, request, state: State::Used })
                        .map(|()| None);
                }
                _ => {}
            }
            let mut others: Vec<Consent> = transaction.values(Table::Consents, &prefix)?;
            others.sort_by_key(|other| std::cmp::Reverse((other.state != State::Waiting, other.request.time)));
            for (_, stale) in
                others.iter().enumerate().filter(|(place, other)| place + 1 >= MAX_PER_AGENT || !other.holds_for(skill))
            {
                transaction.delete(Table::Consents, &stale.key)?;
            }
            let request = request_for(skill, agent, &key, subject);
            transaction.put(
                Table::Consents,
                &key.clone(),
                &Consent { key, request: request.clone(), state: State::Waiting },
            )?;
            Ok(Some(request))
        })
    }

    /// Whether the agent has used a consent to this version lately.
    pub fn has_used_consent(&self, entry: &Entry, agent: &AgentName) -> Result<bool> {
        let key = format!("{}/{agent}/used", entry.skill.id);
        let used = self.store.state.read(|snapshot| snapshot.get::<Consent>(Table::Consents, &key))?;
        Ok(used.is_some_and(|consent| consent.request.digest == entry.skill.active && consent.holds_for(&entry.skill)))
    }

    /// The waiting request with this id, of the skill `name`.
    pub fn waiting_consent(&self, name: &str, id: &str) -> Result<(Request, Entry)> {
        let (entry, _) = self.get(without_version(name))?;
        Ok((self.store.state.read(|snapshot| self.own_waiting(snapshot, &entry.skill, id))?.request, entry))
    }

    pub fn answer_consent(&self, name: &str, id: &str, is_given: bool) -> Result<(Request, Entry)> {
        let (entry, _) = self.get(without_version(name))?;
        let request = self.store.state.write(|transaction| {
            let mut consent = self.own_waiting(transaction, &entry.skill, id)?;
            (consent.state, consent.request.time) = (State::Given, Timestamp::now());
            let json = is_given.then(|| serde_json::to_string(&consent)).transpose().map_err(Error::internal)?;
            transaction.set_text(Table::Consents, &consent.key, json.as_deref()).map(|()| consent.request)
        })?;
        Ok((request, entry))
    }

    /// An agent's view has only that agent's.
    fn own_waiting(&self, snapshot: &Snapshot, skill: &Skill, id: &str) -> Result<Consent> {
        let is_this = |one: &Consent| one.request.id == id && (self.agent.is_none() || self.agent == one.request.agent);
        open(snapshot, skill)?
            .into_iter()
            .find(is_this)
            .ok_or_else(|| Error { hint: "Make the call again, to get a new one.".to_owned(), ..not_waiting(id) })
    }
}

pub(crate) fn waiting(snapshot: &Snapshot, skill: &Skill) -> Result<Vec<Request>> {
    Ok(open(snapshot, skill)?
        .into_iter()
        .map(|consent| Request { skill: skill.address(), ..consent.request })
        .collect())
}

fn open(snapshot: &Snapshot, skill: &Skill) -> Result<Vec<Consent>> {
    let mut consents: Vec<Consent> = snapshot.values(Table::Consents, &format!("{}/", skill.id))?;
    consents.retain(|consent| consent.state == State::Waiting && consent.holds_for(skill));
    Ok(consents)
}

fn request_for(skill: &Skill, agent: &AgentName, key: &str, subject: &str) -> Request {
    let request = Request::new(Asked::Consent, skill, skill.active, BTreeSet::new());
    let hidden = subject.chars().count().saturating_sub(SHOWN_CHARS);
    let more = if hidden > 0 { format!(" ({hidden} more characters are not shown)") } else { String::new() };
    // The same question asked again has another id, so an old answer cannot be played back.
    let id = Digest::of(format!("{key} {}", request.time).as_bytes()).hex()[..ID_DIGITS].to_owned();
    Request {
        id,
        agent: Some(agent.clone()),
        subject: Some(format!("{}{more}", excerpt(subject, SHOWN_CHARS))),
        ..request
    }
}
