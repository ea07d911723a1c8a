//! The one exit from this process to HTTP servers.
//!
//! A URL's *name* is checked against the run's permissions before every hop. Its *address* is
//! checked as the connection is made, so a name cannot be pointed somewhere else in between.

mod address;
mod download;
mod fetch;
pub mod oci;
mod tls;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Deserialize;
use skillbox_model::{Code, Error, Permission, Permissions, Result};
use url::{Host, Url};

use address::{Class, classify, is_metadata_name};
pub use download::Downloads;
pub use fetch::{Fetch, Fetched};
pub(crate) use fetch::{parse_url, read_body};
pub(crate) use tls::{Handshake, Trust};

use crate::Fault;

/// The `[http]` table of `skillbox.toml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSettings {
    /// PEM files of authorities to trust beside the system's.
    pub ca_certificates: Vec<PathBuf>,
    /// A proxy for public addresses. None is ever taken from the environment.
    pub proxy: Option<Url>,
}

pub type Lookup = Pin<Box<dyn Future<Output = std::io::Result<Vec<IpAddr>>> + Send>>;
/// Finds a name's addresses.
pub type Resolver = Arc<dyn Fn(String) -> Lookup + Send + Sync>;

/// Which addresses a connection may go to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Zone {
    Public,
    /// Any that is not forbidden: an admin has named this origin.
    Intranet,
}

pub struct Network {
    proxy: Option<Url>,
    resolver: Resolver,
    tls: tls::Roots,
    /// A reused connection skips the resolver, so zones never share a pool. Nor do kinds of trust.
    clients: [[OnceLock<Result<reqwest::Client>>; 2]; 2],
}

impl Network {
    pub fn new(settings: &HttpSettings) -> Result<Self> {
        let system = |name: String| -> Lookup {
            Box::pin(async move { Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect()) })
        };
        Self::with_resolver(settings, Arc::new(system))
    }

    pub fn with_resolver(settings: &HttpSettings, resolver: Resolver) -> Result<Self> {
        let tls = tls::Roots::new(&settings.ca_certificates)?;
        Ok(Self { proxy: settings.proxy.clone(), resolver, tls, clients: Default::default() })
    }

    /// Sends one request, and follows no redirect.
    pub(crate) async fn send(
        &self,
        request: reqwest::Request,
        zone: Zone,
        trust: Trust,
    ) -> Result<reqwest::Response, Fault> {
        let url = request.url().clone();
        // An address in the URL never reaches the resolver, and behind a proxy no name does.
        if self.is_proxied(zone) || !matches!(url.host(), Some(Host::Domain(_))) {
            self.addresses(&url, zone).await?;
        }
        let client = self.clients[zone as usize][trust as usize].get_or_init(|| self.client(zone, trust));
        client.clone()?.execute(request).await.map_err(|cause| explain(&url, &cause))
    }

    /// To a service that the admin named. It may be a private one, and otherwise goes through the proxy.
    pub(crate) async fn send_to_service(&self, request: reqwest::Request) -> Result<reqwest::Response, Fault> {
        let is_public = self.proxy.is_some() && self.addresses(request.url(), Zone::Public).await.is_ok();
        self.send(request, if is_public { Zone::Public } else { Zone::Intranet }, Trust::Verified).await
    }

    pub(crate) fn is_proxied(&self, zone: Zone) -> bool {
        zone == Zone::Public && self.proxy.is_some()
    }

    /// The addresses of a URL's host that lie in the zone.
    pub(crate) async fn addresses(&self, url: &Url, zone: Zone) -> Result<Vec<SocketAddr>, Fault> {
        let found = match url.host() {
            Some(Host::Ipv4(address)) => within(zone, vec![address.into()]).map_err(Into::into),
            Some(Host::Ipv6(address)) => within(zone, vec![address.into()]).map_err(Into::into),
            _ => resolve(self.resolver.clone(), url.host_str().unwrap_or_default().to_owned(), zone).await,
        };
        let port = url.port_or_known_default().unwrap_or_default();
        Ok(found.map_err(|cause| explain(url, &*cause))?.into_iter().map(|address| (address, port).into()).collect())
    }

    fn client(&self, zone: Zone, trust: Trust) -> Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(30))
            .user_agent(concat!("skillbox/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(self.tls.config(trust, None)?);
        // Behind a proxy, the only name that is looked up here is the proxy's own.
        let (builder, zone) = match self.proxy.clone().filter(|_| self.is_proxied(zone)) {
            Some(proxy) => (builder.proxy(reqwest::Proxy::all(proxy).map_err(Error::internal)?), Zone::Intranet),
            None => (builder, zone),
        };
        builder.dns_resolver(ZoneResolver(self.resolver.clone(), zone)).build().map_err(Error::internal)
    }
}

/// The zone in which these permissions open a URL, as far as its name can tell.
pub(crate) fn zone_for(url: &Url, held: &Permissions) -> Result<Zone, Fault> {
    let name = host_name(url);
    let class = match url.host() {
        Some(Host::Ipv4(address)) => classify(address.into()),
        Some(Host::Ipv6(address)) => classify(address.into()),
        _ if is_metadata_name(&name) => Class::Forbidden,
        _ if name == "localhost" || name.ends_with(".localhost") => Class::Private,
        _ => Class::Public,
    };
    let public = Permission::Http(name);
    match class {
        Class::Public | Class::Private if held.covers(&intranet(url)) => Ok(Zone::Intranet),
        Class::Public if held.covers(&public) => Ok(Zone::Public),
        Class::Public => Err(Fault::Needs(public)),
        Class::Private | Class::Forbidden => Err(explain(url, &OutsideZone(class))),
    }
}

fn host_name(url: &Url) -> String {
    url.host_str().unwrap_or_default().trim_end_matches('.').to_owned()
}

fn intranet(url: &Url) -> Permission {
    Permission::Intranet { host: host_name(url), port: url.port_or_known_default() }
}

/// Names only the origin: the rest of a URL may hold a token.
pub(crate) fn explain(url: &Url, failure: &(dyn std::error::Error + 'static)) -> Fault {
    let origin = url.origin().ascii_serialization();
    let root = std::iter::successors(Some(failure), |cause| cause.source()).last().unwrap_or(failure);
    match root.downcast_ref() {
        Some(OutsideZone(Class::Private)) => Fault::Needs(intranet(url)),
        Some(_) => {
            let message = format!("{origin} is a cloud metadata service, or another address that no skill may reach");
            Error::new(Code::Denied, message, "No permission opens it.").into()
        }
        None => {
            let cause = if root.is::<reqwest::Error>() { "the request failed".to_owned() } else { root.to_string() };
            let is_cut_short =
                root.downcast_ref::<std::io::Error>().is_some_and(|io| io.kind() == std::io::ErrorKind::UnexpectedEof)
                    || cause.contains("before message length");
            let cause = if is_cut_short { format!("the answer was cut short: {cause}") } else { cause };
            let hint = if cause.contains("UnknownIssuer") {
                "For a private authority or a self-signed certificate, an admin can add it to `ca_certificates` under [http] in skillbox.toml."
            } else {
                "Check the address, or try again later."
            };
            Error::new(Code::Unreachable, format!("{origin}: {cause}"), hint).into()
        }
    }
}

type AnyError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
struct OutsideZone(Class);

impl std::fmt::Display for OutsideZone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the address is {:?}", self.0)
    }
}

impl std::error::Error for OutsideZone {}

/// Leaves out the addresses that are not in the zone, and fails if those were all.
fn within(zone: Zone, mut addresses: Vec<IpAddr>) -> Result<Vec<IpAddr>, OutsideZone> {
    let furthest = if zone == Zone::Public { Class::Public } else { Class::Private };
    match addresses.iter().copied().map(classify).min() {
        Some(nearest) if nearest > furthest => Err(OutsideZone(nearest)),
        _ => {
            addresses.retain(|address| classify(*address) <= furthest);
            Ok(addresses)
        }
    }
}

async fn resolve(resolver: Resolver, name: String, zone: Zone) -> Result<Vec<IpAddr>, AnyError> {
    Ok(within(zone, resolver(name).await?)?)
}

struct ZoneResolver(Resolver, Zone);

impl reqwest::dns::Resolve for ZoneResolver {
    fn resolve(&self, name: reqwest::dns::Name) -> reqwest::dns::Resolving {
        let found = resolve(self.0.clone(), name.as_str().to_owned(), self.1);
        Box::pin(async move { Ok(Box::new(found.await?.into_iter().map(|address| SocketAddr::new(address, 0))) as _) })
    }
}

#[cfg(test)]
mod tests;
