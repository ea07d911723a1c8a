//! The files of a new skill. The Rust SDK is unpublished, so each project gets a copy.

use skillbox_model::SkillName;

// These are links, which `cargo package` follows. It leaves out any folder with a `Cargo.toml`.
macro_rules! sdk_files {
    ($($path:literal),* $(,)?) => {
        [$((concat!("skillbox-sdk/", $path), include_str!(concat!("../templates/sdk/", $path)))),*]
    };
}

const SDK: [(&str, &str); 25] = sdk_files![
    "Cargo.toml.template",
    "macros/Cargo.toml.template",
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
    "wit/skills.wit",
    "wit/tools.wit",
    "wit/types.wit",
    "wit/world.wit",
];

const TEMPLATES: [(&str, &str); 3] = [
    ("Cargo.toml", include_str!("../templates/Cargo.toml.template")),
    ("src/lib.rs", include_str!("../templates/lib.rs.template")),
    (".gitignore", "/target\n"),
];

const PYTHON: [(&str, &str); 2] = [
    ("__NAME__.py", include_str!("../templates/skill.py.template")),
    ("skillbox.pyi", include_str!("../templates/skillbox.pyi")),
];

/// Each file's path inside the project, and its text.
pub fn rust(name: &SkillName) -> Vec<(String, String)> {
    named(&TEMPLATES, name)
        .chain(SDK.map(|(path, text)| (path.trim_end_matches(".template").to_owned(), text.to_owned())))
        .collect()
}

pub fn python(name: &SkillName) -> Vec<(String, String)> {
    named(&PYTHON, name).collect()
}

pub fn instructions(name: &SkillName) -> Vec<(String, String)> {
    named(&[("SKILL.md", include_str!("../templates/SKILL.md.template"))], name).collect()
}

fn named(templates: &[(&str, &str)], name: &SkillName) -> impl Iterator<Item = (String, String)> {
    let fill = |text: &str| text.replace("__NAME__", name.as_str());
    templates.iter().map(move |(path, text)| (fill(path), fill(text)))
}
