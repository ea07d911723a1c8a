//! Commands on this machine and on SSH hosts, started the same way on both.

use std::process::Stdio;
use std::time::Duration;

use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{
    Code, CommandOutput, Error, LOCALHOST, Limit, Permission, Permissions, Result, Services, ShellTemplate, check_label,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::ssh::{self, Connections};
use crate::{Fault, Guard, Reach, Vault};

const MAX_COMMAND_BYTES: usize = 100_000;
/// All that a local command inherits. The rest of our environment may hold credentials.
const INHERITED: [&str; 7] = ["PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ"];
/// Parts what the script prints from what a login shell printed before it.
const BEGIN: &str = "skillbox-begin\n";

#[derive(Default)]
pub struct Shells {
    connections: Connections,
}

/// A script's exit code, and the start of each of its streams.
pub(crate) struct Ran {
    pub(crate) exit_code: i32,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
}

/// The hosts on which these permissions allow anything.
pub fn aliases(services: &Services, held: &Permissions) -> Vec<String> {
    let named = held.held.iter().filter_map(|permission| match permission {
        Permission::Shell { host, .. } | Permission::Files { host, .. } => Some(host),
        _ => None,
    });
    let mut known: Vec<_> =
        named.filter(|host| *host == LOCALHOST || services.hosts.contains_key(*host)).cloned().collect();
    known.sort_unstable();
    known.dedup();
    known
}

impl Shells {
    pub async fn run(
        &self,
        guard: &dyn Guard,
        services: &Services,
        vault: &Vault,
        alias: &str,
        command: &str,
    ) -> Result<CommandOutput, Fault> {
        check_label(alias, "a host's alias")?;
        if command.trim().is_empty() || command.len() > MAX_COMMAND_BYTES || command.contains('\0') {
            return Err(Error::invalid_input("the command is empty, too long, or holds a NUL", "Correct it.").into());
        }
        let line = permitted(&*guard.permissions().await?, alias, command)?;
        let script = format!("shell=sh; command -v bash >/dev/null && shell=bash; $shell -c {}", quote(&line));
        let (limits, what) = (guard.limits(), format!("shell {alias}: {}", one_line(&line)));
        let cap = limits.size(Limit::CommandOutput);
        // Connecting can take a while, so the permission is checked again at the last moment.
        let go_ahead = async {
            permitted(&*guard.permissions().await?, alias, command)?;
            Ok::<_, Fault>(guard.before(Reach::Changes, what).await?)
        };
        let ran = self
            .script(services, alias, &script, limits.time(Limit::Timeout), cap + crate::log::MARGIN_BYTES, go_ahead)
            .await?;
        let text = |mut bytes: Vec<u8>| {
            let is_cut = bytes.len() > cap;
            vault.mask_bytes(&mut bytes);
            let kept = String::from_utf8_lossy(&bytes[..if is_cut { cap.min(bytes.len()) } else { bytes.len() }]);
            if is_cut { format!("{kept}\n... [truncated at {cap} bytes]") } else { kept.into_owned() }
        };
        Ok(CommandOutput { exit_code: ran.exit_code, stdout: text(ran.stdout), stderr: text(ran.stderr) })
    }

    /// Connects, and returns the name of the user that commands run as.
    pub async fn test(&self, services: &Services, alias: &str) -> Result<String> {
        let ran =
            self.script::<Error>(services, alias, "id -un", Duration::from_secs(30), 1000, async { Ok(()) }).await?;
        Ok(String::from_utf8_lossy(&ran.stdout).trim().to_owned())
    }

    /// Runs `script` in `sh` once `go_ahead` succeeds. Dropping the future ends the script, and all that it started.
    pub(crate) async fn script<E: From<Error>>(
        &self,
        services: &Services,
        alias: &str,
        script: &str,
        longest: Duration,
        cap: usize,
        go_ahead: impl Future<Output = Result<(), E>>,
    ) -> Result<Ran, E> {
        let about_host = |error: Error| error.about(format_args!("host `{alias}`"));
        let (mut command, session) = match services.hosts.get(alias) {
            Some(host) => {
                self.connections.shell(host).await.map(|(ssh, session)| (ssh, Some(session))).map_err(about_host)?
            }
            None if alias == LOCALHOST => (local_shell(), None),
            None => {
                let hint = format!("An admin can add it with `skillbox host add {alias} USER@HOST`.");
                return Err(
                    Error::new(Code::Unavailable, format!("there is no host `{}`", excerpt(alias, 70)), hint).into()
                );
            }
        };
        go_ahead.await?;
        // A local shell must be left to see its pipe close: it has the others to end.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(session.is_some());
        let mut child = command.spawn().map_err(|cause| {
            Error::new(Code::Unavailable, format!("cannot start a shell: {cause}"), "Try again later.")
        })?;

        let (mut lifeline, stdout, stderr) =
            (child.stdin.take().expect("piped"), child.stdout.take(), child.stderr.take());
        let run = async {
            let _ = lifeline.write_all(supervised(script, longest).as_bytes()).await;
            let status = child.wait().await;
            drop(lifeline);
            status
        };
        let (status, mut stdout, stderr) =
            tokio::join!(run, start_of(stdout, cap.saturating_add(1 << 16)), start_of(stderr, cap));
        let exit_code = status.map_err(Error::internal)?.code().unwrap_or(-1);

        let begun = memchr::memmem::find(&stdout, BEGIN.as_bytes());
        let Some(begun) = begun else { return Err(about_host(ssh::explain(&String::from_utf8_lossy(&stderr))).into()) };
        // 255 is also what `ssh` itself exits with, so the script marks a 255 of its own.
        if exit_code == 255 && session.is_some() && !stderr.ends_with(BEGIN.as_bytes()) {
            let hint = "Check what it did before running it again.";
            return Err(about_host(Error::new(
                Code::Unreachable,
                "the connection was lost, and the command's outcome is unknown",
                hint,
            ))
            .into());
        }
        stdout.drain(..begun + BEGIN.len());
        stdout.truncate(cap);
        Ok(Ran { exit_code, stdout, stderr: stderr.strip_suffix(BEGIN.as_bytes()).unwrap_or(&stderr).to_vec() })
    }
}

/// The line to run: the command itself under an unrestricted permission, else a template's requoting of it.
pub(crate) fn permitted(held: &Permissions, alias: &str, command: &str) -> Result<String, Fault> {
    let on_host = |template| Permission::Shell { host: alias.to_owned(), template };
    if held.covers(&on_host(None)) {
        return Ok(command.to_owned());
    }
    let filled = held.held.iter().find_map(|permission| match permission {
        Permission::Shell { host, template: Some(template) } if host == alias => template.fill(command),
        _ => None,
    });
    filled.ok_or_else(|| Fault::Needs(on_host(ShellTemplate::exactly(command))))
}

/// The script goes in on stdin, so no login shell, whatever its quoting rules, ever parses it. Stdin
/// then stays open: when it closes, a watchdog kills the process group. A second one does so after
/// `longest`, in case the network fails without a word.
fn supervised(script: &str, longest: Duration) -> String {
    let seconds = longest.as_secs() + 2;
    format!(
        "{{ exec 3<&0
        {{ read -r _ <&3; kill -s KILL -- -$$; }} >/dev/null 2>&1 &
        {{ sleep {seconds} && kill -s KILL -- -$$; }} >/dev/null 2>&1 3<&- &
        printf '{BEGIN}'
        ( {script}\n) </dev/null 3<&-
        status=$?; [ $status != 255 ] || printf '{BEGIN}' >&2; exit $status; }}\n"
    )
}

fn local_shell() -> Command {
    let mut command = Command::new("/bin/sh");
    command
        .process_group(0)
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.current_dir(std::env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into()));
    command
}

/// Reads to the end, so that the writer never blocks, and keeps the first `cap` bytes.
pub(crate) async fn start_of(stream: Option<impl AsyncRead + Unpin>, cap: usize) -> Vec<u8> {
    let (mut kept, mut stream) = (Vec::new(), stream.expect("piped").take(cap as u64));
    let _ = stream.read_to_end(&mut kept).await;
    let _ = tokio::io::copy(stream.get_mut(), &mut tokio::io::sink()).await;
    kept
}

pub(crate) fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use skillbox_model::Limits;

    use super::*;
    use crate::guard::tests::{Holds, holds, refusal};

    async fn run(guard: &Holds, command: &str) -> Result<CommandOutput, Fault> {
        Shells::default().run(guard, &Services::default(), &Vault::default(), LOCALHOST, command).await
    }

    #[tokio::test]
    async fn a_command_gives_its_streams_and_status_and_is_audited_first() {
        let guard = holds(&["shell:localhost"]);
        let output = run(&guard, "echo \"it's\" | tr a-z A-Z; echo no >&2; exit 255").await.unwrap();
        assert_eq!(output, CommandOutput { exit_code: 255, stdout: "IT'S\n".to_owned(), stderr: "no\n".to_owned() });
        assert_eq!(guard.audited.lock()[0].0, Reach::Changes);
    }

    #[tokio::test]
    async fn a_refusal_asks_for_the_narrowest_permission_and_nothing_runs() {
        let guard = holds(&["shell:localhost:echo {word}", "shell:other"]);
        assert_eq!(run(&guard, "echo $(id)").await.unwrap().stdout, "$(id)\n");
        assert_eq!(refusal(run(&guard, "echo a b").await), "shell:localhost:echo a b");
        assert_eq!(refusal(run(&guard, "echo a; id").await), "shell:localhost");
        assert_eq!(guard.audited.lock().len(), 1);
    }

    #[tokio::test]
    async fn the_permission_that_a_refusal_asks_for_makes_the_command_work() {
        for command in ["WORD='a b' printenv WORD", "type ls"] {
            let asked = refusal(run(&holds(&[]), command).await);
            assert_ne!(asked, "shell:localhost");
            assert_eq!(run(&holds(&[&asked]), command).await.unwrap().exit_code, 0, "{asked}");
        }
    }

    #[tokio::test]
    async fn output_past_its_limit_is_cut_and_the_command_still_ends() {
        let guard = Holds { limits: Limits::default().with(Limit::CommandOutput, 4), ..holds(&["shell:localhost"]) };
        assert_eq!(run(&guard, "yes | head -c 1000000").await.unwrap().stdout, "y\ny\n\n... [truncated at 4 bytes]");
    }

    #[tokio::test]
    async fn our_environment_is_not_inherited_and_a_background_job_does_not_hold_the_call() {
        assert!(std::env::var("CARGO_PKG_NAME").is_ok());
        assert_eq!(
            run(&holds(&["shell:localhost"]), "sleep 1000 & echo \"[$CARGO_PKG_NAME]\"").await.unwrap().stdout,
            "[]\n"
        );
    }
}
