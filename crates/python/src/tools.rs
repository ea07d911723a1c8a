//! The pinned pip and componentize-py, which the host's Python runs from the cache.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Code, Digest, Error, Result};
use skillbox_system::{WorkDir, disk};
use tokio::process::Command;

pub(crate) const PINS: &str = include_str!("../tools/requirements.txt");

const MAX_FILE_BYTES: u64 = 1 << 30;
const INSTALL_PYTHON: &str = "Python skills need Python 3.10 or later with pip on the host, to fetch their tools. \
    Install it (on Debian, `python3-pip`), or name one with `interpreter` under `[python]` in skillbox.toml.";

pub struct Tools {
    interpreter: PathBuf,
    dir: PathBuf,
}

impl Tools {
    pub fn new(interpreter: &Path, cache: &Path) -> Self {
        Self {
            interpreter: interpreter.into(),
            dir: cache.join(format!("tools-{}", Digest::of(PINS.as_bytes()).short())),
        }
    }

    /// Installs them from the user's package index, unless that has been done.
    pub async fn fetch(&self) -> Result<()> {
        if self.dir.exists() {
            return Ok(());
        }
        let work = WorkDir::beside(&self.dir)?;
        fs_err::write(work.path().join("pins.txt"), PINS).map_err(Error::storage)?;
        let mut pip = self.python(work.path());
        pip.args(["-m", "pip", "install", "--quiet", "--no-input", "--disable-pip-version-check", "--no-user"]);
        pip.args(["--no-deps", "--only-binary=:all:", "--require-hashes", "--requirement=pins.txt", "--target=tools"]);
        self.run(pip).await?.map_err(|complaint| {
            let hint =
                format!("Check the network and pip's settings, then run `skillbox setup python`. {INSTALL_PYTHON}");
            Error::new(Code::Unavailable, format!("pip cannot fetch the tools for Python skills: {complaint}"), hint)
        })?;
        disk::publish_dir(&work.path().join("tools"), &self.dir)
    }

    /// Runs a script that can import the tools.
    pub(crate) fn script(&self, source: &str, work: &Path) -> Command {
        let mut command = self.python(work);
        command.env("PYTHONPATH", &self.dir).args(["-c", source]);
        command
    }

    /// Python imports from its working directory, so that is never one that a user or an agent writes to.
    fn python(&self, work: &Path) -> Command {
        let mut command = Command::new(&self.interpreter);
        // Whatever a killed pip leaves behind goes when `work` does.
        command.current_dir(work).env("TMPDIR", work).env("PIP_REQUIRE_VIRTUALENV", "0").env("RUST_BACKTRACE", "0");
        skillbox_system::child::confine(command.as_std_mut(), MAX_FILE_BYTES);
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// The inner error is what the program said when it failed.
    pub(crate) async fn run(&self, mut command: Command) -> Result<Result<(), String>> {
        let output = command.output().await.map_err(|cause| {
            let why =
                if cause.kind() == ErrorKind::NotFound { "it is not installed".to_owned() } else { cause.to_string() };
            Error::new(Code::Unavailable, format!("cannot run `{}`: {why}", self.interpreter.display()), INSTALL_PYTHON)
        })?;
        if output.status.success() {
            return Ok(Ok(()));
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let errors: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("ERROR: ")).collect();
        let lines = if errors.is_empty() || said.contains("Traceback") { said.lines().collect() } else { errors };
        let last = lines[lines.len().saturating_sub(3)..].iter().map(|line| excerpt(line, 300));
        Ok(Err(one_line(&last.collect::<Vec<_>>().join("; "))))
    }
}
