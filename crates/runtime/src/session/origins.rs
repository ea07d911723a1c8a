//! The one permission that an agent's user can give without the command line: a public origin, for the agent's own skills.

use skillbox_model::{AgentName, AuditRecord, Event, Outcome, Permission, Result};
use skillbox_registry::{Asked, Effect, Giving, Request};

use crate::Session;

/// Only [`Session::question_after`] makes one, so only what a run was really refused can be allowed.
#[derive(Debug, Clone)]
pub struct OriginQuestion {
    request: Request,
    agent: AgentName,
    host: String,
    private_sources: Vec<Permission>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OriginAnswer {
    ThisOrigin,
    AnyPublicOrigin,
    No,
}

impl OriginQuestion {
    pub fn host(&self) -> &str {
        &self.host
    }

    /// What the run was refused.
    pub fn permission(&self) -> Permission {
        Permission::Http(self.host.clone())
    }

    /// An open exit beside private data takes an admin's confirmation.
    pub fn offers_any_origin(&self) -> bool {
        self.private_sources.is_empty()
    }

    pub fn text(&self) -> String {
        let Self { request, agent, host, private_sources } = self;
        let name = request.skill.rsplit('/').next().unwrap_or_default();
        let asking = format!(
            "The skill `{name}`, which the agent `{agent}` wrote, wants to reach {host}. A yes holds for all the skills that this agent writes."
        );
        if private_sources.is_empty() {
            return asking;
        }
        let sources = private_sources.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        format!("{asking} They can read private data ({sources}), and could send it there.")
    }
}

impl Session {
    /// What to ask the user after this outcome of the skill `name`, if anything.
    pub async fn question_after(&self, name: &str, outcome: &Outcome) -> Result<Option<OriginQuestion>> {
        let refused = outcome.denials.iter().filter_map(|denial| denial.permission.as_ref());
        let hosts: Vec<_> = refused
            .filter_map(|one| if let Permission::Http(host) = one { Some(host.clone()) } else { None })
            .collect();
        if hosts.is_empty() {
            return Ok(None);
        }
        let (name, agent) = (name.to_owned(), self.agent.clone());
        self.with_registry(move |_, registry| {
            let (entry, _) = registry.get(&name)?;
            let permissions = entry.permissions(entry.skill.active, Some(&agent));
            for host in hosts {
                let needed = Permission::Http(host.clone());
                let is_open = permissions.covers(&needed);
                let request = Request::after_refusal(&entry, entry.skill.active, &agent, needed);
                if request.asked == Asked::Allowance && !is_open && !registry.is_denied(&entry, &request)? {
                    let private_sources = permissions.held.into_iter().filter(Permission::is_private_source).collect();
                    return Ok(Some(OriginQuestion { request, agent, host, private_sources }));
                }
            }
            Ok(None)
        })
        .await
    }

    /// Acts on what the user said. It must come from the user, and never from the model. Nothing is run again.
    pub async fn answer(&self, question: OriginQuestion, answer: OriginAnswer) -> Result<()> {
        self.with_registry(move |core, registry| {
            let permission = match answer {
                OriginAnswer::AnyPublicOrigin if question.offers_any_origin() => Permission::HttpAnywhere,
                _ => question.permission(),
            };
            let detail = Some(format!("{}: {}, by the agent's user", question.agent, permission.quoted()));
            let (event, effect) = if answer == OriginAnswer::No {
                // The request may have lapsed since, or been one too many to file.
                (Event::Deny, core.registry.deny(&question.request.id).map_or(Effect::Unchanged, |_| Effect::Changed))
            } else {
                let giving = Giving { permissions: [permission].into(), confirm_combination: false };
                (Event::Allow, registry.allow(&question.agent, &giving)?)
            };
            core.record(registry, AuditRecord { detail, ..AuditRecord::now(event) }, effect)
        })
        .await
    }
}
