//! Operations that can raise an error, but not on these operands. Each that is found here spares a query its fences.
//!
//! The bounds are PostgreSQL's, where a fence also rules out parallel plans.

use super::Resolver;
use super::value::{Form, Value};
use crate::parse::Literal;
use crate::schema::Kind;

/// A `numeric` holds 131,072 digits before its point, and 16,383 after.
const MAX_DIGITS: usize = 10_000;
const BIGINT_DIGITS: usize = 19;
/// Those that a date has as well as a timestamp.
const DATE_FIELDS: [&str; 9] = ["year", "isoyear", "quarter", "month", "week", "day", "dow", "isodow", "doy"];
const SPAN_UNITS: [&str; 7] = ["year", "month", "week", "day", "hour", "minute", "second"];
const CLOCKS: [&str; 4] = ["current_date", "current_timestamp", "localtimestamp", "pg_catalog.now()"];

impl Resolver<'_> {
    /// The form of `left <symbol> right`, if that cannot overflow.
    pub(super) fn safe_arithmetic(&self, left: &Value, symbol: &str, right: &Value) -> Option<Form> {
        if !self.traits.has_known_bounds || !matches!(symbol, "+" | "-" | "*") {
            return None;
        }
        if left.kind.is_moment() {
            return (symbol != "*" && is_near_moment(left) && is_short_span(right)).then_some(Form::Other);
        }
        let digits = self.digits(left)? + self.digits(right)?;
        let is_numeric = left.kind == Kind::Decimal || right.kind == Kind::Decimal;
        (is_numeric && digits <= MAX_DIGITS).then_some(Form::Numeric { digits })
    }

    pub(super) fn is_safe_call(&self, function: &str, arguments: &[Value]) -> bool {
        self.traits.has_known_bounds
            && match (function, arguments) {
                ("sum" | "avg" | "min" | "max", [value]) => self.digits(value).is_some(),
                ("substr" | "substring", [text, positions @ ..]) => {
                    text.kind == Kind::Text && positions.iter().all(|position| is_count(position, 9))
                }
                _ => false,
            }
    }

    pub(super) fn is_safe_extract(&self, field: &str, value: &Value) -> bool {
        let is_known = DATE_FIELDS.iter().any(|known| known.eq_ignore_ascii_case(field));
        self.traits.has_known_bounds && is_known && value.kind.is_moment()
    }

    /// The most digits that an exact number can have, on both sides of its point.
    fn digits(&self, value: &Value) -> Option<usize> {
        match &value.form {
            _ if !value.kind.is_exact_number() || value.coarse.is_some() => None,
            Form::Numeric { digits } => Some(*digits),
            Form::Literal(Literal::Number(text), _) => Some(text.len()),
            Form::Column(_) if value.kind == Kind::Integer => Some(BIGINT_DIGITS),
            Form::Column(at) => {
                let column = self.draft.scans.get(at.scan)?.table.column(at.position)?.column;
                let modifiers = column.type_name.strip_prefix("numeric(")?.strip_suffix(')')?;
                modifiers.split(',').map(|number| number.trim_start_matches('-').parse::<usize>().ok()).sum()
            }
            _ => None,
        }
    }
}

/// The present, or a literal from the years 1 to 9999. Either is more than 4,000 years from the ends of the range.
fn is_near_moment(value: &Value) -> bool {
    match &value.form {
        Form::Typed(Literal::Text(text)) => {
            text.find('-') == Some(4) && text.bytes().all(|byte| byte.is_ascii_digit() || b"-:. ".contains(&byte))
        }
        _ => CLOCKS.iter().any(|clock| value.sql == (*clock).into()),
    }
}

/// A number of days, or an interval of at most 999 of one unit.
fn is_short_span(value: &Value) -> bool {
    let (Form::Interval(text) | Form::Typed(Literal::Text(text))) = &value.form else { return is_count(value, 5) };
    let (number, unit) = text.split_once(' ').unwrap_or((text, "second"));
    let unit = unit.strip_suffix('s').unwrap_or(unit);
    value.kind == Kind::Scalar && is_digits(number, 3) && SPAN_UNITS.iter().any(|it| it.eq_ignore_ascii_case(unit))
}

fn is_count(value: &Value, most_digits: usize) -> bool {
    matches!(&value.form, Form::Literal(Literal::Number(text), _) if is_digits(text, most_digits))
}

fn is_digits(text: &str, most: usize) -> bool {
    (1..=most).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}
