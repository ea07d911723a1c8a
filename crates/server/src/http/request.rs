//! The one way that a request goes: route, check its sender, authenticate, admit, read, answer, record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::{Body, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, EXPECT, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use skillbox_model::{Code, Error, Limit, Limits, Result, json};
use skillbox_runtime::{Access, Token};

use super::holders::Holder;
use super::reply::{self, JSON, Refusal, Response};
use super::routes::{self, Path, Target};
use super::traffic::{Lane, Place};
use super::{Shared, address};
use crate::api::{Arguments, Caller, check_role};
use crate::console;

/// A skill's 64 MiB of files, as Base64.
const MAX_SKILL_BYTES: u64 = 96 << 20;
/// For each part of a body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const DISCARD_TIME: Duration = Duration::from_secs(10);

type Answer = Result<Response, Refusal>;

impl Shared {
    pub(super) async fn handle(&self, request: Request<Incoming>) -> Response {
        let (began, method, uri, mut token) = (Instant::now(), request.method().clone(), request.uri().clone(), None);
        let (asks_first, (head, mut body)) = (request.headers().contains_key(EXPECT), request.into_parts());
        let (pattern, answer) = match self.routes.at(uri.path()) {
            Some((path, values)) => (path.pattern, self.answer(path, values, head, &mut body, &mut token).await),
            None => ("(none)", Err(routes::unknown().into())),
        };
        if answer.is_err() && !body.is_end_stream() && !asks_first {
            tokio::spawn(self.stopping.drain.clone().run_until_cancelled_owned(discard(body)));
        }
        let (response, error) = match answer {
            Ok(response) => (response, None),
            Err(refusal) => (refusal.response(), Some(refusal.error)),
        };
        self.metrics.count_request(pattern, response.status(), began.elapsed());
        // Probes and the console's files would drown the rest.
        if token.is_some() || error.is_some() {
            self.log.request(&method, pattern, response.status(), began.elapsed(), token.as_deref(), error.as_ref());
        }
        response
    }

    async fn answer(
        &self,
        path: &Path,
        values: Vec<(&str, &str)>,
        head: Parts,
        body: &mut Incoming,
        sender: &mut Option<Arc<Token>>,
    ) -> Answer {
        let target = path.target(&head.method)?;
        // A probe may use any name, and learns nothing.
        match target {
            Target::Health => return Ok(reply::of(JSON, r#"{"status":"ok"}"#)),
            Target::Readiness => return self.readiness().await,
            _ => address::check_sender(&head.headers, &self.url)?,
        }
        if let Target::Console(asset) = target {
            let mut response = reply::of(asset.content_type, asset.text);
            let headers =
                console::HEADERS.map(|(name, text)| (HeaderName::from_static(name), HeaderValue::from_static(text)));
            response.headers_mut().extend(headers);
            return Ok(response);
        }

        // Nothing has been done, so another server can take it.
        let access =
            self.runtime.access().await.map_err(|error| Refusal::with(StatusCode::SERVICE_UNAVAILABLE, error))?;
        let token = sender.insert(authenticate(&access, &head, target)?);
        if let Target::Api(endpoint) = target {
            check_role(token, endpoint.route.role, "this")?;
        }
        let lane = if is_listening(&head, target) { Lane::Streams } else { Lane::Calls };
        let mut place = self.traffic.admit(&token.agent, lane, &access.limits)?;
        let holder = self.holders.of(token, self);
        let answer = async {
            let body = read(body, &mut place, &limits_for(target, &access.limits)).await?;
            json::check_numbers(&body).map_err(|cause| Error::invalid_input(cause.to_string(), "Send it as text."))?;
            match target {
                Target::Api(endpoint) => {
                    let arguments =
                        Arguments { path: values, query: head.uri.query().unwrap_or_default(), body: &body };
                    Ok(reply::of(
                        JSON,
                        (endpoint.answer)(&Caller::holding(self.runtime.clone(), token.clone()), arguments).await?,
                    ))
                }
                Target::Mcp => Ok(Box::pin(self.mcp(&holder, head, body, place, lane)).await),
                _ => Ok(reply::of(
                    super::metrics::CONTENT_TYPE,
                    self.metrics.text(self.traffic.under_way(), self.log.dropped())?,
                )),
            }
        };
        // These two use their token up, which must not cancel them.
        let answer =
            if path.pattern.ends_with("/session") { Some(answer.await) } else { unless_ended(&holder, answer).await };
        answer.unwrap_or_else(|| {
            let (code, why) = if self.stopping.cancel.is_cancelled() {
                (Code::Cancelled, "the server stopped")
            } else {
                (Code::Unauthenticated, "the token was revoked or expired")
            };
            Err(Error::new(code, format!("{why} while this was under way"), "Part of it may have been done.").into())
        })
    }

    async fn readiness(&self) -> Answer {
        let unready = |why: &str| {
            Refusal::with(
                StatusCode::SERVICE_UNAVAILABLE,
                Error::new(Code::Unavailable, why, "Send requests to another server."),
            )
        };
        if self.stopping.drain.is_cancelled() {
            return Err(unready("the server is stopping"));
        }
        let generation = self.runtime.session(skillbox_model::AgentName::default()).generation().await;
        generation.inspect_err(self.log.reporter("readiness")).map_err(|_| unready("the registry cannot be read"))?;
        Ok(reply::of(JSON, r#"{"status":"ready"}"#))
    }

    async fn mcp(&self, holder: &Holder, mut head: Parts, body: Bytes, place: Place, lane: Lane) -> Response {
        // In a session, a call goes on when its connection has closed. It keeps its place through its context.
        let place = Arc::new(place);
        head.extensions.insert(place.clone());
        let response = holder.serve_mcp(Request::from_parts(head, Full::new(body))).await;
        if response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind != "text/event-stream") {
            return response.map(BodyExt::boxed_unsync);
        }
        let end = if lane == Lane::Streams { &self.stopping.drain } else { &self.stopping.cancel };
        response.map(|body| {
            let frames = BodyStream::new(body).take_until(end.clone().cancelled_owned()).inspect(move |_| _ = &place);
            BodyExt::boxed_unsync(StreamBody::new(frames))
        })
    }
}

async fn unless_ended(holder: &Holder, answer: impl Future<Output = Answer>) -> Option<Answer> {
    tokio::select! {
        biased;
        () = holder.ended.cancelled() => None,
        answer = answer => Some(answer),
    }
}

fn authenticate(access: &Access, head: &Parts, target: &Target) -> Result<Arc<Token>> {
    let header = head.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let text = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, text)| text.trim());
    let token = access.token(text)?;
    if token.is_link && !matches!(target, Target::Api(endpoint) if endpoint.is_sign_in()) {
        let hint = "Open the link in a browser. `skillbox token create` makes a token for a program.";
        return Err(Error::new(Code::Unauthenticated, "that is the code of a link to the console", hint));
    }
    Ok(token)
}

/// Whether it waits for announcements, which it does for as long as its client runs.
fn is_listening(head: &Parts, target: &Target) -> bool {
    let is_subscription = head.headers.get("mcp-method").is_some_and(|method| method == "subscriptions/listen");
    matches!(target, Target::Mcp) && (head.method == Method::GET || is_subscription)
}

fn limits_for(target: &Target, limits: &Limits) -> Limits {
    let takes_a_skill = matches!(target, Target::Api(endpoint) if endpoint.route.takes_a_skill);
    limits.with(Limit::RequestSize, limits.get(Limit::RequestSize).max(if takes_a_skill { MAX_SKILL_BYTES } else { 0 }))
}

/// Closing a connection on a client that is still sending resets it, and the client never learns why it was refused.
async fn discard(mut body: Incoming) {
    let _ = tokio::time::timeout(DISCARD_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await;
}

async fn read(body: &mut Incoming, place: &mut Place, limits: &Limits) -> Result<Bytes, Refusal> {
    let mut bytes = Vec::new();
    loop {
        if bytes.len() as u64 + body.size_hint().lower() > limits.get(Limit::RequestSize) {
            let error = limits.exceeded(Limit::RequestSize, "the request is larger than");
            return Err(Refusal::with(StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        place.hold_bytes(bytes.len(), limits)?;
        let Ok(Ok(frame)) = tokio::time::timeout(BODY_TIMEOUT, body.frame()).await.map(Option::transpose) else {
            return Err(Error::invalid_input("the request's body broke off", "Send it again.").into());
        };
        let Some(frame) = frame else { return Ok(bytes.into()) };
        bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
    }
}
