//! The list of skills that a team checks in, and the lock file beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillbox_model::{AgentName, Code, Digest, Error, Permission, Result, SkillName, Wheel};
use skillbox_registry::{ConfigChange, Giving};

use crate::settings::from_toml;

const MAX_BYTES: u64 = 16 << 20;
const LOCK_FORMAT: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct List {
    /// It has no default, so that an empty or wrong file does not remove every skill.
    skills: BTreeMap<String, Item>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `source`")]
pub(super) struct Item {
    pub(super) source: String,
    pub(super) sha256: Option<String>,
    #[serde(default)]
    grants: BTreeSet<Permission>,
    #[serde(default)]
    confirm_combination: bool,
    scope: Option<toml::Value>,
    pub(super) enabled: Option<bool>,
    #[serde(default)]
    config: BTreeMap<String, toml::Value>,
    /// Settings, by the environment variables that hold them.
    #[serde(default)]
    config_from_env: BTreeMap<String, String>,
}

impl Item {
    pub(super) fn giving(&self) -> Giving {
        Giving { permissions: self.grants.clone(), confirm_combination: self.confirm_combination }
    }

    pub(super) fn scope(&self) -> Result<Option<BTreeSet<AgentName>>> {
        let hint = "List the agents, or write `scope = \"all\"`, or `enabled = false` for none.";
        let unclear = |problem| Error::new(Code::InvalidConfig, problem, hint);
        let read = |scope: &toml::Value| match scope {
            toml::Value::String(word) if word == "all" => Ok(BTreeSet::new()),
            toml::Value::Array(agents) if agents.is_empty() => {
                Err(unclear("an empty `scope` could mean all agents or none"))
            }
            toml::Value::Array(agents) => agents
                .iter()
                .map(|agent| agent.as_str().ok_or_else(|| unclear("an agent in `scope` is not in quotes"))?.parse())
                .collect(),
            _ => Err(unclear("`scope` is not a list")),
        };
        self.scope.as_ref().map(read).transpose()
    }

    pub(super) fn config(&self) -> Result<Vec<ConfigChange>> {
        let written =
            self.config.iter().map(|(key, value)| Ok(ConfigChange::Put { key: key.clone(), value: as_json(value) }));
        let from_env = self.config_from_env.iter().map(|(key, variable)| {
            // CI systems give a secret that they do not have as an empty variable.
            let text = std::env::var(variable).ok().filter(|text| !text.is_empty()).ok_or_else(|| {
                let message = format!("the variable {variable}, for the setting `{key}`, is not set");
                Error::new(Code::InvalidConfig, message, "Set it, or take it out of `config_from_env`.")
            })?;
            Ok(ConfigChange::Set { key: key.clone(), text })
        });
        written.chain(from_env).collect()
    }
}

/// A date is text, as it would be in JSON.
fn as_json(value: &toml::Value) -> Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.iter().map(as_json).collect(),
        toml::Value::Table(table) => {
            table.iter().map(|(key, value)| (key.clone(), as_json(value))).collect::<Map<_, _>>().into()
        }
        plain => serde_json::json!(plain),
    }
}

pub(super) fn read_list(path: &Path) -> Result<Vec<(SkillName, Item)>> {
    let hint = "Give a TOML file with a table for each skill, like [skills.NAME] and source = \"...\".";
    let bytes = read(path)?
        .ok_or_else(|| Error::new(Code::NotFound, format!("there is no file `{}`", path.display()), hint))?;
    let list: List = from_toml(path, &bytes).map_err(|error| Error { hint: hint.to_owned(), ..error })?;
    let mut seen = BTreeSet::new();
    let named = |(name, item): (String, Item)| {
        let name: SkillName = name.parse()?;
        if !seen.insert(name.key()) {
            return Err(Error::new(
                Code::InvalidConfig,
                format!("`{name}` is listed twice"),
                "`-` and `_` count as the same.",
            ));
        }
        Ok((name, item))
    };
    list.skills.into_iter().map(named).collect::<Result<_>>().map_err(|error| error.about(path.display()))
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct LockFile {
    format: u32,
    #[serde(default)]
    pub(super) skills: BTreeMap<String, Pin>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Pin {
    /// As the list had them. If it has others now, the pin does not hold.
    pub(super) source: String,
    pub(super) sha256: Option<String>,
    /// With its commit or manifest. A path has none.
    pub(super) resolved: Option<String>,
    /// As [`skillbox_model::Version::files_digest`].
    pub(super) files: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) wheels: Vec<Wheel>,
}

impl LockFile {
    pub(super) fn new(skills: BTreeMap<String, Pin>) -> Self {
        Self { format: LOCK_FORMAT, skills }
    }

    pub(super) fn path_for(list: &Path) -> PathBuf {
        if list.extension().is_some_and(|end| end == "toml") {
            list.with_extension("lock")
        } else {
            list.with_added_extension("lock")
        }
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let hint = "Take it from version control again, or delete it to have every source resolved anew.";
        let lock = read(path)?.map(|bytes| from_toml::<Self>(path, &bytes)).transpose();
        match lock.map_err(|error| Error { hint: hint.to_owned(), ..error })? {
            Some(lock) if lock.format != LOCK_FORMAT => {
                Err(Error::new(Code::InvalidConfig, "a later skillbox wrote it", "Upgrade skillbox.")
                    .about(path.display()))
            }
            lock => Ok(lock.unwrap_or_else(|| Self::new(BTreeMap::new()))),
        }
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        let text =
            format!("# Written by `skillbox sync`. Check it in.\n{}", toml::to_string(self).map_err(Error::internal)?);
        fs_err::write(path, text).map_err(|cause| {
            let hint = "Sync from a folder that you can write to, and check the lock file in.".to_owned();
            Error {
                hint,
                ..Error::storage(cause).about("the home matches the list, but the lock file cannot be written")
            }
        })
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    let unreadable = |problem: String| Error::invalid_input(problem, "Give the path of the list of skills.");
    match path.metadata() {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Ok(found) if !found.is_file() || found.len() > MAX_BYTES => {
            Err(unreadable(format!("`{}` is not a file of at most {} MiB", path.display(), MAX_BYTES >> 20)))
        }
        _ => fs_err::read(path).map(Some).map_err(|cause| unreadable(cause.to_string())),
    }
}
