//! The built-in tools: how they are described to a model, and what calling them does.

use rmcp::RoleServer;
use rmcp::model::{CallToolResponse, JsonObject, Tool, ToolAnnotations};
use rmcp::service::RequestContext;
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Result};
use skillbox_runtime::{Request, SkillSummary, Writing, parse_input};

use super::{McpServer, content};

/// A listing stays within what clients let a tool return, however many skills there are.
const MAX_LISTING_BYTES: usize = 40_000;

pub(super) fn tool(name: &'static str, description: &'static str, properties: Value, required: &[&str]) -> Tool {
    let schema = [("type", "object".into()), ("properties", properties), ("required", required.into())];
    Tool::new(name, description, JsonObject::from_iter(schema.map(|(key, value)| (key.to_owned(), value))))
}

pub(super) fn name_field() -> Value {
    json!({"type": "string", "description": "The skill's name, as `list_skills` gives it."})
}

pub(super) fn read_only() -> ToolAnnotations {
    ToolAnnotations::new().read_only(true).open_world(false)
}

pub(super) fn built_in() -> Vec<Tool> {
    let name = name_field();
    let mut tools = vec![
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
            "Show one skill's version, author, input schema, packages, permissions, config, limits and statistics.",
            json!({"name": name}),
            &["name"],
        )
        .annotate(read_only()),
    ];
    tools.extend(super::authoring::tools());
    tools
}

impl McpServer {
    pub(super) async fn call(
        &self,
        tool: &str,
        mut arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse> {
        let result = match tool {
            "invoke_skill" => {
                let name = take_name(&mut arguments)?;
                return self.invoke(&name, take_input(arguments)?, context).await;
            }
            "list_skills" => {
                let query = take_text(&mut arguments, "query")?.unwrap_or_default();
                content::from_json(&listing(self.session.list(&query).await?, &query))
            }
            "skill_status" => content::from_json(&json!(self.session.status(&take_name(&mut arguments)?).await?)),
            // Boxed, so that an invocation's future does not carry room for them.
            "create_skill" => Box::pin(self.write(arguments, Writing::Create, context)).await?,
            "edit_skill" => Box::pin(self.write(arguments, Writing::Edit, context)).await?,
            "delete_skill" => Box::pin(self.delete(&take_name(&mut arguments)?)).await?,
            "enable_skill" => Box::pin(self.switch(&take_name(&mut arguments)?, true)).await?,
            "disable_skill" => Box::pin(self.switch(&take_name(&mut arguments)?, false)).await?,
            "export_skill" => Box::pin(self.export(&take_name(&mut arguments)?)).await?,
            skill if self.skill_tools => return self.invoke(skill, arguments.into(), context).await,
            unknown => {
                let message = format!("there is no tool named `{}`", excerpt(unknown, 70));
                return Err(Error::new(Code::NotFound, message, "Run a skill through `invoke_skill`."));
            }
        };
        Ok(result.into())
    }

    async fn invoke(&self, name: &str, input: Value, context: &RequestContext<RoleServer>) -> Result<CallToolResponse> {
        let request = Request { cancel: Some(context.ct.clone()), ..Request::new(input) };
        let mut outcome = self.session.invoke(name, request).await;
        if !outcome.log.is_empty() {
            (self.log)(name, std::mem::take(&mut outcome.log));
        }
        if outcome.denials.is_empty() {
            return Ok(content::from_outcome(outcome).into());
        }
        Box::pin(self.ask_after_refusal(name, outcome, context)).await
    }
}

pub(super) fn take_text(arguments: &mut JsonObject, key: &str) -> Result<Option<String>> {
    match arguments.remove(key) {
        Some(Value::String(text)) => Ok(Some(text)),
        None | Some(Value::Null) => Ok(None),
        Some(_) => Err(Error::invalid_input(format!("`{key}` is not a string"), "Give it as a string.")),
    }
}

/// Some agents' prompts say `skill_name` for `name`.
pub(super) fn take_name(arguments: &mut JsonObject) -> Result<String> {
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
