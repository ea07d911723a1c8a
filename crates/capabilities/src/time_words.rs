//! Times as people say them: "in 2 hours", "tomorrow at 9am", "next friday 17:30", or ISO 8601.

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};
use skillbox_model::text::excerpt;
use skillbox_model::{Error, Result};

/// The hour that a day means when no time is given.
const MORNING: Time = Time::constant(9, 0, 0, 0);
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The moment that `expression` means now, in ISO 8601 with its offset.
pub fn parse_time(expression: &str, zone: Option<&str>) -> Result<String> {
    let now = Timestamp::now().to_zoned_datetime(zone.map_or_else(|| Ok(TimeZone::system()), time_zone)?);
    let moment = Some(expression).filter(|text| text.len() <= 200).and_then(|text| read(text, &now));
    // `27-01-31` is not in antiquity.
    moment.filter(|moment| moment.year() >= 1000).map(|moment| iso(&moment)).ok_or_else(|| {
        let hint =
            "Write it like `in 2 hours`, `3 days ago`, `tomorrow at 9am`, `next friday 17:30` or `2027-01-31 09:00`.";
        Error::invalid_input(format!("`{}` is not a time", excerpt(expression, 60)), hint)
    })
}

pub(crate) fn time_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| {
        Error::invalid_input(
            format!("`{}` is not a time zone", excerpt(name, 60)),
            "Give one like `Europe/Berlin` or `UTC`.",
        )
    })
}

pub(crate) fn iso(moment: &ZonedDateTime) -> String {
    moment.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
}

fn read(expression: &str, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let zone = now.time_zone().clone();
    if let Ok(instant) = expression.trim().parse::<Timestamp>() {
        return Some(instant.to_zoned_datetime(zone));
    }
    if let (Ok(civil), true) = (expression.trim().parse::<DateTime>(), expression.contains(':')) {
        return civil.to_zoned_datetime(zone).ok();
    }
    let text = expression.to_lowercase().replace(',', " ");
    let words: Vec<&str> =
        text.split_whitespace().filter(|word| !matches!(*word, "at" | "on" | "and" | "this")).collect();
    match &words[..] {
        [] => None,
        ["now"] => Some(now.clone()),
        ["in", length @ ..] | [length @ .., "from", "now"] => now.checked_add(span(length)?).ok(),
        [length @ .., "ago"] => now.checked_sub(span(length)?).ok(),
        words => (0..=words.len()).find_map(|cut| {
            let (first, second) = words.split_at(cut);
            day_and_time(first, second, now).or_else(|| day_and_time(second, first, now))
        }),
    }
}

fn span(words: &[&str]) -> Option<Span> {
    let text = words.join(" ").replace("half an hour", "30 minutes");
    let numbered: Vec<&str> = text.split(' ').map(|word| if matches!(word, "a" | "an") { "1" } else { word }).collect();
    numbered.join(" ").parse::<Span>().ok().filter(|span| !span.is_negative())
}

fn day_and_time(day: &[&str], time: &[&str], now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let time = if time.is_empty() { MORNING } else { clock(&time.concat())? };
    let (today, has_passed) = (now.date(), time <= now.time());
    let date = match day {
        [] if has_passed => today.tomorrow(),
        [] | ["today"] => Ok(today),
        ["tomorrow"] => today.tomorrow(),
        ["yesterday"] => today.yesterday(),
        ["next", "week"] => today.checked_add(1.week()),
        ["next", "month"] => today.checked_add(1.month()),
        ["next", name] => today.nth_weekday(1, weekday(name)?),
        ["last", name] => today.nth_weekday(-1, weekday(name)?),
        [word] => match weekday(word) {
            Some(weekday) if weekday == today.weekday() && !has_passed => Ok(today),
            Some(weekday) => today.nth_weekday(1, weekday),
            None => Date::strptime("%Y-%m-%d", word),
        },
        _ => return None,
    };
    date.ok()?.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok()
}

fn weekday(word: &str) -> Option<Weekday> {
    let index = WEEKDAYS.iter().position(|name| word.len() >= 3 && name.starts_with(word))?;
    Weekday::from_monday_zero_offset(index.try_into().ok()?).ok()
}

/// A bare number could be morning or evening, so it needs `am`, `pm` or its minutes.
fn clock(text: &str) -> Option<Time> {
    let text = text.replace("noon", "12pm").replace("midnight", "12am");
    ["%I%P", "%I:%M%P", "%H:%M", "%H:%M:%S"].into_iter().find_map(|format| Time::strptime(format, &text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Saturday, the day before the clocks go forward.
    fn on_saturday(expression: &str) -> Option<String> {
        read(expression, &"2027-03-27T14:00[Europe/Berlin]".parse().unwrap()).map(|moment| iso(&moment))
    }

    #[test]
    fn everyday_expressions_follow_the_zones_clock() {
        for (expression, expected) in [
            ("now", "2027-03-27T14:00:00+01:00"),
            ("in an hour and 30 minutes", "2027-03-27T15:30:00+01:00"),
            ("in 1 day", "2027-03-28T14:00:00+02:00"),
            ("in 24h", "2027-03-28T15:00:00+02:00"),
            ("3 days ago", "2027-03-24T14:00:00+01:00"),
            ("Tomorrow at 9 AM", "2027-03-28T09:00:00+02:00"),
            ("5:30pm", "2027-03-27T17:30:00+01:00"),
            ("noon", "2027-03-28T12:00:00+02:00"),
            ("3pm on saturday", "2027-03-27T15:00:00+01:00"),
            ("next Sat", "2027-04-03T09:00:00+02:00"),
            ("2027-07-01 at 8pm", "2027-07-01T20:00:00+02:00"),
            ("2027-07-01 08:15", "2027-07-01T08:15:00+02:00"),
            ("2027-07-01T08:15:00Z", "2027-07-01T10:15:00+02:00"),
        ] {
            assert_eq!(on_saturday(expression).as_deref(), Some(expected), "{expression}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_impossible_is_not_guessed() {
        for expression in
            ["", "at", "tomorrow at 9", "01/02/2027", "2027-02-30", "13pm", "in 99999 years", "soon", "monday friday"]
        {
            assert_eq!(on_saturday(expression), None, "{expression}");
        }
    }
}
