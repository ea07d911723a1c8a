//! A guest's request, hop by hop.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use reqwest::header::{self, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, HttpRequest, HttpResponse, Limit, Limits, Permissions};
use url::Url;

use super::{Network, Trust, explain, zone_for};
use crate::{Fault, Guard, Reach, Vault};

const MAX_REDIRECTS: u32 = 10;
const MAX_HEAD_BYTES: usize = 64 << 10;

/// These belong to the connection, or would choose another site than the one that was checked.
/// `accept-encoding` is ours because a body must be readable here to be counted and masked.
const NOT_THE_GUESTS: [&str; 10] = [
    "host",
    "connection",
    "keep-alive",
    "upgrade",
    "te",
    "transfer-encoding",
    "content-length",
    "expect",
    "proxy-authorization",
    "accept-encoding",
];
/// All that follows a redirect to another origin. Any other header might be a credential.
const HARMLESS: [&str; 7] =
    ["range", "accept", "accept-encoding", "content-length", "accept-language", "user-agent", "content-type"];

/// A request, and how to treat it.
#[derive(Debug, Clone)]
pub struct Fetch {
    pub request: HttpRequest,
    /// Whether `{{secret:NAME}}` is a placeholder. In what a web page asks for, it is just text.
    pub fills_secrets: bool,
}

impl From<HttpRequest> for Fetch {
    fn from(request: HttpRequest) -> Self {
        Self { request, fills_secrets: true }
    }
}

/// A response, with every secret in it masked.
#[derive(Debug, Clone)]
pub struct Fetched {
    pub response: HttpResponse,
    pub redirects: u32,
    pub remote: Option<SocketAddr>,
    pub first_byte: Duration,
}

impl Network {
    pub async fn fetch(&self, guard: &dyn Guard, vault: &Vault, fetch: Fetch) -> Result<Fetched, Fault> {
        let Some(millis) = fetch.request.timeout_ms else { return self.follow(guard, vault, fetch).await };
        let hint = "The server may still have acted on it. Allow more time, or try again later.";
        let late = |_| Error::new(Code::Unreachable, format!("the request timed out after {millis} ms"), hint);
        tokio::time::timeout(Duration::from_millis(millis.into()), self.follow(guard, vault, fetch))
            .await
            .map_err(late)?
    }

    async fn follow(&self, guard: &dyn Guard, vault: &Vault, fetch: Fetch) -> Result<Fetched, Fault> {
        let (began, follows) = (Instant::now(), !fetch.request.keeps_redirect);
        let trust = if fetch.request.trusts_anyone { Trust::Anyone } else { Trust::Verified };
        let mut held = guard.permissions().await?;
        let mut request = prepare(fetch, vault, &held, guard.limits())?;

        for redirects in 0..=MAX_REDIRECTS {
            let url = request.url().clone();
            let zone = zone_for(&url, &held)?;
            // A part of an echo would get past the mask.
            if vault.is_bound_to(&url) {
                request.headers_mut().remove(header::RANGE);
            }
            let reach = if request.method().is_safe() { Reach::Looks } else { Reach::Changes };
            guard.before(reach, format!("{} {}", request.method(), url.origin().ascii_serialization())).await?;

            let response = self.send(request.try_clone().expect("the body is in memory"), zone, trust).await?;
            if !(follows && redirect(&mut request, &response, vault)?) {
                let (first_byte, remote) = (began.elapsed(), response.remote_addr());
                return Ok(Fetched {
                    response: receive(response, vault, guard.limits()).await?,
                    redirects,
                    remote,
                    first_byte,
                });
            }
            held = guard.permissions().await?;
        }
        Err(Error::new(
            Code::Unreachable,
            format!("there were more than {MAX_REDIRECTS} redirects"),
            "Check the address.",
        )
        .into())
    }
}

pub(crate) fn parse_url(text: &str) -> Result<Url, Error> {
    let problem = match Url::parse(text) {
        Ok(url) if !matches!(url.scheme(), "http" | "https") => "its scheme is not http or https".to_owned(),
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            "it has a user name or password".to_owned()
        }
        // What is not a plain name cannot be written as a permission.
        Ok(url)
            if url
                .host_str()
                .is_some_and(|host| host.len() > 254 || host.contains(['*', '{', '\'', '"', '`', '$', '(', ';'])) =>
        {
            "its host is not a host name".to_owned()
        }
        Ok(url) => return Ok(url),
        Err(cause) => cause.to_string(),
    };
    Err(Error::invalid_input(
        format!("the URL cannot be used: {problem}"),
        "Give a whole URL, like https://example.com/page.",
    ))
}

fn prepare(fetch: Fetch, vault: &Vault, held: &Permissions, limits: &Limits) -> Result<reqwest::Request, Fault> {
    let HttpRequest { method, url: written, headers, body, trusts_anyone, .. } = fetch.request;
    let invalid = |problem: String| Fault::from(Error::invalid_input(problem, "Correct the request."));
    if body.len() > limits.size(Limit::HttpBody) {
        return Err(limits.exceeded(Limit::HttpBody, "the request's body is larger than").into());
    }
    if written.len() + headers.iter().map(|(name, value)| name.len() + value.len() + 32).sum::<usize>() > MAX_HEAD_BYTES
    {
        return Err(invalid(format!("the URL and headers are larger than {} KiB", MAX_HEAD_BYTES >> 10)));
    }
    let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes())
        .ok()
        .filter(|method| method != Method::CONNECT && method != Method::TRACE && method.as_str().len() <= 32)
        .ok_or_else(|| invalid(format!("`{}` is not a method that can be used", excerpt(&method, 40))))?;

    let mut url = parse_url(&written)?;
    zone_for(&url, held)?;
    let has_secrets = fetch.fills_secrets
        && headers.iter().map(|(_, value)| value).chain([&written]).any(|text| Vault::has_placeholder(text));
    if has_secrets && trusts_anyone {
        return Err(invalid("a secret is never sent to a server whose certificate is not checked".to_owned()));
    }
    if has_secrets {
        url = vault.fill_url(&written, &url, held)?;
    }

    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let bad = || invalid(format!("the header `{}` has a character that is not allowed", excerpt(&name, 40)));
        let value = if has_secrets { vault.fill_header(&value, &url, held)? } else { value };
        let (name, value) =
            (HeaderName::try_from(&name).map_err(|_| bad())?, HeaderValue::try_from(value).map_err(|_| bad())?);
        if !NOT_THE_GUESTS.contains(&name.as_str()) {
            map.append(name, value);
        }
    }
    // A range counts the bytes as they are sent, and a part of a compressed stream cannot be read.
    if map.contains_key(header::RANGE) {
        map.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    let has_body = !body.is_empty() || matches!(method, Method::POST | Method::PUT | Method::PATCH);
    if has_body && body.is_empty() {
        map.insert(header::CONTENT_LENGTH, 0.into());
    }
    let mut request = reqwest::Request::new(method, url);
    (*request.headers_mut(), *request.body_mut()) = (map, has_body.then(|| body.into()));
    Ok(request)
}

/// Turns `request` into the next hop, if `response` is a redirect.
fn redirect(request: &mut reqwest::Request, response: &reqwest::Response, vault: &Vault) -> Result<bool, Error> {
    let status = response.status();
    let location =
        response.headers().get(header::LOCATION).filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308));
    let Some(location) = location else { return Ok(false) };
    let joined =
        request.url().join(&String::from_utf8_lossy(location.as_bytes())).map(String::from).unwrap_or_default();
    let next = parse_url(&joined)
        .map_err(|error| Error { code: Code::Unreachable, ..error }.about("the server's redirect"))?;

    if next.origin() != request.url().origin() {
        if vault.is_in(location.as_bytes()) || vault.is_in(joined.as_bytes()) {
            return Err(Error::new(
                Code::Denied,
                "a redirect would take a secret to another origin",
                "No permission allows that.",
            ));
        }
        let headers = std::mem::take(request.headers_mut());
        let harmless =
            headers.iter().filter(|(name, value)| HARMLESS.contains(&name.as_str()) && !vault.is_in(value.as_bytes()));
        request.headers_mut().extend(harmless.map(|(name, value)| (name.clone(), value.clone())));
    }
    let becomes_get = match status {
        StatusCode::SEE_OTHER => request.method() != Method::HEAD,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method() == Method::POST,
        _ => false,
    };
    if becomes_get {
        (*request.method_mut(), *request.body_mut()) = (Method::GET, None);
        request.headers_mut().remove(header::CONTENT_TYPE);
        request.headers_mut().remove(header::CONTENT_LENGTH);
    }
    *request.url_mut() = next;
    Ok(true)
}

async fn receive(response: reqwest::Response, vault: &Vault, limits: &Limits) -> Result<HttpResponse, Fault> {
    let is_encoded = response.headers().get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity");
    if is_encoded && vault.is_bound_to(response.url()) {
        let message = "the response is compressed in a way that was not asked for, so it cannot be checked for secrets";
        return Err(Error::new(Code::Unreachable, message, "The server must answer in gzip, deflate or plain.").into());
    }
    let masked = |bytes: &[u8]| {
        let mut text = String::from_utf8_lossy(bytes).into_owned();
        vault.mask(&mut text);
        text
    };
    let headers =
        response.headers().iter().map(|(name, value)| (masked(name.as_ref()), masked(value.as_bytes()))).collect();
    let (status, url) = (response.status().as_u16(), masked(response.url().as_str().as_bytes()));
    let mut body = read_body(response, limits).await?;
    vault.mask_bytes(&mut body);
    Ok(HttpResponse { status, url, headers, body })
}

/// Counts the bytes after decompression, as they come.
pub(crate) async fn read_body(mut response: reqwest::Response, limits: &Limits) -> Result<Vec<u8>, Fault> {
    let (url, mut body) = (response.url().clone(), Vec::new());
    let check = |size: u64| {
        let is_over = size > limits.get(Limit::HttpBody);
        if is_over { Err(limits.exceeded(Limit::HttpBody, "the response is larger than")) } else { Ok(()) }
    };
    check(response.content_length().unwrap_or(0))?;
    while let Some(chunk) = response.chunk().await.map_err(|cause| explain(&url, &cause))? {
        check((body.len() + chunk.len()) as u64)?;
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
