//! The tools for an instruction skill's files: reading one, and running a script.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, JsonObject, Tool};
use serde::Deserialize;
use serde_json::{Value, json};
use skillbox_model::text::{decode, excerpt};
use skillbox_model::{Error, PostedFile, Result, SKILL_MD, parse_uri};
use skillbox_runtime::{Invoker, Script};

use super::asking::{Answered, Caller};
use super::tools::{name_field, needing_no_consent, read_only, require_text, take, take_name, take_text, tool};
use super::{McpServer, content};

/// Clients cut a tool's result at about 25,000 tokens.
const PAGE_CHARS: usize = 50_000;

pub(super) fn tools() -> [Tool; 2] {
    [
        tool(
            "read_resource",
            "Read one of the files that an instruction skill lists: text, an image, or any other. Long text comes in pages.",
            json!({
                "uri": {"type": "string", "description": "The file's `uri`, like skill://NAME/references/guide.md."},
                "offset": {"type": "integer", "minimum": 0, "description": "The character to start at, for the next page."},
            }),
            &["uri"],
        )
        .annotate(read_only()),
        tool(
            "run_skill_script",
            "Run a Python script that an instruction skill lists under `scripts`, in a sandbox, where its instructions say \
             to run it with python. You get its exit code, stdout and stderr, and the files that it wrote. It sees none of \
             your files: pass those that it needs in `files`, and name them in `args` by their relative paths. The skill's \
             own files are under /skill.",
            json!({
                "name": name_field(),
                "script": {"type": "string", "description": "Its path in the skill, like scripts/report.py."},
                "args": {"type": "array", "items": {"type": "string"}, "description": "Its command-line arguments."},
                "stdin": {"type": "string"},
                "files": schema("Files to put in its working directory."),
            }),
            &["name", "script"],
        ),
    ]
}

pub(super) fn schema(purpose: &str) -> Value {
    let description =
        format!(r#"{purpose} Each key is a relative path, and its value the text, or {{"base64": "..."}}."#);
    json!({"type": "object", "description": description, "additionalProperties": true})
}

/// A file that is given as `null` has no contents.
pub(super) fn take_files(arguments: &mut JsonObject) -> Result<BTreeMap<String, Option<Vec<u8>>>> {
    #[derive(Deserialize)]
    #[serde(untagged, deny_unknown_fields)]
    enum Contents {
        Text(String),
        Bytes { base64: String },
    }
    let form = r#"an object whose keys are paths, and whose values are text or {"base64": "..."}"#;
    let given: BTreeMap<String, Option<Contents>> = take(arguments, "files", form)?.unwrap_or_default();
    let read = |path: &str, contents| match contents {
        Contents::Text(text) => Ok(text.into_bytes()),
        Contents::Bytes { base64 } => base64::engine::general_purpose::STANDARD
            .decode(base64.split_whitespace().collect::<String>())
            .map_err(|cause| {
                Error::invalid_input(
                    format!("the file `{}` is not Base64: {cause}", excerpt(path, 100)),
                    "Give text as a plain string.",
                )
            }),
    };
    let file = |(path, contents): (String, Option<_>)| {
        Ok((path.trim_start_matches("./").to_owned(), contents.map(|contents| read(&path, contents)).transpose()?))
    };
    given.into_iter().map(file).collect()
}

impl McpServer {
    pub(super) async fn read(&self, arguments: &mut JsonObject, caller: &Caller<'_>) -> Result<CallToolResponse> {
        let uri = require_text(arguments, "uri", "Give a `uri` that `invoke_skill` listed.")?;
        let offset = take(arguments, "offset", "a whole number")?.unwrap_or(0);
        let file = self.with_consent(caller, parse_uri(&uri)?.0, || self.session.read(&uri, Invoker::Model)).await?;
        Ok(file.respond(|file| CallToolResult::success(blocks(&file, uri, offset))))
    }

    pub(super) async fn run_script(&self, arguments: &mut JsonObject, caller: &Caller<'_>) -> Result<CallToolResponse> {
        let name = take_name(arguments)?;
        let args: Vec<Value> = take(arguments, "args", "an array of strings")?.unwrap_or_default();
        let script = Arc::new(Script {
            stdout_as_file: false,
            path: require_text(arguments, "script", "Give one of the skill's `scripts`, like scripts/report.py.")?,
            args: args.iter().map(|arg| arg.as_str().map_or_else(|| arg.to_string(), String::from)).collect(),
            stdin: take_text(arguments, "stdin")?.unwrap_or_default(),
            files: take_files(arguments)?.into_iter().map(|(path, bytes)| (path, bytes.unwrap_or_default())).collect(),
        });
        if let Some(stray) = arguments.keys().next() {
            let message = format!("`{}` is not an argument of `run_skill_script`", excerpt(stray, 70));
            return Err(Error::invalid_input(message, "It takes `name`, `script`, `args`, `stdin` and `files`."));
        }
        let run = || async {
            needing_no_consent(self.session.run_script(&name, script.clone(), caller.request(Arc::default())).await)
        };
        let outcome = match self.with_consent(caller, &name, run).await? {
            Answered::Now(outcome) => outcome,
            Answered::Later(question) => return Ok((*question).into()),
        };
        let has_failed = outcome.result.as_ref().is_ok_and(|output| Script::ending(output).exit_code != 0);
        let mut response = self.ask_after_refusal(&name, outcome, caller).await?;
        if let CallToolResponse::Complete(result) = &mut response {
            result.is_error = result.is_error.map(|is_error| is_error || has_failed);
        }
        Ok(response)
    }
}

/// A SKILL.md is never cut.
fn blocks(file: &PostedFile, uri: String, offset: usize) -> Vec<ContentBlock> {
    let text = decode(&file.data).filter(|text| !text.contains('\0') && !text.starts_with("%PDF"));
    let Some(text) = text else {
        return vec![
            content::media_block(file).unwrap_or_else(|| ContentBlock::resource(content::contents(file, uri))),
        ];
    };
    let (total, size) = (text.chars().count(), if file.filename == SKILL_MD { usize::MAX } else { PAGE_CHARS });
    let end = offset.saturating_add(size).min(total);
    let mut blocks = vec![ContentBlock::text(text.chars().skip(offset).take(size).collect::<String>())];
    if end < total {
        blocks
            .push(ContentBlock::text(format!("[characters {offset} to {end} of {total}; continue with offset={end}]")));
    } else if offset > total {
        blocks.push(ContentBlock::text(format!("[the file has only {total} characters]")));
    }
    blocks
}
