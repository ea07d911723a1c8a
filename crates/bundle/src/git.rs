//! One commit of a git repository, fetched by the system's git, with the user's own credentials.

use std::io::{BufRead, BufReader, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};

use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Code, Error, Limit, Limits, Result};

use crate::archive::{MAX_BYTES, MAX_ENTRIES};
use crate::location::Repository;
use crate::{invalid, signature, tree};

/// What is fetched is kept as one pack, so this bounds all of it.
const MAX_PACK_BYTES: u64 = 1 << 30;
const SETTINGS: [&str; 5] = [
    "fetch.unpackLimit=1",
    "core.autocrlf=false",
    "core.hooksPath=/dev/null",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
];
/// A hook of another repository that runs skillbox has these set.
const OF_ANOTHER_REPOSITORY: [&str; 4] = ["GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_NAMESPACE"];

fn git(arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    skillbox_system::child::confine(&mut command, MAX_PACK_BYTES);
    command.envs((!std::io::stdin().is_terminal()).then_some(("GIT_TERMINAL_PROMPT", "0")));
    for name in OF_ANOTHER_REPOSITORY {
        command.env_remove(name);
    }
    command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments).stdin(Stdio::null());
    command
}

pub fn tags_of(repository: &Repository, limits: &Limits) -> Result<Vec<String>> {
    let listed = run(git(&["ls-remote", "--tags", "--refs", "--", &repository.url]), limits)?;
    Ok(listed.lines().filter_map(|line| Some(line.split_once("refs/tags/")?.1.to_owned())).collect())
}

/// Writes the files to the empty folder `files`, and git's own to `database`. Returns the commit.
pub(crate) fn check_out(repository: &Repository, database: &Path, files: &Path, limits: &Limits) -> Result<String> {
    let run = |command| run(command, limits);
    let git = |arguments: &[&str]| {
        let mut command = git(arguments);
        command
            .current_dir(files)
            .env("GIT_DIR", database)
            .env("GIT_WORK_TREE", files)
            .env("GIT_LITERAL_PATHSPECS", "1");
        command
    };
    let Repository { url, reference, inside } = repository;
    let wanted = if inside.is_empty() { "." } else { inside };
    run(git(&["init", "--quiet", "--template="]))?;
    run(git(&["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", url, reference]))?;
    let take = |path: &str| {
        let is_there = count(git(&["ls-tree", "-r", "--long", "FETCH_HEAD", "--", path]))? > 0;
        is_there.then(|| run(git(&["checkout", "--quiet", "FETCH_HEAD", "--", path]))).transpose()
    };
    if take(wanted)?.is_none() {
        let message = format!("`{reference}` has no `{wanted}`");
        return Err(Error::new(Code::NotFound, message, "Write the source as URL#REF:FOLDER."));
    }
    if files.join(wanted).is_file() {
        take(&format!("{wanted}.{}", signature::ENDING))?;
    }
    cut_outward_links(files)?;
    Ok(run(git(&["rev-parse", "FETCH_HEAD^{commit}"]))?.trim().to_owned())
}

fn run(mut command: Command, limits: &Limits) -> Result<String> {
    let output = skillbox_system::child::output_within(&mut command, limits.time(Limit::DownloadTimeout))
        .map_err(|cause| missing(&cause))?
        .ok_or_else(|| limits.exceeded(Limit::DownloadTimeout, "git took longer than"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = one_line(&String::from_utf8_lossy(&output.stderr));
    let hint = "Check the URL and the branch, tag or whole commit hash, and that `git clone` can reach it.";
    let hint = if said.contains("gitfile") {
        "`file://` names a repository. Give any other file as a plain path."
    } else if said.contains("index-pack") {
        "The commit must be under 1 GiB when packed, and /tmp must have room for it."
    } else {
        hint
    };
    Err(Error::new(Code::Unreachable, format!("git failed: {}", excerpt(&said, 500)), hint))
}

/// A small repository can hold a huge tree, so the files are counted before any is written.
fn count(mut listing: Command) -> Result<usize> {
    let mut child = listing.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(|cause| missing(&cause))?;
    let lines = BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n').map_while(Result::ok);
    let size_in = |line: Vec<u8>| String::from_utf8_lossy(&line).split_whitespace().nth(3)?.parse::<u64>().ok();
    let sizes: Vec<_> = lines.take(MAX_ENTRIES + 1).map(|line| size_in(line).unwrap_or(0)).collect();
    let _ = child.kill();
    child.wait().map_err(Error::internal)?;
    if sizes.len() > MAX_ENTRIES || sizes.iter().sum::<u64>() > MAX_BYTES {
        let problem = format!("it has more than {MAX_ENTRIES} files or {} MiB", MAX_BYTES >> 20);
        return Err(invalid(&problem, "Name the folder that holds the skills: URL#REF:FOLDER."));
    }
    Ok(sizes.len())
}

/// In a local tree, a link may lead to a skill anywhere. A repository's must not lead to this machine's files, so such
/// a link is made one to nothing, which is reported as that.
fn cut_outward_links(root: &Path) -> Result<()> {
    let mut pending = vec![root.to_owned()];
    while let Some(dir) = pending.pop() {
        for (path, kind) in tree::entries(&dir)? {
            if kind.is_dir() {
                pending.push(path);
            } else if kind.is_symlink() && !path.canonicalize().is_ok_and(|real| real.starts_with(root)) {
                let nothing = root.with_file_name("nothing");
                std::fs::remove_file(&path)
                    .and_then(|()| std::os::unix::fs::symlink(nothing, &path))
                    .map_err(Error::storage)?;
            }
        }
    }
    Ok(())
}

fn missing(cause: &std::io::Error) -> Error {
    Error::new(
        Code::Unavailable,
        format!("cannot run git: {cause}"),
        "Install git, or add an archive of the repository.",
    )
}
