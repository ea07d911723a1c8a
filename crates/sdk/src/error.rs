//! Errors from the host, and from skills.

use std::fmt;

use crate::bindings::skillbox::skill::types;

/// What a skill, and every call to its context, returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, as the caller will read it. `?` turns any standard error, or text, into one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    /// A word to match on, such as `quota_exceeded` or `unavailable`.
    pub code: String,
    /// What went wrong.
    pub message: String,
    /// What the caller can do about it.
    pub hint: Option<String>,
}

impl Error {
    /// The skill could not do its job.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::with_code("skill_failed", message)
    }

    /// The caller's input is at fault, in a way that its schema could not express.
    pub fn invalid_input(message: impl fmt::Display) -> Self {
        Self::with_code("invalid_input", message)
    }

    /// Tells the caller what to do about it.
    #[must_use]
    pub fn with_hint(self, hint: impl fmt::Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub(crate) fn with_code(code: &str, message: impl fmt::Display) -> Self {
        Self { code: code.to_owned(), message: message.to_string(), hint: None }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// This is why `Error` cannot implement `std::error::Error` itself.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(cause: E) -> Self {
        Self::new(cause.into())
    }
}

/// Keeps the host's code and hint, which `?` alone would flatten into a message.
pub(crate) fn from_host<T>(answer: Result<T, types::Error>) -> Result<T> {
    answer.map_err(|types::Error { code, message, hint }| Error { code, message, hint })
}
