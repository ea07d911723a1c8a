//! Fetching a skill's file, through the same guard as a skill's own requests.

use std::sync::Arc;

use async_trait::async_trait;
use skillbox_model::{Code, Error, HttpRequest, HttpResponse, Limit, Limits, Permission, Permissions, Result};
use url::Url;

use super::{Fetch, Network, intranet};
use crate::{Fault, Guard, Reach, Vault};

/// The requests that skillbox makes for itself, with no skill running.
#[derive(Clone, Copy)]
pub struct Downloads<'a> {
    network: &'a Network,
    timeout_ms: u64,
}

struct Downloader {
    limits: Limits,
    held: Arc<Permissions>,
}

impl<'a> Downloads<'a> {
    pub fn new(network: &'a Network, limits: &Limits) -> Self {
        Self { network, timeout_ms: limits.get(Limit::DownloadTimeout) }
    }

    pub(super) async fn request(
        &self,
        request: HttpRequest,
        held: Permissions,
        max_bytes: u64,
    ) -> Result<HttpResponse, Fault> {
        let limits = Limits::default().with(Limit::HttpBody, max_bytes).with(Limit::DownloadTimeout, self.timeout_ms);
        let guard = Downloader { limits, held: Arc::new(held) };
        // No stored secret is sent, and masking one would change the file.
        let fetch =
            async { self.network.fetch(&guard, &Vault::default(), Fetch { request, fills_secrets: false }).await };
        let late = |_| limits.exceeded(Limit::DownloadTimeout, "the server took longer than");
        match tokio::time::timeout(limits.time(Limit::DownloadTimeout), fetch).await.map_err(late)? {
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
