//! Turns a source, such as a path, into a skill's files.

use std::io::{ErrorKind, Read};
use std::path::Path;

use skillbox_model::{Code, Error, Kind, Result, text};

const MAX_BYTES: u64 = 64 << 20;

/// A skill's files, read but not yet understood.
#[derive(Debug)]
pub struct Bundle {
    pub kind: Kind,
    pub code: Vec<u8>,
    /// Where it came from. Adding from the same origin again makes a new version.
    pub origin: String,
}

impl Bundle {
    /// Fails with `not_found` if there is no such file, and with `invalid_skill` if it cannot be one.
    pub fn read(path: &Path) -> Result<Self> {
        let unreadable = |cause: std::io::Error| {
            let code = if cause.kind() == ErrorKind::NotFound { Code::NotFound } else { Code::InvalidSkill };
            Error::new(code, format!("cannot read it: {cause}"), "Give the path of a skill's `.py` or `.wasm` file.")
        };
        let invalid = |problem: &str, hint: &str| Err(Error::new(Code::InvalidSkill, problem, hint));

        let metadata = std::fs::metadata(path).map_err(unreadable)?;
        // Building runs a project's own scripts outside the sandbox, so it is never done unasked.
        if path.join("Cargo.toml").exists() || path.extension().is_some_and(|end| end == "rs" || end == "toml") {
            return invalid(
                "this is source code, not a built skill",
                "Run `skillbox build` on the project's folder, then use the `.wasm` file that it prints.",
            );
        }
        let inner = std::fs::canonicalize(path).map(|dir| dir.join(dir.file_name().unwrap_or_default()));
        if let Some(inner) = inner.ok().map(|inner| inner.with_extension("py")).filter(|inner| inner.is_file()) {
            return Self::read(&inner);
        }
        if !metadata.is_file() {
            return invalid("this is not a file", "Give the path of a skill's `.py` or `.wasm` file.");
        }
        if metadata.len() > MAX_BYTES {
            return invalid(
                &format!("the file is larger than the {} MiB that a skill may be", MAX_BYTES >> 20),
                "Build it in release mode, without debug information.",
            );
        }
        let mut code = Vec::new();
        std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut code)).map_err(unreadable)?;
        let origin = std::fs::canonicalize(path).map_err(unreadable)?.to_string_lossy().into_owned();
        if !path.extension().is_some_and(|end| end.eq_ignore_ascii_case("py")) {
            return Ok(Self { kind: Kind::Component, code, origin });
        }
        text::decode(&code).map_or_else(
            || invalid("it is not UTF-8 text", "Save it as UTF-8."),
            |source| Ok(Self::python(&source, origin)),
        )
    }

    /// Python reads every kind of line end as one. So must a digest, and whoever reviews a diff.
    pub fn python(source: &str, origin: String) -> Self {
        let code = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").into_bytes();
        Self { kind: Kind::Python, code, origin }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_spellings_of_a_path_are_one_origin() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir(dir.path().join("sub")).unwrap();
        std::fs::write(dir.path().join("a.wasm"), b"code").unwrap();
        let origin = |path| Bundle::read(&dir.path().join(path)).unwrap().origin;
        assert_eq!(origin("a.wasm"), origin("sub/../a.wasm"));
    }

    #[test]
    fn a_device_or_an_oversized_file_is_refused_unread() {
        assert!(Bundle::read(Path::new("/dev/zero")).unwrap_err().message.contains("not a file"));
        let huge = tempfile::NamedTempFile::new().unwrap();
        huge.as_file().set_len(MAX_BYTES + 1).unwrap();
        assert!(Bundle::read(huge.path()).unwrap_err().message.contains("64 MiB"));
    }
}
