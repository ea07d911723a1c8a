//! Finding Chromium, starting it with no network of its own, and making sure that it ends.

use std::path::PathBuf;
use std::process::Stdio;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde::Deserialize;
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Code, Error, Result};
use skillbox_system::WorkDir;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

const NAMES: [&str; 5] = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome"];
const NOBODY: u32 = 65_534;

const FLAGS: [&str; 17] = [
    "--headless",
    "--remote-debugging-pipe",
    // What cannot be paused, such as a WebSocket, goes to a proxy whose name does not resolve.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-features=MediaRouter,WebRtcHideLocalIpsWithMdns,Translate,OptimizationHints,AutofillServerCommunication,HttpsUpgrades",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-gpu",
    "--no-first-run",
    "--no-startup-window",
    "--js-flags=--max-old-space-size=512",
    "--window-size=1280,800",
];

/// The `[browser]` table of `skillbox.toml`.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct BrowserSettings {
    /// Without one, Chromium or Chrome is looked for on the `PATH`.
    pub program: Option<PathBuf>,
    /// Whether Chromium's own sandbox is on. Some containers cannot provide it.
    pub sandbox: bool,
}

impl Default for BrowserSettings {
    fn default() -> Self {
        Self { program: None, sandbox: true }
    }
}

/// Killed when dropped. If this process is killed first, Chromium ends as its pipe closes.
pub(super) struct Chromium {
    process: Child,
    complaint: JoinHandle<Vec<u8>>,
    profile: WorkDir,
}

impl BrowserSettings {
    /// Fails with `unavailable` if there is none.
    pub fn find_program(&self) -> Result<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut on_path = NAMES.iter().flat_map(|name| std::env::split_paths(&path).map(move |dir| dir.join(name)));
        self.program.clone().or_else(|| on_path.find(|file| file.is_file())).filter(|file| file.is_file()).ok_or_else(
            || {
                let hint = "An admin can install Chromium, or name it with `program` under [browser] in skillbox.toml.";
                Error::new(Code::Unavailable, "no browser was found", hint)
            },
        )
    }
}

pub(super) fn start(settings: &BrowserSettings) -> Result<(Chromium, ChildStdin, ChildStdout)> {
    let program = settings.find_program()?;
    let profile = WorkDir::temporary()?;

    // Chromium wants its pipes as descriptors 3 and 4.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#]).arg(program).args(FLAGS);
    command
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .args((!settings.sandbox).then_some("--no-sandbox"));
    command
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("HOME", profile.path())
        .env("TMPDIR", profile.path())
        .current_dir(profile.path());
    // Its sandbox does not work for root, and a page should not have root's rights anyway.
    if geteuid().is_root() && std::os::unix::fs::chown(profile.path(), Some(NOBODY), Some(NOBODY)).is_ok() {
        command.uid(NOBODY).gid(NOBODY);
    }
    let started = command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut process = started.map_err(|cause| {
        Error::new(Code::Unavailable, format!("cannot start the browser: {cause}"), "Try again later.")
    })?;

    let (input, output) = (process.stdin.take().expect("piped"), process.stdout.take().expect("piped"));
    let complaint = tokio::spawn(crate::shell::start_of(process.stderr.take(), 1 << 16));
    Ok((Chromium { process, complaint, profile }, input, output))
}

impl Chromium {
    pub(super) async fn explain_exit(&mut self) -> Error {
        self.kill();
        let stderr = tokio::time::timeout(std::time::Duration::from_secs(2), &mut self.complaint).await;
        let stderr = String::from_utf8_lossy(&stderr.ok().and_then(Result::ok).unwrap_or_default()).into_owned();
        let (line, hint) = match stderr.lines().find(|line| line.contains("sandbox") || line.contains("namespace")) {
            Some(line) => (
                line,
                "If this system cannot sandbox Chromium, an admin can set `sandbox = false` under [browser] in skillbox.toml.",
            ),
            None => {
                (stderr.lines().last().unwrap_or_default(), "An admin can check that Chromium starts on this machine.")
            }
        };
        Error::new(Code::Unavailable, format!("the browser ended: {}", one_line(&excerpt(line, 300))), hint)
    }

    fn kill(&self) {
        if let Some(group) = self.process.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        self.kill();
        // Its processes may write one last file as they die.
        for _ in 0..10 {
            if std::fs::remove_dir_all(self.profile.path()).is_ok() {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
}
