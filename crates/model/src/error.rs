//! The one error that leaves the runtime.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: a code for programs, what happened, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub hint: String,
    /// With `approval_required`, the id of the consent that the call waits for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consent: Option<Box<str>>,
}

/// What kind of failure an [`Error`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    NotFound,
    Disabled,
    /// A name or a path is taken.
    Conflict,
    InvalidInput,
    /// A file is not a skill that this host can run.
    InvalidSkill,
    /// A skill's config, a limit or `skillbox.toml` is wrong.
    InvalidConfig,
    BuildFailed,
    Timeout,
    OutOfFuel,
    OutOfMemory,
    QuotaExceeded,
    /// A permission is missing, or nothing could allow the call.
    Denied,
    /// There is no token, or it is not valid.
    Unauthenticated,
    /// An agent or a server has too much under way. Nothing was done.
    Overloaded,
    /// A new version waits for an admin, or a call for its user's consent.
    ApprovalRequired,
    /// A capability needs setting up, or a program that is not installed.
    Unavailable,
    /// A server or a host could not be reached, or broke off.
    Unreachable,
    SkillFailed,
    Cancelled,
    /// The home or the cache cannot be read or written.
    Storage,
    Internal,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into(), consent: None }
    }

    /// A failure of the disk under the home or the cache. `cause` should name the path.
    pub fn storage(cause: impl fmt::Display) -> Self {
        Self::new(
            Code::Storage,
            cause.to_string(),
            "Check that SKILLBOX_HOME and SKILLBOX_CACHE are on a local disk, are writable, and have free space.",
        )
    }

    /// A fault in skillbox itself.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Code::Internal, format!("{cause:#}"), "This is a fault in skillbox. Please report it.")
    }

    pub fn cancelled() -> Self {
        Self::new(Code::Cancelled, "the caller cancelled the run", "Call the skill again to start over.")
    }

    pub fn invalid_input(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::InvalidInput, message, hint)
    }

    /// Puts what the error is about, such as a path, before its message.
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "error[{}]: {}\nhint: {}", self.code, self.message, self.hint)
    }
}

impl std::error::Error for Error {}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
