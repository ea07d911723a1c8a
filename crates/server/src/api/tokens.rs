//! Tokens, and signing in to the console.

use std::collections::BTreeSet;
use std::sync::Arc;

use hyper::Method;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{AgentName, Error, Result};
use skillbox_runtime::{Role, Token};

use super::{Caller, Operation, Route};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewToken {
    #[serde(flatten)]
    pub about: Token,
    /// It is not stored, and cannot be had again.
    pub token: String,
}

impl From<(Token, String)> for NewToken {
    fn from((about, token): (Token, String)) -> Self {
        Self { about, token }
    }
}

impl Caller {
    fn own_token(&self) -> Result<Arc<Token>> {
        self.token.clone().ok_or_else(|| Error::internal("there is no token without a server"))
    }
}

/// Show the agent and the role of the token that this is asked with.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetToken {}

impl Operation for GetToken {
    const ROUTE: Route = Route::new(Method::GET, "/session", Role::Invoke);
    type Output = Arc<Token>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.own_token()
    }
}

/// Trade an admin's token, or the code in a link, for a token that lasts 12 hours.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignIn {}

impl Operation for SignIn {
    const ROUTE: Route = Route::new(Method::POST, "/session", Role::Admin);
    type Output = NewToken;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let with = caller.own_token()?;
        caller.as_admin(move |admin| admin.sign_in(&with)).await.map(NewToken::from)
    }
}

/// Revoke the token that this is asked with.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignOut {}

impl Operation for SignOut {
    const ROUTE: Route = Route::new(Method::DELETE, "/session", Role::Admin);
    type Output = Token;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        RevokeToken { id: caller.own_token()?.id.clone() }.perform(caller).await
    }
}

/// List the tokens that are valid, oldest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListTokens {}

impl Operation for ListTokens {
    const ROUTE: Route = Route::new(Method::GET, "/tokens", Role::Admin);
    type Output = Vec<Token>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(|admin| admin.tokens()).await
    }
}

/// Make a token for an agent.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateToken {
    pub agent: AgentName,
    #[serde(default)]
    pub role: Role,
    /// A note on where it is used.
    pub label: Option<String>,
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
}

impl Operation for CreateToken {
    const ROUTE: Route = Route::new(Method::POST, "/tokens", Role::Admin);
    type Output = NewToken;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let Self { agent, role, label, expires_at } = self;
        let token = Token { agent, role, label, expires_at, ..Token::default() };
        caller.as_admin(move |admin| admin.create_token(token)).await.map(NewToken::from)
    }
}

/// Make the code for a link to the console, as in `/#code=CODE`. It works once, within 15 minutes.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateLink {}

impl Operation for CreateLink {
    const ROUTE: Route = Route::new(Method::POST, "/links", Role::Admin);
    type Output = NewToken;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let parent = caller.token.as_ref().map(|token| token.parent.clone().unwrap_or_else(|| token.id.clone()));
        let agent = caller.token.as_ref().map(|token| token.agent.clone());
        let link = Token::for_link();
        let token = Token { parent, agent: agent.unwrap_or(link.agent.clone()), ..link };
        caller.as_admin(move |admin| admin.create_token(token)).await.map(NewToken::from)
    }
}

/// Revoke a token, and the sign-ins that were made with it. What it has under way is cancelled.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RevokeToken {
    pub id: String,
}

impl Operation for RevokeToken {
    const ROUTE: Route = Route::new(Method::DELETE, "/tokens/{id}", Role::Admin);
    type Output = Token;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.revoke_token(&self.id)).await
    }
}

/// List the agents that have a token, own a skill or are in a scope.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListAgents {}

impl Operation for ListAgents {
    const ROUTE: Route = Route::new(Method::GET, "/agents", Role::Admin);
    type Output = BTreeSet<AgentName>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(|admin| admin.agents()).await
    }
}
