//! Asking an agent's user for consent, after a call has failed with `approval_required`.

use skillbox_model::text::printable;
use skillbox_model::{Event, Result};
use skillbox_registry::Effect;

use crate::Session;

impl Session {
    /// What to ask the user. `id` is the error's `consent`, and `name` the skill that was called.
    pub async fn consent_question(&self, name: &str, id: &str) -> Result<String> {
        let (name, id, agent) = (name.to_owned(), id.to_owned(), self.agent.clone());
        self.with_registry(move |_, registry| {
            let (request, entry) = registry.waiting_consent(&name, &id)?;
            let (skill, subject) = (entry.skill.name, request.subject.unwrap_or_default());
            Ok(printable(&format!("The skill `{skill}` needs your approval. The agent `{agent}` wants to {subject}")))
        })
        .await
    }

    /// Acts on what the user said. It must come from the user, and never from the model. After a yes, the same call
    /// succeeds once. Fails with `not_found` if that question is no longer open.
    pub async fn answer_consent(&self, name: &str, id: &str, is_given: bool) -> Result<()> {
        let (name, id) = (name.to_owned(), id.to_owned());
        self.with_registry(move |core, registry| {
            let (_, entry) = registry.answer_consent(&name, &id, is_given)?;
            let (event, detail) =
                (if is_given { Event::Consent } else { Event::Deny }, format!("request {id}, by the agent's user"));
            core.audited(registry, event, Some(detail), (entry, Effect::Changed)).map(drop)
        })
        .await
    }
}
