//! An admin's editor, and a skill's past.

use std::collections::{BTreeMap, BTreeSet};

use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{Base64, Digest, PostedFile, Result};
use skillbox_runtime::{Dependent, Draft, Editable, HistoryEntry, Role, Written};

use super::{Caller, Operation, Route, Text};

fn draft(source: String, files: BTreeMap<String, Option<Base64>>) -> Draft {
    Draft { source, files: files.into_iter().map(|(path, bytes)| (path, bytes.map(|bytes| bytes.0))).collect() }
}

/// Create a shared skill from its source. It never replaces one, and is granted nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateSkill {
    /// A SKILL.md if it starts with `---`, and else Python.
    pub source: String,
    /// An instruction skill's other files, by path.
    #[serde(default)]
    pub files: BTreeMap<String, Option<Base64>>,
}

impl Operation for CreateSkill {
    const ROUTE: Route = Route::new(Method::POST, "/sources", Role::Admin).taking_a_skill();
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.admin()?.create(draft(self.source, self.files)).await
    }
}

/// Get the source of a skill or of `NAME@VERSION`, and the list of its files.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSource {
    pub name: String,
}

impl Operation for GetSource {
    const ROUTE: Route = Route::new(Method::GET, "/skills/{name}/source", Role::Admin);
    type Output = Editable;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.open(&self.name)).await
    }
}

/// Make a new version from source. It is a candidate if it would lack a permission.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditSkill {
    pub name: String,
    /// A SKILL.md if it starts with `---`, and else Python.
    pub source: String,
    /// Files to set, or with null to delete. The rest are kept.
    #[serde(default)]
    pub files: BTreeMap<String, Option<Base64>>,
    /// The version that was edited. If another has become active since, this fails with `conflict`.
    pub base: Digest,
}

impl Operation for EditSkill {
    const ROUTE: Route = Route::new(Method::PUT, "/skills/{name}/source", Role::Admin).taking_a_skill();
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.admin()?.edit(&self.name, draft(self.source, self.files), self.base).await
    }
}

/// Read one of an instruction skill's files, whatever its state and scope.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetFile {
    pub name: String,
    pub path: String,
}

impl Operation for GetFile {
    const ROUTE: Route = Route::new(Method::GET, "/skills/{name}/file", Role::Admin);
    type Output = PostedFile;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.read_file(&self.name, &self.path)).await
    }
}

/// List which version became active when, newest first.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListVersions {
    pub name: String,
}

impl Operation for ListVersions {
    const ROUTE: Route = Route::new(Method::GET, "/skills/{name}/versions", Role::Admin);
    type Output = Vec<HistoryEntry>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.versions(&self.name)).await
    }
}

/// Get a unified diff of two versions, over all their files.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetDiff {
    pub name: String,
    pub from: Option<String>,
    /// Without it, the active version.
    pub to: Option<String>,
}

impl Operation for GetDiff {
    const ROUTE: Route = Route::new(Method::GET, "/skills/{name}/diff", Role::Admin);
    type Output = Text;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let versions: Vec<_> = self.from.into_iter().chain(self.to).collect();
        Ok(Text { text: caller.as_admin(move |admin| admin.diff(&self.name, &versions)).await? })
    }
}

/// Make an earlier version active again.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    pub name: String,
    /// Without it, the one before.
    pub version: Option<String>,
}

impl Operation for Rollback {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/rollback", Role::Admin);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.rollback(&self.name, self.version.as_deref())).await.map(Written::from)
    }
}

/// List the skills that call this one.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListDependents {
    pub name: String,
}

impl Operation for ListDependents {
    const ROUTE: Route = Route::new(Method::GET, "/skills/{name}/dependents", Role::Admin);
    type Output = BTreeSet<Dependent>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.dependents(&self.name)).await
    }
}
