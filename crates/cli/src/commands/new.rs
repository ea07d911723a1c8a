use std::path::PathBuf;

use skillbox_model::{Code, Error, Kind, Result, SkillName};

use crate::{project, terminal};

/// Start a new skill in a folder of its name
#[derive(clap::Args)]
pub struct New {
    /// The skill's name, or a path that ends in it
    name: PathBuf,
    /// What to write it in
    #[arg(long, value_enum, default_value_t = Language::Rust)]
    lang: Language,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Rust,
    Python,
    /// A SKILL.md
    Instructions,
}

impl New {
    pub fn run(self) -> Result<()> {
        let Self { name: dir, lang } = self;
        let name: SkillName = dir.file_name().unwrap_or(dir.as_os_str()).to_string_lossy().parse()?;
        let (kind, input) = match lang {
            Language::Instructions => (Kind::Instructions, ""),
            Language::Rust | Language::Python => (Kind::Component, r#" --input '{"name": "world"}'"#),
        };
        name.check_for(kind)?;
        if dir.exists() && !dir.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            let message = format!("`{}` already exists", dir.display());
            return Err(Error::new(Code::Conflict, message, "Choose another name, or move that away."));
        }
        let shown = dir.display();
        let (files, code, runnable) = match lang {
            Language::Rust => (project::rust(&name), "src/lib.rs".to_owned(), format!("\"$(skillbox build {shown})\"")),
            Language::Instructions => {
                (project::instructions(&name), "SKILL.md".to_owned(), format!("{shown}/SKILL.md"))
            }
            Language::Python => (project::python(&name), format!("{name}.py"), format!("{shown}/{name}.py")),
        };
        for (path, text) in files {
            let path = dir.join(path);
            let written =
                fs_err::create_dir_all(path.parent().unwrap_or(&dir)).and_then(|()| fs_err::write(&path, text));
            written
                .map_err(|cause| Error::invalid_input(cause.to_string(), "Choose a folder that you can write to."))?;
        }
        terminal::note(format!(
            "Created `{name}`. It is in {shown}/{code}. To try it:\n\n  \
             skillbox run {runnable}{input}"
        ));
        Ok(())
    }
}
