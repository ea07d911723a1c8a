//! Where a database is, and how to reach it safely.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use skillbox_model::{Code, Error, Result};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Seal;

/// Its `Debug` shows neither field.
#[derive(Clone)]
pub struct DatabaseAddress {
    /// Like `postgres://USER:PASSWORD@HOST/DATABASE`.
    pub url: String,
    /// 32 bytes in hex, with which what is stored is encrypted.
    pub key: String,
}

impl std::fmt::Debug for DatabaseAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DatabaseAddress").finish_non_exhaustive()
    }
}

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl DatabaseAddress {
    pub(super) fn seal(&self) -> Result<Seal> {
        let key = hex::decode(self.key.trim()).ok().and_then(|bytes| Seal::new(&bytes));
        key.ok_or_else(|| {
            let hint =
                "For a new database, make one with `openssl rand -hex 32`. Give every node the same, and keep a copy.";
            Error::new(Code::InvalidConfig, "SKILLBOX_DATABASE_KEY is not set, or is not 64 hex digits", hint)
        })
    }

    /// The client knows neither `sslrootcert` nor the modes that verify, so those are read here. TLS always verifies.
    pub(super) fn connector(&self) -> Result<Connector> {
        let (place, query) = self.url.trim().split_once('?').unwrap_or((self.url.trim(), ""));
        if !place.starts_with("postgres://") && !place.starts_with("postgresql://") {
            return Err(invalid("it does not start with `postgres://`"));
        }
        let (ours, others): (Vec<_>, Vec<_>) =
            query.split('&').partition(|pair| pair.starts_with("sslmode=") || pair.starts_with("sslrootcert="));
        let value = |name: &str| {
            ours.iter()
                .flat_map(|pair| url::form_urlencoded::parse(pair.as_bytes()))
                .find(|(key, _)| key == name)
                .map(|(_, value)| value)
        };
        // What the parser says may quote a part of the password.
        let mut config: Config = format!("{place}?{}", others.join("&"))
            .parse()
            .map_err(|_| invalid("it cannot be read, or has an unknown parameter"))?;
        let authorities = value("sslrootcert");
        let uses_tls = match value("sslmode").as_deref() {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("allow" | "prefer") => authorities.is_some() || !is_on_this_machine(&config),
            Some(_) => return Err(invalid("its `sslmode` is not `disable`, `require` or `verify-full`")),
        };
        config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        config
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .keepalives_idle(Duration::from_secs(5))
            .keepalives_interval(Duration::from_secs(1));
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(Duration::from_secs(3)));
        config.application_name(config.get_application_name().unwrap_or("skillbox").to_owned());

        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::internal)?;
        let builder = match authorities.filter(|file| file != "system") {
            None if uses_tls => builder.with_platform_verifier().map_err(|cause| invalid(&cause.to_string()))?,
            None => builder.with_root_certificates(RootCertStore::empty()),
            Some(file) => builder.with_root_certificates(roots_in(&file)?),
        };
        Ok(Connector { config, tls: MakeRustlsConnect::new(builder.with_no_client_auth()) })
    }
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn roots_in(file: &str) -> Result<RootCertStore> {
    let unusable =
        |cause: &dyn std::fmt::Display| invalid(&format!("its `sslrootcert`, `{file}`, cannot be used: {cause}"));
    let found = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.map_err(|cause| unusable(&cause))?);
    if roots.is_empty() { Err(unusable(&"it holds no PEM certificate")) } else { Ok(roots) }
}

fn invalid(problem: &str) -> Error {
    let hint = "Write it like postgres://USER:PASSWORD@HOST/DATABASE, with an `@`, `/`, `?` or `%` in the password percent-encoded.";
    Error::new(Code::InvalidConfig, format!("SKILLBOX_DATABASE_URL: {problem}"), hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn off_this_machine_it_takes_tls_unless_that_is_turned_off_by_name() {
        let mode = |url: &str| {
            DatabaseAddress { url: format!("postgres://a:b@{url}"), key: String::new() }
                .connector()
                .unwrap()
                .config
                .get_ssl_mode()
        };
        for plain in
            ["localhost/d", "[::1]:5/d", "/d?host=/run/postgresql", "db.example/d?sslmode=disable&connect_timeout=1"]
        {
            assert_eq!(mode(plain), SslMode::Disable, "{plain}");
        }
        for verified in [
            "db.example/d",
            "db.example/d?sslmode=prefer",
            "localhost,db.example/d",
            "localhost/d?hostaddr=192.0.2.1",
            "localhost/d?sslmode=verify-full",
        ] {
            assert_eq!(mode(verified), SslMode::Require, "{verified}");
        }
    }
}
