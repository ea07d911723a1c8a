//! Executable skills as tools under their own names.
//!
//! One tool that a client or a model's API dislikes can cost the session all its tools. So what is
//! advertised keeps to the forms that all of them take. Input is still checked against the real schema.

use rmcp::model::{JsonObject, Tool};
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Kind, Result, for_each_subschema};
use skillbox_runtime::{Invoker, SkillSummary};

use super::McpServer;

/// Clients put a prefix before a tool's name, and model APIs refuse more than 64 characters.
const MAX_NAME: usize = 64 - "mcp__skillbox__".len();
const MAX_DESCRIPTION: usize = 2000;

/// Every tool costs the model tokens in every turn. `invoke_skill` reaches the rest.
const MAX_TOOLS: usize = 100;

impl McpServer {
    pub(super) async fn skills_as_tools(&self) -> Result<Vec<Tool>> {
        let programs =
            self.session.available("", Invoker::Model).await?.only(|skill| is_offered(skill.kind, skill.name.as_str()));
        Ok(programs.read(0, MAX_TOOLS).await?.iter().map(|skill| tool(skill)).collect())
    }
}

fn is_offered(kind: Kind, name: &str) -> bool {
    kind != Kind::Instructions && name.len() <= MAX_NAME
}

fn tool(skill: &SkillSummary) -> Tool {
    let description = excerpt(&skill.description, MAX_DESCRIPTION).into_owned();
    let mut tool = Tool::new(skill.name.clone(), description, portable(skill.input_schema.clone()));
    tool.title = Some(skill.label.clone());
    tool
}

fn portable(mut schema: Value) -> JsonObject {
    for_each_subschema(&mut schema, &mut |subschema| {
        let Some(keywords) = subschema.as_object_mut() else { return };
        for field in
            keywords.get_mut("properties").and_then(Value::as_object_mut).into_iter().flat_map(JsonObject::values_mut)
        {
            spell_out(field);
        }
        if keywords.get("type").is_some_and(|kind| kind == "array") {
            spell_out(keywords.entry("items").or_insert(true.into()));
        }
    });
    let mut root = rmcp::model::object(schema);

    // Choices at the root are refused, so their fields are offered side by side.
    let mut fields = root.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    for choices in ["oneOf", "anyOf", "allOf"].map(|keyword| root.shift_remove(keyword)).into_iter().flatten() {
        let offered = choices.as_array().into_iter().flatten().filter_map(|choice| choice["properties"].as_object());
        for (name, field) in offered.flatten() {
            let merged = match fields.get(name) {
                Some(other) if other != field => json!({"anyOf": [other, field]}),
                _ => field.clone(),
            };
            fields.insert(name.clone(), merged);
        }
    }
    root.insert("properties".to_owned(), fields.into());
    root
}

/// Writes the schemas `true` and `false` as objects.
fn spell_out(schema: &mut Value) {
    match schema {
        Value::Bool(true) => *schema = json!({}),
        Value::Bool(false) => *schema = json!({"not": {}}),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forms_that_break_clients_are_rewritten() {
        let schema = json!({
            "type": "object",
            "properties": {"any": true, "list": {"type": "array"}},
            "oneOf": [{"properties": {"op": {"const": "a"}}}, {"properties": {"op": {"const": "b"}, "x": true}}],
        });
        let expected = json!({
            "type": "object",
            "properties": {
                "any": {},
                "list": {"type": "array", "items": {}},
                "op": {"anyOf": [{"const": "a"}, {"const": "b"}]},
                "x": {},
            },
        });
        assert_eq!(Value::Object(portable(schema)), expected);
    }

    #[test]
    fn a_name_that_would_be_too_long_with_its_prefix_is_not_advertised() {
        assert_eq!([49, 50].map(|length| is_offered(Kind::Python, &"a".repeat(length))), [true, false]);
    }
}
