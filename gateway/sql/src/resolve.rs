//! Resolves a syntax tree against what a role sees, and prints it afresh. What is not known here is refused.
//!
//! Every table, subquery and output gets a name of our own, and every column is qualified, so the engine cannot
//! read a name differently from the way it was read here.

mod alias;
mod call;
mod cast;
mod compare;
mod condition;
mod expr;
mod from;
mod grouping;
mod join;
mod literal;
mod mistakes;
mod operator;
mod outline;
mod protect;
mod query;
mod scope;
mod select;
mod table_function;
mod total;
mod value;
mod window;
mod with;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;

use rowveil_crds::tool::Parameter;
use sqlparser::ast::{Expr, Ident, ObjectName};

use self::scope::{Block, Clause};
use self::value::{Raises, SourceId, Value};
use self::with::Cte;
use crate::catalog::{Catalog, Filter, Table};
use crate::dialect::{Dialect, Traits};
use crate::parse::{Source, too_deep};
use crate::print::{Draft, lost, too_complex};
use crate::refusal::{Refusal, Result};
use crate::schema::{Relation, Schema};
use crate::text::Sql;

/// Deeper than parentheses may go, since operators nest too.
const MAX_DEPTH: usize = 400;

/// What `:name` stands for.
#[derive(Clone, Copy)]
pub(crate) enum Variables<'a> {
    None,
    Attributes,
    Parameters(&'a [Parameter]),
}

pub(crate) struct Resolver<'a> {
    schema: &'a Schema,
    /// `None` in a row filter, which sees everything.
    catalog: Option<&'a Catalog>,
    dialect: &'static dyn Dialect,
    traits: &'static Traits,
    source: &'a Source<'a>,
    variables: Variables<'a>,
    draft: Draft,
    /// The `SELECT`s around the place being resolved, outermost first.
    blocks: Vec<Block<'a>>,
    ctes: Vec<Cte<'a>>,
    /// Above zero inside the definition of one.
    open_ctes: usize,

    tables: Vec<Arc<Table>>,
    used: BTreeSet<SourceId>,
    predicates: BTreeSet<SourceId>,
    ungrouped: Option<String>,
    /// Whether a subquery keeps some of its rows without saying which.
    has_arbitrary_rows: bool,
    /// Whether anything so far has been cast to a composite type.
    casts_to_rows: bool,
    /// How many times a parameter that the caller chooses has been used.
    parameter_uses: usize,

    /// Whether the next expression only has to be true for its row to stay, so that NULL and false are alike.
    is_positive: bool,
    /// Above zero where a literal's text counts: in an output's name, or in matching `GROUP BY`.
    text_matters: usize,
    names: usize,
    depth: usize,
    /// Named windows and recursive queries are resolved more than once; this bounds the total.
    fuel: usize,
}

impl<'a> Resolver<'a> {
    pub(crate) fn for_role(catalog: &'a Catalog, source: &'a Source<'a>, variables: Variables<'a>) -> Self {
        Self { catalog: Some(catalog), variables, ..Self::for_filter(&catalog.schema, source) }
    }

    pub(crate) fn for_filter(schema: &'a Schema, source: &'a Source<'a>) -> Self {
        let dialect = schema.dialect();
        Self {
            schema,
            catalog: None,
            dialect,
            traits: dialect.traits(),
            source,
            variables: Variables::Attributes,
            draft: Draft::new(dialect),
            blocks: Vec::new(),
            ctes: Vec::new(),
            open_ctes: 0,
            tables: Vec::new(),
            used: BTreeSet::new(),
            predicates: BTreeSet::new(),
            ungrouped: None,
            has_arbitrary_rows: false,
            casts_to_rows: false,
            parameter_uses: 0,
            is_positive: false,
            text_matters: 0,
            names: 0,
            depth: 0,
            fuel: 200_000 + 8 * source.tokens(),
        }
    }

    /// Resolves a row filter of `relation`. That is the first scan, so its alias is `t0`.
    pub(crate) fn filter(mut self, relation: &Arc<Relation>, condition: &'a Expr) -> Result<Filter> {
        self.enter_block(&[]);
        self.scan(Arc::new(Table::ungoverned(relation)), None)?;
        self.block()?.clause = Clause::Where;
        let value = self.plain(condition)?;
        if self.block()?.is_aggregated {
            return Err(Refusal::invalid("A row filter cannot hold an aggregate outside a subquery."));
        }
        self.draft.raises_early = false;
        let columns = self.draft.scans.first().ok_or_else(lost)?.used.clone();
        let has_key = relation.primary_key.iter().any(|position| columns.contains(position));
        let mut others = self.draft.scans.iter().skip(1).map(|scan| &scan.table);
        let may_read_itself = others.any(|other| Arc::ptr_eq(&other.relation, relation) || has_key && other.is_view());
        Ok(Filter {
            may_read_itself,
            template: self.draft.finish(&sql!("({})", value.sql))?,
            compared: columns.clone(),
            columns,
            parent: None,
        })
    }

    /// A name that nothing else in the statement has.
    fn fresh(&mut self, prefix: &'static str) -> Sql {
        self.names += 1;
        sql!("{}{}", prefix, self.names)
    }

    fn spend(&mut self, work: usize) -> Result<()> {
        self.fuel = self.fuel.checked_sub(work).ok_or_else(too_complex)?;
        Ok(())
    }

    fn nested<T>(&mut self, resolve: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.spend(1)?;
        if self.depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let resolved = stacker::maybe_grow(128 << 10, 2 << 20, || resolve(self));
        self.depth -= 1;
        resolved
    }

    /// Notes that the engine may evaluate `value` before it has dropped the rows that the role must not see.
    fn evaluated_early(&mut self, value: &Value) {
        self.draft.raises_early |= value.raises != Raises::Never;
    }

    /// Notes that `value` decides which rows appear, or in what order.
    fn decides(&mut self, value: &Value) {
        self.predicates.extend(&value.sources);
    }

    fn fold(&self, ident: &Ident) -> String {
        self.dialect.fold(ident)
    }

    fn same(&self, a: &str, b: &str) -> bool {
        self.dialect.same_name()(a, b)
    }

    fn path(&self, name: &ObjectName) -> Result<Vec<String>> {
        let parts = name.0.iter().map(|part| Some(self.fold(part.as_ident()?)));
        parts.collect::<Option<_>>().ok_or_else(|| Refusal::unsupported("A computed name"))
    }

    /// The schema, if given, and the name. The database's own name may come first.
    fn qualified(&self, name: &ObjectName) -> Result<(Option<String>, String)> {
        let mut parts = self.path(name)?;
        if parts.len() == 3 && parts.first() == Some(&self.schema.database) {
            parts.remove(0);
        }
        let name = parts.pop().ok_or_else(lost)?;
        Ok(((!parts.is_empty()).then(|| parts.join(".")), name))
    }
}
