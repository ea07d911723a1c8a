//! All that the program prints: data on stdout, everything else on stderr. Skills write much of
//! it, so control characters are spelled out here, in one place.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};

use serde::Serialize;
use skillbox_model::text::{one_line, printable};
use skillbox_model::{Error, Result};
use tabwriter::TabWriter;

/// A line for the person at the terminal.
pub fn note(text: impl Display) {
    let line = printable(&text.to_string()) + "\n";
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// A line of data.
pub fn line(text: impl Display) -> Result<()> {
    write(printable(&format!("{text}\n")).as_bytes())
}

/// A skill's output. A pipe or a file gets it exactly, since it may be data for another program.
pub fn output(mut text: String) -> Result<()> {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    write(if std::io::stdout().is_terminal() { printable(&text) } else { text }.as_bytes())
}

pub fn json(value: &impl Serialize) -> Result<()> {
    line(serde_json::to_string_pretty(value).map_err(Error::internal)?)
}

/// Prints `items` as JSON, as a table, or as a note that there are none.
pub fn listing<T: Serialize, const N: usize>(
    as_json: bool,
    items: &T,
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> Result<()> {
    let mut rows = rows.into_iter().peekable();
    if as_json {
        json(items)
    } else if rows.peek().is_none() {
        note(if_empty);
        Ok(())
    } else {
        table([heading.map(String::from)].into_iter().chain(rows))
    }
}

/// Rows in aligned columns. A cell stays on its line, whatever it holds.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let mut columns = TabWriter::new(Vec::new());
    for row in rows {
        writeln!(columns, "{}", row.map(|cell| printable(&one_line(&cell))).join("\t")).map_err(Error::internal)?;
    }
    let aligned = columns.into_inner().map_err(Error::internal)?;
    let lines = String::from_utf8_lossy(&aligned).lines().flat_map(|line| [line.trim_end(), "\n"]).collect::<String>();
    write(lines.as_bytes())
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error { hint: "Check where stdout leads.".to_owned(), ..Error::storage(cause).about("cannot print") })
        }
        _ => Ok(()),
    }
}

/// A moment in the local time zone.
pub fn time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// A skill's log, with each line marked, so that none can pass for one of ours.
pub fn log(skill: &str, log: &str) {
    if !log.is_empty() {
        note(log.lines().map(|line| format!("[{skill}] {line}")).collect::<Vec<_>>().join("\n"));
    }
}
