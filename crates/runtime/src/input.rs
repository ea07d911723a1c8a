//! A skill's input, from the caller's text to the JSON that the guest gets.

use std::sync::Arc;

use serde_json::{Map, Value};
use skillbox_capabilities::blocking;
use skillbox_model::{Error, Limit, Result, fields};

use crate::catalogue::ReadySkill;

/// Reads input that came as JSON text. Blank text is the empty object.
pub fn parse_input(json: &str) -> Result<Value> {
    if json.trim().is_empty() {
        return Ok(Value::Object(Map::new()));
    }
    skillbox_model::json::parse(json).map_err(|cause| {
        let hint = r#"Give a JSON object, with double quotes around keys and strings: {"text": "hello"}."#;
        let problem = if cause.is_data() { "cannot be read" } else { "is not JSON" };
        Error::invalid_input(format!("the input {problem}: {cause}"), hint)
    })
}

/// The input's JSON, if it is within the size limit and fits the skill's schema.
pub(crate) async fn validate(skill: &Arc<ReadySkill>, input: Arc<Value>) -> Result<String> {
    let mut json = Vec::with_capacity(128);
    write_json(&input, &mut json).map_err(Error::internal)?;
    let json = String::from_utf8(json).map_err(Error::internal)?;
    if json.len() > skill.limits.size(Limit::InputSize) {
        return Err(skill.limits.exceeded(Limit::InputSize, "the input is larger than"));
    }
    let problems = if let Some(problems) = skill.code.input.problems_if_quick(&input) {
        problems
    } else {
        let code = skill.code.clone();
        blocking(move || Ok::<_, Error>(code.input.problems(&input))).await?
    };
    if problems.is_empty() {
        return Ok(json);
    }
    Err(Error::invalid_input(
        format!("the input does not fit `{}`: {}", skill.name, problems.join("; ")),
        format!("It takes {}.", describe(skill.code.input.source())),
    ))
}

/// As `serde_json` writes it. That looks at a text byte by byte, and a large input is mostly text.
fn write_json(value: &Value, json: &mut Vec<u8>) -> serde_json::Result<()> {
    match value {
        Value::String(text) => json_escape_simd::escape_into(text, json),
        Value::Object(fields) => {
            json.push(b'{');
            for (place, (key, value)) in fields.iter().enumerate() {
                json.extend((place > 0).then_some(b','));
                json_escape_simd::escape_into(key, json);
                json.push(b':');
                write_json(value, json)?;
            }
            json.push(b'}');
        }
        other => serde_json::to_writer(json, other)?,
    }
    Ok(())
}

/// A schema's fields in a line, so that a caller can correct itself without another look-up.
fn describe(schema: &Value) -> String {
    const MOST_FIELDS: usize = 20;
    let fields: Vec<_> = fields(schema).take(MOST_FIELDS + 1).map(|field| field.to_string()).collect();
    match fields.len() {
        0 => "a JSON object".to_owned(),
        1..=MOST_FIELDS => format!("a JSON object with {}", fields.join(", ")),
        _ => format!("a JSON object with {} and more", fields[..MOST_FIELDS].join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn input_is_written_as_serde_writes_it() {
        let every: String = ('\0'..'\u{900}').chain(['😀']).collect();
        for length in (0..200).chain([usize::MAX]) {
            let text: String = every.chars().take(length).collect();
            let (value, mut json) =
                (serde_json::json!({&text: {"a": text, "b": [text, 1.5], "c": {}}, "d": null}), Vec::new());
            write_json(&value, &mut json).unwrap();
            assert_eq!(json, value.to_string().as_bytes());
        }
    }
}
