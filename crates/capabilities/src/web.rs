//! The tools that read the web without a browser: `fetch_url`, `web_search` and `http_probe`.

mod probe;
mod readable;

use std::time::Duration;

use serde::Deserialize;
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Code, Error, HttpRequest, HttpResponse, Limits};
use url::Url;

pub use probe::probe;

use crate::network::{Network, read_body};
use crate::{Fault, Guard, Reach, Vault, abandonable};

const PAGE_CHARS: usize = 16_000;
const PATIENCE: Duration = Duration::from_secs(30);

/// The `[search]` table of `skillbox.toml`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchSettings {
    pub searxng: Option<Url>,
}

/// A page as readable text.
pub async fn fetch_url(network: &Network, guard: &dyn Guard, vault: &Vault, url: String) -> Result<String, Fault> {
    let request = HttpRequest {
        method: "GET".to_owned(),
        url,
        timeout_ms: PATIENCE.as_millis().try_into().ok(),
        ..HttpRequest::default()
    };
    let response = network.fetch(guard, vault, request.into()).await?.response;
    if response.status >= 400 {
        return Err(Error::new(
            Code::Unreachable,
            format!("the server answered {}", response.status),
            "Check the address.",
        )
        .into());
    }
    let mut text = abandonable(move |wanted| {
        let not_text = || Error::invalid_input("the page is not text", "Fetch it over HTTP, which gives its bytes.");
        let text = body_text(&response).ok_or_else(not_text)?;
        // Past the limit even in four-byte characters, so that a secret is whole when it is masked.
        let (is_html, enough) = (content_type(&response).contains("html"), 5 * PAGE_CHARS);
        Ok::<_, Error>(if is_html {
            readable::readable(&text, response.url.parse().ok(), enough, || wanted.still())
        } else {
            text
        })
    })
    .await?;
    vault.mask(&mut text);
    Ok(cut(text, PAGE_CHARS))
}

pub(crate) fn cut(mut text: String, limit: usize) -> String {
    skillbox_model::text::cut(&mut text, limit);
    text
}

fn content_type(response: &HttpResponse) -> String {
    response
        .headers
        .iter()
        .find(|(name, _)| name == "content-type")
        .map(|(_, value)| value.to_ascii_lowercase())
        .unwrap_or_default()
}

/// The body in its declared character set, or `None` if it is binary.
fn body_text(response: &HttpResponse) -> Option<String> {
    let kind = content_type(response);
    let declared_in = |text: &str| {
        let label = text
            .split_once("charset=")?
            .1
            .trim_start_matches(['"', '\''])
            .split(['"', '\'', ';', ' ', '/', '>'])
            .next()?;
        encoding_rs::Encoding::for_label(label.as_bytes())
    };
    // HTML may declare it within its first 1,024 bytes instead.
    let head = String::from_utf8_lossy(&response.body[..response.body.len().min(1024)]).to_ascii_lowercase();
    let in_page = declared_in(&head).filter(|_| kind.contains("html")).map(encoding_rs::Encoding::output_encoding);
    let encoding = declared_in(&kind).or(in_page).unwrap_or(encoding_rs::UTF_8);
    let (text, _, is_malformed) = encoding.decode(&response.body);
    (kind.starts_with("text/") || !(is_malformed || text.contains('\0'))).then(|| text.into_owned())
}

/// Numbered results from the admin's SearXNG, each a title, a URL and a snippet.
#[expect(clippy::doc_markdown, reason = "a product's name")]
pub async fn search(
    network: &Network,
    guard: &dyn Guard,
    settings: &SearchSettings,
    query: &str,
    limit: usize,
) -> Result<String, Fault> {
    #[derive(Deserialize)]
    struct Answer {
        results: Vec<Found>,
        #[serde(default)]
        unresponsive_engines: Vec<serde_json::Value>,
    }
    #[derive(Deserialize)]
    struct Found {
        url: Option<String>,
        title: Option<String>,
        content: Option<String>,
    }

    let unavailable = |problem: &str, hint| Error::new(Code::Unavailable, problem, hint);
    let set_up =
        "An admin can name a SearXNG instance in skillbox.toml: `searxng = \"http://HOST:PORT\"` under [search].";
    let url = settings.searxng.clone().ok_or_else(|| unavailable("no search provider is set up", set_up))?;
    if query.trim().is_empty() || query.len() > 2000 {
        return Err(Error::invalid_input("the query is empty or too long", "Search for a few words.").into());
    }

    guard.before(Reach::Looks, format!("search {}", url.origin().ascii_serialization())).await?;
    let response = network.send_to_service(service_request(reqwest::Method::GET, search_url(url, query))?).await?;
    let status = response.status();
    let answer = serde_json::from_slice::<Answer>(&read_body(response, guard.limits()).await?).map_err(|_| {
        let hint = if status == 403 { "Add `json` to `search.formats` in SearXNG's settings.yml." } else { set_up };
        unavailable(&format!("the search provider answered {status}, and no results"), hint)
    })?;
    if answer.results.is_empty() && !answer.unresponsive_engines.is_empty() {
        return Err(
            Error::new(Code::Unreachable, "the search provider's engines did not answer", "Try again later.").into()
        );
    }
    let line = |text: Option<String>| one_line(&excerpt(&text.unwrap_or_default(), 1000));
    let results = answer.results.into_iter().take(limit).zip(1..);
    let entries: Vec<_> = results
        .map(|(found, rank)| {
            format!("{rank}. {}\n   {}\n   {}", line(found.title), line(found.url), line(found.content))
        })
        .collect();
    Ok(if entries.is_empty() { "No results.".to_owned() } else { entries.join("\n\n") })
}

pub fn search_url(mut provider: Url, query: &str) -> Url {
    provider.set_path(&format!("{}/search", provider.path().trim_end_matches('/').trim_end_matches("/search")));
    provider.query_pairs_mut().append_pair("q", query).append_pair("format", "json");
    provider
}

/// Fetches from a service that the admin named, as a search or a post would reach it.
pub async fn look_at_service(network: &Network, url: Url) -> Result<Vec<u8>, Error> {
    let look = async {
        let response = network.send_to_service(service_request(reqwest::Method::GET, url)?).await?;
        if !response.status().is_success() {
            return Err(Error::new(
                Code::Unreachable,
                format!("it answered {}", response.status()),
                "Check its address.",
            )
            .into());
        }
        read_body(response, &Limits::default()).await
    };
    look.await.map_err(|fault| match fault {
        Fault::Failed(error) => error,
        Fault::Needs(needed) => Error::internal(format!("an admin was refused `{needed}`")),
    })
}

/// A request to a service that the admin named. A user and password in its URL become Basic authentication.
pub(crate) fn service_request(method: reqwest::Method, mut url: Url) -> Result<reqwest::Request, Error> {
    use base64::Engine as _;
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let _ = (url.set_username(""), url.set_password(None));
    let mut request = reqwest::Request::new(method, url);
    if login != ":" {
        let login = base64::engine::general_purpose::STANDARD
            .encode(percent_encoding::percent_decode_str(&login).collect::<Vec<_>>());
        request.headers_mut().insert("authorization", format!("Basic {login}").try_into().map_err(Error::internal)?);
    }
    *request.timeout_mut() = Some(PATIENCE);
    Ok(request)
}
