//! Setting up hosts, channels and secrets. What is secret can be written here, but not read back.

use std::collections::BTreeMap;

use serde::Serialize;
use skillbox_model::text::excerpt;
use skillbox_model::{ChannelKind, Code, Error, Event, Result, Services, SshHost};

use super::permissions::noting;
use crate::Admin;

/// The services, with nothing secret in them.
#[derive(Debug, Clone, Serialize)]
pub struct ServiceReport {
    pub hosts: BTreeMap<String, SshHost>,
    pub channels: BTreeMap<String, ChannelReport>,
    /// The origins that each is bound to.
    pub secrets: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct ChannelReport {
    pub kind: ChannelKind,
    pub origin: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServiceKind {
    Host,
    Channel,
    Secret,
}

impl Admin {
    pub fn services(&self) -> Result<ServiceReport> {
        let (Services { hosts, channels, secrets }, _) = self.registry.services()?;
        let channels = channels
            .into_iter()
            .map(|(id, one)| (id, ChannelReport { kind: one.kind, origin: one.url.origin().ascii_serialization() }));
        Ok(ServiceReport {
            hosts,
            channels: channels.collect(),
            secrets: secrets.into_iter().map(|(name, one)| (name, one.origins)).collect(),
        })
    }

    pub fn set_host(&self, alias: &str, host: SshHost) -> Result<()> {
        self.change_service(format!("set host {alias} to {}", host.destination), |services| {
            services.set_host(alias, host)
        })
    }

    pub fn set_channel(&self, id: &str, kind: ChannelKind, url: &str) -> Result<()> {
        self.change_service(format!("set channel {id}"), |services| services.set_channel(id, kind, url))
    }

    pub fn set_secret(&self, name: &str, value: String, origins: &[String]) -> Result<()> {
        self.change_service(format!("set secret {name} for {}", origins.join(" ")), |services| {
            services.set_secret(name, value, origins)
        })
    }

    pub fn remove_service(&self, kind: ServiceKind, name: &str) -> Result<()> {
        let noun = format!("{kind:?}").to_lowercase();
        self.change_service(format!("remove {noun} {name}"), |services| {
            let removed = match kind {
                ServiceKind::Host => services.hosts.remove(name).map(drop),
                ServiceKind::Channel => services.channels.remove(name).map(drop),
                ServiceKind::Secret => services.secrets.remove(name).map(drop),
            };
            let hint = format!("`skillbox {noun} list` shows which there are.");
            removed
                .ok_or_else(|| Error::new(Code::NotFound, format!("there is no {noun} `{}`", excerpt(name, 70)), hint))
        })
    }

    /// Connects to a host as a skill's command would, and returns the user that commands run as.
    pub async fn test_host(&self, alias: &str) -> Result<String> {
        self.core.world.shells.test(&self.core.setup().await?.services, alias).await
    }

    fn change_service(&self, detail: String, change: impl FnOnce(&mut Services) -> Result<()>) -> Result<()> {
        let effect = self.registry.change_services(change)?;
        self.core.record(&self.registry, noting(Event::Service, detail), effect)
    }
}
