//! Outcomes as MCP results.
//!
//! There is no `structuredContent`: some clients then show the model that alone, and drop the text.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;
use skillbox_model::{Denial, Outcome, PostedFile, uri_of};

/// Model APIs fail the whole conversation on an image of another type, or a larger one.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_MEDIA_BYTES: usize = 3_750_000;

pub(super) fn from_json(value: &Value) -> CallToolResult {
    from_text(value.to_string())
}

/// The output or the error first, then messages, files and refusals. Never the log.
pub(super) fn from_outcome(outcome: Outcome) -> CallToolResult {
    let is_ok = outcome.result.is_ok();
    let mut blocks = vec![ContentBlock::text(outcome.result.unwrap_or_else(|error| error.to_string()))];
    blocks.extend(outcome.messages.into_iter().map(ContentBlock::text));
    for file in outcome.files {
        blocks.extend(file_blocks(&file));
    }
    blocks.extend(outcome.denials.iter().map(denial_block));
    if is_ok { CallToolResult::success(blocks) } else { CallToolResult::error(blocks) }
}

pub(super) fn from_text(text: impl Into<String>) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(text)])
}

pub(super) fn file_blocks(file: &PostedFile) -> [ContentBlock; 2] {
    let caption = if file.caption.is_empty() { String::new() } else { format!(": {}", file.caption) };
    [ContentBlock::text(format!("File `{}` ({} bytes){caption}", file.filename, file.data.len())), file_block(file)]
}

fn file_block(file: &PostedFile) -> ContentBlock {
    let uri = uri_of("file", &file.filename).replacen("skill:", "skillbox:", 1);
    media_block(file).unwrap_or_else(|| ContentBlock::resource(contents(file, uri)))
}

/// An image or a sound, if it is one that a model's API takes.
pub(super) fn media_block(file: &PostedFile) -> Option<ContentBlock> {
    match infer::get(&file.data).filter(|_| file.data.len() <= MAX_MEDIA_BYTES)?.mime_type() {
        image if IMAGE_TYPES.contains(&image) => Some(ContentBlock::image(file.base64(), image)),
        sound if sound.starts_with("audio/") => Some(ContentBlock::audio(file.base64(), sound)),
        _ => None,
    }
}

/// The bytes exactly: as text if they are UTF-8.
pub(super) fn contents(file: &PostedFile, uri: String) -> ResourceContents {
    let contents = match str::from_utf8(&file.data) {
        Ok(text) if !text.contains('\0') => ResourceContents::text(text, uri),
        _ => ResourceContents::blob(file.base64(), uri),
    };
    contents.with_mime_type(file.mimetype())
}

fn denial_block(denial: &Denial) -> ContentBlock {
    ContentBlock::text(format!("{denial}\nThe output may be incomplete. {}", denial.hint))
}
