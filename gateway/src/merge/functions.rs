//! Gives SQLite the exact arithmetic. A name that SQLite already has is taken over.
#![allow(unsafe_code, reason = "registers functions through SQLite's C interface")]

use std::ffi::{CStr, c_int, c_void};

use bigdecimal::RoundingMode::{Ceiling, Down, Floor, HalfUp};
use libsqlite3_sys::{self as sqlite, sqlite3_context, sqlite3_value};
use sqlx::sqlite::LockedSqliteHandle;

use super::exact::{Aggregate, Operation, Running, Value};
use super::numbers::{Inexact, SharedNumbers};

const OPERATIONS: [(&CStr, c_int, Operation); 17] = [
    (c"exact_add", 2, Operation::Add),
    (c"exact_subtract", 2, Operation::Subtract),
    (c"exact_multiply", 2, Operation::Multiply),
    (c"exact_divide", 2, Operation::Divide),
    (c"exact_decimal", 1, Operation::ToDecimal),
    (c"exact_integer", 1, Operation::ToInteger),
    (c"exact_text", 1, Operation::Spell),
    (c"exact_text_if_long", 1, Operation::SpellLong),
    (c"mod", 2, Operation::Remainder),
    (c"abs", 1, Operation::Absolute),
    (c"round", 1, Operation::Round(HalfUp)),
    (c"round", 2, Operation::Round(HalfUp)),
    (c"floor", 1, Operation::Round(Floor)),
    (c"ceil", 1, Operation::Round(Ceiling)),
    (c"ceiling", 1, Operation::Round(Ceiling)),
    (c"trunc", 1, Operation::Round(Down)),
    (c"trunc", 2, Operation::Round(Down)),
];

const AGGREGATES: [(&CStr, Aggregate); 3] =
    [(c"sum", Aggregate::Sum), (c"total", Aggregate::Total), (c"avg", Aggregate::Average)];

const FLAGS: c_int = sqlite::SQLITE_UTF8 | sqlite::SQLITE_DETERMINISTIC;

/// What SQLite keeps for a function, until it calls [`release`].
type Data<T> = (T, SharedNumbers);

pub fn install(handle: &mut LockedSqliteHandle<'_>, numbers: &SharedNumbers) -> Result<(), sqlx::Error> {
    let database = handle.as_raw_handle().as_ptr();
    // SAFETY: the handle is open and locked against sqlx's worker thread. Each callback reads its data as the type
    // that it is registered with, and SQLite releases the data once, also when registering fails.
    let operations = OPERATIONS.map(|(name, arity, operation)| unsafe {
        let data = Box::into_raw(Box::new((operation, numbers.clone()))).cast();
        let release = release::<Operation>;
        sqlite::sqlite3_create_function_v2(
            database,
            name.as_ptr(),
            arity,
            FLAGS,
            data,
            Some(apply),
            None,
            None,
            Some(release),
        )
    });
    // SAFETY: as above.
    let aggregates = AGGREGATES.map(|(name, aggregate)| unsafe {
        sqlite::sqlite3_create_window_function(
            database,
            name.as_ptr(),
            1,
            FLAGS,
            Box::into_raw(Box::new((aggregate, numbers.clone()))).cast(),
            Some(change::<1>),
            Some(finish),
            Some(current),
            Some(change::<-1>),
            Some(release::<Aggregate>),
        )
    });
    match operations.into_iter().chain(aggregates).find(|code| *code != sqlite::SQLITE_OK) {
        Some(code) => Err(sqlx::Error::Protocol(format!("could not register a function: code {code}"))),
        None => Ok(()),
    }
}

unsafe extern "C" fn release<T>(data: *mut c_void) {
    // SAFETY: `install` made this pointer from a box of this type.
    drop(unsafe { Box::from_raw(data.cast::<Data<T>>()) });
}

unsafe extern "C" fn apply(context: *mut sqlite3_context, count: c_int, values: *mut *mut sqlite3_value) {
    // SAFETY: SQLite passes the data from `install`, and `count` values, of which there is at least one.
    unsafe {
        let (operation, numbers) = &*sqlite::sqlite3_user_data(context).cast::<Data<Operation>>();
        let arguments: Vec<_> = (0..count.unsigned_abs() as usize).map(|index| read(*values.add(index))).collect();
        let result = operation.apply(&arguments, &mut numbers.lock());
        match result.transpose() {
            Some(result) => give(context, result, numbers),
            None => sqlite::sqlite3_result_value(context, *values),
        }
    }
}

/// The aggregate's state. SQLite zeroes the slot at first, which reads as `None`, and keeps it until [`finish`].
unsafe fn state<'a>(context: *mut sqlite3_context) -> Option<&'a mut Option<Box<Running>>> {
    // SAFETY: the slot has this type's size and is aligned for a pointer. It is null when memory has run out.
    unsafe {
        let slot = sqlite::sqlite3_aggregate_context(context, size_of::<Option<Box<Running>>>() as c_int);
        slot.cast::<Option<Box<Running>>>().as_mut()
    }
}

unsafe extern "C" fn change<const SIGN: i64>(context: *mut sqlite3_context, _: c_int, values: *mut *mut sqlite3_value) {
    // SAFETY: SQLite passes the data from `install`, and one value.
    unsafe {
        let (_, numbers) = &*sqlite::sqlite3_user_data(context).cast::<Data<Aggregate>>();
        let Some(state) = state(context) else { return sqlite::sqlite3_result_error_nomem(context) };
        let changed = state.get_or_insert_default().change(&read(*values), SIGN, &numbers.lock());
        if let Err(refusal) = changed {
            give(context, Err(refusal), numbers);
        }
    }
}

unsafe extern "C" fn current(context: *mut sqlite3_context) {
    // SAFETY: SQLite passes the data from `install`.
    unsafe {
        let (aggregate, numbers) = &*sqlite::sqlite3_user_data(context).cast::<Data<Aggregate>>();
        let Some(state) = state(context) else { return sqlite::sqlite3_result_error_nomem(context) };
        let result = state.get_or_insert_default().result(*aggregate, &mut numbers.lock());
        give(context, result, numbers);
    }
}

unsafe extern "C" fn finish(context: *mut sqlite3_context) {
    // SAFETY: SQLite calls this last for each aggregate that it began, also when the statement fails.
    unsafe {
        current(context);
        drop(state(context).and_then(Option::take));
    }
}

unsafe fn read<'a>(value: *mut sqlite3_value) -> Value<'a> {
    // SAFETY: `value` is an argument of the running call, and its text lasts until the call returns.
    unsafe {
        match sqlite::sqlite3_value_type(value) {
            sqlite::SQLITE_NULL => Value::Null,
            sqlite::SQLITE_INTEGER => Value::Integer(sqlite::sqlite3_value_int64(value)),
            sqlite::SQLITE_FLOAT => Value::Real(sqlite::sqlite3_value_double(value)),
            _ => {
                let start = sqlite::sqlite3_value_blob(value).cast::<u8>();
                let length = sqlite::sqlite3_value_bytes(value).unsigned_abs() as usize;
                let bytes = if start.is_null() { &[] } else { std::slice::from_raw_parts(start, length) };
                Value::Text(String::from_utf8_lossy(bytes))
            }
        }
    }
}

unsafe fn give(context: *mut sqlite3_context, result: Result<Value<'_>, Inexact>, numbers: &SharedNumbers) {
    // SAFETY: `context` is the running call's, and SQLite copies the text.
    unsafe {
        match result {
            Ok(Value::Null) => sqlite::sqlite3_result_null(context),
            Ok(Value::Integer(whole)) => sqlite::sqlite3_result_int64(context, whole),
            Ok(Value::Real(handle)) => sqlite::sqlite3_result_double(context, handle),
            Ok(Value::Text(text)) => {
                let length = c_int::try_from(text.len()).unwrap_or_default();
                sqlite::sqlite3_result_text(context, text.as_ptr().cast(), length, sqlite::SQLITE_TRANSIENT());
            }
            Err(refusal) => {
                numbers.lock().refusal.get_or_insert(refusal);
                sqlite::sqlite3_result_error(context, c"inexact".as_ptr(), -1);
            }
        }
    }
}
