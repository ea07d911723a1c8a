//! The files of a new Rust skill. The SDK is unpublished, so each project gets a copy.

use skillbox_model::SkillName;

macro_rules! sdk_files {
    ($($path:literal),* $(,)?) => {
        [$((concat!("skillbox-sdk/", $path), include_str!(concat!("../../sdk/", $path)))),*]
    };
}

const SDK: [(&str, &str); 24] = sdk_files![
    "Cargo.toml",
    "macros/Cargo.toml",
    "macros/src/lib.rs",
    "src/context.rs",
    "src/error.rs",
    "src/export.rs",
    "src/lib.rs",
    "src/native.rs",
    "src/outside.rs",
    "src/wasm.rs",
    "wit/channels.wit",
    "wit/config.wit",
    "wit/files.wit",
    "wit/history.wit",
    "wit/hosts.wit",
    "wit/http.wit",
    "wit/knowledge.wit",
    "wit/log.wit",
    "wit/memory.wit",
    "wit/reply.wit",
    "wit/schedule.wit",
    "wit/tools.wit",
    "wit/types.wit",
    "wit/world.wit",
];

const TEMPLATES: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("../templates/Cargo.toml.template")),
    ("src/lib.rs", include_str!("../templates/lib.rs.template")),
    (".gitignore", "/target\n"),
];

/// Each file's path inside the project, and its text.
pub fn files(name: &SkillName) -> impl Iterator<Item = (&'static str, String)> {
    let own = TEMPLATES.map(|(path, text)| (path, text.replace("__NAME__", name.as_str())));
    own.into_iter().chain(SDK.map(|(path, text)| (path, text.to_owned())))
}
