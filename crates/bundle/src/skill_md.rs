//! SKILL.md: a YAML header between `---` lines, and then the instructions.

mod header;

use serde_json::{Map, Value, json};
use skillbox_model::{Definition, Error, Kind, Result, SkillName};

use crate::invalid;

const SHAPE: &str = "Start the file with a line `---`, then `name: ...`, `description: ...` and another `---`.";
const APPROVAL: [&str; 3] = ["requires_user_approval", "requires-user-approval", "requires_approval"];

pub struct Parsed<'a> {
    pub definition: Definition,
    pub body: &'a str,
}

/// `text` has plain line ends. `folder` names the skill if its header does not.
pub fn parse<'a>(text: &'a str, folder: &str) -> Result<Parsed<'a>> {
    let (yaml, body) = split(text)?;
    let header = header::read(yaml)?;
    let get =
        |keys: &[&str]| keys.iter().find_map(|key| header.get_key_value(*key).filter(|(_, value)| !value.is_null()));
    let text = |keys: &[&str]| {
        get(keys).map(|(key, value)| as_text(key, value)).transpose().map(|text| text.filter(|text| !text.is_empty()))
    };
    let flag = |keys: &[&str]| get(keys).map(|(key, value)| as_flag(key, value)).transpose();

    let written = text(&["name"])?.unwrap_or_else(|| folder.to_owned());
    let name = SkillName::slug_of(&written)?;
    let description = text(&["description"])?.ok_or_else(|| {
        invalid("its header has no `description`", "Add one that says what the skill does: models choose skills by it.")
    })?;
    let metadata = |key: &str| header.get(key).or_else(|| header.get("metadata")?.get(key)).and_then(Value::as_str);
    // The standard has authors put keys of their own under `metadata`.
    let approval = get(&APPROVAL)
        .or_else(|| APPROVAL.iter().find_map(|key| header.get("metadata")?.as_object()?.get_key_value(*key)));
    let definition = json!({
        "name": name,
        "label": text(&["label"])?.or((name.as_str() != written).then_some(written)),
        "description": description,
        "input_schema": {"type": "object"},
        "version": metadata("version").filter(|version| semver::Version::parse(version).is_ok()),
        "author": metadata("author"),
        "homepage": metadata("homepage"),
        "tags": header.get("tags").and_then(as_words).unwrap_or_default(),
        "requires_skills": get(&["requires_skills", "requires-skills"]).map_or(Some(Vec::new()), |(_, value)| as_words(value)).ok_or_else(|| unfit("requires_skills", "a list of names"))?,
        "use_when": text(&["use_when", "use-when", "when_to_use", "when-to-use"])?,
        "requires_user_approval": approval.map(|(key, value)| as_flag(key, value)).transpose()?.unwrap_or(false),
        "sequence": get(&["sequence"]).map(|(key, value)| as_number(key, value)).transpose()?,
        "agents": get(&["agents"]).map_or(Some(Vec::new()), |(_, value)| as_words(value)).ok_or_else(|| unfit("agents", "a list of names"))?,
        "starts_disabled": flag(&["active"])? == Some(false),
        "invocable": {
            "by_model": flag(&["disable-model-invocation", "disable_model_invocation"])? != Some(true),
            "by_user": flag(&["user-invocable", "user-invokable", "user_invocable"])? != Some(false),
        },
        "argument_hint": text(&["argument-hint", "argument_hint"])?,
        "header": header,
    });
    Ok(Parsed { definition: Definition::parse(&definition.to_string(), Kind::Instructions)?, body })
}

/// Whether a text starts as a SKILL.md does.
pub fn is_one(text: &str) -> bool {
    text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}').starts_with("---")
}

/// The header's text and the body.
pub fn split(text: &str) -> Result<(&str, &str)> {
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), *end, line.trim_end()))
    });
    let Some((_, first, "---")) = lines.find(|(.., line)| !line.is_empty()) else {
        return Err(invalid(if text.trim().is_empty() { "it is empty" } else { "it has no header" }, SHAPE));
    };
    let (last, rest, _) =
        lines.find(|(.., line)| *line == "---").ok_or_else(|| invalid("its header never ends", SHAPE))?;
    Ok((&text[first..last], &text[rest..]))
}

/// A file that any YAML parser reads as exactly this header, whatever liberties the original took.
pub fn render(header: &Map<String, Value>, body: &str) -> String {
    let lines = header.iter().map(|(key, value)| header::write_entry(key, value));
    format!("---\n{}---\n{body}", lines.collect::<String>())
}

fn as_text(key: &str, value: &Value) -> Result<String> {
    let list = || Some(value.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join("; "));
    value.as_str().map(|text| text.trim().to_owned()).or_else(list).ok_or_else(|| unfit(key, "text"))
}

/// These guard things, so a value that is unclear is an error and not a no.
fn as_flag(key: &str, value: &Value) -> Result<bool> {
    match value.as_str().map_or_else(|| value.to_string(), str::to_lowercase).as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(unfit(key, "true or false")),
    }
}

fn as_number(key: &str, value: &Value) -> Result<i32> {
    value.as_str().map_or_else(|| value.to_string(), String::from).parse().map_err(|_| unfit(key, "a whole number"))
}

fn as_words(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::String(text) => Some(text.split(',').map(str::trim).filter(|word| !word.is_empty()).collect()),
        other => other.as_array()?.iter().map(Value::as_str).collect(),
    }
}

fn unfit(key: &str, form: &str) -> Error {
    invalid(&format!("`{key}` in its header is not {form}"), "Correct that line, or delete it.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn definition(header: &str) -> Result<Definition> {
        parse(&format!("---\n{header}\n---\nBody"), "Its Folder").map(|parsed| parsed.definition)
    }

    #[test]
    fn a_description_reads_as_its_author_meant_it() {
        for (written, meant) in [
            ("Rotate logs. Use when: full", "Rotate logs. Use when: full"),
            ("Use when:\n  the disk: is full", "Use when: the disk: is full"),
            (">\n  Rotate\n  logs", "Rotate logs"),
            ("|\n  One\n  Two: 2", "One\nTwo: 2"),
            ("Before --- after", "Before --- after"),
            ("Fix issue #12 in C#  # a comment", "Fix issue #12 in C#"),
            ("[Beta] Rotate", "[Beta] Rotate"),
            ("\"Quoted\" at first", "\"Quoted\" at first"),
            ("`code` *first*", "`code` *first*"),
            ("*Bold* first", "*Bold* first"),
            ("'it''s'", "it's"),
            ("404", "404"),
            ("{{ not a template }}", "{{ not a template }}"),
        ] {
            assert_eq!(definition(&format!("description: {written}\nlicense: MIT")).unwrap().description, meant);
        }
    }

    #[test]
    fn every_field_is_read_and_unknown_keys_are_kept_as_written() {
        let header = "description: d\nwhen_to_use: w\nrequires_user_approval: yes\nagents: a, b\nactive: false\nsequence: 3\n\
            argument-hint: [host] [days]\ndisable-model-invocation: true\ndate: 2026-03-01\nversion: 1.10\nno: no\nmetadata: {a: {b: 1}}";
        let read = json!(definition(header).unwrap());
        let expected = json!({
            "name": "its-folder", "label": "Its Folder", "use_when": "w", "requires_user_approval": true, "agents": ["a", "b"],
            "starts_disabled": true, "sequence": 3, "argument_hint": "[host] [days]", "invocable": {"by_model": false, "by_user": true},
        });
        assert!(expected.as_object().unwrap().iter().all(|(key, value)| read[key] == *value), "{read:#}");
        assert!(
            definition("description: d\nmetadata: {requires_user_approval: 'true'}").unwrap().requires_user_approval
        );
        let kept = ["date", "version", "no", "metadata"].map(|key| &read["header"][key]);
        assert_eq!(json!(kept), json!(["2026-03-01", "1.10", "no", {"a": {"b": 1}}]));
    }

    #[test]
    fn each_fault_is_named() {
        let laughs = (1..30).map(|n| format!("\nk{n}: &a{n} [*a{0}, *a{0}, *a{0}]", n - 1));
        for (header, named) in [
            ("name: a".to_owned(), "no `description`"),
            ("description: a\ndescription: b".to_owned(), "line 3"),
            ("description: d\nrequires_user_approval: maybe".to_owned(), "true or false"),
            ("description: d\nagents: [a b]".to_owned(), "an agent's name"),
            ("description: d\nmetadata:\n  a: [\n".to_owned(), "line 3"),
            ("just words".to_owned(), "line 2"),
            (format!("description: d\nx: {}", "x".repeat(100_000)), "larger than"),
        ] {
            let message = definition(&header).unwrap_err().message;
            assert!(message.contains(named), "{message}");
        }
        let bomb = definition(&format!("description: d\nk0: &a0 [x]{}", laughs.collect::<Vec<_>>().concat()));
        assert!(bomb.is_err() || json!(bomb.unwrap()).to_string().len() < 10_000);
        assert!(parse("# Title", "a").is_err_and(|error| error.message.contains("no header")));
        assert!(parse("---\ndescription: d", "a").is_err_and(|error| error.message.contains("never ends")));
    }

    #[test]
    fn a_rendered_header_reads_back_the_same() {
        let header = json!({
            "name": "a", "description": "Use: it #1\n\u{85}\u{2028}\u{7f}'\"", "true": "null", "1": "1e3", "a: b": ["x, y", {"z": null}],
            "plain": "Just words, and (more).", "trailing": "space ", "n": 1.5,
        });
        let text = render(header.as_object().unwrap(), "\nBody\n");
        let parsed = parse(&text, "").unwrap();
        assert_eq!((json!(parsed.definition.header), parsed.body), (header, "\nBody\n"));
        assert!(text.contains("\nplain: Just words, and (more).\n"), "{text}");
    }
}
