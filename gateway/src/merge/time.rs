//! Moments and intervals, which SQLite holds as text in the spellings of several engines.

use std::borrow::Cow;
use std::cmp::Ordering;

use jiff::Timestamp;
use jiff::tz::Offset;

use super::numbers::Inexact;

/// The collation of [`compare`].
pub const BY_TIME: &str = "by_time";

const SECOND: i128 = 1_000_000;
const DAY: i128 = 86_400 * SECOND;

pub fn is_time(text: &str) -> bool {
    moment(text).is_some() || interval(text).is_some()
}

/// Intervals come first. A moment sorts among other text by its spelling in UTC, so `'2027-01'` works as a bound.
pub fn compare(left: &str, right: &str) -> Ordering {
    let key = |text| match interval(text) {
        Some(length) => Ok(length),
        None => Err(moment(text).map_or(Cow::Borrowed(text), |moment| format!("{moment:.9}").replace('T', " ").into())),
    };
    key(left).cmp(&key(right))
}

/// One with no offset is read as UTC.
fn moment(text: &str) -> Option<Timestamp> {
    let in_utc = || Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    (text.as_bytes().get(4) == Some(&b'-')).then(|| text.parse().ok().or_else(in_utc)).flatten()
}

/// The microseconds in a time of day, or in an interval such as `1 year 2 mons -3 days 04:05:06.7`, as PostgreSQL
/// counts them to compare.
fn interval(text: &str) -> Option<i128> {
    let (mut words, mut length) = (text.split(' '), 0);
    while let Some(word) = words.next() {
        let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
        let mut parts = digits.split(':');
        let first = i128::from(parts.next()?.parse::<u64>().ok()?);
        length += sign
            * match (parts.next(), parts.next().unwrap_or("0"), parts.next()) {
                (Some(minutes), seconds, None) => {
                    let seconds = seconds.parse::<f64>().ok().filter(|seconds| (0.0..60.0).contains(seconds))?;
                    (first * 60 + i128::from(minutes.parse::<u8>().ok()?)) * 60 * SECOND
                        + (seconds * 1e6).round() as i128
                }
                (Some(_), _, Some(_)) => return None,
                (None, ..) => match words.next()?.trim_end_matches('s') {
                    "year" => first * 360 * DAY,
                    "mon" | "month" => first * 30 * DAY,
                    "week" => first * 7 * DAY,
                    "day" => first * DAY,
                    "hour" => first * 3600 * SECOND,
                    "minute" => first * 60 * SECOND,
                    "second" => first * SECOND,
                    _ => return None,
                },
            };
    }
    Some(length)
}

/// `text` as SQLite's date functions can read it, if they cannot as it is. They would give NULL.
pub fn for_date_function(text: &str) -> Result<Option<String>, Inexact> {
    if text.ends_with("infinity") || text.ends_with(" BC") {
        return Err(Inexact::FarMoment);
    }
    let has_offset = text.get(10..).is_some_and(|time| time.contains(['+', '-']));
    Ok(moment(text).filter(|_| has_offset).map(|moment| moment.to_string()))
}
