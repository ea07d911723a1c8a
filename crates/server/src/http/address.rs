//! Where a server listens, and which names and pages may address it.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hyper::HeaderMap;
use hyper::header::{HOST, ORIGIN};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Result};
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use url::{Host, Url};

const BACKLOG: u32 = 4096;

pub struct Listening {
    pub address: SocketAddr,
    /// PEM files: the certificate chain, and its key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Something before the server does TLS.
    pub is_behind_proxy: bool,
    /// What callers use, if not `address`.
    pub url: Option<Url>,
}

impl Listening {
    pub(super) fn bind(&self) -> Result<(TcpListener, Option<TlsAcceptor>, Url)> {
        self.check()?;
        let tls = self.tls.as_ref().map(|(chain, key)| acceptor(chain, key)).transpose()?;
        let listen = || {
            let socket = if self.address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true).and_then(|()| socket.bind(self.address))?;
            socket.listen(BACKLOG).and_then(|listener| Ok((listener.local_addr()?, listener)))
        };
        let (bound, listener) = listen().map_err(|cause| {
            let message = format!("cannot listen on {}: {cause}", self.address);
            Error::new(Code::Unavailable, message, "Choose another address with `--listen`.")
        })?;
        let own = format!("{}://{bound}", if tls.is_some() { "https" } else { "http" });
        let base = self.url.as_ref().map_or(own.as_str(), |url| url[..url::Position::AfterPath].trim_end_matches('/'));
        Ok((listener, tls, format!("{base}/").parse().map_err(Error::internal)?))
    }

    fn check(&self) -> Result<()> {
        let is_open = !self.address.ip().to_canonical().is_loopback();
        if is_open && self.tls.is_none() && !self.is_behind_proxy {
            let message = format!("on {}, tokens would cross the network unencrypted", self.address);
            let hint = "Give `--tls-cert` and `--tls-key`, or `--behind-proxy` if a proxy before the server does TLS.";
            return Err(Error::new(Code::InvalidConfig, message, hint));
        }
        if (is_open || self.is_behind_proxy) && self.url.is_none() {
            let hint = "Give the address that callers use, such as `--url https://skills.example.com`.";
            return Err(Error::new(Code::InvalidConfig, "the server does not know its own name", hint));
        }
        self.url.as_ref().map_or(Ok(()), check_private)
    }
}

/// Fails unless what is sent there is encrypted or stays on the machine.
pub(crate) fn check_private(url: &Url) -> Result<()> {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let problem = match url.scheme() {
        _ if !url.username().is_empty() || url.password().is_some() => "a server's address takes no user or password",
        "https" => return Ok(()),
        "http" if is_loopback => return Ok(()),
        "http" => "over http, tokens would cross the network unencrypted",
        _ => "that is not a server's address",
    };
    Err(Error::new(Code::InvalidConfig, problem, "Write it like https://skills.example.com or http://localhost:7800."))
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let unusable = |path: &Path, cause: &dyn std::fmt::Display| {
        let hint = "`--tls-cert` is a PEM certificate chain, and `--tls-key` its unencrypted PEM key.";
        Error::new(Code::InvalidConfig, cause.to_string(), hint).about(path.display())
    };
    let certificates =
        CertificateDer::pem_file_iter(chain).and_then(Iterator::collect).map_err(|cause| unusable(chain, &cause))?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(|cause| unusable(key, &cause))?;
    let config = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(certificates, key));
    Ok(Arc::new(config.map_err(|cause| unusable(chain, &cause))?).into())
}

/// Refuses another site's page, and a name that its owner has pointed at this server. An address has no such owner.
pub(super) fn check_sender(headers: &HeaderMap, own: &Url) -> Result<()> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let written = text(HOST).unwrap_or_default();
    let host = written.parse::<hyper::http::uri::Authority>().ok().and_then(|host| Host::parse(host.host()).ok());
    let is_own = host.is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost" || own.host_str() == Some(&name),
        _ => true,
    });
    if !is_own {
        let hint = "Start it with that name in `--url`, and have any proxy pass the Host header on.";
        return Err(Error::new(Code::Denied, format!("this server is not `{}`", excerpt(written, 100)), hint));
    }
    let is_same = |origin: &str| {
        origin == &own[..url::Position::BeforePath] || origin.split_once("://") == Some((own.scheme(), written))
    };
    if text(ORIGIN).is_some_and(|origin| !is_same(origin)) {
        let hint = format!("The console is at {own}. Programs send no Origin header.");
        return Err(Error::new(Code::Denied, "another site's page cannot use this server", hint));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_names_and_pages_may_address_a_server() {
        let own = "https://skills.example.com/".parse().unwrap();
        let allows = |host: &str, origin: Option<&str>| {
            let headers = [(HOST, host)].into_iter().chain(origin.map(|origin| (ORIGIN, origin)));
            check_sender(&headers.map(|(name, text)| (name, text.parse().unwrap())).collect(), &own).is_ok()
        };
        for host in ["Skills.Example.com", "skills.example.com:443", "localhost:1", "[::1]:7800", "192.0.2.1"] {
            assert!(allows(host, None) && allows(host, Some("https://skills.example.com")), "{host}");
        }
        for host in ["", "evil.example", "skills.example.com.evil.example", "localhost.evil.example:80"] {
            assert!(!allows(host, None), "{host}");
        }
        for origin in ["null", "http://skills.example.com", "https://skills.example.com:444", "https://evil.example"] {
            assert!(!allows("skills.example.com", Some(origin)), "{origin}");
        }
    }

    #[test]
    fn off_loopback_it_needs_tls_or_a_proxy_and_a_name() {
        let problem = |address: &str, is_behind_proxy, url: Option<&str>| {
            let (address, url) = (address.parse().unwrap(), url.map(|url| url.parse().unwrap()));
            Listening { address, tls: None, is_behind_proxy, url }.check().err().map(|error| error.message)
        };
        assert_eq!(problem("[::1]:1", false, None), None);
        assert_eq!(problem("0.0.0.0:1", true, Some("https://example.com")), None);
        assert!(problem("0.0.0.0:1", false, Some("https://example.com")).unwrap().contains("unencrypted"));
        assert!(problem("[::]:1", true, Some("http://example.com")).unwrap().contains("unencrypted"));
        assert!(problem("0.0.0.0:1", true, None).unwrap().contains("own name"));
    }
}
