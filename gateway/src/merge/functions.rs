//! Gives SQLite the exact arithmetic. A name that SQLite already has is taken over.

use bigdecimal::RoundingMode::{Ceiling, Down, Floor, HalfUp};
use rusqlite::functions::{self, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, Error, Result, ToSql};

use super::exact::{Aggregate, Operation, Running, Value};
use super::numbers::{Inexact, SharedNumbers};

const OPERATIONS: [(&str, i32, Operation); 19] = [
    ("exact_add", 2, Operation::Add),
    ("exact_subtract", 2, Operation::Subtract),
    ("exact_multiply", 2, Operation::Multiply),
    ("exact_divide", 2, Operation::Divide),
    ("exact_decimal", 1, Operation::ToDecimal),
    ("exact_integer", 1, Operation::ToInteger),
    ("exact_text", 1, Operation::Spell),
    ("exact_text_if_long", 1, Operation::SpellLong),
    ("exact_whole", 1, Operation::RequireWhole),
    ("readable_moment", 1, Operation::Moment),
    ("mod", 2, Operation::Remainder),
    ("abs", 1, Operation::Absolute),
    ("round", 1, Operation::Round(HalfUp)),
    ("round", 2, Operation::Round(HalfUp)),
    ("floor", 1, Operation::Round(Floor)),
    ("ceil", 1, Operation::Round(Ceiling)),
    ("ceiling", 1, Operation::Round(Ceiling)),
    ("trunc", 1, Operation::Round(Down)),
    ("trunc", 2, Operation::Round(Down)),
];

const AGGREGATES: [(&str, Aggregate); 3] =
    [("sum", Aggregate::Sum), ("total", Aggregate::Total), ("avg", Aggregate::Average)];

const FLAGS: FunctionFlags = FunctionFlags::SQLITE_UTF8.union(FunctionFlags::SQLITE_DETERMINISTIC);

pub fn install(connection: &Connection, numbers: &SharedNumbers) -> Result<()> {
    for (name, arity, operation) in OPERATIONS {
        let numbers = numbers.clone();
        connection.create_scalar_function(name, arity, FLAGS, move |call| {
            let arguments: Vec<_> = (0..call.len()).map(|index| read(call.get_raw(index))).collect();
            let result = operation.apply(&arguments, &mut numbers.lock());
            Ok(match result.map_err(|refusal| stop(refusal, &numbers))? {
                Some(value) => Box::new(value) as Box<dyn ToSql>,
                None => Box::new(call.get_arg(0)),
            })
        })?;
    }
    for (name, aggregate) in AGGREGATES {
        connection.create_window_function(name, 1, FLAGS, Exact { aggregate, numbers: numbers.clone() })?;
    }
    Ok(())
}

struct Exact {
    aggregate: Aggregate,
    numbers: SharedNumbers,
}

impl Exact {
    fn change(&self, call: &Context<'_>, sign: i64, running: &mut Running) -> Result<()> {
        let changed = running.change(&read(call.get_raw(0)), sign, &self.numbers.lock());
        changed.map_err(|refusal| stop(refusal, &self.numbers))
    }
}

impl functions::Aggregate<Running, Value<'static>> for Exact {
    fn init(&self, _: &mut Context<'_>) -> Result<Running> {
        Ok(Running::default())
    }

    fn step(&self, call: &mut Context<'_>, running: &mut Running) -> Result<()> {
        self.change(call, 1, running)
    }

    fn finalize(&self, _: &mut Context<'_>, mut running: Option<Running>) -> Result<Value<'static>> {
        self.value(running.as_mut())
    }
}

impl WindowAggregate<Running, Value<'static>> for Exact {
    fn value(&self, running: Option<&mut Running>) -> Result<Value<'static>> {
        let result = running.unwrap_or(&mut Running::default()).result(self.aggregate, &mut self.numbers.lock());
        result.map_err(|refusal| stop(refusal, &self.numbers))
    }

    fn inverse(&self, call: &mut Context<'_>, running: &mut Running) -> Result<()> {
        self.change(call, -1, running)
    }
}

/// SQLite hands back only an error's text, so the reason waits in `numbers`.
fn stop(refusal: Inexact, numbers: &SharedNumbers) -> Error {
    numbers.lock().refusal.get_or_insert(refusal);
    Error::UserFunctionError(refusal.into())
}

fn read(value: ValueRef<'_>) -> Value<'_> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(whole) => Value::Integer(whole),
        ValueRef::Real(handle) => Value::Real(handle),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Value::Text(String::from_utf8_lossy(bytes)),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            Self::Null => ValueRef::Null,
            Self::Integer(whole) => ValueRef::Integer(*whole),
            Self::Real(handle) => ValueRef::Real(*handle),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
        }))
    }
}
