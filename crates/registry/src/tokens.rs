//! What callers of a server prove who they are with. Only each token's digest is stored.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::text::{excerpt, is_control};
use skillbox_model::{AgentName, Code, Digest, Error, Result};
use skillbox_store::{Snapshot, Table, Transaction};

use crate::Registry;

const PREFIX: &str = "sbx_";
const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
const SIGN_IN_LIFETIME: SignedDuration = SignedDuration::from_hours(12);

/// Each may do all that those before it may.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Finds and uses skills.
    #[default]
    Invoke,
    /// Also writes, ships and exports them, as its agent.
    Author,
    /// Does anything, as any agent.
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(text.into()).map_err(|_| "the roles are invoke, author and admin")
    }
}

/// All about a token but its text.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub agent: AgentName,
    pub role: Role,
    pub label: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    /// It is good only for signing in to the console, once.
    pub is_link: bool,
    /// The token that it was signed in with. It is revoked with that one.
    pub parent: Option<String>,
}

impl Token {
    /// A link's, which has no owner but whoever can read the server's output.
    pub fn for_link() -> Self {
        let (agent, expires_at) = ("console".parse().expect("it is a name"), Some(Timestamp::now() + LINK_LIFETIME));
        Self { agent, role: Role::Admin, expires_at, is_link: true, ..Self::default() }
    }

    pub fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| end <= Timestamp::now())
    }

    /// What a token's text is stored under. It has 256 random bits, so a slow hash would add nothing.
    pub fn key_of(text: &str) -> String {
        Digest::of(text.as_bytes()).hex()
    }
}

impl Registry {
    /// Gives it an id, and returns its text, which cannot be had again.
    pub fn create_token(&self, token: Token) -> Result<(Token, String)> {
        if token.label.as_ref().is_some_and(|label| label.len() > 200 || label.contains(is_control)) {
            return Err(Error::invalid_input("that cannot be a token's label", "Give one line of at most 200 bytes."));
        }
        if token.has_expired() {
            return Err(Error::invalid_input("the token would already have expired", "Give a time to come."));
        }
        self.store.change_registry(|transaction, _| issue(transaction, token))
    }

    /// Trades a token for one that lasts a working day. A link is used up.
    pub fn sign_in(&self, with: &Token) -> Result<(Token, String)> {
        self.store.change_registry(|transaction, _| {
            let used = || {
                Error::new(
                    Code::Unauthenticated,
                    "that has been used or revoked",
                    "Get a new link with `skillbox token link`.",
                )
            };
            let (key, _) = all(transaction)?.into_iter().find(|(_, token)| token == with).ok_or_else(used)?;
            let (mut end, mut parent) = (Timestamp::now() + SIGN_IN_LIFETIME, with.parent.clone());
            if with.is_link {
                transaction.delete(Table::Tokens, &key)?;
            } else {
                (end, parent) = (end.min(with.expires_at.unwrap_or(end)), parent.or(Some(with.id.clone())));
            }
            let label = Some("a console sign-in".to_owned());
            issue(transaction, Token { label, expires_at: Some(end), is_link: false, parent, ..with.clone() })
        })
    }

    /// Those that have not expired, by key, with the generation at which they were read.
    pub fn tokens(&self) -> Result<(Vec<(String, Token)>, u64)> {
        self.store.read_registry(|snapshot, generation| {
            Ok((all(snapshot)?.into_iter().filter(|(_, token)| !token.has_expired()).collect(), generation))
        })
    }

    /// `id` may also be the token's text.
    pub fn revoke_token(&self, id: &str) -> Result<Token> {
        self.store.change_registry(|transaction, _| {
            let (tokens, wanted) = (all(transaction)?, Token::key_of(id));
            let Some((_, revoked)) = tokens.iter().find(|(key, token)| token.id == id || *key == wanted) else {
                let message = format!("there is no token `{}`", excerpt(id, 12));
                return Err(Error::new(Code::NotFound, message, "`skillbox token list` shows their ids."));
            };
            let goes = |token: &Token| token.id == revoked.id || token.parent.as_ref() == Some(&revoked.id);
            tokens
                .iter()
                .filter(|(_, token)| goes(token))
                .try_for_each(|(key, _)| transaction.delete(Table::Tokens, key))?;
            Ok(revoked.clone())
        })
    }
}

fn all(snapshot: &Snapshot) -> Result<Vec<(String, Token)>> {
    Ok(snapshot.keys(Table::Tokens, "")?.into_iter().zip(snapshot.values(Table::Tokens, "")?).collect())
}

fn issue(transaction: &mut Transaction, token: Token) -> Result<(Token, String)> {
    for (key, _) in all(transaction)?.iter().filter(|(_, other)| other.has_expired()) {
        transaction.delete(Table::Tokens, key)?;
    }
    let text = format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()));
    let key = Token::key_of(&text);
    let token = Token { id: key[..12].to_owned(), created_at: Timestamp::now(), ..token };
    transaction.put(Table::Tokens, &key, &token).map(|()| (token, text))
}
