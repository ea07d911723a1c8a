use schemars::JsonSchema;
use serde::Deserialize;
use skillbox_sdk::{Result, skill};

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The text whose words to count.
    text: String,
}

/// Counts the words in a text.
#[skill(tags = ["text"])]
fn word_count(input: Input) -> Result<usize> {
    Ok(input.text.split_whitespace().count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_white_space_separates_words() {
        assert_eq!(word_count(Input { text: " one\ttwo\n\nthree\u{3000}four ".into() }), Ok(4));
    }
}
