//! The programs, hosts and providers that a home relies on.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::join_all;
use skillbox_capabilities::web::{look_at_service, search_url};
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{CALLER, Channel, ChannelKind, Error, Kind, LOCALHOST, Permission, Result, Services};
use skillbox_registry::Entry;

use super::{Finding, problem};
use crate::Admin;

const PATIENCE: Duration = Duration::from_secs(15);

impl Admin {
    pub(super) async fn examine_surroundings(&self, entries: &[Entry]) -> Vec<Finding> {
        let (settings, services) =
            (&self.core.settings, self.core.setup().await.map(|setup| setup.services.clone()).unwrap_or_default());
        let has_python = entries.iter().any(|entry| entry.version.kind == Kind::Python);
        let is_granted = |permission| entries.iter().any(|entry| entry.revision().grant.covers(permission));
        let mut findings = vec![
            Finding::of("Python", check_python(&settings.python.interpreter).await).only_a_note_unless(has_python),
            Finding::of("Rust", check_rust().await).only_a_note_unless(false),
            Finding::of("git", ask("git", &["--version"], "Install git, to add skills from repositories.").await)
                .only_a_note_unless(false),
            Finding::of("browser", self.check_browser().await).only_a_note_unless(is_granted(&Permission::Browser)),
            Finding::of("search", self.check_search().await)
                .only_a_note_unless(is_granted(&Permission::Search) || settings.search.searxng.is_some()),
        ];
        findings.extend(self.core.network().err().map(|error| Finding::of("network", Err(error))));
        findings.extend(entries.iter().flat_map(|entry| unknown_names(entry, &services)));
        let hosts = services.hosts.keys().map(|alias| async move {
            Finding::of(
                format!("host {alias}"),
                self.test_host(alias).await.map(|user| format!("commands run as {user}")),
            )
        });
        let channels = services.channels.iter().map(|(id, channel)| async move {
            Finding::of(format!("channel {id}"), self.check_channel(id, channel).await)
        });
        let (hosts, channels) = tokio::join!(join_all(hosts), join_all(channels));
        findings.extend(hosts.into_iter().chain(channels));
        findings
    }

    async fn check_browser(&self) -> Result<String> {
        ask(
            self.core.settings.browser.find_program()?,
            &["--version"],
            "Check `program` under [browser] in skillbox.toml.",
        )
        .await
    }

    async fn check_search(&self) -> Result<String> {
        let fix = "Name a SearXNG instance with `searxng` under [search] in skillbox.toml. It must have `json` among its search.formats.";
        let base = self.core.settings.search.searxng.as_ref().ok_or_else(|| problem("no provider is set up", fix))?;
        let answer = look_at_service(self.core.network()?, search_url(base.clone(), "skillbox"))
            .await
            .map_err(|error| problem(error.message, fix))?;
        let has_results =
            serde_json::from_slice::<serde_json::Value>(&answer).is_ok_and(|answer| answer["results"].is_array());
        if has_results {
            Ok(base.origin().ascii_serialization())
        } else {
            Err(problem("it does not answer as SearXNG does", fix))
        }
    }

    /// Discord describes a webhook to whoever has its address. To any other, even a GET might mean something.
    async fn check_channel(&self, id: &str, Channel { kind, url, .. }: &Channel) -> Result<String> {
        if *kind != ChannelKind::Discord {
            return Ok("set up, and not tried".to_owned());
        }
        let fix = format!("If the webhook has been deleted, make another: skillbox channel add {id} --discord -");
        look_at_service(self.core.network()?, url.clone())
            .await
            .map(|_| "Discord knows its webhook".to_owned())
            .map_err(|error| problem(error.message, fix))
    }
}

fn unknown_names<'a>(entry: &'a Entry, services: &'a Services) -> impl Iterator<Item = Finding> + 'a {
    entry.revision().grant.permissions.iter().filter_map(|permission| {
        let command = match permission {
            Permission::Secret(name) if !services.secrets.contains_key(name) => "secret set",
            Permission::Channel(id) if id != CALLER && !services.channels.contains_key(id) => "channel add",
            Permission::Shell { host, .. } | Permission::Files { host, .. }
                if host != LOCALHOST && !services.hosts.contains_key(host) =>
            {
                "host add"
            }
            _ => return None,
        };
        let error = problem(
            format!("it holds `{permission}`, which names nothing that is set up"),
            format!("See `skillbox {command} --help`."),
        );
        Some(Finding::of(format!("skill {}", entry.skill.address()), Err(error)).only_a_note_unless(false))
    })
}

async fn check_python(interpreter: &Path) -> Result<String> {
    let script = "import pip, sys; assert sys.version_info >= (3, 10), 'it is too old'; print('Python', sys.version.split()[0], 'with pip', pip.__version__)";
    let fix = "Install Python 3.10 or later with pip, or name it with `interpreter` under [python] in skillbox.toml.";
    ask(interpreter, &["-c", script], fix).await
}

async fn check_rust() -> Result<String> {
    let fix = "To build Rust skills, install Rust from https://rustup.rs.";
    let version = ask("cargo", &["--version"], fix).await?;
    if Path::new(&ask("rustc", &["--print", "target-libdir", "--target", "wasm32-wasip2"], fix).await?).exists() {
        return Ok(version);
    }
    Err(problem("it lacks the WebAssembly target", "rustup target add wasm32-wasip2"))
}

/// What a program prints. It runs where it finds nothing of a user's to import or obey.
async fn ask(program: impl AsRef<OsStr>, arguments: &[&str], fix: &str) -> Result<String> {
    let (mut command, name) = (tokio::process::Command::new(&program), program.as_ref().display().to_string());
    skillbox_system::child::withhold_credentials(command.as_std_mut());
    let ran = tokio::time::timeout(
        PATIENCE,
        command.args(arguments).current_dir("/").stdin(Stdio::null()).kill_on_drop(true).output(),
    )
    .await;
    let failed =
        |cause: &str| -> Error { problem(format!("cannot run `{name}`: {}", excerpt(&one_line(cause), 200)), fix) };
    let output = ran.map_err(|_| failed("it does not answer"))?.map_err(|cause| failed(&cause.to_string()))?;
    if !output.status.success() || output.stdout.is_empty() {
        return Err(failed(&String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
