//! The hosts, channels and secrets that an admin has set up.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::text::excerpt;
use crate::{Code, Error, Result, check_label};

/// The host that needs no setting up, and no SSH.
pub const LOCALHOST: &str = "localhost";
/// The channel that is no service: replies go back with the outcome.
pub const CALLER: &str = "caller";

/// A shorter secret could not be told from ordinary text, and so could not be masked.
const SECRET_BYTES: std::ops::RangeInclusive<usize> = 8..=8192;

/// It has no `Debug`, so that secrets stay out of logs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Services {
    pub hosts: BTreeMap<String, SshHost>,
    pub channels: BTreeMap<String, Channel>,
    pub secrets: BTreeMap<String, Secret>,
}

/// A machine reached through OpenSSH. What is not given here comes from the user's own SSH set-up.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SshHost {
    /// `host` or `user@host`.
    pub destination: String,
    pub port: Option<u16>,
    pub identity: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Channel {
    pub kind: ChannelKind,
    /// Whoever knows it can post, so only its origin is ever shown.
    pub url: Url,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChannelKind {
    Discord,
    Webhook,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    pub value: String,
    /// Like `https://api.example.com`, with a port if it is not the scheme's own.
    pub origins: Vec<String>,
}

impl Services {
    pub fn set_host(&mut self, alias: &str, host: SshHost) -> Result<()> {
        check_new_name(alias, LOCALHOST, "a host's alias")?;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.@:".contains(c);
        if !host.destination.chars().all(is_allowed)
            || host.destination.matches(':').count() == 1
            || host.destination.split('@').any(|part| part.is_empty() || part.starts_with('-'))
        {
            return Err(invalid(
                format!("`{}` is not an SSH destination", excerpt(&host.destination, 70)),
                "Write HOST or USER@HOST, and give a port with `--port`.",
            ));
        }
        self.hosts.insert(alias.to_owned(), host);
        Ok(())
    }

    pub fn set_channel(&mut self, id: &str, kind: ChannelKind, url: &str) -> Result<()> {
        check_new_name(id, CALLER, "a channel's id")?;
        let url = web_url(url)
            .ok_or_else(|| invalid("the channel's URL is not an http or https URL", "Give the whole webhook URL."))?;
        self.channels.insert(id.to_owned(), Channel { kind, url });
        Ok(())
    }

    /// An origin with no scheme is `https`.
    pub fn set_secret(&mut self, name: &str, value: String, origins: &[String]) -> Result<()> {
        check_label(name, "a secret's name")?;
        if !SECRET_BYTES.contains(&value.len()) || !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(invalid("the secret cannot be used", "A secret is one line of 8 to 8,192 ASCII characters."));
        }
        let origin = |text: &String| {
            let url = web_url(&if text.contains("://") { text.clone() } else { format!("https://{text}") });
            let bare = url.filter(|url| {
                url.path() == "/" && url.query().is_none() && url.username().is_empty() && !text.contains('*')
            });
            bare.map(|url| url.origin().ascii_serialization()).ok_or_else(|| {
                invalid(
                    format!("`{}` is not an origin", excerpt(text, 70)),
                    "Write it like https://api.example.com, with no path or wildcard.",
                )
            })
        };
        self.secrets
            .insert(name.to_owned(), Secret { value, origins: origins.iter().map(origin).collect::<Result<_>>()? });
        Ok(())
    }
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

fn check_new_name(name: &str, built_in: &str, what: &str) -> Result<()> {
    if name == built_in {
        return Err(invalid(format!("`{built_in}` is built in"), "Choose another name."));
    }
    check_label(name, what)
}

fn invalid(problem: impl Into<String>, hint: &str) -> Error {
    Error::new(Code::InvalidConfig, problem, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_cannot_be_an_option_or_a_command() {
        let set = |destination: &str| {
            let host = SshHost { destination: destination.to_owned(), port: None, identity: None, known_hosts: None };
            Services::default().set_host("web", host).is_ok()
        };
        assert!(set("deploy@web-1.lan") && set("::1"));
        assert!(!set("-oProxyCommand=x") && !set("a@-b") && !set("a;b") && !set("") && !set("web:22"));
    }

    #[test]
    fn a_secret_is_bound_to_whole_origins() {
        let mut services = Services::default();
        let mut set = |origin: &str| services.set_secret("key", "12345678".to_owned(), &[origin.to_owned()]).is_ok();
        assert!(!set("https://a.example/path") && !set("*.example.com") && !set("ftp://a.example"));
        assert!(set("API.example.com:443"));
        assert_eq!(services.secrets["key"].origins, ["https://api.example.com"]);
    }
}
