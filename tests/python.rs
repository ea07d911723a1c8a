//! Python skills.

mod agents;
mod context;
mod files;
mod packages;
mod sandbox;
mod web;
