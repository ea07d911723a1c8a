//! The log of each channel: what skills posted there, and the messages that an embedder adds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::text::excerpt;
use skillbox_model::{Error, Result, check_label};

use crate::Vault;
use crate::corpus::{Corpus, Document, Owner};

const MAX_MESSAGE_BYTES: usize = 1 << 20;
const SHOWN_CHARS: usize = 500;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    /// The speaker's role, such as `user` or `assistant`. What skills post has `skill`.
    #[serde(rename = "type", alias = "role")]
    pub role: String,
    pub content: String,
    /// Seconds since 1970. Without one, the time at which it is added.
    #[serde(default)]
    pub timestamp: Option<f64>,
    #[serde(default = "caller", alias = "channel")]
    pub channel_id: String,
    /// Who spoke: a user's id, or a skill's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
}

fn caller() -> String {
    skillbox_model::CALLER.to_owned()
}

/// Adds all the messages or none.
pub fn add(corpus: &Corpus, vault: &Vault, owner: &Owner, messages: Vec<Message>) -> Result<()> {
    corpus.change(|edit| {
        messages.into_iter().try_for_each(|mut message| {
            check_label(&message.channel_id, "a channel's id")?;
            check_label(&message.role, "a role")?;
            if message.content.len() > MAX_MESSAGE_BYTES || message.user_id.as_ref().is_some_and(|id| id.len() > 256) {
                return Err(Error::invalid_input(
                    "the message is too large",
                    "A message has at most 1 MiB, and a user's id 256 bytes.",
                ));
            }
            let mut content = std::mem::take(&mut message.content);
            vault.mask(&mut content);
            let details = serde_json::to_value(message).map_err(Error::internal)?;
            edit.set(owner, &edit.next_name()?, Some((&content, details))).map(drop)
        })
    })
}

/// The best matches, each once, and cut to the start of its best passage.
pub fn search(corpus: &Corpus, vault: &Vault, reader: &Owner, query: &str, limit: u32) -> Result<Vec<Message>> {
    let mut seen = std::collections::HashSet::new();
    let hits = corpus.search(reader, query, limit)?.into_iter().filter(|hit| seen.insert(hit.document.name.clone()));
    hits.map(|mut hit| {
        vault.mask(&mut hit.content);
        message(hit.document, excerpt(&hit.content, SHOWN_CHARS).into_owned())
    })
    .collect()
}

/// The latest messages, of one channel or of all, oldest first.
pub fn latest(corpus: &Corpus, reader: &Owner, channel: Option<&str>, limit: usize) -> Result<Vec<Message>> {
    let mut documents = corpus.documents(reader)?;
    documents.retain(|document| channel.is_none_or(|id| document.details["channel_id"] == id));
    documents.sort_by(|a, b| a.name.cmp(&b.name));
    let shown = documents.split_off(documents.len().saturating_sub(limit));
    shown.into_iter().map(|document| corpus.text(&document).and_then(|content| message(document, content))).collect()
}

fn message(document: Document, content: String) -> Result<Message> {
    let message: Message = serde_json::from_value(document.details).map_err(Error::storage)?;
    Ok(Message { content, timestamp: message.timestamp.or(Some(document.time.as_duration().as_secs_f64())), ..message })
}
