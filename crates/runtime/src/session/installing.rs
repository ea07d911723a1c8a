//! An agent installing a skill from a URL. It is the agent's alone, but not its own work, so no allowance covers it.

use skillbox_bundle::{Bundle, Location, Source, find_in_download};
use skillbox_capabilities::{Fault, blocking};
use skillbox_model::{AuditRecord, Code, Digest, Error, Event, Kind, Permissions, Result};

use crate::loading::Packages;
use crate::{Session, Written};

const MAX_BYTES: u64 = 64 << 20;

impl Session {
    /// The download needs the agent's allowance, as a request by one of its skills would. None of a Python skill's
    /// code runs unless it passes the static checks. It never replaces a skill.
    pub async fn install(&self, url: &str) -> Result<Written> {
        self.check_may_author()?;
        let (mut bundle, digest) = self.download(url).await?;
        self.core.vet_signature(&mut bundle)?;
        if bundle.kind == Kind::Python {
            self.core.vet_python(&bundle.code).await?;
        }
        let registry = self.core.registry.for_agent(&self.agent);
        let checked = self.core.load(bundle, &registry, Packages::AsBefore(None)).await?;
        self.with_registry(move |core, registry| {
            let _kept = core.store_files([&checked])?;
            let change = registry.install(&checked.entry.version, &checked.bundle.origin, checked.bundle.signature)?;
            let detail = format!("installed from {}, {digest}", checked.bundle.origin);
            let (status, effect) = core.audited(registry, Event::Add, Some(detail), change)?;
            Ok(Written { status, effect, warnings: checked.warnings })
        })
        .await
    }

    /// With the digest of the file.
    async fn download(&self, url: &str) -> Result<(Bundle, Digest)> {
        let Location::Download(url) = Location::parse(url.as_ref())? else {
            let hint = "Give the http(s) URL of a .py, .wasm, SKILL.md or .zip file. An admin can add a repository with `skillbox add`.";
            return Err(Error::invalid_input("that is not the URL of a file", hint));
        };
        let (agent, origin) = (self.agent.clone(), url.origin().ascii_serialization());
        let held = self
            .with_registry(move |core, registry| {
                let held = Permissions::of([&registry.allowance(&agent)?]);
                let detail = Some(format!("install_skill from {origin}"));
                core.store.audit.append(&AuditRecord {
                    agent: Some(agent),
                    detail,
                    ..AuditRecord::now(Event::Effect)
                })?;
                Ok(held)
            })
            .await?;
        let confirm = if held.withheld.is_empty() { "" } else { ", if need be with --confirm-combination" };
        let downloads = self.core.downloads().await?;
        let fetch = |url, max_bytes| {
            let held = held.clone();
            async move { downloads.download(&url, held, max_bytes).await }
        };
        let download = self.core.download(url, MAX_BYTES, fetch).await.map_err(|fault| match fault {
            Fault::Failed(error) => error,
            Fault::Needs(needed) => Error::new(
                Code::Denied,
                format!("this agent does not hold `{needed}`"),
                format!(
                    "Ask the user. An admin can allow it with: skillbox allow --agent {} {}{confirm}",
                    self.agent,
                    needed.quoted()
                ),
            ),
        })?;
        blocking(move || {
            let digest = Digest::of(&download.bytes);
            let sources = find_in_download(download)?;
            if !Source::are_one(&sources) {
                let message = format!("it holds {} skills", sources.len());
                return Err(Error::invalid_input(
                    message,
                    "Ask the user. An admin can add them all with `skillbox add`.",
                ));
            }
            Ok((sources[0].read()?, digest))
        })
        .await
    }
}
