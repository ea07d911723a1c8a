//! Where skills come from, as a person writes it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use skillbox_model::{Digest, Error, Result};
use url::Url;

use crate::check_paths;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    Path(PathBuf),
    Download(Url),
    Git(Repository),
    Oci(Artifact),
}

/// Something in an OCI registry.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Artifact {
    /// A host, with its port if it has one.
    pub registry: String,
    pub repository: String,
    /// A tag or a manifest's digest.
    pub reference: Option<String>,
}

impl Artifact {
    /// Reads `HOST/REPOSITORY[:TAG][@DIGEST]`, with or without `oci://`.
    pub fn parse(text: &str) -> Result<Self> {
        static FORM: LazyLock<Regex> = LazyLock::new(|| {
            let (host, part) = (
                r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-f:]+\])(?::[0-9]{1,5})?",
                "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*",
            );
            let (tag, digest) = ("[A-Za-z0-9_][A-Za-z0-9._-]*", "sha256:[0-9a-f]{64}");
            Regex::new(&format!("^(?:oci://)?({host})/({part}(?:/{part})*)(?::({tag}))?(?:@({digest}))?$"))
                .expect("the pattern is valid")
        });
        let parts = FORM.captures(text).ok_or_else(|| {
            let hint = "Write it like oci://registry.example.com/team/skill:1.2.0, with the repository in lower case.";
            Error::invalid_input("that is not an OCI reference", hint)
        })?;
        let reference = parts.get(4).or(parts.get(3)).map(|found| found.as_str().to_owned());
        Ok(Self { registry: parts[1].to_ascii_lowercase(), repository: parts[2].to_owned(), reference })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub(crate) url: String,
    /// A branch, a tag or a commit.
    pub(crate) reference: String,
    /// The folder or file in it, or empty for all of it.
    pub(crate) inside: String,
}

fn ends_as_a_repository(url: &Url) -> bool {
    url.query().is_none() && crate::has_ending(url.path().trim_end_matches('/').as_ref(), "git")
}

impl Location {
    /// What exists on disk is a path, whatever it looks like.
    pub fn parse(written: &Path) -> Result<Self> {
        let is_remote = |text: &&str| (text.contains("://") || text.starts_with("git@")) && !written.exists();
        let Some(text) = written.to_str().filter(is_remote) else { return Ok(Self::Path(written.to_owned())) };
        // The URL parser would pass over them, and git would not.
        if text.contains(char::is_control) {
            return Err(unusable("it has a control character"));
        }
        if text.starts_with("oci://") {
            return Artifact::parse(text).map(Self::Oci);
        }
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
            _ if is_web && !address.starts_with("git+") && !ends_as_a_repository(&url) => Ok(Self::Download(url)),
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

    /// What its skills' origins start with. It leaves out the branch or tag, so that another one gives new versions of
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
            Self::Oci(Artifact { registry, repository, .. }) => format!("oci://{registry}/{repository}").into(),
        }
    }

    /// The same repository, at another tag, commit or digest.
    pub fn at(&self, reference: &str) -> Self {
        match self.clone() {
            Self::Git(repository) => Self::Git(Repository { reference: reference.to_owned(), ..repository }),
            Self::Oci(artifact) => Self::Oci(Artifact { reference: Some(reference.to_owned()), ..artifact }),
            other => other,
        }
    }

    /// If its tag ends in a version, such as `v1.2.0` or `deploy-1.2.0`: what comes before that, and the version.
    pub fn release(&self) -> Option<(&str, semver::Version)> {
        match self {
            Self::Git(Repository { reference, .. }) | Self::Oci(Artifact { reference: Some(reference), .. }) => {
                release_in(reference)
            }
            _ => None,
        }
    }

    /// This location at the highest of `tags` that is a later release of the same series, and no pre-release.
    pub fn at_latest_release(&self, tags: &[String]) -> Option<Self> {
        let (series, present) = self.release()?;
        let later = tags.iter().filter_map(|tag| {
            let (prefix, version) = release_in(tag)?;
            (prefix == series && version > present && version.pre.is_empty()).then_some((version, tag))
        });
        later.max().map(|(_, tag)| self.at(tag))
    }

    /// What [`Location::parse`] reads as this again.
    pub fn written(&self) -> String {
        match self {
            Self::Path(path) => path.to_string_lossy().into_owned(),
            Self::Download(url) => url.to_string(),
            Self::Oci(Artifact { reference, .. }) => {
                let marked =
                    |reference: &String| format!("{}{reference}", if reference.contains(':') { '@' } else { ':' });
                format!("{}{}", self.origin().display(), reference.as_ref().map(marked).unwrap_or_default())
            }
            Self::Git(Repository { url, reference, inside }) => {
                let scheme = if url.to_ascii_lowercase().starts_with("http")
                    && !Url::parse(url).is_ok_and(|url| ends_as_a_repository(&url))
                {
                    "git+"
                } else {
                    ""
                };
                match (reference.as_str(), inside.as_str()) {
                    ("HEAD", "") => format!("{scheme}{url}"),
                    (_, "") => format!("{scheme}{url}#{reference}"),
                    _ => format!("{scheme}{url}#{reference}:{inside}"),
                }
            }
        }
    }
}

fn release_in(tag: &str) -> Option<(&str, semver::Version)> {
    let mut starts = tag.match_indices(|c: char| c.is_ascii_digit());
    starts.find_map(|(start, _)| Some((&tag[..start], tag[start..].parse().ok()?)))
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
