//! Builds the CPython guest, and fetches and unpacks skills' packages. Nothing here runs WebAssembly, or any code
//! of a skill or a package.

mod guest;
mod link;
mod requirements;
mod scripts;
mod tools;
mod wheels;

use std::path::PathBuf;

use serde::Deserialize;

pub use guest::{build_guest, guest_digest};
pub use link::Linked;
pub use requirements::Requirements;
pub use scripts::{STANDARD_LIBRARY, runnable_scripts};
pub use tools::Tools;
pub use wheels::{NativeModules, download, unpack};

/// `[python]` in `skillbox.toml`.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PythonSettings {
    /// The host's Python, which runs pip and componentize-py.
    pub interpreter: PathBuf,
    /// The only packages that an agent may list, if it may not list any that it likes.
    pub agent_packages: Option<Vec<String>>,
}

impl Default for PythonSettings {
    fn default() -> Self {
        Self { interpreter: "python3".into(), agent_packages: None }
    }
}
