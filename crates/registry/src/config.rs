//! A skill's settings, checked against its `config_schema`.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Config, Error, Result, Schema, nearest};

use crate::Entry;

/// Settings are part of the record that every listing reads.
const MAX_CONFIG_BYTES: usize = 256 * 1024;

pub enum ConfigChange {
    /// `text` is taken as it is where the schema allows a string, and as JSON elsewhere.
    Set {
        key: String,
        text: String,
    },
    Put {
        key: String,
        value: Value,
    },
    Unset {
        key: String,
    },
}

impl ConfigChange {
    pub fn key(&self) -> &str {
        let (Self::Set { key, .. } | Self::Put { key, .. } | Self::Unset { key }) = self;
        key
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setting {
    value: Value,
    /// Kept with the value, so that an upgrade which drops the mark does not reveal it.
    pub(crate) write_only: bool,
}

impl Entry {
    /// The schema's defaults under the admin's settings. A setting that only an earlier version
    /// knew is kept in the registry, but left out here.
    pub fn config(&self) -> Config {
        let schema = self.config_schema();
        let defaults = schema.fields().filter_map(|(key, field)| Some((key.clone(), field.get("default")?.clone())));
        let settings = self.skill.config.iter().filter(|(key, _)| schema.knows(key));
        let values: Map<_, _> =
            defaults.chain(settings.map(|(key, setting)| (key.clone(), setting.value.clone()))).collect();
        let was_write_only = |key: &str| self.skill.config.get(key).is_some_and(|setting| setting.write_only);
        let write_only: BTreeSet<_> =
            values.keys().filter(|key| was_write_only(key) || schema.is_write_only(key)).cloned().collect();
        let secret_parts = write_only.iter().flat_map(|key| {
            let marked = schema.0["properties"]
                .get(key)
                .map(|field| schema.marked_parts(field, &values[key]))
                .unwrap_or_default();
            // Where the mark is no longer there, or is not on a part of this value, all of it is secret.
            if marked.is_empty() { vec![&values[key]] } else { marked }
        });
        Config::new(values.clone(), write_only.clone(), secret_parts.collect())
    }

    /// [`Entry::config`], or `invalid_config` if a setting is missing or no longer fits.
    pub fn checked_config(&self) -> Result<Config> {
        let config = self.config();
        let Some(schema) = self.version.definition.config_checker()? else { return Ok(config) };
        let problems = schema.problems(&Value::Object(config.unmasked().clone()));
        if problems.is_empty() {
            return Ok(config);
        }
        let name = self.skill.address();
        let hint = match self.registered_id() {
            Some(_) => format!("An admin can set it with `skillbox config {name} KEY=VALUE`."),
            None => "Give it with `--config KEY=VALUE`.".to_owned(),
        };
        Err(Error::new(Code::InvalidConfig, format!("`{name}` needs config: {}", problems.join("; ")), hint))
    }

    /// Changes this value only. Required settings may still be missing afterwards, so that they
    /// can be given one at a time.
    pub fn change_config(&mut self, changes: &[ConfigChange]) -> Result<()> {
        let schema = self.config_schema();
        let mut settings = self.skill.config.clone();
        for change in changes {
            let (key, value) = match change {
                ConfigChange::Set { key, text } if schema.knows(key) => (key, schema.read(key, text)),
                ConfigChange::Put { key, value } if schema.knows(key) => (key, value.clone()),
                ConfigChange::Unset { key } if settings.remove(key).is_some() || schema.knows(key) => continue,
                _ => return Err(self.unknown_setting(change.key())),
            };
            settings.insert(key.clone(), Setting { value, write_only: schema.is_write_only(key) });
        }
        self.skill.config = settings;

        let problems = self.problems_with_present_settings()?;
        if problems.is_empty() {
            return Ok(());
        }
        let name = self.skill.address();
        let hint = format!("Nothing was changed. `skillbox config {name}` describes the settings.");
        Err(Error::new(Code::InvalidConfig, format!("not valid config for `{name}`: {}", problems.join("; ")), hint))
    }

    fn problems_with_present_settings(&self) -> Result<Vec<String>> {
        if serde_json::to_vec(&self.skill.config).map_err(Error::internal)?.len() > MAX_CONFIG_BYTES {
            return Ok(vec![format!("it is larger than {} KiB", MAX_CONFIG_BYTES / 1024)]);
        }
        let Some(Value::Object(mut lenient)) = self.version.definition.config_schema.clone() else {
            return Ok(Vec::new());
        };
        lenient.remove("required");
        Ok(Schema::compile(&lenient.into())?.problems(&self.config().unmasked().clone().into()))
    }

    fn unknown_setting(&self, key: &str) -> Error {
        let known: Vec<&str> = self.config_schema().fields().map(|(key, _)| key.as_str()).collect();
        let hint = match nearest(key, known.iter().copied()) {
            Some(near) => format!("Did you mean `{near}`?"),
            None if known.is_empty() => "It has no settings.".to_owned(),
            None => format!("Its settings are: {}.", known.join(", ")),
        };
        Error::new(Code::InvalidConfig, format!("`{}` has no setting `{}`", self.skill.name, excerpt(key, 70)), hint)
    }

    fn config_schema(&self) -> ConfigSchema<'_> {
        ConfigSchema(self.version.definition.config_schema.as_ref().unwrap_or(&Value::Null))
    }
}

fn is_choice(keyword: &str) -> bool {
    matches!(keyword, "allOf" | "anyOf" | "oneOf")
}

/// What a `config_schema` says about each key. A skill without one takes any setting.
#[derive(Clone, Copy)]
struct ConfigSchema<'a>(&'a Value);

impl<'a> ConfigSchema<'a> {
    fn fields(self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.0["properties"].as_object().into_iter().flatten()
    }

    /// An unlisted key is taken for a typo, unless the schema has some other way to allow keys.
    fn knows(self, key: &str) -> bool {
        let opens = |keyword: &str| self.0.get(keyword).is_some_and(|value| *value != false);
        self.0.is_null()
            || self.0["properties"].get(key).is_some()
            || ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"].into_iter().any(opens)
    }

    /// A key is masked whole if any part of it is `writeOnly`. For a key that is not a plain
    /// field, that means any part of the schema.
    fn is_write_only(self, key: &str) -> bool {
        let parts = self.parts(self.0["properties"].get(key).unwrap_or(self.0), |_| true);
        self.0["writeOnly"] == true || parts.iter().any(|part| part["writeOnly"] == true)
    }

    /// The parts of `value` that `field` marks as `writeOnly`.
    fn marked_parts<'v>(self, field: &'a Value, value: &'v Value) -> Vec<&'v Value> {
        let choices = self.parts(field, is_choice);
        if choices.iter().any(|choice| choice["writeOnly"] == true) {
            return vec![value];
        }
        let mut inner: Vec<(&Value, &Value)> = Vec::new();
        for choice in choices.into_iter().filter(|choice| choice.is_object()) {
            let of_member = |name: &str| choice["properties"].get(name).unwrap_or(&choice["additionalProperties"]);
            inner.extend(value.as_object().into_iter().flatten().map(|(name, member)| (of_member(name), member)));
            inner.extend(value.as_array().into_iter().flatten().map(|item| (&choice["items"], item)));
        }
        inner
            .into_iter()
            .filter(|(field, _)| !field.is_null())
            .flat_map(|(field, part)| self.marked_parts(field, part))
            .collect()
    }

    fn read(self, key: &str, text: &str) -> Value {
        let field = self.0["properties"].get(key).unwrap_or(&self.0["additionalProperties"]);
        let choices = self.parts(field, is_choice);
        let is_or_has = |value: &Value, wanted: &str| {
            value == wanted || value.as_array().is_some_and(|values| values.iter().any(|value| value == wanted))
        };
        if choices.iter().any(|choice| is_or_has(&choice["type"], "string") || is_or_has(&choice["enum"], text)) {
            return text.into();
        }
        skillbox_model::json::parse(text).unwrap_or_else(|_| text.into())
    }

    /// `start` and what lies beneath it, through `$ref`s and the keywords that `follows` accepts.
    fn parts(self, start: &'a Value, follows: impl Fn(&str) -> bool) -> Vec<&'a Value> {
        let (mut found, mut pending, mut followed) = (Vec::new(), vec![start], HashSet::new());
        while let Some(part) = pending.pop() {
            found.push(part);
            pending.extend(part.as_array().into_iter().flatten());
            pending
                .extend(part.as_object().into_iter().flatten().filter(|(key, _)| follows(key)).map(|(_, value)| value));
            if let Some(reference) = part["$ref"].as_str().filter(|reference| followed.insert(*reference)) {
                pending.extend(self.0.pointer(reference.trim_start_matches('#')));
            }
        }
        found
    }
}
