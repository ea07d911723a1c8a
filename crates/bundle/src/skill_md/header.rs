//! The header's YAML. People write `key: any text at all`, which is often not YAML, or YAML for something else.

use std::fmt::Write as _;

use serde_json::{Map, Value};
use skillbox_model::Result;
use skillbox_model::text::{excerpt, one_line};

use crate::invalid;

const MAX_BYTES: usize = 48 << 10;
/// YAML allows 1,024 as they are written, which may be with escapes.
const MAX_KEY_CHARS: usize = 160;
/// Unquoted, the value of one of these is the text that was written, even where it looks like a list or a number.
const TEXTS: [&str; 8] =
    ["name", "label", "description", "use_when", "when_to_use", "argument-hint", "argument_hint", "version"];

pub(super) fn read(yaml: &str) -> Result<Map<String, Value>> {
    if yaml.len() > MAX_BYTES {
        return Err(invalid(
            &format!("its header is larger than {} KiB", MAX_BYTES >> 10),
            "Move the text into the body.",
        ));
    }
    // The whole may be sound where a part alone is not: one entry can refer to another.
    let whole = parse(yaml).ok();
    let mut header = Map::new();
    for (number, entry) in entries(yaml) {
        let fault = |problem: &str| {
            invalid(
                &format!("line {number}: {problem}"),
                "Write `key: value`, with quotes around a value that has punctuation.",
            )
        };
        let written =
            entry.split_once(':').map(|(key, rest)| (key.trim(), rest)).filter(|(_, rest)| is_on_the_first_line(rest));
        let from_whole =
            || Some([(written?.0.to_owned(), whole.as_ref()?.get(written?.0)?.clone())].into_iter().collect());
        let values = match (parse(entry).or_else(|problem| from_whole().ok_or(problem)), written) {
            (Ok(values), Some((key, rest))) if TEXTS.contains(&key) && is_misread(values.get(key), rest) => {
                literally(key, rest)
            }
            (Ok(values), _) => values,
            (Err(_), Some((key, rest))) => literally(key, rest),
            (Err(problem), None) => match whole {
                Some(whole) => return Ok(whole),
                None => return Err(fault(&format!("its header is not YAML: {}", excerpt(&one_line(&problem), 200)))),
            },
        };
        for (key, value) in values {
            if has_a_long_key(&key, &value) {
                return Err(fault(&format!("a key is longer than {MAX_KEY_CHARS} characters")));
            }
            if header.insert(key.clone(), value).is_some() {
                return Err(fault(&format!("`{}` is given a second time", excerpt(&key, 50))));
            }
        }
    }
    Ok(header)
}

fn has_a_long_key(key: &str, value: &Value) -> bool {
    key.chars().count() > MAX_KEY_CHARS
        || value.as_object().into_iter().flatten().any(|(key, value)| has_a_long_key(key, value))
        || value.as_array().into_iter().flatten().any(|item| has_a_long_key("", item))
}

/// By the core schema of YAML 1.2, as clients read it: `no` and `2026-03-01` are text.
fn parse(yaml: &str) -> Result<Map<String, Value>, String> {
    let options =
        serde_saphyr::options! { strict_booleans: true, allow_numeric_underscores: false, with_snippet: false };
    let parsed = serde_saphyr::from_str_with_options::<Option<_>>(yaml, options);
    parsed.map(Option::unwrap_or_default).map_err(|cause| cause.to_string())
}

/// Each top-level key with all its lines, and the number of the first in the file.
fn entries(yaml: &str) -> Vec<(usize, &str)> {
    let (mut starts, mut offset) = (vec![(2, 0)], 0);
    for (number, line) in (2..).zip(yaml.split_inclusive('\n')) {
        if offset > 0 && line.contains(':') && line.starts_with(|c: char| c.is_alphanumeric() || "_\"'$".contains(c)) {
            starts.push((number, offset));
        }
        offset += line.len();
    }
    let ends = starts.iter().skip(1).map(|(_, start)| *start).chain([yaml.len()]);
    starts.iter().zip(ends).map(|((number, start), end)| (*number, &yaml[*start..end])).collect()
}

fn is_on_the_first_line(value: &str) -> bool {
    let first = value.lines().next().unwrap_or_default().trim();
    !first.is_empty() && !first.starts_with(['|', '>']) && !first.starts_with("# ")
}

fn is_misread(value: Option<&Value>, written: &str) -> bool {
    let written = written.trim();
    let is_quoted = written.starts_with(['"', '\'']);
    let is_cut_at_a_hash = written.split(" #").skip(1).any(|after| !after.starts_with(' '));
    !is_quoted && (!value.is_some_and(Value::is_string) || is_cut_at_a_hash || written.starts_with(['!', '&']))
}

fn literally(key: &str, written: &str) -> Map<String, Value> {
    let lines =
        written.lines().filter(|line| !line.starts_with('#')).map(|line| line.split(" # ").next().unwrap_or(line));
    Map::from_iter([(key.to_owned(), one_line(&lines.collect::<Vec<_>>().join(" ")).into())])
}

pub(super) fn write_entry(key: &str, value: &Value) -> String {
    // On the key's own line, it would be read back as text.
    let gap = if TEXTS.contains(&key) && !value.is_string() { "\n  " } else { " " };
    format!("{}:{gap}{}\n", write(&key.into()), write(value))
}

/// JSON is YAML. Words that need no quotes get none.
fn write(value: &Value) -> String {
    const NOT_TEXT: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_plain = |text: &&str| {
        text.starts_with(char::is_alphabetic)
            && !text.ends_with(' ')
            && text.chars().all(|c| c.is_alphanumeric() || " -_.,;()/'\"?!+&".contains(c))
            && !NOT_TEXT.contains(&text.to_lowercase().as_str())
    };
    if let Some(text) = value.as_str().filter(is_plain) {
        return text.to_owned();
    }
    value.to_string().chars().fold(String::new(), |mut yaml, c| {
        // JSON takes these as they are, and YAML does not.
        if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') {
            let _ = write!(yaml, "\\u{:04x}", u32::from(c));
        } else {
            yaml.push(c);
        }
        yaml
    })
}
