//! What waits for an admin: permissions that runs were refused, upgrades that lack some, agents' edits and skills, and consents.

use std::collections::BTreeSet;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Code, Digest, Error, Permission, Result, Version};
use skillbox_store::{Snapshot, Table};

use crate::{Entry, Giving, Registry, Skill, consents, entry, save};

/// A guest chooses what it asks for, so it could otherwise fill the inbox.
const MAX_WAITING_PER_SKILL: usize = 20;
pub(crate) const ID_DIGITS: usize = 28;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub id: String,
    pub asked: Asked,
    /// Its address.
    pub skill: String,
    /// The version that an approval is for.
    pub digest: Digest,
    /// Whose call was refused, or who wrote the candidate.
    pub agent: Option<AgentName>,
    pub permissions: BTreeSet<Permission>,
    /// What a consent is for, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[schemars(with = "String")]
    pub time: Timestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Asked {
    Grant,
    /// The skill is the agent's own.
    Allowance,
    Upgrade,
    /// An author has shipped a new skill.
    Publish,
    /// One use of a skill that requires its user's approval.
    Consent,
}

#[derive(Serialize, Deserialize)]
struct Filed {
    request: Request,
    /// A denied request is kept, so that the same refusal does not file it again.
    is_denied: bool,
}

impl Request {
    pub(crate) fn new(asked: Asked, skill: &Skill, digest: Digest, permissions: BTreeSet<Permission>) -> Self {
        // The id stands for exactly what is asked, so an approval cannot land on anything else. An agent
        // can choose all of that, so the id is too long for it to find two requests that share one.
        let what = format!("{asked:?} {} {digest} {permissions:?}", skill.id);
        let id = Digest::of(what.as_bytes()).hex()[..ID_DIGITS].to_owned();
        Self {
            id,
            asked,
            skill: skill.address(),
            digest,
            agent: None,
            permissions,
            subject: None,
            time: Timestamp::now(),
        }
    }

    /// What a refusal of `permission` asks for.
    pub fn after_refusal(entry: &Entry, digest: Digest, agent: &AgentName, permission: Permission) -> Self {
        let asked = if entry.skill.is_work_of(digest, agent) { Asked::Allowance } else { Asked::Grant };
        Self { agent: Some(agent.clone()), ..Self::new(asked, &entry.skill, digest, [permission].into()) }
    }

    fn is_for_a_version(&self) -> bool {
        matches!(self.asked, Asked::Upgrade | Asked::Publish)
    }

    fn is_open_in(&self, entry: &Entry) -> bool {
        let held = entry.permissions(self.digest, self.agent.as_ref());
        entry.skill.is_current(self.digest, self.time) && !self.permissions.iter().all(|asked| held.covers(asked))
    }
}

impl Registry {
    /// Files a request, unless the same one is already waiting or has been denied.
    pub fn file(&self, entry: &Entry, request: Request) -> Result<()> {
        let key = key(&entry.skill, &request.id);
        let same = self.store.state.read(|snapshot| snapshot.get::<Filed>(Table::Requests, &key))?;
        if same.is_some_and(|Filed { request, .. }| entry.skill.is_current(request.digest, request.time)) {
            return Ok(());
        }
        self.store.state.write(|transaction| {
            let mut waiting = 0;
            for Filed { request: other, is_denied } in filed(transaction, &entry.skill)? {
                if other.is_open_in(entry) {
                    waiting += usize::from(!is_denied);
                } else {
                    transaction.delete(Table::Requests, &self::key(&entry.skill, &other.id))?;
                }
            }
            if waiting < MAX_WAITING_PER_SKILL {
                transaction.put(Table::Requests, &key, &Filed { request, is_denied: false })?;
            }
            Ok(())
        })
    }

    /// What is waiting, oldest first. A request lapses when it is met, or its version is replaced.
    pub fn requests(&self) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        let keys = self
            .store
            .state
            .read(|state| Ok([state.keys(Table::Requests, "")?, state.keys(Table::Consents, "")?].concat()))?;
        let asking: BTreeSet<u64> = keys.iter().filter_map(|key| key.split('/').next()?.parse().ok()).collect();
        let (cards, _) = self.cards()?;
        let entries = self.entries(cards.iter().filter(|card| card.is_waiting || asking.contains(&card.id)))?;
        let entries: Vec<_> = entries.into_iter().flatten().collect();
        self.store.state.read(|snapshot| {
            for entry in &entries {
                let waiting = filed(snapshot, &entry.skill)?.into_iter().filter(|filed| !filed.is_denied);
                requests.extend(consents::waiting(snapshot, &entry.skill)?);
                // Publishing changes a skill's address.
                let waiting = waiting.map(|filed| Request { skill: entry.skill.address(), ..filed.request });
                requests.extend(waiting.filter(|request| request.is_open_in(entry)));
            }
            Ok(())
        })?;
        self.store.read_registry(|snapshot, _| {
            for entry in &entries {
                requests.extend(upgrade(snapshot, &entry.skill)?.map(|(request, _)| request));
                requests.extend(publication(entry));
            }
            Ok(())
        })?;
        requests.sort_by_key(|request| request.time);
        Ok(requests)
    }

    /// Whether an admin or the user has turned this request down.
    pub fn is_denied(&self, entry: &Entry, request: &Request) -> Result<bool> {
        let filed = self
            .store
            .state
            .read(|snapshot| snapshot.get::<Filed>(Table::Requests, &key(&entry.skill, &request.id)))?;
        Ok(filed.is_some_and(|filed| filed.is_denied))
    }

    /// `id` is a request's, or a candidate's whole digest.
    pub fn approve(&self, id: &str, confirm_combination: bool) -> Result<(Request, Entry)> {
        let request = self.waiting(id)?;
        if request.asked == Asked::Consent {
            return self.answer_consent(&request.skill, &request.id, true);
        }
        let giving = Giving { permissions: request.permissions.clone(), confirm_combination };
        if let (Asked::Allowance, Some(agent)) = (request.asked, &request.agent) {
            self.allow(agent, &giving)?;
            let (entry, _) = self.get(request.skill.as_str())?;
            return Ok((request, entry));
        }
        let (entry, _) = self.store.change_registry(|transaction, _| {
            let mut entry = entry(transaction, self.find(transaction, request.skill.as_str())?)?;
            if publication(&entry).is_some_and(|current| current.id == request.id) {
                entry.skill.give(transaction, request.digest, &giving)?;
                return self.open_to_all(transaction, entry.skill, None);
            }
            match upgrade(transaction, &entry.skill)? {
                Some((current, version)) if current.id == request.id => {
                    let writer = current.agent.map(|agent| format!("agent {agent}, approved by ")).unwrap_or_default();
                    entry.skill.offer(
                        transaction,
                        request.digest,
                        &version.definition,
                        &giving,
                        writer + &self.author(),
                    )?;
                }
                _ if request.asked == Asked::Grant && entry.skill.is_current(request.digest, request.time) => {
                    entry.skill.give(transaction, request.digest, &giving)?;
                }
                _ => return Err(not_waiting(id)),
            }
            save(transaction, entry.skill)
        })?;
        Ok((request, entry))
    }

    pub fn deny(&self, id: &str) -> Result<(Request, Entry)> {
        let request = self.waiting(id)?;
        if request.asked == Asked::Consent {
            return self.answer_consent(&request.skill, &request.id, false);
        }
        let (entry, _) = self.edit(request.skill.as_str(), |entry| {
            entry.skill.candidate.take_if(|candidate| request.asked == Asked::Upgrade && *candidate == request.digest);
            entry.skill.is_offered &= request.asked != Asked::Publish;
            Ok(())
        })?;
        if !request.is_for_a_version() {
            let denied = Filed { request: request.clone(), is_denied: true };
            self.store
                .state
                .write(|transaction| transaction.put(Table::Requests, &key(&entry.skill, &request.id), &denied))?;
        }
        Ok((request, entry))
    }

    fn waiting(&self, id: &str) -> Result<Request> {
        let is_candidate = |request: &Request| request.is_for_a_version() && request.digest.is_written_as(id);
        let mut found = self.requests()?.into_iter().filter(|request| request.id == id || is_candidate(request));
        match (found.next(), found.next()) {
            (Some(request), None) => Ok(request),
            (None, _) => Err(not_waiting(id)),
            _ => Err(Error::new(
                Code::Conflict,
                "several skills have that candidate",
                "Use an id from `skillbox requests`.",
            )),
        }
    }
}

fn upgrade(snapshot: &Snapshot, skill: &Skill) -> Result<Option<(Request, Version)>> {
    let Some(revision) = skill.candidate.and_then(|digest| skill.revision(digest)) else { return Ok(None) };
    Ok(snapshot.get::<Version>(Table::Versions, &revision.digest.hex())?.map(|version| {
        let wanted = skill.wanted_by(revision.digest, &version.definition);
        (
            Request {
                time: revision.added_at,
                agent: revision.author.clone(),
                ..Request::new(Asked::Upgrade, skill, revision.digest, wanted)
            },
            version,
        )
    }))
}

/// While an edit of the skill waits, that is decided first.
fn publication(entry: &Entry) -> Option<Request> {
    let Entry { skill, version, .. } = entry;
    (skill.is_offered && skill.candidate.is_none()).then(|| Request {
        time: entry.revision().added_at,
        agent: skill.owner.clone(),
        ..Request::new(Asked::Publish, skill, skill.active, skill.wanted_by(skill.active, &version.definition))
    })
}

fn filed(snapshot: &Snapshot, skill: &Skill) -> Result<Vec<Filed>> {
    snapshot.values(Table::Requests, &key(skill, ""))
}

fn key(skill: &Skill, id: &str) -> String {
    format!("{}/{id}", skill.id)
}

pub(crate) fn not_waiting(id: &str) -> Error {
    Error::new(
        Code::NotFound,
        format!("no request `{}` is waiting", excerpt(id, 80)),
        "`skillbox requests` lists those that are. A candidate that has been edited since needs a new `skillbox review`.",
    )
}
