//! End-to-end tests: the real `skillbox` program, with real guests and real MCP clients.

mod support;

mod admin;
mod authoring;
mod bad_input;
mod browser;
mod channels;
mod compiling;
mod context;
mod examples;
mod faults;
mod files;
mod hosts;
mod http;
mod instructions;
mod mcp;
mod permissions;
mod postgres;
mod python;
mod registry;
mod sandbox;
mod secrets;
mod serving;
mod stored;
