//! A real PostgreSQL on loopback, for tests and benchmarks.

use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Any key will do.
pub const KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
pub const PASSWORD: &str = "not-for-showing";
/// PostgreSQL does not run as root.
const NOBODY: u32 = 65_534;

/// It has the database `skillbox`, owned by a user of that name who is no superuser. It ends when dropped.
pub struct Postgres {
    programs: PathBuf,
    dir: tempfile::TempDir,
    pub port: u16,
}

impl Postgres {
    /// Without PostgreSQL installed the test is skipped, except in CI.
    pub fn start() -> Option<Self> {
        let debian = std::fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten()
            .map(|version| version.path().join("bin"));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let Some(programs) = debian.chain(std::env::split_paths(&path)).find(|dir| dir.join("initdb").is_file()) else {
            assert!(std::env::var_os("CI").is_none(), "PostgreSQL is not installed");
            let _ = writeln!(
                std::io::stderr(),
                "skipped {}: PostgreSQL is not installed",
                std::thread::current().name().unwrap_or_default()
            );
            return None;
        };
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        hand_over(dir.path());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let postgres = Self { programs, dir, port };
        postgres.run(
            "initdb",
            &[
                "--no-sync",
                "--username=admin",
                "--auth-local=trust",
                "--auth-host=scram-sha-256",
                "--encoding=UTF8",
                "--locale=C",
            ],
        );
        postgres.configure(&format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = '{}'",
            postgres.dir.path().display()
        ));
        postgres.resume();
        postgres.sql_in("postgres", &format!("CREATE USER skillbox PASSWORD '{PASSWORD}'"));
        postgres.create_database("skillbox");
        Some(postgres)
    }

    pub fn url(&self) -> String {
        self.url_of("skillbox")
    }

    /// Returns its URL.
    pub fn create_database(&self, name: &str) -> String {
        self.sql_in("postgres", &format!("CREATE DATABASE {name} OWNER skillbox"));
        self.url_of(name)
    }

    fn url_of(&self, database: &str) -> String {
        format!("postgres://skillbox:{PASSWORD}@127.0.0.1:{}/{database}", self.port)
    }

    /// What a superuser gets for a statement.
    pub fn sql(&self, statement: &str) -> String {
        self.sql_in("skillbox", statement)
    }

    fn sql_in(&self, database: &str, statement: &str) -> String {
        self.run("psql", &["--no-psqlrc", "--tuples-only", "--no-align", "--dbname", database, "--command", statement])
    }

    /// From its next start.
    pub fn use_tls(&self, certificate: &str, key: &str) {
        for (name, pem) in [("data/server.crt", certificate), ("data/server.key", key)] {
            let path = self.dir.path().join(name);
            std::fs::write(&path, pem).unwrap();
            std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
            hand_over(&path);
        }
        self.configure("ssl = on");
    }

    /// With no checkpoint, so that its next start is a recovery.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "--mode=immediate"]);
    }

    pub fn resume(&self) {
        self.run("pg_ctl", &["start", "--log=log"]);
    }

    fn configure(&self, lines: &str) {
        let file = std::fs::File::options().append(true).open(self.dir.path().join("data/postgresql.conf"));
        writeln!(file.unwrap(), "{lines}").unwrap();
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command
            .current_dir(self.dir.path())
            .stdin(Stdio::null())
            .env_clear()
            .env("PGDATA", self.dir.path().join("data"));
        command.env("PGHOST", self.dir.path()).env("PGPORT", self.port.to_string()).env("PGUSER", "admin");
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn run(&self, program: &str, arguments: &[&str]) -> String {
        let output = self.command(program).args(arguments).output().unwrap();
        let log = || std::fs::read_to_string(self.dir.path().join("log")).unwrap_or_default();
        assert!(output.status.success(), "{program}: {}{}", String::from_utf8_lossy(&output.stderr), log());
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

fn hand_over(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode=immediate"]).output();
    }
}
