//! `skillbox serve` on a free loopback port, and requests to it.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use serde_json::{Value, json};

use super::{Home, Output, PATIENCE, wait_until};

pub struct Server {
    pub child: Child,
    /// Without a last `/`.
    pub url: String,
    pub link: String,
    pub client: Client,
    log: PathBuf,
}

pub fn client() -> ClientBuilder {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Client::builder().no_proxy().timeout(PATIENCE)
}

impl Home {
    pub fn token(&self, agent: &str, role: &str) -> String {
        self.ok(&["token", "create", "--agent", agent, "--role", role])
    }

    pub fn serve(&self, arguments: &[&str]) -> Server {
        let (file, log) = tempfile::NamedTempFile::new_in(self.path("")).unwrap().keep().unwrap();
        let mut command = self.command(&[&["serve", "--listen", "127.0.0.1:0"], arguments].concat());
        let mut child = command.stdout(Stdio::piped()).stderr(file).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let link = lines.find_map(|line| line.strip_prefix("Console: ").map(String::from));
        let link = link.unwrap_or_else(|| panic!("{}", std::fs::read_to_string(&log).unwrap()));
        let url = link.split("/#").next().unwrap().to_owned();
        Server { child, url, link, client: client().tls_certs_only([]).build().unwrap(), log }
    }

    /// A command of this home's user, on a server.
    pub fn remote(&self, server: &Server, token: &str, arguments: &[&str]) -> Output {
        Output::of(self.command(&[&["--server", &server.url], arguments].concat()).env("SKILLBOX_TOKEN", token))
    }
}

impl Server {
    /// `route` is a method and a path, which is beneath the API's prefix unless it starts with `/`.
    pub fn request(&self, token: &str, route: &str) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        let request = self.client.request(method.parse().unwrap(), format!("{}{prefix}{path}", self.url));
        if token.is_empty() { request } else { request.bearer_auth(token) }
    }

    pub fn attempt(&self, token: &str, route: &str, body: &Value) -> (u16, Value) {
        answer(self.request(token, route).body(if body.is_null() { String::new() } else { body.to_string() }))
    }

    #[track_caller]
    pub fn ok(&self, token: &str, route: &str, body: &Value) -> Value {
        let (status, answer) = self.attempt(token, route, body);
        assert_eq!(status, 200, "{route}: {answer}");
        answer
    }

    /// A request of MCP revision 2026-07-28.
    pub fn mcp(&self, token: &str, method: &str, mut params: Value) -> RequestBuilder {
        params["_meta"] = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        });
        let request = self.post_mcp(token, &json!({"id": 1, "method": method, "params": params}));
        let request = request.header("mcp-protocol-version", "2026-07-28").header("mcp-method", method);
        params["name"].as_str().into_iter().fold(request, |request, name| request.header("mcp-name", name))
    }

    pub fn post_mcp(&self, token: &str, message: &Value) -> RequestBuilder {
        let mut message = message.clone();
        message["jsonrpc"] = "2.0".into();
        let request = self.request(token, "POST /mcp").header("accept", "application/json, text/event-stream");
        request.header("content-type", "application/json").body(message.to_string())
    }

    /// The value of the line of `/metrics` that starts so.
    pub fn metric(&self, token: &str, name: &str) -> Option<String> {
        let text = self.request(token, "GET /metrics").send().unwrap().text().unwrap();
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(' ')?.to_owned()))
    }

    /// Other than the one that asks.
    pub fn wait_for_requests(&self, token: &str, count: usize) {
        let wanted = Some((count + 1).to_string());
        wait_until("that many requests are under way", || self.metric(token, "skillbox_requests_under_way") == wanted);
    }

    pub fn terminate(&self) {
        assert!(Command::new("kill").arg(self.child.id().to_string()).status().unwrap().success());
    }

    pub fn log(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(&self.log).unwrap();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"))).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The status, and the body as JSON or else as a string.
pub fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().unwrap();
    let (status, text) = (response.status().as_u16(), response.text().unwrap());
    (status, serde_json::from_str(&text).unwrap_or(text.into()))
}
