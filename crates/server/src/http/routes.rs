//! What is at each path.

use std::collections::BTreeMap;

use hyper::{Method, StatusCode};
use skillbox_model::{Code, Error, Result};

use super::reply::Refusal;
use crate::api::{self, Endpoint, PREFIX};
use crate::console::{self, Asset};

pub(super) enum Target {
    Health,
    Readiness,
    Console(&'static Asset),
    Metrics,
    Mcp,
    Api(Endpoint),
}

pub(super) struct Path {
    /// With its parameters' names, so it holds nothing that a caller chose.
    pub(super) pattern: &'static str,
    targets: Vec<(Method, Target)>,
}

pub(super) struct Routes(matchit::Router<Path>);

impl Routes {
    pub(super) fn new() -> Result<Self> {
        let mut paths = BTreeMap::<String, Vec<_>>::new();
        let mut add = |path: &str, method, target| paths.entry(path.to_owned()).or_default().push((method, target));
        add("/healthz", Method::GET, Target::Health);
        add("/readyz", Method::GET, Target::Readiness);
        add("/metrics", Method::GET, Target::Metrics);
        for method in [Method::POST, Method::GET, Method::DELETE] {
            add("/mcp", method, Target::Mcp);
        }
        for asset in console::ASSETS {
            add(asset.path, Method::GET, Target::Console(asset));
        }
        for endpoint in api::endpoints() {
            add(&format!("{PREFIX}{}", endpoint.route.path), endpoint.route.method.clone(), Target::Api(endpoint));
        }
        let mut router = matchit::Router::new();
        for (path, targets) in paths {
            router.insert(path.clone(), Path { pattern: path.leak(), targets }).map_err(Error::internal)?;
        }
        Ok(Self(router))
    }

    /// With the values of its parameters.
    pub(super) fn at<'a>(&'a self, path: &'a str) -> Option<(&'a Path, Vec<(&'a str, &'a str)>)> {
        self.0.at(path).ok().map(|found| (found.value, found.params.iter().collect()))
    }
}

impl Path {
    pub(super) fn target(&self, method: &Method) -> Result<&Target, Refusal> {
        let is_for = |(own, target): &&(Method, Target)| {
            own == method
                || (method == Method::HEAD && matches!(target, Target::Health | Target::Readiness | Target::Console(_)))
        };
        self.targets.iter().find(is_for).map(|(_, target)| target).ok_or_else(|| {
            let allowed = self.targets.iter().map(|(method, _)| method.as_str()).collect::<Vec<_>>().join(", ");
            let error = Error::invalid_input(
                format!("{} does not take that method", self.pattern),
                format!("It takes {allowed}."),
            );
            Refusal { allow: Some(allowed), ..Refusal::with(StatusCode::METHOD_NOT_ALLOWED, error) }
        })
    }
}

pub(super) fn unknown() -> Error {
    let hint =
        format!("MCP is at /mcp, and {PREFIX}/openapi.json describes the REST API. Write a `/` in a name as %2F.");
    Error::new(Code::NotFound, "there is nothing at that path", hint)
}
