//! What each agent sees of the registry, kept until that changes, and searched.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use skillbox_capabilities::Ranking;
use skillbox_model::{AgentName, Error, Result, name_key};

use crate::{Core, SkillSummary};

const MAX_AGENTS: usize = 32;

#[derive(Default)]
pub(crate) struct Listings(Mutex<HashMap<AgentName, Arc<Listing>>>);

pub(crate) struct Listing {
    generation: u64,
    /// By sequence, and then by name.
    skills: Vec<Arc<SkillSummary>>,
    ranking: OnceLock<Result<Ranking>>,
}

impl Core {
    /// Blocks.
    pub(crate) fn listing(&self, agent: &AgentName) -> Result<Arc<Listing>> {
        let hint = self.store.generation_hint();
        if let Some(listing) = self.listings.0.lock().get(agent).filter(|listing| Some(listing.generation) == hint) {
            return Ok(listing.clone());
        }
        // Read first, so that a change in between makes the listing look old and never new.
        let generation = self.registry.generation()?;
        let entries = self.registry.for_agent(agent).list()?;
        let skills = entries.iter().map(|entry| Arc::new(SkillSummary::of(entry, Some(agent)))).collect();
        let listing = Arc::new(Listing { generation, skills, ranking: OnceLock::new() });
        let mut listings = self.listings.0.lock();
        if listings.len() >= MAX_AGENTS {
            listings.clear();
        }
        listings.insert(agent.clone(), listing.clone());
        Ok(listing)
    }
}

impl Listing {
    /// All in their order, or for a query the best first. A skill's own name always finds it first. Blocks.
    pub(crate) fn search(&self, query: &str) -> Result<Vec<Arc<SkillSummary>>> {
        if query.trim().is_empty() {
            return Ok(self.skills.clone());
        }
        // The instructions are not searched: a hit would tell of them before consent.
        let texts = |skill: &Arc<SkillSummary>| {
            let text = [
                &skill.label,
                &skill.description,
                skill.use_when.as_deref().unwrap_or_default(),
                &skill.tags.join(" "),
            ];
            (skill.name.clone(), text.join(" "))
        };
        let ranking = self.ranking.get_or_init(|| Ranking::new(self.skills.iter().map(texts)));
        let mut places = ranking.as_ref().map_err(Error::clone)?.search(query)?;
        let name = name_key(&query.split_whitespace().collect::<Vec<_>>().join("_"));
        places.sort_by_key(|place| {
            self.skills[*place].name.len() != name.len() || name_key(&self.skills[*place].name) != name
        });
        Ok(places.into_iter().map(|place| self.skills[place].clone()).collect())
    }
}
