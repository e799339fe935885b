//! Durations and deadlines as people type them.

use std::str::FromStr;

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};
use schemars::JsonSchema;
use serde::Deserialize;

/// A length of time, such as `30s`, `90m` or `2h`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Span(pub SignedDuration);

/// Keeps every sum of a time and a span within what a timestamp can hold.
const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 365);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = text.trim().parse::<SignedDuration>().ok();
        let duration = duration.filter(|duration| duration.is_positive() && *duration <= LONGEST);
        duration.map(Span).ok_or_else(|| format!("`{text}` is not a duration; write it like 30s, 90m or 2h"))
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// Reads a deadline: the next `07:00` or `7am` in local time, a duration from now, or a timestamp.
pub fn parse_until(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let text = text.trim();
    let local =
        |time: DateTime| time.to_zoned_datetime(now.time_zone().clone()).ok().map(|zoned| zoned.timestamp());
    let next = |time: Time| {
        let today = local(now.date().to_datetime(time)).filter(|&today| today > now.timestamp());
        today.or_else(|| local(now.date().tomorrow().ok()?.to_datetime(time)))
    };
    // A time of day goes first, since `07:00:00` is also a way to write seven hours.
    let until = (clock_time(text).and_then(next))
        .or_else(|| text.parse::<Span>().ok().map(|span| now.timestamp() + span.0))
        .or_else(|| text.parse().ok())
        .or_else(|| local(text.parse().ok()?));
    match until {
        Some(until) if until > now.timestamp() => Ok(until),
        Some(_) => Err(format!("`{text}` is in the past")),
        None => Err(format!("`{text}` is not a time; write it like 07:00, 7am, 8h or 2027-01-31T07:00")),
    }
}

fn clock_time(text: &str) -> Option<Time> {
    let text = text.replace(' ', "").to_uppercase();
    ["%I:%M%p", "%I%p", "%H:%M", "%H:%M:%S"].iter().find_map(|format| Time::strptime(format, &text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn until(text: &str) -> Result<String, String> {
        let now: ZonedDateTime = "2027-01-10T23:00:00+01:00[+01:00]".parse().unwrap();
        parse_until(text, &now).map(|until| until.to_string())
    }

    #[test]
    fn a_deadline_is_the_next_such_local_time() {
        for text in [
            "07:00",
            "7:00",
            "07:00:00",
            "7am",
            "7 AM",
            "7:00am",
            "8h",
            "2027-01-11T07:00",
            "2027-01-11T06:00:00Z",
        ] {
            assert_eq!(until(text).as_deref(), Ok("2027-01-11T06:00:00Z"), "{text}");
        }
        assert_eq!(until("11:30pm").as_deref(), Ok("2027-01-10T22:30:00Z"));
        assert_eq!(until("23:00").as_deref(), Ok("2027-01-11T22:00:00Z"));
    }

    #[test]
    fn what_is_no_future_time_is_refused() {
        assert!(until("2020-01-01T07:00").unwrap_err().contains("in the past"));
        for text in ["7", "25:00", "soon", "-2h", "0s", ""] {
            assert!(until(text).unwrap_err().contains("07:00"), "{text}");
        }
    }
}
