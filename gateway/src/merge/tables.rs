//! The way into SQLite for disclosed values, and the way back to how they were spelled.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use jiff::tz::Offset;
use rowveil_sql::{Plan, Source};
use sqlx::sqlite::{Sqlite, SqliteConnection, SqliteRow};
use sqlx::{Column as _, QueryBuilder, TypeInfo};

use super::exact::{Value, hold};
use super::numbers::{Decimal, Inexact, Numbers, SPARSE, SharedNumbers};
use super::{Input, failure};
use crate::engine::{Cell, Kind, Row};
use crate::receipt::Failure;

pub const BY_TIME: &str = "by_time";
const BOOLEAN: &str = "BOOLEAN";
/// SQLite's limit on a statement's parameters.
const PARAMETERS: usize = 32_000;

pub struct Table<'a> {
    pub input: &'a Input,
    /// Each column's name, made unique, and its type.
    columns: Vec<(String, &'static str)>,
}

impl<'a> Table<'a> {
    pub fn all(inputs: &'a [Input]) -> Result<Vec<Self>, Failure> {
        let mut taken = HashSet::new();
        for input in inputs {
            let name = input.name.to_ascii_lowercase();
            if name.starts_with("sqlite_") || name.contains('\0') || !taken.insert(name) {
                let rule = "With a merge, query names must differ by more than case, and not start with sqlite_.";
                return Err(Failure::invalid(rule));
            }
        }
        Ok(inputs.iter().filter(|input| !input.columns.is_empty()).map(Self::new).collect())
    }

    /// A repeated name gets the first suffix that no column has.
    fn new(input: &'a Input) -> Self {
        let mut taken: HashSet<_> = input.columns.iter().map(|name| name.to_ascii_lowercase()).collect();
        let mut seen = HashSet::new();
        let columns = input.columns.iter().enumerate().map(|(index, name)| {
            let repeated = !seen.insert(name.to_ascii_lowercase());
            let mut suffixed = (2..).map(|suffix| format!("{name}_{suffix}")).take_while(|_| repeated);
            let unique = suffixed.find(|name| taken.insert(name.to_ascii_lowercase()));
            (unique.unwrap_or_else(|| name.clone()), declared_type(cells(input, index)))
        });
        Self { input, columns: columns.collect() }
    }

    pub fn definition(&self) -> String {
        let columns: Vec<_> =
            self.columns.iter().map(|(name, declared)| format!("{} {declared}", quote(name))).collect();
        format!("CREATE TABLE {} ({});", quote(&self.input.name), columns.join(", "))
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.input.rows.iter().flatten().flatten().any(|cell| cell.kind == kind)
    }

    pub fn position(&self, source: &Source) -> Option<usize> {
        self.columns.iter().position(|(name, _)| *name == source.column).filter(|_| source.table == self.input.name)
    }
}

fn cells(input: &Input, index: usize) -> impl Iterator<Item = &Cell<'static>> + Clone {
    input.rows.iter().filter_map(move |row| row.get(index)?.as_ref())
}

fn is_number(cell: &Cell<'_>) -> bool {
    matches!(cell.kind, Kind::Integer | Kind::Decimal | Kind::Float)
}

/// A type whose affinity changes none of the values, and lets `id = '7'` match.
fn declared_type<'a>(cells: impl Iterator<Item = &'a Cell<'static>> + Clone) -> &'static str {
    let all = |holds: fn(&Cell<'_>) -> bool| cells.clone().all(holds);
    match () {
        () if all(|cell| cell.kind == Kind::Integer && cell.text.parse::<i64>().is_ok()) => "INTEGER",
        () if all(|cell| cell.kind == Kind::Boolean) => BOOLEAN,
        () if all(|cell| is_number(cell) && cell.text.parse::<f64>().is_ok_and(|it| it.abs() < SPARSE as f64)) => {
            "REAL"
        }
        () if all(|cell| cell.kind == Kind::Other) => "TEXT COLLATE by_time",
        () if all(|cell| !is_number(cell) && cell.kind != Kind::Boolean) => "TEXT",
        () => "",
    }
}

/// Engines spell one moment in several ways. One with no offset is read as UTC.
pub fn by_time(left: &str, right: &str) -> Ordering {
    let moment = |text: &str| {
        let dated = text.as_bytes().get(4) == Some(&b'-');
        let in_utc = || Offset::UTC.to_timestamp(text.parse().ok()?).ok();
        dated.then(|| text.parse::<Timestamp>().ok().or_else(in_utc)).flatten()
    };
    // Text that is no moment, such as `-infinity`, goes before or after all moments.
    let key = |text| moment(text).map_or((if text < "0" { 0 } else { 2 }, None, text), |moment| (1, Some(moment), ""));
    key(left).cmp(&key(right))
}

fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A cell's value if it is a number that SQLite's integers may not hold.
fn decimal(cell: &Cell<'_>) -> Option<Result<Decimal, Inexact>> {
    let plain = cell.kind == Kind::Integer && cell.text.parse::<i64>().is_ok();
    let finite = cell.text.ends_with(|last: char| last.is_ascii_digit());
    (is_number(cell) && finite && !plain).then(|| Decimal::parse(&cell.text))
}

fn held<'a>(cell: &'a Cell<'_>, numbers: &mut Numbers) -> Result<Value<'a>, Inexact> {
    if let Some(decimal) = decimal(cell) {
        return hold(decimal?, false, numbers);
    }
    Ok(match (cell.kind, cell.text.parse::<i64>(), cell.text.parse::<f64>()) {
        (Kind::Boolean, ..) => Value::Integer((cell.text == "t").into()),
        (Kind::Integer, Ok(whole), _) => numbers.note_integer(whole).map(|()| Value::Integer(whole))?,
        (Kind::Decimal | Kind::Float, _, Ok(infinity)) if infinity.is_infinite() => Value::Real(infinity),
        _ => Value::Text(cell.text.as_ref().into()),
    })
}

fn held_row<'a>(row: &'a [Option<Cell<'_>>], numbers: &mut Numbers) -> Result<Vec<Value<'a>>, Inexact> {
    row.iter().map(|cell| cell.as_ref().map_or(Ok(Value::Null), |cell| held(cell, numbers))).collect()
}

pub async fn load(
    tables: &[Table<'_>],
    numbers: &SharedNumbers,
    connection: &mut SqliteConnection,
) -> Result<(), Failure> {
    let all = tables.iter().flat_map(|table| table.input.rows.iter().flatten().flatten());
    // Integers cannot give way, so they come first.
    for whole in all.clone().filter(|cell| cell.kind == Kind::Integer).filter_map(|cell| cell.text.parse().ok()) {
        numbers.lock().note_integer(whole)?;
    }
    let mut decimals = all.filter_map(decimal).collect::<Result<Vec<_>, _>>()?;
    decimals.sort_by_cached_key(|decimal| (!decimal.value.is_integer(), decimal.value.clone()));
    for decimal in decimals {
        hold(decimal, false, &mut numbers.lock())?;
    }
    for table in tables {
        for rows in table.input.rows.chunks((PARAMETERS / table.columns.len()).max(1)) {
            let rows = rows.iter().map(|row| held_row(row, &mut numbers.lock())).collect::<Result<Vec<_>, _>>()?;
            let mut insert = QueryBuilder::<Sqlite>::new(format!("INSERT INTO {} ", quote(&table.input.name)));
            insert.push_values(rows, |mut row, values| {
                for value in values {
                    match value {
                        Value::Null => row.push("NULL"),
                        Value::Integer(whole) => row.push_bind(whole),
                        Value::Real(handle) => row.push_bind(handle),
                        Value::Text(text) => row.push_bind(text.into_owned()),
                    };
                }
            });
            insert.build().persistent(false).execute(&mut *connection).await.map_err(|error| failure(&error))?;
        }
    }
    Ok(())
}

/// A value as SQLite gives it back.
#[derive(PartialEq, Eq, Hash)]
enum Held<'a> {
    Integer(i64),
    Real(u64),
    Text(&'a str),
}

/// For each output, the cells of its source columns that SQLite would spell or type in another way.
pub struct Originals<'a>(Vec<HashMap<Held<'a>, &'a Cell<'static>>>);

impl<'a> Originals<'a> {
    pub fn of(tables: &[Table<'a>], plan: &Plan, numbers: &SharedNumbers) -> Self {
        let entry = |cell: &'a Cell<'static>| match held(cell, &mut numbers.lock()).ok()? {
            Value::Integer(whole) => decimal(cell).map(|_| (Held::Integer(whole), cell)),
            Value::Real(handle) => Some((Held::Real(handle.to_bits()), cell)),
            Value::Text(_) | Value::Null => (cell.kind != Kind::Text).then_some((Held::Text(&cell.text), cell)),
        };
        let of_output = |sources: &[Source]| {
            let column = |source| tables.iter().find_map(|table| Some(cells(table.input, table.position(source)?)));
            sources.iter().filter_map(column).flatten().filter_map(entry).collect()
        };
        Self(plan.outputs.iter().map(|output| of_output(&output.sources)).collect())
    }

    pub fn restore(&self, row: &SqliteRow, numbers: &SharedNumbers) -> Result<Vec<Option<Cell<'static>>>, Inexact> {
        let owned = |kind, text: &str| Cell { kind, text: text.to_owned().into() };
        let restored = self.0.iter().zip(sqlx::Row::columns(row)).enumerate().map(|(index, (originals, column))| {
            let Some(Cell { kind, text }) = row.cell(index) else { return Ok(None) };
            let held = match (kind, text.parse(), text.parse::<f64>()) {
                (Kind::Integer, Ok(whole), _) => Held::Integer(whole),
                (Kind::Float, _, Ok(handle)) => Held::Real(handle.to_bits()),
                _ => Held::Text(&text),
            };
            Ok(Some(match (originals.get(&held), &held) {
                (Some(original), _) => owned(original.kind, &original.text),
                (None, Held::Real(bits)) => {
                    owned(Kind::Decimal, &numbers.lock().value(f64::from_bits(*bits))?.spelled()?)
                }
                (None, Held::Integer(flag @ 0..=1)) if column.type_info().name() == BOOLEAN => {
                    owned(Kind::Boolean, if *flag == 1 { "t" } else { "f" })
                }
                (None, _) => owned(kind, &text),
            }))
        });
        restored.collect()
    }
}
