//! The little that it takes to filter, order and count skills. It is stored beside each, so that ten thousand are read
//! in a few milliseconds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use skillbox_model::{AgentName, Digest, Invocable, Kind, Result, SkillName};
use skillbox_store::{Snapshot, Table};

use crate::{Entry, Registry, Skill, entry, finding};

#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Card {
    pub(crate) id: u64,
    pub name: SkillName,
    pub owner: Option<AgentName>,
    pub scope: BTreeSet<AgentName>,
    pub kind: Kind,
    pub enabled: bool,
    pub invocable: Invocable,
    sequence: i32,
    /// It has a candidate, or asks to be published.
    pub(crate) is_waiting: bool,
    /// Changes with its name and its [`Entry::searched_text`].
    pub text_key: u64,
}

/// Field names would take most of the room, and of the time.
type Stored = (u64, SkillName, Option<AgentName>, BTreeSet<AgentName>, Kind, [bool; 4], i32, u64);

impl From<Stored> for Card {
    fn from(
        (id, name, owner, scope, kind, [enabled, by_model, by_user, is_waiting], sequence, text_key): Stored,
    ) -> Self {
        Self {
            id,
            name,
            owner,
            scope,
            kind,
            enabled,
            invocable: Invocable { by_model, by_user },
            sequence,
            is_waiting,
            text_key,
        }
    }
}

impl From<Card> for Stored {
    fn from(Card { id, name, owner, scope, kind, enabled, invocable, sequence, is_waiting, text_key }: Card) -> Self {
        (id, name, owner, scope, kind, [enabled, invocable.by_model, invocable.by_user, is_waiting], sequence, text_key)
    }
}

impl Card {
    pub(crate) fn address(&self) -> String {
        self.owner.as_ref().map_or_else(|| self.name.to_string(), |owner| format!("{owner}/{}", self.name))
    }
}

impl Entry {
    /// The instructions are not searched: a hit would tell of them before consent.
    pub fn searched_text(&self) -> String {
        let definition = &self.version.definition;
        [&self.label(), &definition.description, self.use_when().unwrap_or_default(), &definition.tags.join(" ")]
            .join(" ")
    }

    pub fn card(&self) -> Card {
        let skill = &self.skill;
        let text = Digest::of_parts(&[skill.name.as_str().as_bytes(), self.searched_text().as_bytes()]);
        Card {
            id: skill.id,
            name: skill.name.clone(),
            owner: skill.owner.clone(),
            scope: skill.scope.clone(),
            kind: self.version.kind,
            enabled: skill.enabled,
            invocable: self.version.definition.invocable,
            sequence: self.sequence(),
            is_waiting: skill.candidate.is_some() || skill.is_offered,
            text_key: u64::from_le_bytes(*text.as_bytes().first_chunk().expect("a digest is longer")),
        }
    }
}

impl Registry {
    /// By sequence and then by name, with the generation at which they were read.
    pub fn cards(&self) -> Result<(Vec<Card>, u64)> {
        self.store.read_registry(|snapshot, generation| Ok((self.ordered_cards(snapshot)?, generation)))
    }

    /// Every skill, by sequence and then by name.
    pub fn list(&self) -> Result<Vec<Entry>> {
        self.store.read_registry(|snapshot, _| {
            self.ordered_cards(snapshot)?.iter().filter_map(|card| self.entry_of(snapshot, card).transpose()).collect()
        })
    }

    /// Each as it is now. There is none for a skill that has since gone, or left this agent's sight.
    pub fn entries<'a>(&self, cards: impl IntoIterator<Item = &'a Card>) -> Result<Vec<Option<Entry>>> {
        self.store.read_registry(|snapshot, _| cards.into_iter().map(|card| self.entry_of(snapshot, card)).collect())
    }

    fn entry_of(&self, snapshot: &Snapshot, card: &Card) -> Result<Option<Entry>> {
        self.skill_of(snapshot, card)?.map(|skill| entry(snapshot, skill)).transpose()
    }

    pub(crate) fn skill_of(&self, snapshot: &Snapshot, card: &Card) -> Result<Option<Skill>> {
        Ok(snapshot.get(Table::Skills, &finding::address_key(&card.address()))?.filter(|skill| self.sees(skill)))
    }

    fn ordered_cards(&self, snapshot: &Snapshot) -> Result<Vec<Card>> {
        let mut cards = self.visible_cards(snapshot)?;
        cards.sort_by_key(|card| card.sequence);
        Ok(cards)
    }

    /// In order of name, or for an admin of address. An agent's own skill hides a shared one of its name.
    pub(crate) fn visible_cards(&self, snapshot: &Snapshot) -> Result<Vec<Card>> {
        let mut cards: Vec<Card> = snapshot.values(Table::Cards, "")?;
        cards.retain(|card| self.is_for(card.owner.as_ref(), &card.scope));
        if self.agent.is_some() && cards.iter().any(|card| card.owner.is_some()) {
            cards.sort_by_cached_key(|card| (card.name.key(), card.owner.is_none()));
            cards.dedup_by_key(|card| card.name.key());
        }
        Ok(cards)
    }
}
