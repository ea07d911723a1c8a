//! The host in native builds: a stand-in for unit tests, which enforces no limits.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Context, Error, Result};

/// A file that a skill sent during a test.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PostedFile {
    /// Its name.
    pub filename: String,
    /// Its caption, which may be empty.
    pub caption: String,
    /// Its contents.
    pub data: Vec<u8>,
}

/// For unit tests. These exist only in native builds.
impl Context {
    /// Adds a setting.
    ///
    /// # Panics
    /// If `value` has no JSON form.
    #[must_use]
    pub fn with_config(mut self, key: &str, value: impl Serialize) -> Self {
        self.host.config.insert(key.to_owned(), serde_json::to_value(value).expect("a setting must be JSON"));
        self
    }

    /// The lines logged so far.
    pub fn logged(&self) -> Vec<String> {
        self.host.log.borrow().clone()
    }

    /// The messages sent so far.
    pub fn posted_messages(&self) -> Vec<String> {
        self.host.messages.borrow().clone()
    }

    /// The files sent so far.
    pub fn posted_files(&self) -> Vec<PostedFile> {
        self.host.files.borrow().clone()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Host {
    config: Map<String, Value>,
    memory: RefCell<BTreeMap<String, String>>,
    log: RefCell<Vec<String>>,
    messages: RefCell<Vec<String>>,
    files: RefCell<Vec<PostedFile>>,
}

impl Host {
    pub(crate) fn log(&self, message: &str) {
        self.log.borrow_mut().push(message.to_owned());
    }

    pub(crate) fn config(&self, key: &str) -> Result<Option<String>> {
        Ok(self.config.get(key).map(Value::to_string))
    }

    pub(crate) fn all_config(&self) -> Result<String> {
        Ok(serde_json::to_string(&self.config)?)
    }

    pub(crate) fn remember(&self, key: &str, json: &str) -> Result<()> {
        self.memory.borrow_mut().insert(key.to_owned(), json.to_owned());
        Ok(())
    }

    pub(crate) fn recall(&self, key: &str) -> Result<Option<String>> {
        Ok(self.memory.borrow().get(key).cloned())
    }

    pub(crate) fn forget(&self, key: &str) -> Result<bool> {
        Ok(self.memory.borrow_mut().remove(key).is_some())
    }

    pub(crate) fn memory_keys(&self) -> Result<Vec<String>> {
        Ok(self.memory.borrow().keys().cloned().collect())
    }

    pub(crate) fn post_message(&self, text: &str) -> Result<()> {
        self.messages.borrow_mut().push(text.to_owned());
        Ok(())
    }

    pub(crate) fn post_file(&self, data: &[u8], filename: &str, caption: &str) -> Result<()> {
        let file = PostedFile { filename: filename.to_owned(), caption: caption.to_owned(), data: data.to_vec() };
        self.files.borrow_mut().push(file);
        Ok(())
    }

    pub(crate) fn reach_outside(&self) -> Result<()> {
        Err(Error::with_code("unavailable", "a native test cannot reach outside the skill"))
    }
}
