//! Reading what a person gives: files, stdin, secrets and answers. Nothing prompts unless stdin is a terminal.

use std::io::{ErrorKind, IsTerminal, Read};
use std::path::Path;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};
use serde_json::Value;
use skillbox_model::{Code, Error, Result, text};
use skillbox_runtime::parse_input;

/// Above any limit that applies afterwards, with room for indentation and UTF-16.
const MAX_BYTES: u64 = 64 << 20;

/// The text of a file, or of stdin if the path is `-`.
pub fn text_of(path: &Path) -> Result<String> {
    let not_text = || Error::invalid_input("it is not UTF-8 text", "Save it as UTF-8.").about(name_of(path));
    text::decode(&bytes_of(path)?).map(String::from).ok_or_else(not_text)
}

pub fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut read = |source: &mut dyn Read| source.take(MAX_BYTES + 1).read_to_end(&mut bytes);
    let read = if path == "-" {
        read(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| read(&mut file))
    };
    let error = match read {
        Err(cause) => {
            let code = if cause.kind() == ErrorKind::NotFound { Code::NotFound } else { Code::InvalidInput };
            Error::new(code, format!("cannot read it: {cause}"), "Give the path of a file.")
        }
        Ok(size) if size as u64 > MAX_BYTES => {
            Error::invalid_input(format!("it is larger than {} MiB", MAX_BYTES >> 20), "Split it.")
        }
        Ok(_) => return Ok(bytes),
    };
    Err(error.about(name_of(path)))
}

pub fn name_of(path: &Path) -> String {
    if path == "-" { "stdin".to_owned() } else { path.display().to_string() }
}

/// JSON as an argument gives it: itself, `@FILE`, or `-` for stdin.
pub fn json(argument: &str) -> Result<Value> {
    match argument.strip_prefix('@').or((argument == "-").then_some("-")).map(Path::new) {
        Some(path) => parse_input(&text_of(path)?).map_err(|error| error.about(name_of(path))),
        None => parse_input(argument),
    }
}

/// A date, a time, or how long ago.
pub fn time_past(text: &str) -> Result<Timestamp, &'static str> {
    time(text, Span::negate, TimeZone::system())
}

/// A date, a time, or how long from now.
pub fn time_to_come(text: &str) -> Result<Timestamp, &'static str> {
    time_to_come_in(text, TimeZone::system())
}

pub fn time_to_come_in(text: &str, zone: TimeZone) -> Result<Timestamp, &'static str> {
    time(text, std::convert::identity, zone)
}

/// A date or time without an offset is in `zone`.
fn time(text: &str, direction: fn(Span) -> Span, zone: TimeZone) -> Result<Timestamp, &'static str> {
    let from_now = || ZonedDateTime::now().checked_add(direction(text.parse::<Span>().ok()?.abs())).ok();
    let local = || text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(zone).ok();
    let time = text.parse().ok().or_else(|| from_now().or_else(local).map(|zoned| zoned.timestamp()));
    time.ok_or("write a length of time such as `90m` or `2d`, or a date such as `2027-01-31`")
}

/// A value from stdin, without its last line end. At a terminal it is one line, typed unseen.
pub fn hidden(what: &str) -> Result<String> {
    let stdin = std::io::stdin();
    let text = match tcgetattr(&stdin) {
        Ok(usual) => {
            let mut silent = usual.clone();
            silent.local_modes = (usual.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
            tcsetattr(&stdin, OptionalActions::Now, &silent).map_err(Error::internal)?;
            let line = ask(&format!("{}: ", text::printable(what)));
            tcsetattr(&stdin, OptionalActions::Now, &usual).map_err(Error::internal)?;
            line
        }
        Err(_) => text_of(Path::new("-"))?,
    };
    Ok(text.trim_end_matches(['\r', '\n']).to_owned())
}

/// Only a person at a terminal can say yes.
pub fn says_yes(question: &str) -> bool {
    std::io::stdin().is_terminal()
        && std::io::stderr().is_terminal()
        && matches!(ask(&format!("{question} [y/N] ")).trim().to_lowercase().as_str(), "y" | "yes")
}

fn ask(prompt: &str) -> String {
    eprint!("{prompt}");
    std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default()
}
