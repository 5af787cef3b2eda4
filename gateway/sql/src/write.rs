//! A declared write, as steps to run in one transaction: checks that must find nothing, and then the change.

use std::sync::Arc;

use rowveil_crds::tool::Operation;

use crate::bind::{Binder, Bindings, Statement};
use crate::catalog::Catalog;
use crate::dialect::Engine;
use crate::parse::{Lexed, Literal};
use crate::plan::Plan;
use crate::print::Template;
use crate::refusal::Result;
use crate::resolve::{Resolver, Variables};

#[derive(Debug)]
pub struct GovernedWrite {
    /// Its outputs are those of `RETURNING`.
    pub plan: Arc<Plan>,
    /// Whether it can change or remove a row that is already there.
    pub is_destructive: bool,
    /// If true, the change gives a row for each row that it wrote, with one more cell after the outputs. Where that
    /// is not NULL, a default or a trigger put the row outside the filter: roll back with [`Violation::OutsideFilter`].
    pub flags_escaped_rows: bool,
    /// The rows that it writes, where the engine's count would mislead: MySQL counts an upsert's update twice.
    pub fixed_rows: Option<u64>,
    /// The number of rows in an `INSERT`'s `VALUES`.
    pub offered_rows: Option<u64>,
    /// Whether `DO NOTHING` may pass over a row for a key that a hidden row holds, which the count would show.
    pub skips_conflicts: bool,
    pub(crate) engine: Engine,
    pub(crate) checks: Vec<(Template, Violation)>,
    pub(crate) literals: Vec<Literal>,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub checks: Vec<Check>,
    /// Its `lookups` count the whole write.
    pub change: Statement,
}

/// A `SELECT`. If it gives a row, the write must not happen.
#[derive(Clone, Debug)]
pub struct Check {
    pub statement: Statement,
    pub violation: Violation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A row refers to one that the caller cannot see, or is referred to by one. Answer as for a broken foreign key.
    Reference,
    /// An upsert met a row that the caller cannot see. Answer as for a duplicate key.
    Duplicate,
    /// A row would be left where the caller cannot see it.
    OutsideFilter,
}

impl Catalog {
    /// Governs a declared `INSERT`, `UPDATE` or `DELETE`. A refusal is for the operation's author.
    pub fn govern_write(&self, operation: &Operation) -> Result<GovernedWrite> {
        let lexed = Lexed::new(self.engine().dialect(), &operation.sql)?;
        let (_, literals) = lexed.shape();
        let variables = Variables::Parameters(&operation.parameters);
        let write =
            lexed.with_statement(|statement, source| Resolver::for_role(self, source, variables).write(statement))?;
        Ok(GovernedWrite { literals, ..write })
    }
}

impl GovernedWrite {
    /// Fails on a token that is not the caller's, or a value that does not fit its column.
    pub fn bind(&self, bindings: &Bindings<'_>) -> Result<Write> {
        let mut binder = Binder::new(self.engine, &self.literals, bindings);
        let checks = self
            .checks
            .iter()
            .map(|(template, violation)| Ok(Check { statement: binder.bind(template)?, violation: *violation }));
        Ok(Write { checks: checks.collect::<Result<_>>()?, change: binder.bind(&self.plan.template)? })
    }
}
