//! Handling text that someone else wrote.

use std::borrow::Cow;
use std::fmt::Write as _;

/// Decodes a file that a person saved: UTF-8, or whatever its byte order mark says.
/// Returns `None` rather than guess at anything else.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed).then_some(text)
}

/// Cuts `text` to `limit` characters and a marker, if it has more, and says whether it did.
pub fn cut(text: &mut String, limit: usize) -> bool {
    let end = (text.len() > limit).then(|| text.char_indices().nth(limit)).flatten();
    end.inspect(|(end, _)| *text = format!("{}\n... [truncated at {limit} chars]", &text[..*end])).is_some()
}

/// The first `limit` characters, with an ellipsis if there were more.
pub fn excerpt(text: &str, limit: usize) -> Cow<'_, str> {
    match text.char_indices().nth(limit) {
        Some((end, _)) => Cow::Owned(format!("{}…", &text[..end])),
        None => Cow::Borrowed(text),
    }
}

/// Whether a terminal would obey `c` instead of showing it. Marks that reorder a line count.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out control characters, except tabs and line ends, as `\u001b`. That is JSON's spelling,
/// so JSON text keeps its meaning.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let is_layout = c == '\n' || c == '\t' || (c == '\r' && chars.peek() == Some(&'\n'));
        if is_control(c) && !is_layout {
            let _ = write!(shown, "\\u{:04x}", u32::from(c));
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `text` on one line, with each run of white space as a single space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_order_marks_decide_the_encoding() {
        assert_eq!(decode(b"\xef\xbb\xbf{}").unwrap(), "{}");
        assert_eq!(decode(b"\xff\xfe{\0}\0").unwrap(), "{}");
        assert_eq!(decode(b"caf\xe9"), None);
    }

    #[test]
    fn truncation_counts_characters_not_bytes() {
        let mut text = "ééé".to_owned();
        assert!(!cut(&mut text, 3));
        assert!(cut(&mut text, 2));
        assert_eq!(text, "éé\n... [truncated at 2 chars]");
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\rb\u{9b}\u{202e}\r\n\t"), "a\\u001b[2J\\u000db\\u009b\\u202e\r\n\t");
    }
}
