//! Reading JSON that someone else wrote, without changing its numbers.

use serde::Deserialize;
use serde::de::Error as _;

use crate::text::excerpt;

/// As `serde_json::from_str`, after [`check_numbers`].
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> serde_json::Result<T> {
    serde_json::from_str(json).and_then(|value| check_numbers(json.as_bytes()).map(|()| value))
}

/// Refuses a whole number of more than 64 bits. `serde_json` would round it, and could not be asked afterwards whether it had.
pub fn check_numbers(mut json: &[u8]) -> serde_json::Result<()> {
    while let Some((first, rest)) = json.split_first() {
        json = match first {
            b'"' => after_string(rest),
            b'-' | b'0'..=b'9' => {
                let length = json.iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count();
                let (number, rest) = json.split_at(length);
                check(&String::from_utf8_lossy(number)).map(|()| rest)?
            }
            _ => rest,
        };
    }
    Ok(())
}

fn check(number: &str) -> serde_json::Result<()> {
    let is_whole = number.len() >= 20 && number.bytes().skip(1).all(|byte| byte.is_ascii_digit());
    if !is_whole || number.parse::<u64>().is_ok() || number.parse::<i64>().is_ok() {
        return Ok(());
    }
    let number = excerpt(number, 40);
    Err(serde_json::Error::custom(format!("{number} has more than 64 bits and would be rounded, so it needs quotes")))
}

fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(place) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[place] == b'"' {
            return &rest[place + 1..];
        }
        rest = rest.get(place + 2..).unwrap_or_default();
    }
    &[]
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn only_whole_numbers_that_would_be_rounded_are_refused() {
        const LONG: &str = "123456789012345678901234567890";
        let kept = format!(
            r#"[18446744073709551615, -9223372036854775808, {LONG}.0, 0.{LONG}, {LONG}e0, 1e30, "{LONG}", "\" {LONG}", true]"#
        );
        assert_eq!(parse::<Value>(&kept).unwrap(), serde_json::from_str::<Value>(&kept).unwrap());
        for number in ["18446744073709551616", "-9223372036854775809", LONG] {
            for json in [number.to_owned(), format!(r#"{{"a\\": [false, "é\"", {number}]}}"#)] {
                assert!(parse::<Value>(&json).unwrap_err().to_string().starts_with(number), "{json}");
            }
        }
        assert!(check_numbers(br#"["cut short \"#).is_ok());
    }
}
