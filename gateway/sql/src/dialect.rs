//! Everything in which the engines differ. Each has one module below; nothing else asks which engine it serves.

mod mysql;
mod postgres;
mod sqlite;
mod type_name;

use rowveil_crds::policy::Generalization;
use sqlparser::ast::{Expr, Ident, Interval};

pub(crate) use type_name::TypeName;

use crate::functions::{Builtin, Builtins};
use crate::parse::Syntax;
use crate::refusal::Result;
use crate::schema::{Column, Kind, Relation, Schema};
use crate::text::Sql;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    Postgres,
    MySql,
    MariaDb,
    Sqlite,
}

impl Engine {
    /// As its makers write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "PostgreSQL",
            Self::MySql => "MySQL",
            Self::MariaDb => "MariaDB",
            Self::Sqlite => "SQLite",
        }
    }

    /// `name` as a quoted identifier.
    pub fn quote_name(self, name: &str) -> String {
        self.dialect().quote(name).to_string()
    }

    /// `text` as a string literal. Fails on a character that the engine cannot store.
    pub fn quote_text(self, text: &str) -> Result<String> {
        self.dialect().string(text).map(|literal| literal.to_string())
    }

    pub(crate) fn dialect(self) -> &'static dyn Dialect {
        match self {
            Self::Postgres => &postgres::Postgres,
            Self::MySql | Self::MariaDb => &mysql::MySql,
            Self::Sqlite => &sqlite::Sqlite,
        }
    }
}

pub(crate) struct Traits {
    /// Ends a subquery that the planner will neither merge into its parent nor push a condition into.
    pub(crate) fence: &'static str,
    /// Whether a subquery in `FROM` may refer to an enclosing query, and gains by it.
    pub(crate) correlates_fences: bool,
    /// Whether the planner looks a constant up in an index, so that its plan would depend on one hidden row.
    /// It also marks the planner whose faults with subqueries in `FROM` must be worked round.
    pub(crate) probes_indexes: bool,
    /// Whether every index also holds the primary key.
    pub(crate) indexes_hold_key: bool,
    /// The `LIMIT` that stands for none.
    pub(crate) no_limit: &'static str,
    pub(crate) has_booleans: bool,
    /// Whether a row is a value. Then a subquery's columns keep their names, since those are the row's fields.
    pub(crate) has_row_values: bool,
    /// Whether `USING` finds its columns in the right table first when the join is `RIGHT`.
    pub(crate) swaps_right_joins: bool,
    /// Whether `*` gives a join's `USING` columns before the others.
    pub(crate) lists_using_first: bool,
    /// Whether a comma joins as tightly as `JOIN`, and an inner join's `ON` is just more `WHERE`.
    pub(crate) has_flat_joins: bool,
    /// Whether a common table expression may name itself without `RECURSIVE`.
    pub(crate) always_recursive: bool,
    /// Whether a double-quoted word that names no column is text.
    pub(crate) has_quoted_word_text: bool,
    /// Whether a conflict of collations is found only when a row is compared.
    pub(crate) collations_conflict_late: bool,
    /// Whether an output spells a stored column's name as the query did, rather than as it was declared.
    pub(crate) echoes_names: bool,
    /// Other names for an `INTEGER PRIMARY KEY`.
    pub(crate) row_id_names: &'static [&'static str],
    pub(crate) aliases: AliasReach,
    pub(crate) returning: Returning,
    /// Overrides a table's own `ON CONFLICT REPLACE`, which would delete whichever row holds the key.
    pub(crate) on_conflict_abort: &'static str,
    /// Infix and prefix operators, as they are printed.
    pub(crate) operators: &'static [&'static str],
    /// Those of `operators` that never raise an error.
    pub(crate) total_operators: &'static [&'static str],
    /// Whether `resolve::total` knows where its arithmetic overflows.
    pub(crate) has_known_bounds: bool,
    /// Whether `CONCAT` leaves out a NULL rather than giving NULL.
    pub(crate) concat_skips_nulls: bool,
    /// The function that gives a value's length in bytes, if the size of a row must be bounded in SQL.
    pub(crate) byte_length: Option<fn(&Sql, Kind) -> Sql>,
}

/// Where an expression may use an alias from its own select list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AliasReach {
    Nowhere,
    /// In `GROUP BY`, `HAVING` and `ORDER BY`. In `HAVING`, outside an aggregate, it wins over an ungrouped column.
    AfterWhere,
    Everywhere,
}

/// How a write's `RETURNING` names the table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Returning {
    ByAlias,
    ByName,
    /// By name, but only in MariaDB's `INSERT`, and with no subquery in `FROM`.
    Hardly,
}

/// A type that a value may be cast to.
pub(crate) struct CastTarget {
    pub(crate) sql: Sql,
    pub(crate) kind: Kind,
    pub(crate) total: bool,
}

pub(crate) trait Dialect: Sync {
    fn traits(&self) -> &'static Traits;
    fn syntax(&self) -> &'static Syntax;
    fn builtins(&self) -> &'static Builtins;

    /// The fingerprint query, then the catalog queries, each ended by `;` and a line break.
    fn catalog_script(&self, schema_patterns: &[String]) -> String;
    fn kind_of(&self, base_type: &str) -> Kind;
    /// Takes from a table's `CREATE` statement what the catalog does not tell.
    fn read_definition(&self, _definition: &str, _relation: &mut Relation) {}

    fn quote(&self, name: &str) -> Sql;
    fn string(&self, text: &str) -> Result<Sql>;
    /// The name that `ident` stands for.
    fn fold(&self, ident: &Ident) -> String {
        ident.value.clone()
    }
    /// How folded names compare.
    fn same_name(&self) -> fn(&str, &str) -> bool;
    /// The name of an output column with no alias. `column` is the declared name, if it is just a column.
    fn output_name(&self, expr: &Expr, column: Option<&str>, written: &str) -> String;
    /// The name of a column of `VALUES`, counted from 0.
    fn values_name(&self, position: usize) -> String {
        format!("column{}", position + 1)
    }
    /// A query that gives `rows` under the column names `aliases`.
    fn values(&self, rows: &[Vec<&Sql>], aliases: &[Sql]) -> Sql;
    /// `query` as an operand of a set operation.
    fn operand(&self, query: &Sql) -> Sql {
        sql!("({})", query)
    }

    /// What stands for an empty `FROM`.
    fn no_table(&self) -> &'static str {
        ""
    }

    /// How to call `builtin`, or `None` if that might run a stored function of the same name.
    /// `is_overloaded` says that the role lists such a function.
    fn builtin_name(&self, builtin: &Builtin, schema: &Schema, is_overloaded: bool) -> Option<Sql>;
    /// What to print for a call of the built-in `function` with no arguments, if not just that.
    fn empty_call(&self, _function: &str) -> Option<&'static str> {
        None
    }
    /// Our spelling of `word`, if `function` takes it as a keyword in its first argument.
    fn keyword_argument(&self, _function: &str, _word: &str) -> Option<&'static str> {
        None
    }
    /// A type as a column definition spells it.
    fn column_type(&self, name: &TypeName) -> Option<Sql> {
        Some(self.cast_target(name)?.sql)
    }
    fn cast_target(&self, name: &TypeName) -> Option<CastTarget>;
    /// A literal such as `DATE '2027-01-02'`.
    fn typed_literal(&self, target: &CastTarget, literal: &Sql) -> Option<Sql>;
    fn hex_literal(&self, digits: &Sql, is_number: bool) -> (Sql, Kind);
    fn interval(&self, value: &Sql, is_text_literal: bool, interval: &Interval) -> Option<Sql>;
    fn extract(&self, field: &str, value: &Sql) -> Option<Sql>;
    /// Whether comparing values of these kinds never raises an error once the query runs.
    fn compares_totally(&self, left: Kind, right: Kind) -> bool;
    /// Keeps the planner from trying `condition` on the sampled values in its statistics.
    fn hide_from_planner(&self, condition: Sql) -> Sql {
        condition
    }
    /// Whether the planner may compute an aggregate's arguments before all joins are done.
    fn aggregates_early(&self, _schema: &Schema) -> bool {
        false
    }

    /// Whether a name in a window's `ORDER BY` means an output before it means a column.
    fn windows_prefer_aliases(&self, _schema: &Schema) -> bool {
        false
    }

    /// `value` as it would be once stored in `column`.
    fn as_stored(&self, value: &Sql, _column: &Column) -> Sql {
        value.clone()
    }
    fn as_text(&self, value: &Sql) -> Sql;
    /// The canonical text of a column's value: equal numbers give the same text, whatever their width.
    fn canonical_text(&self, value: &Sql, column: &Column) -> Sql;
    /// `text` behind [`SEAL_WIDTH`](crate::plan::SEAL_WIDTH) digits of its salted hash. The result is equal where the
    /// values of `column` are, but sorts in an order that says nothing of them.
    fn seal(&self, text: &Sql, salt: &Sql, column: &Column) -> Sql;
    /// The coarser value. It must raise no error, since it may be computed for hidden rows.
    fn generalize(&self, value: &Sql, column: &Column, generalization: Generalization) -> Sql;
    /// Whether a column can hold what a treatment for `kind` expects.
    fn may_hold(&self, column: &Column, kind: fn(Kind) -> bool) -> bool {
        kind(column.kind)
    }
    /// A text column's value in a form that the detector can read.
    fn readable(&self, value: Sql) -> Sql {
        value
    }
}

/// Our own spelling of `word`, if it is one of `known`.
pub(crate) fn keyword(word: &str, known: &[&'static str]) -> Option<&'static str> {
    known.iter().copied().find(|known| known.eq_ignore_ascii_case(word))
}

/// Rounds the whole number `whole` down to a multiple of `width`, exactly and for either sign.
fn round_down(whole: &Sql, width: u32) -> Sql {
    sql!("({0} - ({0} % {1} + {1}) % {1})", whole, width)
}

/// `(a, b), (c, d)`
fn row_list(rows: &[Vec<&Sql>]) -> Sql {
    Sql::join(rows.iter().map(|row| sql!("({})", Sql::join(row.iter().copied(), ", "))), ", ")
}

pub(crate) fn without_parentheses(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}
