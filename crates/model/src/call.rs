//! A guest's requests to its host, as values, so that one gate can see them all.

use crate::Limit;

/// One call to the context API. Fields that hold JSON hold its text, unchecked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Call {
    Log { message: String },
    GetConfig { key: String },
    GetAllConfig,
    Remember { key: String, value: String },
    Recall { key: String },
    Forget { key: String },
    MemoryKeys,
    PostMessage { text: String },
    PostFile { data: Vec<u8>, filename: String, caption: String },
    Http(HttpRequest),
    HostAliases,
    RunOnHost { alias: String, command: String },
    ReadFile { host: String, path: String, start_line: u64, lines: u32, raw: bool },
    ExecuteTool { name: String, input: String },
    SearchKnowledge { query: String, limit: u32 },
    IngestDocument { content: String, source: String },
    SearchHistory { query: String, limit: u32 },
    CreateSchedule { description: String, action: String, channel_id: String, options: String },
    ListSchedules,
    UpdateSchedule { id: String, changes: String },
    DeleteSchedule { id: String },
}

impl Call {
    /// The call's interface and function in the WIT.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Log { .. } => "log.write",
            Self::GetConfig { .. } => "config.get",
            Self::GetAllConfig => "config.get-all",
            Self::Remember { .. } => "memory.remember",
            Self::Recall { .. } => "memory.recall",
            Self::Forget { .. } => "memory.forget",
            Self::MemoryKeys => "memory.keys",
            Self::PostMessage { .. } => "reply.post-message",
            Self::PostFile { .. } => "reply.post-file",
            Self::Http(_) => "http.send",
            Self::HostAliases => "hosts.aliases",
            Self::RunOnHost { .. } => "hosts.run",
            Self::ReadFile { .. } => "files.read",
            Self::ExecuteTool { .. } => "tools.execute",
            Self::SearchKnowledge { .. } => "knowledge.search",
            Self::IngestDocument { .. } => "knowledge.ingest",
            Self::SearchHistory { .. } => "history.search",
            Self::CreateSchedule { .. } => "schedule.create",
            Self::ListSchedules => "schedule.all",
            Self::UpdateSchedule { .. } => "schedule.update",
            Self::DeleteSchedule { .. } => "schedule.delete",
        }
    }

    /// The one count that this call draws on.
    pub fn quota(&self) -> Limit {
        match self {
            Self::PostMessage { .. } => Limit::Messages,
            Self::PostFile { .. } => Limit::Files,
            Self::Http(_) => Limit::HttpRequests,
            Self::RunOnHost { .. } => Limit::ShellCommands,
            Self::ExecuteTool { .. } => Limit::ToolCalls,
            _ => Limit::HostCalls,
        }
    }
}

/// The answer to a [`Call`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    Done,
    Flag(bool),
    Count(u32),
    Text(String),
    OptionalText(Option<String>),
    Names(Vec<String>),
    Http(HttpResponse),
    Command(CommandOutput),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub timeout_ms: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpResponse {
    pub status: u16,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}
