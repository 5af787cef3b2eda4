//! Reads text as a value of a column's type, exactly or not at all. MySQL would read `'42f3'` as 42.

use super::Bound;
use crate::dialect::Dialect;
use crate::schema::Kind;
use crate::text::Sql;

/// The most digits that every engine compares exactly.
const MAX_DIGITS: usize = 65;

impl Kind {
    /// Whether [`literal`] can tell every valid value from every invalid one.
    pub(crate) fn is_parsed(self) -> bool {
        !matches!(self, Self::Time | Self::Binary | Self::Json | Self::Scalar | Self::Other)
    }
}

pub(super) fn literal(dialect: &dyn Dialect, kind: Kind, text: &str) -> Option<Bound> {
    let quoted = |valid: bool| Some(Bound { literal: dialect.string(text).ok().filter(|_| valid)?, type_name: None });
    match kind {
        Kind::Integer => match text {
            "true" | "false" if !dialect.traits().has_booleans => Some(boolean(text == "true")),
            _ => text.parse::<i128>().ok().filter(|value| value.to_string() == text).and_then(|_| number(text)),
        },
        Kind::Decimal => number(text).filter(|_| text.len() <= MAX_DIGITS && !text.contains(['e', 'E'])),
        Kind::Float => {
            number(text).filter(|_| text.parse::<f64>().is_ok_and(|value| value == 0.0 || value.is_normal()))
        }
        Kind::Boolean => text.parse().ok().map(boolean),
        Kind::Date => quoted(Date::parse(text).is_some()),
        Kind::Timestamp => quoted(is_timestamp(text)),
        Kind::Uuid => quoted(is_uuid(text)),
        Kind::Text | Kind::Time | Kind::Binary | Kind::Json | Kind::Scalar | Kind::Other => quoted(true),
    }
}

pub(super) fn boolean(value: bool) -> Bound {
    Bound { literal: Sql::from(if value { "TRUE" } else { "FALSE" }), type_name: Some("bool") }
}

pub(super) fn number(text: &str) -> Option<Bound> {
    let type_name = match text.parse::<i64>() {
        Ok(value) if i32::try_from(value).is_ok() => "int4",
        Ok(_) => "int8",
        Err(_) => "numeric",
    };
    // Bare, a negative number would bind more loosely than a cast, and after a minus sign start a comment.
    let literal = Sql::number(text).map(|number| if text.starts_with('-') { sql!("({})", number) } else { number })?;
    Some(Bound { literal, type_name: Some(type_name) })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date {
    pub(crate) month: u32,
    pub(crate) day: u32,
}

impl Date {
    /// Reads `YYYY-MM-DD`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let [year, month, day] = fields(text, '-', [4, 2, 2])?;
        let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        let days = match month {
            2 => 28 + u32::from(leap),
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        (year > 0 && (1..=12).contains(&month) && (1..=days).contains(&day)).then_some(Self { month, day })
    }
}

/// A date, alone or with `HH:MM[:SS[.ffffff]]` and perhaps `Z` or an offset.
fn is_timestamp(text: &str) -> bool {
    let Some((date, time)) = text.split_once([' ', 'T']) else { return Date::parse(text).is_some() };
    let time = time.strip_suffix('Z').unwrap_or(time);
    let (time, offset) = time.split_once(['+', '-']).unwrap_or((time, "00"));
    let offset = fields(offset, ':', [2, 2]).or_else(|| fields(offset, ':', [2]).map(|[hours]| [hours, 0]));
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let clock =
        fields(time, ':', [2, 2, 2]).or_else(|| fields(time, ':', [2, 2]).map(|[hour, minute]| [hour, minute, 0]));
    Date::parse(date).is_some()
        && matches!(clock, Some([..24, ..60, ..60]))
        && matches!(offset, Some([..15, ..60]))
        && fraction.len() <= 9
        && fields(fraction, ':', [fraction.len()]).is_some()
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

/// Numbers of exactly these widths, with `separator` between them.
fn fields<const N: usize>(text: &str, separator: char, widths: [usize; N]) -> Option<[u32; N]> {
    let mut parts = text.split(separator);
    let mut numbers = [0; N];
    for (number, width) in numbers.iter_mut().zip(widths) {
        let part = parts.next().filter(|part| part.len() == width && part.bytes().all(|byte| byte.is_ascii_digit()))?;
        *number = part.parse().ok()?;
    }
    parts.next().is_none().then_some(numbers)
}
