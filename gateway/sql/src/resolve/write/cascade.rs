//! What foreign keys do to other rows when a write deletes or changes their parent, and the checks that hold it to the filters.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Rows;
use crate::catalog::Table;
use crate::print::table_name;
use crate::refusal::{Refusal, Result};
use crate::resolve::Resolver;
use crate::schema::{Action, ForeignKey, Relation, Schema};
use crate::text::Sql;
use crate::write::Violation;

/// A cycle of keys through several tables is followed this many times. A write that goes further is refused.
const MAX_ROUNDS: usize = 3;
const MAX_STEPS: usize = 500;

/// What happens to some rows.
#[derive(Clone, Copy)]
pub(super) enum Effect<'a> {
    Delete,
    /// To the columns at these positions.
    Update(&'a BTreeSet<usize>),
}

#[derive(Default)]
struct Walk<'a> {
    checks: Vec<(Sql, Violation)>,
    path: Vec<&'a ForeignKey>,
    steps: usize,
}

impl<'a> Resolver<'a> {
    /// Checks that `effect` on `rows` of `parent` reaches no row that a filter hides, and leaves none hidden.
    pub(super) fn cascade_checks(
        &mut self,
        parent: &Relation,
        rows: &Rows,
        effect: Effect<'_>,
    ) -> Result<Vec<(Sql, Violation)>> {
        let mut walk = Walk::default();
        self.follow(parent, rows, effect, &mut walk)?;
        Ok(walk.checks)
    }

    /// Whether changing this column changes rows that refer to it.
    pub(super) fn cascades_from(&self, parent: &Relation, position: usize) -> bool {
        keys_to(self.schema, parent).any(|(_, key)| {
            key.on_update != Action::Restrict
                && key.parent_columns.iter().any(|name| parent.column(name) == Some(position))
        })
    }

    fn follow(&mut self, parent: &Relation, rows: &Rows, effect: Effect<'_>, walk: &mut Walk<'a>) -> Result<()> {
        let keys: Vec<_> = keys_to(self.schema, parent).collect();
        let is_own = |(child, key): &&(&Arc<Relation>, &ForeignKey)| {
            matches!(effect, Effect::Delete) && std::ptr::eq(&***child, parent) && key.on_delete.may_cascade()
        };
        let own: Vec<_> = keys.iter().filter(is_own).map(|(_, key)| *key).collect();
        let tree = self.with_descendants(parent, rows, &own);
        if let Some(tree) = &tree {
            let table = self.ruled(parent)?;
            walk.checks.extend(self.hidden_among(&table, tree));
        }
        for (child, key) in keys {
            let is_touched = |name: &&String| match effect {
                Effect::Delete => true,
                Effect::Update(set) => parent.column(name).is_some_and(|position| set.contains(&position)),
            };
            let pairs = key.columns.iter().zip(&key.parent_columns);
            let following: BTreeSet<_> = pairs.filter(|(_, name)| is_touched(name)).map(|(own, _)| *own).collect();
            let (action, emptied) = match effect {
                Effect::Delete => (key.on_delete, &key.emptied_on_delete),
                Effect::Update(_) => (key.on_update, &key.columns),
            };
            let is_in_tree = tree.is_some() && own.iter().any(|own| std::ptr::eq(*own, key));
            if action == Action::Restrict || following.is_empty() || is_in_tree && action == Action::Cascade {
                continue;
            }
            let condition = sql!(
                "({}) IN (SELECT {} FROM {})",
                self.own_columns(child, key),
                self.parent_columns(parent, key),
                tree.as_ref().unwrap_or(rows)
            );
            let (reached, table) = (Rows { table: table_name(self.dialect, child), condition }, self.ruled(child)?);
            walk.steps += 1;
            if walk.steps > MAX_STEPS {
                return Err(Refusal::too_large("The write cascades along too many foreign keys to be checked."));
            }
            if walk.path.iter().filter(|passed| std::ptr::eq(**passed, key)).count() == MAX_ROUNDS {
                walk.checks.push((sql!("SELECT 1 FROM {}", reached), Violation::Reference));
                continue;
            }
            walk.checks.extend(self.hidden_among(&table, &reached));
            walk.path.push(key);
            if action != Action::Cascade {
                let emptied = emptied.iter().copied().collect();
                walk.checks.extend(self.orphans_among(&table, child, &emptied, &reached));
                self.follow(child, &reached, Effect::Update(&emptied), walk)?;
            }
            match effect {
                _ if !action.may_cascade() || is_in_tree => {}
                Effect::Delete => self.follow(child, &reached, Effect::Delete, walk)?,
                Effect::Update(_) => {
                    require_filter_to_follow(&table, child, &following, parent)?;
                    self.follow(child, &reached, Effect::Update(&following), walk)?;
                }
            }
            walk.path.pop();
        }
        Ok(())
    }

    /// `rows` and all that refers to them within their table, however deep, if its `own` keys all refer to one key.
    fn with_descendants(&mut self, table: &Relation, rows: &Rows, own: &[&ForeignKey]) -> Option<Rows> {
        let first = own.first().filter(|first| own.iter().all(|key| key.parent_columns == first.parent_columns))?;
        let (tree, key) = (self.fresh("rv_tree"), self.parent_columns(table, first));
        let names = || (0..first.columns.len()).map(|index| sql!("k{}", index));
        let found = Sql::join(names().map(|name| sql!("{}.{}", tree, name)), ", ");
        let refers = Sql::join(own.iter().map(|own| sql!("({}) = ({})", self.own_columns(table, own), found)), " OR ");
        let condition = sql!(
            "({0}) IN (WITH RECURSIVE {1} ({2}) AS (SELECT {0} FROM {3} UNION SELECT {0} FROM {4} AS t0 JOIN {1} ON {5}) SELECT * FROM {1})",
            key,
            tree,
            Sql::join(names(), ", "),
            rows,
            rows.table,
            refers
        );
        // A row whose key is NULL has no children, but may be one.
        let is_nullable = |name: &String| {
            table.column(name).and_then(|position| table.columns.get(position)).is_none_or(|column| column.nullable)
        };
        let mut tests = vec![condition.clone()];
        for own in own.iter().filter(|_| first.parent_columns.iter().any(is_nullable)) {
            let own = self.own_columns(table, own);
            tests.push(sql!("({}) IN (SELECT {} FROM {} AS t0 WHERE {})", own, key, rows.table, condition));
        }
        Some(Rows { table: rows.table.clone(), condition: sql!("({})", Sql::join(tests, " OR ")) })
    }

    /// The role's view of a table that a cascade reaches. A partition goes by the rule of its root.
    fn ruled(&self, child: &Relation) -> Result<Arc<Table>> {
        self.visible(child).or_else(|| self.visible(root(self.schema, child))).ok_or_else(|| {
            Refusal::not_permitted(format!(
                "The write cascades into {}, which the role does not see, so it could change anyone's rows. Give the role a rule for that table.",
                child.name
            ))
        })
    }

    fn hidden_among(&mut self, table: &Arc<Table>, rows: &Rows) -> Option<(Sql, Violation)> {
        table
            .is_filtered()
            .then(|| (sql!("SELECT 1 FROM {} AND {} IS NOT TRUE", rows, self.filter_of(table)), Violation::Reference))
    }

    /// Checks that `rows` stay visible with NULL in their `emptied` columns. That stands for a default too.
    fn orphans_among(
        &mut self,
        table: &Arc<Table>,
        child: &Relation,
        emptied: &BTreeSet<usize>,
        rows: &Rows,
    ) -> Option<(Sql, Violation)> {
        let (read, emptied) = (&table.filter.as_ref()?.columns, in_terms_of(table, child, emptied));
        let cells = read.iter().filter_map(|position| {
            let name = self.dialect.quote(&table.relation.columns.get(*position)?.name);
            Some(if emptied.contains(position) {
                sql!("NULLIF(t0.{0}, t0.{0}) AS {0}", name)
            } else {
                sql!("t0.{}", name)
            })
        });
        let detached = sql!("SELECT {} FROM {}", Sql::join(cells, ", "), rows);
        let sql = sql!("SELECT 1 FROM ({}) AS t0 WHERE {} IS NOT TRUE", detached, self.filter_of(table));
        (!read.is_disjoint(&emptied)).then_some((sql, Violation::OutsideFilter))
    }

    fn own_columns(&self, child: &Relation, key: &ForeignKey) -> Sql {
        let columns = key.columns.iter().filter_map(|position| child.columns.get(*position));
        Sql::join(columns.map(|column| sql!("t0.{}", self.dialect.quote(&column.name))), ", ")
    }

    fn parent_columns(&self, parent: &Relation, key: &ForeignKey) -> Sql {
        Sql::join(key.parent_columns.iter().map(|name| sql!("t0.{}", self.parent_column(parent, name))), ", ")
    }
}

/// The keys that refer to `parent`, or to any table of its tree of partitions.
fn keys_to<'a>(schema: &'a Schema, parent: &Relation) -> impl Iterator<Item = (&'a Arc<Relation>, &'a ForeignKey)> {
    let keys = schema.relations.iter().flat_map(|child| child.foreign_keys.iter().map(move |key| (child, key)));
    keys.filter(move |(_, key)| {
        let named = || schema.relation(Some(&key.parent_schema), &key.parent);
        key.cascades()
            && !key.is_inherited
            && named().is_some_and(|named| std::ptr::eq(root(schema, named), root(schema, parent)))
    })
}

fn root<'a>(schema: &'a Schema, relation: &'a Relation) -> &'a Relation {
    let root = relation.partition_of.as_ref().and_then(|(in_schema, name)| schema.relation(Some(in_schema), name));
    root.map_or(relation, |root| root)
}

/// A partition may have its root's columns in another order.
fn in_terms_of(table: &Table, child: &Relation, positions: &BTreeSet<usize>) -> BTreeSet<usize> {
    positions.iter().filter_map(|position| table.relation.column(&child.columns.get(*position)?.name)).collect()
}

/// A row that is visible through its parent goes where the parent goes. Any other filter would need the new values.
fn require_filter_to_follow(
    table: &Table,
    child: &Relation,
    changed: &BTreeSet<usize>,
    parent: &Relation,
) -> Result<()> {
    let Some(filter) = &table.filter else { return Ok(()) };
    let follows = filter.parent.as_ref().is_some_and(|through| std::ptr::eq(&**through, parent));
    match in_terms_of(table, child, changed).is_disjoint(if follows { &filter.compared } else { &filter.columns }) {
        true => Ok(()),
        false => Err(Refusal::not_permitted(format!(
            "The write cannot be checked: it cascades into a column that the row filter of {} reads.",
            table.label()
        ))),
    }
}
