//! `http_probe`: a request with its timings and the server's certificate.

use std::fmt::Write as _;
use std::time::{Duration, Instant};

use skillbox_model::{Code, Error, HttpRequest, Limit, Probe};
use tokio::net::TcpStream;
use url::Url;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::{body_text, cut};
use crate::network::{Fetch, Fetched, Handshake, Network, parse_url, zone_for};
use crate::{Fault, Guard, Reach, Vault};

const BODY_CHARS: usize = 8000;

type Facts = Vec<(&'static str, String)>;

/// A server that cannot be reached is a finding, with `status_code: 0` and an `error`.
pub async fn probe(network: &Network, guard: &dyn Guard, vault: &Vault, probe: Probe) -> Result<String, Fault> {
    let Probe {
        url,
        method,
        headers,
        body,
        timeout_seconds,
        follow_redirects,
        verify_ssl,
        retries,
        retry_delay_seconds,
    } = probe;
    let (target, timeout) = (parse_url(&url)?, Duration::from_secs_f64(timeout_seconds));
    let mut connection = Facts::new();
    if let Ok(inspected) = tokio::time::timeout(timeout, inspect(network, guard, &target, &mut connection)).await {
        inspected?;
    }

    let fetch = Fetch::from(HttpRequest {
        method,
        url,
        headers,
        body: body.into(),
        timeout_ms: timeout.as_millis().try_into().ok(),
        keeps_redirect: !follow_redirects,
        trusts_anyone: !verify_ssl,
    });
    let mut tries_left = retries;
    let (result, took) = loop {
        let began = Instant::now();
        let result = match network.fetch(guard, vault, fetch.clone()).await {
            Err(Fault::Failed(error)) if error.code == Code::Unreachable => Err(error),
            other => Ok(other?),
        };
        let may_pass =
            result.as_ref().map_or(true, |fetched| matches!(fetched.response.status, 408 | 429 | 500 | 502..=504));
        if !may_pass || tries_left == 0 {
            break (result, began.elapsed());
        }
        tries_left -= 1;
        guard.spend(Limit::HttpRequests)?;
        tokio::time::sleep(Duration::from_secs_f64(retry_delay_seconds)).await;
    };
    Ok(report(result, took, connection))
}

/// Looks at the first server on a connection of its own, since a pooled one has no set-up to time.
/// Whatever fails here fails again in the request, which reports it.
async fn inspect(network: &Network, guard: &dyn Guard, url: &Url, facts: &mut Facts) -> Result<(), Fault> {
    let zone = zone_for(url, &*guard.permissions().await?)?;
    if network.is_proxied(zone) {
        return Ok(());
    }
    guard.before(Reach::Looks, format!("connect {}", url.origin().ascii_serialization())).await?;
    let began = Instant::now();
    let Ok(addresses) = network.addresses(url, zone).await else { return Ok(()) };
    facts.push(("time_dns", seconds(began.elapsed())));
    let Ok(stream) = TcpStream::connect(&addresses[..]).await else { return Ok(()) };
    facts.push(("time_connect", seconds(began.elapsed())));
    if url.scheme() != "https" {
        facts.push(("time_tls", seconds(Duration::ZERO)));
    } else if let Some(handshake) = network.inspect(stream, url.host_str().unwrap_or_default()).await {
        facts.push(("time_tls", seconds(began.elapsed())));
        describe_certificate(&handshake, facts);
    }
    Ok(())
}

fn describe_certificate(handshake: &Handshake, facts: &mut Facts) {
    facts.push(("tls_verified", handshake.fault.is_none().to_string()));
    facts.extend(handshake.fault.as_ref().map(|fault| ("tls_error", fault.to_string())));
    let Ok(certificate) = Certificate::from_der(&handshake.certificate) else { return };
    let signed = certificate.tbs_certificate();
    let [from, until] = [signed.validity().not_before, signed.validity().not_after].map(|time| time.to_date_time());
    let expiry = i64::try_from(until.unix_duration().as_secs()).unwrap_or(i64::MAX);
    facts.extend([
        ("cert_subject", signed.subject().to_string()),
        ("cert_issuer", signed.issuer().to_string()),
        ("cert_not_before", from.to_string()),
        ("cert_not_after", until.to_string()),
        ("cert_days_left", (expiry - jiff::Timestamp::now().as_second()).div_euclid(86_400).to_string()),
    ]);
}

fn report(result: Result<Fetched, Error>, took: Duration, connection: Facts) -> String {
    let mut text = String::new();
    let mut facts = match result {
        Err(error) => vec![("status_code", "0".to_owned()), ("error", error.message)],
        Ok(Fetched { response, redirects, remote, first_byte }) => {
            let _ = writeln!(text, "HTTP {}", response.status);
            text.extend(response.headers.iter().map(|(name, value)| format!("{name}: {value}\n")));
            let _ = writeln!(
                text,
                "\n{}",
                cut(body_text(&response).unwrap_or_else(|| "[not text]".to_owned()), BODY_CHARS)
            );
            let size = response.body.len() as u128;
            let mut facts = vec![
                ("status_code", response.status.to_string()),
                ("time_ttfb", seconds(first_byte)),
                ("size_download", format!("{size} bytes")),
                ("speed_download", format!("{} bytes/s", size * 1_000_000 / took.as_micros().max(1))),
                ("redirects", redirects.to_string()),
            ];
            facts.extend(remote.into_iter().flat_map(|remote| {
                [("remote_ip", remote.ip().to_string()), ("remote_port", remote.port().to_string())]
            }));
            facts
        }
    };
    facts.push(("time_total", seconds(took)));
    // The server must not be able to write findings of its own.
    let mut text = text.replace("---PROBE-RESULTS---", "--- PROBE-RESULTS ---") + "---PROBE-RESULTS---";
    text.extend(
        facts
            .into_iter()
            .chain(connection)
            .map(|(key, value)| format!("\n{key}: {}", skillbox_model::text::one_line(&value))),
    );
    text
}

fn seconds(time: Duration) -> String {
    format!("{:.6}s", time.as_secs_f64())
}
