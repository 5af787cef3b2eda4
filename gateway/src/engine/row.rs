//! Rows as they arrive: each value borrowed from the driver's buffer, spelled as the engine prints it.

use std::borrow::Cow;
use std::ops::ControlFlow;

use super::Event;

/// What a value's text stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    Integer,
    Decimal,
    Float,
    /// Spelled `t` or `f`.
    Boolean,
    /// Also any type that may hold text, such as an array or an extension's type.
    Text,
    Json,
    /// Spelled `\x` and hex digits.
    Binary,
    /// A type that holds no free text, such as a date or a UUID.
    Other,
}

pub struct Cell<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
}

impl<'a> Cell<'a> {
    /// Text that is not UTF-8 is given as binary, which loses nothing.
    pub(super) fn new(kind: Kind, bytes: &'a [u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) => Self { kind, text: text.into() },
            Err(_) => Self::binary(bytes),
        }
    }

    pub(crate) fn binary(bytes: &[u8]) -> Self {
        Self { kind: Kind::Binary, text: format!("\\x{}", hex::encode(bytes)).into() }
    }
}

pub trait Row {
    /// Less than the query's, if the driver left out the end of a row that is far too long.
    fn width(&self) -> usize;
    /// Only MySQL has answers that are read by name.
    fn name(&self, _index: usize) -> &str {
        ""
    }
    /// `None` is NULL.
    fn cell(&self, index: usize) -> Option<Cell<'_>>;
}

/// A whole result of the gateway's own SQL.
#[derive(Debug, Default)]
pub struct Table {
    /// Empty when there are no rows.
    names: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Table {
    pub(super) fn listen(&mut self, event: Event<'_>) -> ControlFlow<()> {
        let Event::Row(row) = event else { return ControlFlow::Continue(()) };
        if self.names.is_empty() {
            self.names = (0..row.width()).map(|index| row.name(index).to_owned()).collect();
        }
        self.rows.push((0..row.width()).map(|index| row.cell(index).map(|cell| cell.text.into_owned())).collect());
        ControlFlow::Continue(())
    }

    /// A cell of the first row.
    pub fn first(&self, index: usize) -> Option<&str> {
        self.rows.first()?.get(index)?.as_deref()
    }

    pub(super) fn column(&self, name: &str) -> impl Iterator<Item = Option<&str>> {
        let index = self.names.iter().position(|known| known == name);
        self.rows.iter().map(move |row| row.get(index?)?.as_deref())
    }
}
