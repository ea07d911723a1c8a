//! The `dependencies` that a skill may list: names with extras and versions, and nothing else that pip would take.

use serde_json::Value;
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Limit, Limits, Result, Wheel};

/// pip takes a name with one of these endings for a file.
const ARCHIVES: [&str; 10] = ["whl", "zip", "tar", "gz", "tgz", "bz2", "tbz", "xz", "txz", "lz"];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Requirements(Vec<String>);

impl Requirements {
    pub fn parse(listed: &Value, limits: &Limits) -> Result<Self> {
        let hint = r#"List packages of the index, like ["requests>=2", "httpx[http2]"]. URLs, paths, markers and pip's options are not allowed."#;
        let invalid = |problem| Error::new(Code::InvalidSkill, problem, hint);
        let texts: Vec<String> = serde_json::from_value(listed.clone())
            .map_err(|_| invalid("`dependencies` is not a list of strings".to_owned()))?;
        if texts.len() > limits.size(Limit::Dependencies) {
            return Err(limits.exceeded(Limit::Dependencies, format!("it lists {} packages, more than", texts.len())));
        }
        match texts.iter().find(|text| name_in(text).is_none()) {
            Some(text) => Err(invalid(format!("`{}` cannot be a dependency", excerpt(text, 100)))),
            None => Ok(Self(texts)),
        }
    }

    /// Exactly the versions of these files.
    pub fn pinning(wheels: &[Wheel]) -> Result<Self> {
        let pin = |wheel: &Wheel| wheel.file.splitn(3, '-').take(2).collect::<Vec<_>>().join("==");
        Self::parse(&wheels.iter().map(pin).collect(), &Limits::default().with(Limit::Dependencies, u64::MAX))
    }

    pub fn as_slice(&self) -> &[String] {
        &self.0
    }

    /// Fails with `denied` unless each is one of `allowed`. What those need in turn is not restricted.
    pub fn check_among(&self, allowed: &[String]) -> Result<()> {
        let is_allowed = |name: &str| allowed.iter().any(|other| normal_name(other) == normal_name(name));
        let Some(name) = self.0.iter().filter_map(|text| name_in(text)).find(|name| !is_allowed(name)) else {
            return Ok(());
        };
        let choice = if allowed.is_empty() { "the standard library".to_owned() } else { allowed.join(", ") };
        Err(Error::new(
            Code::Denied,
            format!("agents may not install `{name}`"),
            format!("Make do with {choice}, or ask the user to add it to `agent_packages` in skillbox.toml."),
        ))
    }
}

fn name_in(requirement: &str) -> Option<&str> {
    let is_of_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let requirement = requirement.trim_matches(' ');
    let (name, rest) = requirement.split_at(requirement.find(|c| !is_of_name(c)).unwrap_or(requirement.len()));
    let rest = rest.trim_start_matches(' ');
    let (extras, versions) = rest.strip_prefix('[').map_or(Some(("", rest)), |inner| inner.split_once(']'))?;
    let is_plain = requirement.len() <= 200
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && extras.chars().all(|c| is_of_name(c) || ", ".contains(c))
        && (versions.is_empty() || versions.trim_start_matches(' ').starts_with(['<', '>', '=', '!', '~']))
        && versions.chars().all(|c| is_of_name(c) || "<>=!~*+, ".contains(c));
    let is_file = |text: &str| text.rsplit_once('.').is_some_and(|(_, end)| ARCHIVES.contains(&&*end.to_lowercase()));
    (is_plain && !is_file(name) && !is_file(versions)).then_some(name)
}

pub(crate) fn normal_name(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(listed: &Value) -> Result<Requirements> {
        Requirements::parse(listed, &Limits::default())
    }

    #[test]
    fn only_names_extras_and_versions_pass() {
        assert!(parse(&json!(["requests", "ruamel.yaml>=0.18,<1", "httpx [http2, cli] == 0.28.*"])).is_ok());
        for text in [
            "",
            ".",
            "./pkg",
            "/pkg",
            "pkg.tar.gz",
            "pkg==1.whl",
            "--index-url=x",
            "-e pkg",
            "pkg --pre",
            "pkg @ https://x.example/p.whl",
            "git+https://x.example/p",
            "pkg; os_name=='posix'",
            "pkg\nother",
            "pkg[a",
        ] {
            assert!(parse(&json!([text])).unwrap_err().message.contains("cannot be a dependency"), "{text:?}");
        }
        assert!(parse(&json!("requests")).unwrap_err().message.contains("not a list"));
        assert!(parse(&json!(vec!["a"; 11])).unwrap_err().message.contains("11 packages"));
    }

    #[test]
    fn an_allowed_name_is_matched_as_the_index_would() {
        let listed = parse(&json!(["Ruamel_YAML>=0.18", "requests-evil"])).unwrap();
        let allowed = ["ruamel.yaml".to_owned(), "requests".to_owned()];
        assert_eq!(listed.check_among(&allowed).unwrap_err().message, "agents may not install `requests-evil`");
    }
}
