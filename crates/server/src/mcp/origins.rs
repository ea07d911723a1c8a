//! Asking the user about a public origin that an agent's own skill was refused.
//!
//! The run is over by then. A call that is repeated with the answer runs nothing: it takes up what the first left here.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use parking_lot::Mutex;
use rmcp::model::{CallToolResponse, ContentBlock};
use skillbox_model::{Error, Outcome, Result};
use skillbox_runtime::{OriginAnswer, OriginQuestion};

use super::asking::{Answered, Caller, NO};
use super::{McpServer, content};

/// Each holds a whole outcome, and a client need never come back.
const MAX_OPEN: usize = 16;
const THIS_ORIGIN: &str = "this origin";
const ANY_ORIGIN: &str = "any public origin";

#[derive(Default)]
pub(super) struct Questions(Mutex<VecDeque<(String, OriginQuestion, Outcome)>>);

impl McpServer {
    pub(super) async fn ask_after_refusal(
        &self,
        name: &str,
        outcome: Outcome,
        caller: &Caller<'_>,
    ) -> Result<CallToolResponse> {
        let Some(stdio) = self.stdio.as_ref().filter(|_| caller.shows_forms()) else {
            return Ok(content::from_outcome(outcome).into());
        };
        // The run has happened, so its outcome is returned whatever goes wrong with the question.
        let Ok(Some(question)) = self.session.question_after(name, &outcome).await else {
            return Ok(content::from_outcome(outcome).into());
        };
        let choices: &[_] = if question.offers_any_origin() { &[THIS_ORIGIN, ANY_ORIGIN] } else { &[THIS_ORIGIN] };
        let state = format!("{:016x}", RandomState::new().hash_one(name));
        match caller.ask(question.text(), &format!("Allow {}?", question.host()), choices, &state).await? {
            Answered::Now(choice) => Ok(self.act_on(choice.as_deref(), question, outcome).await),
            Answered::Later(asked) => {
                let mut open = stdio.questions.0.lock();
                open.truncate(MAX_OPEN - 1);
                open.push_front((state, question, outcome));
                Ok((*asked).into())
            }
        }
    }

    pub(super) async fn take_origin_answer(&self, caller: &Caller<'_>) -> Result<CallToolResponse> {
        let found = self.stdio.as_ref().and_then(|stdio| {
            let mut open = stdio.questions.0.lock();
            open.iter()
                .position(|(state, ..)| Some(state) == caller.state.as_ref())
                .and_then(|index| open.remove(index))
        });
        let (_, question, outcome) = found.ok_or_else(|| {
            Error::invalid_input(
                "this answers a question that is no longer open, and nothing was run",
                "Call the skill again.",
            )
        })?;
        Ok(self.act_on(caller.choice().as_deref(), question, outcome).await)
    }

    async fn act_on(&self, choice: Option<&str>, question: OriginQuestion, mut outcome: Outcome) -> CallToolResponse {
        let (host, asked) = (question.host(), question.permission());
        let (answer, mut told) = match choice {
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
        if let Err(error) = self.session.answer(question, answer).await {
            told = error.to_string();
        }
        // The hints still say to ask the user.
        for denial in outcome.denials.iter_mut().filter(|denial| denial.permission.as_ref() == Some(&asked)) {
            if let Some(error) = outcome.result.as_mut().err().filter(|error| error.hint == denial.hint) {
                error.hint.clone_from(&told);
            }
            denial.hint = String::from("The user was asked.");
        }
        let mut result = content::from_outcome(outcome);
        result.content.push(ContentBlock::text(told));
        result.into()
    }
}
