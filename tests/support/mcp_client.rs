//! A bare MCP client, for seeing exactly what is on the wire.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};

use serde_json::{Value, json};

use super::{Home, PATIENCE};

pub struct Mcp {
    pub process: Child,
    stdin: Option<Box<dyn Write + Send>>,
    lines: Receiver<String>,
    /// Messages that came while another was being waited for.
    pub unclaimed: Vec<Value>,
    last_id: u64,
    meta: Option<Value>,
    /// The server's answer to `initialize`.
    pub hello: Value,
}

impl Mcp {
    pub fn start(home: &Home) -> Self {
        Self::as_agent(home, "default")
    }

    pub fn as_agent(home: &Home, agent: &str) -> Self {
        Self::over_pipes(home.command(&["mcp", "--agent", agent]).stderr(Stdio::null()))
    }

    pub fn over_pipes(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdin, stdout) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        Self::initialize(process, stdin, stdout)
    }

    /// As clients written for Node start their servers.
    pub fn over_sockets(home: &Home) -> Self {
        let ((stdin, its_stdin), (stdout, its_stdout)) = (UnixStream::pair().unwrap(), UnixStream::pair().unwrap());
        let process = home.command(&["mcp"]).stdin(OwnedFd::from(its_stdin)).stdout(OwnedFd::from(its_stdout)).spawn();
        Self::initialize(process.unwrap(), stdin, stdout)
    }

    /// On revision 2026-07-28, which has no handshake, as a client that can show forms.
    pub fn asking(home: &Home, agent: &str) -> Self {
        let mut command = home.command(&["mcp", "--agent", agent]);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdin, stdout) = (process.stdin.take().unwrap(), process.stdout.take().unwrap());
        let mut client = Self::connect(process, stdin, stdout);
        client.meta = Some(json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
        }));
        client
    }

    fn connect(process: Child, stdin: impl Write + Send + 'static, stdout: impl Read + Send + 'static) -> Self {
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self {
            process,
            stdin: Some(Box::new(stdin)),
            lines,
            unclaimed: Vec::new(),
            last_id: 0,
            meta: None,
            hello: Value::Null,
        }
    }

    fn initialize(process: Child, stdin: impl Write + Send + 'static, stdout: impl Read + Send + 'static) -> Self {
        let mut client = Self::connect(process, stdin, stdout);
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        client.hello = client.request("initialize", &hello);
        client.notify("notifications/initialized", &json!({}));
        client
    }

    pub fn notify(&mut self, method: &str, params: &Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn request(&mut self, method: &str, params: &Value) -> Value {
        let id = self.send(method, params);
        self.result(id)
    }

    /// The result or the error, whichever comes.
    pub fn attempt(&mut self, method: &str, params: &Value) -> Value {
        let id = self.send(method, params);
        let mut reply = self.receive(|message| message["id"] == id).unwrap();
        if reply["error"].is_null() { reply["result"].take() } else { reply["error"].take() }
    }

    pub fn call(&mut self, tool: &str, arguments: &Value) -> Value {
        self.request("tools/call", &json!({"name": tool, "arguments": arguments}))
    }

    /// The first block of what a tool returns.
    pub fn text(&mut self, tool: &str, arguments: &Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(result["isError"], text_of(&result, 0).starts_with("error["), "{result}");
        text_of(&result, 0).to_owned()
    }

    /// The first block of what `invoke_skill` returns: the output, or the error.
    pub fn invoke(&mut self, skill: &str, input: &Value) -> String {
        let id = self.begin(skill, input);
        text_of(&self.result(id), 0).to_owned()
    }

    /// Calls `invoke_skill` without waiting, and returns the request's id.
    pub fn begin(&mut self, skill: &str, input: &Value) -> u64 {
        self.send("tools/call", &json!({"name": "invoke_skill", "arguments": {"name": skill, "input": input}}))
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        let listed = self.request("tools/list", &json!({}));
        listed["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }

    pub fn result(&mut self, id: u64) -> Value {
        self.try_result(id).expect("the server has exited")
    }

    /// `None` if the server exits first.
    pub fn try_result(&mut self, id: u64) -> Option<Value> {
        let mut reply = self.receive(|message| message["id"] == id)?;
        assert!(reply["error"].is_null(), "{reply}");
        Some(reply["result"].take())
    }

    /// Sends any line at all, and returns the whole reply that has this id.
    pub fn raw(&mut self, line: &str, id: &str) -> Value {
        self.write(&line);
        self.receive(|message| message["id"] == id).unwrap()
    }

    pub fn expect_announcement(&mut self) {
        self.receive(|message| message["method"] == "notifications/tools/list_changed").unwrap();
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    pub fn send(&mut self, method: &str, params: &Value) -> u64 {
        self.last_id += 1;
        let mut params = params.clone();
        if let Some(meta) = &self.meta {
            params["_meta"] = meta.clone();
        }
        self.write(&json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    fn write(&mut self, message: &impl std::fmt::Display) {
        // A server that has died shows when its answer is read.
        let _ = self.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes());
    }

    /// Every line that the server writes must be a JSON-RPC message.
    pub fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        loop {
            if let Some(index) = self.unclaimed.iter().position(&is_wanted) {
                return Some(self.unclaimed.remove(index));
            }
            let line = match self.lines.recv_timeout(PATIENCE) {
                Err(RecvTimeoutError::Disconnected) => return None,
                line => line.expect("the server did not answer"),
            };
            let message: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"));
            assert_eq!(message["jsonrpc"], "2.0", "{line}");
            self.unclaimed.push(message);
        }
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[track_caller]
pub fn text_of(result: &Value, block: usize) -> &str {
    result["content"][block]["text"].as_str().unwrap_or_else(|| panic!("block {block} is not text: {result}"))
}
