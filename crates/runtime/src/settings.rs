//! `skillbox.toml`, in the home. It is optional, and read when a process starts.

use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use skillbox_capabilities::browser::BrowserSettings;
use skillbox_capabilities::files::FileSettings;
use skillbox_capabilities::network::HttpSettings;
use skillbox_capabilities::web::SearchSettings;
use skillbox_model::{Code, Error, Result, text};
use skillbox_python::PythonSettings;

use crate::signatures::SignatureSettings;

pub(crate) const FILE: &str = "skillbox.toml";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub mcp: McpSettings,
    pub(crate) http: HttpSettings,
    pub(crate) files: FileSettings,
    pub(crate) search: SearchSettings,
    pub(crate) browser: BrowserSettings,
    pub(crate) python: PythonSettings,
    pub(crate) signatures: SignatureSettings,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    /// Whether each enabled skill is also a tool under its own name.
    pub skill_tools: bool,
}

impl Default for McpSettings {
    fn default() -> Self {
        Self { skill_tools: true }
    }
}

impl Settings {
    pub(crate) fn read(home: &Path) -> Result<Self> {
        let path = home.join(FILE);
        let bytes = match fs_err::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(Error::storage)?,
        };
        let mut settings: Self = from_toml(&path, &bytes)?;
        for file in &mut settings.http.ca_certificates {
            *file = home.join(&file);
        }
        let urls = [("proxy", &settings.http.proxy), ("searxng", &settings.search.searxng)];
        if let Some((key, _)) =
            urls.iter().find(|(_, url)| url.as_ref().is_some_and(|url| !matches!(url.scheme(), "http" | "https")))
        {
            return Err(invalid(
                &path,
                &format!("`{key}` is not an http or https URL"),
                "Write it like http://HOST:PORT.",
            ));
        }
        Ok(settings)
    }
}

pub(crate) fn from_toml<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    let text = text::decode(bytes).ok_or_else(|| invalid(path, "it is not UTF-8 text", "Save it as UTF-8."))?;
    toml::from_str(&text).map_err(|cause| {
        let lines: Vec<_> = cause.to_string().lines().map(|line| text::excerpt(line, 400).into_owned()).collect();
        invalid(path, &lines.join("\n"), "Correct that line, or delete it.")
    })
}

fn invalid(path: &Path, problem: &str, hint: &str) -> Error {
    Error::new(Code::InvalidConfig, problem.trim_end(), hint).about(path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Settings> {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("skillbox.toml"), bytes).unwrap();
        Settings::read(home.path())
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        assert!(!read(b"\xef\xbb\xbf[mcp]\r\nskill_tools = false\r\n").unwrap().mcp.skill_tools);
    }

    #[test]
    fn a_misspelt_setting_is_an_error_that_names_its_line() {
        let message = read(b"[mcp]\nskill_tool = false\n").unwrap_err().message;
        assert!(message.contains("line 2") && message.contains("skill_tools"), "{message}");
    }
}
