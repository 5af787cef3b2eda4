//! SQLite. The connection must have the math functions, and `rowveil_hash(text)` giving 16 hex digits.

use std::sync::LazyLock;

use rowveil_crds::policy::Generalization;
use sqlparser::ast::{ColumnOption, Expr, Interval, Statement};
use sqlparser::dialect::{Precedence, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::{AliasReach, CastTarget, Dialect, Returning, Traits, TypeName, round_down, row_list};
use crate::functions::{self, Builtin, Builtins};
use crate::parse::Syntax;
use crate::refusal::{Refusal, Result};
use crate::schema::{Column, Kind, Relation, Schema};
use crate::text::Sql;

static TRAITS: Traits = Traits {
    fence: "LIMIT -1 OFFSET 0",
    correlates_fences: true,
    probes_indexes: false,
    indexes_hold_key: true,
    no_limit: "-1",
    has_booleans: false,
    has_row_values: false,
    swaps_right_joins: false,
    lists_using_first: false,
    has_flat_joins: true,
    always_recursive: true,
    has_quoted_word_text: true,
    collations_conflict_late: false,
    returning: Returning::ByName,
    echoes_names: false,
    row_id_names: &["rowid", "oid", "_rowid_"],
    on_conflict_abort: " OR ABORT",
    aliases: AliasReach::Everywhere,
    operators: &["+", "-", "*", "/", "%", "||", "&", "|", "<<", ">>", "~", "->", "->>", "LIKE", "GLOB", "NOT GLOB"],
    total_operators: &["+", "-", "*", "/", "%", "&", "|", "<<", ">>", "~"],
    has_known_bounds: false,
    concat_skips_nulls: true,
    // The connection's own length limit does this.
    byte_length: None,
};

static SYNTAX: Syntax = Syntax {
    base: &SQLiteDialect {},
    infix: |token| match token {
        Token::StringConcat | Token::Arrow | Token::LongArrow => Some(45),
        Token::CustomBinaryOperator(_) => Some(20),
        _ => None,
    },
    class: |class| matches!(class, Precedence::Like | Precedence::Is).then_some(20),
    sign: 46,
    complement: 46,
    word_operators: &["GLOB", "NOT GLOB", "MATCH"],
    spellings: &[
        ("NATURAL CROSS JOIN", "NATURAL JOIN"),
        ("LEFT NATURAL", "NATURAL LEFT"),
        ("OUTER LEFT", "LEFT OUTER"),
    ],
    names_keep_comments: true,
    has_postfix_isnull: true,
    has_free_type_names: true,
    runs_comments: false,
    joins_left_to_right: true,
};

pub(super) struct Sqlite;

impl Dialect for Sqlite {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn builtins(&self) -> &'static Builtins {
        static BUILTINS: LazyLock<Builtins> = LazyLock::new(|| functions::read(include_str!("sqlite/functions.txt")));
        &BUILTINS
    }

    fn catalog_script(&self, _schema_patterns: &[String]) -> String {
        include_str!("sqlite/catalog.sql").to_owned()
    }

    /// By SQLite's rules of affinity, then by what such a declaration usually means.
    fn kind_of(&self, declared: &str) -> Kind {
        let kinds: [(&[&str], Kind); 8] = [
            (&["int", "bool"], Kind::Integer),
            (&["char", "clob", "text", "uuid", "guid", "string"], Kind::Text),
            (&["blob"], Kind::Binary),
            (&["real", "floa", "doub"], Kind::Float),
            (&["datetime", "timestamp"], Kind::Timestamp),
            (&["date"], Kind::Date),
            (&["num", "dec", "money"], Kind::Decimal),
            (&["json"], Kind::Json),
        ];
        let found = kinds.into_iter().find(|(parts, _)| parts.iter().any(|part| declared.contains(part)));
        found.map_or(Kind::Other, |(_, kind)| kind)
    }

    fn read_definition(&self, definition: &str, relation: &mut Relation) {
        let statements = Parser::parse_sql(&SQLiteDialect {}, definition).unwrap_or_default();
        let Some(Statement::CreateTable(table)) = statements.first() else { return };
        for (declared, column) in table.columns.iter().zip(&mut relation.columns) {
            column.collation = declared.options.iter().find_map(|option| match &option.option {
                ColumnOption::Collation(name) => Some(name.0.last()?.as_ident()?.value.clone()),
                _ => None,
            });
        }
    }

    /// In double quotes, a name that had gone from the table would silently become text.
    fn quote(&self, name: &str) -> Sql {
        Sql::quoted('`', name, |_| None)
    }

    fn string(&self, text: &str) -> Result<Sql> {
        match text.contains('\0') {
            true => Err(Refusal::invalid("A text for SQLite cannot hold a NUL character.")),
            false => Ok(Sql::quoted('\'', text, |_| None)),
        }
    }

    fn same_name(&self) -> fn(&str, &str) -> bool {
        str::eq_ignore_ascii_case
    }

    fn output_name(&self, _expr: &Expr, column: Option<&str>, written: &str) -> String {
        column.unwrap_or(written).to_owned()
    }

    fn values(&self, rows: &[Vec<&Sql>], aliases: &[Sql]) -> Sql {
        let columns = aliases.iter().enumerate().map(|(position, alias)| sql!("column{} AS {}", position + 1, alias));
        sql!("SELECT {} FROM (VALUES {})", Sql::join(columns, ", "), row_list(rows))
    }

    fn operand(&self, query: &Sql) -> Sql {
        sql!("SELECT * FROM ({})", query)
    }

    fn builtin_name(&self, builtin: &Builtin, _schema: &Schema, _is_overloaded: bool) -> Option<Sql> {
        Some(builtin.name.into())
    }

    /// Any name is a type; only its affinity counts.
    fn cast_target(&self, name: &TypeName) -> Option<CastTarget> {
        let base = name.base.to_lowercase();
        let has = |parts: &[&str]| parts.iter().any(|part| base.contains(part));
        let (spelling, kind) = match () {
            () if has(&["int"]) => ("INTEGER", Kind::Integer),
            () if has(&["char", "clob", "text"]) => ("TEXT", Kind::Text),
            () if has(&["blob"]) => ("BLOB", Kind::Binary),
            () if has(&["real", "floa", "doub"]) => ("REAL", Kind::Float),
            () => ("NUMERIC", Kind::Decimal),
        };
        (!name.is_array).then(|| CastTarget { sql: spelling.into(), kind, total: true })
    }

    fn typed_literal(&self, _target: &CastTarget, _literal: &Sql) -> Option<Sql> {
        None
    }

    fn hex_literal(&self, digits: &Sql, is_number: bool) -> (Sql, Kind) {
        if is_number { (sql!("(0x{} + 0)", digits), Kind::Integer) } else { (sql!("X'{}'", digits), Kind::Binary) }
    }

    fn interval(&self, _value: &Sql, _is_text_literal: bool, _interval: &Interval) -> Option<Sql> {
        None
    }

    fn extract(&self, _field: &str, _value: &Sql) -> Option<Sql> {
        None
    }

    fn compares_totally(&self, _left: Kind, _right: Kind) -> bool {
        true
    }

    fn as_text(&self, value: &Sql) -> Sql {
        sql!("CAST({} AS TEXT)", value)
    }

    /// Any column may hold any type, and `5.0` equals `5`.
    fn canonical_text(&self, value: &Sql, _column: &Column) -> Sql {
        sql!(
            "CASE typeof({0}) WHEN 'blob' THEN hex({0}) WHEN 'real' THEN \
             CAST(CASE WHEN {0} = CAST({0} AS INTEGER) THEN CAST({0} AS INTEGER) ELSE {0} END AS TEXT) ELSE CAST({0} AS TEXT) END",
            value
        )
    }

    fn seal(&self, text: &Sql, salt: &Sql, column: &Column) -> Sql {
        let sealed = sql!("(rowveil_hash({0} || rtrim(lower({1}))) || {1})", salt, text);
        match &column.collation {
            Some(collation) => sql!("({} COLLATE {})", sealed, self.quote(collation)),
            None => sealed,
        }
    }

    fn generalize(&self, value: &Sql, column: &Column, generalization: Generalization) -> Sql {
        let text = self.canonical_text(value, column);
        match generalization {
            Generalization::Year => sql!("date({}, 'auto', 'start of year')", value),
            Generalization::Month => sql!("date({}, 'auto', 'start of month')", value),
            Generalization::Day => sql!("date({}, 'auto')", value),
            Generalization::Domain => {
                let up_to_last_at = sql!("rtrim({0}, replace({0}, '@', ''))", self.as_text(value));
                sql!(
                    "CASE WHEN instr({0}, '@') THEN substr({0}, length({1}) + 1) END",
                    self.as_text(value),
                    up_to_last_at
                )
            }
            // The casts give the affinity that lets `zip = 941` and `balance = '1000'` match.
            Generalization::Prefix(length) => self.as_text(&sql!("substr({}, 1, {})", text, length)),
            Generalization::Suffix(length) => self.as_text(&sql!("substr({}, -{})", text, length)),
            Generalization::Bucket(width) => {
                let floor = sql!("(CAST({0} AS INTEGER) - ({0} + 0 < CAST({0} AS INTEGER)))", value);
                sql!("CAST({} AS INTEGER)", round_down(&floor, width))
            }
        }
    }

    fn may_hold(&self, _column: &Column, _kind: fn(Kind) -> bool) -> bool {
        true
    }

    fn readable(&self, value: Sql) -> Sql {
        self.as_text(&value)
    }
}
