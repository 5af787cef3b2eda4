//! The arithmetic that stands in for SQLite's own.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};

use super::numbers::{DOUBLE_DIGITS, Decimal, Inexact, Numbers, Precision};
use super::time;

/// A value as SQLite holds it.
pub enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Absolute,
    /// To a number of decimal places, or to none.
    Round(RoundingMode),
    ToDecimal,
    ToInteger,
    /// A decimal's digits as text. Any other value stays as it is.
    Spell,
    /// The same, but only for a decimal that a double would change.
    SpellLong,
    /// Refuses all but a whole number that is held as itself.
    RequireWhole,
    /// Respells a moment for SQLite's date functions.
    Moment,
}

#[derive(Clone, Copy)]
pub enum Aggregate {
    Sum,
    Total,
    Average,
}

struct Operand {
    decimal: Decimal,
    /// Arithmetic on integers gives an integer, as in SQLite.
    integer: bool,
}

impl Operand {
    fn of(value: &Value<'_>, numbers: &Numbers) -> Result<Option<Self>, Inexact> {
        Ok(Some(match value {
            Value::Null => return Ok(None),
            Value::Integer(whole) => {
                Self { decimal: Decimal { value: whole.into(), precision: Precision::Exact }, integer: true }
            }
            Value::Real(handle) => Self { decimal: numbers.value(*handle)?, integer: false },
            Value::Text(text) => Self { decimal: Decimal::parse(text)?, integer: text.parse::<i64>().is_ok() },
        }))
    }
}

/// How SQLite is to hold a decimal. A large whole number is best held as an integer, whatever its type.
pub fn hold(decimal: Decimal, integer: bool, numbers: &mut Numbers) -> Result<Value<'static>, Inexact> {
    let whole = decimal.value.to_i64().filter(|_| decimal.precision == Precision::Exact && decimal.value.is_integer());
    match whole.filter(|whole| integer || whole.unsigned_abs() >= super::numbers::SPARSE) {
        Some(whole) => numbers.note_integer(whole).map(|()| Value::Integer(whole)),
        None => numbers.handle(decimal).map(Value::Real),
    }
}

impl Operation {
    /// `None` leaves the first argument as it is.
    pub fn apply(self, arguments: &[Value<'_>], numbers: &mut Numbers) -> Result<Option<Value<'static>>, Inexact> {
        match (self, arguments) {
            (Self::Moment, [Value::Text(text)]) => {
                return Ok(time::for_date_function(text)?.map(|text| Value::Text(text.into())));
            }
            (Self::RequireWhole, [Value::Real(handle)])
                if handle.fract() != 0.0 || handle.abs() >= super::numbers::SPARSE as f64 =>
            {
                return Err(Inexact::Range);
            }
            (Self::RequireWhole, [Value::Text(_)]) => return Err(Inexact::Range),
            (Self::Moment | Self::RequireWhole, _) => return Ok(None),
            _ => {}
        }
        if matches!(self, Self::Spell | Self::SpellLong) {
            let [Value::Real(handle)] = arguments else { return Ok(None) };
            let decimal = numbers.value(*handle)?;
            let short = self == Self::SpellLong && decimal.value.digits() <= 15;
            return if short { Ok(None) } else { Ok(Some(Value::Text(decimal.spelled()?.into()))) };
        }
        let operands: Result<Option<Vec<_>>, _> = arguments.iter().map(|value| Operand::of(value, numbers)).collect();
        let Some(operands) = operands? else { return Ok(Some(Value::Null)) };
        let zero = BigDecimal::zero();
        let [x, y] = [0, 1].map(|index| operands.get(index).map_or(&zero, |operand| &operand.decimal.value));
        let precision = operands.iter().map(|operand| operand.decimal.precision).min().unwrap_or(Precision::Exact);
        let integer = operands.iter().all(|operand| operand.integer);
        let of = |value| settled(value, precision);
        let rounded = |places, mode| match x.with_scale_round(places, mode) {
            value if precision == Precision::Double && value.digits() > DOUBLE_DIGITS => Err(Inexact::Overrounded),
            value => Ok(Decimal { value, precision: Precision::Exact }),
        };
        let (decimal, integer) = match self {
            Self::Add => (of(x + y), integer),
            Self::Subtract => (of(x - y), integer),
            Self::Multiply => (of(x * y), integer),
            Self::Divide | Self::Remainder if y.is_zero() => return Err(Inexact::DivisionByZero),
            Self::Divide if integer => (of((x - x % y) / y), true),
            Self::Divide => (quotient(x, y, precision), false),
            Self::Remainder => (of(x % y), integer),
            Self::Absolute => (of(x.abs()), integer),
            Self::Round(mode) => (rounded(y.to_i64().unwrap_or_default().clamp(-50, 50), mode)?, false),
            Self::ToInteger => (rounded(0, RoundingMode::Down)?, true),
            Self::ToDecimal | Self::Spell | Self::SpellLong | Self::RequireWhole | Self::Moment => {
                (of(x.clone()), false)
            }
        };
        hold(decimal, integer, numbers).map(Some)
    }
}

/// An inexact result drops its last digits, where the error is, so that `1.0 / 3 * 3` is 1 and not just below it.
fn settled(value: BigDecimal, precision: Precision) -> Decimal {
    Decimal { value: if precision == Precision::Exact { value } else { value.with_prec(80) }, precision }
}

/// A quotient that does not end is kept to 100 digits.
fn quotient(x: &BigDecimal, y: &BigDecimal, precision: Precision) -> Decimal {
    let value = x / y;
    match precision {
        Precision::Exact if &value * y != *x => Decimal { value, precision: Precision::Quotient },
        _ => settled(value, precision),
    }
}

/// The state of an aggregate. A window takes values out again.
#[derive(Default)]
pub struct Running {
    total: BigDecimal,
    count: i64,
    decimals: i64,
    quotients: i64,
    doubles: i64,
}

impl Running {
    /// `sign` is 1 to add the value and -1 to take it out.
    pub fn change(&mut self, value: &Value<'_>, sign: i64, numbers: &Numbers) -> Result<(), Inexact> {
        let Some(Operand { decimal, integer }) = Operand::of(value, numbers)? else { return Ok(()) };
        self.total += if sign < 0 { -decimal.value } else { decimal.value };
        self.count += sign;
        self.decimals += sign * i64::from(!integer);
        self.quotients += sign * i64::from(decimal.precision == Precision::Quotient);
        self.doubles += sign * i64::from(decimal.precision == Precision::Double);
        Ok(())
    }

    pub fn result(&self, aggregate: Aggregate, numbers: &mut Numbers) -> Result<Value<'static>, Inexact> {
        let precision = match (self.doubles, self.quotients) {
            (0, 0) => Precision::Exact,
            (0, _) => Precision::Quotient,
            _ => Precision::Double,
        };
        let total = settled(self.total.clone(), precision);
        match aggregate {
            Aggregate::Total => hold(total, false, numbers),
            _ if self.count == 0 => Ok(Value::Null),
            Aggregate::Sum => hold(total, self.decimals == 0, numbers),
            Aggregate::Average => hold(quotient(&total.value, &self.count.into(), precision), false, numbers),
        }
    }
}
