//! Pages in headless Chromium, a fresh one for each call.
//!
//! Chromium itself has no network: every name fails to resolve, and its proxy is one of them. Each
//! request that it wants is paused, made by [`Network::fetch`] like any other, and answered from here.

mod devtools;
mod launch;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use skillbox_model::{Browse, Code, Error, HttpRequest, Permission, Result, Take};
use tokio::sync::Semaphore;

use devtools::DevTools;
pub use launch::BrowserSettings;

use crate::network::{Fetch, Network, parse_url, zone_for};
use crate::web::cut;
use crate::{Fault, Guard, Vault};

/// Each takes hundreds of megabytes.
static AT_ONCE: Semaphore = Semaphore::const_new(4);
const MAX_REQUESTS: usize = 300;
const MAX_BYTES: usize = 64 << 20;
const LOADING: Duration = Duration::from_secs(30);
const TABLE_CHARS: usize = 32_000;
const MAX_SCREENSHOT_HEIGHT: f64 = 7800.0;

/// What was brought back from a page.
pub struct Taken {
    pub text: String,
    pub png: Option<Vec<u8>>,
}

pub async fn browse(
    settings: &BrowserSettings,
    network: &Network,
    guard: &dyn Guard,
    vault: &Vault,
    browse: Browse,
) -> Result<Taken, Fault> {
    let url = parse_url(&browse.url)?;
    zone_for(&url, &*guard.permissions().await?)?;
    let _turn = AT_ONCE.acquire().await.map_err(Error::internal)?;
    let (mut chromium, input, output) = launch::start(settings)?;
    let (tools, mut requests, listening) = DevTools::connect(input, output);
    let visit = Visit { tools, network, guard, vault, traffic: Traffic::default() };

    let requests = futures_util::stream::poll_fn(move |context| requests.poll_recv(context)).boxed();
    let serving = requests.for_each_concurrent(8, |paused| visit.answer(paused)).boxed();
    let taken = tokio::select! {
        taken = visit.take(url.as_str(), &browse) => taken,
        _ = async { tokio::join!(listening, serving) } => Err(devtools::closed().into()),
    };
    let mut taken = match taken {
        Err(Fault::Failed(error)) if error == devtools::closed() => return Err(chromium.explain_exit().await.into()),
        other => other?,
    };
    let blocked = visit.traffic.blocked.lock().iter().map(ToString::to_string).collect::<Vec<_>>();
    if !blocked.is_empty() {
        taken.text =
            format!("{}\n\n[Parts of the page were not loaded, for want of: {}]", taken.text, blocked.join(" "));
    }
    if let Some(cause) = visit.traffic.failure.lock().take() {
        taken.text = format!("{}\n\n[Parts of the page failed to load. The first: {cause}]", taken.text);
    }
    Ok(taken)
}

#[derive(Default)]
struct Traffic {
    requests: AtomicUsize,
    bytes: AtomicUsize,
    blocked: Mutex<BTreeSet<Permission>>,
    failure: Mutex<Option<String>>,
    /// The id of the page's own frame, and how its latest document came: a status, or a fault.
    frame: Mutex<Value>,
    document: Mutex<Option<Result<u16, Fault>>>,
}

struct Visit<'a> {
    tools: DevTools,
    network: &'a Network,
    guard: &'a dyn Guard,
    vault: &'a Vault,
    traffic: Traffic,
}

impl Visit<'_> {
    async fn take(&self, url: &str, browse: &Browse) -> Result<Taken, Fault> {
        let tools = &self.tools;
        // On the browser, not the page, so that frames, workers and pop-ups are paused too.
        tools.call(None, "Fetch.enable", json!({})).await?;
        tools.call(None, "Browser.setDownloadBehavior", json!({"behavior": "deny"})).await?;
        let target = tools.call(None, "Target.createTarget", json!({"url": "about:blank"})).await?["targetId"].take();
        self.traffic.frame.lock().clone_from(&target);
        let attached = tools.call(None, "Target.attachToTarget", json!({"targetId": target, "flatten": true})).await?;
        let page = attached["sessionId"].as_str();
        tools.call(page, "Page.enable", json!({})).await?;

        let navigation = tokio::time::timeout(LOADING, tools.call(page, "Page.navigate", json!({"url": url}))).await;
        let navigation = navigation.map_err(|_| unreadable("the page did not answer in time"))??;
        self.check_document()?;
        if let Some(problem) = navigation["errorText"].as_str() {
            return Err(unreadable(&format!("the browser cannot show it ({problem})")).into());
        }
        // A page that never finishes loading is read as far as it has got.
        self.wait_until(page, "document.readyState === 'complete'", LOADING).await;
        tokio::time::sleep(Duration::from_secs_f64(browse.wait_seconds)).await;

        let taken = self.extract(page, &browse.take).await;
        self.check_document()?;
        taken
    }

    fn check_document(&self) -> Result<(), Fault> {
        match self.traffic.document.lock().clone().transpose()? {
            Some(status @ 400..) => Err(unreadable(&format!("the server answered {status}")).into()),
            _ => Ok(()),
        }
    }

    /// The value of `expression`, which is text, or nothing if what it looks for is `missing`.
    async fn text(&self, page: Option<&str>, expression: String, limit: usize, missing: &str) -> Result<Taken, Fault> {
        // Well past the limit, so that a secret is whole when it is masked.
        let value =
            self.evaluate(page, &format!("({expression})?.slice(0, {}).toWellFormed()", 2 * limit + 20_000)).await?;
        let mut text = value
            .as_str()
            .ok_or_else(|| Error::new(Code::NotFound, missing, "Look at the whole page first."))?
            .to_owned();
        self.vault.mask(&mut text);
        Ok(Taken { text: cut(text, limit), png: None })
    }

    async fn extract(&self, page: Option<&str>, take: &Take) -> Result<Taken, Fault> {
        match take {
            Take::Text { selector, max_chars, selector_timeout_seconds } => {
                // As JSON, a selector is a string to the page, and never code.
                let element = selector.as_ref().map_or("document.body ?? document.documentElement".to_owned(), |css| {
                    format!("document.querySelector({})", json!(css))
                });
                self.wait_until(
                    page,
                    &format!("(() => {{ try {{ return !!({element}) }} catch {{ return true }} }})()"),
                    Duration::from_secs_f64(*selector_timeout_seconds),
                )
                .await;
                self.text(
                    page,
                    format!("(found => found && (found.innerText ?? found.textContent))({element})"),
                    *max_chars,
                    "nothing on the page matches the selector",
                )
                .await
            }
            Take::Table { index } => {
                self.text(
                    page,
                    format!("({})({index})", include_str!("browser/table.js")),
                    TABLE_CHARS,
                    "the page has no such table",
                )
                .await
            }
            Take::Screenshot { full_page } => {
                let mut options = json!({"format": "png"});
                if *full_page {
                    let size =
                        self.tools.call(page, "Page.getLayoutMetrics", json!({})).await?["cssContentSize"].take();
                    let [width, height] = ["width", "height"]
                        .map(|side| size[side].as_f64().unwrap_or(0.0).clamp(1.0, MAX_SCREENSHOT_HEIGHT));
                    options["clip"] = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
                    options["captureBeyondViewport"] = true.into();
                }
                let shot = self.tools.call(page, "Page.captureScreenshot", options).await?;
                let png = STANDARD.decode(shot["data"].as_str().unwrap_or_default()).map_err(Error::internal)?;
                Ok(Taken {
                    text: format!("Sent the screenshot as screenshot.png ({} bytes).", png.len()),
                    png: Some(png),
                })
            }
        }
    }

    async fn evaluate(&self, page: Option<&str>, expression: &str) -> Result<Value> {
        let evaluation =
            self.tools.call(page, "Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        let mut answer = tokio::time::timeout(LOADING, evaluation)
            .await
            .map_err(|_| unreadable("the page's scripts never stop"))??;
        if answer.get("exceptionDetails").is_some() {
            return Err(Error::invalid_input(
                "the page could not be read that way",
                "Check that the selector is valid CSS.",
            ));
        }
        Ok(answer["result"]["value"].take())
    }

    /// Asks again and again, which also works across the page's own redirects.
    async fn wait_until(&self, page: Option<&str>, condition: &str, longest: Duration) {
        let poll = async {
            while self.evaluate(page, condition).await.ok() != Some(true.into()) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let _ = tokio::time::timeout(longest, poll).await;
    }

    /// Makes a paused request for the browser. The browser follows redirects, and so pauses for each.
    async fn answer(&self, paused: Value) {
        let fetched = self.fetch(&paused["request"]).await;
        if paused["resourceType"] == "Document" && paused["frameId"] == *self.traffic.frame.lock() {
            *self.traffic.document.lock() =
                Some(fetched.as_ref().map(|response| response.status).map_err(Clone::clone));
        } else if let (Err(Fault::Needs(permission)), true) = (&fetched, paused.get("frameId").is_some()) {
            let mut blocked = self.traffic.blocked.lock();
            if blocked.len() < 10 {
                blocked.insert(permission.clone());
            }
        } else if let (Err(Fault::Failed(error)), true) = (&fetched, paused.get("frameId").is_some()) {
            self.traffic.failure.lock().get_or_insert_with(|| error.message.clone());
        }
        let id = &paused["requestId"];
        let (method, parameters) = match fetched {
            Ok(response) => {
                let headers: Vec<_> =
                    response.headers.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
                (
                    "Fetch.fulfillRequest",
                    json!({"requestId": id, "responseCode": response.status, "responsePhrase": "-", "responseHeaders": headers, "body": STANDARD.encode(response.body)}),
                )
            }
            Err(_) => ("Fetch.failRequest", json!({"requestId": id, "errorReason": "BlockedByClient"})),
        };
        // The page may have lost interest in the meantime.
        let _ = self.tools.call(None, method, parameters).await;
    }

    async fn fetch(&self, asked: &Value) -> Result<skillbox_model::HttpResponse, Fault> {
        let Traffic { requests, bytes, .. } = &self.traffic;
        if requests.fetch_add(1, Ordering::Relaxed) >= MAX_REQUESTS || bytes.load(Ordering::Relaxed) > MAX_BYTES {
            return Err(unreadable("the page asks for too much").into());
        }
        let fetch = Fetch { request: request_of(asked), fills_secrets: false };
        let response = self.network.fetch(self.guard, self.vault, fetch).await?.response;
        bytes.fetch_add(response.body.len(), Ordering::Relaxed);
        Ok(response)
    }
}

fn request_of(asked: &Value) -> HttpRequest {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let parts = asked["postDataEntries"].as_array().into_iter().flatten();
    HttpRequest {
        method: text(&asked["method"]),
        url: text(&asked["url"]),
        headers: asked["headers"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| (name.clone(), text(value)))
            .collect(),
        body: parts.flat_map(|part| STANDARD.decode(text(&part["bytes"])).unwrap_or_default()).collect(),
        timeout_ms: LOADING.as_millis().try_into().ok(),
        keeps_redirect: true,
        trusts_anyone: false,
    }
}

fn unreadable(problem: &str) -> Error {
    Error::new(Code::Unreachable, problem, "Check the address, or try `fetch_url`.")
}
