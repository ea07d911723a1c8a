//! Running a Python script that an instruction skill brings: its folders, its streams, and the files that come back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use skillbox_capabilities::{Log, blocking, replies};
use skillbox_model::text::{cut, excerpt};
use skillbox_model::{Code, Digest, Error, Limit, Limits, Outcome, PostedFile, Resource, Result, SKILL_MD};
use skillbox_sandbox::ScriptFolders;
use skillbox_system::{WorkDir, disk};

use crate::run::Run;
use crate::{Core, instructions, pipeline};

const MAX_INPUT_FILES: usize = 1000;

/// Which script to run, and with what.
#[derive(Debug, Clone, Default)]
pub struct Script {
    /// Its path in the skill, such as `scripts/report.py`.
    pub path: String,
    pub args: Vec<String>,
    pub stdin: String,
    /// These are in its working directory when it starts.
    pub files: BTreeMap<String, Vec<u8>>,
    /// Its stdout comes back whole and as bytes, in the outcome's last file, and not as text for a model.
    pub stdout_as_file: bool,
}

/// How a script ended. Its run's output is this, as JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ScriptEnding {
    pub exit_code: u8,
    pub stdout: String,
    pub stderr: String,
}

impl Script {
    /// Reads the output of [`crate::Session::run_script`].
    pub fn ending(output: &str) -> ScriptEnding {
        serde_json::from_str(output).unwrap_or_default()
    }
}

/// What a script's run has that a skill's has not. Its stderr is the run's log.
pub(crate) struct ScriptRun {
    pub(crate) folders: ScriptFolders,
    pub(crate) stdout: Mutex<Log>,
}

pub(crate) async fn run(mut run: Run, script: Arc<Script>) -> Result<Outcome> {
    let (core, skill) = (run.core.clone(), run.skill.clone());
    instructions::check_kind(&skill)?;
    let resources = instructions::resources(&core, &skill.entry, &run.agent).await?;
    let resource = instructions::find(&skill, &resources, &script.path)?.clone();
    let input = check(&script, &resource, &run.limits)?;
    if skill.entry.requires_approval() {
        pipeline::consent(&core, &skill, &run.agent, subject_of(&script, &input)).await?;
    }

    let cell = skill.code.scripts.lock().entry(resource.path.clone()).or_default().clone();
    let load = cell.get_or_try_init(|| core.script_program(&skill.entry, &resource, &run.limits));
    let program = run.cancel.run_until_cancelled(load).await.ok_or_else(Error::cancelled)?;
    let program = program.map_err(|error| error.about(&resource.path))?;
    if program.packages().is_some_and(|dir| !dir.exists()) {
        skill.code.scripts.lock().remove(&resource.path);
        return Err(Error::new(Code::Unavailable, "the script's packages have gone from the cache", "Run it again."));
    }

    let (given, skill_md) = (script.clone(), skill.entry.version.code);
    let (scratch, skill_dir) = blocking(move || {
        let scratch = WorkDir::temporary()?;
        given.files.iter().try_for_each(|(path, bytes)| disk::write_beneath(scratch.path(), path.as_ref(), bytes))?;
        Ok::<_, Error>((scratch, core.unpack_skill(skill_md, &resources)?))
    })
    .await?;
    let folders = ScriptFolders { skill: skill_dir, scratch: scratch.path().to_owned() };
    run.script = Some(Box::new(ScriptRun { folders, stdout: Mutex::default() }));
    // A character takes up to four bytes.
    let room = if script.stdout_as_file {
        run.limits.get(Limit::Scratch)
    } else {
        4 * (run.limits.get(Limit::OutputChars) + 1)
    };
    run.limits = run.limits.with(Limit::LogSize, room);

    let run = Arc::new(run);
    let mut outcome = run.execute(program, &input).await?;
    let mut stdout = run.script.as_ref().map(|script| std::mem::take(&mut *script.stdout.lock())).unwrap_or_default();
    let whole = (script.stdout_as_file && outcome.result.is_ok()).then(|| std::mem::take(&mut stdout));
    report_streams(&run, stdout, &mut outcome);
    let limits = run.limits;
    let mut files = blocking(move || made_in(scratch.path(), &script.files, &limits)).await?;
    for file in &mut files {
        run.config.mask_file(file);
    }
    outcome.files.extend(fit_to_send(files, &limits)?);
    if let Some(stdout) = whole {
        let data =
            stdout.into_bytes(&limits).ok_or_else(|| limits.exceeded(Limit::Scratch, "its stdout is larger than"))?;
        let mut file = PostedFile { filename: "stdout".to_owned(), caption: String::new(), data };
        run.config.mask_file(&mut file);
        outcome.files.push(file);
    }
    Ok(outcome)
}

/// Returns the guest's input.
fn check(script: &Script, resource: &Resource, limits: &Limits) -> Result<String> {
    if !Path::new(&resource.path).extension().is_some_and(|end| end.eq_ignore_ascii_case("py")) {
        let hint = "Only Python scripts run in the sandbox. `read_resource` shows this one.";
        return Err(Error::invalid_input(format!("`{}` is not a Python script", resource.path), hint));
    }
    skillbox_bundle::check_paths(script.files.keys().map(String::as_str))
        .map_err(|error| Error { code: Code::InvalidInput, ..error })?;
    let input = json!({"args": script.args, "stdin": script.stdin}).to_string();
    if input.len() > limits.size(Limit::InputSize) {
        return Err(limits.exceeded(Limit::InputSize, "the arguments and stdin are larger than"));
    }
    if script.files.len() > MAX_INPUT_FILES {
        return Err(Error::invalid_input(format!("there are more than {MAX_INPUT_FILES} input files"), "Send fewer."));
    }
    if script.files.values().map(Vec::len).sum::<usize>() > limits.size(Limit::Scratch) {
        return Err(limits.exceeded(Limit::Scratch, "the input files are larger than"));
    }
    Ok(input)
}

fn subject_of(script: &Script, input: &str) -> String {
    let files = script
        .files
        .iter()
        .map(|(path, bytes)| format!("; the file {path} ({} bytes, {})", bytes.len(), Digest::of(bytes)));
    format!("run its script {} with {input}{}", script.path, files.collect::<Vec<_>>().concat())
}

/// The guest's output is the exit code. A script that was stopped has none, but what it printed may say why.
fn report_streams(run: &Run, stdout: Log, outcome: &mut Outcome) {
    let mut streams = [stdout.finish(&run.limits, |text| run.config.mask(text)), std::mem::take(&mut outcome.log)];
    outcome.usage.output_chars = streams[0].chars().count() as u64;
    outcome.usage.truncated =
        streams.each_mut().map(|text| cut(text, run.limits.size(Limit::OutputChars))).contains(&true);
    let [stdout, stderr] = streams;
    if let Ok(output) = &mut outcome.result {
        *output = json!(ScriptEnding { exit_code: output.parse().unwrap_or(1), stdout, stderr }).to_string();
    } else {
        let printed = [("stdout", stdout), ("stderr", stderr)].into_iter().filter(|(_, text)| !text.is_empty());
        outcome.messages.extend(printed.map(|(stream, text)| format!("Its {stream} until then:\n{text}")));
    }
}

/// The files that are new or changed, in order of path.
fn made_in(scratch: &Path, given: &BTreeMap<String, Vec<u8>>, limits: &Limits) -> Result<Vec<PostedFile>> {
    let (mut files, mut pending, mut room) = (Vec::new(), vec![scratch.to_owned()], 2 * limits.get(Limit::Scratch));
    while let Some(dir) = pending.pop() {
        for entry in fs_err::read_dir(dir).map_err(Error::storage)? {
            let (path, metadata) =
                entry.and_then(|entry| Ok((entry.path(), entry.metadata()?))).map_err(Error::storage)?;
            if !metadata.is_file() {
                pending.extend(metadata.is_dir().then_some(path));
                continue;
            }
            // Files with holes can be longer than all that was written.
            room = room
                .checked_sub(metadata.len())
                .ok_or_else(|| limits.exceeded(Limit::Scratch, "its files are larger than"))?;
            let filename = path.strip_prefix(scratch).unwrap_or(&path).to_string_lossy().into_owned();
            let data = fs_err::read(&path).map_err(Error::storage)?;
            files.extend((given.get(&filename) != Some(&data)).then(|| PostedFile {
                filename,
                caption: String::new(),
                data,
            }));
        }
    }
    files.sort_by(|a, b| a.filename.cmp(&b.filename));
    Ok(files)
}

/// Files that are too many, too large or too oddly named to be sent one by one come as one archive.
fn fit_to_send(files: Vec<PostedFile>, limits: &Limits) -> Result<Vec<PostedFile>> {
    let is_plain = |file: &PostedFile| {
        file.data.len() <= limits.size(Limit::FileSize) && file.filename.split('/').all(replies::is_plain_name)
    };
    if files.len() <= limits.size(Limit::Files) && files.iter().all(is_plain) {
        return Ok(files);
    }
    let names = files.iter().map(|file| file.filename.as_str()).collect::<Vec<_>>().join(", ");
    let caption = format!("{} files: {}", files.len(), excerpt(&names, 2000));
    let data =
        skillbox_bundle::pack(files.into_iter().map(|file| Ok((file.filename.replace('\\', "%5C"), file.data))))?;
    Ok(vec![PostedFile { filename: "files.zip".to_owned(), caption, data }])
}

impl Core {
    /// A folder with a skill's files, which its scripts see as `/skill`.
    fn unpack_skill(&self, skill_md: Digest, resources: &[Resource]) -> Result<PathBuf> {
        let key = Digest::of(json!([skill_md, resources]).to_string().as_bytes());
        let dir = self.options.cache.join("skills").join(key.hex());
        let mut files = resources.iter().map(|file| (file.path.as_str(), file.digest)).chain([(SKILL_MD, skill_md)]);
        disk::derive_dir(&dir, |draft| {
            files.try_for_each(|(path, digest)| {
                disk::write_beneath(&draft.join("files"), path.as_ref(), &self.store.blobs.get(&digest)?)
            })
        })?;
        Ok(dir.join("files"))
    }
}
