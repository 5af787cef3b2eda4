//! `INSERT`, and upserts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sqlparser::ast::{
    Assignment, AssignmentTarget, ConflictTarget, DoUpdate, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Insert, ObjectName, OnConflict, OnConflictAction, OnInsert, Query, SetExpr, TableAlias,
    TableObject,
};

use super::Change;
use super::assign::Assigned;
use crate::catalog::Table;
use crate::dialect::Returning;
use crate::print::{Input, lost, table_name};
use crate::refusal::{Refusal, Result, forbid};
use crate::resolve::Resolver;
use crate::resolve::query::Place;
use crate::resolve::scope::{Entry, Range, Scope, Whole};
use crate::resolve::value::{Form, Value};
use crate::text::Sql;
use crate::write::Violation;

/// What an upsert calls the row that it could not insert.
const PROPOSED: &str = "excluded";

/// The rows to insert: each row of `VALUES`, or one that stands for those of a query.
struct NewRows {
    rows: Vec<BTreeMap<usize, Assigned>>,
    /// ` FROM (query) AS d`, or nothing.
    from: Sql,
}

impl<'a> Resolver<'a> {
    pub(super) fn insert(&mut self, insert: &'a Insert) -> Result<Change<'a>> {
        let Insert {
            insert_token: _,
            optimizer_hints: _,
            or,
            ignore,
            into: _,
            table,
            table_alias,
            columns,
            by_name,
            overwrite,
            source,
            assignments,
            partitioned,
            after_columns: _,
            overriding,
            has_table_keyword: _,
            on,
            returning,
            output,
            replace_into,
            priority: _,
            insert_alias,
            settings,
            format_clause,
            multi_table_insert_type,
            multi_table_into_clauses: _,
            multi_table_when_clauses: _,
            multi_table_else_clause: _,
        } = insert;
        forbid(or.is_some() || *ignore || *replace_into, "REPLACE, IGNORE or OR in an INSERT (write an upsert)")?;
        let is_foreign = partitioned.is_some() || output.is_some() || settings.is_some() || format_clause.is_some();
        forbid(
            is_foreign || *by_name || *overwrite || overriding.is_some() || multi_table_insert_type.is_some(),
            "This clause of INSERT",
        )?;
        let (TableObject::TableName(name), Some(source), [_, ..], []) =
            (table, source, columns.as_slice(), assignments.as_slice())
        else {
            return Err(Refusal::invalid("Write INSERT INTO table (columns) and then VALUES or SELECT."));
        };
        let alias = table_alias.as_ref().map(|alias| TableAlias {
            explicit: true,
            name: alias.alias.clone(),
            columns: Vec::new(),
            at: None,
        });
        let table = self.target(name, alias.as_ref())?;
        let positions = columns.iter().map(|name| self.target_column(&table, name)).collect::<Result<Vec<_>>>()?;

        self.block()?.first_visible = 1;
        let new = self.new_rows(&table, &positions, source)?;
        self.block()?.first_visible = 0;
        let mut assigned = new.rows.first().cloned().ok_or_else(lost)?;
        for (position, value) in &mut assigned {
            value.is_chosen = new.rows.iter().filter_map(|row| row.get(position)).any(|value| value.is_chosen);
        }
        let mut checks = self.row_checks(&table, &assigned, true, |this, read| this.select_new(&table, &new, read))?;

        let names = assigned.keys().map(|position| self.stored_name(&table, *position)).collect::<Result<Vec<_>>>()?;
        let cells = |row: &BTreeMap<usize, Assigned>| Sql::join(row.values().map(|value| &value.sql), ", ");
        let rows = match new.from.is_empty() {
            true => sql!("VALUES {}", Sql::join(new.rows.iter().map(|row| sql!("({})", cells(row))), ", ")),
            // Without the WHERE, SQLite would read ON CONFLICT as part of a join.
            false => sql!("SELECT {}{} WHERE TRUE", cells(&assigned), new.from),
        };
        let has_alias = self.traits.returning != Returning::Hardly;
        let name = table_name(self.dialect, &table.relation);
        let mut sql = sql!(
            "INSERT{} INTO {}{} ({}) {}",
            self.traits.on_conflict_abort,
            name,
            if has_alias { " AS t0" } else { "" },
            Sql::join(names, ", "),
            rows
        );
        let proposed =
            insert_alias.as_ref().map(|alias| self.qualified(&alias.row_alias)).transpose()?.map(|(_, name)| name);
        let proposed = proposed.filter(|name| !name.is_empty()).unwrap_or_else(|| PROPOSED.to_owned());
        let is_destructive = match on {
            None => false,
            Some(OnInsert::OnConflict(conflict)) if has_alias => {
                self.on_conflict(&table, &new, conflict, &mut sql, &mut checks)?
            }
            Some(OnInsert::DuplicateKeyUpdate(set)) if !has_alias => {
                require_scoped_keys(&table, &assigned)?;
                self.name_target(self.dialect.quote(table.name()))?;
                sql.push(sql!(" ON DUPLICATE KEY UPDATE {}", self.upsert_set(&table, &proposed, set, None)?.0));
                true
            }
            Some(_) => return Err(self.not_in_engine("This form of upsert")),
        };
        let returning = returning.as_deref().unwrap_or_default();
        let offered_rows = new.from.is_empty().then_some(new.rows.len() as u64);
        let skips_conflicts = on.is_some() && !is_destructive && require_scoped_keys(&table, &assigned).is_err();
        Ok(Change {
            table,
            sql,
            checks,
            returning,
            is_insert: true,
            is_destructive,
            leaves_rows: true,
            offered_rows,
            skips_conflicts,
        })
    }

    fn new_rows(&mut self, table: &Table, positions: &[usize], source: &'a Query) -> Result<NewRows> {
        let mut written = Vec::new();
        let mut from = Sql::default();
        match (&*source.body, &source.with, &source.order_by, &source.limit_clause) {
            (SetExpr::Values(values), None, None, None) => {
                for row in &values.rows {
                    let cells = row.content.iter().map(|expr| {
                        let (uses, value) = (self.parameter_uses, self.stored_expression(expr)?);
                        Ok((value, self.parameter_uses > uses))
                    });
                    written.push(cells.collect::<Result<Vec<_>>>()?);
                }
            }
            _ => {
                let (uses, query) = (self.parameter_uses, self.query(source, Place::Nested)?);
                let alias = self.fresh("d");
                from = sql!(" FROM ({}) AS {}", query.sql, alias);
                // The checks convert its values to their columns' types, which may fail.
                self.draft.raises_early = true;
                // A constant is repeated outside the query, where it can take its column's type.
                let cells = query.fields.into_iter().map(|field| match &field.value.form {
                    Form::Variable(input) => (field.value.clone(), matches!(input, Input::Parameter(_))),
                    _ if field.value.is_input() || field.value.is_untyped() => (field.value, false),
                    _ => (field.value.renamed(sql!("{}.{}", alias, field.alias)), self.parameter_uses > uses),
                });
                written.push(cells.collect());
            }
        }
        let mut rows = Vec::new();
        for row in written {
            let width = row.len();
            let cells = positions
                .iter()
                .zip(row)
                .map(|(position, (value, chosen))| Ok((*position, self.assign(table, *position, value, chosen)?)));
            let row = cells.collect::<Result<BTreeMap<_, _>>>()?;
            if width != positions.len() || row.len() != width {
                return Err(Refusal::invalid(
                    "An INSERT must give one value for each column, and name no column twice.",
                ));
            }
            rows.push(row);
        }
        Ok(NewRows { rows, from })
    }

    /// The columns in `read` of the new rows. One that the insert leaves out is NULL.
    fn select_new(&self, table: &Table, new: &NewRows, read: &BTreeSet<usize>) -> Sql {
        let select = |row: &BTreeMap<usize, Assigned>| {
            let cells = read.iter().filter_map(|position| {
                let column = table.relation.columns.get(*position)?;
                let value = row.get(position).map_or_else(|| sql!("NULL"), |value| value.sql.clone());
                Some(sql!("{} AS {}", self.dialect.as_stored(&value, column), self.dialect.quote(&column.name)))
            });
            sql!("SELECT {}{}", Sql::join(cells.chain([sql!("1 AS rv_row")]), ", "), new.from)
        };
        Sql::join(new.rows.iter().map(select), " UNION ALL ")
    }

    /// Tells whether it may update.
    fn on_conflict(
        &mut self,
        table: &Arc<Table>,
        new: &NewRows,
        OnConflict { conflict_target, action }: &'a OnConflict,
        sql: &mut Sql,
        checks: &mut Vec<(Sql, Violation)>,
    ) -> Result<bool> {
        let key = match conflict_target {
            None => BTreeSet::new(),
            Some(ConflictTarget::Columns { columns, predicate: None }) => columns
                .iter()
                .map(|name| self.target_column(table, &ObjectName::from(vec![name.clone()])))
                .collect::<Result<_>>()?,
            Some(_) => return Err(Refusal::unsupported("A conflict target other than a list of columns")),
        };
        let names = key.iter().map(|position| self.stored_name(table, *position)).collect::<Result<Vec<_>>>()?;
        sql.push(if names.is_empty() {
            sql!(" ON CONFLICT")
        } else {
            sql!(" ON CONFLICT ({})", Sql::join(names, ", "))
        });
        let OnConflictAction::DoUpdate(DoUpdate { assignments, selection }) = action else {
            sql.push(" DO NOTHING");
            return Ok(false);
        };
        if table.is_filtered() {
            if key.is_empty() || !new.rows.iter().all(|row| key.iter().all(|position| row.contains_key(position))) {
                return Err(Refusal::not_permitted(
                    "On a filtered table, ON CONFLICT must name its key, and the INSERT must give every column of it.",
                ));
            }
            let rows = self.select_new(table, new, &key);
            checks.push(self.duplicate_check(table, &key, &rows)?);
        }
        let (set, condition) = self.upsert_set(table, PROPOSED, assignments, selection.as_ref())?;
        sql.push(sql!(" DO UPDATE SET {} WHERE CASE WHEN {} THEN {} END", set, self.filter_of(table), condition));
        Ok(true)
    }

    /// Gives the assignments, and the condition.
    fn upsert_set(
        &mut self,
        table: &Table,
        proposed: &str,
        written: &'a [Assignment],
        condition: Option<&'a Expr>,
    ) -> Result<(Sql, Sql)> {
        let value_of = |this: &Self, position: usize| {
            let name = this.stored_name(table, position)?;
            Ok(if this.traits.returning == Returning::Hardly {
                sql!("VALUES({})", name)
            } else {
                sql!("{}.{}", PROPOSED, name)
            })
        };
        let mut entries = Vec::new();
        for (position, shown) in table.positions().filter_map(|position| Some((position, table.column(position)?))) {
            if shown.treatment.is_plain() {
                let value = Value {
                    sources: vec![(0, position)],
                    ..Value::constant(value_of(self, position)?, shown.column.kind)
                };
                entries.push(Entry::computed(&shown.column.name, value.widened()));
            }
        }
        let ranges = [proposed, PROPOSED].into_iter().collect::<BTreeSet<_>>().into_iter();
        let ranges = ranges.map(|name| Range {
            name: name.to_owned(),
            schema: None,
            entries: entries.clone(),
            whole: Whole::Nothing,
        });
        self.block()?.parts.push(Scope { ranges: ranges.collect(), columns: Vec::new() });
        let mut printed = Vec::new();
        for assignment in written {
            let AssignmentTarget::ColumnName(name) = &assignment.target else {
                return Err(Refusal::unsupported("Setting a row of columns"));
            };
            let position = self.target_column(table, name)?;
            if self.cascades_from(&table.relation, position) {
                return Err(Refusal::not_permitted(
                    "An upsert cannot set a column whose change cascades to other rows.",
                ));
            }
            let path = match &assignment.value {
                Expr::CompoundIdentifier(path) => Some(path.clone()),
                Expr::Function(function) => self.proposed_value(function),
                _ => None,
            };
            let is_proposed =
                |range: &Ident| [proposed, PROPOSED].iter().any(|name| self.same(name, &self.fold(range)));
            let copies_own = matches!(path.as_deref(), Some([range, column])
                if is_proposed(range) && self.target_column(table, &ObjectName::from(vec![column.clone()])) == Ok(position));
            printed.push(match copies_own {
                true => sql!("{} = {}", self.stored_name(table, position)?, value_of(self, position)?),
                false if self.is_checked(table, position) => {
                    return Err(Refusal::not_permitted(
                        "An upsert can set a foreign key or a filtered column only to the value that it would insert.",
                    ));
                }
                false => self.assignments(table, std::slice::from_ref(assignment), &mut BTreeMap::new())?,
            });
        }
        let condition =
            condition.map(|condition| self.plain(condition)).transpose()?.map_or_else(|| sql!("TRUE"), |test| test.sql);
        self.block()?.parts.pop();
        Ok((Sql::join(printed, ", "), condition))
    }

    /// Reads MySQL's `VALUES(column)` as `excluded.column`.
    pub(in crate::resolve) fn proposed_value(&self, function: &Function) -> Option<Vec<Ident>> {
        let ([name], FunctionArguments::List(list)) = (function.name.0.as_slice(), &function.args) else { return None };
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(column)))] = list.args.as_slice() else {
            return None;
        };
        let is_values = ["values", "value"]
            .iter()
            .any(|word| name.as_ident().is_some_and(|name| name.value.eq_ignore_ascii_case(word)));
        (is_values && self.traits.returning == Returning::Hardly).then(|| vec![Ident::new(PROPOSED), column.clone()])
    }
}

/// MySQL updates whichever row any unique key collides with. That row is visible only if the key holds all that the filter reads.
fn require_scoped_keys(table: &Table, assigned: &BTreeMap<usize, Assigned>) -> Result<()> {
    let Some(filter) = &table.filter else { return Ok(()) };
    let is_counter = |position: &usize| {
        !assigned.contains_key(position)
            && table.relation.columns.get(*position).is_some_and(|column| column.auto_increments)
    };
    let unscoped = table.relation.indexes.iter().find(|index| {
        index.may_collide
            && !index.columns.iter().any(is_counter)
            && (index.has_prefix || !filter.columns.iter().all(|column| index.columns.contains(column)))
    });
    match unscoped {
        Some(index) => Err(Refusal::not_permitted(format!(
            "ON DUPLICATE KEY UPDATE could overwrite a row that the caller cannot see: the unique key {} of {} lacks a column that the row filter reads.",
            index.name,
            table.label()
        ))),
        None => Ok(()),
    }
}
