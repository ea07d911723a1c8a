//! Telling who a token is, on every request to a server.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use skillbox_capabilities::blocking;
use skillbox_model::{Code, Error, Limits, Result};
use skillbox_registry::Token;

use crate::Runtime;

/// The tokens and the limits for all, as of one generation of the registry.
pub struct Access {
    generation: u64,
    tokens: HashMap<String, Arc<Token>>,
    ids: HashSet<String>,
    pub limits: Limits,
}

#[derive(Default)]
pub(crate) struct LatestAccess(Mutex<Option<Arc<Access>>>);

impl Runtime {
    /// It is current, so a revocation in any process holds from the next request.
    pub async fn access(&self) -> Result<Arc<Access>> {
        let (core, hint) = (self.0.clone(), self.0.store.generation_hint());
        if let Some(known) = core.access.0.lock().as_ref().filter(|known| known.generation == hint.unwrap_or(0)) {
            return Ok(known.clone());
        }
        blocking(move || {
            let (tokens, generation) = core.registry.tokens()?;
            let ids = tokens.iter().map(|(_, token)| token.id.clone()).collect();
            let tokens = tokens.into_iter().map(|(key, token)| (key, Arc::new(token))).collect();
            let access =
                Arc::new(Access { generation, tokens, ids, limits: Limits::shared(&core.registry.shared_limits()?) });
            *core.access.0.lock() = Some(access.clone());
            Ok(access)
        })
        .await
    }
}

impl Access {
    /// Fails with `unauthenticated`, in the same words whether it is unknown, revoked or expired.
    pub fn token(&self, text: &str) -> Result<Arc<Token>> {
        self.tokens.get(&Token::key_of(text)).filter(|token| !token.has_expired()).cloned().ok_or_else(|| {
            let hint =
                "Send `Authorization: Bearer TOKEN`. An admin makes one with `skillbox token create --agent NAME`.";
            Error::new(Code::Unauthenticated, "the token is missing, unknown, revoked or expired", hint)
        })
    }

    pub fn has(&self, token: &Token) -> bool {
        !token.has_expired() && self.ids.contains(&token.id)
    }
}
