//! Showing whole lines within a budget, numbered or in the raw envelope.

use std::fmt::Write as _;

use serde_json::json;
use skillbox_model::{Error, FileRange, Result};

use crate::Vault;

const NUMBERED_CHARS: usize = 10_500;
const RAW_BYTES: usize = 8000;
/// More than either budget can use, so that a line which is cut off here never fits.
pub(super) const ENOUGH_BYTES: u64 = 64 << 10;

/// `bytes` starts at the range's first line.
pub(super) fn show(bytes: &[u8], range: &FileRange, vault: &Vault) -> Result<String> {
    let (mut body, mut room) = (String::new(), if range.raw { RAW_BYTES } else { NUMBERED_CHARS });
    let (mut next, mut used, mut is_redacted) = (range.start_line, 0, false);
    for line in bytes.split_inclusive(|byte| *byte == b'\n').take(range.lines as usize) {
        let number = if range.raw { String::new() } else { format!("{next}: ") };
        let length = if range.raw { line.len() } else { number.len() + String::from_utf8_lossy(line).chars().count() };
        let Some(left) = room.checked_sub(length) else { break };
        let not_text = |_| Error::invalid_input(format!("line {next} is not UTF-8 text"), "Only text can be read.");
        let mut text = String::from_utf8(line.to_vec()).map_err(not_text)?;
        vault.mask(&mut text);
        is_redacted |= text.as_bytes() != line;
        if range.raw {
            body += &text;
        } else {
            let _ = writeln!(
                body,
                "{number}{}",
                text.strip_suffix('\n').map_or(&*text, |text| text.strip_suffix('\r').unwrap_or(text))
            );
        }
        (room, next, used) = (left, next + 1, used + line.len());
    }

    let (first, more) = (range.start_line, (used < bytes.len()).then_some(next));
    let last = (next > first).then(|| next - 1);
    if last.is_none() && more.is_some() {
        return Err(Error::invalid_input(
            format!("line {first} is too long to return"),
            format!("Go on from start_line={}.", first + 1),
        ));
    }
    if !range.raw {
        return Ok(match (last, more) {
            (None, _) => format!("[returned empty range starting at start_line={first}]"),
            (Some(last), None) => format!("{body}\n[returned {first}-{last}]"),
            (Some(last), Some(next)) => format!("{body}\n[returned {first}-{last}, continue at start_line={next}]"),
        });
    }
    let header = json!({
        "requested_start_line": first,
        "requested_lines": range.lines,
        "returned_start_line": last.map(|_| first),
        "returned_end_line": last,
        "truncated": more.is_some(),
        "continue_at_start_line": more,
        "content_encoding": "utf-8",
        "content_bytes": body.len(),
        "content_redacted": is_redacted,
    });
    Ok(format!(
        "<<<ODIN_READ_FILE_RAW_V1 {header}>>>\n<<<ODIN_READ_FILE_RAW_CONTENT_V1>>>\n{body}<<<ODIN_READ_FILE_RAW_END_V1>>>"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(bytes: &[u8], lines: u32, raw: bool) -> Result<String> {
        show(
            bytes,
            &FileRange { host: String::new(), path: String::new(), start_line: 7, lines, raw },
            &Vault::default(),
        )
    }

    #[test]
    fn numbered_lines_end_with_where_to_go_on() {
        assert_eq!(shown(b"a\r\n\nc", 2, false).unwrap(), "7: a\n8: \n\n[returned 7-8, continue at start_line=9]");
        assert_eq!(shown(b"a\nb", 5, false).unwrap(), "7: a\n8: b\n\n[returned 7-8]");
        assert_eq!(shown(b"", 5, false).unwrap(), "[returned empty range starting at start_line=7]");
    }

    #[test]
    fn the_raw_envelope_holds_the_exact_bytes_and_their_count() {
        let header = r#"{"requested_start_line":7,"requested_lines":1,"returned_start_line":7,"returned_end_line":7,"truncated":true,"continue_at_start_line":8,"content_encoding":"utf-8","content_bytes":4,"content_redacted":false}"#;
        let expected = format!(
            "<<<ODIN_READ_FILE_RAW_V1 {header}>>>\n<<<ODIN_READ_FILE_RAW_CONTENT_V1>>>\né\r\n<<<ODIN_READ_FILE_RAW_END_V1>>>"
        );
        assert_eq!(shown("é\r\nb".as_bytes(), 1, true).unwrap(), expected);
    }

    #[test]
    fn only_whole_lines_of_text_are_returned() {
        let long = format!("{}\n", "x".repeat(6000));
        assert!(
            shown(long.repeat(2).as_bytes(), 2, false).unwrap().ends_with("[returned 7-7, continue at start_line=8]")
        );
        assert!(shown(&[b'x'; 9000], 1, true).unwrap_err().message.contains("line 7 is too long"));
        assert!(shown(b"a\n\xff\n", 2, false).unwrap_err().message.contains("line 8 is not UTF-8"));
    }
}
