//! Fetching wheels, and laying them out as one folder for the guest.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use skillbox_model::{Code, Error, Limit, Limits, Result};
use skillbox_system::{WorkDir, disk};

use crate::requirements::normal_name;
use crate::{Requirements, Tools};

const DOWNLOAD: &str = include_str!("../tools/download.py");
const MAX_WHEEL_BYTES: u64 = 64 << 20;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 30_000;

const PURE_INSTEAD: &str = "Use a pure-Python package, or the standard library.";

/// For each package, as a message names it, the native modules that were left out and have no Python twin.
pub type NativeModules = BTreeMap<String, Vec<String>>;

/// The name and bytes of every wheel that the requirements need, in order of name.
pub async fn download(
    tools: &Tools,
    requirements: &Requirements,
    cache: &Path,
    limits: &Limits,
) -> Result<Vec<(String, Vec<u8>)>> {
    let work = WorkDir::beside(&cache.join("download"))?;
    let folder = work.path().join(".wheels");
    let mut pip = tools.script(DOWNLOAD, work.path());
    pip.arg(&folder).arg(MAX_WHEEL_BYTES.to_string()).args(requirements.as_slice());
    let ended = tokio::time::timeout(limits.time(Limit::InstallTimeout), tools.run(pip)).await;
    ended.map_err(|_| limits.exceeded(Limit::InstallTimeout, "fetching its packages took longer than"))??.map_err(
        |complaint| {
            let listed = requirements.as_slice().join("`, `");
            let why = if complaint.contains("File too large") {
                format!("a wheel is larger than {} MiB", MAX_WHEEL_BYTES >> 20)
            } else {
                complaint
            };
            Error::new(
                Code::InvalidSkill,
                format!("`{listed}` cannot be installed: {why}"),
                "Check the names and versions, and that pip reaches its index. A package must have a wheel for \
                 Python 3.14, since nothing is built from source.",
            )
        },
    )?;
    let read = |entry: std::io::Result<fs_err::DirEntry>| {
        entry.and_then(|entry| Ok((entry.file_name().to_string_lossy().into_owned(), fs_err::read(entry.path())?)))
    };
    let wheels = fs_err::read_dir(folder).and_then(|entries| entries.map(read).collect::<std::io::Result<_>>());
    wheels.map(|wheels: BTreeMap<_, _>| Vec::from_iter(wheels)).map_err(Error::storage)
}

/// Writes the wheels' files into `dir`, all but native code. Blocks.
pub fn unpack(wheels: impl IntoIterator<Item = Result<(String, Vec<u8>)>>, dir: &Path) -> Result<NativeModules> {
    let (mut native, mut room) = (NativeModules::new(), Room { bytes: MAX_UNPACKED_BYTES, files: MAX_FILES });
    let (mut needs, mut lacking) = (BTreeMap::new(), Vec::new());
    for wheel in wheels {
        let (file, bytes) = wheel?;
        let mut parts = file.split('-');
        let (written, version) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let package = normal_name(written);
        let mut missing =
            unpack_one(&bytes, dir, &mut room).map_err(|error| error.about(format!("the package `{package}`")))?;
        missing.retain(|module| !dir.join(module).with_extension("py").exists());
        let metadata = std::fs::read_to_string(dir.join(format!("{written}-{version}.dist-info/METADATA")));
        needs.insert(package.clone(), required_in(&metadata.unwrap_or_default()));
        lacking.push((
            package,
            missing.iter().map(|module| module.to_string_lossy().replace('/', ".")).collect::<Vec<_>>(),
        ));
    }
    for (package, missing) in lacking.into_iter().filter(|(_, missing)| !missing.is_empty()) {
        let package = with_its_user(&package, &needs);
        if let Some(module) = missing.iter().find(|module| is_public(module)) {
            let message =
                format!("the package {package} needs native code, which cannot run in the sandbox: `{module}`");
            return Err(Error::new(Code::InvalidSkill, message, PURE_INSTEAD));
        }
        native.insert(package, missing);
    }
    Ok(native)
}

/// The packages that one needs without any extra.
fn required_in(metadata: &str) -> Vec<String> {
    let lines =
        metadata.lines().filter_map(|line| line.strip_prefix("Requires-Dist: ")).filter(|line| !line.contains("extra"));
    lines.filter_map(|line| line.split([' ', '[', '(', ';', '<', '>', '=', '!', '~']).next()).map(normal_name).collect()
}

/// The skill's author may never have heard of the package, so this also names the one that brought it in.
fn with_its_user(package: &str, needs: &BTreeMap<String, Vec<String>>) -> String {
    let user_of = |used: &&str| {
        needs.iter().find(|(_, needed)| needed.iter().any(|one| one == used)).map(|(user, _)| user.as_str())
    };
    match std::iter::successors(Some(package), user_of).take(needs.len()).last() {
        Some(user) if user != package => format!("`{package}`, which `{user}` needs,"),
        _ => format!("`{package}`"),
    }
}

/// Such a module is what the package is for. Whether it can do without a private one shows when it is imported.
fn is_public(module: &str) -> bool {
    let is_helper = |part: &str| part.starts_with('_') || part.contains("speedups") || part.contains("mypyc");
    module.split('.').count() <= 2 && !module.split('.').any(is_helper)
}

struct Room {
    bytes: u64,
    files: usize,
}

/// Returns the paths of the native modules, without their endings.
fn unpack_one(wheel: &[u8], dir: &Path, room: &mut Room) -> Result<Vec<PathBuf>> {
    let bad = |problem: String| Error::new(Code::InvalidSkill, problem, "Use another package, or another version.");
    let damaged = |cause: &dyn std::fmt::Display| bad(format!("its wheel is damaged: {cause}"));
    let mut archive = zip::ZipArchive::new(Cursor::new(wheel)).map_err(|cause| damaged(&cause))?;
    let mut native = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(|cause| damaged(&cause))?;
        let written = entry.enclosed_name().ok_or_else(|| damaged(&"a path leads out of it"))?;
        let Some(path) = installed_path(&written).filter(|_| entry.is_file()) else { continue };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.ends_with(".so") || name.contains(".so.") {
            let is_module = !path.parent().is_some_and(|parent| parent.to_string_lossy().contains('.'));
            native.extend(is_module.then(|| path.with_file_name(name.split('.').next().unwrap_or_default())));
            continue;
        }
        let mut bytes = Vec::new();
        entry.take(room.bytes + 1).read_to_end(&mut bytes).map_err(|cause| damaged(&cause))?;
        let left = room.bytes.checked_sub(bytes.len() as u64).zip(room.files.checked_sub(1));
        (room.bytes, room.files) = left.ok_or_else(|| {
            bad(format!("with it, the packages have more than {MAX_FILES} files or {} MiB", MAX_UNPACKED_BYTES >> 20))
        })?;
        disk::write_beneath(dir, &path, &bytes)?;
    }
    Ok(native)
}

/// A wheel's `.data` folder holds scripts and headers, which are of no use here, and sometimes modules.
fn installed_path(written: &Path) -> Option<PathBuf> {
    let mut parts = written.iter();
    if Path::new(parts.next()?).extension() != Some(OsStr::new("data")) {
        return Some(written.into());
    }
    matches!(parts.next()?.to_str(), Some("purelib" | "platlib")).then(|| parts.collect())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn unpacked(files: &[&str]) -> (tempfile::TempDir, Result<NativeModules>) {
        let mut wheel = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for file in files {
            wheel.start_file(*file, zip::write::SimpleFileOptions::default()).unwrap();
            wheel.write_all(b"x").unwrap();
        }
        let (dir, bytes) = (tempfile::tempdir().unwrap(), wheel.finish().unwrap().into_inner());
        let native = unpack([Ok(("some_pkg-1.0-py3-none-any.whl".to_owned(), bytes))], &dir.path().join("in"));
        (dir, native)
    }

    #[test]
    fn native_helpers_are_left_out_and_a_native_interface_is_refused() {
        let (dir, native) =
            unpacked(&["p/_fast.abi3.so", "p/twin.abi3.so", "p/twin.py", "p.libs/libz.so.1", "p-1.data/purelib/q.py"]);
        assert_eq!(native.unwrap(), [("`some-pkg`".to_owned(), vec!["p._fast".to_owned()])].into());
        assert!(dir.path().join("in/q.py").exists() && !dir.path().join("in/p/_fast.abi3.so").exists());

        let message = unpacked(&["p/etree.cpython-314-x86_64-linux-gnu.so"]).1.unwrap_err().message;
        assert!(message.contains("`some-pkg` needs native code") && message.contains("`p.etree`"), "{message}");
    }

    #[test]
    fn a_wheel_writes_nothing_outside_its_folder() {
        let (dir, result) = unpacked(&["../escaped.py"]);
        assert!(result.unwrap_err().message.contains("leads out"));
        assert!(!dir.path().join("escaped.py").exists());
    }
}
