//! `UPDATE` and `DELETE`, and what all writes share. The table being changed is the first scan, `t0`.

mod assign;
mod cascade;
mod checks;
mod insert;

use std::collections::BTreeMap;
use std::sync::Arc;

use sqlparser::ast::{
    Delete, Expr, FromTable, ObjectName, SelectItem, Statement, TableAlias, TableFactor, TableWithJoins, Update,
};

use self::assign::Assigned;
use self::cascade::Effect;
use self::checks::require_no_moving_trigger;
use super::Resolver;
use super::condition::conjuncts;
use super::query::Resolved;
use super::scope::{Clause, Whole};
use super::value::{Raises, Reach};
use crate::catalog::Table;
use crate::dialect::{Engine, Returning};
use crate::plan::{Aggregation, Order};
use crate::print::{Draft, Hole, lost, table_name};
use crate::refusal::{Refusal, Result, forbid};
use crate::schema::RelationKind;
use crate::text::Sql;
use crate::write::{GovernedWrite, Violation};

/// A write, before its `RETURNING`.
struct Change<'a> {
    table: Arc<Table>,
    sql: Sql,
    checks: Vec<(Sql, Violation)>,
    returning: &'a [SelectItem],
    is_insert: bool,
    is_destructive: bool,
    /// Whether rows are there afterwards, which could be outside the filter.
    leaves_rows: bool,
    offered_rows: Option<u64>,
    skips_conflicts: bool,
}

impl<'a> Resolver<'a> {
    pub(crate) fn write(mut self, statement: &'a Statement) -> Result<GovernedWrite> {
        self.enter_block(&[]);
        let change = match statement {
            Statement::Insert(insert) => self.insert(insert)?,
            Statement::Update(update) => self.update(update)?,
            Statement::Delete(delete) => self.delete(delete)?,
            _ => {
                return Err(Refusal::not_permitted(
                    "An operation that writes must begin with INSERT, UPDATE or DELETE.",
                ));
            }
        };
        let Change {
            table,
            mut sql,
            checks,
            returning,
            is_insert,
            is_destructive,
            leaves_rows,
            offered_rows,
            skips_conflicts,
        } = change;
        let style = self.traits.returning;
        if leaves_rows {
            require_no_moving_trigger(&table, is_insert, is_destructive)?;
        }
        let is_available = style != Returning::Hardly || is_insert && self.schema.engine == Engine::MariaDb;
        forbid(!returning.is_empty() && !is_available, "RETURNING in this statement on this engine")?;
        let name = if style == Returning::ByAlias { Draft::alias(0) } else { self.dialect.quote(table.name()) };
        self.name_target(name.clone())?;
        self.outputs(returning, self.source.last("RETURNING").unwrap_or(sqlparser::tokenizer::Location::empty()))?;
        let mut fields = self.blocks.pop().ok_or_else(lost)?.fields;
        for field in &mut fields {
            field.is_unsealed = self.unseal(&mut field.value).is_some();
        }
        let mut cells: Vec<_> = fields.iter().flat_map(|field| field.cells()).map(|(cell, _)| cell).collect();
        let flags_escaped_rows = leaves_rows && table.is_filtered() && style != Returning::Hardly;
        if flags_escaped_rows {
            let flag = sql!("CASE WHEN {} THEN NULL ELSE 1 END", self.filter_of(&table));
            let read = table
                .filter
                .iter()
                .flat_map(|filter| &filter.columns)
                .filter_map(|position| table.relation.columns.get(*position));
            let row = read
                .map(|column| sql!("{0}.{1} AS {1}", name, self.dialect.quote(&column.name)))
                .chain([sql!("1 AS rv_row")]);
            cells.push(if style == Returning::ByAlias {
                flag
            } else {
                sql!("(SELECT {} FROM (SELECT {}) AS t0)", flag, Sql::join(row, ", "))
            });
        }
        if !cells.is_empty() {
            sql.push(sql!(" RETURNING {}", Sql::join(cells, ", ")));
        }
        let resolved = Resolved {
            sql: Sql::default(),
            fields,
            order: Order::Unspecified,
            aggregation: Aggregation::Rows,
            is_single_row: false,
        };
        let plan = Arc::new(self.outline(&resolved, &sql, false)?);
        let checks =
            checks.into_iter().map(|(sql, violation)| Ok((self.draft.finish(&sql!("{} LIMIT 1", sql))?, violation)));
        let checks = checks.collect::<Result<_>>()?;
        Ok(GovernedWrite {
            plan,
            is_destructive,
            flags_escaped_rows,
            fixed_rows: offered_rows.filter(|_| is_destructive && style == Returning::Hardly),
            offered_rows,
            skips_conflicts,
            engine: self.schema.engine,
            checks,
            literals: Vec::new(),
        })
    }

    fn update(&mut self, update: &'a Update) -> Result<Change<'a>> {
        let Update {
            update_token: _,
            optimizer_hints: _,
            table,
            on_cluster,
            assignments,
            from,
            selection,
            returning,
            output,
            or,
            order_by,
            limit,
            settings,
        } = update;
        forbid(from.is_some(), "UPDATE … FROM (use a subquery)")?;
        forbid(!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT in a write")?;
        forbid(
            on_cluster.is_some() || output.is_some() || or.is_some() || settings.is_some(),
            "This clause of UPDATE",
        )?;
        let table = self.single_target(std::slice::from_ref(table))?;
        if table.filter.as_ref().is_some_and(|filter| filter.may_read_itself) {
            return Err(Refusal::not_permitted(format!(
                "The write cannot be checked: the row filter of {} may read that table again, and would see the rows as they were.",
                table.label()
            )));
        }
        let mut assigned = BTreeMap::new();
        let set = self.assignments(&table, assignments, &mut assigned)?;
        let rows = self.matching_rows(&table, selection.as_ref())?;
        let mut checks = self.row_checks(&table, &assigned, false, |this, read| {
            let cells = read.iter().filter_map(|position| {
                let column = table.relation.columns.get(*position)?;
                let name = this.dialect.quote(&column.name);
                Some(match assigned.get(position) {
                    Some(Assigned { sql, .. }) => sql!("{} AS {}", this.dialect.as_stored(sql, column), name),
                    None => sql!("t0.{}", name),
                })
            });
            // With no RETURNING to look at afterwards, the rows must not change between the check and the write.
            let lock = if this.traits.returning == Returning::Hardly { " FOR UPDATE" } else { "" };
            // The fence keeps the new values from being computed for hidden rows.
            sql!(
                "SELECT {} FROM {} {}{}",
                Sql::join(cells.chain([sql!("1 AS rv_row")]), ", "),
                rows,
                this.traits.fence,
                lock
            )
        })?;
        checks.extend(self.cascade_checks(&table.relation, &rows, Effect::Update(&assigned.into_keys().collect()))?);
        let (name, condition) = (table_name(self.dialect, &table.relation), rows.after_table());
        let sql = sql!("UPDATE{} {} AS t0 SET {}{}", self.traits.on_conflict_abort, name, set, condition);
        let returning = returning.as_deref().unwrap_or_default();
        Ok(Change {
            table,
            sql,
            checks,
            returning,
            is_insert: false,
            is_destructive: true,
            leaves_rows: true,
            offered_rows: None,
            skips_conflicts: false,
        })
    }

    fn delete(&mut self, delete: &'a Delete) -> Result<Change<'a>> {
        let Delete {
            delete_token: _,
            optimizer_hints: _,
            tables,
            from: FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from),
            on_cluster,
            using,
            selection,
            returning,
            output,
            order_by,
            limit,
            settings,
        } = delete;
        forbid(using.is_some() || !tables.is_empty(), "DELETE with other tables (use a subquery)")?;
        forbid(!order_by.is_empty() || limit.is_some(), "ORDER BY or LIMIT in a write")?;
        forbid(on_cluster.is_some() || output.is_some() || settings.is_some(), "This clause of DELETE")?;
        let table = self.single_target(from)?;
        let rows = self.matching_rows(&table, selection.as_ref())?;
        let checks = self.cascade_checks(&table.relation, &rows, Effect::Delete)?;
        // MariaDB takes an alias only in the form for several tables.
        let named = if self.traits.returning == Returning::Hardly { "t0 " } else { "" };
        let sql = sql!("DELETE {}FROM {}", named, rows);
        let returning = returning.as_deref().unwrap_or_default();
        Ok(Change {
            table,
            sql,
            checks,
            returning,
            is_insert: false,
            is_destructive: true,
            leaves_rows: false,
            offered_rows: None,
            skips_conflicts: false,
        })
    }

    fn single_target(&mut self, from: &[TableWithJoins]) -> Result<Arc<Table>> {
        match from {
            [
                TableWithJoins {
                    relation: TableFactor::Table { name, alias, args: None, partitions, inheritance: None, .. },
                    joins,
                },
            ] if joins.is_empty() && partitions.is_empty() => self.target(name, alias.as_ref()),
            _ => Err(Refusal::unsupported("A write to anything but one table")),
        }
    }

    fn target(&mut self, name: &ObjectName, alias: Option<&TableAlias>) -> Result<Arc<Table>> {
        let (schema, name) = self.qualified(name)?;
        let table = self.table(schema.as_deref(), &name)?;
        let is_stored =
            matches!(table.relation.kind, RelationKind::Table | RelationKind::Partition | RelationKind::Inherited);
        if !is_stored || !table.relation.is_transactional {
            return Err(Refusal::not_permitted(format!(
                "{} is not a table whose writes can be checked and rolled back.",
                table.label()
            )));
        }
        self.scan(table.clone(), alias)?;
        self.name_target(Draft::alias(0))?;
        let block = self.block()?;
        block.clause = Clause::Where;
        // Its whole row would be the stored one, hidden columns and all.
        block.parts.iter_mut().flat_map(|part| &mut part.ranges).for_each(|range| range.whole = Whole::Nothing);
        Ok(table)
    }

    fn name_target(&mut self, name: Sql) -> Result<()> {
        self.draft.scans.first_mut().ok_or_else(lost)?.target = Some(name);
        Ok(())
    }

    fn filter_of(&mut self, table: &Arc<Table>) -> Sql {
        if table.is_filtered() { self.draft.hole(Hole::Filter(table.clone())) } else { sql!("TRUE") }
    }

    /// The visible rows of the target that pass `condition`.
    fn matching_rows(&mut self, table: &Arc<Table>, condition: Option<&'a Expr>) -> Result<Rows> {
        let filter = self.filter_of(table);
        let (mut harmless, mut others) = (vec![filter.clone()], Vec::new());
        for part in condition.map(conjuncts).unwrap_or_default() {
            self.is_positive = true;
            let test = self.value(part)?;
            test.require_plain("be a condition by itself")?;
            self.decides(&test);
            self.evaluated_early(&test);
            if test.raises == Raises::Never && test.reach != Reach::Wider { &mut harmless } else { &mut others }
                .push(test.sql);
        }
        // A table being changed cannot be fenced. In a subquery, the guard is safe from the planner's rewriting.
        if self.draft.raises_early && table.is_filtered() && !others.is_empty() {
            let guard = sql!("EXISTS (SELECT 1{} WHERE {})", self.dialect.no_table(), filter);
            others = vec![sql!("CASE WHEN {} THEN {} END", guard, Sql::join(others, " AND "))];
        }
        let condition = Sql::join(harmless.into_iter().chain(others), " AND ");
        Ok(Rows { table: table_name(self.dialect, &table.relation), condition })
    }
}

/// Some rows of a table, printed as `table AS t0 WHERE condition`.
struct Rows {
    table: Sql,
    condition: Sql,
}

impl Rows {
    fn after_table(&self) -> Sql {
        sql!(" WHERE {}", self.condition)
    }
}

impl crate::text::Fragment for Rows {}
impl crate::text::Fragment for &Rows {}

impl std::fmt::Display for Rows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} AS t0{}", self.table, self.after_table())
    }
}
