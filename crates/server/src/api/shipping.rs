//! What an author needs: handing in skills, and keeping their own.

use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use skillbox_model::Result;
use skillbox_runtime::{AddOptions, Effect, Exported, Giving, OtherOrigin, Role, Selection, Upload, Written};

use super::{Caller, Operation, Route};

/// Add a skill of any kind, or a new version of one.
///
/// An author's new skill is that agent's alone until an admin approves it, and an author's version of a shared skill is
/// a candidate. The other arguments are for admins.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(clippy::struct_excessive_bools, reason = "these are flags")]
pub struct AddSkill {
    pub skill: Upload,
    /// Add it under this name.
    pub rename: Option<String>,
    /// It is the same skill as the one of its name that came from elsewhere.
    #[serde(default)]
    pub update: bool,
    /// Grant what it lists, and what the version that it replaces holds.
    #[serde(default)]
    pub grant: bool,
    #[serde(default)]
    pub confirm_combination: bool,
    /// Keep the active version.
    #[serde(default)]
    pub candidate: bool,
}

impl Operation for AddSkill {
    const ROUTE: Route = Route::new(Method::POST, "/skills", Role::Author).taking_a_skill();
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let Self { skill, rename, update, grant, confirm_combination, candidate } = self;
        caller.keep_to_admins(&[("renaming", rename.is_some()), ("granting", grant || confirm_combination)])?;
        if !caller.is_admin() {
            return caller.session(None)?.ship(skill).await;
        }
        let options = AddOptions {
            rename: rename.as_deref().map(str::parse).transpose()?,
            other_origin: if update { OtherOrigin::Update } else { OtherOrigin::Refuse },
            giving: Giving { confirm_combination, ..Giving::default() },
            is_held_back: candidate,
            ..AddOptions::default()
        };
        caller.admin()?.add_upload(skill, options, grant).await
    }
}

/// Get a skill's .py or .wasm file, or a .zip of its folder.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportSkill {
    pub name: String,
}

impl Operation for ExportSkill {
    const ROUTE: Route = Route::new(Method::GET, "/skills/{name}/export", Role::Author);
    type Output = Exported;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        if !caller.is_admin() {
            return Ok(Exported { file: caller.session(None)?.export(&self.name).await?.1, signature: None });
        }
        caller.as_admin(move |admin| admin.export(&self.name)).await
    }
}

/// Let agents call a disabled skill again. An author can do so only for their own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnableSkill {
    pub name: String,
}

impl Operation for EnableSkill {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/enable", Role::Author);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        switch(caller, self.name, true, false).await
    }
}

/// Stop agents from calling a skill. An author can do so only for their own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DisableSkill {
    pub name: String,
    /// For an admin: do it even if other skills need it.
    #[serde(default)]
    pub force: bool,
}

impl Operation for DisableSkill {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/disable", Role::Author);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        switch(caller, self.name, false, self.force).await
    }
}

async fn switch(caller: &Caller, name: String, enabled: bool, is_forced: bool) -> Result<Written> {
    caller.keep_to_admins(&[("forcing", is_forced)])?;
    if !caller.is_admin() {
        return caller.session(None)?.set_enabled(&name, enabled).await.map(Written::from);
    }
    caller
        .as_admin(move |admin| {
            Ok(admin.forcing(is_forced).set_enabled(Selection::Named(&name), enabled)?.remove(0).into())
        })
        .await
}

/// Remove a skill, which an admin can undo. An author can remove only their own.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSkill {
    pub name: String,
    /// For an admin: do it even if other skills need it.
    #[serde(default)]
    pub force: bool,
}

impl Operation for RemoveSkill {
    const ROUTE: Route = Route::new(Method::DELETE, "/skills/{name}", Role::Author);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.keep_to_admins(&[("forcing", self.force)])?;
        if !caller.is_admin() {
            return Ok((caller.session(None)?.delete(&self.name).await?, Effect::Changed).into());
        }
        caller
            .as_admin(move |admin| Ok(admin.forcing(self.force).remove(Selection::Named(&self.name))?.remove(0).into()))
            .await
    }
}

/// Bring back the skill last removed under this name.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UndoRemove {
    pub name: String,
}

impl Operation for UndoRemove {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/undo-remove", Role::Admin);
    type Output = Written;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.as_admin(move |admin| admin.undo_remove(&self.name)).await.map(Written::from)
    }
}
