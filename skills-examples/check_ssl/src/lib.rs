//! An example of a safe tool.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use skillbox_sdk::{Context, Error, Result, skill};

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The domain to check, with `:PORT` if that is not 443.
    #[schemars(pattern(r"^[^/?#@\s]+$"))]
    domain: String,
}

/// Checks when a domain's TLS certificate expires, and whether it is trusted.
#[skill(permissions = ["http:*"], tags = ["network"])]
fn check_ssl(input: Input, context: &Context) -> Result<String> {
    let url = format!("https://{}/", input.domain);
    let probe = context
        .execute_tool("http_probe", &json!({"url": url, "method": "HEAD", "follow_redirects": false, "timeout": 10}))?;
    summarise(&input.domain, &probe)
}

fn summarise(domain: &str, probe: &str) -> Result<String> {
    let findings = probe.split_once("---PROBE-RESULTS---").map_or("", |(_, findings)| findings);
    let finding = |key: &str| findings.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
    let (Some(expiry), Some(days)) = (finding("cert_not_after"), finding("cert_days_left")) else {
        return Err(Error::new(format!(
            "no certificate was seen: {}",
            finding("error").unwrap_or("the connection is not direct")
        )));
    };
    let when = match days.parse::<i64>()? {
        days @ 0.. => format!("expires on {expiry}, in {days} days"),
        _ => format!("EXPIRED on {expiry}"),
    };
    let trust =
        finding("tls_error").map_or_else(|| "It is trusted.".to_owned(), |why| format!("It is NOT trusted: {why}"));
    Ok(format!("The certificate of {domain} {when}. {trust}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_server_says_of_itself_is_not_a_finding() {
        let probe = "HTTP 200\ncert_not_after: never\n---PROBE-RESULTS---\ncert_not_after: 2020-01-01\ncert_days_left: -3\ntls_error: expired";
        assert_eq!(
            summarise("a.example", probe).unwrap(),
            "The certificate of a.example EXPIRED on 2020-01-01. It is NOT trusted: expired"
        );
    }
}
