//! What the tests share.

pub mod guests;
mod mcp_client;
pub mod node;
pub mod oci_registry;
pub mod python;
pub mod server;
pub mod sshd;
pub mod wat_skill;
pub mod web_server;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use mcp_client::{Mcp, text_of};

pub const SKILLBOX: &str = env!("CARGO_BIN_EXE_skillbox");
/// Kept between test runs, so that guests are built and compiled once.
pub const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");
/// Far longer than anything should take, and shorter than the default time limit.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A home of its own, in a temporary folder that is also the working directory.
pub struct Home {
    dir: tempfile::TempDir,
    pub cache: PathBuf,
    /// Further variables for the programs that it starts.
    pub environment: Vec<(&'static str, String)>,
}

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Home {
    pub fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), cache: Path::new(SCRATCH).join("cache"), environment: Vec::new() }
    }

    pub fn with_own_cache() -> Self {
        let home = Self::new();
        Self { cache: home.path("cache"), ..home }
    }

    /// A home to which these guests have been added.
    pub fn with(guests: &[&str]) -> Self {
        let home = Self::new();
        for guest in guests {
            home.ok(&["add", &guests::path(guest)]);
        }
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes a file in the working directory, and returns its name.
    pub fn file<'a>(&self, name: &'a str, contents: impl AsRef<[u8]>) -> &'a str {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        name
    }

    /// Any program, with this home in its environment.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).stdin(Stdio::null());
        command.env("SKILLBOX_HOME", self.path("home")).env("SKILLBOX_CACHE", &self.cache);
        command.env("DOCKER_CONFIG", self.path("docker"));
        command.env("CARGO_TARGET_DIR", Path::new(SCRATCH).join("guests")).env_remove("SKILLBOX_SERVER");
        command.envs(self.environment.clone());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(SKILLBOX);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    pub fn run_with_stdin(&self, arguments: &[&str], stdin: &[u8]) -> Output {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(stdin).unwrap();
        Output::of(self.command(arguments).stdin(file.reopen().unwrap()))
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.run(arguments).succeeded()
    }

    /// Runs a command with `--json`, whether or not it succeeds.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let output = self.run(&[arguments, &["--json"]].concat());
        serde_json::from_str(&output.stdout).unwrap_or_else(|cause| panic!("{cause}: {}", output.stderr))
    }

    /// The outcome of `skillbox run`.
    #[track_caller]
    pub fn invoke(&self, skill: &str, input: &Value) -> Value {
        self.json(&["run", skill, "--input", &input.to_string()])
    }
}

/// For the `relay` guest, which makes the calls that it is told to and reports each answer.
impl Home {
    pub fn granting<S: AsRef<str>>(permissions: &[S]) -> Self {
        let home = Self::with(&["relay"]);
        home.ok(&[&["grant", "relay"][..], &permissions.iter().map(AsRef::as_ref).collect::<Vec<_>>()].concat());
        home
    }

    /// Each step's answer: its value, or `{"error": CODE, "message": ..., "hint": ...}`.
    #[track_caller]
    pub fn steps(&self, steps: &[Value]) -> Vec<Value> {
        let outcome = self.invoke("relay", &json!({"steps": steps}));
        serde_json::from_str(outcome["output"].as_str().unwrap_or_else(|| panic!("{outcome}"))).unwrap()
    }

    #[track_caller]
    pub fn step(&self, step: Value) -> Value {
        self.steps(&[step]).remove(0)
    }

    /// The text that a tool returns.
    #[track_caller]
    pub fn tool(&self, name: &str, input: &Value) -> String {
        let answer = self.step(json!(["tool", name, input]));
        answer.as_str().unwrap_or_else(|| panic!("{answer}")).to_owned()
    }
}

impl Home {
    /// Writes `FOLDER/SKILL.md`, with these further header lines, and returns the folder.
    pub fn instructions<'a>(&self, folder: &'a str, header: &str, body: &str) -> &'a str {
        self.file(&format!("{folder}/SKILL.md"), format!("---\ndescription: A test\n{header}\n---\n{body}"));
        folder
    }

    /// What `invoke_skill` returns for an instruction skill.
    #[track_caller]
    pub fn opened(&self, skill: &str) -> Value {
        serde_json::from_str(&self.ok(&["run", skill])).unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        self.json(&["list"])
            .as_array()
            .unwrap()
            .iter()
            .map(|skill| skill["name"].as_str().unwrap().to_owned())
            .collect()
    }
}

#[track_caller]
pub fn has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in: {text}");
}

/// Checks that a step failed with this code, and with `words` in its message or hint.
#[track_caller]
pub fn refused(answer: &Value, code: &str, words: &str) {
    assert!(answer["error"] == code && answer.to_string().contains(words), "not {code} with {words:?}: {answer}");
}

/// A program that some tests need. Without it they are skipped, except in CI.
pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var("PATH").unwrap_or_default() + ":/usr/sbin";
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
    if found.is_none() {
        skip(&format!("`{name}` is not installed"));
    }
    found
}

pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    // Straight to stderr, which the test runner would otherwise hide.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
}

/// Whether the process whose id is in this file is still running.
pub fn is_running(pid_file: &Path) -> bool {
    let pid = std::fs::read_to_string(pid_file).unwrap();
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    !state.is_empty() && !state.contains(&b'Z')
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Checks for success, and returns stdout without its last line end.
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!(self.status, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout.strip_suffix('\n').unwrap_or(&self.stdout).to_owned()
    }

    /// Checks for an error with this exit status and code, a hint, and `words` in either.
    #[track_caller]
    pub fn failed(&self, status: i32, code: &str, words: &str) {
        let Self { stdout, stderr, .. } = self;
        assert!(stderr.contains(&format!("error[{code}]: ")) && stderr.contains("\nhint: "), "not {code}: {stderr}");
        assert!(stderr.contains(words), "no {words:?} in: {stderr}");
        assert_eq!((self.status, stdout.as_str()), (status, ""), "{stderr}");
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
