//! An example of the web and memory together.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use skillbox_sdk::{Context, Result, skill};

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The page to watch.
    url: String,
}

/// Says which lines of a web page's text have changed since the last time that it was asked.
#[skill(permissions = ["http:*"], tags = ["network"])]
fn page_watcher(input: Input, context: &Context) -> Result<String> {
    let now = context.execute_tool("fetch_url", &json!({"url": input.url}))?;
    let before: Option<String> = context.recall(&input.url)?;
    context.remember(&input.url, &now)?;
    let scope = if now.ends_with("chars]") { "\n(The page is long, so only its start is watched.)" } else { "" };
    Ok(before.map_or_else(|| format!("Now watching {}.", input.url), |before| changes(&before, &now)) + scope)
}

fn changes(before: &str, now: &str) -> String {
    let only_in = |text: &str, other: &str, mark: char| -> Vec<String> {
        text.lines()
            .filter(|line| !other.lines().any(|one| one == *line))
            .map(|line| format!("{mark} {line}"))
            .collect()
    };
    match [only_in(before, now, '-'), only_in(now, before, '+')].concat() {
        _ if before == now => "No change.".to_owned(),
        lines if lines.is_empty() => "The same lines have been moved or repeated.".to_owned(),
        lines => lines.join("\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_that_came_or_went_are_shown() {
        assert_eq!(changes("Shop\nSold out", "Shop\nIn stock"), "- Sold out\n+ In stock");
        assert_ne!(changes("a\nb", "b\na"), changes("a\nb", "a\nb"));
    }
}
