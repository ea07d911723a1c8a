//! A guest that makes the host calls that it is told to, and reports all that it is given.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use skillbox_sdk::{Context, Error, HttpRequest, HttpResponse, Result, skill};

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// Each is the name of a call, and then its arguments.
    steps: Vec<Vec<Value>>,
    /// Whether a failed step fails the run.
    #[serde(default)]
    strict: bool,
}

/// Makes host calls on request.
#[skill]
fn relay(input: Input, context: &Context) -> Result<Vec<Value>> {
    let answer = |step: &Vec<Value>| {
        call(context, step).or_else(|error| if input.strict { Err(error) } else { Ok(failure(&error)) })
    };
    input.steps.iter().map(answer).collect()
}

fn call(context: &Context, step: &[Value]) -> Result<Value> {
    let value = |index: usize| step.get(index).unwrap_or(&Value::Null);
    let text = |index| value(index).as_str().unwrap_or_default();
    let number = |index, default| value(index).as_u64().unwrap_or(default);
    Ok(match text(0) {
        "http" => response(&context.http(&request(text(1), text(2), value(3)))?),
        "get_all" => {
            let requests: Vec<_> = (1..step.len()).map(|index| HttpRequest::new("GET", text(index))).collect();
            context.http_all(&requests)?.iter().map(|answer| answer.as_ref().map_or_else(failure, response)).collect()
        }
        "hosts" => json!(context.get_hosts()?),
        "shell" => context.run_on_host(text(1), text(2)).map(|ran| json!([ran.exit_code, ran.stdout, ran.stderr]))?,
        "read" => json!(context.read_file(text(1), text(2), number(3, 1), number(4, 200) as u32)?),
        "read_raw" => json!(context.read_file_raw(text(1), text(2), number(3, 1), number(4, 200) as u32)?),
        "tool" => json!(context.execute_tool(text(1), value(2))?),
        "ingest" => json!(context.ingest_document(&text(2).repeat(number(3, 1) as usize), text(1))?),
        "knowledge" => json!(context.search_knowledge(text(1), 5)?),
        "history" => json!(context.search_history(text(1), 10)?),
        "schedule" => context.schedule_task("a task", text(1), text(2), value(3))?,
        "schedules" => json!(context.list_schedules()?),
        "reschedule" => json!(context.update_schedule(text(1), value(2))?),
        "unschedule" => json!(context.delete_schedule(text(1))?),
        "say" => json!(context.post_message(text(1))?),
        "post" => json!(context.post_message_to(text(1), text(2))?),
        "post_file" => json!(context.post_file_to(text(1), text(2), text(3), text(4))?),
        "count" => {
            let count = context.recall::<u64>("count")?.unwrap_or(0) + 1;
            context.remember("count", &count).map(|()| json!(count))?
        }
        "sleep" => {
            std::thread::sleep(Duration::from_millis(number(1, 0)));
            Value::Null
        }
        other => panic!("no such call: {other}"),
    })
}

fn request(method: &str, url: &str, options: &Value) -> HttpRequest {
    let mut request = HttpRequest::new(method, url);
    for (name, value) in options["headers"].as_object().into_iter().flatten() {
        request = request.header(name, value.as_str().unwrap_or_default());
    }
    request.body = serde_json::from_value(options["bytes"].clone()).unwrap_or_default();
    request.timeout_ms = options["timeout_ms"].as_u64().map(|millis| millis as u32);
    request
}

fn response(response: &HttpResponse) -> Value {
    let headers: serde_json::Map<_, _> =
        response.headers.iter().map(|(name, value)| (name.clone(), json!(value))).collect();
    let shown = &response.body[..response.body.len().min(4000)];
    let body = std::str::from_utf8(shown).map_or_else(|_| json!(shown), |text| json!(text));
    json!({"status": response.status, "url": response.url, "headers": headers, "body": body, "size": response.body.len()})
}

fn failure(error: &Error) -> Value {
    json!({"error": error.code, "message": error.message, "hint": error.hint})
}
