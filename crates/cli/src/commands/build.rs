use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use skillbox_model::{Code, Error, Result};

use crate::terminal;

const TARGET: &str = "wasm32-wasip2";

/// Build a Rust skill, check it, and print the path of its .wasm file
///
/// This runs cargo, and with it the project's build scripts and macros, outside the sandbox.
#[derive(clap::Args)]
pub struct Build {
    /// The project's folder
    #[arg(default_value = ".")]
    dir: PathBuf,
}

impl Build {
    pub async fn run(self) -> Result<()> {
        if !self.dir.join("Cargo.toml").is_file() {
            let message = format!("there is no Cargo.toml in `{}`", self.dir.display());
            return Err(Error::new(Code::NotFound, message, "Give a project's folder; `skillbox new NAME` makes one."));
        }
        install_target(&self.dir)?;
        let admin = super::own_runtime()?.admin();
        for wasm in cargo_build(&self.dir)? {
            let source = super::find(&admin, &wasm, None).await?.remove(0).unsigned();
            let skill = crate::progress::showing("Compiling it", admin.validate(source)).await?.status.summary;
            terminal::note(format!("Built `{}` {}", skill.name, skill.version));
            terminal::line(wasm.display())?;
        }
        Ok(())
    }
}

/// Each tool runs in the project's folder, where a `rust-toolchain.toml` may choose the toolchain.
fn stdout_of(dir: &Path, program: &str, arguments: &[&str], hint: &str) -> Result<String> {
    let mut command = Command::new(program);
    skillbox_system::child::withhold_credentials(&mut command);
    let output = command.args(arguments).current_dir(dir).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.map_err(|cause| {
        Error::new(
            Code::BuildFailed,
            format!("cannot run `{program}`: {cause}"),
            "Install Rust from https://rustup.rs.",
        )
    })?;
    if !output.status.success() {
        return Err(Error::new(Code::BuildFailed, format!("`{program} {}` failed", arguments[0]), hint));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn install_target(dir: &Path) -> Result<()> {
    let hint = format!("Install Rust's `{TARGET}` target, then build again.");
    let library = stdout_of(dir, "rustc", &["--print", "target-libdir", "--target", TARGET], &hint)?;
    if !Path::new(library.trim_end()).exists() {
        terminal::note(format!("Installing Rust's {TARGET} target"));
        stdout_of(dir, "rustup", &["target", "add", TARGET], &hint)?;
    }
    Ok(())
}

fn cargo_build(dir: &Path) -> Result<Vec<PathBuf>> {
    let arguments = ["build", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"];
    let messages = stdout_of(dir, "cargo", &arguments, "Fix the errors above, then build again.")?;
    let root = fs_err::canonicalize(dir).map_err(Error::internal)?;

    let mut built = Vec::new();
    for message in messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        // A dependency can be a `cdylib` too.
        if message["manifest_path"].as_str().is_some_and(|manifest| Path::new(manifest).starts_with(&root)) {
            let files =
                message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str).map(PathBuf::from);
            built.extend(files.filter(|file| file.extension().is_some_and(|extension| extension == "wasm")));
        }
    }
    if built.is_empty() {
        let hint = "Put `crate-type = [\"cdylib\"]` under `[lib]` in Cargo.toml.";
        return Err(Error::new(Code::BuildFailed, "the build made no .wasm file", hint));
    }
    built.sort();
    Ok(built)
}
