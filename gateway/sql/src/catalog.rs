//! The database as one role sees it. What is hidden is absent, so hidden and missing are one case everywhere else.

mod build;
mod columns;
mod filter;
mod pattern;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};

use quick_cache::Weighter;
use rowveil_crds::policy::Generalization;
use sha2::{Digest, Sha256};

pub use pattern::NamePattern;

use crate::dialect::Engine;
use crate::govern::Shape;
use crate::print::Template;
use crate::schema::{Column, Function, Relation, RelationKind, Schema};

pub struct Catalog {
    pub(crate) schema: Arc<Schema>,
    tables: Vec<Arc<Table>>,
    /// Positions in `tables`, by lower-case name.
    by_name: HashMap<String, Vec<usize>>,
    /// The functions that the role lists.
    pub(crate) functions: Vec<Function>,
    problems: Vec<Problem>,
    filter_attributes: BTreeSet<String>,
    version: OnceLock<String>,
    pub(crate) shapes: quick_cache::sync::Cache<String, Arc<Shape>, ShapeWeight>,
}

/// A table or view with its visible columns.
#[derive(Debug)]
pub struct Table {
    pub(crate) relation: Arc<Relation>,
    pub(crate) label: String,
    pub(crate) rule: String,
    /// One for each column of `relation`; `None` where it is hidden.
    pub(crate) treatments: Vec<Option<Treatment>>,
    pub(crate) filter: Option<Filter>,
}

/// A condition on the table under the alias `t0`.
#[derive(Clone, Debug)]
pub(crate) struct Filter {
    pub(crate) template: Template,
    /// The columns of the table that it reads.
    pub(crate) columns: BTreeSet<usize>,
    /// Those of `columns` that `rows` reads, rather than `through` alone.
    pub(crate) compared: BTreeSet<usize>,
    /// The table that `through` names.
    pub(crate) parent: Option<Arc<Relation>>,
    /// Whether a subquery in it reads the same table, or looks its key up in a view.
    pub(crate) may_read_itself: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Treatment {
    Allow,
    Verbatim,
    Generalize(Generalization),
    Tokenize { class: Arc<str>, lookup: bool },
    Redact,
}

#[derive(Clone, Copy, Debug)]
pub struct VisibleColumn<'a> {
    pub column: &'a Column,
    pub treatment: &'a Treatment,
}

/// A foreign key on which the role can join.
#[derive(Clone, Debug)]
pub struct Join<'a> {
    pub columns: Vec<&'a str>,
    pub parent: &'a Table,
    pub parent_columns: Vec<&'a str>,
}

/// A way in which the policy does not fit the schema. For the policy's author: it may name hidden things.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// The `name` of the table rule or function at fault.
    pub rule: String,
    /// The cause, and what the role loses by it.
    pub message: String,
}

impl Catalog {
    pub fn engine(&self) -> Engine {
        self.schema.engine
    }

    /// Sorted by schema and name.
    pub fn tables(&self) -> impl ExactSizeIterator<Item = &Table> {
        self.tables.iter().map(|table| &**table)
    }

    /// Finds a table by the search path if `schema` is absent, and in any case if no name is exact.
    pub fn table(&self, schema: Option<&str>, name: &str) -> Option<&Table> {
        let exact = self.find(schema, name, str::eq);
        exact.or_else(|| self.find(schema, name, crate::schema::same_ignoring_case)).map(|table| &**table)
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// The attributes that the role's row filters use, whatever the schema. Their values belong in the token scope.
    pub fn filter_attributes(&self) -> &BTreeSet<String> {
        &self.filter_attributes
    }

    /// A digest of what the role sees, and of nothing else.
    pub fn version(&self) -> &str {
        self.version.get_or_init(|| {
            let mut digest = Sha256::new();
            for table in &self.tables {
                digest.update(format!("{:?}\n", table.label()));
                for VisibleColumn { column, treatment } in table.columns() {
                    digest.update(format!("{:?}{:?}{treatment:?}\n", column.name, column.type_name));
                }
            }
            hex::encode(digest.finalize()).chars().take(16).collect()
        })
    }

    /// The foreign keys of `table` whose columns the role can compare at both ends.
    pub fn joins<'a>(&'a self, table: &'a Table) -> Vec<Join<'a>> {
        let join = |key: &'a crate::schema::ForeignKey| {
            let parent = self.table(Some(&key.parent_schema), &key.parent)?;
            let pairs = key.columns.iter().zip(&key.parent_columns).map(|(own, theirs)| {
                let (own, theirs) = (table.column(*own)?, parent.column(parent.relation.column(theirs)?)?);
                own.treatment.joins(theirs.treatment).then_some((own.column.name.as_str(), theirs.column.name.as_str()))
            });
            let (columns, parent_columns) = pairs.collect::<Option<Vec<_>>>()?.into_iter().unzip();
            Some(Join { columns, parent, parent_columns })
        };
        table.relation.foreign_keys.iter().filter_map(join).collect()
    }

    pub(crate) fn find(&self, schema: Option<&str>, name: &str, same: fn(&str, &str) -> bool) -> Option<&Arc<Table>> {
        let named =
            self.by_name.get(&name.to_lowercase()).into_iter().flatten().filter_map(|index| self.tables.get(*index));
        self.schema.first_on_path(
            named.filter(|table| same(table.name(), name)),
            |table| &table.relation.schema,
            schema,
            same,
        )
    }
}

impl fmt::Debug for Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("tables", &self.tables.len()).finish_non_exhaustive()
    }
}

impl Table {
    /// Every row and column as it is, for resolving a row filter.
    pub(crate) fn ungoverned(relation: &Arc<Relation>) -> Self {
        Self {
            label: relation.name.clone(),
            rule: String::new(),
            treatments: vec![Some(Treatment::Verbatim); relation.columns.len()],
            filter: None,
            relation: relation.clone(),
        }
    }

    pub fn schema(&self) -> &str {
        &self.relation.schema
    }

    pub fn name(&self) -> &str {
        &self.relation.name
    }

    /// The name, with its schema if a query must give that.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The `name` of the rule that governs it.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    pub fn is_view(&self) -> bool {
        matches!(self.relation.kind, RelationKind::View | RelationKind::MaterializedView)
    }

    pub fn comment(&self) -> Option<&str> {
        self.relation.comment.as_deref()
    }

    pub fn is_filtered(&self) -> bool {
        self.filter.is_some()
    }

    pub fn columns(&self) -> impl Iterator<Item = VisibleColumn<'_>> {
        self.positions().filter_map(|position| self.column(position))
    }

    /// Empty unless the role can tell rows apart by it.
    pub fn primary_key(&self) -> Vec<&str> {
        self.key_names(&self.relation.primary_key).unwrap_or_default()
    }

    /// The other keys by which the role can tell rows apart.
    pub fn unique_keys(&self) -> Vec<Vec<&str>> {
        let keys =
            self.relation.indexes.iter().filter(|index| index.unique && index.columns != self.relation.primary_key);
        keys.filter_map(|index| self.key_names(&index.columns)).collect()
    }

    pub(crate) fn column(&self, position: usize) -> Option<VisibleColumn<'_>> {
        let treatment = self.treatments.get(position)?.as_ref()?;
        Some(VisibleColumn { column: self.relation.columns.get(position)?, treatment })
    }

    /// Of the visible columns, among all of the relation's.
    pub(crate) fn positions(&self) -> impl Iterator<Item = usize> {
        self.treatments.iter().enumerate().filter_map(|(position, treatment)| treatment.as_ref().map(|_| position))
    }

    /// Whether the engine may look at rows that the role must not learn of. A view may hold a filter of its own.
    pub(crate) fn hides_rows(&self) -> bool {
        self.is_filtered()
            || matches!(self.relation.kind, RelationKind::View | RelationKind::Foreign | RelationKind::Virtual)
    }

    fn key_names(&self, key: &[usize]) -> Option<Vec<&str>> {
        let comparable =
            |position: &usize| self.column(*position).filter(|column| column.treatment.joins(column.treatment));
        key.iter().map(|position| Some(comparable(position)?.column.name.as_str())).collect()
    }
}

impl Treatment {
    /// Whether SQL gets the stored value itself.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Allow | Self::Verbatim)
    }

    /// Whether `=` with a column treated as `other` tells if the stored values are equal.
    fn joins(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Tokenize { class, .. }, Self::Tokenize { class: other, .. }) => class == other,
            _ => self.is_plain() && other.is_plain(),
        }
    }
}

/// The word that replies use, such as `tokenized` or `year`.
impl fmt::Display for Treatment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allow => f.write_str("allow"),
            Self::Verbatim => f.write_str("verbatim"),
            Self::Generalize(generalization) => generalization.fmt(f),
            Self::Tokenize { .. } => f.write_str("tokenized"),
            Self::Redact => f.write_str("redacted"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct ShapeWeight;

impl Weighter<String, Arc<Shape>> for ShapeWeight {
    fn weight(&self, key: &String, shape: &Arc<Shape>) -> u64 {
        (key.len() + shape.weight()) as u64
    }
}
