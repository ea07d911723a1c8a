//! How a model learns which skills there are. Nothing here holds a skill's instructions.

use skillbox_model::Result;
use skillbox_model::text::{excerpt, one_line, printable};

use crate::{Found, Invoker, Session, SkillSummary};

/// The usual size of the prompt block: about 4,000 tokens.
pub const PROMPT_CHARS: usize = 16_000;

const OPENING: &str = "<available_skills>\n\
    To use a skill, call invoke_skill with its name as skill_name. Fetch a file that it lists with read_resource and that file's uri.\n\
    Choose by the descriptions, and invoke a skill before you act on it: the summary is never enough.\n";
const CLOSING: &str = "</available_skills>";
const ROOM_FOR_THE_COUNT: usize = 80;

impl Session {
    /// The skills that `by` may invoke, disabled ones included: by sequence, or for a query the best first.
    pub async fn list(&self, query: &str, by: Invoker) -> Result<Found> {
        Ok(self.core.find(&self.agent, query).await?.only(|skill| by.may_invoke(skill.invocable)))
    }

    /// As [`Session::list`], with only those that are enabled.
    pub async fn available(&self, query: &str, by: Invoker) -> Result<Found> {
        Ok(self.list(query, by).await?.only(|skill| skill.enabled))
    }

    /// The `<available_skills>` block for a system prompt, in at most that many characters. With no skills it is empty.
    pub async fn prompt_block(&self, max_chars: usize) -> Result<String> {
        let (skills, room) = (
            self.available("", Invoker::Model).await?,
            max_chars.checked_sub(OPENING.len() + CLOSING.len() + ROOM_FOR_THE_COUNT),
        );
        let Some(mut room) = room.filter(|_| skills.count() > 0) else { return Ok(String::new()) };
        // In a small block, one long description must not crowd the others out.
        let width = (room / 8).clamp(100, 400);
        let mut fits = |line: &String| room.checked_sub(line.encode_utf16().count()).map(|left| room = left).is_some();
        let lines = skills.fill(0, |skill| Some(line(skill, width)).filter(&mut fits)).await?;
        let rest = match skills.count() - lines.len() {
            0 => String::new(),
            more => format!("{more} more are not shown. Find them with list_available_skills and a query.\n"),
        };
        Ok([OPENING, &lines.concat(), &rest, CLOSING].concat())
    }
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
