//! Where an expression may name an output of its own query.

use sqlparser::ast::Expr;

use super::Resolver;
use super::scope::{Clause, Entry};
use super::select::Field;
use super::value::{SourceId, Value};
use crate::dialect::{AliasReach, without_parentheses};
use crate::print::lost;
use crate::refusal::{Refusal, Result, excerpt};

impl Resolver<'_> {
    /// The output of the block at `level` that `name` refers to, if the engine would prefer it to `column`.
    pub(super) fn alias(&mut self, level: usize, name: &str, column: Option<&Entry>) -> Result<Option<Value>> {
        let block = self.blocks.get(level).ok_or_else(lost)?;
        let is_in_reach = match (self.traits.aliases, block.clause) {
            // MySQL finds an earlier output from a subquery, and MariaDB from a window too.
            (AliasReach::AfterWhere, Clause::Outputs) => block.in_window || level + 1 < self.blocks.len(),
            (AliasReach::Nowhere, _)
            | (_, Clause::From | Clause::Outputs)
            | (AliasReach::AfterWhere, Clause::Where) => false,
            (AliasReach::AfterWhere | AliasReach::Everywhere, _) => true,
        };
        let field = is_in_reach.then(|| block.fields.iter().find(|field| self.same(&field.name, name))).flatten();
        let Some(field) = field else { return Ok(None) };
        if let Some(column) = column {
            let sql = self.entry_sql(column);
            let is_grouped = block.group_keys.iter().any(|key| Some(&key.sql) == sql.as_ref());
            let in_having = self.traits.aliases == AliasReach::AfterWhere && block.clause == Clause::Having;
            if !in_having || block.in_aggregate > 0 || is_grouped {
                return Ok(None);
            }
        }
        let differs = |other: &Field| self.same(&other.name, name) && other.value.sql != field.value.sql;
        if self.traits.aliases == AliasReach::AfterWhere && block.fields.iter().any(differs) {
            return Err(Refusal::invalid(format!("Two outputs are named {:?}. Rename one.", excerpt(name))));
        }
        if block.clause == Clause::Outputs && !field.is_aliased {
            return Ok(None);
        }
        // A column's own name is as short, and stays right if the output is later unsealed.
        Ok(Some(if field.value.column().is_some() && block.clause != Clause::Having {
            field.value.clone()
        } else {
            field.value.renamed(field.alias.clone())
        }))
    }

    /// The output that a key in a window's `ORDER BY` names, where that hides a column of the same name.
    pub(super) fn window_alias(&self, key: &Expr) -> Option<Value> {
        let (Expr::Identifier(name), block) = (without_parentheses(key), self.blocks.last()?) else { return None };
        if !block.in_window || block.in_aggregate > 0 || !self.dialect.windows_prefer_aliases(self.schema) {
            return None;
        }
        let field = block.fields.iter().find(|field| field.is_aliased && self.same(&field.name, &name.value))?;
        Some(field.value.renamed(field.alias.clone()))
    }

    /// A treated column is an expression, and MySQL's `HAVING` finds only plain columns among the group's keys.
    pub(super) fn reachable_in_having(&self, level: usize, value: Value) -> Value {
        let Some(block) = self.blocks.get(level) else { return value };
        let is_treated = |source: &SourceId| self.source_column(*source).is_ok_and(|shown| !shown.treatment.is_plain());
        let in_having =
            self.traits.aliases == AliasReach::AfterWhere && block.clause == Clause::Having && block.in_aggregate == 0;
        if !in_having || !value.sources.iter().any(is_treated) {
            return value;
        }
        match block.fields.iter().find(|field| field.value.sql == value.sql) {
            Some(field) => value.renamed(field.alias.clone()),
            None if block.has_group_by => value.renamed(sql!("MIN({})", value.sql)),
            None => value,
        }
    }
}
