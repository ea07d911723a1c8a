//! How a model learns which skills there are. Nothing here holds a skill's instructions.

use std::sync::Arc;

use skillbox_capabilities::blocking;
use skillbox_model::Result;
use skillbox_model::text::{excerpt, one_line, printable};

use crate::{Invoker, Session, SkillSummary};

/// The usual size of the prompt block: about 4,000 tokens.
pub const PROMPT_CHARS: usize = 16_000;

const OPENING: &str = "<available_skills>\n\
    To use a skill, call invoke_skill with its name as skill_name. Fetch a file that it lists with read_resource and that file's uri.\n\
    Choose by the descriptions, and invoke a skill before you act on it: the summary is never enough.\n";
const CLOSING: &str = "</available_skills>";
const ROOM_FOR_THE_COUNT: usize = 80;

impl Session {
    /// The skills that `by` may invoke, disabled ones included: by sequence, or for a query the best first.
    pub async fn list(&self, query: &str, by: Invoker) -> Result<Vec<Arc<SkillSummary>>> {
        let (core, agent, query) = (self.core.clone(), self.agent.clone(), query.to_owned());
        let mut skills = blocking(move || core.listing(&agent)?.search(&query)).await?;
        skills.retain(|skill| by.may_invoke(skill.invocable));
        Ok(skills)
    }

    /// As [`Session::list`], with only those that are enabled.
    pub async fn available(&self, query: &str, by: Invoker) -> Result<Vec<Arc<SkillSummary>>> {
        let mut skills = self.list(query, by).await?;
        skills.retain(|skill| skill.enabled);
        Ok(skills)
    }

    /// The `<available_skills>` block for a system prompt, in at most that many characters. With no skills it is empty.
    pub async fn prompt_block(&self, max_chars: usize) -> Result<String> {
        Ok(block(&self.available("", Invoker::Model).await?, max_chars))
    }
}

fn block(skills: &[Arc<SkillSummary>], max_chars: usize) -> String {
    let Some(mut room) =
        max_chars.checked_sub(OPENING.len() + CLOSING.len() + ROOM_FOR_THE_COUNT).filter(|_| !skills.is_empty())
    else {
        return String::new();
    };
    // In a small block, one long description must not crowd the others out.
    let width = (room / 8).clamp(100, 400);
    let fits = |line: &String| room.checked_sub(line.encode_utf16().count()).map(|left| room = left).is_some();
    let lines: Vec<_> = skills.iter().map(|skill| line(skill, width)).take_while(fits).collect();
    let rest = match skills.len() - lines.len() {
        0 => String::new(),
        more => format!("{more} more are not shown. Find them with list_available_skills and a query.\n"),
    };
    [OPENING, &lines.concat(), &rest, CLOSING].concat()
}

fn line(skill: &SkillSummary, width: usize) -> String {
    let shown = |text: &str| {
        printable(&excerpt(&one_line(text), width)).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
    };
    let description = shown(skill.description.trim().lines().next().unwrap_or_default());
    let use_when = skill.use_when.as_deref().map(|text| format!(" (use when: {})", shown(text))).unwrap_or_default();
    let approval = if skill.requires_user_approval { " (needs the user's approval)" } else { "" };
    format!("- `{}`: {description}{use_when}{approval}\n", skill.name)
}
