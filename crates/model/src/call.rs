//! A guest's requests to its host, as values, so that one gate can see them all.

use serde::{Deserialize, Serialize};

use crate::{AuditQuery, Browse, FileRange, Limit, MemoryRequest, MemoryScope, Permission, PostedFile, Probe, Take};

/// One call to the context API. Fields that hold JSON hold its text, unchecked.
///
/// The Python guest sends its calls as JSON, with their bytes apart: see [`Call::with_data`]. Recordings store that
/// JSON, so its names stay as they are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Log {
        message: String,
    },
    GetConfig {
        key: String,
    },
    GetAllConfig,
    Remember {
        key: String,
        value: String,
    },
    Recall {
        key: String,
    },
    Forget {
        key: String,
    },
    MemoryKeys,
    /// To the run's own channel if none is named.
    Post {
        channel: Option<String>,
        post: Post,
    },
    Http(HttpRequest),
    HostAliases,
    RunOnHost {
        alias: String,
        command: String,
    },
    ReadFile(FileRange),
    ExecuteTool {
        name: String,
        input: String,
    },
    InvokeSkill {
        name: String,
        input: String,
    },
    SearchKnowledge {
        query: String,
        limit: u32,
    },
    IngestDocument {
        content: String,
        source: String,
    },
    SearchHistory {
        query: String,
        limit: u32,
    },
    CreateSchedule {
        description: String,
        action: String,
        channel_id: String,
        options: String,
    },
    ListSchedules,
    UpdateSchedule {
        id: String,
        changes: String,
    },
    DeleteSchedule {
        id: String,
    },
    // The rest are reached only as tools, which checks their arguments and counts them.
    #[serde(skip)]
    SearchAudit(AuditQuery),
    #[serde(skip)]
    ListKnowledge,
    #[serde(skip)]
    ListSkills,
    #[serde(skip)]
    ListTasks {
        id: Option<String>,
    },
    #[serde(skip)]
    ManageMemory(MemoryRequest),
    #[serde(skip)]
    ParseTime {
        expression: String,
        zone: Option<String>,
    },
    #[serde(skip)]
    WebSearch {
        query: String,
        limit: usize,
    },
    #[serde(skip)]
    FetchUrl {
        url: String,
    },
    #[serde(skip)]
    Probe(Probe),
    #[serde(skip)]
    Browse(Browse),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    Message(String),
    File(PostedFile),
}

impl Call {
    /// Gives the call its request's body or its file's contents, if it has such a thing.
    pub fn with_data(mut self, data: Vec<u8>) -> Self {
        if let Self::Http(HttpRequest { body: bytes, .. })
        | Self::Post { post: Post::File(PostedFile { data: bytes, .. }), .. } = &mut self
        {
            *bytes = data;
        }
        self
    }

    /// The call's interface and function in the WIT, or else its tool's name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Log { .. } => "log.write",
            Self::GetConfig { .. } => "config.get",
            Self::GetAllConfig => "config.get-all",
            Self::Remember { .. } => "memory.remember",
            Self::Recall { .. } => "memory.recall",
            Self::Forget { .. } => "memory.forget",
            Self::MemoryKeys => "memory.keys",
            Self::Post { channel: None, post: Post::Message(_) } => "reply.post-message",
            Self::Post { channel: None, post: Post::File(_) } => "reply.post-file",
            Self::Post { post: Post::Message(_), .. } => "channels.post-message",
            Self::Post { post: Post::File(_), .. } => "channels.post-file",
            Self::Http(_) => "http.send",
            Self::HostAliases => "hosts.aliases",
            Self::RunOnHost { .. } => "hosts.run",
            Self::ReadFile(_) => "files.read",
            Self::ExecuteTool { .. } => "tools.execute",
            Self::InvokeSkill { .. } => "skills.invoke",
            Self::SearchKnowledge { .. } => "knowledge.search",
            Self::IngestDocument { .. } => "knowledge.ingest",
            Self::SearchHistory { .. } => "history.search",
            Self::CreateSchedule { .. } => "schedule.create",
            Self::ListSchedules => "schedule.all",
            Self::UpdateSchedule { .. } => "schedule.update",
            Self::DeleteSchedule { .. } => "schedule.delete",
            Self::SearchAudit(_) => "search_audit",
            Self::ListKnowledge => "list_knowledge",
            Self::ListSkills => "list_skills",
            Self::ListTasks { .. } => "list_tasks",
            Self::ManageMemory(_) => "memory_manage",
            Self::ParseTime { .. } => "parse_time",
            Self::WebSearch { .. } => "web_search",
            Self::FetchUrl { .. } => "fetch_url",
            Self::Probe(_) => "http_probe",
            Self::Browse(Browse { take: Take::Text { .. }, .. }) => "browser_read_page",
            Self::Browse(Browse { take: Take::Table { .. }, .. }) => "browser_read_table",
            Self::Browse(_) => "browser_screenshot",
        }
    }

    /// The permission that the call needs whatever its arguments lead to. URLs, commands and paths
    /// are checked by their capability, which alone can resolve them.
    pub fn permission(&self) -> Option<Permission> {
        Some(match self {
            Self::Post { channel: Some(id), .. } if id != crate::CALLER => Permission::Channel(id.clone()),
            Self::SearchKnowledge { .. } | Self::ListKnowledge => Permission::KnowledgeRead,
            Self::IngestDocument { .. } => Permission::KnowledgeWrite,
            Self::SearchHistory { .. } => Permission::History,
            Self::SearchAudit(_) | Self::ListTasks { .. } => Permission::Audit,
            Self::CreateSchedule { .. }
            | Self::ListSchedules
            | Self::UpdateSchedule { .. }
            | Self::DeleteSchedule { .. } => Permission::Schedule,
            Self::ManageMemory(MemoryRequest { scope: Some(MemoryScope::Global), .. }) => Permission::SharedMemory,
            Self::WebSearch { .. } => Permission::Search,
            Self::Browse(_) => Permission::Browser,
            _ => return None,
        })
    }

    /// The one count that this call draws on.
    pub fn quota(&self) -> Limit {
        match self {
            Self::Post { post: Post::Message(_), .. } => Limit::Messages,
            Self::Post { post: Post::File(_), .. } => Limit::Files,
            Self::Http(_) | Self::WebSearch { .. } | Self::FetchUrl { .. } | Self::Probe(_) | Self::Browse(_) => {
                Limit::HttpRequests
            }
            Self::RunOnHost { .. } => Limit::ShellCommands,
            Self::ExecuteTool { .. } => Limit::ToolCalls,
            Self::InvokeSkill { .. } => Limit::SkillCalls,
            _ => Limit::HostCalls,
        }
    }
}

/// The answer to a [`Call`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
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

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    #[serde(skip)]
    pub body: Vec<u8>,
    pub timeout_ms: Option<u32>,
    /// A redirect is the response, and is not followed.
    pub keeps_redirect: bool,
    /// The server's certificate is not checked.
    pub trusts_anyone: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HttpResponse {
    pub status: u16,
    pub url: String,
    pub headers: Vec<(String, String)>,
    #[serde(skip)]
    pub body: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}
