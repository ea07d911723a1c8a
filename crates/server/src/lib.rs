//! Serves a skillbox session over MCP. It only translates: what an operation does is the runtime's.

mod lines;
mod mcp;
mod stdio;

pub use mcp::McpServer;
pub use stdio::serve_stdio;
