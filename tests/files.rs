//! `read_file`. Each rule is tested on this machine, and again through a real sshd.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::sshd::Sshd;
use crate::support::{Home, Mcp, Output, refused};

/// A home whose guest may read the folder `open`.
struct Folder<'a> {
    home: Home,
    host: &'a str,
}

impl Folder<'_> {
    fn read(&self, path: &str) -> Value {
        self.home.step(json!(["read", self.host, format!("{}/{path}", self.home.path("open").display())]))
    }
}

fn on_both_hosts(test: impl Fn(&Folder)) {
    let sshd = Sshd::start();
    for host in ["localhost"].into_iter().chain(sshd.as_ref().map(|_| "web")) {
        let home = Home::with(&["relay"]);
        std::fs::create_dir_all(home.path("open/.ssh")).unwrap();
        home.ok(&["grant", "relay", &format!("files:{host}:{}", home.path("open").display())]);
        if let Some(sshd) = &sshd {
            sshd.add_to(&home);
        }
        test(&Folder { home, host });
    }
}

#[test]
fn a_range_of_lines_comes_numbered_or_raw() {
    on_both_hosts(|folder| {
        let Folder { home, host } = folder;
        let path = home.path(home.file("open/it's $(a) *.log", "one\ntwo\r\nthree"));
        let answers = home.steps(&[
            json!(["read", host, path, 2, 1]),
            json!(["tool", "read_file", {"host": host, "path": path}]),
            json!(["read", host, path, 4]),
            json!(["read_raw", host, path, 2]),
            json!(["read", host, path, 0]),
            json!(["read", host, "relative.txt"]),
        ]);
        assert_eq!(
            answers[..3],
            [
                "2: two\n\n[returned 2-2, continue at start_line=3]",
                "1: one\n2: two\n3: three\n\n[returned 1-3]",
                "[returned empty range starting at start_line=4]"
            ]
        );
        assert!(answers[3].as_str().unwrap().ends_with("\"content_bytes\":10,\"content_redacted\":false}>>>\n<<<ODIN_READ_FILE_RAW_CONTENT_V1>>>\ntwo\r\nthree<<<ODIN_READ_FILE_RAW_END_V1>>>"));
        answers[4..].iter().for_each(|answer| refused(answer, "invalid_input", ""));
        refused(&folder.read("missing"), "not_found", "missing");
    });
}

#[test]
fn the_denylist_holds_on_the_resolved_file() {
    on_both_hosts(|folder| {
        let home = &folder.home;
        for name in [".env", "CONFIG.YML", ".ssh/notes", "data.sqlite", "plain", "../outside"] {
            home.file(&format!("open/{name}"), "contents\n");
        }
        for (link, target) in
            [("to_env", "open/.env"), ("to_keys", "open/.ssh"), ("to_outside", "outside"), ("to_plain", "open/plain")]
        {
            symlink(home.path(target), home.path("open").join(link)).unwrap();
        }
        std::fs::hard_link(home.path("open/.env"), home.path("open/twin")).unwrap();
        home.file("home/skillbox.toml", "[files]\ndeny = [\"*.sqlite\"]");

        for path in
            [".env", "//./.env", "x/../.env", "CONFIG.YML", ".ssh//notes", "to_env", "to_keys/notes", "data.sqlite"]
        {
            refused(&folder.read(path), "denied", "denylist");
        }
        refused(&folder.read("../outside"), "denied", "skillbox grant");
        refused(&folder.read("to_outside"), "denied", "leads out");
        refused(&folder.read("twin"), "denied", "hard links");
        assert_eq!(folder.read("to_plain"), "1: contents\n\n[returned 1-1]");
    });
}

#[test]
fn a_fifo_a_device_or_a_folder_cannot_hang_a_run() {
    on_both_hosts(|folder| {
        Output::of(Command::new("mkfifo").arg(folder.home.path("open/pipe"))).succeeded();
        symlink("/dev/zero", folder.home.path("open/endless")).unwrap();
        symlink("/proc/self/environ", folder.home.path("open/variables")).unwrap();
        folder.home.ok(&["grant", "relay", &format!("files:{}:/", folder.host)]);
        refused(&folder.read("pipe"), "invalid_input", "not a regular file");
        refused(&folder.read(""), "invalid_input", "not a regular file");
        refused(&folder.read("endless"), "denied", "denylist");
        refused(&folder.read("variables"), "denied", "denylist");
        refused(&folder.read("../home/audit.jsonl"), "denied", "denylist");
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_gigabyte_is_read_in_constant_memory() {
    on_both_hosts(|Folder { home, host }| {
        // One line of a gigabyte, which takes no disk, and then a short one.
        let path = home.path("open/huge.log");
        std::os::unix::fs::FileExt::write_all_at(&std::fs::File::create(&path).unwrap(), b"\nthe end\n", 1 << 30)
            .unwrap();
        let mut mcp = Mcp::start(home);
        let answers = mcp.invoke("relay", &json!({"steps": [["read", host, path, 2], ["read", host, path, 1]]}));
        assert!(answers.contains("2: the end") && answers.contains("line 1 is too long"), "{answers}");
        let status = std::fs::read_to_string(format!("/proc/{}/status", mcp.process.id())).unwrap();
        let peak_kib: usize =
            status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
        assert!(peak_kib < 200 << 10, "{peak_kib} KiB");
    });
}

#[test]
fn reads_count_as_host_calls() {
    let home = Home::granting(&["files:localhost:/"]);
    home.ok(&["limits", "host_calls=1"]);
    let read = json!(["read", "localhost", home.path(home.file("a.txt", ""))]);
    refused(&home.steps(&[read.clone(), read])[1], "quota_exceeded", "host_calls");
}
