//! The built-in tools: how they are described to a model, and what calling them does.

use rmcp::model::{CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Result};
use skillbox_runtime::{CancellationToken, Request, SkillSummary, parse_input};

use super::{McpServer, content};

/// A listing stays within what clients let a tool return, however many skills there are.
const MAX_LISTING_BYTES: usize = 40_000;

pub(super) fn built_in() -> Vec<Tool> {
    let name = json!({"type": "string", "description": "The skill's name, as `list_skills` gives it."});
    let tool = |name: &'static str, description: &'static str, properties: Value, required: &[&str]| {
        let schema = json!({"type": "object", "properties": properties, "required": required});
        Tool::new(name, description, rmcp::model::object(schema))
    };
    let read_only = || ToolAnnotations::new().read_only(true).open_world(false);
    vec![
        tool(
            "invoke_skill",
            "Run a skill by name and get its output. This works for a skill added a moment ago, before it shows as a tool.",
            json!({
                "name": name,
                "input": {"type": "object", "description": "The skill's arguments, following its `input_schema`.", "additionalProperties": true},
            }),
            &["name"],
        ),
        tool(
            "list_skills",
            "List the skills, with what each does and the input that it takes.",
            json!({"query": {"type": "string", "description": "Only skills whose name, description or tags hold all these words."}}),
            &[],
        )
        .annotate(read_only()),
        tool(
            "skill_status",
            "Show one skill's version, author, input schema, config, limits and statistics.",
            json!({"name": name}),
            &["name"],
        )
        .annotate(read_only()),
    ]
}

impl McpServer {
    pub(super) async fn call(
        &self,
        tool: &str,
        mut arguments: JsonObject,
        cancel: CancellationToken,
    ) -> Result<CallToolResult> {
        match tool {
            "invoke_skill" => {
                let name = take_name(&mut arguments)?;
                Ok(self.invoke(&name, take_input(arguments)?, cancel).await)
            }
            "list_skills" => {
                let query = take_text(&mut arguments, "query")?.unwrap_or_default();
                Ok(content::from_json(&listing(self.session.list(&query).await?, &query)))
            }
            "skill_status" => Ok(content::from_json(&json!(self.session.status(&take_name(&mut arguments)?).await?))),
            skill if self.skill_tools => Ok(self.invoke(skill, arguments.into(), cancel).await),
            unknown => Err(Error::new(
                Code::NotFound,
                format!("there is no tool named `{}`", excerpt(unknown, 70)),
                "Run a skill through `invoke_skill`.",
            )),
        }
    }

    async fn invoke(&self, name: &str, input: Value, cancel: CancellationToken) -> CallToolResult {
        let mut outcome = self.session.invoke(name, Request { cancel: Some(cancel), ..Request::new(input) }).await;
        if !outcome.log.is_empty() {
            (self.log)(name, std::mem::take(&mut outcome.log));
        }
        content::from_outcome(outcome)
    }
}

fn take_text(arguments: &mut JsonObject, key: &str) -> Result<Option<String>> {
    match arguments.remove(key) {
        Some(Value::String(text)) => Ok(Some(text)),
        None | Some(Value::Null) => Ok(None),
        Some(_) => Err(Error::invalid_input(format!("`{key}` is not a string"), "Give it as a string.")),
    }
}

/// Some agents' prompts say `skill_name` for `name`.
fn take_name(arguments: &mut JsonObject) -> Result<String> {
    let hint = r#"Name one skill, like {"name": "word_count"}. `list_skills` has the names."#;
    match (take_text(arguments, "name")?, take_text(arguments, "skill_name")?) {
        (Some(name), Some(other)) if name != other => Err(Error::invalid_input("`name` and `skill_name` differ", hint)),
        (Some(name), _) | (None, Some(name)) => Ok(name),
        (None, None) => Err(Error::invalid_input("`name` is required", hint)),
    }
}

/// Some clients send an object as JSON text. Arguments put beside `input` are refused, since
/// running without them could give a wrong answer.
fn take_input(mut arguments: JsonObject) -> Result<Value> {
    let input = arguments.remove("input");
    if let Some(stray) = arguments.keys().next() {
        let stray = excerpt(stray, 70);
        return Err(Error::invalid_input(
            format!("`{stray}` is not an argument of `invoke_skill`"),
            format!(r#"Put the skill's arguments inside `input`: {{"name": ..., "input": {{"{stray}": ...}}}}."#),
        ));
    }
    match input {
        Some(Value::String(json)) => parse_input(&json),
        None | Some(Value::Null) => Ok(JsonObject::new().into()),
        Some(input) => Ok(input),
    }
}

fn listing(skills: Vec<SkillSummary>, query: &str) -> Value {
    let (total, mut room, mut shown) = (skills.len(), MAX_LISTING_BYTES, Vec::new());
    for skill in skills {
        let SkillSummary { name, description, kind, version, enabled, input_schema, .. } = skill;
        let description = excerpt(&description, 2000);
        let mut entry =
            json!({"name": name, "description": description, "kind": kind, "version": version, "enabled": enabled});
        // One skill's huge schema must not crowd the others out.
        let is_huge = input_schema.to_string().len() > MAX_LISTING_BYTES / 8;
        entry["input_schema"] =
            if is_huge { "Too long to list; `skill_status` shows it.".into() } else { input_schema };
        let Some(left) = room.checked_sub(entry.to_string().len()) else { break };
        room = left;
        shown.push(entry);
    }
    match total - shown.len() {
        0 if total == 0 && !query.trim().is_empty() => {
            json!({"skills": shown, "note": "None matches. Try fewer words, or no `query`."})
        }
        0 => json!({"skills": shown}),
        more => json!({"skills": shown, "note": format!("{more} more are not shown. Narrow the list with `query`.")}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mcp::skill_tools::tests::summary;

    #[test]
    fn a_long_listing_is_cut_and_says_how_many_remain() {
        let listing = listing(vec![summary("a", json!({"type": "object"})); 5000], "");
        let shown = listing["skills"].as_array().unwrap().len();
        assert!(shown > 100 && listing.to_string().len() < MAX_LISTING_BYTES + 1000);
        assert!(listing["note"].as_str().unwrap().starts_with(&format!("{} more", 5000 - shown)));
    }
}
