//! The functions and limits that sqlx has no interface for: SQLite's math functions, which the bundled build leaves
//! out, and the hash that hides a tokenized column's order.
#![allow(unsafe_code, reason = "registers functions through SQLite's C interface")]

use std::ffi::{CStr, c_int, c_void};

use aws_lc_rs::digest::{SHA256, digest};
use libsqlite3_sys as sqlite;
use sqlx::sqlite::LockedSqliteHandle;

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

static FUNCTIONS: [(&CStr, Function); 31] = [
    (c"acos", Unary(f64::acos)),
    (c"acosh", Unary(f64::acosh)),
    (c"asin", Unary(f64::asin)),
    (c"asinh", Unary(f64::asinh)),
    (c"atan", Unary(f64::atan)),
    (c"atan2", Binary(f64::atan2)),
    (c"atanh", Unary(f64::atanh)),
    (c"ceil", Rounding(f64::ceil)),
    (c"ceiling", Rounding(f64::ceil)),
    (c"cos", Unary(f64::cos)),
    (c"cosh", Unary(f64::cosh)),
    (c"degrees", Unary(f64::to_degrees)),
    (c"exp", Unary(f64::exp)),
    (c"floor", Rounding(f64::floor)),
    (c"ln", Unary(|x| positive(x).ln())),
    (c"log", Unary(|x| positive(x).log10())),
    (c"log", Binary(|base, x| positive(x).ln() / positive(positive(base).ln()))),
    (c"log10", Unary(|x| positive(x).log10())),
    (c"log2", Unary(|x| positive(x).log2())),
    (c"mod", Binary(|x, y| x % y)),
    (c"pi", Function::Pi),
    (c"pow", Binary(f64::powf)),
    (c"power", Binary(f64::powf)),
    (c"radians", Unary(f64::to_radians)),
    (c"rowveil_hash", Function::Hash),
    (c"sin", Unary(f64::sin)),
    (c"sinh", Unary(f64::sinh)),
    (c"sqrt", Unary(f64::sqrt)),
    (c"tan", Unary(f64::tan)),
    (c"tanh", Unary(f64::tanh)),
    (c"trunc", Rounding(f64::trunc)),
];

/// SQLite turns a NaN result into NULL.
fn positive(x: f64) -> f64 {
    if x > 0.0 { x } else { f64::NAN }
}

pub(super) fn install(handle: &mut LockedSqliteHandle<'_>, length_limit: u64) -> Result<(), sqlx::Error> {
    let database = handle.as_raw_handle().as_ptr();
    // SAFETY: the handle is open, and locked against sqlx's worker thread.
    unsafe {
        sqlite::sqlite3_limit(database, sqlite::SQLITE_LIMIT_LENGTH, length_limit.try_into().unwrap_or(c_int::MAX));
        sqlite::sqlite3_limit(database, sqlite::SQLITE_LIMIT_ATTACHED, 0);
    }
    for (name, function) in &FUNCTIONS {
        let arity = match function {
            Function::Pi => 0,
            Rounding(_) | Unary(_) | Function::Hash => 1,
            Binary(_) => 2,
        };
        let flags = sqlite::SQLITE_UTF8 | sqlite::SQLITE_DETERMINISTIC | sqlite::SQLITE_INNOCUOUS;
        let data = std::ptr::from_ref(function).cast_mut().cast::<c_void>();
        // SAFETY: as above; `name` and `data` are static, and `call` only reads `data`.
        let code = unsafe {
            sqlite::sqlite3_create_function_v2(
                database,
                name.as_ptr(),
                arity,
                flags,
                data,
                Some(call),
                None,
                None,
                None,
            )
        };
        if code != sqlite::SQLITE_OK {
            return Err(sqlx::Error::Protocol(format!("could not register {name:?}: code {code}")));
        }
    }
    Ok(())
}

/// A call that sets no result gives NULL.
unsafe extern "C" fn call(context: *mut sqlite::sqlite3_context, _: c_int, values: *mut *mut sqlite::sqlite3_value) {
    // SAFETY: SQLite passes the data that `install` gave it, and as many values as the arity registered with it.
    unsafe {
        let number = |index: usize| {
            let value = *values.add(index);
            let numeric =
                matches!(sqlite::sqlite3_value_numeric_type(value), sqlite::SQLITE_INTEGER | sqlite::SQLITE_FLOAT);
            numeric.then(|| sqlite::sqlite3_value_double(value))
        };
        let result = match *sqlite::sqlite3_user_data(context).cast::<Function>() {
            Function::Pi => Some(std::f64::consts::PI),
            Rounding(_) if sqlite::sqlite3_value_numeric_type(*values) == sqlite::SQLITE_INTEGER => {
                return sqlite::sqlite3_result_int64(context, sqlite::sqlite3_value_int64(*values));
            }
            Rounding(function) | Unary(function) => number(0).map(function),
            Binary(function) => number(0).zip(number(1)).map(|(x, y)| function(x, y)),
            Function::Hash => {
                let text = sqlite::sqlite3_value_text(*values);
                if !text.is_null() {
                    let length = usize::try_from(sqlite::sqlite3_value_bytes(*values)).unwrap_or_default();
                    let hash = hex::encode(digest(&SHA256, std::slice::from_raw_parts(text, length)));
                    sqlite::sqlite3_result_text(context, hash.as_ptr().cast(), 16, sqlite::SQLITE_TRANSIENT());
                }
                None
            }
        };
        if let Some(result) = result {
            sqlite::sqlite3_result_double(context, result);
        }
    }
}
