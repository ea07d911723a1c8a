use std::io::IsTerminal;
use std::path::PathBuf;

use skillbox_model::{Code, Error, Result};
use skillbox_runtime::{Exported, signature_beside};
use skillbox_server::api::ExportSkill;

use crate::api::perform;
use crate::terminal;

/// Print a skill's .py or .wasm file, or a .zip of its folder, or save it
#[derive(clap::Args)]
pub struct Export {
    /// The skill's name
    name: String,
    /// Save it in this file. A signature is saved beside it
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace a file that is there
    #[arg(long)]
    force: bool,
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let Exported { file, signature } = perform(ExportSkill { name: self.name }).await?;
        if let Some(path) = self.output.filter(|path| path != "-") {
            let unwritable = |cause: std::io::Error| {
                Error::invalid_input(cause.to_string(), "Give `-o` a file that you can write to.")
            };
            let replaces = path.is_file() && !fs_err::read(&path).is_ok_and(|old| old.is_empty() || old == file.data);
            if replaces && !self.force {
                return Err(Error::new(
                    Code::Conflict,
                    format!("`{}` exists", path.display()),
                    "Name a new file, or use `--force`.",
                ));
            }
            // It would be taken for this file's.
            if signature.is_none() && replaces && fs_err::remove_file(signature_beside(&path)).is_ok() {
                terminal::note(format!(
                    "Deleted {}, which was the old file's signature",
                    signature_beside(&path).display()
                ));
            }
            let beside = signature.map(|signature| (signature_beside(&path), signature.into_bytes()));
            for (path, bytes) in [(path, file.data)].into_iter().chain(beside) {
                fs_err::write(&path, bytes).map_err(unwritable)?;
                terminal::note(format!("Saved {}", path.display()));
            }
            return Ok(());
        }
        if !std::io::stdout().is_terminal() {
            return terminal::write(&file.data);
        }
        let hint = format!("Save it with `-o {}`.", file.filename);
        let text = String::from_utf8(file.data).ok().filter(|text| !text.contains('\0'));
        terminal::output(text.ok_or_else(|| Error::invalid_input("the skill's file is not text", hint))?)
    }
}
