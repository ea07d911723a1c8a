//! The tools that list skills. However many there are, an answer is one page, and says how many remain.

use std::sync::Arc;

use rmcp::model::{CallToolResult, JsonObject, Tool};
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Error, Kind, Result};
use skillbox_runtime::{Invoker, SkillSummary};

use super::tools::{read_only, take, take_text, tool};
use super::{McpServer, content};

/// About 6,000 tokens.
const MAX_PAGE_BYTES: usize = 24_000;
const MAX_HITS: usize = 20;
const MAX_TEXT_CHARS: usize = 1500;

pub(super) fn tools() -> [Tool; 2] {
    let arguments = json!({
        "query": {"type": "string", "description": "A few words for the task. The best matches come first."},
        "cursor": {"type": "string", "description": "The `next_cursor` of an answer, with the same `query`, for the next page."},
    });
    [
        tool(
            "list_available_skills",
            "Call this first in each conversation, again about every 10 messages, and whenever a request might have a \
             skill. It lists the skills that you can use, and when each applies. It does not give their instructions: \
             when one fits, call `invoke_skill`. One that requires user approval runs only once the user has given it.",
            arguments.clone(),
            &[],
        ),
        tool(
            "list_skills",
            "List or search all skills, disabled ones too, with each one's kind, version and input.",
            arguments,
            &[],
        ),
    ]
    .map(|tool| tool.annotate(read_only()))
}

impl McpServer {
    pub(super) async fn list(&self, arguments: &mut JsonObject) -> Result<CallToolResult> {
        let query = take_text(arguments, "query")?.unwrap_or_default();
        page(&self.session.list(&query, Invoker::Model).await?, &query, arguments, in_full)
    }

    pub(super) async fn list_available(&self, arguments: &mut JsonObject) -> Result<CallToolResult> {
        let query = take_text(arguments, "query")?.unwrap_or_default();
        page(&self.session.available(&query, Invoker::Model).await?, &query, arguments, in_brief)
    }
}

fn in_brief(skill: &SkillSummary) -> Value {
    json!({
        "name": skill.name,
        "description": excerpt(&skill.description, MAX_TEXT_CHARS),
        "use_when": skill.use_when.as_deref().map(|text| excerpt(text, MAX_TEXT_CHARS)),
        "requires_user_approval": skill.requires_user_approval,
    })
}

fn in_full(skill: &SkillSummary) -> Value {
    let mut entry = in_brief(skill);
    (entry["kind"], entry["version"], entry["enabled"]) =
        (json!(skill.kind), json!(skill.version), skill.enabled.into());
    if skill.kind != Kind::Instructions {
        // One skill's huge schema must not crowd the others out.
        let is_huge = skill.input_schema.to_string().len() > MAX_PAGE_BYTES / 5;
        entry["input_schema"] =
            if is_huge { "Too long to list; `skill_status` shows it.".into() } else { skill.input_schema.clone() };
    }
    entry
}

fn page(
    skills: &[Arc<SkillSummary>],
    query: &str,
    arguments: &mut JsonObject,
    show: fn(&SkillSummary) -> Value,
) -> Result<CallToolResult> {
    arguments.retain(|_, value| value != "");
    let start = take(arguments, "cursor", "a `next_cursor` from an earlier answer")?.unwrap_or(0).min(skills.len());
    let (most, mut bytes) = (if query.trim().is_empty() { usize::MAX } else { MAX_HITS }, 0);
    let fits = |entry: &Value| {
        let is_first = bytes == 0;
        bytes += entry.to_string().len();
        is_first || bytes <= MAX_PAGE_BYTES
    };
    let shown: Vec<_> = skills[start..].iter().take(most).map(|skill| show(skill)).take_while(fits).collect();
    let next = start + shown.len();
    let mut answer = json!({"skills": shown, "remaining": skills.len() - next});
    if next < skills.len() {
        answer["next_cursor"] = next.to_string().into();
        answer["note"] =
            format!("{} more are not shown. Search with `query`, or go on with `cursor`.", skills.len() - next).into();
    } else if skills.is_empty() && most == MAX_HITS {
        answer["note"] = "None matches. Try other words, or no `query`.".into();
    }
    Ok(content::from_json(&answer))
}

/// One page of a protocol's own listing, and the cursor of the next.
pub(super) fn protocol_page<T>(all: &[T], cursor: Option<String>, size: usize) -> Result<(&[T], Option<String>)> {
    let unknown = |_| Error::invalid_input("that is not a cursor of this server's", "Start again without one.");
    let start = cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>()).map_err(unknown)?.min(all.len());
    let end = all.len().min(start + size);
    Ok((&all[start..end], (end < all.len()).then(|| end.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mcp::skill_tools::tests::summary;

    #[test]
    fn pages_are_bounded_say_how_many_remain_and_miss_nothing() {
        let skills: Vec<_> = (0..5000).map(|number| Arc::new(summary(&format!("s{number}"), json!({})))).collect();
        let (mut arguments, mut seen) = (JsonObject::new(), 0);
        while seen < skills.len() {
            let text = json!(page(&skills, "", &mut arguments, in_full).unwrap())["content"][0]["text"].take();
            let answer: Value = serde_json::from_str(text.as_str().unwrap()).unwrap();
            assert!(
                answer.to_string().len() < MAX_PAGE_BYTES + 1000 && answer["skills"][0]["name"] == format!("s{seen}")
            );
            seen += answer["skills"].as_array().unwrap().len();
            assert_eq!((&answer["remaining"], answer["next_cursor"].is_null()), (&json!(5000 - seen), seen == 5000));
            arguments.insert("cursor".to_owned(), answer["next_cursor"].clone());
        }
    }
}
