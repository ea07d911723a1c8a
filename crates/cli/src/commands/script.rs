use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use skillbox_model::{AgentName, Base64, Error, Outcome, Result};
use skillbox_runtime::ScriptEnding;
use skillbox_server::api::RunScript;

use super::run::{consenting, save, show};
use crate::{input, progress, terminal};

/// Run one of an instruction skill's Python scripts in the sandbox
///
/// It sees the skill's files at /skill, and those given with `--file` in its working directory.
/// Its stdout, stderr and exit status become this command's.
#[derive(clap::Args)]
pub struct Script {
    /// The skill's name
    name: String,
    /// The script's path in the skill, such as scripts/report.py
    #[arg(value_name = "SCRIPT")]
    path: String,
    /// Its arguments
    #[arg(last = true)]
    args: Vec<String>,
    /// A file to give it, under its own name or as NAME. An argument that is FILE becomes that name
    #[arg(long, short, value_name = "[NAME=]FILE")]
    file: Vec<String>,
    /// What it reads as stdin: a file, or - [default: stdin, unless that is a terminal]
    #[arg(long, value_name = "FILE")]
    stdin: Option<PathBuf>,
    /// Save the files that it writes in this folder
    #[arg(long, value_name = "DIR")]
    save_files: Option<PathBuf>,
    /// The agent to run it as [default: `default`, or the token's]
    #[arg(long)]
    agent: Option<AgentName>,
    /// Print the whole outcome as JSON
    #[arg(long)]
    json: bool,
}

impl Script {
    pub async fn run(self) -> Result<ExitCode> {
        let mut outcome = self.invoke().await.unwrap_or_else(Outcome::from);
        let ending = outcome.result.as_deref().map(skillbox_runtime::Script::ending).map_err(Error::clone);
        if self.json {
            terminal::json(&outcome)?;
        } else {
            if let Ok(ScriptEnding { stdout, stderr, .. }) = &ending {
                if let Some(whole) = outcome.files.pop_if(|_| self.is_piped()) {
                    terminal::write(&whole.data)?;
                }
                outcome.result = Ok(stdout.clone());
                stderr.lines().for_each(terminal::note);
            }
            show(&outcome, self.save_files.is_some())?;
        }
        if let Some(dir) = &self.save_files {
            outcome.files.iter().try_for_each(|file| save(dir, file))?;
        }
        Ok(ending.map_or_else(|error| crate::exit_status(error.code), |ending| ending.exit_code.into()))
    }

    fn is_piped(&self) -> bool {
        !self.json && !std::io::stdout().is_terminal()
    }

    async fn invoke(&self) -> Result<Outcome> {
        let piped = (!std::io::stdin().is_terminal()).then_some(Path::new("-"));
        let source = self.stdin.as_deref().or(piped).map(Path::to_owned);
        let read = tokio::task::spawn_blocking(move || source.as_deref().map(input::text_of).transpose());
        let read =
            progress::showing("Reading stdin to its end (`--stdin /dev/null` gives the script none)", read).await;
        let stdin = read.map_err(Error::internal)??.unwrap_or_default();
        let mut script = RunScript {
            name: self.name.clone(),
            script: self.path.clone(),
            args: self.args.clone(),
            stdin,
            files: BTreeMap::new(),
            stdout_as_file: self.is_piped(),
            agent: self.agent.clone(),
        };
        for given in &self.file {
            let own_name =
                || (Path::new(given).file_name().and_then(|name| name.to_str()).unwrap_or_default(), given.as_str());
            let (name, path) = given.split_once('=').filter(|_| !Path::new(given).exists()).unwrap_or_else(own_name);
            if script.files.insert(name.to_owned(), Base64(input::bytes_of(Path::new(path))?)).is_some() {
                return Err(Error::invalid_input(format!("two files are named `{name}`"), "Give one as NAME=FILE."));
            }
            for argument in script.args.iter_mut().filter(|argument| *argument == given) {
                name.clone_into(argument);
            }
        }
        consenting(&self.name, self.agent.clone(), &format!("Running {}", self.path), script).await
    }
}
