//! What an admin sets for all of a skill's versions.

use std::collections::{BTreeMap, BTreeSet};

use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillbox_model::{AgentName, Result};
use skillbox_runtime::{ConfigChange, FieldChange, Role, Selection, Written};

use super::{Caller, Operation, Route};

/// Change a skill's config, all or nothing. Settings that are not named stay as they are.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Configure {
    pub name: String,
    #[serde(default)]
    pub values: Map<String, Value>,
    /// Each is taken as it is where the schema allows a string, and as JSON elsewhere.
    #[serde(default)]
    pub texts: BTreeMap<String, String>,
    /// These go back to their defaults.
    #[serde(default)]
    pub unset: Vec<String>,
}

impl Operation for Configure {
    const ROUTE: Route = Route::new(Method::PATCH, "/skills/{name}/config", Role::Admin);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let values = self.values.into_iter().map(|(key, value)| ConfigChange::Put { key, value });
        let texts = self.texts.into_iter().map(|(key, text)| ConfigChange::Set { key, text });
        let changes: Vec<_> =
            values.chain(texts).chain(self.unset.into_iter().map(|key| ConfigChange::Unset { key })).collect();
        caller.as_admin(move |admin| admin.configure(&self.name, &changes)).await.map(Written::from)
    }
}

/// Change a skill's `label`, `sequence`, `use_when` or `approval`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetFields {
    pub name: String,
    /// An empty value goes back to what the skill itself says.
    pub fields: BTreeMap<String, String>,
}

impl Operation for SetFields {
    const ROUTE: Route = Route::new(Method::PATCH, "/skills/{name}", Role::Admin);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let changes =
            self.fields.iter().map(|(key, value)| FieldChange::parse(key, value)).collect::<Result<Vec<_>>>()?;
        caller.as_admin(move |admin| admin.set_fields(&self.name, &changes)).await.map(Written::from)
    }
}

/// Choose the only agents that see a skill.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetScope {
    pub name: String,
    /// With none, all do.
    pub agents: BTreeSet<AgentName>,
}

impl Operation for SetScope {
    const ROUTE: Route = Route::new(Method::PUT, "/skills/{name}/scope", Role::Admin);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller
            .as_admin(move |admin| Ok(admin.set_scope(Selection::Named(&self.name), &self.agents)?.remove(0).into()))
            .await
    }
}
