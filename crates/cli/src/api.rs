//! Where operations are performed: on this machine's home, or on the server that `--server` names.

use std::sync::OnceLock;

use skillbox_model::{Code, Error, Result};
use skillbox_runtime::CancellationToken;
use skillbox_server::api::{Caller, Client, Operation};
use url::Url;

/// As the command line or the environment gives it.
pub static SERVER: OnceLock<String> = OnceLock::new();

pub enum Api {
    Here(Caller),
    There(Client),
}

impl Api {
    pub fn open() -> Result<Self> {
        let Some(server) = SERVER.get() else { return Ok(Self::Here(Caller::local(crate::commands::runtime()?))) };
        let url = Url::parse(server).map_err(|cause| {
            let message = format!("the server's address is not a URL: {cause}");
            Error::new(Code::InvalidConfig, message, "Write it like https://skills.example.com.")
        })?;
        let token = std::env::var("SKILLBOX_TOKEN").ok().filter(|token| !token.trim().is_empty()).ok_or_else(|| {
            let hint =
                "Put one in SKILLBOX_TOKEN. The server's admin makes it with `skillbox token create --agent NAME`.";
            Error::new(Code::Unauthenticated, "a server needs a token", hint)
        })?;
        Client::new(url, &token).map(Self::There)
    }

    /// A server needs no such thing: it cancels a run whose caller has gone.
    pub fn cancelled_by(mut self, signal: impl FnOnce() -> Result<CancellationToken>) -> Result<Self> {
        if let Self::Here(caller) = &mut self {
            caller.cancel = Some(signal()?);
        }
        Ok(self)
    }

    pub async fn perform<O: Operation>(&self, operation: O) -> Result<O::Output> {
        match self {
            Self::Here(caller) => operation.perform(caller).await,
            Self::There(client) => client.perform(operation).await,
        }
    }
}

/// For a command that is one operation.
pub async fn perform<O: Operation>(operation: O) -> Result<O::Output> {
    Api::open()?.perform(operation).await
}

/// Fails if a server was named, since acting on this machine's home would then be a surprise.
pub fn check_here() -> Result<()> {
    if SERVER.get().is_none() {
        return Ok(());
    }
    let hint = "Run it on the server's own machine, or for this machine's home without `--server` and SKILLBOX_SERVER.";
    Err(Error::invalid_input("this does not work through a server", hint))
}
