//! Skills as prompts, which clients offer as slash commands, and completion of their arguments.

use std::sync::Arc;

use rmcp::model::{
    CompleteRequestParams, CompleteResult, CompletionInfo, GetPromptResponse, GetPromptResult, JsonObject,
    ListPromptsResult, Prompt, PromptArgument, PromptMessage, Role,
};
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Error, Kind, Result, fields, name_key};
use skillbox_runtime::{Invoker, Request, SkillSummary};

use super::McpServer;
use super::asking::Caller;
use super::listings::protocol_page;

/// An instruction skill's one argument: whatever the user types after the command.
const TEXT: &str = "arguments";

impl McpServer {
    pub(super) async fn prompts(&self, cursor: Option<String>) -> Result<ListPromptsResult> {
        let skills = self.session.available("", Invoker::User).await?;
        let (skills, next_cursor) = protocol_page(&skills, cursor, 200).await?;
        let prompt = |skill: &Arc<SkillSummary>| {
            Prompt::new(&skill.name, Some(excerpt(&skill.description, 1023)), Some(arguments_of(skill)))
                .with_title(&skill.label)
        };
        let mut result = ListPromptsResult::with_all_items(skills.iter().map(prompt).collect());
        result.next_cursor = next_cursor;
        Ok(result)
    }

    /// Getting a prompt has no effect, so for a program it only asks the model to run it.
    pub(super) async fn prompt(
        &self,
        name: &str,
        arguments: JsonObject,
        caller: &Caller<'_>,
    ) -> Result<GetPromptResponse> {
        let said = |texts: Vec<String>| {
            GetPromptResult::new(texts.into_iter().map(|text| PromptMessage::new_text(Role::User, text)).collect())
        };
        if let Some(program) = self.offered(name).await?.filter(|skill| skill.kind != Kind::Instructions) {
            let call = json!({"name": program.name, "input": typed(arguments, &program.input_schema)});
            return Ok(said(vec![format!("Call invoke_skill with {call}, and tell me the result.")]).into());
        }
        // This fails unless it is an instruction skill that the agent may see, so no program runs below.
        self.session.manifest(name).await?;
        let invoke = || async {
            self.session.invoke(name, Request { by: Invoker::User, ..caller.request(json!({}).into()) }).await.result
        };
        Ok(self.with_consent(caller, name, invoke).await?.respond(|output| {
            let mut skill: JsonObject = serde_json::from_str(&output).unwrap_or_default();
            let body = skill.shift_remove("body").and_then(|body| body.as_str().map(String::from)).unwrap_or_default();
            let has_files = skill.get("resources").is_some_and(|files| files.get(0).is_some());
            let files = has_files
                .then(|| format!("The files of this skill, which read_resource fetches: {}", Value::Object(skill)));
            // The user's text follows the body. It is never put into it.
            let typed = arguments.get(TEXT).and_then(Value::as_str).map(String::from);
            said([Some(body), files, typed].into_iter().flatten().filter(|text| !text.trim().is_empty()).collect())
        }))
    }

    pub(super) async fn completions(&self, request: &CompleteRequestParams) -> Result<CompleteResult> {
        let (argument, typed) = (request.argument.name.as_str(), name_key(&request.argument.value));
        let earlier = |key: &str| request.context.as_ref()?.arguments.as_ref()?.get(key).cloned();
        let mut values = match request.r#ref.as_prompt_name() {
            Some(name) => self.offered(name).await?.map(|skill| choices(&skill, argument)).unwrap_or_default(),
            None if argument == "name" => {
                self.instruction_skills(Invoker::Program).await?.names().map(|name| name.replace('_', "-")).collect()
            }
            None => {
                let manifest = self.session.manifest(&earlier("name").unwrap_or_default()).await;
                manifest.map(|manifest| manifest.files.into_iter().map(|file| file.path).collect()).unwrap_or_default()
            }
        };
        values.retain(|value| name_key(value).starts_with(&typed));
        let total = values.len();
        values.truncate(CompletionInfo::MAX_VALUES);
        let info = CompletionInfo::with_pagination(values, total.try_into().ok(), total > CompletionInfo::MAX_VALUES);
        Ok(CompleteResult::new(info.map_err(Error::internal)?))
    }

    async fn offered(&self, name: &str) -> Result<Option<Arc<SkillSummary>>> {
        self.session.available("", Invoker::User).await?.named(name).await
    }
}

fn arguments_of(skill: &SkillSummary) -> Vec<PromptArgument> {
    let argument = |name: &str, description: Option<&str>, is_required| {
        let mut argument = PromptArgument::new(name).with_required(is_required);
        argument.description = description.map(|text| excerpt(text, 300).into_owned());
        argument
    };
    if skill.kind == Kind::Instructions {
        return vec![argument(TEXT, skill.argument_hint.as_deref().or(Some("Anything to add")), false)];
    }
    fields(&skill.input_schema).map(|field| argument(field.name, field.description, field.is_required)).collect()
}

/// A prompt's arguments are all text, and a client sends those that were not filled in as empty.
fn typed(mut arguments: JsonObject, schema: &Value) -> JsonObject {
    arguments.retain(|_, value| value != "");
    for field in fields(schema).filter(|field| field.kind.is_some_and(|kind| kind != "string")) {
        if let Some(value) = arguments.get_mut(field.name)
            && let Some(parsed) = value.as_str().and_then(|text| skillbox_model::json::parse(text).ok())
        {
            *value = parsed;
        }
    }
    arguments
}

/// A field's `enum`, or the words that an `argument-hint` such as `[start|stop] [name]` offers first.
fn choices(skill: &SkillSummary, argument: &str) -> Vec<String> {
    let field = &skill.input_schema["properties"][argument];
    if field["type"] == "boolean" {
        return vec!["true".to_owned(), "false".to_owned()];
    }
    let listed = field["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
    let hint = skill.argument_hint.as_deref().filter(|_| argument == TEXT).unwrap_or_default().replace(" | ", "|");
    let words = hint
        .split_whitespace()
        .next()
        .filter(|first| first.contains('|'))
        .into_iter()
        .flat_map(|first| first.split('|'));
    listed.chain(words.map(|word| word.trim_matches(['[', ']', '<', '>', '(', ')']).to_owned())).collect()
}
