//! Connections to hosts, through the system's OpenSSH.
//!
//! Each host has one master connection, which commands share. The master runs a remote command that
//! reads our pipe, so it ends when this process does, however that happens.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Code, Error, Result, SshHost};
use skillbox_system::WorkDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// sshd allows ten sessions on a connection by default. The master has one, and others may be closing.
const SESSIONS: usize = 8;
/// `ConnectTimeout` ends with the key exchange, and a login can hang after that.
const PATIENCE: Duration = Duration::from_secs(30);
const READY: &str = "skillbox-connected";

/// These come before the user's own SSH configuration, and so win over it.
const OPTIONS: [&str; 10] = [
    "BatchMode=yes",
    "StrictHostKeyChecking=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "ClearAllForwardings=yes",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ControlPersist=no",
    "ConnectTimeout=15",
    "ServerAliveInterval=10",
];

#[derive(Default)]
pub(crate) struct Connections(Mutex<HashMap<SshHost, Arc<Connection>>>);

struct Connection {
    master: tokio::sync::Mutex<Option<Master>>,
    sessions: Arc<Semaphore>,
}

struct Master {
    process: Child,
    /// Holds the control socket, whose path has to be short.
    dir: WorkDir,
}

impl Connections {
    /// A command that starts `sh` on the host, and its place on the connection.
    pub(crate) async fn shell(&self, host: &SshHost) -> Result<(Command, OwnedSemaphorePermit)> {
        let fresh = || Arc::new(Connection { master: None.into(), sessions: Arc::new(Semaphore::new(SESSIONS)) });
        let connection = self.0.lock().entry(host.clone()).or_insert_with(fresh).clone();
        let session = connection.sessions.clone().acquire_owned().await.map_err(Error::internal)?;

        let mut slot = connection.master.lock().await;
        slot.take_if(|master| !matches!(master.process.try_wait(), Ok(None)));
        let master = match &mut *slot {
            Some(master) => master,
            empty => {
                let late = |_| explain(&format!("the host did not start a shell within {PATIENCE:?}"));
                empty.insert(tokio::time::timeout(PATIENCE, connect(host)).await.map_err(late)??)
            }
        };
        Ok((ssh(host, master.dir.path(), "ControlMaster=no", "exec sh"), session))
    }
}

async fn connect(host: &SshHost) -> Result<Master> {
    let dir = WorkDir::temporary()?;
    let mut command = ssh(host, dir.path(), "ControlMaster=yes", &format!("echo {READY}; exec cat"));
    let mut process = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|cause| {
            Error::new(
                Code::Unavailable,
                format!("cannot run `ssh`: {cause}"),
                "An admin can install the OpenSSH client.",
            )
        })?;

    // Read all along, so that a long banner cannot block the master.
    let complaint = tokio::spawn(crate::shell::start_of(process.stderr.take(), 1 << 16));
    let stdout = process.stdout.as_mut().expect("piped");
    let mut lines = BufReader::new(stdout.take(1 << 16)).split(b'\n');
    while let Ok(Some(line)) = lines.next_segment().await {
        if line.ends_with(READY.as_bytes()) {
            return Ok(Master { process, dir });
        }
    }
    drop(process);
    Err(explain(&String::from_utf8_lossy(&complaint.await.unwrap_or_default())))
}

fn ssh(host: &SshHost, dir: &Path, role: &str, remote_command: &str) -> Command {
    // OpenSSH splits an option's value at spaces, and expands `%` in it.
    let file_option = |name: &str, path: &Path| format!("{name}=\"{}\"", path.display().to_string().replace('%', "%%"));
    let mut options = vec![role.to_owned(), file_option("ControlPath", &dir.join("s"))];
    options.extend(OPTIONS.map(String::from));
    options.extend(host.port.map(|port| format!("Port={port}")));
    options.extend(host.known_hosts.iter().map(|file| file_option("UserKnownHostsFile", file)));
    options.extend(
        host.identity.iter().flat_map(|key| [file_option("IdentityFile", key), "IdentitiesOnly=yes".to_owned()]),
    );

    let mut command = Command::new("ssh");
    command.arg("-T").args(options.iter().flat_map(|option| ["-o", option])).args([
        "--",
        &host.destination,
        remote_command,
    ]);
    skillbox_system::child::withhold_credentials(command.process_group(0).as_std_mut());
    command
}

pub(crate) fn explain(stderr: &str) -> Error {
    let hint = if stderr.contains("Host key verification failed") {
        "Its host key is unknown or has changed. An admin can check it by connecting once with `ssh`."
    } else if stderr.contains("Permission denied") {
        "An admin can load the key into ssh-agent, or name it with `skillbox host add --identity`."
    } else {
        "An admin can look into it with `skillbox host test`."
    };
    let last = stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("the connection closed");
    Error::new(Code::Unreachable, format!("SSH failed: {}", one_line(&excerpt(last, 300))), hint)
}
