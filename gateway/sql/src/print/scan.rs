//! Prints one use of a table as the rows and columns that the role may see.
//!
//! The planner merges a plain subquery into its parent, and may then run the caller's expressions on rows that the
//! filter would drop. That is harmless, and fast, unless one of them can raise an error. Then every table that hides
//! rows goes behind a fence, and the conditions that cannot raise are copied inside it to reach the indexes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Draft, Hole};
use crate::catalog::{Table, Treatment, VisibleColumn};
use crate::dialect::Dialect;
use crate::schema::{Column, Relation, RelationKind};
use crate::text::Sql;

/// How many joins a lookup by key is carried across.
const MAX_LINK_DEPTH: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ColumnRef {
    pub(crate) scan: usize,
    /// Among all of the relation's columns.
    pub(crate) position: usize,
}

/// An equality between a scan's column and another scan's, which every row that matters satisfies.
#[derive(Clone, Copy)]
pub(crate) struct Link {
    pub(crate) position: usize,
    pub(crate) other: ColumnRef,
}

pub(crate) struct Scan {
    pub(crate) table: Arc<Table>,
    /// The table's number in the query's lineage.
    pub(crate) table_number: usize,
    /// The `SELECT` whose `FROM` holds it.
    pub(crate) block: usize,
    /// Set for the table that a write changes, which no subquery can stand in for: the name that its columns go by.
    pub(crate) target: Option<Sql>,
    pub(crate) used: BTreeSet<usize>,
    pub(crate) is_whole_row: bool,
    /// Whether its `SELECT` is inside another, or has a `GROUP BY`.
    pub(crate) is_nested_or_grouped: bool,
    /// Whether an outer join may put NULLs in its place.
    pub(crate) is_nullable: bool,
    /// Conditions that every row that matters satisfies, and that are safe to run on hidden rows.
    pub(crate) conditions: Vec<Sql>,
    /// The columns that `conditions` hold to a few values.
    pub(crate) pinned: BTreeSet<usize>,
    /// Those of `pinned` that have a single value.
    pub(crate) fixed: BTreeSet<usize>,
    pub(crate) links: Vec<Link>,
    /// How many values its tokenized columns are searched for. An index gives several in their plain order.
    pub(crate) token_searches: usize,
    /// Whether it is joined on a sealed value, for which the engine needs a stored copy to index.
    pub(crate) joins_on_token: bool,
}

impl Scan {
    pub(crate) fn new(table: Arc<Table>, table_number: usize, block: usize) -> Self {
        Self {
            table,
            table_number,
            block,
            target: None,
            used: BTreeSet::new(),
            is_whole_row: false,
            is_nested_or_grouped: false,
            is_nullable: false,
            conditions: Vec::new(),
            pinned: BTreeSet::new(),
            fixed: BTreeSet::new(),
            links: Vec::new(),
            token_searches: 0,
            joins_on_token: false,
        }
    }

    /// Whether the engine can find a value of this column without reading the table. A view's indexes are unknown.
    pub(crate) fn is_indexed(&self, position: usize) -> bool {
        let relation = &self.table.relation;
        let is_known = |column: &&usize| **column != position && self.is_held(**column);
        relation.kind == RelationKind::View
            || relation
                .indexes
                .iter()
                .any(|index| index.columns.iter().find(|column| !is_known(column)) == Some(&position))
    }

    fn is_held(&self, position: usize) -> bool {
        self.pinned.contains(&position)
            || self.table.filter.as_ref().is_some_and(|filter| filter.columns.contains(&position))
    }

    fn is_pinned(&self) -> bool {
        self.pinned.iter().any(|position| self.is_indexed(*position))
    }

    fn is_single_row(&self) -> bool {
        let is_fixed = |column: &usize| self.fixed.contains(column);
        self.table.relation.indexes.iter().any(|index| index.unique && index.columns.iter().all(is_fixed))
    }

    fn is_protected(&self, position: usize) -> bool {
        self.table.column(position).is_some_and(|column| !column.treatment.is_plain())
    }

    /// Whether the table can stand for itself, with no subquery around it.
    fn is_bare(&self) -> bool {
        !self.table.is_filtered() && !self.is_whole_row && !self.used.iter().any(|used| self.is_protected(*used))
    }

    /// Whether the engine may read the rows along an index, in the order of values that the role sees only in disguise.
    fn may_show_order(&self, indexes_hold_key: bool) -> bool {
        let Relation { kind, indexes, primary_key, .. } = &*self.table.relation;
        let shows = |columns: &Vec<usize>| match columns.iter().position(|column| self.is_protected(*column)) {
            None => false,
            Some(_) if columns == primary_key => true,
            // Nothing but a search for tokens leads into such an index, unless the query has a use for the rest of it.
            Some(0) => {
                let is_held = |used: &usize| columns.contains(used) || indexes_hold_key && primary_key.contains(used);
                self.used.iter().all(is_held)
                    || columns.iter().skip(1).any(|column| self.used.contains(column) || self.is_held(*column))
            }
            Some(_) => true,
        };
        let is_seen = !self.used.is_empty() && !self.is_single_row();
        // What lies behind a view is unknown, so any of its protected columns may be indexed.
        let is_opaque = matches!(kind, RelationKind::View | RelationKind::Foreign | RelationKind::Virtual)
            && self.table.positions().any(|position| self.is_protected(position));
        is_seen && (is_opaque || self.token_searches > 1 || indexes.iter().any(|index| shows(&index.columns)))
    }
}

impl Draft {
    pub(crate) fn alias(scan: usize) -> Sql {
        sql!("t{}", scan)
    }

    /// The column as the query sees it: for a tokenized one, its sealed form.
    pub(crate) fn column(&self, at: ColumnRef) -> Option<Sql> {
        let scan = self.scans.get(at.scan)?;
        let VisibleColumn { column, treatment } = scan.table.column(at.position)?;
        match (treatment, &scan.target) {
            (Treatment::Tokenize { .. }, None) => Some(sql!("t{}.rv_sealed{}", at.scan, at.position)),
            (Treatment::Tokenize { .. }, Some(_)) => Some(self.sealed(&self.unsealed(at)?, column)),
            _ => self.unsealed(at),
        }
    }

    /// For a tokenized column, its stored value. The engine must never sort on that.
    pub(crate) fn unsealed(&self, at: ColumnRef) -> Option<Sql> {
        let scan = self.scans.get(at.scan)?;
        let shown = scan.table.column(at.position)?;
        Some(match &scan.target {
            Some(table) => sql!("({})", self.treated(table, shown)),
            None => sql!("t{}.{}", at.scan, self.dialect.quote(&shown.column.name)),
        })
    }

    fn sealed(&self, stored: &Sql, column: &Column) -> Sql {
        self.dialect.seal(&self.dialect.canonical_text(stored, column), &Self::salt(), column)
    }

    fn is_reordered(&self, scan: &Scan) -> bool {
        scan.joins_on_token || scan.may_show_order(self.dialect.traits().indexes_hold_key)
    }

    pub(super) fn is_fenced(&self, scan: &Scan) -> bool {
        // A treated column is an expression. MySQL can lose the condition of an IN that selects one, and MariaDB
        // can group its NULL with its 0.
        let is_fragile = self.dialect.traits().probes_indexes
            && scan.is_nested_or_grouped
            && scan.used.iter().any(|used| scan.is_protected(*used));
        let must_not_merge = self.hazards.has_window && (scan.table.is_view() || !scan.is_bare());
        self.is_reordered(scan) || is_fragile || must_not_merge || self.raises_early && scan.table.hides_rows()
    }

    /// The scan as an item of `FROM`.
    pub(super) fn source(&mut self, number: usize) -> Option<Sql> {
        let traits = self.dialect.traits();
        let scan = self.scans.get(number)?;
        let is_reordered = self.is_reordered(scan);
        if !self.is_fenced(scan) {
            return self.unfenced(number, &[]);
        }
        let keys = if is_reordered { self.neutral_order(number)? } else { Vec::new() };
        let mut inside = sql!("SELECT t{}.* FROM {}", number, self.narrowed(number, &keys, &mut vec![number])?);
        if !keys.is_empty() {
            inside.push(sql!(
                " ORDER BY {}",
                Sql::join((0..keys.len()).map(|key| sql!("t{}.rv_key{}", number, key)), ", ")
            ));
        }
        Some(sql!("({} {}) AS t{}", inside, traits.fence, number))
    }

    /// The scan, and a `WHERE` of what is known about the rows that matter.
    fn narrowed(&mut self, number: usize, keys: &[Sql], path: &mut Vec<usize>) -> Option<Sql> {
        let mut conditions = self.scans.get(number)?.conditions.clone();
        // A fence stops the engine from joining by index, so a lookup on the other side is repeated here.
        if let Some(Link { position, other }) = self.link_to_lookup(number, path) {
            path.push(other.scan);
            let (own, theirs) = (self.unsealed(ColumnRef { scan: number, position })?, self.unsealed(other)?);
            conditions.push(sql!("{} IN (SELECT {} FROM {})", own, theirs, self.narrowed(other.scan, &[], path)?));
        }
        let mut sql = self.unfenced(number, keys)?;
        // With two rows it is never folded into a constant. A plan that knew of a hidden row could raise an error that tells of it.
        if self.dialect.traits().probes_indexes && !self.scans.get(number)?.conditions.is_empty() {
            sql = sql!("(SELECT 1 AS k UNION ALL SELECT 0) AS rv_late STRAIGHT_JOIN {}", sql);
            conditions.push(sql!("rv_late.k"));
        }
        if !conditions.is_empty() {
            sql.push(sql!(" WHERE {}", Sql::join(conditions, " AND ")));
        }
        Some(sql)
    }

    /// The first link on a way to a scan that an index narrows, avoiding those on `path`.
    fn link_to_lookup(&self, number: usize, path: &mut Vec<usize>) -> Option<Link> {
        let scan = self.scans.get(number).filter(|scan| !scan.is_pinned() && path.len() <= MAX_LINK_DEPTH)?;
        scan.links.iter().take(8).copied().find(|link| {
            let other = link.other.scan;
            if path.contains(&other) || !scan.is_indexed(link.position) {
                return false;
            }
            path.push(other);
            let leads =
                self.scans.get(other).is_some_and(Scan::is_pinned) || self.link_to_lookup(other, path).is_some();
            path.pop();
            leads
        })
    }

    /// Sort keys that say nothing of any protected value: the primary key, or else what the role sees of each row.
    fn neutral_order(&self, number: usize) -> Option<Vec<Sql>> {
        let scan = self.scans.get(number)?;
        let (base, Relation { primary_key, columns, .. }) = (Self::alias(0), &*scan.table.relation);
        // A hidden part of the key will do only if the filter holds it, as it does a tenant's id.
        let is_neutral = |position: &usize| {
            scan.table.column(*position).map_or(scan.is_held(*position), |shown| shown.treatment.is_plain())
        };
        if !primary_key.is_empty() && primary_key.iter().all(is_neutral) {
            let stored = |position: &usize| Some(sql!("t0.{}", self.dialect.quote(&columns.get(*position)?.name)));
            return primary_key.iter().map(stored).collect();
        }
        let positions: BTreeSet<_> = scan.used.iter().chain(primary_key).copied().collect();
        let (mut hashes, mut others) = (Vec::new(), Vec::new());
        for shown in positions.into_iter().filter_map(|position| scan.table.column(position)) {
            match shown.treatment {
                Treatment::Tokenize { .. } => hashes.push(self.sealed(&self.treated(&base, shown), shown.column)),
                Treatment::Redact => {}
                _ => others.push(self.dialect.as_text(&self.treated(&base, shown))),
            }
        }
        hashes.extend(others);
        Some(hashes)
    }

    /// The visible rows and the used columns, in a form that the planner may merge into the query.
    fn unfenced(&mut self, number: usize, keys: &[Sql]) -> Option<Sql> {
        let scan = self.scans.get(number)?;
        let (table, used) = (scan.table.clone(), scan.used.clone());
        let name = table_name(self.dialect, &table.relation);
        if keys.is_empty() && scan.is_bare() {
            return Some(sql!("{} AS t{}", name, number));
        }
        let mut columns = Vec::with_capacity(used.len());
        for position in used {
            let shown = table.column(position)?;
            let value = self.treated(&Self::alias(0), shown);
            if matches!(shown.treatment, Treatment::Tokenize { .. }) && self.sealed.contains(&position) {
                columns.push(sql!("{} AS rv_sealed{}", self.sealed(&value, shown.column), position));
            }
            columns.push(sql!("{} AS {}", value, self.dialect.quote(&shown.column.name)));
        }
        columns.extend(keys.iter().enumerate().map(|(key, value)| sql!("{} AS rv_key{}", value, key)));
        if columns.is_empty() {
            columns.push(sql!("1 AS rv_row"));
        }
        let filter = if table.is_filtered() {
            sql!(" WHERE {}", self.hole(Hole::Filter(table.clone())))
        } else {
            Sql::default()
        };
        Some(sql!("(SELECT {} FROM {} AS t0{}) AS t{}", Sql::join(columns, ", "), name, filter, number))
    }

    /// The stored column, less the detail that its treatment drops inside the database.
    fn treated(&self, table: &Sql, VisibleColumn { column, treatment }: VisibleColumn<'_>) -> Sql {
        let value = sql!("{}.{}", table, self.dialect.quote(&column.name));
        match treatment {
            Treatment::Allow | Treatment::Verbatim | Treatment::Tokenize { .. } => value,
            Treatment::Redact => self.dialect.readable(value),
            Treatment::Generalize(generalization) => self.dialect.generalize(&value, column, *generalization),
        }
    }
}

pub(crate) fn table_name(dialect: &dyn Dialect, relation: &Relation) -> Sql {
    sql!("{}.{}", dialect.quote(&relation.schema), dialect.quote(&relation.name))
}
