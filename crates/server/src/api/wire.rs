//! An operation's fields as the parts of a request, and back.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use skillbox_model::text::excerpt;
use skillbox_model::{Code, Error, Result};
use url::{Url, form_urlencoded};

use super::{Operation, PREFIX};

pub(crate) struct Arguments<'a> {
    /// Still percent-encoded.
    pub(crate) path: Vec<(&'a str, &'a str)>,
    pub(crate) query: &'a str,
    pub(crate) body: &'a [u8],
}

impl Arguments<'_> {
    pub(super) fn read<O: Operation>(self) -> Result<O> {
        let in_path = self.path.iter().map(|(key, text)| (*key, percent_decode_str(text).decode_utf8_lossy()));
        if !O::ROUTE.has_body() {
            let all = form_urlencoded::Serializer::new(self.query.to_owned()).extend_pairs(in_path).finish();
            let fields = serde_urlencoded::Deserializer::new(form_urlencoded::parse(all.as_bytes()));
            return serde_path_to_error::deserialize(fields).map_err(unfit);
        }
        if !self.query.is_empty() {
            return Err(unfit("its arguments go in the JSON body, not in the query"));
        }
        let mut fields: Map<String, Value> = match self.body {
            [] => Map::new(),
            json => serde_json::from_slice(json)
                .map_err(|cause| unfit(format!("its body is not a JSON object: {cause}")))?,
        };
        for (key, text) in in_path {
            if fields.insert(key.to_owned(), text.into()).is_some() {
                return Err(unfit(format!("`{key}` is in the path, and not in the body")));
            }
        }
        serde_path_to_error::deserialize(Value::from(fields)).map_err(unfit)
    }
}

fn unfit(cause: impl std::fmt::Display) -> Error {
    let message = format!("the request is not valid: {}", excerpt(&cause.to_string(), 400));
    Error::invalid_input(message, format!("{PREFIX}/openapi.json describes each operation."))
}

/// The URL and the body that [`Arguments::read`] turns back into `operation`.
pub(super) fn write<O: Operation>(operation: &O, server: &Url) -> Result<(Url, Option<String>)> {
    let (mut url, mut fields) = (server.clone(), rmcp::model::object(serde_json::json!(operation)));
    for part in PREFIX.split('/').chain(O::ROUTE.path.split('/')).filter(|part| !part.is_empty()) {
        let field = part.strip_prefix('{').and_then(|rest| fields.shift_remove(rest.trim_end_matches('}')));
        let text = field.as_ref().and_then(Value::as_str).unwrap_or(part);
        // A URL cannot hold these as one part of its path.
        if matches!(text, "" | "." | "..") {
            return Err(Error::new(Code::NotFound, format!("nothing is named `{text}`"), "Give its name."));
        }
        url.path_segments_mut().map_err(|()| Error::internal("the URL has no path"))?.pop_if_empty().push(text);
    }
    if O::ROUTE.has_body() {
        return Ok((url, Some(Value::from(fields).to_string())));
    }
    fields.retain(|_, value| !value.is_null());
    url.set_query(Some(&serde_urlencoded::to_string(fields).map_err(Error::internal)?));
    Ok((url, None))
}
