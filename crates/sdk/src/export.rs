//! What the code that `#[skill]` writes calls. Authors do not use this.

use std::any::Any;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, RestrictFormats};
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::bindings::exports::skillbox::skill::guest::{Error as GuestError, Guest};
use crate::{Context, Error, Result};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoInput {}

#[derive(Serialize)]
pub struct Definition {
    pub name: &'static str,
    pub description: &'static str,
    pub input_schema: Value,
    pub config_schema: Option<Value>,
    pub version: &'static str,
    /// As Cargo gives them: separated by colons, and possibly empty.
    #[serde(serialize_with = "list_authors", skip_serializing_if = "str::is_empty")]
    pub author: &'static str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub homepage: &'static str,
    pub tags: &'static [&'static str],
    pub permissions: &'static [&'static str],
    pub requires_skills: &'static [&'static str],
}

impl Definition {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a definition has only string keys")
    }
}

fn list_authors<S: serde::Serializer>(authors: &&str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&authors.replace(':', ", "))
}

/// A type's schema, in the plain form that models read best: no references, title or made-up formats.
pub fn schema<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft2020_12())
}

/// As [`schema`], with the range of each 32-bit integer, so that a setting which is accepted can be read.
pub fn config_schema<T: JsonSchema>() -> Value {
    generate::<T>(SchemaSettings::draft2020_12().with_transform(RecursiveTransform(|part: &mut Schema| {
        let (least, most) = match part.get("format").and_then(Value::as_str) {
            Some("uint32" | "uint") => (0, i64::from(u32::MAX)),
            Some("int32" | "int") => (i32::MIN, i32::MAX.into()),
            _ => return,
        };
        part.ensure_object().entry("minimum").or_insert(least.into());
        part.ensure_object().entry("maximum").or_insert(most.into());
    })))
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Value {
    settings.inline_subschemas = true;
    let mut schema = settings.with_transform(RestrictFormats::default()).into_generator().into_root_schema_for::<T>();
    schema.remove("$schema");
    schema.remove("title");
    // A tagged enum is a choice of objects, but does not say so itself.
    if schema.get("oneOf").and_then(Value::as_array).is_some_and(|all| all.iter().all(|one| one["type"] == "object")) {
        schema.insert("type".to_owned(), "object".into());
    }
    schema.to_value()
}

pub fn execute<I: DeserializeOwned, O: Serialize + 'static>(
    input: &str,
    skill: impl FnOnce(I, &Context) -> Result<O>,
) -> Result<String, GuestError> {
    let run = || into_text(skill(read_input(input)?, &Context::new())?);
    let result = run();
    // A last `print!` without a line end would otherwise be lost with the instance.
    let _ = std::io::Write::flush(&mut std::io::stdout());
    result.map_err(|Error { code, message, hint }| GuestError { code, message, hint })
}

/// The schema has been checked, but a type can be narrower, as `u32` is than "integer".
fn read_input<I: DeserializeOwned>(json: &str) -> Result<I> {
    // Keeping track of the path is slow, so it is done only to report a failure.
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(|cause| Error::invalid_input(format!("`{}` cannot be read: {}", cause.path(), cause.inner())))
    })
}

/// Text goes out as it is, `()` as nothing, and anything else as JSON.
fn into_text<O: Serialize + 'static>(mut output: O) -> Result<String> {
    let any: &mut dyn Any = &mut output;
    if any.is::<()>() {
        return Ok(String::new());
    }
    if let Some(text) = any.downcast_mut::<String>() {
        return Ok(std::mem::take(text));
    }
    let json = serde_json::to_string(&output)?;
    Ok(if json.starts_with('"') { serde_json::from_str(&json)? } else { json })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize, JsonSchema)]
    struct Input {
        /// How many.
        count: u32,
    }

    #[test]
    fn a_schema_is_plain() {
        let count = json!({"description": "How many.", "type": "integer", "minimum": 0});
        assert_eq!(schema::<Input>(), json!({"type": "object", "properties": {"count": count}, "required": ["count"]}));
    }

    #[test]
    fn a_value_too_wide_for_its_type_is_the_inputs_fault_and_is_named() {
        assert_eq!(read_input::<Input>(r#"{"count": 7}"#).unwrap().count, 7);
        let error = read_input::<Input>(r#"{"count": 5000000000}"#).unwrap_err();
        assert!(error.code == "invalid_input" && error.message.starts_with("`count`"), "{error:?}");
    }

    #[test]
    fn text_is_never_quoted_and_data_is_json() {
        assert_eq!(into_text("a \"b\"".to_owned()).unwrap(), "a \"b\"");
        assert_eq!(into_text("a \"b\"").unwrap(), "a \"b\"");
        assert_eq!(into_text(()).unwrap(), "");
        assert_eq!(into_text(vec!["a"]).unwrap(), r#"["a"]"#);
    }
}
