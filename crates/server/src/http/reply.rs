//! Responses.

use std::convert::Infallible;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::header::{
    ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use serde_json::json;
use skillbox_model::{Code, Error};

pub(super) type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub(super) const JSON: &str = "application/json";

pub(super) fn of(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    let headers = [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response.headers_mut().extend(headers.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}

pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) error: Error,
    /// The methods that the path takes.
    pub(super) allow: Option<String>,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error.code {
            Code::InvalidInput => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::Denied | Code::Disabled | Code::ApprovalRequired => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::Conflict => StatusCode::CONFLICT,
            Code::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            // Not 503, after which a load balancer may send the request again.
            Code::Cancelled | Code::Storage | Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::with(status, error)
    }
}

impl Refusal {
    pub(super) fn with(status: StatusCode, error: Error) -> Self {
        Self { status, error, allow: None }
    }

    pub(super) fn response(&self) -> Response {
        let mut response = of(JSON, json!({"error": self.error}).to_string());
        *response.status_mut() = self.status;
        let header = match self.error.code {
            Code::Unauthenticated => Some((WWW_AUTHENTICATE, "Bearer")),
            Code::Overloaded => Some((RETRY_AFTER, "1")),
            _ => self.allow.as_deref().map(|methods| (ALLOW, methods)),
        };
        response.headers_mut().extend(header.and_then(|(name, text)| Some((name, HeaderValue::from_str(text).ok()?))));
        response
    }
}
