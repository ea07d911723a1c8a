//! End-to-end tests: the real `skillbox` program, with real guests and real MCP clients.

mod support;

mod admin;
mod authoring;
mod bad_input;
mod compiling;
mod context;
mod mcp;
mod sandbox;
mod sharing;
