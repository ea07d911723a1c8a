//! Where skills come from, as a person writes it.

use std::path::{Path, PathBuf};

use skillbox_model::{Digest, Error, Result};
use url::Url;

use crate::check_paths;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    Path(PathBuf),
    Download(Url),
    Git(Repository),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub(crate) url: String,
    /// A branch, a tag or a commit.
    pub(crate) reference: String,
    /// The folder or file in it, or empty for all of it.
    pub(crate) inside: String,
}

impl Location {
    /// What exists on disk is a path, whatever it looks like.
    pub fn parse(written: &Path) -> Result<Self> {
        let is_remote = |text: &&str| (text.contains("://") || text.starts_with("git@")) && !written.exists();
        let Some(text) = written.to_str().filter(is_remote) else { return Ok(Self::Path(written.to_owned())) };
        let (address, fragment) = text.split_once('#').unwrap_or((text, ""));
        let (reference, inside) = fragment.split_once(':').unwrap_or((fragment, ""));
        let plain = address.strip_prefix("git+").unwrap_or(address).trim_end_matches('/');
        if plain.starts_with("git@") {
            return Self::git(plain, reference, inside);
        }
        let url = Url::parse(address.strip_prefix("git+").unwrap_or(address))
            .map_err(|cause| unusable(&cause.to_string()))?;
        let is_web = matches!(url.scheme(), "http" | "https");
        if url.password().is_some() || (is_web && !url.username().is_empty()) {
            return Err(unusable(
                "it has a login, which would be stored with the skill. Git has credential helpers for that",
            ));
        }
        let parts: Vec<_> = url.path().split('/').filter(|part| !part.is_empty()).collect();
        let on_github = |owner, name: &str| format!("https://github.com/{owner}/{}.git", name.trim_end_matches(".git"));
        match (url.host_str(), url.scheme(), &parts[..]) {
            (Some("github.com"), "https", [owner, name]) => Self::git(&on_github(owner, name), reference, inside),
            (Some("github.com"), "https", [owner, name, "tree" | "blob", reference, inside @ ..]) => {
                let inside = percent_encoding::percent_decode_str(&inside.join("/")).decode_utf8_lossy().into_owned();
                Self::git(&on_github(owner, name), reference, &inside)
            }
            _ if is_web && !address.starts_with("git+") && !crate::has_ending(plain.as_ref(), "git") => {
                Ok(Self::Download(url))
            }
            (_, "http" | "https" | "ssh" | "git" | "file", _) => Self::git(plain, reference, inside),
            (_, scheme, _) => Err(unusable(&format!("`{scheme}` is not a scheme that skills come by"))),
        }
    }

    fn git(url: &str, reference: &str, inside: &str) -> Result<Self> {
        if reference.starts_with(['-', '+']) || reference.contains(['*', ' ']) {
            return Err(unusable("what follows `#` is not a branch, a tag or a commit"));
        }
        let inside = inside.trim_matches('/');
        check_paths((!inside.is_empty()).then_some(inside))?;
        let reference = if reference.is_empty() { "HEAD" } else { reference };
        Ok(Self::Git(Repository { url: url.to_owned(), reference: reference.to_owned(), inside: inside.to_owned() }))
    }

    /// What its skills' origins start with. It leaves out the git reference, so that another one gives new versions of
    /// the same skills, and the query, which may hold a token.
    pub fn origin(&self) -> PathBuf {
        match self {
            // It may be gone by now.
            Self::Path(path) => {
                path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.clone())
            }
            Self::Download(url) => {
                let query = url.query().map(|query| format!("?{}", Digest::of(query.as_bytes()).short()));
                format!("{}{}", &url[..url::Position::AfterPath], query.unwrap_or_default()).into()
            }
            Self::Git(Repository { url, inside, .. }) => format!("{url}/{inside}").trim_end_matches('/').into(),
        }
    }

    /// What [`Location::parse`] reads as this again.
    pub fn written(&self) -> String {
        match self {
            Self::Path(path) => path.to_string_lossy().into_owned(),
            Self::Download(url) => url.to_string(),
            Self::Git(Repository { url, reference, inside }) => {
                let scheme =
                    if url.starts_with("http") && !crate::has_ending(url.as_ref(), "git") { "git+" } else { "" };
                format!("{scheme}{url}#{reference}:{inside}").trim_end_matches(':').trim_end_matches("#HEAD").to_owned()
            }
        }
    }
}

fn unusable(why: &str) -> Error {
    let hint = "Give a URL like https://example.com/skill.zip, or https://example.com/skills.git#REF:FOLDER.";
    Error::invalid_input(format!("the URL cannot be used: {why}"), hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_writing_a_source_has_its_origin_and_reads_back() {
        for (text, is_git, origin) in [
            ("https://x.example/a.zip#part", false, "https://x.example/a.zip"),
            ("https://x.example/r.git#v1:skills/a/", true, "https://x.example/r.git/skills/a"),
            ("git+https://x.example/r#:a", true, "https://x.example/r/a"),
            ("git@x.example:team/r.git#main", true, "git@x.example:team/r.git"),
            ("ssh://git@x.example/r", true, "ssh://git@x.example/r"),
            ("https://github.com/o/r", true, "https://github.com/o/r.git"),
            ("https://github.com/o/r/tree/main/a%20b", true, "https://github.com/o/r.git/a b"),
            (
                "https://github.com/o/r/releases/download/v1/a.wasm",
                false,
                "https://github.com/o/r/releases/download/v1/a.wasm",
            ),
        ] {
            let location = Location::parse(text.as_ref()).unwrap();
            assert_eq!((matches!(location, Location::Git(_)), location.origin().to_str()), (is_git, Some(origin)));
            assert_eq!(Location::parse(location.written().as_ref()), Ok(location));
        }
    }

    #[test]
    fn logins_options_and_paths_that_lead_out_are_refused() {
        for text in [
            "https://token@x.example/r.git",
            "https://x.example/r.git#--upload-pack=id",
            "https://x.example/r.git#main:../up",
            "ext::sh -c id://",
            "ftp://x.example/a.py",
        ] {
            assert!(Location::parse(text.as_ref()).is_err(), "{text}");
        }
    }
}
