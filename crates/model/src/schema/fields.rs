//! A schema's top-level fields, for telling people and models what to give.

use std::fmt;

use serde_json::Value;

pub struct Field<'a> {
    pub name: &'a str,
    pub description: Option<&'a str>,
    pub kind: Option<&'a str>,
    pub is_required: bool,
}

pub fn fields(schema: &Value) -> impl Iterator<Item = Field<'_>> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, field)| Field {
        name,
        description: field["description"].as_str(),
        kind: field["type"].as_str().or_else(|| field["type"][0].as_str()),
        is_required: schema["required"].as_array().is_some_and(|names| names.iter().any(|required| required == name)),
    })
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let need = if self.is_required { "required" } else { "optional" };
        match self.kind {
            Some(kind) => write!(f, "`{}` ({kind}, {need})", self.name),
            None => write!(f, "`{}` ({need})", self.name),
        }
    }
}
