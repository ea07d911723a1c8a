//! Fetching a skill's file, through the same guard as a skill's own requests.

use std::sync::Arc;

use async_trait::async_trait;
use skillbox_model::{Code, Error, HttpRequest, HttpResponse, Limit, Limits, Permission, Permissions, Result};
use url::Url;

use super::{Fetch, Network, intranet};
use crate::{Fault, Guard, Reach, Vault};

const PATIENCE_MS: u32 = 300_000;

struct Downloader {
    limits: Limits,
    held: Arc<Permissions>,
}

impl Network {
    /// A request that skillbox makes for itself, with no skill running.
    pub(super) async fn request(
        &self,
        request: HttpRequest,
        held: Permissions,
        max_bytes: u64,
    ) -> Result<HttpResponse, Fault> {
        let guard = Downloader { limits: Limits::default().with(Limit::HttpBody, max_bytes), held: Arc::new(held) };
        let request = HttpRequest { timeout_ms: Some(PATIENCE_MS), ..request };
        // No stored secret is sent, and masking one would change the file.
        match self.fetch(&guard, &Vault::default(), Fetch { request, fills_secrets: false }).await {
            Err(Fault::Failed(error)) if error.code == Code::QuotaExceeded => Err(too_large(max_bytes).into()),
            fetched => Ok(fetched?.response),
        }
    }

    pub async fn download(&self, url: &Url, held: Permissions, max_bytes: u64) -> Result<Vec<u8>, Fault> {
        let request = HttpRequest { method: "GET".to_owned(), url: url.to_string(), ..HttpRequest::default() };
        let response = self.request(request, held, max_bytes).await?;
        if response.status != 200 {
            let code = if response.status == 404 { Code::NotFound } else { Code::Unreachable };
            return Err(
                Error::new(code, format!("the server answered {}", response.status), "Check the address.").into()
            );
        }
        if response.headers.iter().any(|(name, value)| name == "content-type" && value.starts_with("text/html")) {
            return Err(Error::new(Code::InvalidSkill, "it is a web page", "Give the address of the raw file.").into());
        }
        Ok(response.body)
    }

    /// The origin that an admin names may be a private one. Redirects lead only there, or to public addresses.
    pub async fn download_as_admin(&self, url: &Url, max_bytes: u64) -> Result<Vec<u8>> {
        let holding =
            |held: &[Permission]| Permissions { held: held.iter().cloned().collect(), ..Permissions::default() };
        // As a public address first, since only those go through the proxy.
        let downloaded = match self.download(url, holding(&[Permission::HttpAnywhere]), max_bytes).await {
            Err(Fault::Needs(needed)) if needed == intranet(url) => {
                self.download(url, holding(&[Permission::HttpAnywhere, needed]), max_bytes).await
            }
            downloaded => downloaded,
        };
        downloaded.map_err(|fault| match fault {
            Fault::Failed(error) => error,
            Fault::Needs(needed) => leads_inside(&needed),
        })
    }
}

pub(super) fn leads_inside(needed: &Permission) -> Error {
    let message = format!("it redirects to a private address, `{needed}`");
    Error::new(Code::Denied, message, "If you mean that address, give it yourself.")
}

pub(super) fn too_large(max_bytes: u64) -> Error {
    let message = format!("it is larger than the {} that this download may be", Limit::HttpBody.format(max_bytes));
    Error::new(Code::InvalidSkill, message, "Check the address.")
}

#[async_trait]
impl Guard for Downloader {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    async fn permissions(&self) -> Result<Arc<Permissions>> {
        Ok(self.held.clone())
    }

    /// Whoever asks for the download records it.
    async fn before(&self, _: Reach, _: String) -> Result<()> {
        Ok(())
    }

    fn spend(&self, _: Limit) -> Result<()> {
        Ok(())
    }
}
