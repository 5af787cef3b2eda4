//! A database's live schema, before any policy.

mod read;
mod trigger;

use std::collections::HashMap;
use std::sync::Arc;

pub use read::{SchemaQueries, SchemaReader};

use crate::dialect::{Dialect, Engine};

#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    pub engine: Engine,
    /// As the server states it, such as `15.18` or `10.11.6-MariaDB`.
    pub version: String,
    /// The database's own name.
    pub database: String,
    /// The database role that the gateway connects as.
    pub user: String,
    /// The schemas in which an unqualified name is sought, in order.
    pub search_path: Vec<String>,
    /// System catalogs are not here, so they cannot be granted.
    pub relations: Vec<Arc<Relation>>,
    /// Sorted by lower-case name.
    pub functions: Vec<Function>,
    /// Positions in `relations`, by lower-case name.
    by_name: HashMap<String, Vec<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Relation {
    pub schema: String,
    pub name: String,
    pub kind: RelationKind,
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    /// Positions in `columns`; empty when there is none.
    pub primary_key: Vec<usize>,
    /// The primary key is here too.
    pub indexes: Vec<Index>,
    pub foreign_keys: Vec<ForeignKey>,
    /// For a partition, the schema and name of the table at the top of its tree.
    pub partition_of: Option<(String, String)>,
    pub triggers: Vec<String>,
    /// False where a rollback would not undo a write, as in MySQL's MyISAM tables.
    pub is_transactional: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    View,
    MaterializedView,
    Foreign,
    Virtual,
    Shadow,
    Partition,
    /// A parent or child under `INHERITS`.
    Inherited,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    /// As the engine spells it, such as `character varying(40)`.
    pub type_name: String,
    pub kind: Kind,
    pub nullable: bool,
    pub generated: bool,
    /// Whether the database fills it when an insert does not.
    pub has_default: bool,
    pub comment: Option<String>,
    /// Whether the database gives each new row a value that no other has.
    pub(crate) auto_increments: bool,
    /// Whether a trigger may replace the value that is inserted. Known only on MySQL.
    pub(crate) set_on_insert: bool,
    pub(crate) set_on_update: bool,
    /// Left out of `*`, as MySQL's `INVISIBLE` columns are.
    pub(crate) invisible: bool,
    /// Whether every value is short, so that a row's size needs no check.
    pub(crate) short: bool,
    /// The built-in or extension type under any domain, in lower case.
    pub(crate) base_type: String,
    /// The schema and name of a type that is not built in.
    pub(crate) user_type: Option<(String, String)>,
    /// May be absent when it is the default.
    pub(crate) collation: Option<String>,
    /// The fields of a composite type.
    pub(crate) fields: Option<Arc<[String]>>,
    /// The fields of each element, in an array of a composite type.
    pub(crate) element_fields: Option<Arc<[String]>>,
}

/// As much of a type as the policy needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Integer,
    Decimal,
    Float,
    Boolean,
    Text,
    Date,
    Timestamp,
    Time,
    Uuid,
    Binary,
    Json,
    /// Any other small type with a total order, such as an enum, an interval or a network address.
    Scalar,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    pub name: String,
    /// Positions in the relation's columns. Expressions are left out.
    pub columns: Vec<usize>,
    /// Whether no two rows agree on all of `columns`.
    pub unique: bool,
    /// Whether it is unique in any way, also over expressions.
    pub(crate) may_collide: bool,
    /// Whether it is unique over only the start of some column.
    pub(crate) has_prefix: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForeignKey {
    pub name: String,
    /// Positions in the relation's columns.
    pub columns: Vec<usize>,
    pub parent_schema: String,
    pub parent: String,
    pub parent_columns: Vec<String>,
    pub(crate) on_delete: Action,
    pub(crate) on_update: Action,
    /// Those of `columns` that [`Action::Detach`] sets when the parent is deleted.
    pub(crate) emptied_on_delete: Vec<usize>,
    /// A partition's copy of a key of the table above it.
    pub(crate) is_inherited: bool,
}

/// What a foreign key does to the rows that refer to a changed parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Restrict,
    Cascade,
    /// `SET NULL` or `SET DEFAULT`.
    Detach,
    /// MySQL does not tell a user who may only read the table.
    Unknown,
}

impl Action {
    pub(crate) fn may_cascade(self) -> bool {
        matches!(self, Self::Cascade | Self::Unknown)
    }
}

impl ForeignKey {
    /// Whether a change to the parent may change this table's rows.
    pub fn cascades(&self) -> bool {
        self.on_delete != Action::Restrict || self.on_update != Action::Restrict
    }
}

/// All overloads of one name in one schema.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub schema: String,
    pub name: String,
    pub class: FunctionClass,
    pub may_read_tables: bool,
    pub(crate) from_extension: bool,
    /// The columns that it returns, if it returns rows.
    pub(crate) columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionClass {
    Scalar,
    Aggregate,
    Window,
    SetReturning,
}

impl Schema {
    /// Finds a relation as a policy names it: by the search path if `schema` is absent, and in any case if no name is exact.
    pub fn relation(&self, schema: Option<&str>, name: &str) -> Option<&Arc<Relation>> {
        let find = |same: fn(&str, &str) -> bool| {
            let named = self.named(name).filter(|relation| same(&relation.name, name));
            self.first_on_path(named, |relation| &relation.schema, schema, same)
        };
        find(str::eq).or_else(|| find(same_ignoring_case))
    }

    /// The relations with this name in any case.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &Arc<Relation>> + use<'_> {
        self.by_name.get(&name.to_lowercase()).into_iter().flatten().filter_map(|index| self.relations.get(*index))
    }

    /// The functions with this lower-case name in any case.
    pub(crate) fn functions_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Function> {
        let start = self.functions.partition_point(|function| lower_case(&function.name).lt(name.bytes()));
        self.functions.iter().skip(start).take_while(move |function| lower_case(&function.name).eq(name.bytes()))
    }

    /// The candidate in `schema`, or without one the earliest on the search path.
    pub(crate) fn first_on_path<T>(
        &self,
        mut candidates: impl Iterator<Item = T>,
        schema_of: impl Fn(&T) -> &String,
        schema: Option<&str>,
        same: impl Fn(&str, &str) -> bool,
    ) -> Option<T> {
        match schema {
            Some(schema) => candidates.find(|candidate| same(schema_of(candidate), schema)),
            None => candidates
                .filter_map(|candidate| {
                    Some((self.search_path.iter().position(|name| name == schema_of(&candidate))?, candidate))
                })
                .min_by_key(|(rank, _)| *rank)
                .map(|(_, candidate)| candidate),
        }
    }

    pub(crate) fn dialect(&self) -> &'static dyn Dialect {
        self.engine.dialect()
    }

    pub(crate) fn major_version(&self) -> u32 {
        self.version.split(|c: char| !c.is_ascii_digit()).next().and_then(|major| major.parse().ok()).unwrap_or(0)
    }
}

impl Relation {
    /// Finds a column as a policy names it: in any case if no name is exact.
    pub fn column(&self, name: &str) -> Option<usize> {
        let position = |same: fn(&str, &str) -> bool| self.columns.iter().position(|column| same(&column.name, name));
        position(str::eq).or_else(|| position(same_ignoring_case))
    }
}

impl Function {
    pub fn is_from_extension(&self) -> bool {
        self.from_extension
    }
}

impl Kind {
    pub(crate) fn is_exact_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal)
    }

    pub(crate) fn is_number(self) -> bool {
        self.is_exact_number() || self == Self::Float
    }

    pub(crate) fn is_moment(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp)
    }

    pub(crate) fn is_short(self) -> bool {
        !matches!(self, Self::Text | Self::Binary | Self::Json | Self::Other)
    }
}

pub(crate) fn same_ignoring_case(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b) || !a.is_ascii() && a.to_lowercase() == b.to_lowercase()
}

fn lower_case(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().map(|byte| byte.to_ascii_lowercase())
}
