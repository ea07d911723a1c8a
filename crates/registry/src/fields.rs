//! What an admin says of a skill over its definition, for all its versions: label, place, trigger, approval and scope.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use skillbox_model::text::excerpt;
use skillbox_model::{AgentName, Code, Error, Result};
use skillbox_store::{Snapshot, Table};

use crate::{Effect, Entry, Registry, Selection, Skill};

const COLLECTION_SCOPES: &str = "collection_scopes";
const USUAL_SEQUENCE: i32 = 10;
const MAX_TEXT_CHARS: usize = 2000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Fields {
    label: Option<String>,
    sequence: Option<i32>,
    use_when: Option<String>,
    approval: Option<bool>,
}

/// A field's new value, or `None` to follow the definition again.
#[derive(Debug, Clone)]
pub enum FieldChange {
    Label(Option<String>),
    Sequence(Option<i32>),
    UseWhen(Option<String>),
    Approval(Option<bool>),
}

impl FieldChange {
    /// An empty value follows the definition again.
    pub fn parse(key: &str, value: &str) -> Result<Self> {
        let given = Some(value.trim()).filter(|value| !value.is_empty());
        let unfit = |form: &str| {
            let message = format!("`{}` is not a value for `{key}`", excerpt(value, 40));
            Error::new(Code::InvalidConfig, message, format!("Give {form}, or nothing to go back to the skill's own."))
        };
        if value.chars().count() > MAX_TEXT_CHARS {
            return Err(unfit(&format!("at most {MAX_TEXT_CHARS} characters")));
        }
        Ok(match key.replace('-', "_").as_str() {
            "label" => Self::Label(given.map(String::from)),
            "use_when" | "when_to_use" => Self::UseWhen(given.map(String::from)),
            "sequence" => Self::Sequence(given.map(str::parse).transpose().map_err(|_| unfit("a whole number"))?),
            "approval" | "requires_user_approval" => {
                Self::Approval(given.map(str::parse).transpose().map_err(|_| unfit("true or false"))?)
            }
            _ => {
                let hint =
                    "The fields are label, sequence, use_when and approval. The rest come from the skill's file.";
                return Err(Error::new(
                    Code::InvalidConfig,
                    format!("there is no field `{}` to set", excerpt(key, 40)),
                    hint,
                ));
            }
        })
    }
}

/// For the audit log, which holds no free text.
impl std::fmt::Display for FieldChange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Label(_) => f.write_str("label"),
            Self::UseWhen(_) => f.write_str("use_when"),
            Self::Sequence(place) => write!(f, "sequence={}", place.map(|place| place.to_string()).unwrap_or_default()),
            Self::Approval(is_on) => write!(f, "approval={}", is_on.map(|is_on| is_on.to_string()).unwrap_or_default()),
        }
    }
}

impl Entry {
    pub fn label(&self) -> String {
        let given = self.skill.fields.label.as_ref().or(self.version.definition.label.as_ref());
        given.cloned().unwrap_or_else(|| self.skill.name.title())
    }

    pub fn sequence(&self) -> i32 {
        self.skill.fields.sequence.or(self.version.definition.sequence).unwrap_or(USUAL_SEQUENCE)
    }

    pub fn use_when(&self) -> Option<&str> {
        self.skill.fields.use_when.as_deref().or(self.version.definition.use_when.as_deref())
    }

    pub fn requires_approval(&self) -> bool {
        self.skill.fields.approval.unwrap_or(self.version.definition.requires_user_approval)
    }
}

impl Registry {
    pub fn set_fields(&self, name: &str, changes: &[FieldChange]) -> Result<(Entry, Effect)> {
        self.edit(name, |entry| {
            let fields = &mut entry.skill.fields;
            for change in changes.iter().cloned() {
                match change {
                    FieldChange::Label(label) => fields.label = label,
                    FieldChange::Sequence(sequence) => fields.sequence = sequence,
                    FieldChange::UseWhen(use_when) => fields.use_when = use_when,
                    FieldChange::Approval(approval) => fields.approval = approval,
                }
            }
            Ok(())
        })
    }

    /// With no agents, all see the skills. A collection's scope also goes to the skills that are added from it later.
    pub fn set_scope(&self, selection: Selection, agents: &BTreeSet<AgentName>) -> Result<Vec<(Entry, Effect)>> {
        self.store.change_registry(|transaction, _| {
            if let Selection::From(source) = selection {
                let mut scopes = collection_scopes(transaction)?;
                scopes.retain(|(path, _)| Path::new(path) != source);
                scopes.push((source.to_string_lossy().into_owned(), agents.clone()));
                transaction.put(Table::Meta, COLLECTION_SCOPES, &scopes)?;
            }
            let skills = self.select(transaction, selection)?;
            let scope = |skill: Skill| {
                if skill.owner.is_some() {
                    let address = skill.address();
                    let hint = format!("Open it to others first, with `skillbox publish {address}`.");
                    return Err(Error::new(Code::Conflict, format!("`{address}` is one agent's own"), hint));
                }
                crate::save(transaction, Skill { scope: agents.clone(), scope_is_set: true, ..skill })
            };
            skills.into_iter().map(scope).collect()
        })
    }
}

/// Each source that has been given a scope, in the order of giving.
fn collection_scopes(snapshot: &Snapshot) -> Result<Vec<(String, BTreeSet<AgentName>)>> {
    Ok(snapshot.get(Table::Meta, COLLECTION_SCOPES)?.unwrap_or_default())
}

/// The scope that a new skill would have, had it always been in its collection.
pub(crate) fn collection_scope(snapshot: &Snapshot, skill: &Skill) -> Result<BTreeSet<AgentName>> {
    let last = collection_scopes(snapshot)?.into_iter().rfind(|(source, _)| skill.is_from(source.as_ref()));
    Ok(last.map(|(_, agents)| agents).unwrap_or_default())
}
