//! `read_file`: lines of a text file on a host.
//!
//! The path is checked twice, as it was asked for and as it resolves. Both must lie beneath a folder
//! that the run holds, and neither may be on the denylist.

mod local;
mod remote;
mod window;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use skillbox_model::text::is_control;
use skillbox_model::{Code, Error, FileRange, LOCALHOST, Permission, Result, Services, check_label, normal_path};

use skillbox_model::Denylist;

use crate::shell::Shells;
use crate::{Fault, Guard, Reach, Vault, abandonable};

const MAX_LINES: u32 = 1000;
const MAX_START_LINE: u64 = (1 << 53) - 1;

/// The `[files]` table of `skillbox.toml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileSettings {
    /// Patterns to add to the denylist.
    pub deny: Vec<String>,
    /// A second name for a file hides what it is from the denylist, so such files are refused.
    pub allow_hard_links: bool,
}

pub struct Files {
    denylist: Denylist,
    allow_hard_links: bool,
    /// Skillbox's own folders on this machine.
    own: Vec<PathBuf>,
}

/// What a host says of a file that it was asked for.
struct Resolved {
    path: PathBuf,
    /// The folders that the run holds, resolved too.
    roots: Vec<PathBuf>,
    is_regular: bool,
    links: u64,
}

impl Files {
    pub fn new(settings: &FileSettings, own: &[&Path]) -> Result<Self> {
        let own = own.iter().flat_map(|dir| [Some(dir.to_path_buf()), dir.canonicalize().ok()]).flatten().collect();
        Ok(Self { denylist: Denylist::for_hosts(&settings.deny)?, allow_hard_links: settings.allow_hard_links, own })
    }

    pub async fn read(
        self: &Arc<Self>,
        guard: &dyn Guard,
        shells: &Shells,
        services: &Services,
        vault: &Vault,
        mut range: FileRange,
    ) -> Result<String, Fault> {
        check_label(&range.host, "a host's alias")?;
        range.path = checked_path(&range)?;
        self.check_name(Path::new(&range.path))?;

        let held = guard.permissions().await?;
        let dirs = held.held.iter().filter_map(|permission| match permission {
            Permission::Files { host, dir } if *host == range.host => Some(dir.clone()),
            _ => None,
        });
        let dirs: Vec<String> = dirs.collect();
        if !dirs.iter().any(|dir| Path::new(&range.path).starts_with(dir)) {
            // Just the one file, where its folder would be the whole disk.
            let folder = range.path.rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty());
            return Err(Fault::Needs(format!("files:{}:{}", range.host, folder.unwrap_or(&range.path)).parse()?));
        }
        guard.before(Reach::Looks, format!("read {}:{}", range.host, range.path)).await?;

        let bytes = if range.host == LOCALHOST {
            let keys: Vec<PathBuf> = services.hosts.values().filter_map(|host| host.identity.clone()).collect();
            let (files, range) = (self.clone(), range.clone());
            abandonable(move |wanted| local::read(&files, &dirs, &keys, &range, wanted)).await
        } else {
            remote::read(self, shells, services, &dirs, &range, guard.limits()).await
        };
        let shown = bytes.and_then(|bytes| window::show(&bytes, &range, vault));
        Ok(shown.map_err(|error| error.about(&range.path))?)
    }

    fn check_name(&self, path: &Path) -> Result<()> {
        if self.denylist.has(path) || self.own.iter().any(|dir| path.starts_with(dir)) {
            Err(on_denylist())
        } else {
            Ok(())
        }
    }

    /// Returns the root that the file lies beneath.
    fn check_resolved<'a>(&self, file: &'a Resolved) -> Result<&'a Path> {
        let denied = |problem, hint| Err(Error::new(Code::Denied, problem, hint));
        // Where it leads is not said, since that is outside what the run may know.
        let Some(root) = file.roots.iter().find(|root| file.path.starts_with(root)) else {
            return denied("it is a link that leads out of the permitted folder", "Ask for the file by its real path.");
        };
        self.check_name(&file.path)?;
        if !file.is_regular {
            return Err(not_a_file());
        }
        if file.links > 1 && !self.allow_hard_links {
            return denied(
                "it has several hard links, so it may be a denied file under another name",
                "An admin can allow such files with `allow_hard_links = true` under [files] in skillbox.toml.",
            );
        }
        Ok(root)
    }
}

fn checked_path(range: &FileRange) -> Result<String> {
    if !(1..=MAX_LINES).contains(&range.lines) || !(1..=MAX_START_LINE).contains(&range.start_line) {
        return Err(Error::invalid_input(
            "the range of lines is not valid",
            format!("`start_line` counts from 1, and `lines` is 1 to {MAX_LINES}."),
        ));
    }
    let path = Some(&range.path)
        .filter(|path| path.len() <= 4096 && !path.contains(is_control))
        .and_then(|path| normal_path(path));
    path.ok_or_else(|| {
        Error::invalid_input("the path is not absolute, or has a control character", "Give one like /var/log/syslog.")
    })
}

fn on_denylist() -> Error {
    Error::new(Code::Denied, "the file is on the denylist, since it may hold credentials", "No permission opens it.")
}

fn not_a_file() -> Error {
    Error::invalid_input("it is not a regular file", "Folders, pipes and devices cannot be read.")
}

fn not_found() -> Error {
    Error::new(Code::NotFound, "there is no such file, or it cannot be read", "Check the path, and the file's mode.")
}
