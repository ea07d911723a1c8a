//! Executable skills as tools under their own names.
//!
//! One tool that a client or a model's API dislikes can cost the session all its tools. So what is
//! advertised keeps to the forms that all of them take. Input is still checked against the real schema.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool};
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Kind, for_each_subschema};
use skillbox_runtime::SkillSummary;

/// Clients put a prefix before a tool's name, and model APIs refuse more than 64 characters.
const MAX_NAME: usize = 64 - "mcp__skillbox__".len();
const MAX_DESCRIPTION: usize = 2000;

/// Every tool costs the model tokens in every turn. `invoke_skill` reaches the rest.
const MAX_TOOLS: usize = 100;

pub(super) fn tools(skills: &[Arc<SkillSummary>]) -> Vec<Tool> {
    skills.iter().filter_map(|skill| tool(skill)).take(MAX_TOOLS).collect()
}

fn tool(skill: &SkillSummary) -> Option<Tool> {
    if skill.kind == Kind::Instructions || skill.name.len() > MAX_NAME {
        return None;
    }
    let description = excerpt(&skill.description, MAX_DESCRIPTION).into_owned();
    let mut tool = Tool::new(skill.name.clone(), description, portable(skill.input_schema.clone()));
    tool.title = Some(skill.label.clone());
    Some(tool)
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
pub(super) mod tests {
    use skillbox_model::{Digest, Invocable};

    use super::*;

    pub(in crate::mcp) fn summary(name: &str, input_schema: Value) -> SkillSummary {
        SkillSummary {
            name: name.to_owned(),
            owner: None,
            label: String::new(),
            use_when: None,
            requires_user_approval: false,
            sequence: 10,
            agents: None,
            invocable: Invocable::default(),
            argument_hint: None,
            description: "d".repeat(100),
            kind: Kind::Component,
            version: "1".to_owned(),
            enabled: true,
            digest: Digest::of(b""),
            tags: Vec::new(),
            input_schema,
        }
    }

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
        let named = |length| tool(&summary(&"a".repeat(length), json!({"type": "object"})));
        assert!(named(49).is_some() && named(50).is_none());
    }
}
