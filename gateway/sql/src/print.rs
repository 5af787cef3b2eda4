//! Assembles resolved SQL into a template. Tables and callers' values are holes until the whole query is known.

mod hazards;
mod scan;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) use scan::{ColumnRef, Link, Scan, table_name};

use self::hazards::Hazards;
use crate::catalog::Table;
use crate::dialect::Dialect;
use crate::parse::Literal;
use crate::refusal::{Refusal, Result};
use crate::schema::Kind;
use crate::text::{Segment, Sql};

/// Many times what a query within the input limits prints, unless it multiplies itself.
const MAX_PRINTED_BYTES: usize = 8 << 20;

// The holes that every draft begins with, so that equal expressions have equal text.
const SALT: usize = 0;
const LATE_OPEN: usize = 1;
const LATE_CLOSE: usize = 2;
const COALESCE_OPEN: usize = 3;
const BESIDE_CLOSE: usize = 4;
const NULLIF_OPEN: usize = 5;
const COPY_OPEN: usize = 6;
const COPY_CLOSE: usize = 7;

/// A statement without the values that differ between calls.
#[derive(Clone, Debug, Default)]
pub(crate) struct Template {
    pub(crate) pieces: Vec<Piece>,
    pub(crate) slots: Vec<Slot>,
    pub(crate) len: usize,
    /// Whether it holds a literal such as `'today'`, whose meaning a prepared statement would freeze.
    pub(crate) names_the_time: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Piece {
    Text(String),
    Slot(usize),
    /// The call's row limit, within the query's own.
    Limit {
        own: Option<u64>,
    },
    /// The call's offset, on top of the query's own.
    Offset {
        own: u64,
    },
    MaxRowBytes,
}

/// A value that is supplied when the template is bound.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Slot {
    pub(crate) input: Input,
    /// The value must parse exactly as this, or it matches nothing. `None` takes it as it was written.
    pub(crate) kind: Option<Kind>,
    /// The type that it meets. A prepared statement's parameter has one type, so other uses need another slot.
    pub(crate) meets: Option<String>,
    pub(crate) takes_list: bool,
    pub(crate) tokenized: Option<Tokenized>,
    /// The column that it is stored in.
    pub(crate) written_to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    Salt,
    /// By its number among the query's literals, so that another query of the same shape can supply another.
    Literal(usize),
    Fixed(Literal),
    Attribute(String),
    Parameter(String),
}

/// A tokenized column, or an expression that selects among such columns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tokenized {
    pub(crate) name: Arc<str>,
    pub(crate) class: Arc<str>,
    pub(crate) lookup: bool,
}

impl Tokenized {
    pub(crate) fn refuse_plain_value(&self) -> Refusal {
        let Self { name, class, lookup } = self;
        let or_lookup = if *lookup { " A plain value works only as a literal in = or IN." } else { "" };
        Refusal::not_permitted(format!(
            "{name} is tokenized, so it can meet only tok_{class}_… tokens from earlier results and other columns of its class.{or_lookup}"
        ))
    }
}

impl Slot {
    pub(crate) fn new(input: Input) -> Self {
        Self { input, kind: None, meets: None, takes_list: false, tokenized: None, written_to: None }
    }
}

impl Template {
    /// For each of the query's literals, whether any other of its kind would do.
    pub(crate) fn free_literals(&self, count: usize) -> Vec<bool> {
        let mut free = vec![false; count];
        for slot in &self.slots {
            if let Input::Literal(index) = slot.input
                && let Some(is_free) = free.get_mut(index)
            {
                *is_free = true;
            }
        }
        free
    }
}

#[derive(Default)]
pub(crate) struct TemplateBuilder {
    template: Template,
    /// One number for equal slots, since PostgreSQL matches a select item to `GROUP BY` by its text.
    numbers: HashMap<Slot, usize>,
}

impl TemplateBuilder {
    /// `sql` must have no holes.
    pub(crate) fn text(&mut self, sql: &Sql) {
        self.push_text(&sql.to_string());
    }

    pub(crate) fn template(&mut self, other: &Template) {
        self.template.names_the_time |= other.names_the_time;
        for piece in &other.pieces {
            match piece {
                Piece::Text(text) => self.push_text(text),
                Piece::Slot(index) => other.slots.get(*index).into_iter().for_each(|slot| self.slot(slot)),
                piece => self.template.pieces.push(piece.clone()),
            }
        }
    }

    pub(crate) fn finish(self) -> Template {
        self.template
    }

    fn push_text(&mut self, text: &str) {
        self.template.len += text.len();
        match self.template.pieces.last_mut() {
            Some(Piece::Text(last)) => last.push_str(text),
            _ => self.template.pieces.push(Piece::Text(text.to_owned())),
        }
    }

    fn slot(&mut self, slot: &Slot) {
        let number = self.numbers.get(slot).copied().unwrap_or_else(|| {
            self.numbers.insert(slot.clone(), self.template.slots.len());
            self.template.slots.push(slot.clone());
            self.template.slots.len() - 1
        });
        self.template.pieces.push(Piece::Slot(number));
    }
}

pub(crate) enum Hole {
    Scan(usize),
    /// The table's row filter, on the alias `t0`.
    Filter(Arc<Table>),
    Slot(Slot),
    Piece(Piece),
    /// Printed only in the copy of a condition that is behind a fence.
    Fenced(&'static str),
    /// Printed only in a statement that has a fence.
    BesideFences(&'static str),
    /// Printed only in a statement whose subqueries are not to be merged.
    Unmerged(&'static str),
}

/// What the holes in a query's SQL stand for.
pub(crate) struct Draft {
    dialect: &'static dyn Dialect,
    pub(crate) scans: Vec<Scan>,
    holes: Vec<Hole>,
    /// The positions of the columns whose sealed form the statement being printed may use.
    sealed: BTreeSet<usize>,
    has_fence: bool,
    /// Whether the engine might evaluate something that can raise an error before it has applied every row filter.
    pub(crate) raises_early: bool,
    pub(crate) hazards: Hazards,
    pub(crate) names_the_time: bool,
}

impl Draft {
    pub(crate) fn new(dialect: &'static dyn Dialect) -> Self {
        Self {
            dialect,
            scans: Vec::new(),
            sealed: BTreeSet::new(),
            has_fence: false,
            holes: vec![
                Hole::Slot(Slot::new(Input::Salt)),
                Hole::Fenced("IF(rv_late.k, "),
                Hole::Fenced(", NULL)"),
                Hole::BesideFences("COALESCE("),
                Hole::BesideFences(", NULL)"),
                Hole::BesideFences("NULLIF("),
                Hole::Unmerged("(SELECT * FROM "),
                Hole::Unmerged(" AS v LIMIT 18446744073709551615)"),
            ],
            raises_early: false,
            hazards: Hazards::default(),
            names_the_time: false,
        }
    }

    pub(crate) fn hole(&mut self, hole: Hole) -> Sql {
        self.holes.push(hole);
        Sql::hole(self.holes.len() - 1)
    }

    pub(crate) fn salt() -> Sql {
        Sql::hole(SALT)
    }

    /// Behind a fence, makes `constant` depend on the table `rv_late`, so that the planner cannot look it up.
    pub(crate) fn unknown_to_planner(&self, constant: &mut Sql) {
        *constant = self.for_probing_planner(LATE_OPEN, constant, LATE_CLOSE);
    }

    /// Keeps such a planner from looking into `test`, if the statement turns out to have a fence.
    pub(crate) fn opaque_beside_fences(&self, test: &Sql) -> Sql {
        self.for_probing_planner(COALESCE_OPEN, test, BESIDE_CLOSE)
    }

    /// Keeps such a planner from indexing `value`, if the statement turns out to have a fence.
    pub(crate) fn unindexed_beside_fences(&self, value: &Sql) -> Sql {
        self.for_probing_planner(NULLIF_OPEN, value, BESIDE_CLOSE)
    }

    /// Keeps such a planner from merging `source` into the query, if the statement turns out to need that.
    pub(crate) fn unmerged_if_needed(&self, source: &Sql) -> Sql {
        self.for_probing_planner(COPY_OPEN, source, COPY_CLOSE)
    }

    fn for_probing_planner(&self, open: usize, sql: &Sql, close: usize) -> Sql {
        if self.dialect.traits().probes_indexes {
            sql!("{}{}{}", Sql::hole(open), sql, Sql::hole(close))
        } else {
            sql.clone()
        }
    }

    pub(crate) fn finish(&mut self, sql: &Sql) -> Result<Template> {
        let mut builder = TemplateBuilder::default();
        builder.template.names_the_time = self.names_the_time;
        self.has_fence = self.hazards.act_as_fence() || self.scans.iter().any(|scan| self.is_fenced(scan));
        self.sealed = sql.numbers_after(".rv_sealed").collect();
        self.expand(sql, false, &mut builder)?;
        Ok(builder.finish())
    }

    /// A scan's SQL holds only filters and slots, so this goes two levels deep.
    fn expand(&mut self, sql: &Sql, is_scan: bool, builder: &mut TemplateBuilder) -> Result<()> {
        for segment in sql.segments() {
            match segment {
                Segment::Text(text) => builder.push_text(text),
                Segment::Hole(number) => match self.holes.get(number) {
                    Some(Hole::Fenced(text)) => builder.push_text(if is_scan { text } else { "" }),
                    Some(Hole::BesideFences(text)) => builder.push_text(if self.has_fence { text } else { "" }),
                    Some(Hole::Unmerged(text)) => {
                        builder.push_text(if self.hazards.forbid_merging() { text } else { "" })
                    }
                    Some(Hole::Slot(slot)) => builder.slot(slot),
                    Some(Hole::Piece(piece)) => builder.template.pieces.push(piece.clone()),
                    Some(Hole::Filter(table)) => match &table.filter {
                        Some(filter) => builder.template(&filter.template),
                        None => return Err(lost()),
                    },
                    Some(&Hole::Scan(scan)) => {
                        let source = self.source(scan).ok_or_else(lost)?;
                        self.expand(&source, true, builder)?;
                    }
                    None => return Err(lost()),
                },
            }
            check_size(builder.template.len)?;
        }
        Ok(())
    }
}

pub(crate) fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_PRINTED_BYTES { Err(too_complex()) } else { Ok(()) }
}

pub(crate) fn too_complex() -> Refusal {
    Refusal::too_large("The query is too complex. Split it into smaller ones.")
}

/// For a broken invariant, which must refuse rather than panic.
pub(crate) fn lost() -> Refusal {
    Refusal::unsupported("This form of query")
}
