//! The real host, behind the WIT's imports.

use crate::Result;
use crate::bindings::skillbox::skill::{config, log, memory, reply};
use crate::error::from_host;

#[derive(Debug, Default)]
pub(crate) struct Host;

impl Host {
    pub(crate) fn log(&self, message: &str) {
        // A full log is no reason for a skill to fail.
        let _ = log::write(message);
    }

    pub(crate) fn config(&self, key: &str) -> Result<Option<String>> {
        from_host(config::get(key))
    }

    pub(crate) fn all_config(&self) -> Result<String> {
        from_host(config::get_all())
    }

    pub(crate) fn remember(&self, key: &str, json: &str) -> Result<()> {
        from_host(memory::remember(key, json))
    }

    pub(crate) fn recall(&self, key: &str) -> Result<Option<String>> {
        from_host(memory::recall(key))
    }

    pub(crate) fn forget(&self, key: &str) -> Result<bool> {
        from_host(memory::forget(key))
    }

    pub(crate) fn memory_keys(&self) -> Result<Vec<String>> {
        from_host(memory::keys())
    }

    pub(crate) fn post_message(&self, text: &str) -> Result<()> {
        from_host(reply::post_message(text))
    }

    pub(crate) fn post_file(&self, data: &[u8], filename: &str, caption: &str) -> Result<()> {
        from_host(reply::post_file(data, filename, caption))
    }

    pub(crate) fn reach_outside(&self) -> Result<()> {
        Ok(())
    }
}
