//! An example of config, memory and replies.

use schemars::JsonSchema;
use serde::Deserialize;
use skillbox_sdk::{Context, Error, Result, skill};

#[derive(Deserialize, JsonSchema, Default)]
#[serde(default, deny_unknown_fields)]
struct Input {
    /// A note to add at the end.
    add: Option<String>,
    /// The number of a note to delete.
    delete: Option<usize>,
    /// Whether to send the notebook as a Markdown file too.
    export: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Config {
    /// The heading above the notes.
    title: String,
    /// How many notes an agent may keep.
    #[schemars(range(min = 1, max = 10_000))]
    max_notes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self { title: "Notes".into(), max_notes: 100 }
    }
}

/// Keeps numbered notes from one conversation to the next. Call it with no input to read them.
#[skill(tags = ["memory"])]
fn notebook(input: Input, context: &Context, config: Config) -> Result<String> {
    let mut notes: Vec<String> = context.recall("notes")?.unwrap_or_default();
    let is_edit = input.add.is_some() || input.delete.is_some();

    if let Some(number) = input.delete {
        if !(1..=notes.len()).contains(&number) {
            return Err(Error::invalid_input(format!("there is no note {number}")));
        }
        notes.remove(number - 1);
    }
    if let Some(note) = input.add {
        if notes.len() >= config.max_notes {
            return Err(Error::new("the notebook is full").with_hint("Delete a note first."));
        }
        notes.push(note);
    }
    if is_edit {
        context.remember("notes", &notes)?;
        context.log(format!("{} of {} notes used", notes.len(), config.max_notes));
    }

    let mut page = format!("# {}", config.title);
    page.extend(notes.iter().zip(1..).map(|(note, number)| format!("\n{number}. {note}")));
    if input.export {
        context.post_file(&page, "notes.md", &config.title)?;
    }
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(note: &str) -> Input {
        Input { add: Some(note.into()), ..Input::default() }
    }

    #[test]
    fn notes_last_from_call_to_call() -> Result<()> {
        let context = Context::new();
        notebook(add("milk"), &context, Config::default())?;
        notebook(add("eggs"), &context, Config::default())?;
        let input = Input { delete: Some(1), export: true, ..Input::default() };
        assert_eq!(notebook(input, &context, Config::default())?, "# Notes\n1. eggs");
        assert_eq!(context.posted_files()[0].data, b"# Notes\n1. eggs");
        Ok(())
    }

    #[test]
    fn a_full_notebook_refuses_more() -> Result<()> {
        let context = Context::new().with_config("max_notes", 1);
        notebook(add("milk"), &context, context.config()?)?;
        assert_eq!(notebook(add("eggs"), &context, context.config()?).unwrap_err().message, "the notebook is full");
        Ok(())
    }
}
