//! A real sshd on loopback, with keys of its own, that lets the current user in.

use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command};

use super::{Home, Output, program, wait_until};

pub struct Sshd {
    process: Child,
    dir: tempfile::TempDir,
    pub port: String,
}

impl Sshd {
    pub fn start() -> Option<Self> {
        let sshd = program("sshd")?;
        // The space tests that paths reach `ssh` whole.
        let dir = tempfile::Builder::new().prefix("ssh keys ").tempdir().unwrap();
        for key in ["host", "login", "stranger"] {
            Output::of(
                Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(dir.path().join(key)),
            )
            .succeeded();
        }
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
        for (list, key) in [("known_hosts", "host.pub"), ("wrong_known_hosts", "stranger.pub")] {
            let key = std::fs::read_to_string(dir.path().join(key)).unwrap();
            std::fs::write(dir.path().join(list), format!("[127.0.0.1]:{port} {key}")).unwrap();
        }
        // Root's sshd needs this, and only a system that has started its own has it.
        let _ = std::fs::create_dir("/run/sshd");
        let mut command = Command::new(sshd);
        command
            .args(["-D", "-f", "/dev/null", "-p", &port, "-h"])
            .arg(dir.path().join("host"))
            .arg("-E")
            .arg(dir.path().join("log"));
        let authorized = format!("AuthorizedKeysFile=\"{}\"", dir.path().join("login.pub").display());
        for option in
            ["ListenAddress=127.0.0.1", "StrictModes=no", "PidFile=none", "PasswordAuthentication=no", &authorized]
        {
            command.args(["-o", option]);
        }
        // A home of its own keeps the user's shell start-up files out of the tests.
        command.args(["-o", &format!("SetEnv=\"HOME={}\"", dir.path().display())]);
        let sshd = Self { process: command.spawn().unwrap(), dir, port };
        wait_until("sshd listens", || sshd.log().contains("Server listening"));
        Some(sshd)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Adds it to a home as the host `web`.
    pub fn add_to(&self, home: &Home) {
        self.add_with(home, "known_hosts", Some("login"));
    }

    pub fn add_with(&self, home: &Home, known_hosts: &str, identity: Option<&str>) {
        let mut add = home.command(&["host", "add", "web", "127.0.0.1", "--port", &self.port, "--known-hosts"]);
        add.arg(self.file(known_hosts))
            .args(identity.into_iter().flat_map(|key| ["--identity".into(), self.file(key)]));
        Output::of(&mut add).succeeded();
    }

    pub fn logins(&self) -> usize {
        self.log().matches("Accepted publickey").count()
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.file("log")).unwrap_or_default()
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
