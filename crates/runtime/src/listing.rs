//! What each agent sees of the registry, kept until that changes, and searched. A skill is read only when it is shown.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use skillbox_capabilities::{Ranking, blocking};
use skillbox_model::{AgentName, Result, name_key};
use skillbox_registry::{Card, Entry};

use crate::{Core, SkillSummary};

/// Of all agents' listings together. Each counts as a few hundred more, for its index.
const MAX_CARDS: usize = 400_000;
/// Up to this many skills, indexing them takes less time than storing an index does.
const MAX_INDEXED_IN_MEMORY: usize = 300;
const BATCH: usize = 32;

#[derive(Default)]
pub(crate) struct Listings(Mutex<HashMap<AgentName, Arc<Listing>>>);

struct Listing {
    agent: AgentName,
    generation: u64,
    /// By sequence, and then by name.
    cards: Vec<Card>,
    summaries: Vec<OnceLock<Arc<SkillSummary>>>,
    ranking: Mutex<Option<Arc<Ranking>>>,
}

/// Skills in their order, to narrow down and count before any is read.
pub struct Found {
    core: Arc<Core>,
    listing: Arc<Listing>,
    places: Vec<usize>,
}

impl Core {
    /// All in their order, or for a query the best first. A skill's own name always finds it first.
    pub(crate) async fn find(self: &Arc<Self>, agent: &AgentName, query: &str) -> Result<Found> {
        let hint = self.store.generation_hint();
        let known = self.listings.0.lock().get(agent).filter(|listing| Some(listing.generation) == hint).cloned();
        let (core, agent, query) = (self.clone(), agent.clone(), query.trim().to_owned());
        let is_quick = known.is_some() && query.is_empty();
        let find = move || {
            let listing = known.map_or_else(|| core.read_listing(agent), Ok)?;
            let places =
                if query.is_empty() { (0..listing.cards.len()).collect() } else { listing.search(&core, &query)? };
            Ok(Found { core, listing, places })
        };
        if is_quick { find() } else { blocking(find).await }
    }

    fn read_listing(&self, agent: AgentName) -> Result<Arc<Listing>> {
        let (cards, generation) = self.registry.for_agent(&agent).cards()?;
        let summaries = vec![OnceLock::new(); cards.len()];
        let listing =
            Arc::new(Listing { agent: agent.clone(), generation, cards, summaries, ranking: Mutex::default() });
        let mut listings = self.listings.0.lock();
        listings.insert(agent, listing.clone());
        // Any will do. Dropping the oldest would drop just the next, where agents ask in turn.
        let mut room = MAX_CARDS;
        listings.retain(|_, kept| {
            room.checked_sub(kept.cards.len() + MAX_INDEXED_IN_MEMORY).inspect(|left| room = *left).is_some()
        });
        Ok(listing)
    }
}

/// These block.
impl Listing {
    fn search(&self, core: &Core, query: &str) -> Result<Vec<usize>> {
        let mut places = self.ranking(core)?.search(query)?;
        let name = name_key(&query.split_whitespace().collect::<Vec<_>>().join("_"));
        places.sort_by_key(|place| {
            self.cards[*place].name.as_str().len() != name.len() || self.cards[*place].name.key() != name
        });
        Ok(places)
    }

    /// Each agent has its own, since the rarity of a word would tell of skills that it cannot see.
    fn ranking(&self, core: &Core) -> Result<Arc<Ranking>> {
        let mut slot = self.ranking.lock();
        if let Some(ranking) = &*slot {
            return Ok(ranking.clone());
        }
        let dir = core.store.indexes().join("skills").join(self.agent.as_str());
        let dir = (self.cards.len() > MAX_INDEXED_IN_MEMORY).then_some(dir.as_path());
        let _turn = dir.map(|_| core.store.locks.wait_for(&format!("index of {}'s skills", self.agent))).transpose()?;
        let texts = |places: &[usize]| {
            let text = |entry: Entry| (entry.card().text_key, entry.skill.name.to_string(), entry.searched_text());
            Ok(self.entries(core, places)?.into_iter().flatten().map(text).collect())
        };
        let keys: Vec<_> = self.cards.iter().map(|card| card.text_key).collect();
        Ok(slot.insert(Arc::new(Ranking::new(dir, &keys, texts)?)).clone())
    }

    fn entries(&self, core: &Core, places: &[usize]) -> Result<Vec<Option<Entry>>> {
        core.registry.for_agent(&self.agent).entries(places.iter().map(|place| &self.cards[*place]))
    }

    fn summarise(&self, core: &Core, places: &[usize]) -> Result<()> {
        for (place, entry) in places.iter().zip(self.entries(core, places)?) {
            let _ =
                entry.map(|entry| self.summaries[*place].set(Arc::new(SkillSummary::of(&entry, Some(&self.agent)))));
        }
        Ok(())
    }
}

impl Found {
    pub fn only(mut self, is_wanted: impl Fn(&Card) -> bool) -> Self {
        self.places.retain(|place| is_wanted(&self.listing.cards[*place]));
        self
    }

    /// The one of that name, if it is among them.
    pub async fn named(self, name: &str) -> Result<Option<Arc<SkillSummary>>> {
        let key = name_key(name);
        Ok(self.only(|card| card.name.as_str().len() == key.len() && card.name.key() == key).read(0, 1).await?.pop())
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.places.iter().map(|place| self.listing.cards[*place].name.as_str())
    }

    pub fn count(&self) -> usize {
        self.places.len()
    }

    /// At most `count`, from `start` on. One that has just been removed is left out.
    pub async fn read(&self, start: usize, count: usize) -> Result<Vec<Arc<SkillSummary>>> {
        let (places, summaries) = (self.places.iter().skip(start).take(count), &self.listing.summaries);
        let unread: Vec<_> = places.clone().copied().filter(|place| summaries[*place].get().is_none()).collect();
        if !unread.is_empty() {
            let (core, listing) = (self.core.clone(), self.listing.clone());
            blocking(move || listing.summarise(&core, &unread)).await?;
        }
        Ok(places.filter_map(|place| summaries[*place].get().cloned()).collect())
    }

    pub async fn read_all(&self) -> Result<Vec<Arc<SkillSummary>>> {
        self.read(0, self.count()).await
    }

    /// What `show` makes of each from `start` on, until it has no more room.
    pub async fn fill<T>(&self, start: usize, mut show: impl FnMut(&SkillSummary) -> Option<T>) -> Result<Vec<T>> {
        let mut shown = Vec::new();
        for start in (start..self.count()).step_by(BATCH) {
            for skill in self.read(start, BATCH).await? {
                let Some(one) = show(&skill) else { return Ok(shown) };
                shown.push(one);
            }
        }
        Ok(shown)
    }
}
