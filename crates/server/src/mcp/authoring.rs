//! The tools with which a model writes and keeps its own skills.

use std::fmt::Write as _;

use rmcp::model::{CallToolResponse, CallToolResult, JsonObject, Tool, ToolAnnotations};
use serde_json::json;
use skillbox_model::{Error, Kind, Permission, Result};
use skillbox_runtime::{Draft, Effect, Writing, Written};

use super::asking::Caller;
use super::tools::{name_field, read_only, require_text, take_name, tool};
use super::{McpServer, content, files};

/// Together these are the authoring guide. Clients cut a tool's description at 2,048 characters, but not a field's.
const CREATE_SKILL: &str = include_str!("create_skill.txt");
const CONTEXT: &str = include_str!("context.txt");

pub(super) fn tools() -> [Tool; 7] {
    let named = |name, description| tool(name, description, json!({"name": name_field()}), &["name"]);
    let changing = |is_destructive| ToolAnnotations::new().destructive(is_destructive).open_world(false);
    let new_name = json!({"type": "string", "description": "The same name as in the source."});
    let files = files::schema(
        "Only with a SKILL.md: its other files, such as references/guide.md or scripts/run.py. In an edit, null deletes one and the rest are kept.",
    );
    let new_code = json!({"type": "string", "description": "The whole new source file, as for `create_skill`."});
    [
        tool("create_skill", CREATE_SKILL, json!({"name": new_name, "code": {"type": "string", "description": CONTEXT}, "files": files}), &["name", "code"])
            .annotate(changing(false)),
        tool(
            "edit_skill",
            "Replace a skill's Python source or SKILL.md; `export_skill` shows the present one. If the new one fails its checks, the \
             old one keeps serving. An edit of a skill that is shared, or that an admin has granted anything, waits for an admin.",
            json!({"name": name_field(), "code": new_code, "files": files}),
            &["name", "code"],
        )
        .annotate(changing(false)),
        tool(
            "install_skill",
            "Download a skill and install it for yourself. It never replaces one, and holds no permissions until an admin grants them.",
            json!({"url": {"type": "string", "description": "The http(s) URL of a .py, .wasm, SKILL.md or .zip file."}}),
            &["url"],
        )
        .annotate(changing(false).open_world(true)),
        named("delete_skill", "Delete one of your own skills, with its memory.").annotate(changing(true)),
        named("enable_skill", "Turn one of your own skills on again.").annotate(changing(false)),
        named("disable_skill", "Turn one of your own skills off, and keep everything about it.").annotate(changing(false)),
        named("export_skill", "Get a skill's source file.").annotate(read_only()),
    ]
}

impl McpServer {
    pub(super) async fn write(
        &self,
        arguments: &mut JsonObject,
        writing: Writing,
        caller: &Caller<'_>,
    ) -> Result<CallToolResult> {
        let name = take_name(arguments)?;
        let source = require_text(arguments, "code", "Give the whole Python source, or SKILL.md, as a string.")?;
        let draft = Draft { source, files: files::take_files(arguments)? };
        let written = caller.context.ct.run_until_cancelled(self.session.write(&name, draft, writing)).await;
        let written = written.ok_or_else(Error::cancelled)?.map_err(|error| match writing {
            Writing::Create => error.about("the skill was not created"),
            Writing::Edit | Writing::Ship => error.about("the skill was not changed"),
        })?;
        Ok(content::from_text(describe(&written, false)))
    }

    pub(super) async fn install(&self, arguments: &mut JsonObject, caller: &Caller<'_>) -> Result<CallToolResult> {
        let url = require_text(arguments, "url", "Give the http(s) URL of the skill's file.")?;
        let written = caller.context.ct.run_until_cancelled(self.session.install(&url)).await;
        let written =
            written.ok_or_else(Error::cancelled)?.map_err(|error| error.about("the skill was not installed"))?;
        Ok(content::from_text(describe(&written, true)))
    }

    pub(super) async fn delete(&self, name: &str) -> Result<CallToolResult> {
        Ok(content::from_text(format!("Deleted `{}`.", self.session.delete(name).await?.summary.name)))
    }

    pub(super) async fn switch(&self, name: &str, enabled: bool) -> Result<CallToolResult> {
        let (status, effect) = self.session.set_enabled(name, enabled).await?;
        Ok(content::from_text(format!("{}.", status.switched(effect))))
    }

    /// Source is also the first block, since some clients do not show a model embedded files.
    pub(super) async fn export(&self, name: &str, caller: &Caller<'_>) -> Result<CallToolResponse> {
        Ok(self.with_consent(caller, name, || self.session.export(name)).await?.respond(|(source, file)| {
            let mut result = source.map_or_else(|| CallToolResult::success(Vec::new()), content::from_text);
            result.content.extend(content::file_blocks(&file));
            result
        }))
    }
}

fn describe(Written { status, effect, warnings }: &Written, is_installed: bool) -> String {
    let (name, version) = (&status.summary.name, &status.summary.version);
    let address = status.summary.owner.as_ref().map_or_else(|| name.clone(), |owner| format!("{owner}/{name}"));
    let mut text = match effect {
        Effect::Created if is_installed => format!("Installed `{name}` {version}. Use it with `invoke_skill`."),
        Effect::Created if status.summary.kind == Kind::Instructions => format!("Created `{name}`."),
        Effect::Created => format!("Created `{name}`. Run it with `invoke_skill`."),
        Effect::Changed => format!("Updated `{name}` to version {version}."),
        Effect::Unchanged => format!("`{name}` already has that code."),
        Effect::Candidate => format!(
            "The edit of `{name}` is a candidate, and waits for approval: version {version} keeps serving. \
             Ask the user. An admin sees it with: skillbox review {address}"
        ),
    };
    if !status.summary.enabled {
        text.push_str("\nIt is still disabled.");
    }
    if let Some(owner) = status.summary.owner.as_ref().filter(|_| !status.missing_permissions.is_empty()) {
        let missing = status.missing_permissions.iter().map(Permission::quoted).collect::<Vec<_>>().join(" ");
        let command = if is_installed { format!("grant {address}") } else { format!("allow --agent {owner}") };
        let _ = write!(
            text,
            "\nIt lacks permissions that it lists. Ask the user. An admin gives them with: skillbox {command} {missing}"
        );
    }
    let needs_config = status.config_error.iter().map(|error| format!("{}. {}", error.message, error.hint));
    for warning in warnings.iter().cloned().chain(needs_config) {
        let _ = write!(text, "\nwarning: {warning}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guide_is_not_cut_by_clients_and_names_every_tool() {
        assert!(CREATE_SKILL.chars().count() <= 2048);
        assert!(skillbox_model::SAFE_TOOLS.iter().all(|tool| CONTEXT.contains(tool)));
    }
}
