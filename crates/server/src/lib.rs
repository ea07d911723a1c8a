//! Serves skillbox: MCP on stdio or HTTP, the REST API and the console. It only translates: what an operation does is
//! the runtime's.

pub mod api;
mod console;
mod http;
mod lines;
mod mcp;
mod stdio;

pub use http::{Listening, Server, Stopping};
pub use mcp::McpServer;
pub use stdio::serve_stdio;
