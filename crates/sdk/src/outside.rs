//! The calls that reach beyond the skill and its caller. `wit/` says what each does, and which
//! permission it needs. In a native test they all fail with `unavailable`.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bindings::skillbox::skill::{
    channels, files, history, hosts, http, knowledge, schedule, skills, tools, types,
};
use crate::context::decode;
use crate::error::from_host;
use crate::{Context, Result};

pub use crate::bindings::skillbox::skill::hosts::CommandOutput;
pub use crate::bindings::skillbox::skill::http::{Request as HttpRequest, Response as HttpResponse};

/// Stands for a secret in a header's value, or in a URL's path or query. The host fills it in.
#[must_use]
pub fn secret(name: &str) -> String {
    format!("{{{{secret:{name}}}}}")
}

impl HttpRequest {
    /// A request with no headers and no body.
    #[must_use]
    pub fn new(method: &str, url: &str) -> Self {
        Self { method: method.to_owned(), url: url.to_owned(), headers: Vec::new(), body: Vec::new(), timeout_ms: None }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the body to `value` as JSON.
    pub fn json(self, value: &impl Serialize) -> Result<Self> {
        Ok(Self { body: serde_json::to_vec(value)?, ..self.header("content-type", "application/json") })
    }

    /// Sets how long to wait for the whole response.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout_ms: Some(timeout.as_millis().try_into().unwrap_or(u32::MAX)), ..self }
    }
}

impl HttpResponse {
    /// The body, which must be UTF-8.
    pub fn text(&self) -> Result<&str> {
        Ok(std::str::from_utf8(&self.body)?)
    }

    /// The body, read as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        decode(self.text()?, "the response")
    }
}

impl Context {
    /// Sends a request. Any status is a response, not an error.
    pub fn http(&self, request: &HttpRequest) -> Result<HttpResponse> {
        self.ask(|| http::send(request))
    }

    /// Sends several requests at once, and answers in the same order.
    pub fn http_all(&self, requests: &[HttpRequest]) -> Result<Vec<Result<HttpResponse>>> {
        self.ask(|| Ok(http::send_all(requests).into_iter().map(from_host).collect()))
    }

    /// Fetches a URL.
    pub fn http_get(&self, url: &str) -> Result<HttpResponse> {
        self.http(&HttpRequest::new("GET", url))
    }

    /// Posts `body` as JSON.
    pub fn http_post(&self, url: &str, body: &impl Serialize) -> Result<HttpResponse> {
        self.http(&HttpRequest::new("POST", url).json(body)?)
    }

    /// Posts a message to a channel that an admin has set up.
    pub fn post_message_to(&self, channel: &str, text: impl std::fmt::Display) -> Result<()> {
        self.ask(|| channels::post_message(channel, &text.to_string()))
    }

    /// Posts a file to a channel that an admin has set up.
    pub fn post_file_to(&self, channel: &str, data: impl AsRef<[u8]>, filename: &str, caption: &str) -> Result<()> {
        self.ask(|| channels::post_file(channel, data.as_ref(), filename, caption))
    }

    /// The aliases of the hosts that this skill may use.
    pub fn get_hosts(&self) -> Result<Vec<String>> {
        self.ask(hosts::aliases)
    }

    /// Runs a shell command on a host.
    pub fn run_on_host(&self, alias: &str, command: &str) -> Result<CommandOutput> {
        self.ask(|| hosts::run(alias, command))
    }

    /// Reads numbered lines of a file on a host. The first line is 1.
    pub fn read_file(&self, host: &str, path: &str, start_line: u64, lines: u32) -> Result<String> {
        self.ask(|| files::read(host, path, start_line, lines, false))
    }

    /// As [`Context::read_file`], but byte for byte, in an envelope.
    pub fn read_file_raw(&self, host: &str, path: &str, start_line: u64, lines: u32) -> Result<String> {
        self.ask(|| files::read(host, path, start_line, lines, true))
    }

    /// Calls one of the host's safe tools with an object of arguments.
    pub fn execute_tool(&self, name: &str, input: &impl Serialize) -> Result<String> {
        let input = serde_json::to_string(input)?;
        self.ask(|| tools::execute(name, &input))
    }

    /// Runs one of the skills listed in `requires_skills`, and returns its output.
    pub fn invoke_skill(&self, name: &str, input: &impl Serialize) -> Result<String> {
        let input = serde_json::to_string(input)?;
        self.ask(|| skills::invoke(name, &input))
    }

    /// The chunks of the knowledge base that best match `query`.
    pub fn search_knowledge(&self, query: &str, limit: u32) -> Result<Vec<Value>> {
        decode(&self.ask(|| knowledge::search(query, limit))?, "the search result")
    }

    /// Adds a document to the knowledge base, and returns its number of chunks.
    pub fn ingest_document(&self, content: &str, source: &str) -> Result<u32> {
        self.ask(|| knowledge::ingest(content, source))
    }

    /// The calling agent's past messages that match `query`.
    pub fn search_history(&self, query: &str, limit: u32) -> Result<Vec<Value>> {
        decode(&self.ask(|| history::search(query, limit))?, "the search result")
    }

    /// Schedules an action. `options` is an object with the timing and the action's own fields.
    pub fn schedule_task(
        &self,
        description: &str,
        action: &str,
        channel_id: &str,
        options: &impl Serialize,
    ) -> Result<Value> {
        let options = serde_json::to_string(options)?;
        decode(&self.ask(|| schedule::create(description, action, channel_id, &options))?, "the schedule")
    }

    /// The schedules that this skill may see.
    pub fn list_schedules(&self) -> Result<Vec<Value>> {
        decode(&self.ask(schedule::all)?, "the list of schedules")
    }

    /// Changes a schedule's fields. Returns `None` if `id` is unknown.
    pub fn update_schedule(&self, id: &str, changes: &impl Serialize) -> Result<Option<Value>> {
        let changes = serde_json::to_string(changes)?;
        self.ask(|| schedule::update(id, &changes))?.map(|json| decode(&json, "the schedule")).transpose()
    }

    /// Deletes a schedule, and says whether it was there.
    pub fn delete_schedule(&self, id: &str) -> Result<bool> {
        self.ask(|| schedule::delete(id))
    }

    fn ask<T>(&self, import: impl FnOnce() -> Result<T, types::Error>) -> Result<T> {
        self.host.reach_outside()?;
        from_host(import())
    }
}
