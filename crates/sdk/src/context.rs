//! What every skill may do: log, read its config, keep memory and reply to its caller.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

#[cfg(not(target_family = "wasm"))]
use crate::native::Host;
#[cfg(target_family = "wasm")]
use crate::wasm::Host;
use crate::{Error, Result};

/// A skill's way to everything outside itself.
#[derive(Debug, Default)]
pub struct Context {
    pub(crate) host: Host,
}

impl Context {
    /// In a skill, the real host. In a native test, a stand-in with no config and an empty memory.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a line to the log, which people read and the calling model does not. `println!` goes there too.
    pub fn log(&self, message: impl Display) {
        self.host.log(&message.to_string());
    }

    /// All settings as one value. A skill that takes its config as a parameter has no need of this.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&self.host.all_config()?))
            .map_err(|cause| unfit_setting(cause.path(), cause.inner()))
    }

    /// One setting, or `None` if it is unset and has no default.
    pub fn get_config<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.host
            .config(key)?
            .map(|json| serde_json::from_str(&json).map_err(|cause| unfit_setting(key, &cause)))
            .transpose()
    }

    /// Stores a value for later runs of this skill by the same agent.
    pub fn remember<T: Serialize + ?Sized>(&self, key: &str, value: &T) -> Result<()> {
        self.host.remember(key, &serde_json::to_string(value)?)
    }

    /// The value under `key`, if there is one.
    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.host.recall(key)?.map(|json| decode(&json, "a remembered value")).transpose()
    }

    /// Deletes a key, and says whether it was there.
    pub fn forget(&self, key: &str) -> Result<bool> {
        self.host.forget(key)
    }

    /// Every key in memory, in order.
    pub fn memory_keys(&self) -> Result<Vec<String>> {
        self.host.memory_keys()
    }

    /// Sends the caller a message, which it gets after the output.
    pub fn post_message(&self, text: impl Display) -> Result<()> {
        self.host.post_message(&text.to_string())
    }

    /// Sends the caller a file. `filename` has no folder, and `caption` may be empty.
    pub fn post_file(&self, data: impl AsRef<[u8]>, filename: &str, caption: &str) -> Result<()> {
        self.host.post_file(data.as_ref(), filename, caption)
    }
}

fn unfit_setting(key: impl Display, cause: &serde_json::Error) -> Error {
    Error::with_code("invalid_config", format!("the setting `{key}` cannot be read: {cause}"))
}

pub(crate) fn decode<T: DeserializeOwned>(json: &str, what: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| Error::new(format!("{what} is not of the type expected: {cause}")))
}
