//! `skillbox serve`.

mod access;
mod console;
mod load;
mod mcp;
mod remote;
mod rest;
mod schedules;
