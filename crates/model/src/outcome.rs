//! Everything that comes of one invocation.

use std::fmt;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Code, Error, Permission, Result};

/// The result of a run, with what the skill sent and used. A failed run has these too.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(from = "Shown")]
#[schemars(with = "Shown")]
pub struct Outcome {
    pub result: Result<String>,
    pub messages: Vec<String>,
    pub files: Vec<PostedFile>,
    /// The host calls that were refused. The host reports them, since a skill can swallow them.
    pub denials: Vec<Denial>,
    /// The skill's log, stdout and stderr. It is for people, never for the calling model.
    pub log: String,
    pub usage: Usage,
    /// For the audit record.
    pub calls: Vec<TimedCall>,
}

/// The result of a run: `output` if it is `ok`, and else `error`.
#[derive(Deserialize, JsonSchema)]
#[schemars(rename = "Outcome")]
struct Shown {
    ok: bool,
    output: Option<String>,
    messages: Vec<String>,
    files: Vec<PostedFile>,
    denials: Vec<Denial>,
    log: String,
    usage: Usage,
    error: Option<Error>,
}

impl From<Shown> for Outcome {
    fn from(Shown { ok, output, messages, files, denials, log, usage, error }: Shown) -> Self {
        let result = error.filter(|_| !ok).map_or_else(|| Ok(output.unwrap_or_default()), Err);
        Self { result, messages, files, denials, log, usage, calls: Vec::new() }
    }
}

/// One of a run's first calls to its host, other than for its log or its config.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TimedCall {
    pub call: String,
    /// Since the run began.
    pub start_us: u64,
    /// There is none if the run ended first.
    pub took_us: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Code>,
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
            calls: Vec::new(),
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
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct PostedFile {
    pub filename: String,
    pub caption: String,
    #[serde(default, rename = "base64", deserialize_with = "from_base64")]
    #[schemars(with = "String")]
    pub data: Vec<u8>,
}

/// Bytes that are Base64 in JSON.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(with = "String")]
pub struct Base64(#[serde(deserialize_with = "from_base64")] pub Vec<u8>);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&base64::display::Base64Display::new(&self.0, &STANDARD))
    }
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    STANDARD
        .decode(String::deserialize(deserializer)?)
        .map_err(|cause| D::Error::custom(format!("not Base64: {cause}")))
}

impl PostedFile {
    /// The media type that its name and its bytes stand for.
    pub fn mimetype(&self) -> &'static str {
        crate::mimetype_of(&self.filename, &self.data)
    }

    pub fn base64(&self) -> String {
        STANDARD.encode(&self.data)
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skill_calls: u64,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde calls it")]
fn is_zero(count: &u64) -> bool {
    *count == 0
}
