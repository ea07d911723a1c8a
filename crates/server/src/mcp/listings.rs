//! The tools that list skills. However many there are, an answer is one page, and says how many remain.

use std::sync::Arc;

use rmcp::model::{CallToolResult, JsonObject, Tool};
use serde_json::{Value, json};
use skillbox_model::text::excerpt;
use skillbox_model::{Error, Kind, Result};
use skillbox_runtime::{Found, Invoker, SkillSummary};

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
        page(&self.session.list(&query, Invoker::Model).await?, &query, arguments, in_full).await
    }

    pub(super) async fn list_available(&self, arguments: &mut JsonObject) -> Result<CallToolResult> {
        let query = take_text(arguments, "query")?.unwrap_or_default();
        page(&self.session.available(&query, Invoker::Model).await?, &query, arguments, in_brief).await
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

async fn page(
    skills: &Found,
    query: &str,
    arguments: &mut JsonObject,
    show: fn(&SkillSummary) -> Value,
) -> Result<CallToolResult> {
    arguments.retain(|_, value| value != "");
    let start = take(arguments, "cursor", "a `next_cursor` from an earlier answer")?.unwrap_or(0).min(skills.count());
    let (most, mut count, mut bytes) = (if query.trim().is_empty() { usize::MAX } else { MAX_HITS }, 0, 0);
    let mut fits = |entry: &Value| {
        (count, bytes) = (count + 1, bytes + entry.to_string().len());
        count == 1 || (count <= most && bytes <= MAX_PAGE_BYTES)
    };
    let shown = skills.fill(start, |skill| Some(show(skill)).filter(&mut fits)).await?;
    let next = start + shown.len();
    let mut answer = json!({"skills": shown, "remaining": skills.count() - next});
    if next < skills.count() {
        answer["next_cursor"] = next.to_string().into();
        answer["note"] =
            format!("{} more are not shown. Search with `query`, or go on with `cursor`.", skills.count() - next)
                .into();
    } else if skills.count() == 0 && most == MAX_HITS {
        answer["note"] = "None matches. Try other words, or no `query`.".into();
    }
    Ok(content::from_json(&answer))
}

/// One page of a protocol's own listing, and the cursor of the next.
pub(super) async fn protocol_page(
    all: &Found,
    cursor: Option<String>,
    size: usize,
) -> Result<(Vec<Arc<SkillSummary>>, Option<String>)> {
    let unknown = |_| Error::invalid_input("that is not a cursor of this server's", "Start again without one.");
    let start = cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>()).map_err(unknown)?.min(all.count());
    Ok((all.read(start, size).await?, (start + size < all.count()).then(|| (start + size).to_string())))
}
