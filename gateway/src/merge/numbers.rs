//! Exact decimals inside an engine that has only integers and doubles.
//!
//! Each decimal gets a double of its own as a handle: the nearest one that keeps all handles in the order of their
//! values. So SQLite's own comparing, sorting, grouping and joining are exact, and arithmetic looks the values up.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bigdecimal::{BigDecimal, FromPrimitive, RoundingMode, ToPrimitive};

use crate::receipt::{Class, Failure};

const MAX_DIGITS: u64 = 1000;
const MAX_NUMBERS: usize = 250_000;
/// From here on, doubles are too sparse to be sure of room between two whole numbers.
pub const SPARSE: u64 = 1 << 48;
/// As a share of the value: a few thousand doubles.
const ROOM: f64 = 1e-12;
/// A double that SQLite computed is taken at its word up to this many digits.
pub const DOUBLE_DIGITS: u64 = 15;

/// Why a merge cannot be answered exactly.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Inexact {
    #[error("The merge gives a number that has no exact decimal form. Wrap it in round(x, digits).")]
    Endless,
    #[error(
        "The merge has numbers that are too close to tell apart. Round them, or cast them to text, in their queries."
    )]
    Crowded,
    #[error("The merge does arithmetic on a value that is not a finite number.")]
    NotANumber,
    #[error(
        "The merge rounds a floating-point result, such as a root, to more than the {DOUBLE_DIGITS} digits that it has."
    )]
    Overrounded,
    #[error("A merge can have a RANGE frame with an offset only over whole numbers. Use ROWS, or a join.")]
    Range,
    #[error("The merge calls a date function on infinity, or on a year before 1.")]
    FarMoment,
    #[error("The merge divides by zero. Use NULLIF(divisor, 0).")]
    DivisionByZero,
    #[error("A merge cannot use printf or format exactly. Use round(x, digits) and ||.")]
    Formatted,
    #[error(
        "The merge reads booleans, so a quoted 't', 'f', 'true' or 'false' can only be compared with a column. Write \
         TRUE or FALSE, or cast the booleans to text in their queries."
    )]
    QuotedBoolean,
    #[error("The merge has a quoted number of more than 15 digits that may be text or a decimal. Remove the quotes.")]
    QuotedNumber,
    #[error("A merge may use {MAX_NUMBERS} different decimals of up to {MAX_DIGITS} digits. Aggregate in the queries.")]
    TooLarge,
}

impl From<Inexact> for Failure {
    fn from(inexact: Inexact) -> Self {
        let class = if matches!(inexact, Inexact::TooLarge) { Class::QueryExceededPolicy } else { Class::InvalidInput };
        Self::new(class, inexact.to_string())
    }
}

#[derive(Clone)]
pub struct Decimal {
    pub value: BigDecimal,
    pub precision: Precision,
}

/// A value that is not exact is good to compare and to round, but is never shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precision {
    /// It comes from one of SQLite's own functions.
    Double,
    /// Such as 1/3.
    Quotient,
    Exact,
}

impl Decimal {
    pub fn parse(text: &str) -> Result<Self, Inexact> {
        if text.len() as u64 > 2 * MAX_DIGITS {
            return Err(Inexact::TooLarge);
        }
        Self { value: text.trim().parse().map_err(|_| Inexact::NotANumber)?, precision: Precision::Exact }.bounded()
    }

    fn bounded(self) -> Result<Self, Inexact> {
        let size = self.value.digits().max(self.value.fractional_digit_count().unsigned_abs());
        if size > MAX_DIGITS { Err(Inexact::TooLarge) } else { Ok(self) }
    }

    pub fn spelled(&self) -> Result<String, Inexact> {
        if self.precision == Precision::Exact { Ok(self.value.to_plain_string()) } else { Err(Inexact::Endless) }
    }
}

#[derive(Default)]
pub struct Numbers {
    handles: BTreeMap<BigDecimal, f64>,
    values: HashMap<u64, Decimal>,
    large_integers: BTreeSet<i64>,
    /// Why a function stopped the statement.
    pub refusal: Option<Inexact>,
}

/// Shared with the functions that SQLite calls.
#[derive(Clone, Default)]
pub struct SharedNumbers(Arc<Mutex<Numbers>>);

impl SharedNumbers {
    pub fn lock(&self) -> MutexGuard<'_, Numbers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Numbers {
    /// Values that come in ascending order find room, unless they crowd against a whole number.
    pub fn handle(&mut self, decimal: Decimal) -> Result<f64, Inexact> {
        let decimal = decimal.bounded()?;
        if let Some(handle) = self.find(&decimal.value) {
            self.values
                .entry(handle.to_bits())
                .and_modify(|known| known.precision = known.precision.max(decimal.precision));
            return Ok(handle);
        }
        if self.handles.len() >= MAX_NUMBERS {
            return Err(Inexact::TooLarge);
        }
        let value = &decimal.value;
        let mut low = self.handles.range(..value).next_back().map_or(f64::MIN, |(_, below)| below.next_up());
        let mut high =
            self.handles.range((Excluded(value), Unbounded)).next().map_or(f64::MAX, |(_, it)| it.next_down());
        // The handle must also compare with SQLite's integers as the value does.
        let floor = value.with_scale_round(0, RoundingMode::Floor).to_i64().filter(|it| it.unsigned_abs() < SPARSE);
        if let Some(floor) = floor.map(|floor| floor as f64) {
            let (from, to) =
                if value.is_integer() { (floor, floor) } else { (floor.next_up(), (floor + 1.0).next_down()) };
            (low, high) = (low.max(from), high.min(to));
        }
        if let Some(whole) = value.with_scale_round(0, RoundingMode::Floor).to_i64() {
            let below = self.large_integers.range(..=whole).next_back();
            let above = self.large_integers.range((Excluded(whole), Unbounded)).next();
            low = below.map_or(low, |below| low.max((*below as f64).next_up()));
            high = above.map_or(high, |above| high.min((*above as f64).next_down()));
        }
        if low > high {
            return Err(Inexact::Crowded);
        }
        let nearest: f64 = value.to_scientific_notation().parse().map_err(|_| Inexact::NotANumber)?;
        // A handle that has to give way leaves room for values that may come between later.
        let room = (high / 2.0 - low / 2.0).min(nearest.clamp(low, high).abs() * ROOM);
        let handle = if nearest < low {
            low + room
        } else if nearest > high {
            high - room
        } else {
            nearest
        };
        let handle = handle.clamp(low, high);
        self.handles.insert(value.clone(), handle);
        self.values.insert(handle.to_bits(), decimal);
        Ok(handle)
    }

    pub fn find(&self, value: &BigDecimal) -> Option<f64> {
        self.handles.get(value).copied()
    }

    /// The value behind a handle, or the digits of a double that one of SQLite's own functions made.
    pub fn value(&self, double: f64) -> Result<Decimal, Inexact> {
        if let Some(known) = self.values.get(&double.to_bits()) {
            return Ok(known.clone());
        }
        let Decimal { value, .. } = Decimal::parse(&format!("{double:e}"))?;
        Ok(Decimal {
            precision: if value.digits() <= DOUBLE_DIGITS { Precision::Exact } else { Precision::Double },
            value,
        })
    }

    pub fn note_integer(&mut self, integer: i64) -> Result<(), Inexact> {
        if integer.unsigned_abs() >= SPARSE {
            self.large_integers.insert(integer);
        }
        if self.large_integers.len() > MAX_NUMBERS { Err(Inexact::TooLarge) } else { Ok(()) }
    }

    /// Fails if a large integer lies between a value and its handle, since SQLite may have compared the two.
    pub fn check_order(&self) -> Result<(), Inexact> {
        for (value, handle) in self.handles.iter().filter(|(_, handle)| handle.abs() >= SPARSE as f64) {
            let Some(handle) = BigDecimal::from_f64(*handle).filter(|handle| handle != value) else { continue };
            let (low, high) = if value.cmp(&handle) == Ordering::Less { (value, &handle) } else { (&handle, value) };
            let from = low.with_scale_round(0, RoundingMode::Ceiling).to_i64();
            let first = from.and_then(|from| self.large_integers.range(from..).next());
            if first.is_some_and(|integer| *high >= *integer) {
                return Err(Inexact::Crowded);
            }
        }
        Ok(())
    }
}
