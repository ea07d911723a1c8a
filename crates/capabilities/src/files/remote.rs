//! Reading a file over SSH, in one round trip and with POSIX tools alone.
//!
//! The script reports what the path resolves to, and then the bytes. They are judged here, by the
//! same rules as a local file, and dropped unless it passes.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use skillbox_model::{Code, Error, FileRange, Limit, Limits, Result, Services};

use super::window::ENOUGH_BYTES;
use super::{Files, Resolved, not_found};
use crate::shell::{Shells, quote};

pub(super) async fn read(
    files: &Files,
    shells: &Shells,
    services: &Services,
    dirs: &[String],
    range: &FileRange,
    limits: &Limits,
) -> Result<Vec<u8>> {
    let (path, start, roots) =
        (quote(&range.path), range.start_line, dirs.iter().map(|dir| quote(dir)).collect::<Vec<_>>().join(" "));
    // Where there is a /proc, the file that was opened is asked for its name, which cannot be raced.
    let script = format!(
        r#"path={path}; [ -r "$path" ] || exit 0
        for dir in {roots}; do printf '%s\0' "$(readlink -f -- "$dir")"; done
        real=$(readlink -f -- "$path") || exit 1
        [ -f "$real" ] || {{ printf '%s\0\0' "$real"; exit 0; }}
        exec 4<"$real"; opened=$real
        if [ -e /proc/self/fd/4 ]; then opened=/proc/self/fd/4; real=$(readlink $opened) || exit 1; fi
        [ -f "$opened" ] || exit 1
        set -f; set -- $(ls -dLn -- "$opened"); printf '%s\0%s\0' "$real" "$2"
        command -v tail >/dev/null || exit 1
        tail -n +{start} <&4 | head -c {ENOUGH_BYTES}"#
    );
    let ran = shells
        .script::<Error>(services, &range.host, &script, limits.time(Limit::Timeout), 1 << 20, async { Ok(()) })
        .await?;
    let fields: Vec<&[u8]> = ran.stdout.splitn(dirs.len() + 3, |byte| *byte == 0).collect();
    let as_path = |field: &&[u8]| PathBuf::from(OsStr::from_bytes(field));
    match &fields[..] {
        [[]] if ran.exit_code == 0 => Err(not_found()),
        [roots @ .., path, links, bytes] if ran.exit_code == 0 && roots.len() == dirs.len() => {
            files.check_resolved(&Resolved {
                path: as_path(path),
                roots: roots.iter().map(as_path).filter(|root| root.is_absolute()).collect(),
                is_regular: !links.is_empty(),
                links: String::from_utf8_lossy(links).parse().unwrap_or(u64::MAX),
            })?;
            Ok(bytes.to_vec())
        }
        _ => Err(Error::new(
            Code::Unavailable,
            "the host could not read it",
            "The host needs `sh`, `readlink -f`, `ls`, `tail` and `head`.",
        )),
    }
}
