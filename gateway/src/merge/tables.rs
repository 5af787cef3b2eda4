//! The way into SQLite for disclosed values, and the way back to how they were spelled.

use std::collections::{HashMap, HashSet};

use rowveil_sql::{Output, Plan, Source};
use rusqlite::types::ValueRef;
use rusqlite::{Column, Connection, Row, Statement, params_from_iter};

use super::exact::{Value, hold};
use super::numbers::{Decimal, Inexact, Numbers, SPARSE, SharedNumbers};
use super::{Input, failure, time};
use crate::engine::{Cell, Kind};
use crate::receipt::Failure;

const TIMES: &str = "TEXT COLLATE by_time";
const BOOLEAN: &str = "BOOLEAN";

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

    /// Each column's name and declared type.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &str)> {
        self.columns.iter().map(|(name, declared)| (name.as_str(), *declared))
    }

    fn definition(&self) -> String {
        let columns: Vec<_> =
            self.columns.iter().map(|(name, declared)| format!("{} {declared}", quote(name))).collect();
        format!("CREATE TABLE {} ({});", quote(&self.input.name), columns.join(", "))
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.input.rows.iter().flatten().flatten().any(|cell| cell.kind == kind)
    }

    pub fn has_times(&self) -> bool {
        let is_time = |cell: &Cell<'_>| time::is_time(&cell.text);
        let mut columns = self.columns.iter().enumerate();
        columns.any(|(index, (_, declared))| *declared == TIMES && cells(self.input, index).any(is_time))
    }

    fn declared(&self, source: &Source) -> Option<&'static str> {
        Some(self.columns.get(self.position(source)?)?.1)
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
        () if all(|cell| cell.kind == Kind::Other || cell.kind == Kind::Text && time::is_time(&cell.text)) => TIMES,
        () if all(|cell| !is_number(cell) && cell.kind != Kind::Boolean) => "TEXT",
        () => "",
    }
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

pub fn load(tables: &[Table<'_>], numbers: &SharedNumbers, connection: &Connection) -> Result<(), Failure> {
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
        connection.execute_batch(&table.definition()).map_err(failure)?;
        let parameters = vec!["?"; table.columns.len()].join(", ");
        let insert = format!("INSERT INTO {} VALUES ({parameters})", quote(&table.input.name));
        let mut insert = connection.prepare(&insert).map_err(failure)?;
        for row in &table.input.rows {
            let values = held_row(row, &mut numbers.lock())?;
            insert.execute(params_from_iter(values)).map_err(failure)?;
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

pub struct Originals<'a> {
    /// For each output, the cells of its source columns that SQLite would spell or type in another way.
    cells: Vec<HashMap<Held<'a>, &'a Cell<'static>>>,
    /// Which outputs are columns of booleans.
    booleans: Vec<bool>,
}

impl<'a> Originals<'a> {
    pub fn of(tables: &[Table<'a>], plan: &Plan, query: &Statement<'_>, numbers: &SharedNumbers) -> Self {
        let entry = |cell: &'a Cell<'static>| match held(cell, &mut numbers.lock()).ok()? {
            Value::Integer(whole) => decimal(cell).map(|_| (Held::Integer(whole), cell)),
            Value::Real(handle) => Some((Held::Real(handle.to_bits()), cell)),
            Value::Text(_) | Value::Null => (cell.kind != Kind::Text).then_some((Held::Text(&cell.text), cell)),
        };
        let of_output = |sources: &[Source]| {
            let column = |source| tables.iter().find_map(|table| Some(cells(table.input, table.position(source)?)));
            sources.iter().filter_map(column).flatten().filter_map(entry).collect()
        };
        let cells = plan.outputs.iter().map(|output| of_output(&output.sources)).collect();
        // SQLite takes the type of a set operation's column from one of its queries.
        let is_boolean = |(column, output): (Column<'_>, &Output)| {
            let mut declared =
                output.sources.iter().flat_map(|source| tables.iter().map(|table| table.declared(source)));
            column.decl_type() == Some(BOOLEAN) && declared.all(|declared| declared.is_none_or(|it| it == BOOLEAN))
        };
        Self { cells, booleans: query.columns().zip(&plan.outputs).map(is_boolean).collect() }
    }

    /// Takes the row's bytes from `room`. `None` if it has too many.
    pub fn restore(
        &self,
        row: &Row<'_>,
        room: &mut u64,
        numbers: &SharedNumbers,
    ) -> Result<Option<Vec<Option<Cell<'static>>>>, Failure> {
        let mut restored = Vec::with_capacity(self.cells.len());
        for (index, (originals, is_boolean)) in self.cells.iter().zip(&self.booleans).enumerate() {
            let cell = restore(row.get_ref(index).map_err(failure)?, originals, *is_boolean, numbers)?;
            let Some(left) = room.checked_sub(cell.as_ref().map_or(0, |cell| cell.text.len() as u64)) else {
                return Ok(None);
            };
            *room = left;
            restored.push(cell);
        }
        Ok(Some(restored))
    }
}

fn restore(
    value: ValueRef<'_>,
    originals: &HashMap<Held<'_>, &Cell<'static>>,
    is_boolean: bool,
    numbers: &SharedNumbers,
) -> Result<Option<Cell<'static>>, Inexact> {
    let owned = |kind, text: &str| Cell { kind, text: text.to_owned().into() };
    let held = match value {
        ValueRef::Null => return Ok(None),
        ValueRef::Integer(whole) => Held::Integer(whole),
        ValueRef::Real(handle) => Held::Real(handle.to_bits()),
        ValueRef::Text(bytes) if let Ok(text) = str::from_utf8(bytes) => Held::Text(text),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => return Ok(Some(Cell::binary(bytes))),
    };
    Ok(Some(match (originals.get(&held), &held) {
        (Some(original), _) => owned(original.kind, &original.text),
        (None, Held::Real(bits)) => owned(Kind::Decimal, &numbers.lock().value(f64::from_bits(*bits))?.spelled()?),
        (None, Held::Integer(flag @ 0..=1)) if is_boolean => owned(Kind::Boolean, if *flag == 1 { "t" } else { "f" }),
        (None, Held::Integer(whole)) => owned(Kind::Integer, &whole.to_string()),
        (None, Held::Text(text)) => owned(Kind::Text, text),
    }))
}
