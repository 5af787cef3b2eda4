//! What the gateway must know of a governed statement: its outputs, how to disclose them, and its lineage.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::Treatment;
use crate::print::Template;

/// The width of the salted hash in front of a tokenized value that the database may have to sort.
pub(crate) const SEAL_WIDTH: usize = 16;

/// The same for every caller in a role, and for every query of one shape. It names nothing that is hidden.
#[derive(Debug)]
pub struct Plan {
    /// The result's columns. Each takes [`Disclosure::cells`] cells of a database row, in order.
    pub outputs: Vec<Output>,
    /// If true, a row has one more cell, which is not NULL when the row is past the byte limit. Its other cells are then void.
    pub flags_oversized_rows: bool,
    /// The tables and views that the query names.
    pub relations: Vec<String>,
    /// Those of `relations` that have a row filter.
    pub filtered: Vec<String>,
    /// The policy's rules that govern `relations`, by name.
    pub rules: Vec<String>,
    /// Every treated column that the query uses anywhere, such as `customers.dob` to `year`.
    pub handling: BTreeMap<String, String>,
    /// The columns that decide which rows appear, how they are grouped, and in what order.
    pub predicates: Vec<Source>,
    /// Whether it reads a filtered table or a view, so that the planner's estimates count rows that the role cannot see.
    pub hides_rows: bool,
    pub order: Order,
    pub aggregation: Aggregation,
    /// The column to name if the engine says that one is missing from `GROUP BY`.
    pub ungrouped: Option<String>,
    pub(crate) template: Template,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    /// The name that the engine would give it.
    pub name: String,
    pub sources: Vec<Source>,
    pub disclosure: Disclosure,
}

/// A column of the role's catalog.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub table: String,
    pub column: String,
    /// `table.column`.
    pub label: String,
    pub treatment: Treatment,
}

/// What must happen to a value between the database and the caller.
#[derive(Clone, Debug, PartialEq)]
pub enum Disclosure {
    Verbatim,
    /// The detector scans it if it is text, JSON or a type that may hold them.
    Scan,
    /// The detector always scans it.
    Redact,
    Token(TokenCell),
    /// Each part is one cell. They are disclosed, then joined into one text.
    Joined {
        parts: Vec<Disclosure>,
        nulls: Nulls,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct TokenCell {
    pub class: Arc<str>,
    pub(crate) sealed: bool,
}

/// What a NULL part does to a [`Disclosure::Joined`] value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nulls {
    /// Makes the whole NULL.
    Propagate,
    /// Is left out.
    Skip,
    /// As `concat_ws`: the first part goes between the others that are not NULL, and makes the whole NULL if it is.
    Separate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// No `ORDER BY`: the same query may give its rows in another order.
    Unspecified,
    /// Sorted, but rows that tie may change places.
    Partial,
    /// At most one row, or sorted on keys that no two rows share.
    Deterministic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregation {
    Rows,
    Groups,
    Total,
}

impl Disclosure {
    pub fn cells(&self) -> usize {
        match self {
            Self::Joined { parts, .. } => parts.len(),
            _ => 1,
        }
    }
}

impl TokenCell {
    /// The canonical text to tokenize, given the cell as the database sent it.
    pub fn plain<'a>(&self, cell: &'a str) -> &'a str {
        if self.sealed { cell.get(SEAL_WIDTH..).unwrap_or(cell) } else { cell }
    }
}
