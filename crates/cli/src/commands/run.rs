use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::CommandFactory;
use skillbox_model::{AgentName, Denial, Error, Limit, Outcome, PostedFile, Result, SkillName};
use skillbox_runtime::{Admin, Checked, Invoker, Request, Source, Trial};
use skillbox_server::api::{AnswerConsent, GetConsent, Invoke, Operation};

use crate::api::Api;
use crate::{Cli, input, progress, terminal};

/// Run a skill and print its output
///
/// The log, messages and errors go to stderr. A file is run without being added, and what it
/// remembers is not kept.
#[derive(clap::Args)]
pub struct Run {
    /// A skill's name, NAME@VERSION, AGENT/NAME for an agent's own, or the path of its file or folder
    #[arg(value_name = "NAME|PATH")]
    skill: String,
    /// The input: a JSON object, @FILE to read it from a file, or - for stdin
    #[arg(long, short, value_name = "JSON|@FILE|-", default_value = "{}", allow_hyphen_values = true)]
    input: String,
    /// The agent to run it as [default: `default`, or the token's]
    #[arg(long)]
    agent: Option<AgentName>,
    /// A time limit for this run, such as 2s
    #[arg(long, value_parser = |text: &str| Limit::Timeout.parse(text).map_err(|error| error.hint))]
    timeout: Option<u64>,
    /// A setting for a file that has not been added
    #[arg(long, value_name = "KEY=VALUE", value_parser = super::assignment)]
    config: Vec<(String, String)>,
    /// A permission for a file that has not been added, for this run. Without a value, all that it lists
    #[arg(long, value_name = "PERMISSION", num_args = 0..=1, default_missing_value = "")]
    grant: Vec<String>,
    /// Let that file's private sources go together with http:* or search
    #[arg(long, requires = "grant")]
    confirm_combination: bool,
    /// Post the skill's messages and files to this channel
    #[arg(long, value_name = "ID")]
    channel: Option<String>,
    /// Save the files that the skill sends in this folder
    #[arg(long, value_name = "DIR")]
    save_files: Option<PathBuf>,
    /// Print the whole outcome as JSON
    #[arg(long)]
    json: bool,
}

impl Run {
    pub async fn run(self) -> Result<ExitCode> {
        if !(self.is_path() || self.config.is_empty() && self.grant.is_empty()) {
            let advice =
                "`--config` and `--grant` are for files; a skill that has been added has commands of those names";
            Cli::command().error(clap::error::ErrorKind::ArgumentConflict, advice).exit();
        }
        let outcome = self.invoke().await.unwrap_or_else(Outcome::from);
        let status = outcome.result.as_ref().map_or_else(|error| crate::exit_status(error.code), |_| ExitCode::SUCCESS);
        if self.json {
            terminal::json(&outcome)?;
        } else {
            show(&outcome, self.save_files.is_some())?;
        }
        if let Some(dir) = &self.save_files {
            outcome.files.iter().try_for_each(|file| save(dir, file))?;
        }
        Ok(status)
    }

    /// No skill's name has these characters.
    fn is_path(&self) -> bool {
        let name =
            self.skill.split_once('@').filter(|_| !Path::new(&self.skill).exists() && !self.skill.starts_with("git@"));
        name.map_or(&*self.skill, |(name, _)| name).contains(['/', '.']) && owner(&self.skill).is_none()
    }

    /// A skill's folder may hold further skills, but a folder of skills is not one to run.
    async fn check(&self, admin: &Admin) -> Result<Checked> {
        let mut found = super::find(admin, Path::new(&self.skill), None).await?;
        if !Source::are_one(&found) {
            return Err(Error::invalid_input(
                format!("{} holds {} skills", self.skill, found.len()),
                "Give one skill's folder.",
            ));
        }
        super::check(admin, found.swap_remove(0)).await
    }

    async fn invoke(&self) -> Result<Outcome> {
        let (input, activity) = (Arc::new(input::json(&self.input)?), format!("Running {}", self.skill));
        if let Some(dir) = &self.save_files {
            fs_err::create_dir_all(dir).map_err(|cause| cannot_save(&cause))?;
        }
        let (name, agent, channel, by) =
            (self.skill.clone(), self.agent.clone(), self.channel.clone(), Invoker::Program);
        if !self.is_path() {
            let invoke =
                Invoke { name, input: Some(input), agent: agent.clone(), by, timeout_ms: self.timeout, channel };
            return consenting(&self.skill, agent, &activity, invoke).await;
        }
        let admin = super::own_runtime()?.admin();
        let checked = self.check(&admin).await?;
        let mut giving =
            super::grant::giving(self.grant.iter().filter(|text| !text.is_empty()), self.confirm_combination)?;
        if self.grant.iter().any(String::is_empty) {
            giving.permissions.extend(checked.status().missing_permissions);
        }
        let trial = Trial { config: super::config::changes(&self.config), giving, agent: agent.unwrap_or_default() };
        let (timeout, cancel) = (self.timeout.map(Duration::from_millis), Some(super::stop_signal()?));
        Ok(progress::showing(&activity, admin.try_out(checked, trial, Request { input, by, timeout, cancel, channel }))
            .await)
    }
}

/// The agent in `AGENT/NAME`, unless that is a path.
fn owner(skill: &str) -> Option<AgentName> {
    let (agent, name) = skill.split_once('/').filter(|_| !Path::new(skill).exists())?;
    name.split('@').next()?.parse::<SkillName>().and(agent.parse()).ok()
}

/// Where a skill needs consent, a person at the terminal is asked for it.
pub(super) async fn consenting(
    name: &str,
    agent: Option<AgentName>,
    activity: &str,
    call: impl Operation<Output = Outcome> + Clone,
) -> Result<Outcome> {
    let home = Api::open()?.cancelled_by(super::stop_signal)?;
    let outcome = progress::showing(activity, home.perform(call.clone())).await?;
    let Some(id) = outcome.result.as_ref().err().and_then(|error| error.consent.as_deref()) else { return Ok(outcome) };
    let (name, id) = (name.to_owned(), id.to_owned());
    let question = home.perform(GetConsent { name: name.clone(), id: id.clone(), agent: agent.clone() }).await;
    let approved = question.is_ok_and(|question| input::says_yes(&format!("{}\nApprove?", question.text)));
    if approved && home.perform(AnswerConsent { name, id, approved, agent }).await.is_ok() {
        return progress::showing(activity, home.perform(call)).await;
    }
    Ok(outcome)
}

/// `is_saved` says whether its files are kept.
pub(super) fn show(outcome: &Outcome, is_saved: bool) -> Result<()> {
    terminal::log("log", &outcome.log);
    if let Ok(output) = &outcome.result {
        terminal::output(output.clone())?;
    }
    outcome.messages.iter().for_each(|message| terminal::log("message", message));
    for file in &outcome.files {
        terminal::log("file", format!("{} ({} bytes) {}", file.filename, file.data.len(), file.caption).trim_end());
    }
    if !outcome.files.is_empty() && !is_saved {
        terminal::note("Files are kept only with `--save-files DIR`.");
    }
    let is_the_error = |denial: &&Denial| outcome.result.as_ref().is_err_and(|error| error.message == denial.message);
    for denial in outcome.denials.iter().filter(|denial| !is_the_error(denial)) {
        terminal::note(format!("{denial}\nhint: {}", denial.hint));
    }
    outcome.result.as_ref().err().into_iter().for_each(terminal::note);
    Ok(())
}

/// A skill never overwrites anything: if `report.csv` exists, its file becomes `2-report.csv`.
pub(super) fn save(dir: &Path, file: &PostedFile) -> Result<()> {
    let (folder, name) = file.filename.rsplit_once('/').unwrap_or(("", &file.filename));
    let dir = dir.join(folder);
    fs_err::create_dir_all(&dir).map_err(|cause| cannot_save(&cause))?;
    let mut path = dir.join(name);
    for number in 2.. {
        match fs_err::File::create_new(&path) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {
                path = dir.join(format!("{number}-{name}"));
            }
            created => {
                created.and_then(|mut new| new.write_all(&file.data)).map_err(|cause| cannot_save(&cause))?;
                break;
            }
        }
    }
    terminal::note(format!("Saved {}", path.display()));
    Ok(())
}

fn cannot_save(cause: &std::io::Error) -> Error {
    Error::invalid_input(cause.to_string(), "Give `--save-files` a folder that you can write to.")
}
