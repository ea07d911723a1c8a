//! Putting a question to the user, through the client.
//!
//! Before revision 2026-07-28 the server sends a request and waits. From then on it returns the question, and the
//! client repeats its call with the answer. That second call runs nothing: it takes up what the first left here.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    CallToolResponse, ContentBlock, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult, InputResponses, ProtocolVersion,
};
use rmcp::service::RequestContext;
use serde_json::json;
use skillbox_model::{Error, Outcome, Result};
use skillbox_runtime::{OriginAnswer, OriginQuestion};

use super::{McpServer, content};

/// Each holds a whole outcome, and a client need never come back.
const MAX_OPEN: usize = 16;
const FIELD: &str = "allow";
const ANY_ORIGIN: &str = "any public origin";
const THIS_ORIGIN: &str = "this origin";
const NO: &str = "no";

#[derive(Default)]
pub(super) struct Questions(Mutex<VecDeque<(String, OriginQuestion, Outcome)>>);

impl McpServer {
    pub(super) async fn ask_after_refusal(
        &self,
        name: &str,
        outcome: Outcome,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse> {
        // The run has happened, so its outcome is returned whatever goes wrong with the question.
        let question =
            if shows_forms(context) { self.session.question_after(name, &outcome).await.ok().flatten() } else { None };
        let Some(question) = question else { return Ok(content::from_outcome(outcome).into()) };
        let form = form(&question)?;
        if context.protocol_version().is_none_or(|version| version.as_str() < ProtocolVersion::V_2026_07_28.as_str()) {
            let answer = context.ct.run_until_cancelled(context.peer.create_elicitation(form)).await;
            return Ok(self.act_on(answer.and_then(Result::ok), question, outcome).await);
        }
        let state = format!("{:016x}", RandomState::new().hash_one(name));
        let mut open = self.questions.0.lock();
        open.truncate(MAX_OPEN - 1);
        open.push_front((state.clone(), question, outcome));
        let requests = [(FIELD.to_owned(), InputRequest::Elicitation(ElicitRequest::new(form)))];
        Ok(InputRequiredResult::new(Some(requests.into()), Some(state)).into())
    }

    pub(super) async fn take_answer(
        &self,
        state: &str,
        responses: Option<&InputResponses>,
    ) -> Result<CallToolResponse> {
        let found = {
            let mut open = self.questions.0.lock();
            open.iter().position(|(other, ..)| other == state).and_then(|index| open.remove(index))
        };
        let (_, question, outcome) = found.ok_or_else(|| {
            Error::invalid_input(
                "this answers a question that is no longer open, and nothing was run",
                "Call the skill again.",
            )
        })?;
        let answer = responses.and_then(|all| serde_json::from_value(all.get(FIELD)?.clone()).ok());
        Ok(self.act_on(answer, question, outcome).await)
    }

    /// Some clients decline, or accept an empty form, without showing it. So only a filled field is the user's word.
    async fn act_on(
        &self,
        answer: Option<ElicitResult>,
        question: OriginQuestion,
        mut outcome: Outcome,
    ) -> CallToolResponse {
        let filled =
            answer.filter(|answer| answer.action == ElicitationAction::Accept).and_then(|answer| answer.content);
        let host = question.host().to_owned();
        let (answer, told) = match filled.as_ref().and_then(|content| content[FIELD].as_str()) {
            Some(THIS_ORIGIN) => {
                (OriginAnswer::ThisOrigin, format!("The user has now allowed {host}. Call the skill again."))
            }
            Some(ANY_ORIGIN) if question.offers_any_origin() => (
                OriginAnswer::AnyPublicOrigin,
                "The user has now allowed any public origin. Call the skill again.".to_owned(),
            ),
            Some(NO) => (OriginAnswer::No, format!("The user does not allow {host}. Do not try again.")),
            _ => return content::from_outcome(outcome).into(),
        };
        let asked = question.permission();
        let told = self.session.answer(question, answer).await.map_or_else(
            |error| error.to_string(),
            |()| {
                for denial in outcome.denials.iter_mut().filter(|denial| denial.permission.as_ref() == Some(&asked)) {
                    if let Some(error) = outcome.result.as_mut().err().filter(|error| error.hint == denial.hint) {
                        error.hint.clone_from(&told);
                    }
                    denial.hint = String::from("The user was asked.");
                }
                told.clone()
            },
        );
        let mut result = content::from_outcome(outcome);
        result.content.push(ContentBlock::text(told));
        result.into()
    }
}

/// A client that names no mode has forms.
fn shows_forms(context: &RequestContext<RoleServer>) -> bool {
    let modes = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// `no` comes first, for clients that start on the first choice.
fn form(question: &OriginQuestion) -> Result<ElicitRequestParams> {
    let choices: Vec<_> =
        [NO, THIS_ORIGIN].into_iter().chain(question.offers_any_origin().then_some(ANY_ORIGIN)).collect();
    let field = json!({"type": "string", "title": format!("Allow {}?", question.host()), "enum": choices});
    let schema = json!({"type": "object", "properties": {FIELD: field}, "required": [FIELD]});
    let requested_schema = serde_json::from_value(schema).map_err(Error::internal)?;
    Ok(ElicitRequestParams::FormElicitationParams { meta: None, message: question.text(), requested_schema })
}
