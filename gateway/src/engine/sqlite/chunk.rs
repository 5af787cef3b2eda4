//! Rows packed as text, so that many cross between the threads at once.

use std::fmt::Write;
use std::mem::take;
use std::ops::{ControlFlow, Range};

use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, Connection};

use crate::engine::{Cell, Event, Kind, Listener, Row};

/// A chunk leaves once it takes this much memory.
const FULL_BYTES: usize = 64 << 10;

/// A cell's kind and its place in the text. `None` is NULL.
type Place = Option<(Kind, Range<usize>)>;

#[derive(Default)]
pub(super) struct Chunk {
    text: String,
    cells: Vec<Place>,
    events: Vec<Packed>,
}

enum Packed {
    /// Its place in the cells.
    Row(Range<usize>),
    Done(u64),
}

struct PackedRow<'a> {
    text: &'a str,
    cells: &'a [Place],
}

impl Chunk {
    /// Runs the statements until one fails, or `send` says that no more is wanted. The last events stay here.
    /// A row ends with the cell that takes it past `row_bytes`.
    pub fn fill(
        &mut self,
        connection: &Connection,
        statements: &str,
        row_bytes: usize,
        mut send: impl FnMut(Self) -> bool,
    ) -> rusqlite::Result<()> {
        let (mut statements, mut has_answer) = (Batch::new(connection, statements), false);
        while let Some(mut statement) = statements.next()? {
            let width = statement.column_count();
            // An answer must not wait for the next query, which may run out of time.
            if width > 0 && std::mem::replace(&mut has_answer, true) && !send(take(self)) {
                return Ok(());
            }
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                let (first, start) = (self.cells.len(), self.text.len());
                for index in 0..width {
                    if self.text.len() - start <= row_bytes {
                        self.push(connection, row.get_ref(index)?)?;
                    }
                }
                self.events.push(Packed::Row(first..self.cells.len()));
                if self.text.len() + size_of_val(self.cells.as_slice()) >= FULL_BYTES && !send(take(self)) {
                    return Ok(());
                }
            }
            self.events.push(Packed::Done(connection.changes()));
        }
        Ok(())
    }

    fn push(&mut self, connection: &Connection, value: ValueRef<'_>) -> rusqlite::Result<()> {
        let start = self.text.len();
        let mut copy = |cell: Cell<'_>| {
            self.text.push_str(&cell.text);
            Some(cell.kind)
        };
        let kind = match value {
            ValueRef::Null => None,
            ValueRef::Integer(whole) => write!(self.text, "{whole}").ok().map(|()| Kind::Integer),
            ValueRef::Real(real) => copy(Cell { kind: Kind::Float, text: spell(connection, real)?.into() }),
            ValueRef::Text(bytes) => copy(Cell::new(Kind::Text, bytes)),
            ValueRef::Blob(bytes) => copy(Cell::binary(bytes)),
        };
        self.cells.push(kind.map(|kind| (kind, start..self.text.len())));
        Ok(())
    }

    pub fn replay(&self, listener: Listener<'_>) -> ControlFlow<()> {
        self.events.iter().try_for_each(|event| match event {
            Packed::Row(cells) => {
                let cells = self.cells.get(cells.clone()).unwrap_or_default();
                listener(Event::Row(&PackedRow { text: &self.text, cells }))
            }
            Packed::Done(changed) => listener(Event::Done(*changed)),
        })
    }
}

/// As SQLite prints it, unless that would round it.
fn spell(connection: &Connection, real: f64) -> rusqlite::Result<String> {
    let mut cast = connection.prepare_cached("SELECT CAST(?1 AS TEXT)")?;
    let printed: String = cast.query_row([real], |row| row.get(0))?;
    Ok(if printed.parse() == Ok(real) { printed } else { format!("{real:?}") })
}

impl Row for PackedRow<'_> {
    fn width(&self) -> usize {
        self.cells.len()
    }

    fn cell(&self, index: usize) -> Option<Cell<'_>> {
        let (kind, place) = self.cells.get(index)?.clone()?;
        Some(Cell { kind, text: self.text.get(place)?.into() })
    }
}
