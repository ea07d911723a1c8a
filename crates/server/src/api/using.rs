//! What an agent's host needs: finding skills and using them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hyper::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use skillbox_model::{AgentName, Base64, Outcome, PostedFile, Result};
use skillbox_runtime::{
    Invoker, Message, PROMPT_CHARS, Request, Role, Script, Session, SkillStatus, SkillSummary, Slash,
};

use super::{Caller, Operation, Route};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Text {
    pub text: String,
}

impl Caller {
    /// A shared skill's log is its admins' business.
    async fn fit_to_show(&self, session: &Session, name: &str, mut outcome: Outcome) -> Outcome {
        if !(outcome.log.is_empty() || self.is_admin() || session.owns(name).await) {
            outcome.log.clear();
        }
        outcome
    }
}

/// List or search the skills that an agent sees, disabled ones too.
///
/// An admin who gives neither argument gets all, with each agent's own as `AGENT/NAME`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSkills {
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
    /// A few words. The best matches come first.
    pub query: Option<String>,
}

impl Operation for ListSkills {
    const ROUTE: Route = Route::new(Method::GET, "/skills", Role::Invoke);
    type Output = Vec<Arc<SkillSummary>>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        if caller.is_admin() && self.agent.is_none() && self.query.is_none() {
            return caller.as_admin(|admin| Ok(admin.list()?.into_iter().map(Arc::new).collect())).await;
        }
        caller.session(self.agent)?.list(&self.query.unwrap_or_default(), Invoker::Program).await?.read_all().await
    }
}

/// Show a skill's definition, versions, permissions, config and statistics.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSkill {
    pub name: String,
    /// For an admin: leave out the statistics, the dependents and the signer, which take longer.
    #[serde(default)]
    pub brief: bool,
}

impl Operation for GetSkill {
    const ROUTE: Route = Route::new(Method::GET, "/skills/{name}", Role::Invoke);
    type Output = SkillStatus;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        if !caller.is_admin() {
            return caller.session(None)?.status(&self.name).await;
        }
        caller
            .as_admin(move |admin| if self.brief { admin.describe(&self.name) } else { admin.status(&self.name) })
            .await
    }
}

/// Use a skill.
///
/// The status is 200 even if the call fails or is refused: see `ok` and `error`. Closing the connection cancels the run.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invoke {
    pub name: String,
    /// An object that fits the skill's `input_schema`.
    pub input: Option<Arc<Value>>,
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
    #[serde(default)]
    pub by: Invoker,
    /// For an admin: in place of the skill's time limit.
    pub timeout_ms: Option<u64>,
    /// For an admin: where to post the skill's messages and files.
    pub channel: Option<String>,
}

impl Operation for Invoke {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/invoke", Role::Invoke);
    type Output = Outcome;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let Self { name, input, agent, by, timeout_ms, channel } = self;
        caller.keep_to_admins(&[("a timeout", timeout_ms.is_some()), ("a channel", channel.is_some())])?;
        let (session, input) =
            (caller.session_for(&name, agent)?, input.unwrap_or_else(|| Arc::new(Map::new().into())));
        let request = Request {
            input,
            by,
            timeout: timeout_ms.map(Duration::from_millis),
            cancel: caller.cancel.clone(),
            channel,
        };
        Ok(caller.fit_to_show(&session, &name, session.invoke(&name, request).await).await)
    }
}

/// Run one of an instruction skill's Python scripts.
///
/// The output is JSON with `exit_code`, `stdout` and `stderr`, and the files are those that it wrote.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunScript {
    pub name: String,
    /// Its path in the skill.
    pub script: String,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub stdin: String,
    /// For its working directory.
    #[serde(default)]
    pub files: BTreeMap<String, Base64>,
    /// Return stdout whole and as bytes, as the last file.
    #[serde(default)]
    pub stdout_as_file: bool,
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
}

impl Operation for RunScript {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/scripts", Role::Invoke);
    type Output = Outcome;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let Self { name, script: path, args, stdin, files, stdout_as_file, agent } = self;
        let files = files.into_iter().map(|(name, bytes)| (name, bytes.0)).collect();
        let (session, script) =
            (caller.session_for(&name, agent)?, Script { path, args, stdin, files, stdout_as_file });
        let request = Request { cancel: caller.cancel.clone(), ..Request::new(Arc::default()) };
        Ok(caller.fit_to_show(&session, &name, session.run_script(&name, script.into(), request).await).await)
    }
}

/// Read one of an instruction skill's files.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadResource {
    /// As invoking the skill lists it.
    pub uri: String,
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
    #[serde(default)]
    pub by: Invoker,
}

impl Operation for ReadResource {
    const ROUTE: Route = Route::new(Method::GET, "/resource", Role::Invoke);
    type Output = PostedFile;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.session(self.agent)?.read(&self.uri, self.by).await
    }
}

/// Get the block that lists an agent's skills in a system prompt.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetPrompt {
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
    pub max_chars: Option<usize>,
}

impl Operation for GetPrompt {
    const ROUTE: Route = Route::new(Method::GET, "/prompt", Role::Invoke);
    type Output = Text;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        Ok(Text { text: caller.session(self.agent)?.prompt_block(self.max_chars.unwrap_or(PROMPT_CHARS)).await? })
    }
}

/// List the names for a popover after `/`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSlashCommands {
    /// What has been typed after the slash.
    #[serde(default)]
    pub prefix: String,
    /// The host's own commands, with commas between. They come first.
    #[serde(default)]
    pub built_in: String,
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
}

impl Operation for ListSlashCommands {
    const ROUTE: Route = Route::new(Method::GET, "/slash", Role::Invoke);
    type Output = Vec<String>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let built_in: Vec<_> = self.built_in.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        caller.session(self.agent)?.slash_commands(&self.prefix, &built_in).await
    }
}

/// Run what a user typed, such as `/name trailing text`.
///
/// The answer is null unless it names a skill that the user can invoke.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunSlashCommand {
    pub text: String,
    /// The host's own commands, which are left to it.
    #[serde(default)]
    pub built_in: Vec<String>,
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
}

impl Operation for RunSlashCommand {
    const ROUTE: Route = Route::new(Method::POST, "/slash", Role::Invoke);
    type Output = Option<Slash>;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        let (session, built_in) =
            (caller.session(self.agent)?, self.built_in.iter().map(String::as_str).collect::<Vec<_>>());
        let Some(slash) = session.slash(&self.text, &built_in).await? else { return Ok(None) };
        Ok(Some(Slash { outcome: caller.fit_to_show(&session, &slash.skill, slash.outcome).await, ..slash }))
    }
}

/// Add messages, all or none, to the history that an agent's skills can search.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddHistory {
    pub messages: Vec<Message>,
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
}

impl Operation for AddHistory {
    const ROUTE: Route = Route::new(Method::POST, "/history", Role::Invoke);
    type Output = ();

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.session(self.agent)?.add_history(self.messages).await
    }
}

/// Get the question to put to the user, after a call has failed with `approval_required`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetConsent {
    pub name: String,
    /// The error's `consent`.
    pub id: String,
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
}

impl Operation for GetConsent {
    const ROUTE: Route = Route::new(Method::GET, "/skills/{name}/consents/{id}", Role::Invoke);
    type Output = Text;

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        Ok(Text { text: caller.session_for(&self.name, self.agent)?.consent_question(&self.name, &self.id).await? })
    }
}

/// Pass on what the user answered. After a yes, the same call succeeds once.
///
/// Never let a model make this request.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerConsent {
    pub name: String,
    pub id: String,
    pub approved: bool,
    /// The agent to act as. Only an admin may name another than the token's.
    pub agent: Option<AgentName>,
}

impl Operation for AnswerConsent {
    const ROUTE: Route = Route::new(Method::POST, "/skills/{name}/consents/{id}", Role::Invoke);
    type Output = ();

    async fn perform(self, caller: &Caller) -> Result<Self::Output> {
        caller.session_for(&self.name, self.agent)?.answer_consent(&self.name, &self.id, self.approved).await
    }
}
