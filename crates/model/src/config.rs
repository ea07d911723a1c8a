//! The settings that one run of a skill sees.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::PostedFile;

/// What is shown in place of a `writeOnly` value.
pub const MASK: &str = "********";

/// A shorter secret would be found in ordinary words and numbers, and garble them.
const SHORTEST_MASKED: usize = 6;

/// A skill's settings, defaults included. It has no `Debug`, so that secrets stay out of logs.
#[derive(Clone, Default)]
pub struct Config {
    values: Map<String, Value>,
    write_only: BTreeSet<String>,
    /// The secret strings, as they are and as JSON escapes them, longest first.
    secrets: Vec<String>,
    short_secrets: Vec<String>,
}

impl Config {
    /// `write_only` are the keys to hide, and `secret_parts` the parts of their values that are secret.
    pub fn new(values: Map<String, Value>, write_only: BTreeSet<String>, mut secret_parts: Vec<&Value>) -> Self {
        let mut secrets = Vec::new();
        while let Some(value) = secret_parts.pop() {
            match value {
                Value::String(secret) if !secret.is_empty() => {
                    let quoted = value.to_string();
                    secrets.extend([secret.clone(), quoted[1..quoted.len() - 1].to_owned()]);
                }
                Value::Number(secret) => secrets.push(secret.to_string()),
                Value::Array(items) => secret_parts.extend(items),
                Value::Object(members) => secret_parts.extend(members.values()),
                _ => {}
            }
        }
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.dedup();
        let short_secrets = secrets.split_off(secrets.partition_point(|secret| secret.len() >= SHORTEST_MASKED));
        Self { values, write_only, secrets, short_secrets }
    }

    /// The real values, for the skill alone.
    pub fn unmasked(&self) -> &Map<String, Value> {
        &self.values
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(String::as_str)
    }

    /// Those that are too short to be masked.
    pub fn short_secrets(&self) -> &[String] {
        &self.short_secrets
    }

    /// The values as anyone else may see them.
    pub fn masked(&self) -> Map<String, Value> {
        let shown =
            |key: &String, value: &Value| if self.write_only.contains(key) { MASK.into() } else { value.clone() };
        self.values.iter().map(|(key, value)| (key.clone(), shown(key, value))).collect()
    }

    /// As [`Config::mask`], for a file's name, caption and contents, if those are UTF-8 text.
    pub fn mask_file(&self, file: &mut PostedFile) {
        self.mask(&mut file.filename);
        self.mask(&mut file.caption);
        if !self.secrets.is_empty()
            && let Ok(text) = str::from_utf8(&file.data)
        {
            let mut text = text.to_owned();
            self.mask(&mut text);
            file.data = text.into_bytes();
        }
    }

    /// Masks the secrets that a skill has let slip into `text`.
    pub fn mask(&self, text: &mut String) {
        for secret in &self.secrets {
            if text.contains(secret) {
                *text = text.replace(secret, MASK);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn write_only_values_are_masked_in_listings_and_in_text() {
        let Value::Object(values) = json!({"user": "someone", "login": {"key": "s3\"cret-key"}}) else { panic!() };
        let config = Config::new(values.clone(), ["login".to_owned()].into(), vec![&values["login"]]);
        assert_eq!(Value::Object(config.masked()), json!({"user": "someone", "login": MASK}));

        let mut text = r#"someone s3"cret-key {"key":"s3\"cret-key"}"#.to_owned();
        config.mask(&mut text);
        assert_eq!(text, r#"someone ******** {"key":"********"}"#);
    }
}
