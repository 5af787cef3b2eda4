//! What may be stored in a column under each treatment.

use std::collections::BTreeMap;

use sqlparser::ast::{Assignment, AssignmentTarget, Expr, ObjectName};

use crate::catalog::{Table, Treatment};
use crate::plan::SEAL_WIDTH;
use crate::print::{Hole, Input, Slot, Tokenized, lost};
use crate::refusal::{Refusal, Result, excerpt, suggestion};
use crate::resolve::Resolver;
use crate::resolve::value::{Form, Guard, Value};
use crate::schema::Kind;
use crate::text::Sql;

#[derive(Clone)]
pub(super) struct Assigned {
    pub(super) sql: Sql,
    /// Whether the caller has a say in it, through a parameter or through the data.
    pub(super) is_chosen: bool,
}

impl<'a> Resolver<'a> {
    /// A column of the target. The operation's author may name a hidden one.
    pub(super) fn target_column(&self, table: &Table, name: &ObjectName) -> Result<usize> {
        let name = self.path(name)?.pop().ok_or_else(lost)?;
        table.relation.columns.iter().position(|column| self.same(&column.name, &name)).ok_or_else(|| {
            let hint = suggestion(&name, table.columns().map(|shown| shown.column.name.as_str()));
            Refusal::not_permitted(format!("No column {:?} is available in {}.{hint}", excerpt(&name), table.label()))
        })
    }

    /// Gives the text of `SET`, and adds each column's new value to `assigned`.
    pub(super) fn assignments(
        &mut self,
        table: &Table,
        written: &'a [Assignment],
        assigned: &mut BTreeMap<usize, Assigned>,
    ) -> Result<Sql> {
        let mut printed = Vec::new();
        for Assignment { target, value } in written {
            let AssignmentTarget::ColumnName(name) = target else {
                return Err(Refusal::unsupported("Setting a row of columns"));
            };
            let position = self.target_column(table, name)?;
            let (uses, value) = (self.parameter_uses, self.stored_expression(value)?);
            // MySQL gives a later assignment the new value of an earlier one, where the checks would see the old.
            let reads_assigned = value.sources.iter().any(|(table, read)| *table == 0 && assigned.contains_key(read));
            if reads_assigned
                && self.traits.returning == crate::dialect::Returning::Hardly
                && self.is_checked(table, position)
            {
                return Err(Refusal::unsupported(
                    "Setting a key or a filtered column from a column that is set before it",
                ));
            }
            let value = self.assign(table, position, value, self.parameter_uses > uses)?;
            printed.push(sql!("{} = {}", self.stored_name(table, position)?, value.sql));
            if assigned.insert(position, value).is_some() {
                return Err(Refusal::invalid("A column is set twice."));
            }
        }
        Ok(Sql::join(printed, ", "))
    }

    pub(super) fn stored_expression(&mut self, expr: &'a Expr) -> Result<Value> {
        match expr {
            Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default") => {
                Err(Refusal::unsupported("DEFAULT as a value (leave the column out, or write the value)"))
            }
            _ => self.value(expr),
        }
    }

    pub(super) fn stored_name(&self, table: &Table, position: usize) -> Result<Sql> {
        Ok(self.dialect.quote(&table.relation.columns.get(position).ok_or_else(lost)?.name))
    }

    /// The SQL that stores `value` in a column of the target.
    pub(super) fn assign(
        &mut self,
        table: &Table,
        position: usize,
        value: Value,
        has_parameter: bool,
    ) -> Result<Assigned> {
        let column = table.relation.columns.get(position).ok_or_else(lost)?;
        let label = format!("{}.{}", table.label(), column.name);
        let is_chosen = has_parameter || !value.sources.is_empty();
        let treatment = table.column(position).map(|shown| shown.treatment);
        if treatment.is_some() {
            self.used.insert((0, position));
        }
        for source in &value.sources {
            if let Treatment::Generalize(_) = self.source_column(*source)?.treatment {
                return Err(Refusal::not_permitted(format!(
                    "{label} cannot be set from a generalized column, whose detail would be lost."
                )));
            }
        }
        let tokenized = match (treatment, &value.guard) {
            (None, _) if is_chosen => {
                return Err(Refusal::not_permitted(format!(
                    "{label} is hidden from the role, so only a constant or a fromCaller parameter can fill it."
                )));
            }
            (_, Guard::Null) | (Some(Treatment::Redact), Guard::Redacted(_)) => None,
            (Some(Treatment::Tokenize { class, .. }), Guard::Token(own))
                if own.class == *class && column.kind != Kind::Binary =>
            {
                let plain = sql!("substr({}, {})", value.sql, SEAL_WIDTH + 1);
                // A cast would silently cut a text that is too long.
                let sql = if column.kind == Kind::Text { plain } else { self.dialect.as_stored(&plain, column) };
                return Ok(Assigned { sql, is_chosen });
            }
            (Some(Treatment::Tokenize { class, lookup }), Guard::Plain) => {
                let tokenized = Tokenized { name: label.as_str().into(), class: class.clone(), lookup: *lookup };
                // A computed value would come back as its token without spending from the lookup budget.
                if is_chosen && !value.is_input() || column.kind == Kind::Binary {
                    return Err(Refusal::not_permitted(format!(
                        "{label} is tokenized, so it can be set only from a parameter or a column of its class."
                    )));
                }
                Some(tokenized)
            }
            _ => value.require_plain(&format!("be stored in {label}")).map(|()| None)?,
        };
        let Form::Variable(input) = value.form else { return Ok(Assigned { sql: value.sql, is_chosen }) };
        let kind = match column.kind {
            kind if kind.is_parsed() => Some(kind),
            _ => matches!(input, Input::Attribute(_)).then_some(value.kind),
        };
        // A hidden column's name must not reach the caller.
        let shown = if treatment.is_some() { label } else { "an attribute of your identity".to_owned() };
        let slot = Slot { kind, tokenized, written_to: Some(shown), ..Slot::new(input) };
        Ok(Assigned { sql: self.draft.hole(Hole::Slot(slot)), is_chosen })
    }
}
