//! The plain types that skillbox's crates share. Nothing here does I/O.

mod audit;
mod call;
mod config;
mod definition;
mod denylist;
mod dependency;
mod digest;
mod error;
pub mod json;
mod limits;
mod name;
mod outcome;
mod permission;
mod resource;
mod schema;
mod services;
pub mod text;
mod tool;

pub use audit::{AuditRecord, Event, LastRun, Statistics};
pub use call::{Call, CommandOutput, HttpRequest, HttpResponse, Post, Reply};
pub use config::{Config, MASK};
pub use definition::{Definition, Invocable, Kind, Version, Wheel};
pub use denylist::Denylist;
pub use dependency::{Locked, MAX_LEVELS, Requirement, cycle, in_dependency_order};
pub use digest::Digest;
pub use error::{Code, Error, Result};
pub use limits::{Limit, LimitOverrides, Limits};
pub use name::{AgentName, SkillName, check_label, name_key, nearest};
pub use outcome::{Base64, Denial, Outcome, PostedFile, TimedCall, Usage};
pub use permission::{Beyond, Holding, Permission, Permissions, ShellTemplate, normal_path};
pub use resource::{Resource, SKILL_MD, mimetype_of, parse_uri, uri_of};
pub use schema::{Field, Schema, fields, for_each_subschema};
pub use services::{CALLER, Channel, ChannelKind, LOCALHOST, Secret, Services, SshHost};
pub use tool::{
    AuditQuery, Browse, FileRange, MemoryAction, MemoryRequest, MemoryScope, Probe, SAFE_TOOLS, Take, translate_tool,
};
