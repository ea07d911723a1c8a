//! Bounds on the programs that skillbox starts.

use std::os::unix::process::CommandExt;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

/// A build script or a plug-in of that program could otherwise act as an admin.
pub fn withhold_credentials(command: &mut Command) -> &mut Command {
    command.env_remove("SKILLBOX_DATABASE_URL").env_remove("SKILLBOX_DATABASE_KEY").env_remove("SKILLBOX_TOKEN")
}

/// The child gets none of our credentials, and can write no file larger than `file_bytes`. On Linux it is also killed when the thread that starts it
/// ends, even by SIGKILL. Elsewhere it then runs on to its own end.
#[expect(unsafe_code, reason = "between fork and exec, the closure only makes system calls")]
pub fn confine(command: &mut Command, file_bytes: u64) {
    let cap = Some(getrlimit(Resource::Fsize).current.map_or(file_bytes, |current| current.min(file_bytes)));
    let prepare = move || {
        #[cfg(target_os = "linux")]
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(setrlimit(Resource::Fsize, Rlimit { current: cap, maximum: cap })?)
    };
    withhold_credentials(command);
    unsafe { command.pre_exec(prepare) };
}

/// As [`Command::output`], or `None` if it took longer than that and was killed.
pub fn output_within(command: &mut Command, longest: Duration) -> std::io::Result<Option<Output>> {
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (pid, (sender, ended)) = (Pid::from_child(&child), std::sync::mpsc::channel());
    std::thread::Builder::new().spawn(move || sender.send(child.wait_with_output()))?;
    ended.recv_timeout(longest).inspect_err(|_| kill_family(pid)).ok().transpose()
}

/// A process group would be simpler, but from one of its own a child cannot ask at the terminal for a password.
/// Only Linux lists a process's children. Elsewhere they are left to notice that their parent has gone.
fn kill_family(pid: Pid) {
    let number = pid.as_raw_nonzero();
    let children = std::fs::read_to_string(format!("/proc/{number}/task/{number}/children")).unwrap_or_default();
    children.split_whitespace().filter_map(|child| Pid::from_raw(child.parse().ok()?)).for_each(kill_family);
    let _ = kill_process(pid, Signal::KILL);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_does_not_get_the_databases_key() {
        let mut command = Command::new("env");
        confine(command.env("SKILLBOX_DATABASE_KEY", "hidden").env("OTHER", "shown"), 0);
        let seen = String::from_utf8(command.output().unwrap().stdout).unwrap();
        assert!(seen.contains("=shown") && !seen.contains("=hidden"));
    }

    #[test]
    fn a_child_cannot_write_past_its_limit() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new("head");
        confine(command.args(["-c", "9000", "/dev/zero"]).stdout(file.reopen().unwrap()), 4096);
        assert!(!command.status().unwrap().success());
        assert_eq!(file.as_file().metadata().unwrap().len(), 4096);
    }
}
