//! The plain types that skillbox's crates share. Nothing here does I/O.

mod audit;
mod call;
mod config;
mod definition;
mod digest;
mod error;
mod limits;
mod name;
mod outcome;
mod schema;
pub mod text;

pub use audit::{AuditRecord, Event, LastRun, Statistics};
pub use call::{Call, CommandOutput, HttpRequest, HttpResponse, Reply};
pub use config::{Config, MASK};
pub use definition::{Definition, Kind, Version};
pub use digest::Digest;
pub use error::{Code, Error, Result};
pub use limits::{Limit, LimitOverrides, Limits};
pub use name::{AgentName, SkillName, name_key, nearest};
pub use outcome::{Denial, Outcome, PostedFile, Usage};
pub use schema::{Field, Schema, fields, for_each_subschema};
