//! Common table expressions. Each gets a name of our own, so none can stand in for a table in a row filter.

use std::ops::Range;

use sqlparser::ast::{self, CteAsMaterialized, With};

use super::Resolver;
use super::query::{Place, Resolved};
use super::select::Field;
use super::value::{Guard, Value};
use crate::print::lost;
use crate::refusal::{Refusal, Result, excerpt, forbid};
use crate::text::Sql;

pub(super) struct Cte<'a> {
    pub(super) name: String,
    alias: Sql,
    /// The names that its definition lists.
    column_names: Vec<String>,
    /// `None` until its definition has given them.
    fields: Option<Vec<Field>>,
    is_used: bool,
    /// Whether anything but its own definition reads it.
    has_reader: bool,
    definition: Definition<'a>,
}

enum Definition<'a> {
    /// With the numbers of all the expressions in its `WITH`, and how many blocks are around that.
    Pending(&'a ast::Cte, Range<usize>, usize),
    Open,
    /// With whether it needs `RECURSIVE`.
    Printed(Sql, bool),
}

impl<'a> Resolver<'a> {
    /// Brings the expressions into scope, and gives the clause with a space after it.
    pub(super) fn with(&mut self, With { with_token: _, recursive, cte_tables }: &'a With) -> Result<Sql> {
        let numbers = self.ctes.len()..self.ctes.len() + cte_tables.len();
        if *recursive || self.traits.always_recursive {
            // Each can name the others, so a later one must already hide a table of its name.
            for written in cte_tables {
                self.declare(written, Definition::Pending(written, numbers.clone(), self.blocks.len()));
            }
            numbers.clone().try_for_each(|number| self.resolve_pending(number, false))?;
        } else {
            for (number, written) in numbers.clone().zip(cte_tables) {
                let resolved = self.query(&written.query, Place::Nested)?;
                self.declare(written, Definition::Open);
                self.print_definition(number, written, &resolved, false)?;
            }
        }
        let (mut definitions, mut recurs) = (Vec::new(), false);
        for cte in self.ctes.get(numbers).ok_or_else(lost)? {
            let Definition::Printed(sql, needs_recursive) = &cte.definition else { return Err(lost()) };
            definitions.push(sql);
            recurs |= needs_recursive;
        }
        Ok(sql!("WITH {}{} ", if recurs { "RECURSIVE " } else { "" }, Sql::join(definitions, ", ")))
    }

    /// Resolves an expression that may name itself, unless that is done. `is_early` says that an earlier one names it.
    fn resolve_pending(&mut self, number: usize, is_early: bool) -> Result<()> {
        let cte = self.ctes.get_mut(number).ok_or_else(lost)?;
        let Definition::Pending(written, siblings, depth) = &cte.definition else { return Ok(()) };
        let (written, siblings, depth) = (*written, siblings.clone(), *depth);
        // It must not see what the expression that names it has in scope. Nor may it name that one in turn, whose
        // columns are not settled.
        let (inner_blocks, inner_ctes) = (self.blocks.split_off(depth), self.ctes.split_off(siblings.end));
        let mut unsettled = Vec::new();
        if is_early {
            self.spend(siblings.len() / 16)?;
            let others = self.ctes.iter_mut().enumerate().skip(siblings.start);
            let open = others.filter(|(_, other)| matches!(other.definition, Definition::Open));
            unsettled.extend(open.map(|(other, cte)| (other, cte.fields.take())));
        }
        self.ctes.get_mut(number).ok_or_else(lost)?.definition = Definition::Open;
        let mut resolved = self.query(&written.query, Place::Recursive(number))?;
        // Each round can carry a value into another column, so go on until nothing new arrives.
        while let Some(assumed) = self.ctes.get(number).filter(|cte| cte.is_used).and_then(|cte| cte.fields.as_ref())
            && !assumed.iter().zip(&resolved.fields).all(|(assumed, found)| is_settled(&assumed.value, &found.value))
        {
            self.define(number, &resolved.fields)?;
            resolved = self.query(&written.query, Place::Recursive(number))?;
        }
        self.print_definition(number, written, &resolved, is_early || self.names_itself(number))?;
        for (other, fields) in unsettled {
            self.ctes.get_mut(other).ok_or_else(lost)?.fields = fields;
        }
        self.blocks.extend(inner_blocks);
        self.ctes.extend(inner_ctes);
        Ok(())
    }

    /// Holds while the expression is being resolved.
    pub(super) fn names_itself(&self, number: usize) -> bool {
        self.ctes.get(number).is_some_and(|cte| cte.is_used)
    }

    fn print_definition(&mut self, number: usize, written: &ast::Cte, resolved: &Resolved, recurs: bool) -> Result<()> {
        let ast::Cte { alias: _, query: _, from, materialized, closing_paren_token: _ } = written;
        forbid(from.is_some(), "FROM after a common table expression")?;
        let aliases = self.define(number, &resolved.fields)?;
        let materialized = match materialized {
            Some(CteAsMaterialized::Materialized) => "MATERIALIZED ",
            Some(CteAsMaterialized::NotMaterialized) => "NOT MATERIALIZED ",
            None => "",
        };
        let cte = self.ctes.get_mut(number).ok_or_else(lost)?;
        let columns = if aliases.is_empty() { aliases } else { sql!("({})", aliases) };
        cte.definition =
            Definition::Printed(sql!("{}{} AS {}({})", cte.alias, columns, materialized, resolved.sql), recurs);
        Ok(())
    }

    fn declare(&mut self, written: &ast::Cte, definition: Definition<'a>) {
        let column_names = written.alias.columns.iter().map(|column| self.fold(&column.name)).collect();
        let (name, alias) = (self.fold(&written.alias.name), self.fresh("w"));
        self.ctes.push(Cte { name, alias, column_names, fields: None, is_used: false, has_reader: false, definition });
    }

    /// Takes the columns of a recursive expression from its first query, unless an earlier round has set them.
    pub(super) fn anchor(&mut self, number: usize, fields: &[Field]) -> Result<()> {
        if self.ctes.get(number).is_some_and(|cte| cte.fields.is_none()) {
            self.define(number, fields)?;
        }
        Ok(())
    }

    /// Gives the list of our names for the columns, which stay the same from round to round.
    fn define(&mut self, number: usize, fields: &[Field]) -> Result<Sql> {
        let cte = self.ctes.get_mut(number).ok_or_else(lost)?;
        if cte.column_names.len() > fields.len() {
            return Err(Refusal::invalid(format!(
                "{:?} lists more column names than it has columns.",
                excerpt(&cte.name)
            )));
        }
        let defined = fields.iter().enumerate().map(|(position, field)| {
            let alias = sql!("rv_{}_{}", cte.alias, position);
            let name = cte.column_names.get(position).unwrap_or(&field.name).clone();
            Field {
                name,
                is_aliased: true,
                value: field.value.renamed(alias.clone()),
                alias,
                is_unsealed: false,
                is_merged: field.is_merged,
            }
        });
        let defined = cte.fields.insert(defined.collect::<Vec<_>>());
        Ok(Sql::join(defined.iter().map(|field| &field.alias), ", "))
    }

    /// The innermost expression called `name` as an item of `FROM`, and its columns.
    pub(super) fn cte(&mut self, name: &str) -> Result<Option<(Sql, Vec<Field>)>> {
        self.spend(self.ctes.len() / 64)?;
        let same = self.dialect.same_name();
        let Some(number) = self.ctes.iter().rposition(|cte| same(&cte.name, name)) else { return Ok(None) };
        self.resolve_pending(number, true)?;
        let cte = self.ctes.get_mut(number).ok_or_else(lost)?;
        cte.is_used = true;
        let fields = cte.fields.clone().ok_or_else(|| {
            Refusal::invalid(format!(
                "{:?} is used before it is defined. A recursive query names itself only after UNION; to read a table of that name, give its schema.",
                excerpt(name)
            ))
        })?;
        let alias = cte.alias.clone();
        let source = if matches!(cte.definition, Definition::Open) {
            alias
        } else if std::mem::replace(&mut cte.has_reader, true) {
            self.read_again(&alias)
        } else {
            self.draft.unmerged_if_needed(&alias)
        };
        Ok(Some((source, fields)))
    }
}

/// Whether the recursive part, resolved with `assumed` for a column, gave nothing that `assumed` did not account for.
fn is_settled(assumed: &Value, found: &Value) -> bool {
    let same_guard = match (&assumed.guard, &found.guard) {
        (Guard::Token(a), Guard::Token(b)) => (&a.class, a.lookup) == (&b.class, b.lookup),
        (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
    };
    let facts = |value: &Value| {
        (value.is_foreign, value.is_short, value.is_collated, value.coarse.is_some(), value.fields.is_some())
    };
    same_guard && assumed.sources == found.sources && facts(assumed) == facts(found)
}
