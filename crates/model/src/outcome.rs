//! Everything that comes of one invocation.

use std::fmt;

use base64::Engine as _;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Code, Error, Permission, Result};

/// The result of a run, with what the skill sent and used. A failed run has these too.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub result: Result<String>,
    pub messages: Vec<String>,
    pub files: Vec<PostedFile>,
    /// The host calls that were refused. The host reports them, since a skill can swallow them.
    pub denials: Vec<Denial>,
    /// The skill's log, stdout and stderr. It is for people, never for the calling model.
    pub log: String,
    pub usage: Usage,
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        Self::of(Err(error))
    }
}

impl Outcome {
    /// One for which no guest ran.
    pub fn of(result: Result<String>) -> Self {
        Self {
            result,
            messages: Vec::new(),
            files: Vec::new(),
            denials: Vec::new(),
            log: String::new(),
            usage: Usage::default(),
        }
    }
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Outcome", 8)?;
        fields.serialize_field("ok", &self.result.is_ok())?;
        fields.serialize_field("output", &self.result.as_ref().ok())?;
        fields.serialize_field("messages", &self.messages)?;
        fields.serialize_field("files", &self.files)?;
        fields.serialize_field("denials", &self.denials)?;
        fields.serialize_field("log", &self.log)?;
        fields.serialize_field("usage", &self.usage)?;
        fields.serialize_field("error", &self.result.as_ref().err())?;
        fields.end()
    }
}

/// A file for the caller. Its name has no control character, and no folder unless a script made it in one.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct PostedFile {
    pub filename: String,
    pub caption: String,
    #[serde(skip)]
    pub data: Vec<u8>,
}

impl PostedFile {
    /// The media type that its name and its bytes stand for.
    pub fn mimetype(&self) -> &'static str {
        crate::mimetype_of(&self.filename, &self.data)
    }

    pub fn base64(&self) -> String {
        base64::engine::general_purpose::STANDARD.encode(&self.data)
    }
}

impl Serialize for PostedFile {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("PostedFile", 5)?;
        fields.serialize_field("filename", &self.filename)?;
        fields.serialize_field("caption", &self.caption)?;
        fields.serialize_field("mimetype", self.mimetype())?;
        fields.serialize_field("size", &self.data.len())?;
        fields.serialize_field("base64", &self.base64())?;
        fields.end()
    }
}

/// A host call that was refused, `count` times for the same reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub call: String,
    pub code: Code,
    pub message: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hint: String,
    /// The permission that would have let the call through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permission: Option<Permission>,
    pub count: u64,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { call, code, message, count, .. } = self;
        write!(f, "refused[{code}]: {count} × `{call}`: {message}")
    }
}

/// What a run used. Calls past their quota are not counted here, but among the denials.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub wall_time_ms: f64,
    pub fuel: u64,
    pub memory_bytes: u64,
    pub output_chars: u64,
    pub truncated: bool,
    pub host_calls: u64,
    pub tool_calls: u64,
    pub http_requests: u64,
    pub shell_commands: u64,
    pub messages_sent: u64,
    pub files_sent: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub skill_calls: u64,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde calls it")]
fn is_zero(count: &u64) -> bool {
    *count == 0
}
