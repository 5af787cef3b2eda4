//! Each engine's pure built-in functions, read from a table beside its dialect.
//!
//! A line is `<class> <result> [flag...]: name name(column,...) ...`. The result is a kind, or `first` for the kind of
//! the first argument. The flags are:
//! - `total`: raises no error on any argument that the engine accepts when it prepares the query.
//! - `short`: the result is no longer than a small multiple of the arguments.
//! - `volatile`: two calls in one query may differ.
//! - `spelled`: the result is cast to text, since a value of its own type would look hidden names up.
//! - `syntax`: part of the grammar, so printed with no schema and no quotes.

use std::collections::HashMap;

use crate::schema::{FunctionClass, Kind};

#[derive(Clone, Debug)]
pub(crate) struct Builtin {
    pub(crate) name: &'static str,
    pub(crate) class: FunctionClass,
    /// `None` for the kind of the first argument.
    pub(crate) result: Option<Kind>,
    pub(crate) total: bool,
    pub(crate) short: bool,
    pub(crate) volatile: bool,
    pub(crate) spelled: bool,
    pub(crate) syntax: bool,
    pub(crate) columns: Vec<&'static str>,
}

pub(crate) type Builtins = HashMap<&'static str, Builtin>;

pub(crate) fn read(table: &'static str) -> Builtins {
    let lines = table.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(':'));
    let builtins = lines.filter_map(|(head, entries)| {
        let mut words = head.split_whitespace();
        let class = FunctionClass::named(words.next()?)?;
        let result = match words.next()? {
            "first" => None,
            "integer" => Some(Kind::Integer),
            "decimal" => Some(Kind::Decimal),
            "float" => Some(Kind::Float),
            "boolean" => Some(Kind::Boolean),
            "text" => Some(Kind::Text),
            "date" => Some(Kind::Date),
            "timestamp" => Some(Kind::Timestamp),
            "scalar" => Some(Kind::Scalar),
            _ => Some(Kind::Other),
        };
        let flags: Vec<_> = words.collect();
        Some(entries.split_whitespace().map(move |entry| {
            let (name, columns) = entry.split_once('(').unwrap_or((entry, ""));
            let flag = |flag| flags.contains(&flag);
            Builtin {
                name,
                class,
                result,
                total: flag("total"),
                short: flag("short"),
                volatile: flag("volatile"),
                spelled: flag("spelled"),
                syntax: flag("syntax"),
                columns: columns.split_terminator([',', ')']).collect(),
            }
        }))
    });
    builtins.flatten().map(|builtin| (builtin.name, builtin)).collect()
}
