//! Which servers' certificates are believed.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use skillbox_model::{Code, Error, Result};
use tokio::net::TcpStream;

use super::Network;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trust {
    Verified,
    Anyone,
}

/// The certificate that a server showed, and what is wrong with it, if anything.
#[derive(Debug, Clone)]
pub(crate) struct Handshake {
    pub(crate) certificate: CertificateDer<'static>,
    pub(crate) fault: Option<rustls::Error>,
}

#[derive(Debug, Clone)]
pub(super) struct Roots {
    provider: Arc<CryptoProvider>,
    extra: Vec<CertificateDer<'static>>,
    /// Reading the system's authorities takes longer than most runs, so it waits for a certificate.
    verifier: Arc<OnceLock<Result<rustls_platform_verifier::Verifier, rustls::Error>>>,
}

impl Roots {
    pub(super) fn new(extra_files: &[PathBuf]) -> Result<Self> {
        let mut extra = Vec::new();
        for path in extra_files {
            let found = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let problem = match found {
                Ok(found) if !found.is_empty() => {
                    extra.extend(found);
                    continue;
                }
                Ok(_) => "it holds no certificate".to_owned(),
                Err(cause) => cause.to_string(),
            };
            return Err(Error::new(
                Code::InvalidConfig,
                problem,
                "`ca_certificates` in skillbox.toml lists PEM files.",
            )
            .about(path.display()));
        }
        Ok(Self { provider: Arc::new(rustls::crypto::aws_lc_rs::default_provider()), extra, verifier: Arc::default() })
    }

    pub(super) fn config(&self, trust: Trust, seen: Option<Arc<OnceLock<Handshake>>>) -> Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions();
        let judge = Arc::new(Judge { roots: self.clone(), trust, seen });
        let mut config =
            builder.map_err(Error::internal)?.dangerous().with_custom_certificate_verifier(judge).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

impl Network {
    /// Shakes hands only to see the certificate. Nothing else is sent.
    pub(crate) async fn inspect(&self, stream: TcpStream, host: &str) -> Option<Handshake> {
        let seen = Arc::<OnceLock<Handshake>>::default();
        let config = self.tls.config(Trust::Anyone, Some(seen.clone())).ok()?;
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok()?;
        let _ = tokio_rustls::TlsConnector::from(Arc::new(config)).connect(name, stream).await;
        seen.get().cloned()
    }
}

/// Leaves the verdict to the platform's verifier, and can note it or overrule it.
#[derive(Debug)]
struct Judge {
    roots: Roots,
    trust: Trust,
    seen: Option<Arc<OnceLock<Handshake>>>,
}

impl ServerCertVerifier for Judge {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Roots { provider, extra, verifier } = &self.roots;
        let verifier = verifier
            .get_or_init(|| rustls_platform_verifier::Verifier::new_with_extra_roots(extra.clone(), provider.clone()));
        let verdict = verifier
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|verifier| verifier.verify_server_cert(certificate, chain, name, ocsp, now));
        // `openssl req -x509` makes certificates that are their own authority. The verifier turns
        // those away, after checking their dates, even when that very one is trusted.
        let verdict = match verdict {
            Err(fault) if format!("{fault:?}").contains("CaUsedAsEndEntity") => {
                if extra.contains(certificate) {
                    verify_server_name(&certificate.try_into()?, name).map(|()| ServerCertVerified::assertion())
                } else {
                    Err(CertificateError::UnknownIssuer.into())
                }
            }
            other => other,
        };
        if let Some(seen) = &self.seen {
            let _ = seen.set(Handshake {
                certificate: certificate.clone().into_owned(),
                fault: verdict.as_ref().err().cloned(),
            });
        }
        if self.trust == Trust::Anyone { Ok(ServerCertVerified::assertion()) } else { verdict }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.roots.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.roots.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.roots.provider.signature_verification_algorithms.supported_schemes()
    }
}
