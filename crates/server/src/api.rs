//! The REST API. Each operation is one type, from which come its route, its part of the OpenAPI description and the
//! client's call. The command line performs the same types, here or on a server.

mod client;
mod editing;
mod markdown;
mod openapi;
mod permissions;
mod runs;
mod schedules;
mod settings;
mod shipping;
mod tokens;
mod using;
mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hyper::Method;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use skillbox_model::{AgentName, Code, Error, Result};
use skillbox_runtime::{Admin, CancellationToken, Role, Runtime, Session, Token};

pub use client::Client;
pub use editing::*;
pub use permissions::*;
pub use runs::*;
pub use schedules::*;
pub use settings::*;
pub use shipping::*;
pub use tokens::*;
pub use using::*;
pub(crate) use wire::Arguments;

pub(crate) const PREFIX: &str = "/api/v1";

/// Its fields are its arguments: those in the path, and the rest in the query or else in a JSON body.
pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const ROUTE: Route;
    type Output: Serialize + DeserializeOwned + JsonSchema;

    fn perform(self, caller: &Caller) -> impl Future<Output = Result<Self::Output>> + Send;
}

pub struct Route {
    pub(crate) method: Method,
    pub(crate) path: &'static str,
    /// The least that its caller must have.
    pub(crate) role: Role,
    pub(crate) takes_a_skill: bool,
}

impl Route {
    const fn new(method: Method, path: &'static str, role: Role) -> Self {
        Self { method, path, role, takes_a_skill: false }
    }

    /// Its body may be as large as a skill's files.
    const fn taking_a_skill(mut self) -> Self {
        self.takes_a_skill = true;
        self
    }

    fn has_body(&self) -> bool {
        !matches!(self.method, Method::GET | Method::DELETE)
    }

    fn has_in_path(&self, field: &str) -> bool {
        self.path.contains(&format!("{{{field}}}"))
    }
}

/// Who performs an operation.
pub struct Caller {
    runtime: Runtime,
    /// There is none for a user of this machine, who is an admin.
    token: Option<Arc<Token>>,
    /// Ends the runs that it starts.
    pub cancel: Option<CancellationToken>,
}

impl Caller {
    pub fn local(runtime: Runtime) -> Self {
        Self { runtime, token: None, cancel: None }
    }

    pub(crate) fn holding(runtime: Runtime, token: Arc<Token>) -> Self {
        Self { runtime, token: Some(token), cancel: None }
    }

    fn is_admin(&self) -> bool {
        self.token.as_ref().is_none_or(|token| token.role == Role::Admin)
    }

    pub fn admin(&self) -> Result<Admin> {
        let Some(token) = &self.token else { return Ok(self.runtime.admin()) };
        check_role(token, Role::Admin, "this")?;
        let id = token.parent.as_ref().unwrap_or(&token.id);
        Ok(self.runtime.admin().named(&format!("{} (token {id})", token.agent)))
    }

    /// Does blocking work.
    async fn as_admin<T: Send + 'static>(&self, work: impl FnOnce(Admin) -> Result<T> + Send + 'static) -> Result<T> {
        let admin = self.admin()?;
        tokio::task::spawn_blocking(move || work(admin)).await.map_err(Error::internal)?
    }

    /// Fails if an argument is given that only an admin may give.
    fn keep_to_admins(&self, arguments: &[(&str, bool)]) -> Result<()> {
        let given = arguments.iter().find(|(_, is_given)| *is_given);
        self.token.as_ref().zip(given).map_or(Ok(()), |(token, (what, _))| check_role(token, Role::Admin, what))
    }

    /// As the token's agent. Only an admin may name another.
    fn session(&self, agent: Option<AgentName>) -> Result<Session> {
        let own = self.token.as_ref().map(|token| token.agent.clone()).unwrap_or_default();
        self.keep_to_admins(&[("acting as another agent", agent.as_ref().is_some_and(|agent| *agent != own))])?;
        Ok(match &self.token {
            Some(token) if token.role < Role::Admin => self.runtime.session(own).with_role(token.role),
            _ => self.runtime.admin().session(agent.unwrap_or(own)),
        })
    }

    /// An admin who names `AGENT/NAME` acts as that agent, since no other sees the skill.
    fn session_for(&self, skill: &str, agent: Option<AgentName>) -> Result<Session> {
        let owner = skill.split_once('/').filter(|_| self.is_admin()).and_then(|(owner, _)| owner.parse().ok());
        self.session(owner.or(agent))
    }
}

pub(crate) fn check_role(token: &Token, needed: Role, what: &str) -> Result<()> {
    if token.role >= needed {
        return Ok(());
    }
    let message = format!("{what} needs the role `{needed}`, and this token has `{}`", token.role);
    Err(Error::new(Code::Denied, message, "Ask an admin. `skillbox token create --role` sets a token's role."))
}

/// An operation with its type erased.
pub(crate) struct Endpoint {
    pub(crate) route: Route,
    pub(crate) answer: for<'a> fn(&'a Caller, Arguments<'a>) -> BoxFuture<'a, Result<Vec<u8>>>,
    describe: fn(&mut SchemaGenerator) -> (String, Schema, Schema),
}

impl Endpoint {
    fn of<O: Operation>() -> Self {
        Self {
            route: O::ROUTE,
            answer: |caller, arguments| {
                Box::pin(async move {
                    let output = arguments.read::<O>()?.perform(caller).await?;
                    serde_json::to_vec(&output).map_err(Error::internal)
                })
            },
            describe: |schemas| {
                (O::schema_name().into(), O::json_schema(schemas), schemas.subschema_for::<O::Output>())
            },
        }
    }

    pub(crate) fn is_sign_in(&self) -> bool {
        (&self.route.method, self.route.path) == (&SignIn::ROUTE.method, SignIn::ROUTE.path)
    }
}

pub(crate) fn endpoints() -> Vec<Endpoint> {
    macro_rules! all {
        ($($operation:ty),* $(,)?) => { vec![$(Endpoint::of::<$operation>()),*] };
    }
    all![
        ListSkills,
        GetSkill,
        Invoke,
        RunScript,
        ReadResource,
        GetPrompt,
        ListSlashCommands,
        RunSlashCommand,
        AddHistory,
        GetConsent,
        AnswerConsent,
        AddSkill,
        ExportSkill,
        EnableSkill,
        DisableSkill,
        RemoveSkill,
        UndoRemove,
        CreateSkill,
        GetSource,
        EditSkill,
        GetFile,
        ListVersions,
        GetDiff,
        Rollback,
        ListDependents,
        markdown::PreviewMarkdown,
        Configure,
        SetFields,
        SetScope,
        Grant,
        Revoke,
        GetAllowance,
        Allow,
        Disallow,
        ListRequests,
        Approve,
        Deny,
        GetReview,
        Publish,
        SearchAudit,
        GetActivity,
        ListSchedules,
        CreateSchedule,
        UpdateSchedule,
        RemoveSchedule,
        ListChannels,
        GetToken,
        ListTokens,
        CreateToken,
        CreateLink,
        RevokeToken,
        SignIn,
        SignOut,
        ListAgents,
        openapi::GetOpenApi,
    ]
}
