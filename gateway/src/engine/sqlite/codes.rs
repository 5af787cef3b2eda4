//! SQLite's result codes.

use rusqlite::{Error, ffi as sqlite};

use crate::engine::{Cause, Fault};

/// Every mistake in a statement has the one code `SQLITE_ERROR`, so its message picks the cause.
const MISTAKES: [(&str, Cause); 21] = [
    ("no such table", Cause::SchemaChanged),
    ("no such column", Cause::SchemaChanged),
    ("no such function", Cause::NoFunction),
    ("wrong number of arguments", Cause::NoFunction),
    ("misuse of aggregate", Cause::Grouping),
    ("aggregate functions are not allowed", Cause::Grouping),
    ("HAVING clause on a non-aggregate", Cause::Grouping),
    ("misuse of window", Cause::Window),
    ("frame ", Cause::Window),
    ("integer overflow", Cause::OutOfRange),
    ("malformed JSON", Cause::Json),
    ("bad JSON path", Cause::Json),
    ("JSON ", Cause::Json),
    ("sub-select returns", Cause::Cardinality),
    ("row value misused", Cause::Cardinality),
    ("ESCAPE expression", Cause::Pattern),
    ("no such collation", Cause::Collation),
    ("too many ", Cause::TooComplex),
    ("at most ", Cause::TooComplex),
    ("Expression tree is too large", Cause::TooComplex),
    ("Recursion limit", Cause::TooComplex),
];

fn cause(code: i32, message: &str) -> Cause {
    match (code & 0xff, code) {
        (_, sqlite::SQLITE_CONSTRAINT_UNIQUE | sqlite::SQLITE_CONSTRAINT_PRIMARYKEY) => Cause::Duplicate,
        (_, sqlite::SQLITE_CONSTRAINT_ROWID) => Cause::Duplicate,
        (_, sqlite::SQLITE_CONSTRAINT_FOREIGNKEY) => Cause::Reference,
        (_, sqlite::SQLITE_CONSTRAINT_TRIGGER) => Cause::Raised,
        (sqlite::SQLITE_CONSTRAINT, _) => Cause::Constraint,
        (sqlite::SQLITE_BUSY | sqlite::SQLITE_LOCKED | sqlite::SQLITE_PROTOCOL, _) => Cause::Contention,
        (sqlite::SQLITE_NOMEM | sqlite::SQLITE_FULL, _) => Cause::Resources,
        (sqlite::SQLITE_READONLY, _) => Cause::ReadOnly,
        (sqlite::SQLITE_INTERRUPT, _) => Cause::Timeout,
        (sqlite::SQLITE_CANTOPEN | sqlite::SQLITE_NOTADB, _) => Cause::NoDatabase,
        (sqlite::SQLITE_SCHEMA, _) => Cause::SchemaChanged,
        (sqlite::SQLITE_TOOBIG, _) => Cause::TooLarge,
        (sqlite::SQLITE_MISMATCH, _) => Cause::Cast,
        (sqlite::SQLITE_PERM | sqlite::SQLITE_AUTH, _) => Cause::Privilege,
        (sqlite::SQLITE_ERROR, _) => {
            MISTAKES.iter().find(|(start, _)| message.starts_with(start)).map_or(Cause::Invalid, |(_, cause)| *cause)
        }
        _ => Cause::Unknown,
    }
}

pub fn fault(error: &Error) -> Fault {
    let (code, message) = match error {
        Error::SqliteFailure(failure, message) => (failure.extended_code, message.as_deref().unwrap_or_default()),
        Error::SqlInputError { error, msg, .. } => (error.extended_code, msg.as_str()),
        other => return Fault::new(Cause::Unknown, other.to_string()),
    };
    Fault::new(cause(code, message), format!("code {code}: {message}"))
}
