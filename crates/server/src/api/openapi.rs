//! The OpenAPI description, made from the operations' types.

use hyper::Method;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use skillbox_model::{Error, Result};
use skillbox_runtime::Role;

use super::{Caller, Endpoint, Operation, PREFIX, Route};

/// Get this description.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetOpenApi {}

impl Operation for GetOpenApi {
    const ROUTE: Route = Route::new(Method::GET, "/openapi.json", Role::Invoke);
    type Output = Value;

    async fn perform(self, _: &Caller) -> Result<Self::Output> {
        Ok(description())
    }
}

fn description() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
    let failure =
        json!({"type": "object", "required": ["error"], "properties": {"error": schemas.subschema_for::<Error>()}});
    for Endpoint { route, describe, .. } in super::endpoints() {
        let (name, arguments, output) = describe(&mut schemas);
        let mut operation = inputs(&route, arguments.to_value());
        (operation["operationId"], operation["x-role"]) = (name.into(), json!(route.role));
        operation["responses"] = json!({
            "200": {"description": "It was done.", "content": {"application/json": {"schema": output}}},
            "default": {"description": "It failed.", "content": {"application/json": {"schema": failure}}},
        });
        paths[format!("{PREFIX}{}", route.path)][route.method.as_str().to_lowercase()] = operation;
    }
    let bearer = json!({"type": "http", "scheme": "bearer", "description": "From `skillbox token create`."});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "skillbox", "version": env!("CARGO_PKG_VERSION"), "description": "`x-role` is the least role that an operation needs."},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas.take_definitions(true), "securitySchemes": {"token": bearer}},
    })
}

/// Shares the fields of an operation's schema out among its path, its query and its body.
fn inputs(route: &Route, mut schema: Value) -> Value {
    let text = schema["description"].as_str().unwrap_or_default().to_owned();
    let (summary, more) = text.split_once("\n\n").unwrap_or((&text, ""));
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let fields = schema["properties"].as_object_mut().map(std::mem::take).unwrap_or_default();
    let (in_body, in_url): (Map<_, _>, Map<_, _>) =
        fields.into_iter().partition(|(name, _)| route.has_body() && !route.has_in_path(name));
    let parameter = |(name, schema): (String, Value)| {
        let place = if route.has_in_path(&name) { "path" } else { "query" };
        json!({"name": name, "in": place, "required": required.contains(&json!(name)), "schema": schema})
    };
    let parameters: Vec<_> = in_url.into_iter().map(parameter).collect();
    let mut operation = json!({"summary": summary, "description": more, "parameters": parameters});
    if !in_body.is_empty() {
        let required: Vec<_> = in_body.keys().filter(|name| required.contains(&json!(name))).collect();
        let body =
            json!({"type": "object", "properties": in_body, "required": required, "additionalProperties": false});
        operation["requestBody"] =
            json!({"required": !required.is_empty(), "content": {"application/json": {"schema": body}}});
    }
    operation
}
