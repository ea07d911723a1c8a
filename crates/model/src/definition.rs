//! What a skill says about itself, and the immutable version that this makes with its code.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text::excerpt;
use crate::{AgentName, Code, Digest, Error, Locked, Permission, Requirement, Resource, Result, Schema, SkillName};

/// Every agent's prompt carries the definition, so it is kept small.
const MAX_DEFINITION_BYTES: usize = 128 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Component,
    Python,
    Instructions,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A skill's own description. Unknown keys are refused: one may ask for a safeguard that this
/// version would silently not give.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub name: SkillName,
    /// The name as its author wrote it, where that was free text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub description: String,
    pub input_schema: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_schema: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub homepage: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// What it asks for. Asking gives it nothing.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub permissions: BTreeSet<Permission>,
    /// A Python skill's pip requirements.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<String>,
    /// The other skills that it needs.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "requirements")]
    pub requires_skills: Vec<Requirement>,
    /// When a model should choose it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub use_when: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires_user_approval: bool,
    /// Its place in listings, lowest first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sequence: Option<i32>,
    /// The only agents that see it, until an admin says otherwise. With none, all do.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub agents: BTreeSet<AgentName>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub starts_disabled: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub invocable: Invocable,
    /// What to type after its slash command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub argument_hint: Option<String>,
    /// All of an instruction skill's header, the keys that mean nothing here included.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub header: Map<String, Value>,
}

/// Who may invoke a skill.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Invocable {
    pub by_model: bool,
    /// With a slash command.
    pub by_user: bool,
}

impl Default for Invocable {
    fn default() -> Self {
        Self { by_model: true, by_user: true }
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn requirements<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Requirement>, D::Error> {
    let unfit = |problem| serde::de::Error::custom(format!("in `requires_skills`, {problem}"));
    let texts = Vec::<String>::deserialize(deserializer)
        .map_err(|_| unfit(r#"give a list like ["word_count@^1.2", "notebook"]"#.to_owned()))?;
    let listed = texts.into_iter().map(Requirement::try_from).collect::<Result<Vec<_>, _>>().map_err(unfit)?;
    let mut seen = BTreeSet::new();
    match listed.iter().find(|one| !seen.insert(one.name.key())) {
        Some(twice) => Err(unfit(format!("`{}` is listed twice", twice.name))),
        None => Ok(listed),
    }
}

impl Definition {
    /// Reads and checks one that is given as JSON. Any fault is `invalid_skill`.
    pub fn parse(json: &str, kind: Kind) -> Result<Self> {
        if json.len() > MAX_DEFINITION_BYTES {
            let problem = format!("it is larger than {} KiB", MAX_DEFINITION_BYTES / 1024);
            return Err(invalid(problem, "Shorten its description and schemas."));
        }
        let mut definition: Self = serde_json::from_str(json).map_err(|cause| {
            invalid(
                excerpt(&cause.to_string(), 300),
                "It must be a JSON object with `name`, `description` and `input_schema`.",
            )
        })?;

        let written = definition.name.clone();
        definition.name = SkillName::from_free_text(written.as_str())?;
        definition.name.check_for(kind)?;
        if definition.name != written {
            definition.label.get_or_insert_with(|| written.as_str().trim().to_owned());
        }
        if definition.description.trim().is_empty() {
            return Err(invalid("`description` is empty", "Say what the skill does: models choose skills by it."));
        }
        if let Some(version) = &definition.version {
            semver::Version::parse(version).map_err(|_| {
                invalid(format!("`{}` is not a version", excerpt(version, 40)), "Write it like `1.2.0`.")
            })?;
        }
        // Instructions take any input, and a tree of thousands need not compile that schema each time.
        if kind != Kind::Instructions {
            definition.input_checker()?;
        }
        definition.config_checker()?;
        Ok(definition)
    }

    pub fn input_checker(&self) -> Result<Schema> {
        Schema::compile(&self.input_schema).map_err(|error| error.about("input_schema"))
    }

    pub fn config_checker(&self) -> Result<Option<Schema>> {
        self.config_schema.as_ref().map(Schema::compile).transpose().map_err(|error| error.about("config_schema"))
    }
}

fn invalid(problem: impl fmt::Display, hint: &str) -> Error {
    Error::new(Code::InvalidSkill, format!("the skill's definition is not valid: {problem}"), hint)
}

/// One file of a Python package, as it was when a skill's dependencies were resolved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Wheel {
    pub file: String,
    pub digest: Digest,
}

/// Code, definition and locked dependencies together. It never changes, and its digest names it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub kind: Kind,
    pub code: Digest,
    pub definition: Definition,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wheels: Vec<Wheel>,
    /// One for each of the definition's `requires_skills`, once the registry has locked them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<Locked>,
    /// An instruction skill's other files, by path. Its `code` is its SKILL.md.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Resource>,
    /// The folders among those that are skills of their own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nested: BTreeMap<String, SkillName>,
}

impl Version {
    /// One with no files but its code.
    pub fn new(kind: Kind, code: Digest, definition: Definition) -> Self {
        Self {
            kind,
            code,
            definition,
            wheels: Vec::new(),
            locks: Vec::new(),
            resources: Vec::new(),
            nested: BTreeMap::new(),
        }
    }

    /// For instructions, their files as `sha256sum` would list them, from a folder that has the skill's name.
    /// Signatures and lock files depend on this form, so it never changes.
    pub fn listing(&self) -> Option<String> {
        let others = self.resources.iter().map(|file| (file.path.as_str(), file.digest));
        let files: BTreeMap<_, _> = others.chain([(crate::SKILL_MD, self.code)]).collect();
        let lines = files.iter().map(|(path, digest)| format!("{}  {}/{path}\n", digest.hex(), self.definition.name));
        (self.kind == Kind::Instructions).then(|| lines.collect())
    }

    /// That of what the author wrote, which is the same in every home and every release.
    pub fn files_digest(&self) -> Digest {
        self.listing().map_or(self.code, |listing| Digest::of(listing.as_bytes()))
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&serde_json::to_vec(self).expect("a version has only string keys"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse_with(key: &str, value: Value) -> Result<Definition> {
        let mut definition = json!({"name": "a", "description": "d", "input_schema": {"type": "object"}});
        definition[key] = value;
        Definition::parse(&definition.to_string(), Kind::Component)
    }

    #[test]
    fn a_free_text_name_becomes_the_label() {
        let definition = parse_with("name", json!("Apply Discount")).unwrap();
        assert_eq!(definition.name.as_str(), "apply-discount");
        assert_eq!(definition.label.as_deref(), Some("Apply Discount"));
    }

    #[test]
    fn each_fault_is_named() {
        for (key, value, named) in [
            ("description", json!(" "), "`description` is empty"),
            ("description", json!("x".repeat(200_000)), "larger than"),
            ("version", json!("one"), "`one` is not a version"),
            ("input_schema", json!({"type": "string"}), "input_schema"),
            ("config_schema", json!({"type": "object", "required": 3}), "config_schema"),
            ("surprise", json!(true), "surprise"),
        ] {
            let error = parse_with(key, value).unwrap_err();
            assert_eq!(error.code, Code::InvalidSkill);
            assert!(error.message.contains(named), "{error}");
        }
    }

    #[test]
    fn the_digest_covers_code_and_definition() {
        let digest = |code: &[u8], description: &str| {
            let definition = parse_with("description", json!(description)).unwrap();
            Version::new(Kind::Component, Digest::of(code), definition).digest()
        };
        assert_eq!(digest(b"a", "d"), digest(b"a", "d"));
        assert_ne!(digest(b"a", "d"), digest(b"b", "d"));
        assert_ne!(digest(b"a", "d"), digest(b"a", "e"));
    }
}
