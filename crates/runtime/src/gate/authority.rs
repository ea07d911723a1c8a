//! What a run holds from moment to moment, how it is refused, and how its effects are audited.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use skillbox_capabilities::{Guard, Reach, blocking};
use skillbox_model::text::excerpt;
use skillbox_model::{AuditRecord, Code, Error, Event, Limit, Limits, Permission, Permissions, Result};
use skillbox_registry::{Asked, Request};

use super::{Gate, Passage};
use crate::catalogue::Catalogue;

/// A run's permissions, and the generation of the registry that they are from.
#[derive(Clone)]
pub(super) struct Known {
    generation: Option<u64>,
    permissions: Arc<Permissions>,
}

impl Gate {
    /// Follows the registry, so that a revocation holds from a run's next effect.
    /// `hint` is the store's generation hint, just read.
    pub(crate) async fn permissions_as_of(&self, hint: Option<u64>) -> Result<Arc<Permissions>> {
        if let Some(known) = self.permissions.lock().as_ref().filter(|known| hint.is_some() && known.generation == hint)
        {
            return Ok(known.permissions.clone());
        }
        Box::pin(self.read_permissions()).await
    }

    async fn read_permissions(&self) -> Result<Arc<Permissions>> {
        let run = &*self.run;
        let latest = if run.skill.id.is_none() || run.skill.generation == run.core.store.generation_hint() {
            Ok(run.skill.clone())
        } else {
            Catalogue::resolve(&run.core, &run.agent, &run.skill.lookup(), Instant::now()).await
        };
        let (now, generation) = match latest {
            Ok(skill) if skill.id == run.skill.id => {
                (skill.entry.permissions(run.skill.code.version, Some(&run.agent)), skill.generation)
            }
            Err(error) if error.code != Code::NotFound => return Err(error),
            _ => (Permissions::default(), None),
        };
        let mut known = self.permissions.lock();
        let permissions =
            Arc::new(known.as_ref().map_or_else(|| now.clone(), |earlier| now.within(&earlier.permissions)));
        *known = Some(Known { generation, permissions: permissions.clone() });
        Ok(permissions)
    }

    /// Records an effect durably, in one step with finding that the run still holds all that it did.
    async fn record_while_holding(&self, checked: &Permissions, record: AuditRecord) -> Result<()> {
        loop {
            self.permissions_as_of(self.run.core.store.generation_hint()).await?;
            let Some(known) = self.permissions.lock().clone().filter(|known| known.permissions.held == checked.held)
            else {
                return Err(Error::new(
                    Code::Denied,
                    "a permission was revoked while the call waited",
                    "Call the skill again.",
                ));
            };
            let (store, record) = (self.run.core.store.clone(), record.clone());
            if blocking(move || store.record_as_of(&record, known.generation)).await? {
                return Ok(());
            }
        }
    }

    /// Words the refusal, attaches it to the outcome and files a request.
    pub(crate) async fn refuse(&self, call: &str, needed: Permission) -> Error {
        let run = self.run.clone();
        let withheld = self
            .permissions
            .lock()
            .as_ref()
            .and_then(|known| known.permissions.withheld.iter().find(|given| given.covers(&needed)).cloned());
        let request = Request::after_refusal(&run.skill.entry, run.skill.code.version, &run.agent, needed.clone());
        let command = match request.asked {
            _ if run.skill.id.is_none() => "skillbox run FILE --grant".to_owned(),
            Asked::Allowance => format!("skillbox allow --agent {}", run.agent),
            _ => format!("skillbox grant {}", run.skill.entry.address()),
        };
        let name = &run.skill.name;
        let confirm = if withheld.is_some() && (needed.is_open_exit() || matches!(needed, Permission::Skill(_))) {
            " --confirm-combination"
        } else {
            ""
        };
        let mut error = Error::new(
            Code::Denied,
            match withheld {
                Some(open) => format!("`{open}` is withheld from `{name}`, because it can also read private data"),
                None => format!("`{name}` does not hold `{needed}`"),
            },
            format!("Ask the user. An admin can allow it with: {command} {}{confirm}", needed.quoted()),
        );

        // A guest may have put a secret into a host's name or a command.
        let unmasked = error.message.clone();
        let setup = match run.core.setup().await {
            Ok(setup) => setup,
            Err(failure) => return failure,
        };
        for text in [&mut error.message, &mut error.hint] {
            run.config.mask(text);
            setup.vault.mask(text);
        }
        let is_fit_to_show = error.message == unmasked && needed.can_be_written();
        let is_new = self.ledger.lock().note(call, &error, is_fit_to_show.then_some(&needed));
        if is_new && is_fit_to_show && run.skill.id.is_some() {
            return blocking(move || run.core.registry.file(&run.skill.entry, request)).await.err().unwrap_or(error);
        }
        error
    }
}

#[async_trait::async_trait]
impl Guard for Passage<'_> {
    fn limits(&self) -> &Limits {
        &self.gate.run.limits
    }

    async fn permissions(&self) -> Result<Arc<Permissions>> {
        self.gate.permissions_as_of(self.gate.run.core.store.generation_hint()).await
    }

    async fn before(&self, reach: Reach, mut what: String) -> Result<()> {
        let run = &self.gate.run;
        // What follows can mean waiting, and the caller checked its permission before.
        let checked = if reach == Reach::Changes { Some(self.permissions().await?) } else { None };
        if checked.is_some() {
            self.gate.pass_the_point_of_no_return().await?;
        }
        run.config.mask(&mut what);
        run.core.setup().await?.vault.mask(&mut what);
        let record = AuditRecord { detail: Some(for_the_record(&what)), ..run.record(Event::Effect) };
        match checked {
            Some(checked) => Box::pin(self.gate.record_while_holding(&checked, record)).await?,
            None => run.core.store.audit.append(&record)?,
        }
        self.has_acted.store(true, Ordering::Relaxed);
        Ok(())
    }

    fn spend(&self, quota: Limit) -> Result<()> {
        self.gate.ledger.lock().reserve(self.name, quota, self.limits())
    }
}

/// Text for the audit log. A URL in it, as in a `curl` command, keeps only its scheme and host.
pub(crate) fn for_the_record(text: &str) -> String {
    let origin_only = |word: &str| {
        let Some((scheme, rest)) = word.split_once("://") else { return word.to_owned() };
        let (authority, dropped) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        format!(
            "{scheme}://{}{}",
            authority.rsplit('@').next().unwrap_or_default(),
            if dropped.is_empty() { "" } else { "/…" }
        )
    };
    excerpt(text, 500).split(' ').map(origin_only).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_in_a_command_is_recorded_without_its_login_path_or_query() {
        assert_eq!(
            for_the_record("curl -s https://me:pw@hooks.example/T0/token?k=v /tmp/a"),
            "curl -s https://hooks.example/… /tmp/a"
        );
    }
}
