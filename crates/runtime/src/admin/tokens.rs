//! Making and revoking tokens.

use std::collections::BTreeSet;

use skillbox_model::{AgentName, Event, Result};
use skillbox_registry::{Effect, Token};

use super::permissions::noting;
use crate::Admin;

impl Admin {
    /// Also returns its text, which is not stored.
    pub fn create_token(&self, token: Token) -> Result<(Token, String)> {
        let made = self.registry.create_token(token)?;
        self.note_token(if made.0.is_link { "link" } else { "create" }, &made.0).map(|()| made)
    }

    /// Trades an admin's token, or a link, for one that expires.
    pub fn sign_in(&self, with: &Token) -> Result<(Token, String)> {
        let made = self.registry.sign_in(with)?;
        self.note_token("sign in as", &made.0).map(|()| made)
    }

    /// Notes where the latest server to start can be reached, for links to its console.
    pub fn set_server_url(&self, url: &str) -> Result<()> {
        self.core.store.set_server_url(url)
    }

    pub fn server_url(&self) -> Option<String> {
        self.core.store.server_url()
    }

    /// Oldest first.
    pub fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<_> = self.registry.tokens()?.0.into_iter().map(|(_, token)| token).collect();
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    pub fn revoke_token(&self, id: &str) -> Result<Token> {
        let token = self.registry.revoke_token(id)?;
        self.note_token("revoke", &token).map(|()| token)
    }

    /// Those that have a token, own a skill or are in a scope, and the default one.
    pub fn agents(&self) -> Result<BTreeSet<AgentName>> {
        let of_skills = self.registry.cards()?.0.into_iter().flat_map(|card| card.scope.into_iter().chain(card.owner));
        let is_an_agents = |token: &Token| token.role < skillbox_registry::Role::Admin;
        let of_tokens = self.tokens()?.into_iter().filter(is_an_agents).map(|token| token.agent);
        Ok(of_skills.chain(of_tokens).chain([AgentName::default()]).collect())
    }

    fn note_token(&self, verb: &str, Token { id, agent, role, .. }: &Token) -> Result<()> {
        self.core.record(
            &self.registry,
            noting(Event::Token, format!("{verb} {id}: {role}, for {agent}")),
            Effect::Changed,
        )
    }
}
