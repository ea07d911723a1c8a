//! The safe tools. Each is another spelling of a [`Call`], so `execute_tool` is no way around the gate.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text::excerpt;
use crate::{Call, Code, Error, Result};

pub const SAFE_TOOLS: [&str; 16] = [
    "read_file",
    "search_history",
    "search_audit",
    "search_knowledge",
    "list_knowledge",
    "list_schedules",
    "list_skills",
    "list_tasks",
    "memory_manage",
    "parse_time",
    "web_search",
    "fetch_url",
    "http_probe",
    "browser_screenshot",
    "browser_read_page",
    "browser_read_table",
];

const MAX_INPUT_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRange {
    pub host: String,
    pub path: String,
    pub start_line: u64,
    pub lines: u32,
    pub raw: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Probe {
    pub url: String,
    pub method: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub timeout_seconds: f64,
    pub follow_redirects: bool,
    pub verify_ssl: bool,
    pub retries: u32,
    pub retry_delay_seconds: f64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Browse {
    pub url: String,
    /// How long to let the page's scripts work after it has loaded.
    pub wait_seconds: f64,
    pub take: Take,
}

/// What to bring back from a page.
#[derive(Debug, Clone, PartialEq)]
pub enum Take {
    Text { selector: Option<String>, max_chars: usize, selector_timeout_seconds: f64 },
    Table { index: u32 },
    Screenshot { full_page: bool },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryRequest {
    pub action: MemoryAction,
    /// Without one, writes are personal, and reads look at personal memory and then at shared.
    pub scope: Option<MemoryScope>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MemoryAction {
    Save { key: String, json: String },
    Get { key: String },
    Delete { key: String },
    List,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryScope {
    Personal,
    #[serde(alias = "shared")]
    Global,
}

/// A search of the audit log. Every field that is set must match.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct AuditQuery {
    pub skill: Option<String>,
    /// Text anywhere in the record.
    pub keywords: Vec<String>,
    /// The start of the record's time, such as `2027-01`.
    pub date: Option<String>,
    pub has_error: Option<bool>,
    pub min_duration_ms: Option<f64>,
    pub limit: usize,
}

/// The call that a tool stands for. A tool that is not one of the safe ones is `denied`.
pub fn translate_tool(name: &str, input: &str) -> Result<Call> {
    if !SAFE_TOOLS.contains(&name) {
        let hint = format!("No permission opens it. The tools are {}.", SAFE_TOOLS.join(", "));
        return Err(Error::new(Code::Denied, format!("the tool `{}` is not allowed", excerpt(name, 50)), hint));
    }
    let hint = "The context API reference lists each tool's arguments.";
    let invalid = |problem| Error::invalid_input(problem, hint).about(name);
    let values = Some(input)
        .filter(|input| input.len() <= MAX_INPUT_BYTES)
        .and_then(|input| serde_json::from_str::<Option<_>>(input).ok());
    let values = values.ok_or_else(|| invalid("its input is not a JSON object of at most 1 MiB".to_owned()))?;
    crate::json::check_numbers(input.as_bytes()).map_err(|cause| invalid(cause.to_string()))?;
    let mut arguments = Arguments(values.unwrap_or_default());
    let call = call(name, &mut arguments).map_err(invalid)?;
    // A misspelt option would otherwise be silently left at its default.
    arguments
        .0
        .keys()
        .next()
        .map_or(Ok(call), |unknown| Err(invalid(format!("it has no argument `{}`", excerpt(unknown, 50)))))
}

fn call(name: &str, arguments: &mut Arguments) -> Result<Call, String> {
    Ok(match name {
        "read_file" => Call::ReadFile(FileRange {
            host: arguments.required("host")?,
            path: arguments.required("path")?,
            start_line: arguments.or("start_line", 1)?,
            lines: arguments.or("lines", 200)?,
            raw: arguments.or("raw", false)?,
        }),
        "search_history" => {
            Call::SearchHistory { query: arguments.required("query")?, limit: arguments.or("limit", 10)? }
        }
        "search_knowledge" => {
            Call::SearchKnowledge { query: arguments.required("query")?, limit: arguments.or("limit", 5)? }
        }
        "search_audit" => Call::SearchAudit(AuditQuery {
            skill: arguments.optional("tool_name")?,
            keywords: ["keyword", "host", "user"]
                .into_iter()
                .filter_map(|key| arguments.optional(key).transpose())
                .collect::<Result<_, _>>()?,
            date: arguments.optional("date")?,
            has_error: match (arguments.optional::<String>("status")?.as_deref(), arguments.optional("has_error")?) {
                (Some("ok" | "success" | "completed"), _) => Some(false),
                (Some("error" | "failed"), _) => Some(true),
                (Some(_), _) => return Err("`status` must be ok or error".to_owned()),
                (None, has_error) => has_error,
            },
            min_duration_ms: arguments.optional("min_duration_ms")?,
            limit: arguments.up_to("limit", 20, 200)?,
        }),
        "list_knowledge" => Call::ListKnowledge,
        "list_schedules" => Call::ListSchedules,
        "list_skills" => Call::ListSkills,
        "list_tasks" => Call::ListTasks { id: arguments.optional("task_id")? },
        "memory_manage" => {
            Call::ManageMemory(MemoryRequest { action: memory_action(arguments)?, scope: arguments.optional("scope")? })
        }
        "parse_time" => {
            Call::ParseTime { expression: arguments.required("expression")?, zone: arguments.optional("timezone")? }
        }
        "web_search" => {
            Call::WebSearch { query: arguments.required("query")?, limit: arguments.up_to("max_results", 5, 10)? }
        }
        "fetch_url" => Call::FetchUrl { url: arguments.required("url")? },
        "http_probe" => Call::Probe(probe(arguments)?),
        browser => Call::Browse(Browse {
            url: arguments.required("url")?,
            wait_seconds: arguments.up_to("wait_seconds", 0.0, 10.0)?,
            take: match browser {
                "browser_screenshot" => Take::Screenshot { full_page: arguments.or("full_page", false)? },
                "browser_read_table" => Take::Table { index: arguments.or("table_index", 0)? },
                _ => Take::Text {
                    selector: arguments.optional("selector")?,
                    max_chars: arguments.up_to("max_chars", 16_000, 32_000)?,
                    selector_timeout_seconds: arguments.up_to("wait_timeout_seconds", 10.0, 60.0)?,
                },
            },
        }),
    })
}

fn memory_action(arguments: &mut Arguments) -> Result<MemoryAction, String> {
    let (key, value) = (arguments.required("key"), arguments.required::<Value>("value"));
    Ok(match arguments.required::<String>("action")?.as_str() {
        "save" => MemoryAction::Save { key: key?, json: value?.to_string() },
        "get" | "recall" | "read" => MemoryAction::Get { key: key? },
        "delete" => MemoryAction::Delete { key: key? },
        "list" => MemoryAction::List,
        _ => return Err("`action` must be save, get, list or delete".to_owned()),
    })
}

fn probe(arguments: &mut Arguments) -> Result<Probe, String> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Headers {
        Map(BTreeMap<String, String>),
        List(Vec<Header>),
    }
    #[derive(Deserialize)]
    struct Header {
        name: String,
        value: String,
    }
    if arguments.optional::<String>("host")?.is_some_and(|host| !host.is_empty() && host != crate::LOCALHOST) {
        return Err("it probes from this machine only; to probe from another `host`, run curl there".to_owned());
    }
    Ok(Probe {
        url: arguments.required("url")?,
        method: arguments.or("method", "GET".to_owned())?,
        headers: match arguments.or("headers", Headers::List(Vec::new()))? {
            Headers::Map(map) => map.into_iter().collect(),
            Headers::List(list) => list.into_iter().map(|header| (header.name, header.value)).collect(),
        },
        body: arguments.or("body", String::new())?,
        timeout_seconds: arguments.up_to("timeout", 30.0, 120.0)?,
        follow_redirects: arguments.or("follow_redirects", true)?,
        verify_ssl: arguments.or("verify_ssl", true)?,
        retries: arguments.up_to("retries", 0, 5)?,
        retry_delay_seconds: arguments.up_to("retry_delay", 1.0, 30.0)?,
    })
}

struct Arguments(Map<String, Value>);

impl Arguments {
    fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, String> {
        serde_json::from_value(self.0.remove(key).unwrap_or_default())
            .map_err(|cause| format!("`{key}` is wrong: {}", excerpt(&cause.to_string(), 150)))
    }

    fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, String> {
        self.optional(key)?.ok_or_else(|| format!("`{key}` is required"))
    }

    fn or<T: DeserializeOwned>(&mut self, key: &str, default: T) -> Result<T, String> {
        Ok(self.optional(key)?.unwrap_or(default))
    }

    fn up_to<T: DeserializeOwned + PartialOrd + Default + std::fmt::Display + Copy>(
        &mut self,
        key: &str,
        default: T,
        most: T,
    ) -> Result<T, String> {
        Some(self.or(key, default)?)
            .filter(|value| (T::default()..=most).contains(value))
            .ok_or_else(|| format!("`{key}` must be from 0 to {most}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_safe_tools_translate() {
        let input_for = |tool: &str| match tool {
            "read_file" => r#"{"host": "localhost", "path": "/a"}"#,
            "search_history" | "search_knowledge" | "web_search" => r#"{"query": "q"}"#,
            "memory_manage" => r#"{"action": "list"}"#,
            "parse_time" => r#"{"expression": "now"}"#,
            listing if listing.starts_with("list") || listing == "search_audit" => "{}",
            _ => r#"{"url": "u"}"#,
        };
        let names: std::collections::BTreeSet<_> =
            SAFE_TOOLS.map(|tool| translate_tool(tool, input_for(tool)).unwrap().name()).into();
        assert_eq!(names.len(), SAFE_TOOLS.len(), "each tool is a call of its own");
        for tool in ["run_command", "execute_tool", "browser_click", "READ_FILE"] {
            assert_eq!(translate_tool(tool, "{}").unwrap_err().code, Code::Denied);
        }
    }

    #[test]
    fn a_bad_argument_is_named() {
        for (input, words) in [
            ("null", "`url` is required"),
            (r#"{"url": "u", "retries": 6}"#, "`retries`"),
            ("[]", "JSON object"),
            (r#"{"url": "u", "follow_redirect": false}"#, "no argument `follow_redirect`"),
        ] {
            assert!(translate_tool("http_probe", input).unwrap_err().message.contains(words), "{input}");
        }
    }
}
