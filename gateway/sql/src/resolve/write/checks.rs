//! The questions that are asked before a write, so that a hidden row and a missing one get the same answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::assign::Assigned;
use crate::catalog::Table;
use crate::dialect::Returning;
use crate::print::{lost, table_name};
use crate::refusal::{Refusal, Result};
use crate::resolve::Resolver;
use crate::schema::{ForeignKey, Relation};
use crate::text::Sql;
use crate::write::Violation;

impl Resolver<'_> {
    /// Whether some check depends on this column of the target.
    pub(super) fn is_checked(&self, table: &Table, position: usize) -> bool {
        let is_guarded = |key: &&ForeignKey| {
            self.parent(key).is_none_or(|(_, parent)| parent.is_none_or(|parent| parent.is_filtered()))
        };
        table.filter.as_ref().is_some_and(|filter| filter.columns.contains(&position))
            || table.relation.foreign_keys.iter().filter(is_guarded).any(|key| key.columns.contains(&position))
    }

    /// The relation that `key` refers to, and the role's view of it.
    fn parent(&self, key: &ForeignKey) -> Option<(&Arc<Relation>, Option<Arc<Table>>)> {
        let relation = self.schema.relation(Some(&key.parent_schema), &key.parent)?;
        Some((relation, self.visible(relation)))
    }

    pub(super) fn visible(&self, relation: &Relation) -> Option<Arc<Table>> {
        self.catalog?.find(Some(&relation.schema), &relation.name, str::eq).cloned()
    }

    /// Checks that the new rows refer only to visible rows, and are visible themselves.
    /// `new_rows` selects the given columns of those rows under their own names.
    pub(super) fn row_checks(
        &mut self,
        table: &Arc<Table>,
        assigned: &BTreeMap<usize, Assigned>,
        is_insert: bool,
        new_rows: impl Fn(&Self, &BTreeSet<usize>) -> Sql,
    ) -> Result<Vec<(Sql, Violation)>> {
        let columns = &table.relation.columns;
        // What a default or a generated column will hold cannot be asked beforehand.
        let is_unknown = |position: &&usize| {
            !assigned.contains_key(position)
                && columns.get(**position).is_some_and(|column| column.generated || is_insert && column.has_default)
        };
        let mut checks = Vec::new();
        for key in &table.relation.foreign_keys {
            let set: Vec<_> = key.columns.iter().filter_map(|position| assigned.get(position)).collect();
            let parent = self.parent(key).and_then(|(_, parent)| parent);
            let is_chosen = set.iter().any(|value| value.is_chosen);
            match parent {
                None if is_chosen => {
                    return Err(Refusal::not_permitted(format!(
                        "The write refers to {}, which the role does not see, so it would tell which rows are there. Give the role that table's key.",
                        key.parent
                    )));
                }
                Some(parent) if parent.is_filtered() && !set.is_empty() => {
                    if let Some(position) = key.columns.iter().find(is_unknown) {
                        return Err(unknown_value(table, *position, "a foreign key"));
                    }
                    let own = key.columns.iter().map(|position| Ok(sql!("n.{}", self.stored_name(table, *position)?)));
                    let own = own.collect::<Result<Vec<_>>>()?;
                    let present = Sql::join(own.iter().map(|own| sql!("{} IS NOT NULL", own)), " AND ");
                    let matches = own
                        .iter()
                        .zip(&key.parent_columns)
                        .map(|(own, theirs)| sql!("t0.{} = {}", self.parent_column(&parent.relation, theirs), own));
                    let (matches, filter) = (Sql::join(matches, " AND "), self.filter_of(&parent));
                    let rows = new_rows(self, &key.columns.iter().copied().collect());
                    let in_batch = self.among_new_rows(table, &parent.relation, key, assigned).filter(|_| is_insert);
                    let in_batch = in_batch.map(|read| {
                        sql!(" AND NOT EXISTS (SELECT 1 FROM ({}) AS t0 WHERE {})", new_rows(self, &read), matches)
                    });
                    let present = sql!("{}{}", present, in_batch.unwrap_or_default());
                    let parent = table_name(self.dialect, &parent.relation);
                    let sql = sql!(
                        "SELECT 1 FROM ({}) AS n WHERE {} AND NOT EXISTS (SELECT 1 FROM {} AS t0 WHERE {} AND {})",
                        rows,
                        present,
                        parent,
                        matches,
                        filter
                    );
                    checks.push((sql, Violation::Reference));
                }
                Some(_) | None => {}
            }
        }
        let Some(filter) = &table.filter else { return Ok(checks) };
        match filter.columns.iter().find(is_unknown) {
            Some(position) if self.traits.returning == Returning::Hardly => {
                return Err(unknown_value(table, *position, "the row filter"));
            }
            // The rows are checked as they are returned.
            Some(_) => {}
            None if is_insert || filter.columns.iter().any(|position| assigned.contains_key(position)) => {
                let (rows, filter) = (new_rows(self, &filter.columns), self.filter_of(table));
                checks.push((
                    sql!("SELECT 1 FROM ({}) AS t0 WHERE {} IS NOT TRUE", rows, filter),
                    Violation::OutsideFilter,
                ));
            }
            None => {}
        }
        Ok(checks)
    }

    /// The columns that `key` refers to, if an inserted row may itself be the parent.
    fn among_new_rows(
        &self,
        table: &Table,
        parent: &Arc<Relation>,
        key: &ForeignKey,
        assigned: &BTreeMap<usize, Assigned>,
    ) -> Option<BTreeSet<usize>> {
        let given = |name: &String| parent.column(name).filter(|position| assigned.contains_key(position));
        key.parent_columns.iter().map(given).collect::<Option<_>>().filter(|_| Arc::ptr_eq(parent, &table.relation))
    }

    /// Checks that an upsert meets no hidden row on the unique `key`, which it would silently leave alone.
    pub(super) fn duplicate_check(
        &mut self,
        table: &Arc<Table>,
        key: &BTreeSet<usize>,
        new_rows: &Sql,
    ) -> Result<(Sql, Violation)> {
        let matches = key.iter().map(|position| Ok(sql!("t0.{0} = n.{0}", self.stored_name(table, *position)?)));
        let matches = Sql::join(matches.collect::<Result<Vec<_>>>()?, " AND ");
        let (name, filter) = (table_name(self.dialect, &table.relation), self.filter_of(table));
        Ok((
            sql!("SELECT 1 FROM ({}) AS n JOIN {} AS t0 ON {} WHERE {} IS NOT TRUE", new_rows, name, matches, filter),
            Violation::Duplicate,
        ))
    }

    /// SQLite records a key's columns as they were typed.
    pub(super) fn parent_column(&self, parent: &Relation, name: &str) -> Sql {
        let column = parent.column(name).and_then(|position| parent.columns.get(position));
        self.dialect.quote(column.map_or(name, |column| &column.name))
    }
}

/// MySQL cannot return the rows that it wrote, so what a trigger makes of them cannot be checked.
pub(super) fn require_no_moving_trigger(table: &Table, inserts: bool, updates: bool) -> Result<()> {
    let read = table.filter.iter().flat_map(|filter| &filter.columns);
    let mut read = read.filter_map(|position| table.relation.columns.get(*position));
    match read.find(|column| inserts && column.set_on_insert || updates && column.set_on_update) {
        Some(column) => Err(Refusal::not_permitted(format!(
            "The write cannot be checked: the row filter reads {}.{}, which a trigger may set.",
            table.label(),
            column.name
        ))),
        None => Ok(()),
    }
}

fn unknown_value(table: &Table, position: usize, reader: &str) -> Refusal {
    match table.relation.columns.get(position) {
        Some(column) => Refusal::not_permitted(format!(
            "The write cannot be checked: {reader} reads {}.{}, which the database fills. Give that column a value.",
            table.label(),
            column.name
        )),
        None => lost(),
    }
}
