//! Putting a question to the user, through the client, and asking for consent that way.
//!
//! Before revision 2026-07-28 the server sends a request and waits. From then on it returns the question, and the
//! client repeats its call with the answer. Neither is anything that a model's arguments can supply.

use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest, InputRequiredResult,
    InputResponses, ProtocolVersion,
};
use serde_json::json;
use skillbox_model::{Code, Error, Result};

use super::{Context, McpServer};

const FIELD: &str = "allow";
const CONSENT: &str = "consent:";
const YES: &str = "yes";
pub(super) const NO: &str = "no";

/// One request, with the answer that it brings to an earlier question, if any.
pub(super) struct Caller<'a> {
    pub(super) context: &'a Context,
    pub(super) state: Option<String>,
    pub(super) responses: Option<InputResponses>,
}

pub(super) enum Answered<T> {
    Now(T),
    /// The client is to ask its user, and call again.
    Later(Box<InputRequiredResult>),
}

impl<T> Answered<T> {
    pub(super) fn respond<U, R: From<U> + From<InputRequiredResult>>(self, result: impl FnOnce(T) -> U) -> R {
        match self {
            Self::Now(value) => result(value).into(),
            Self::Later(question) => (*question).into(),
        }
    }
}

impl Caller<'_> {
    /// A client that names no mode has forms.
    pub(super) fn shows_forms(&self) -> bool {
        let modes = self.context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
    }

    pub(super) fn answers_about_an_origin(&self) -> bool {
        self.state.as_ref().is_some_and(|state| !state.starts_with(CONSENT))
    }

    /// Offers `no` and these choices. `no` comes first, for clients that start on the first.
    pub(super) async fn ask(
        &self,
        message: String,
        title: &str,
        choices: &[&str],
        state: &str,
    ) -> Result<Answered<Option<String>>> {
        let field = json!({"type": "string", "title": title, "enum": ([&[NO], choices].concat())});
        let schema = json!({"type": "object", "properties": {FIELD: field}, "required": [FIELD]});
        let requested_schema = serde_json::from_value(schema).map_err(Error::internal)?;
        let (form, context) =
            (ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema }, self.context);
        if context.protocol_version().is_none_or(|version| version.as_str() < ProtocolVersion::V_2026_07_28.as_str()) {
            let answer = context.ct.run_until_cancelled(context.peer.create_elicitation(form)).await;
            return Ok(Answered::Now(answer.and_then(Result::ok).and_then(choice_in)));
        }
        let requests = [(FIELD.to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)))];
        Ok(Answered::Later(Box::new(InputRequiredResult::new(Some(requests.into()), Some(state.to_owned())))))
    }

    /// What the user chose, in a call that has been repeated.
    pub(super) fn choice(&self) -> Option<String> {
        choice_in(
            serde_json::from_value(self.responses.as_ref().filter(|_| self.shows_forms())?.get(FIELD)?.clone()).ok()?,
        )
    }
}

/// Some clients decline, or accept an empty form, without showing it. So only a filled field is the user's word.
fn choice_in(answer: ElicitResult) -> Option<String> {
    Some(answer.content.filter(|_| answer.action == ElicitationAction::Accept)?[FIELD].as_str()?.to_owned())
}

impl McpServer {
    /// Makes an attempt on the skill `name`. If it needs consent and the client can ask, that is done.
    pub(super) async fn with_consent<T, F: Future<Output = Result<T>>>(
        &self,
        caller: &Caller<'_>,
        name: &str,
        attempt: impl Fn() -> F,
    ) -> Result<Answered<T>> {
        let mut answer =
            caller.state.as_ref().and_then(|state| Some((state.strip_prefix(CONSENT)?.to_owned(), caller.choice())));
        loop {
            // Boxed, so that a call which needs no consent does not carry room for these.
            let may_ask = match answer.take() {
                Some((id, choice)) => Box::pin(self.act_on_consent(name, &id, choice.as_deref())).await?,
                None => true,
            };
            let id = match attempt().await {
                Err(Error { consent: Some(id), .. }) if may_ask && caller.shows_forms() => id,
                result => return result.map(Answered::Now),
            };
            match Box::pin(self.ask_consent(caller, name, &id)).await? {
                Answered::Now(choice) => answer = Some((id.into(), choice)),
                Answered::Later(question) => return Ok(Answered::Later(question)),
            }
        }
    }

    async fn ask_consent(&self, caller: &Caller<'_>, name: &str, id: &str) -> Result<Answered<Option<String>>> {
        caller
            .ask(
                self.session.consent_question(name, id).await?,
                "Approve it, this once?",
                &[YES],
                &format!("{CONSENT}{id}"),
            )
            .await
    }

    /// Returns whether the user may be asked again. A yes to a question that is no longer open counts for nothing.
    async fn act_on_consent(&self, name: &str, id: &str, choice: Option<&str>) -> Result<bool> {
        let Some(choice @ (YES | NO)) = choice else { return Ok(false) };
        match self.session.answer_consent(name, id, choice == YES).await {
            Err(error) if error.code != Code::NotFound => Err(error),
            _ if choice == NO => {
                Err(Error::new(Code::Denied, "the user did not approve", "Do not try again unless the user asks."))
            }
            _ => Ok(true),
        }
    }
}
