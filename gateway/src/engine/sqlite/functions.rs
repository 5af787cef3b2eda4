//! SQLite's math functions, which the bundled build leaves out, and the hash that hides a tokenized column's order.

use aws_lc_rs::digest::{SHA256, digest};
use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};

#[derive(Clone, Copy)]
enum Function {
    Pi,
    /// Keeps an integer an integer.
    Rounding(fn(f64) -> f64),
    Unary(fn(f64) -> f64),
    Binary(fn(f64, f64) -> f64),
    Hash,
}

use Function::{Binary, Rounding, Unary};

const FUNCTIONS: [(&str, Function); 31] = [
    ("acos", Unary(f64::acos)),
    ("acosh", Unary(f64::acosh)),
    ("asin", Unary(f64::asin)),
    ("asinh", Unary(f64::asinh)),
    ("atan", Unary(f64::atan)),
    ("atan2", Binary(f64::atan2)),
    ("atanh", Unary(f64::atanh)),
    ("ceil", Rounding(f64::ceil)),
    ("ceiling", Rounding(f64::ceil)),
    ("cos", Unary(f64::cos)),
    ("cosh", Unary(f64::cosh)),
    ("degrees", Unary(f64::to_degrees)),
    ("exp", Unary(f64::exp)),
    ("floor", Rounding(f64::floor)),
    ("ln", Unary(|x| positive(x).ln())),
    ("log", Unary(|x| positive(x).log10())),
    ("log", Binary(|base, x| positive(x).ln() / positive(positive(base).ln()))),
    ("log10", Unary(|x| positive(x).log10())),
    ("log2", Unary(|x| positive(x).log2())),
    ("mod", Binary(|x, y| x % y)),
    ("pi", Function::Pi),
    ("pow", Binary(f64::powf)),
    ("power", Binary(f64::powf)),
    ("radians", Unary(f64::to_radians)),
    ("rowveil_hash", Function::Hash),
    ("sin", Unary(f64::sin)),
    ("sinh", Unary(f64::sinh)),
    ("sqrt", Unary(f64::sqrt)),
    ("tan", Unary(f64::tan)),
    ("tanh", Unary(f64::tanh)),
    ("trunc", Rounding(f64::trunc)),
];

/// SQLite turns a NaN result into NULL.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

pub(super) fn install(connection: &Connection) -> rusqlite::Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    FUNCTIONS.into_iter().try_for_each(|(name, function)| {
        let arity = match function {
            Function::Pi => 0,
            Rounding(_) | Unary(_) | Function::Hash => 1,
            Binary(_) => 2,
        };
        connection.create_scalar_function(name, arity, flags, move |call| Ok(function.apply(call)))
    })
}

impl Function {
    /// `None` is NULL.
    fn apply(self, call: &Context<'_>) -> Option<Value> {
        let real = |index| match number(call.get_raw(index))? {
            ValueRef::Integer(whole) => Some(whole as f64),
            other => other.as_f64().ok(),
        };
        Some(match self {
            Self::Pi => std::f64::consts::PI.into(),
            Rounding(_) if let Some(ValueRef::Integer(whole)) = number(call.get_raw(0)) => whole.into(),
            Rounding(function) | Unary(function) => function(real(0)?).into(),
            Binary(function) => function(real(0)?, real(1)?).into(),
            Self::Hash => hex::encode(digest(&SHA256, call.get_raw(0).as_bytes().ok()?).as_ref().get(..8)?).into(),
        })
    }
}

/// Text counts if all of it is a number, which to SQLite `inf` and `NaN` are not.
fn number(value: ValueRef<'_>) -> Option<ValueRef<'_>> {
    let ValueRef::Text(bytes) = value else { return Some(value) };
    let text = str::from_utf8(bytes.trim_ascii()).ok().filter(|text| !text.contains(['n', 'N']))?;
    text.parse().map(ValueRef::Integer).or_else(|_| text.parse().map(ValueRef::Real)).ok()
}
