//! `/name trailing text`, for programs that hold the conversation. It takes no model round trip.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use skillbox_model::{Code, Kind, Outcome, Result, fields, name_key};

use crate::running::next_run_id;
use crate::{Invoker, Request, Session, SkillSummary};

/// A slash command that has run.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Slash {
    pub skill: String,
    /// For the chat's log: `tool_call`, `tool_result`, and a `user_message` if there was trailing text.
    pub events: Vec<Value>,
    /// For the model's next turn: `function_call`, `function_call_output`, and the user's text if there was any.
    pub conversation: Vec<Value>,
    pub outcome: Outcome,
}

impl Session {
    /// The names for a popover after `/`: the program's own commands, and then the skills in their order.
    pub async fn slash_commands(&self, prefix: &str, built_in: &[&str]) -> Result<Vec<String>> {
        let skills = self.available("", Invoker::User).await?;
        let skills = skills.names().filter(|name| !is_among(name, built_in));
        let names = built_in.iter().copied().chain(skills).filter(|name| name_key(name).starts_with(&name_key(prefix)));
        Ok(names.map(String::from).collect())
    }

    /// Runs what the user typed. It is `None`, for the program to deal with, unless it names a skill that this user can
    /// invoke and is none of `built_in`. A skill that needs consent fails with `approval_required`, as on any path.
    pub async fn slash(&self, typed: &str, built_in: &[&str]) -> Result<Option<Slash>> {
        let Some(command) = typed.trim().strip_prefix('/') else { return Ok(None) };
        let (word, text) =
            command.split_once(char::is_whitespace).map_or((command, ""), |(word, text)| (word, text.trim()));
        let skill = self.available("", Invoker::User).await?.named(word).await?;
        let Some(skill) = skill.filter(|_| !is_among(word, built_in)) else { return Ok(None) };

        let (mut arguments, input) = (json!({"skill_name": skill.name}), input_for(&skill, text)?);
        if !text.is_empty() {
            arguments["user_input"] = text.into();
        }
        let outcome = self.invoke(&skill.name, Request { by: Invoker::User, ..Request::new(input) }).await;
        let result = match &outcome.result {
            Err(error) if error.code == Code::ApprovalRequired => return Err(error.clone()),
            Err(error) => json!({"error": error}),
            Ok(output) if skill.kind == Kind::Instructions => serde_json::from_str(output).unwrap_or_default(),
            Ok(output) => json!({"output": output}),
        };
        let call_id = format!("slash_skill_{}_{:08x}", skill.name, next_run_id() & 0xffff_ffff);
        let mut conversation = vec![
            json!({"type": "function_call", "name": "invoke_skill", "arguments": arguments.to_string(), "call_id": call_id}),
            json!({"type": "function_call_output", "call_id": call_id, "output": result.to_string()}),
        ];
        let mut events = vec![
            json!({"kind": "tool_call", "name": "invoke_skill", "arguments": arguments, "call_id": call_id}),
            json!({"kind": "tool_result", "name": "invoke_skill", "result": result, "call_id": call_id}),
        ];
        if !text.is_empty() {
            conversation.push(json!({"role": "user", "content": [{"type": "input_text", "text": text}]}));
            events.push(json!({"kind": "user_message", "content": text, "attachments": []}));
        }
        Ok(Some(Slash { skill: skill.name.clone(), events, conversation, outcome }))
    }
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| name_key(other.trim_start_matches('/')) == name_key(name))
}

/// A program takes the text as its input if that is a JSON object, and else as the one text field that it needs.
fn input_for(skill: &SkillSummary, text: &str) -> Result<Value> {
    if text.is_empty() || skill.kind == Kind::Instructions {
        return Ok(json!({}));
    } else if serde_json::from_str::<Map<_, _>>(text).is_ok() {
        return crate::parse_input(text);
    }
    let all: Vec<_> = fields(&skill.input_schema).collect();
    let needed: Vec<_> = all.iter().filter(|field| field.is_required || all.len() == 1).collect();
    let key = match needed[..] {
        [only] if only.kind == Some("string") => only.name,
        _ => "user_input",
    };
    Ok(json!({key: text}))
}
