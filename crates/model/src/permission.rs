//! What a skill may be allowed to reach, and how that is written.

mod holding;
mod template;

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use holding::{Beyond, Holding, Permissions};
pub use template::ShellTemplate;

use crate::text::{excerpt, is_control};
use crate::{Error, Result, SkillName, check_label};

const MAX_BYTES: usize = 1000;
const FORMS: &str = "Write one of: http:HOST, http:*.DOMAIN, http:*, intranet:HOST[:PORT], files:HOST:DIR, \
    shell:HOST[:TEMPLATE], secret:NAME, skill:NAME, channel:ID, memory:shared, knowledge:read, knowledge:write, history, audit, \
    schedule, browser, search.";

/// One permission. The same type says what a call needs, in its narrowest form.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub enum Permission {
    /// Any port of this host, at public addresses only.
    Http(String),
    /// The hosts beneath this domain, but not the domain itself.
    HttpSubdomains(String),
    HttpAnywhere,
    /// Without a port, ports 80 and 443.
    Intranet {
        host: String,
        port: Option<u16>,
    },
    Files {
        host: String,
        dir: String,
    },
    /// Without a template, any command.
    Shell {
        host: String,
        template: Option<ShellTemplate>,
    },
    Secret(String),
    /// Calling a dependency that holds permissions of its own. The name is in the form in which names are compared.
    Skill(String),
    Channel(String),
    SharedMemory,
    KnowledgeRead,
    KnowledgeWrite,
    History,
    Audit,
    Schedule,
    Browser,
    Search,
}

const PLAIN: [(&str, Permission); 9] = [
    ("http:*", Permission::HttpAnywhere),
    ("memory:shared", Permission::SharedMemory),
    ("knowledge:read", Permission::KnowledgeRead),
    ("knowledge:write", Permission::KnowledgeWrite),
    ("history", Permission::History),
    ("audit", Permission::Audit),
    ("schedule", Permission::Schedule),
    ("browser", Permission::Browser),
    ("search", Permission::Search),
];

impl Permission {
    /// Whether holding this gives all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let is_beneath = |host: &str, domain: &str| host.strip_suffix(domain).is_some_and(|rest| rest.ends_with('.'));
        self == other
            || match (self, other) {
                (Self::HttpAnywhere, Self::Http(_) | Self::HttpSubdomains(_)) => true,
                (Self::HttpSubdomains(domain), Self::Http(host) | Self::HttpSubdomains(host)) => {
                    is_beneath(host, domain)
                }
                (Self::Intranet { host, port: None }, Self::Intranet { host: other, port: Some(80 | 443) })
                | (Self::Shell { host, template: None }, Self::Shell { host: other, .. }) => host == other,
                (Self::Files { host, dir }, Self::Files { host: other, dir: inner }) => {
                    host == other && std::path::Path::new(inner).starts_with(dir)
                }
                _ => false,
            }
    }

    /// Whether it lets a run learn things that are not public.
    pub fn is_private_source(&self) -> bool {
        matches!(
            self,
            Self::Intranet { .. }
                | Self::Files { .. }
                | Self::Shell { .. }
                | Self::Secret(_)
                | Self::SharedMemory
                | Self::KnowledgeRead
                | Self::History
                | Self::Audit
        )
    }

    /// Whether it lets a run send what it knows to a place of its own choosing.
    pub fn is_open_exit(&self) -> bool {
        matches!(self, Self::HttpAnywhere | Self::Search)
    }

    /// As one word of a shell command, for a hint that someone will paste.
    pub fn quoted(&self) -> String {
        let text = self.to_string();
        if text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c)) {
            return text;
        }
        // No backslash stays inside the quotes, where fish would read it differently from sh.
        let inner = text.chars().map(|c| if matches!(c, '\'' | '\\') { format!("'\\{c}'") } else { c.to_string() });
        format!("'{}'", inner.collect::<String>())
    }

    /// Whether its written form reads back as itself. What a guest's call needs may not.
    pub fn can_be_written(&self) -> bool {
        Self::read(&self.to_string()).as_ref() == Ok(self)
    }

    fn read(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES || text.contains(is_control) {
            return Err("it is too long, or has a control character".to_owned());
        }
        if let Some((_, plain)) = PLAIN.into_iter().find(|(written, _)| *written == text) {
            return Ok(plain);
        }
        let label =
            |name: &str| check_label(name, "that name").map(|()| name.to_owned()).map_err(|error| error.message);
        match text.split_once(':').unwrap_or((text, "")) {
            ("http", rest) => match rest.strip_prefix("*.") {
                Some(domain) if !domain.trim_end_matches('.').contains('.') => {
                    Err("that wildcard is too wide".to_owned())
                }
                Some(domain) => Ok(Self::HttpSubdomains(host_name(domain)?)),
                None => Ok(Self::Http(host_name(rest)?)),
            },
            ("intranet", rest) => match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
                Some((host, port)) => {
                    let host = host_name(host)?;
                    Ok(Self::Intranet { host, port: Some(port.parse().map_err(|_| "its port is not a port number")?) })
                }
                None => Ok(Self::Intranet { host: host_name(rest)?, port: None }),
            },
            ("files", rest) => {
                let (host, dir) = rest.split_once(':').ok_or("it needs a host and a folder")?;
                Ok(Self::Files {
                    host: label(host)?,
                    dir: normal_path(dir).ok_or("its folder is not an absolute path")?,
                })
            }
            ("shell", rest) => match rest.split_once(':') {
                Some((host, template)) => Ok(Self::Shell { host: label(host)?, template: Some(template.parse()?) }),
                None => Ok(Self::Shell { host: label(rest)?, template: None }),
            },
            ("secret", name) => Ok(Self::Secret(label(name)?)),
            ("skill", name) => Ok(Self::Skill(name.parse::<SkillName>().map_err(|error| error.message)?.key())),
            ("channel", id) => Ok(Self::Channel(label(id)?)),
            _ => Err("there is no such kind of permission".to_owned()),
        }
    }
}

/// A host as URLs spell it once parsed: lower case, with addresses in their usual form and no last dot.
fn host_name(text: &str) -> Result<String, String> {
    let host = url::Host::parse(text.trim_end_matches('.')).ok().filter(|_| !text.contains('*'));
    host.map(|host| host.to_string())
        .ok_or_else(|| "give a host's name alone, with no scheme or path; only `intranet:` takes a port".to_owned())
}

/// An absolute path without `.`, `..` or doubled slashes. Links are not looked at.
pub fn normal_path(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.strip_prefix('/')?.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    Some(format!("/{}", parts.join("/")))
}

impl FromStr for Permission {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let storable = Self::read(text).and_then(|read| {
            if read.can_be_written() { Ok(read) } else { Err("it is too long or too odd to be stored".to_owned()) }
        });
        storable.map_err(|problem| {
            Error::invalid_input(format!("`{}` is not a permission: {problem}", excerpt(text, 100)), FORMS)
        })
    }
}

impl TryFrom<String> for Permission {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map_err(|error: Error| error.message)
    }
}

impl From<Permission> for String {
    fn from(permission: Permission) -> Self {
        permission.to_string()
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http(host) => write!(f, "http:{host}"),
            Self::HttpSubdomains(domain) => write!(f, "http:*.{domain}"),
            Self::Intranet { host, port: Some(port) } => write!(f, "intranet:{host}:{port}"),
            Self::Intranet { host, port: None } => write!(f, "intranet:{host}"),
            Self::Files { host, dir } => write!(f, "files:{host}:{dir}"),
            Self::Shell { host, template: Some(template) } => write!(f, "shell:{host}:{template}"),
            Self::Shell { host, template: None } => write!(f, "shell:{host}"),
            Self::Secret(name) => write!(f, "secret:{name}"),
            Self::Skill(name) => write!(f, "skill:{name}"),
            Self::Channel(id) => write!(f, "channel:{id}"),
            plain => f.write_str(PLAIN.iter().find(|(_, one)| one == plain).ok_or(fmt::Error)?.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Permission {
        text.parse().unwrap()
    }

    #[test]
    fn each_permission_has_one_spelling() {
        for (written, normal) in [
            ("http:API.Example.com.", "http:api.example.com"),
            ("http:*.bücher.example", "http:*.xn--bcher-kva.example"),
            ("intranet:0x7f.1:8080", "intranet:127.0.0.1:8080"),
            ("intranet:[0:0::1]", "intranet:[::1]"),
            ("files:web://var/./x/../log/", "files:web:/var/log"),
            ("shell:web:df   -h {dir}", "shell:web:df -h {dir}"),
            ("knowledge:read", "knowledge:read"),
        ] {
            assert_eq!(parse(written).to_string(), normal);
            assert_eq!(parse(normal), parse(written));
        }
    }

    #[test]
    fn malformed_and_overly_wide_permissions_are_refused() {
        for text in [
            "",
            "net",
            "http:",
            "http:*.com",
            "http:a*.b.c",
            "http:https://a.b",
            "http:a.b:80",
            "intranet:*",
            "files:web",
            "files:web:log",
            "shell:",
            "secret:a b",
        ] {
            assert!(text.parse::<Permission>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_permission_covers_what_lies_beneath_it_and_nothing_beside_it() {
        for (held, needed, expected) in [
            ("http:*.example.com", "http:a.b.example.com", true),
            ("http:*.example.com", "http:example.com", false),
            ("http:*.example.com", "http:badexample.com", false),
            ("http:*", "intranet:grafana.lan", false),
            ("intranet:grafana.lan", "intranet:grafana.lan:443", true),
            ("intranet:grafana.lan", "intranet:grafana.lan:22", false),
            ("files:web:/var/log", "files:web:/var/log/nginx", true),
            ("files:web:/var/log", "files:web:/var/logs", false),
            ("files:web:/", "files:db:/var", false),
            ("shell:web:uptime", "shell:web", false),
        ] {
            assert_eq!(parse(held).covers(&parse(needed)), expected, "{held} over {needed}");
        }
    }

    #[test]
    fn a_quoted_permission_is_one_word_to_a_shell() {
        let permission = parse(r#"shell:web:echo "it's" '$(id) a\b'"#);
        assert_eq!(shlex::split(&permission.quoted()).unwrap(), [permission.to_string()]);
    }
}
