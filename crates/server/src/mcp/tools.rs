//! The built-in tools: how they are described to a model, and what calling them does.

use std::sync::Arc;

use rmcp::model::{CallToolResponse, JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Outcome, Result};
use skillbox_runtime::{Request, Writing, parse_input};

use super::asking::{Answered, Caller};
use super::{McpServer, content, files, listings};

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
            "Use a skill by name. A program runs, and you get its output. An instruction skill returns its `body`, which \
             you then follow, and its files, which `read_resource` fetches. This works for a skill added a moment ago, before it shows as a tool.",
            json!({
                "name": name,
                "input": {"type": "object", "description": "A program's arguments, following its `input_schema`.", "additionalProperties": true},
            }),
            &["name"],
        ),
        tool(
            "skill_status",
            "Show one skill's version, author, input schema, packages, permissions, config, limits and statistics.",
            json!({"name": name}),
            &["name"],
        )
        .annotate(read_only()),
    ];
    tools.splice(1..1, listings::tools());
    tools.extend(files::tools());
    tools
}

impl McpServer {
    pub(super) async fn call(
        &self,
        tool: &str,
        mut arguments: JsonObject,
        caller: &Caller<'_>,
    ) -> Result<CallToolResponse> {
        let (name, input) = match tool {
            _ if caller.answers_about_an_origin() => return Box::pin(self.take_origin_answer(caller)).await,
            "invoke_skill" => (take_name(&mut arguments)?, take_input(arguments)?),
            // Boxed, so that an invocation's future does not carry room for the others.
            _ => match Box::pin(self.call_other(tool, &mut arguments, caller)).await? {
                Some(response) => return Ok(response),
                None if self.skill_tools => (tool.to_owned(), arguments.into()),
                None => {
                    let message = format!("there is no tool named `{}`", excerpt(tool, 70));
                    return Err(Error::new(Code::NotFound, message, "Run a skill through `invoke_skill`."));
                }
            },
        };
        let input = Arc::new(input);
        let invoke = || self.session.invoke(&name, caller.request(input.clone()));
        let mut outcome =
            match self.with_consent(caller, &name, || async { needing_no_consent(invoke().await) }).await? {
                Answered::Now(outcome) => outcome,
                Answered::Later(question) => return Ok((*question).into()),
            };
        if let Some(stdio) = self.stdio.as_ref().filter(|_| !outcome.log.is_empty()) {
            (stdio.log)(&name, std::mem::take(&mut outcome.log));
        }
        if outcome.denials.is_empty() {
            return Ok(content::from_outcome(outcome).into());
        }
        Box::pin(self.ask_after_refusal(&name, outcome, caller)).await
    }

    /// There is no response if it is not a built-in tool.
    async fn call_other(
        &self,
        tool: &str,
        arguments: &mut JsonObject,
        caller: &Caller<'_>,
    ) -> Result<Option<CallToolResponse>> {
        Ok(Some(match tool {
            "list_skills" => self.list(arguments).await?.into(),
            "list_available_skills" => self.list_available(arguments).await?.into(),
            "skill_status" => content::from_json(&json!(self.session.status(&take_name(arguments)?).await?)).into(),
            "read_resource" => self.read(arguments, caller).await?,
            "run_skill_script" => self.run_script(arguments, caller).await?,
            "create_skill" => self.write(arguments, Writing::Create, caller).await?.into(),
            "edit_skill" => self.write(arguments, Writing::Edit, caller).await?.into(),
            "install_skill" => self.install(arguments, caller).await?.into(),
            "delete_skill" => self.delete(&take_name(arguments)?).await?.into(),
            "enable_skill" => self.switch(&take_name(arguments)?, true).await?.into(),
            "disable_skill" => self.switch(&take_name(arguments)?, false).await?.into(),
            "export_skill" => self.export(&take_name(arguments)?, caller).await?,
            _ => return Ok(None),
        }))
    }
}

impl Caller<'_> {
    pub(super) fn request(&self, input: Arc<Value>) -> Request {
        Request { cancel: Some(self.context.ct.clone()), ..Request::new(input) }
    }
}

/// An outcome that only says that consent is missing becomes that error.
pub(super) fn needing_no_consent(outcome: Outcome) -> Result<Outcome> {
    match &outcome.result {
        Err(error) if error.consent.is_some() => Err(error.clone()),
        _ => Ok(outcome),
    }
}

/// Some clients send an object, an array or a number as JSON text.
pub(super) fn take<T: serde::de::DeserializeOwned>(
    arguments: &mut JsonObject,
    key: &str,
    form: &str,
) -> Result<Option<T>> {
    let given = arguments.remove(key).unwrap_or_default();
    let from_text = given.as_str().and_then(|text| skillbox_model::json::parse(text).ok());
    let unfit = || Error::invalid_input(format!("`{key}` is not {form}"), "Correct it, or leave it out.");
    from_text.or_else(|| serde_json::from_value(given).ok()).ok_or_else(unfit)
}

pub(super) fn require_text(arguments: &mut JsonObject, key: &str, hint: &str) -> Result<String> {
    take_text(arguments, key)?.ok_or_else(|| Error::invalid_input(format!("`{key}` is required"), hint))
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
    // A slash command's synthetic call has this, and a model may copy that.
    arguments.remove("user_input");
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
