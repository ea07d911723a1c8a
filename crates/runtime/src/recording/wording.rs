//! Calls, replies and results as a recording holds them and a replay compares them: in words, and without secrets.

use std::fmt::Write as _;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skillbox_capabilities::Vault;
use skillbox_model::text::excerpt;
use skillbox_model::{Call, Config, Digest, HttpRequest, MASK, Post, Reply, Result, Services};

/// Of longer contents, the start is shown and the digest compared.
const SHOWN_CHARS: usize = 4000;
/// A header with one of these in its name holds a credential.
const CREDENTIALS: [&str; 7] = ["auth", "cookie", "token", "secret", "password", "api-key", "apikey"];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Made {
    pub(crate) text: String,
    /// Whether it changes anything or reaches beyond the run. A version may make the others as it likes.
    pub(crate) is_effect: bool,
}

pub(crate) struct Wording {
    vault: Vault,
    short_secrets: Vec<String>,
    has_met_one: AtomicBool,
}

impl Wording {
    pub(crate) fn new(services: &Services, config: &Config, given: &Config) -> Result<Self> {
        let vault = Vault::also_masking(services, config.secrets().chain(given.secrets()))?;
        Ok(Self {
            vault,
            short_secrets: [config.short_secrets(), given.short_secrets()].concat(),
            has_met_one: false.into(),
        })
    }

    /// Whether anything that it has worded holds a secret that is too short to be masked.
    pub(super) fn has_let_one_through(&self) -> bool {
        self.has_met_one.load(Ordering::Relaxed)
    }

    fn mask(&self, text: &mut String) {
        self.vault.mask(text);
        self.look_through(text.as_bytes());
    }

    fn mask_bytes(&self, bytes: &mut Vec<u8>) {
        self.vault.mask_bytes(bytes);
        self.look_through(bytes);
    }

    fn look_through(&self, bytes: &[u8]) {
        let is_there = |secret: &String| bytes.windows(secret.len()).any(|part| part == secret.as_bytes());
        self.has_met_one.fetch_or(self.short_secrets.iter().any(is_there), Ordering::Relaxed);
    }

    pub(crate) fn of(&self, call: &Call) -> Made {
        let is_effect = match call {
            Call::Recall { .. } | Call::MemoryKeys | Call::HostAliases => false,
            Call::ExecuteTool { name, .. } => name != "parse_time",
            _ => true,
        };
        let text = match call {
            Call::Http(request) => self.of_request(request),
            Call::Post { channel, post: Post::File(file) } => {
                let about =
                    self.of_json(json!({"channel": channel, "filename": file.filename, "caption": file.caption}));
                format!("{} {about}\n  {}", call.name(), self.of_bytes(&file.data))
            }
            _ => {
                let arguments =
                    json!(call).as_object_mut().and_then(|tagged| tagged.values_mut().next().map(Value::take));
                format!("{} {}", call.name(), arguments.map(|arguments| self.of_json(arguments)).unwrap_or_default())
            }
        };
        Made { text, is_effect }
    }

    fn of_request(&self, HttpRequest { method, url, headers, body, trusts_anyone, .. }: &HttpRequest) -> String {
        let mut text = format!("{} {}", self.of_bytes(method.to_uppercase().as_bytes()), self.of_bytes(url.as_bytes()));
        let mut headers: Vec<_> = headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())).collect();
        headers.sort();
        self.mask_headers(&mut headers);
        let unchecked = trusts_anyone.then(|| "(the certificate is not checked)".to_owned());
        let lines = headers.iter().map(|(name, value)| format!("{name}: {value}")).chain(unchecked);
        for line in
            lines.map(|line| self.of_bytes(line.as_bytes())).chain((!body.is_empty()).then(|| self.of_bytes(body)))
        {
            let _ = write!(text, "\n  {line}");
        }
        text
    }

    fn of_json(&self, mut value: Value) -> String {
        self.mask_json(&mut value);
        self.of_bytes(value.to_string().as_bytes())
    }

    /// Its further lines are indented, so that none can pass for a call.
    fn of_bytes(&self, bytes: &[u8]) -> String {
        let mut bytes = bytes.to_vec();
        self.mask_bytes(&mut bytes);
        let text = str::from_utf8(&bytes).unwrap_or_default();
        let shown = excerpt(text, SHOWN_CHARS);
        let rest = (shown.as_bytes() != bytes).then(|| format!("({} bytes, {})", bytes.len(), Digest::of(&bytes)));
        shown.replace('\n', "\n    ") + &rest.unwrap_or_default()
    }

    /// The output, or the error's code and first line. A traceback's line numbers move with every edit.
    pub(crate) fn ending(&self, result: &Result<String>) -> String {
        let mut text = match result {
            Ok(output) => output.clone(),
            Err(error) => format!("error[{}]: {}", error.code, error.message.lines().next().unwrap_or_default()),
        };
        self.mask(&mut text);
        text
    }

    pub(super) fn masked(&self, mut answer: Result<Reply>) -> Result<Reply> {
        let texts = match &mut answer {
            Ok(Reply::Text(text) | Reply::OptionalText(Some(text))) => vec![text],
            Ok(Reply::Names(names)) => names.iter_mut().collect(),
            Ok(Reply::Command(ran)) => vec![&mut ran.stdout, &mut ran.stderr],
            Ok(Reply::Http(response)) => {
                self.mask_bytes(&mut response.body);
                self.mask_headers(&mut response.headers);
                vec![&mut response.url]
            }
            Ok(Reply::Done | Reply::Flag(_) | Reply::Count(_) | Reply::OptionalText(None)) => Vec::new(),
            Err(error) => vec![&mut error.message, &mut error.hint],
        };
        for text in texts {
            self.mask(text);
        }
        answer
    }

    /// A placeholder stays, since it says which secret is used.
    fn mask_headers(&self, headers: &mut [(String, String)]) {
        for (name, value) in headers {
            let name = name.replace('_', "-");
            if CREDENTIALS.iter().any(|word| name.contains(word)) && !Vault::has_placeholder(value) {
                MASK.clone_into(value);
            }
            self.mask(value);
        }
    }

    pub(super) fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.mask_json(member)),
            _ => {}
        }
    }
}

/// Masks the fields of an input that its schema marks as secret, and returns what they held.
pub(super) fn take_secrets(input: &mut Value, schema: &Value) -> Config {
    let (mut taken, mut pending) = (Vec::new(), vec![(input, schema)]);
    while let Some((value, schema)) = pending.pop() {
        match value {
            _ if schema["writeOnly"] == true || schema["format"] == "password" => {
                taken.push(std::mem::replace(value, MASK.into()));
            }
            Value::Array(items) => pending.extend(items.iter_mut().map(|item| (item, &schema["items"]))),
            Value::Object(members) => {
                pending.extend(members.iter_mut().map(|(name, member)| (member, &schema["properties"][name])));
            }
            _ => {}
        }
    }
    Config::new(serde_json::Map::new(), [].into(), taken.iter().collect())
}
