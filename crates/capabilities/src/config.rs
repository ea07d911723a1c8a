//! A skill reading its own settings.

use skillbox_model::{Config, Error, Result};

/// One setting as JSON text.
pub fn get(config: &Config, key: &str) -> Option<String> {
    config.unmasked().get(key).map(ToString::to_string)
}

/// Every setting as one JSON object.
pub fn get_all(config: &Config) -> Result<String> {
    serde_json::to_string(config.unmasked()).map_err(Error::internal)
}
