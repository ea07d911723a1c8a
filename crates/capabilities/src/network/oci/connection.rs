//! Requests to one repository of an OCI registry, with the login that it asks for.

use base64::Engine as _;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use serde_json::Value;
use skillbox_model::text::{excerpt, one_line};
use skillbox_model::{Code, Error, HttpRequest, HttpResponse, Permission, Permissions, Result};
use url::{Host, Url};

use crate::network::download::leads_inside;
use crate::network::{Downloads, intranet, parse_url};
use crate::{Fault, blocking};

const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// The registry's own, its login service's and its storage's.
const MAX_PRIVATE_ORIGINS: usize = 3;

pub(super) struct Connection<'a> {
    downloads: Downloads<'a>,
    /// What Docker stores the login under.
    server: String,
    /// Ends in `/v2/REPOSITORY/`.
    base: Url,
    scope: String,
    has_answered: bool,
    private_origins: Vec<Permission>,
    authorization: Option<String>,
    /// Why Docker's stored login could not be had. A public repository needs none.
    login_trouble: Option<String>,
}

impl<'a> Connection<'a> {
    pub(super) fn new(downloads: Downloads<'a>, registry: &str, name: &str) -> Result<Self> {
        let (host, server, name) = match registry {
            "docker.io" | "index.docker.io" => {
                let name = if name.contains('/') { name.to_owned() } else { format!("library/{name}") };
                ("registry-1.docker.io", "https://index.docker.io/v1/", name)
            }
            _ => (registry, registry, name.to_owned()),
        };
        Ok(Self {
            downloads,
            server: server.to_owned(),
            base: parse_url(&format!("https://{host}/v2/{name}/"))?,
            scope: format!("repository:{name}:pull"),
            has_answered: false,
            private_origins: Vec::new(),
            authorization: None,
            login_trouble: None,
        })
    }

    pub(super) fn intend_to_push(&mut self) {
        self.scope = format!("{},push", self.scope.trim_end_matches(",push"));
    }

    pub(super) async fn get(&mut self, path: &str, accept: &str, max_bytes: u64) -> Result<HttpResponse> {
        self.authorised(path, request("GET", [("accept", accept)], Vec::new()), max_bytes).await
    }

    pub(super) async fn send(&mut self, method: &str, path: &str, kind: &str, body: Vec<u8>) -> Result<HttpResponse> {
        let max_bytes = MAX_ANSWER_BYTES.max(body.len() as u64);
        self.authorised(path, request(method, [("content-type", kind)], body), max_bytes).await
    }

    /// `path` is relative to the repository, or a whole URL.
    async fn authorised(&mut self, path: &str, request: HttpRequest, max_bytes: u64) -> Result<HttpResponse> {
        let mut has_logged_in = false;
        loop {
            let url = self.base.join(path).map_err(|_| odd("it names an address that is none"))?;
            let mut request = HttpRequest { url: url.to_string(), ..request.clone() };
            let authorization = self.authorization.clone().filter(|_| url.origin() == self.base.origin());
            request.headers.extend(authorization.map(|value| ("authorization".to_owned(), value)));
            let response = match self.exchange(request, max_bytes).await {
                // As in Docker, only a registry on this machine may go without TLS.
                Err(error)
                    if !self.has_answered
                        && url.scheme() == "https"
                        && is_loopback(&url)
                        && !error.message.contains("certificate") =>
                {
                    self.base.set_scheme("http").map_err(|()| error)?;
                    continue;
                }
                response => response?,
            };
            self.has_answered = true;
            let is_its_own = Url::parse(&response.url).is_ok_and(|last| last.origin() == self.base.origin());
            if response.status != 401 || has_logged_in || !is_its_own {
                return self.accepted(response);
            }
            self.authorization = self.log_in(&response).await?;
            has_logged_in = true;
        }
    }

    /// A registry at a private address may lead to others. A public one may not.
    async fn exchange(&mut self, request: HttpRequest, max_bytes: u64) -> Result<HttpResponse> {
        loop {
            let held = self.private_origins.iter().cloned().chain([Permission::HttpAnywhere]).collect();
            match self
                .downloads
                .request(request.clone(), Permissions { held, ..Permissions::default() }, max_bytes)
                .await
            {
                Ok(response) => return Ok(response),
                Err(Fault::Failed(error)) => return Err(error),
                Err(Fault::Needs(needed)) => match self.private_origins.len() {
                    0 if needed != intranet(&self.base) => return Err(leads_inside(&needed)),
                    0..=MAX_PRIVATE_ORIGINS => self.private_origins.push(needed),
                    _ => return Err(leads_inside(&needed)),
                },
            }
        }
    }

    fn accepted(&self, response: HttpResponse) -> Result<HttpResponse> {
        let (code, hint) = match response.status {
            200..300 => return Ok(response),
            401 | 403 => {
                let trouble = self.login_trouble.as_deref().unwrap_or_default();
                (
                    Code::Denied,
                    format!("{trouble}Check the repository's name, and log in with `docker login {}`.", self.server),
                )
            }
            404 => (Code::NotFound, "Check the repository and the tag.".to_owned()),
            _ => (Code::Unreachable, "Check the address, or try again later.".to_owned()),
        };
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let said = body["errors"][0]["message"].as_str().map(|said| format!(": {}", one_line(&excerpt(said, 200))));
        Err(Error::new(code, format!("the registry answered {}{}", response.status, said.unwrap_or_default()), hint))
    }

    /// The `authorization` that answers a challenge. Without a stored login, a token is asked for anonymously.
    async fn log_in(&mut self, refusal: &HttpResponse) -> Result<Option<String>> {
        let server = self.server.clone();
        let stored = blocking(move || Ok::<_, Error>(docker_credential::get_credential(&server))).await?;
        self.login_trouble = stored.as_ref().err().and_then(trouble_with_login);
        let stored = stored.ok();
        let basic = match &stored {
            Some(DockerCredential::UsernamePassword(user, password)) => Some(format!(
                "Basic {}",
                base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"))
            )),
            _ => None,
        };
        let mut challenges = header(refusal, "www-authenticate").flat_map(http_auth::ChallengeParser::new).flatten();
        let Some(bearer) = challenges.find(|one| one.scheme.eq_ignore_ascii_case("bearer")) else { return Ok(basic) };
        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let mut realm =
            parse_url(&parameter("realm").unwrap_or_default()).map_err(|error| error.about("its login service"))?;
        if realm.scheme() != "https" && !(is_loopback(&realm) && is_loopback(&self.base)) {
            return Err(odd("its login service has no TLS"));
        }
        let asked = [("service", parameter("service").unwrap_or_default()), ("scope", self.scope.clone())];
        let request = if let Some(DockerCredential::IdentityToken(token)) = &stored {
            let grant = [("grant_type", "refresh_token"), ("client_id", "skillbox"), ("refresh_token", token)];
            let form =
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(asked).extend_pairs(grant).finish();
            // A redirect would carry the token in the body along.
            HttpRequest {
                keeps_redirect: true,
                ..request("POST", [("content-type", "application/x-www-form-urlencoded")], form.into())
            }
        } else {
            realm.query_pairs_mut().extend_pairs(asked);
            request("GET", basic.as_deref().map(|value| ("authorization", value)), Vec::new())
        };
        let response = self.exchange(HttpRequest { url: realm.into(), ..request }, MAX_ANSWER_BYTES).await?;
        let answer: Value = serde_json::from_slice(&self.accepted(response)?.body).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(Some(format!("Bearer {}", token.ok_or_else(|| odd("its login service gave no token"))?)))
    }
}

/// `None` if there is just no login.
fn trouble_with_login(cause: &CredentialRetrievalError) -> Option<String> {
    use CredentialRetrievalError::{ConfigNotFound, HelperCommunicationError, HelperFailure, NoCredentialConfigured};
    let trouble = match cause {
        NoCredentialConfigured | ConfigNotFound => return None,
        HelperCommunicationError => "the credential helper that it names cannot be run".to_owned(),
        HelperFailure { helper, stdout, stderr } => {
            format!("`{helper}` says {}", one_line(&excerpt(&format!("{stdout} {stderr}"), 200)))
        }
        other => other.to_string().to_lowercase(),
    };
    Some(format!("Docker's config.json gave no login: {trouble}. "))
}

fn request<'a>(method: &str, headers: impl IntoIterator<Item = (&'a str, &'a str)>, body: Vec<u8>) -> HttpRequest {
    let headers = headers.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    HttpRequest { method: method.to_owned(), headers, body, ..HttpRequest::default() }
}

pub(super) fn header<'a>(response: &'a HttpResponse, name: &'a str) -> impl Iterator<Item = &'a str> {
    response.headers.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

pub(super) fn odd(problem: &str) -> Error {
    Error::new(
        Code::Unreachable,
        format!("the registry cannot be used: {problem}"),
        "Check that it is an OCI registry.",
    )
}
