//! Common table expressions. Each gets a name of our own, so none can stand in for a table in a row filter.

use sqlparser::ast::{self, CteAsMaterialized, With};

use super::Resolver;
use super::query::Place;
use super::select::Field;
use super::value::{Guard, Value};
use crate::print::lost;
use crate::refusal::{Refusal, Result, excerpt, forbid};
use crate::text::Sql;

pub(super) struct Cte {
    pub(super) name: String,
    alias: Sql,
    /// The names that its definition lists.
    column_names: Vec<String>,
    /// `None` until its definition has given them.
    fields: Option<Vec<Field>>,
    is_used: bool,
}

impl<'a> Resolver<'a> {
    /// Brings the expressions into scope, and gives the clause with a space after it.
    pub(super) fn with(&mut self, With { with_token: _, recursive, cte_tables }: &'a With) -> Result<Sql> {
        let may_recur = *recursive || self.traits.always_recursive;
        let first = self.ctes.len();
        // Where each can name the others, a later one must already hide a table of its name.
        if may_recur {
            cte_tables.iter().for_each(|cte| self.declare(cte));
        }
        let (mut definitions, mut recurs) = (Vec::new(), false);
        for (position, written) in cte_tables.iter().enumerate() {
            let ast::Cte { alias: _, query, from, materialized, closing_paren_token: _ } = written;
            forbid(from.is_some(), "FROM after a common table expression")?;
            let number = first + position;
            let mut resolved = self.query(query, if may_recur { Place::Recursive(number) } else { Place::Nested })?;
            if !may_recur {
                self.declare(written);
            }
            // Each round can carry a value into another column, so go on until nothing new arrives.
            while let Some(assumed) =
                self.ctes.get(number).filter(|cte| cte.is_used).and_then(|cte| cte.fields.as_ref())
            {
                recurs = true;
                if assumed.iter().zip(&resolved.fields).all(|(assumed, found)| is_settled(&assumed.value, &found.value))
                {
                    break;
                }
                self.define(number, &resolved.fields)?;
                resolved = self.query(query, Place::Recursive(number))?;
            }
            let aliases = self.define(number, &resolved.fields)?;
            let materialized = match materialized {
                Some(CteAsMaterialized::Materialized) => "MATERIALIZED ",
                Some(CteAsMaterialized::NotMaterialized) => "NOT MATERIALIZED ",
                None => "",
            };
            let name = &self.ctes.get(number).ok_or_else(lost)?.alias;
            let columns = if aliases.is_empty() { aliases } else { sql!("({})", aliases) };
            definitions.push(sql!("{}{} AS {}({})", name, columns, materialized, resolved.sql));
        }
        Ok(sql!("WITH {}{} ", if recurs { "RECURSIVE " } else { "" }, Sql::join(definitions, ", ")))
    }

    fn declare(&mut self, written: &ast::Cte) {
        let column_names = written.alias.columns.iter().map(|column| self.fold(&column.name)).collect();
        let (name, alias) = (self.fold(&written.alias.name), self.fresh("w"));
        self.ctes.push(Cte { name, alias, column_names, fields: None, is_used: false });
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

    /// Our name for the innermost expression called `name`, and its columns.
    pub(super) fn cte(&mut self, name: &str) -> Result<Option<(Sql, Vec<Field>)>> {
        self.spend(self.ctes.len() / 64)?;
        let same = self.dialect.same_name();
        let Some(cte) = self.ctes.iter_mut().rev().find(|cte| same(&cte.name, name)) else { return Ok(None) };
        cte.is_used = true;
        let fields = cte.fields.clone().ok_or_else(|| {
            Refusal::invalid(format!(
                "{:?} is used before it is defined. A recursive query names itself only after UNION; to read a table of that name, give its schema.",
                excerpt(name)
            ))
        })?;
        Ok(Some((cte.alias.clone(), fields)))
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
