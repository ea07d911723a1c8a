//! Performing operations on a server.

use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use serde::Deserialize;
use skillbox_model::{Code, Error, Result};
use url::Url;

use super::{Operation, wire};
use crate::http::check_private;

pub struct Client {
    http: reqwest::Client,
    server: Url,
    token: String,
}

#[derive(Deserialize)]
struct Failure {
    error: Error,
}

impl Client {
    /// Fails if the token would cross a network unencrypted. `server` may be the address of its MCP endpoint.
    pub fn new(mut server: Url, token: &str) -> Result<Self> {
        check_private(&server)?;
        if !token.trim().bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::new(Code::Unauthenticated, "that is not a token", "A token is one word: sbx_..."));
        }
        let path = server.path().trim_end_matches('/').trim_end_matches("/mcp").to_owned();
        server.set_path(&path);
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        let http = if server.scheme() == "http" { http.no_proxy().tls_certs_only([]) } else { http };
        let http =
            http.connect_timeout(Duration::from_secs(10)).build().map_err(|cause| unreachable(&server, &cause))?;
        Ok(Self { http, server, token: token.trim().to_owned() })
    }

    pub async fn perform<O: Operation>(&self, operation: O) -> Result<O::Output> {
        let (url, body) = wire::write(&operation, &self.server)?;
        let mut request = self.http.request(O::ROUTE.method, url).bearer_auth(&self.token);
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body);
        }
        let response = request.send().await.map_err(|cause| unreachable(&self.server, &cause))?;
        let status = response.status();
        let body = response.bytes().await.map_err(|cause| unreachable(&self.server, &cause))?;
        let answer = if status.is_success() {
            serde_json::from_slice(&body).map(Ok)
        } else {
            serde_json::from_slice(&body).map(|Failure { error }| Err(error))
        };
        answer.unwrap_or_else(|_| {
            let message = format!("{} answered {status}, and not as skillbox does", self.server);
            Err(Error::new(Code::Unreachable, message, "Check the address, and any proxy before the server."))
        })
    }
}

fn unreachable(server: &Url, error: &dyn std::error::Error) -> Error {
    let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let hint = "Check that `skillbox serve` runs there. For a private certificate authority, set SSL_CERT_FILE.";
    Error::new(Code::Unreachable, format!("cannot reach {server}: {cause}"), hint)
}
