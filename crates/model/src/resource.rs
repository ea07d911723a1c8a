//! The files of an instruction skill, and their URIs.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::excerpt;
use crate::{Digest, Error, Result};

pub const SKILL_MD: &str = "SKILL.md";

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Resource {
    /// Inside the skill's folder, with `/` between its parts.
    pub path: String,
    pub digest: Digest,
    pub size: u64,
    pub mimetype: String,
    /// Whether it is a Python script that needs nothing which the sandbox lacks, as far as its imports show.
    pub is_script: bool,
}

/// It stays the same from version to version. The standard for such URIs has no `_` in a name.
pub fn uri_of(skill: &str, path: &str) -> String {
    let uri = format!("skill://{}/{}", skill.replace('_', "-"), utf8_percent_encode(path, ESCAPED));
    uri.trim_end_matches('/').to_owned()
}

/// The skill's name, and the path inside it.
pub fn parse_uri(uri: &str) -> Result<(&str, String)> {
    let rest = uri.strip_prefix("skill://").ok_or_else(|| {
        let hint = "Give a `uri` that `invoke_skill` listed, like skill://NAME/references/guide.md.";
        Error::invalid_input(format!("`{}` is not the URI of a skill's file", excerpt(uri, 100)), hint)
    })?;
    let (skill, path) = rest.split_once('/').unwrap_or((rest, ""));
    Ok((skill, percent_decode_str(path).decode_utf8_lossy().into_owned()))
}

/// What the name's ending stands for, unless the bytes say otherwise: a `.ts` file is more often code than video.
pub fn mimetype_of(name: &str, bytes: &[u8]) -> &'static str {
    let guess = mime_guess::from_path(name).first_raw();
    let is_text = !bytes.is_empty() && str::from_utf8(bytes).is_ok_and(|text| !text.contains('\0'));
    let is_for_text =
        |kind: &&str| ["text/", "json", "xml", "yaml", "script", "pdf", "x-sh"].iter().any(|part| kind.contains(part));
    if is_text {
        guess.filter(is_for_text).unwrap_or("text/plain")
    } else {
        guess.unwrap_or("application/octet-stream")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_path_comes_back_from_its_uri() {
        let uri = uri_of("a_b", "my notes/é#1?%.md");
        assert_eq!(uri, "skill://a-b/my%20notes/%C3%A9%231%3F%25.md");
        assert_eq!(parse_uri(&uri), Ok(("a-b", "my notes/é#1?%.md".to_owned())));
    }

    #[test]
    fn text_is_never_taken_for_video() {
        let kinds =
            [("a.ts", &b"let a"[..]), ("a.ts", b"\0"), ("a.md", b"# a"), ("Makefile", b"all:"), ("a.svg", b"<svg/>")];
        let kinds = kinds.map(|(name, bytes)| mimetype_of(name, bytes));
        assert_eq!(kinds, ["text/plain", "video/vnd.dlna.mpeg-tts", "text/markdown", "text/plain", "image/svg+xml"]);
    }
}
