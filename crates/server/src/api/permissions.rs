//! Permissions, and what waits for an admin.

use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::{AgentName, Permission, Permissions, Result};
use skillbox_runtime::{Giving, PermissionRequest, Review, Role, SkillStatus, Written};

use super::{Caller, Operation, Route};

fn parsed<All: FromIterator<Permission>>(permissions: &[String]) -> Result<All> {
    permissions.iter().map(|text| text.parse()).collect()
}

/// Give permissions to a skill's active version, or to `NAME@VERSION`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub name: String,
    pub permissions: Vec<String>,
    /// Let private sources go together with `http:*` or `search`.
    #[serde(default)]
    pub confirm_combination: bool,
}

impl Operation for Grant {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/grant", Role::Admin);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let giving = Giving { permissions: parsed(&self.permissions)?, confirm_combination: self.confirm_combination };
        caller.as_admin(move |admin| admin.grant(&self.name, &giving)).await.map(Written::from)
    }
}

/// Take permissions from all of a skill's versions.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    pub name: String,
    /// An empty list takes all.
    pub permissions: Vec<String>,
}

impl Operation for Revoke {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/revoke", Role::Admin);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller
            .as_admin(move |admin| admin.revoke(&self.name, &parsed::<Vec<_>>(&self.permissions)?))
            .await
            .map(Written::from)
    }
}

/// Show what the skills that an agent writes may do.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetAllowance {
    pub agent: AgentName,
}

impl Operation for GetAllowance {
    const ROUTE: Route = Route::new(Method::GET, "/agents/{agent}/allowance", Role::Admin);
    type Output = Permissions;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.allowance(&self.agent)).await
    }
}

/// Add to an agent's allowance.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    pub agent: AgentName,
    pub permissions: Vec<String>,
    /// Let private sources go together with `http:*` or `search`.
    #[serde(default)]
    pub confirm_combination: bool,
}

impl Operation for Allow {
    const ROUTE: Route = Route::new(Method::POST, "/agents/{agent}/allow", Role::Admin);
    type Output = Permissions;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let giving = Giving { permissions: parsed(&self.permissions)?, confirm_combination: self.confirm_combination };
        caller
            .as_admin(move |admin| admin.allow(&self.agent, &giving).and_then(|()| admin.allowance(&self.agent)))
            .await
    }
}

/// Take from an agent's allowance.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Disallow {
    pub agent: AgentName,
    /// An empty list takes all.
    pub permissions: Vec<String>,
}

impl Operation for Disallow {
    const ROUTE: Route = Route::new(Method::POST, "/agents/{agent}/revoke", Role::Admin);
    type Output = Permissions;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let permissions: Vec<_> = parsed(&self.permissions)?;
        caller
            .as_admin(move |admin| {
                admin.disallow(&self.agent, &permissions).and_then(|()| admin.allowance(&self.agent))
            })
            .await
    }
}

/// List what waits for an admin, oldest first: permissions, candidates, authors' new skills and consents.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListRequests {}

impl Operation for ListRequests {
    const ROUTE: Route = Route::new(Method::GET, "/requests", Role::Admin);
    type Output = Vec<PermissionRequest>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(|admin| admin.requests()).await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Approved {
    pub request: PermissionRequest,
    pub status: SkillStatus,
}

/// Give what a request asks for. Nothing is run again by itself.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// The request's, or a candidate's digest.
    pub id: String,
    /// Let private sources go together with `http:*` or `search`.
    #[serde(default)]
    pub confirm_combination: bool,
}

impl Operation for Approve {
    const ROUTE: Route = Route::new(Method::POST, "/requests/{id}/approve", Role::Admin);
    type Output = Approved;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let (request, status) = caller.as_admin(move |admin| admin.approve(&self.id, self.confirm_combination)).await?;
        Ok(Approved { request, status })
    }
}

/// Turn a request down.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deny {
    pub id: String,
}

impl Operation for Deny {
    const ROUTE: Route = Route::new(Method::POST, "/requests/{id}/deny", Role::Admin);
    type Output = PermissionRequest;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.deny(&self.id)).await
    }
}

/// Compare a skill's candidate with its active version, or else show all of that.
///
/// It notes which version was read, so that an agent's later edit is not trusted in its place.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetReview {
    pub name: String,
}

impl Operation for GetReview {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/review", Role::Admin);
    type Output = Review;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.review(&self.name)).await
    }
}

/// Open an agent's own skill to all agents.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Publish {
    /// As `AGENT/NAME`.
    pub name: String,
    /// Do so only if this version is still the active one.
    pub digest: Option<String>,
    pub rename: Option<String>,
}

impl Operation for Publish {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/publish", Role::Admin);
    type Output = SkillStatus;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let rename = self.rename.as_deref().map(str::parse).transpose()?;
        caller.as_admin(move |admin| admin.publish(&self.name, rename, self.digest.as_deref())).await
    }
}
