//! MySQL 8 and later, and MariaDB 10.6 and later, without `ANSI_QUOTES`, `PIPES_AS_CONCAT` or `NO_BACKSLASH_ESCAPES`.

use std::sync::LazyLock;

use rowveil_crds::policy::Generalization;
use sqlparser::ast::{Expr, Interval, UnaryOperator, Value};
use sqlparser::dialect::{MySqlDialect, Precedence};
use sqlparser::tokenizer::Token;

use super::{
    AliasReach, CastTarget, Dialect, Engine, Returning, Traits, TypeName, keyword, round_down, without_parentheses,
};
use crate::functions::{self, Builtin, Builtins};
use crate::parse::Syntax;
use crate::refusal::Result;
use crate::schema::{Column, Kind, Schema, same_ignoring_case};
use crate::text::Sql;

const MAX_NAME_BYTES: usize = 255;
#[rustfmt::skip]
const UNITS: &[&str] = &[
    "MICROSECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "QUARTER", "YEAR", "SECOND_MICROSECOND",
    "MINUTE_MICROSECOND", "MINUTE_SECOND", "HOUR_MICROSECOND", "HOUR_SECOND", "HOUR_MINUTE", "DAY_MICROSECOND",
    "DAY_SECOND", "DAY_MINUTE", "DAY_HOUR", "YEAR_MONTH",
];

static TRAITS: Traits = Traits {
    fence: "LIMIT 18446744073709551615",
    // It indexes a fenced table by itself, and MariaDB has no correlated ones.
    correlates_fences: false,
    probes_indexes: true,
    indexes_hold_key: true,
    no_limit: "18446744073709551615",
    has_booleans: false,
    has_row_values: false,
    swaps_right_joins: true,
    lists_using_first: true,
    has_flat_joins: false,
    always_recursive: false,
    has_quoted_word_text: false,
    collations_conflict_late: false,
    returning: Returning::Hardly,
    echoes_names: true,
    row_id_names: &[],
    on_conflict_abort: "",
    aliases: AliasReach::AfterWhere,
    #[rustfmt::skip]
    operators: &[
        "+", "-", "*", "/", "%", "MOD", "DIV", "&", "|", "^", "<<", ">>", "~", "XOR", "->", "->>", "LIKE", "REGEXP", "SOUNDS LIKE",
        "MEMBER OF",
    ],
    total_operators: &["XOR"],
    has_known_bounds: false,
    concat_skips_nulls: false,
    byte_length: Some(|value, _| sql!("OCTET_LENGTH({})", value)),
};

static SYNTAX: Syntax = Syntax {
    base: &MySqlDialect {},
    infix: |token| match token {
        Token::Arrow | Token::LongArrow => Some(48),
        Token::Caret => Some(45),
        Token::ShiftLeft | Token::ShiftRight => Some(27),
        Token::CustomBinaryOperator(name) => Some(if name == "SOUNDS LIKE" { 21 } else { 40 }),
        _ => None,
    },
    class: |class| match class {
        Precedence::Ampersand => Some(25),
        Precedence::Pipe => Some(23),
        Precedence::Between | Precedence::Like => Some(21),
        Precedence::Is => Some(20),
        Precedence::Xor => Some(7),
        _ => None,
    },
    sign: 46,
    complement: 46,
    word_operators: &["MOD", "DIV", "SOUNDS LIKE"],
    spellings: &[
        ("LEADING FROM", "LEADING ' ' FROM"),
        ("TRAILING FROM", "TRAILING ' ' FROM"),
        ("BOTH FROM", "BOTH ' ' FROM"),
        ("UTC_DATE", "UTC_DATE()"),
        ("UTC_TIME", "UTC_TIME()"),
        ("UTC_TIMESTAMP", "UTC_TIMESTAMP()"),
        ("AS SIGNED INT", "AS SIGNED"),
        ("AS UNSIGNED INT", "AS UNSIGNED"),
    ],
    names_keep_comments: false,
    has_postfix_isnull: false,
    has_free_type_names: false,
    runs_comments: true,
    joins_left_to_right: true,
};

pub(super) struct MySql;

impl Dialect for MySql {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn builtins(&self) -> &'static Builtins {
        static BUILTINS: LazyLock<Builtins> = LazyLock::new(|| functions::read(include_str!("mysql/functions.txt")));
        &BUILTINS
    }

    fn catalog_script(&self, schema_patterns: &[String]) -> String {
        let script = include_str!("mysql/catalog.sql");
        // In hex, a name cannot be taken for the end of a statement or for another marker.
        let patterns = schema_patterns.iter().map(|pattern| hex::encode(pattern.replace('*', "%")));
        let patterns: Vec<_> = patterns.map(|digits| format!("LIKE CONVERT(X'{digits}' USING utf8)")).collect();
        ["TABLE_SCHEMA", "ROUTINE_SCHEMA", "CONSTRAINT_SCHEMA", "TRIGGER_SCHEMA"].iter().fold(
            script.to_owned(),
            |script, column| {
                let others: String = patterns.iter().map(|pattern| format!(" OR {column} {pattern}")).collect();
                let system = "'mysql', 'information_schema', 'performance_schema', 'sys'";
                script.replace(
                    &format!(":{column}"),
                    &format!("({column} = DATABASE(){others}) AND {column} NOT IN ({system})"),
                )
            },
        )
    }

    fn kind_of(&self, base_type: &str) -> Kind {
        match base_type {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Kind::Integer,
            "decimal" => Kind::Decimal,
            "float" | "double" => Kind::Float,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" => Kind::Text,
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Kind::Binary,
            "date" => Kind::Date,
            "datetime" | "timestamp" => Kind::Timestamp,
            "time" => Kind::Time,
            "json" => Kind::Json,
            "uuid" => Kind::Uuid,
            "year" | "bit" | "inet4" | "inet6" => Kind::Scalar,
            _ => Kind::Other,
        }
    }

    fn quote(&self, name: &str) -> Sql {
        Sql::quoted('`', name, |_| None)
    }

    /// Quotes are doubled, never escaped, so that even a wrong SQL mode cannot end the literal early.
    fn string(&self, text: &str) -> Result<Sql> {
        Ok(Sql::quoted('\'', text, |c| match c {
            '\\' => Some("\\\\"),
            '\0' => Some("\\0"),
            _ => None,
        }))
    }

    fn same_name(&self) -> fn(&str, &str) -> bool {
        same_ignoring_case
    }

    fn output_name(&self, expr: &Expr, column: Option<&str>, written: &str) -> String {
        let mut name = match without_parentheses(expr) {
            _ if let Some(declared) = column => declared.to_owned(),
            Expr::Identifier(ident) => ident.value.clone(),
            Expr::CompoundIdentifier(parts) => parts.last().map(|ident| ident.value.clone()).unwrap_or_default(),
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } => return self.output_name(expr, None, written),
            Expr::Prefixed { value, .. } => return self.output_name(value, None, written),
            Expr::Value(value) => match &value.value {
                Value::SingleQuotedString(text)
                | Value::DoubleQuotedString(text)
                | Value::NationalStringLiteral(text) => {
                    text.trim_start_matches(|c: char| c == ' ' || c.is_ascii_control()).to_owned()
                }
                Value::Null => "NULL".to_owned(),
                Value::Number(text, _) => text.clone(),
                _ => written.to_owned(),
            },
            _ => written.to_owned(),
        };
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        name
    }

    fn values_name(&self, position: usize) -> String {
        format!("column_{position}")
    }

    /// The two servers spell `VALUES` differently, and this suits both.
    fn values(&self, rows: &[Vec<&Sql>], aliases: &[Sql]) -> Sql {
        let select = |row: &Vec<&Sql>| {
            sql!(
                "SELECT {}",
                Sql::join(row.iter().zip(aliases).map(|(value, alias)| sql!("{} AS {}", *value, alias)), ", ")
            )
        };
        sql!("SELECT * FROM ({}) AS v", Sql::join(rows.iter().map(select), " UNION ALL "))
    }

    /// One server's built-in may be the other's stored function.
    fn builtin_name(&self, builtin: &Builtin, schema: &Schema, _is_overloaded: bool) -> Option<Sql> {
        let shadowed = schema.functions_named(builtin.name).any(|stored| schema.search_path.contains(&stored.schema));
        (!shadowed).then(|| builtin.name.into())
    }

    /// MariaDB cuts an empty `JSON_OBJECT()` or `JSON_ARRAY()` down to no text when it stores a subquery.
    fn empty_call(&self, function: &str) -> Option<&'static str> {
        match function {
            "json_object" => Some("JSON_EXTRACT('{}', '$')"),
            "json_array" => Some("JSON_EXTRACT('[]', '$')"),
            _ => None,
        }
    }

    fn no_table(&self) -> &'static str {
        " FROM DUAL"
    }

    fn keyword_argument(&self, function: &str, word: &str) -> Option<&'static str> {
        match function {
            "timestampdiff" | "timestampadd" => keyword(word.to_uppercase().trim_start_matches("SQL_TSI_"), UNITS),
            "get_format" => keyword(word, &["DATE", "TIME", "DATETIME", "TIMESTAMP"]),
            _ => None,
        }
    }

    fn column_type(&self, name: &TypeName) -> Option<Sql> {
        #[rustfmt::skip]
        let known = [
            "TINYINT", "SMALLINT", "INT", "INTEGER", "BIGINT", "INT UNSIGNED", "BIGINT UNSIGNED", "BOOLEAN", "DECIMAL", "NUMERIC",
            "MEDIUMINT", "BOOL", "REAL", "YEAR", "TINYTEXT", "MEDIUMTEXT",
            "FLOAT", "DOUBLE", "CHAR", "VARCHAR", "TEXT", "LONGTEXT", "DATE", "DATETIME", "TIMESTAMP", "TIME", "JSON",
        ];
        Some(name.print(keyword(&name.base, &known)?.into()))
    }

    fn cast_target(&self, name: &TypeName) -> Option<CastTarget> {
        let (spelling, kind) = match name.base.to_lowercase().as_str() {
            "signed" | "signed integer" | "int" | "integer" => ("SIGNED", Kind::Integer),
            "unsigned" | "unsigned integer" => ("UNSIGNED", Kind::Integer),
            "decimal" | "dec" => ("DECIMAL", Kind::Decimal),
            "float" => ("FLOAT", Kind::Float),
            "double" | "double precision" | "real" => ("DOUBLE", Kind::Float),
            "char" | "character" | "varchar" => ("CHAR", Kind::Text),
            "nchar" => ("NCHAR", Kind::Text),
            "binary" => ("BINARY", Kind::Binary),
            "date" => ("DATE", Kind::Date),
            "datetime" | "timestamp" => ("DATETIME", Kind::Timestamp),
            "time" => ("TIME", Kind::Time),
            "year" => ("YEAR", Kind::Scalar),
            "json" => ("JSON", Kind::Json),
            _ => return None,
        };
        let total = matches!(kind, Kind::Date | Kind::Timestamp | Kind::Time);
        (!name.is_array && name.schema.is_none()).then(|| CastTarget { sql: name.print(spelling.into()), kind, total })
    }

    fn typed_literal(&self, target: &CastTarget, literal: &Sql) -> Option<Sql> {
        let word = match target.kind {
            Kind::Date => "DATE",
            Kind::Time => "TIME",
            Kind::Timestamp => "TIMESTAMP",
            _ => return None,
        };
        Some(sql!("({} {})", word, literal))
    }

    fn hex_literal(&self, digits: &Sql, is_number: bool) -> (Sql, Kind) {
        (if is_number && !digits.is_empty() { sql!("0x{}", digits) } else { sql!("X'{}'", digits) }, Kind::Binary)
    }

    fn interval(&self, value: &Sql, _is_text_literal: bool, interval: &Interval) -> Option<Sql> {
        Some(sql!("INTERVAL {} {}", value, keyword(&interval.leading_field.as_ref()?.to_string(), UNITS)?))
    }

    fn extract(&self, field: &str, value: &Sql) -> Option<Sql> {
        Some(sql!("EXTRACT({} FROM {})", keyword(field, UNITS)?, value))
    }

    fn compares_totally(&self, left: Kind, right: Kind) -> bool {
        let plain = |kind| !matches!(kind, Kind::Json | Kind::Binary | Kind::Other);
        // A time or a year reads a constant in its own way, which the copy behind a fence would not.
        if [left, right].iter().any(|kind| matches!(kind, Kind::Time | Kind::Scalar)) {
            return false;
        }
        let parses_dates = left.is_moment() != right.is_moment();
        left == right && left != Kind::Other || !parses_dates && plain(left) && plain(right)
    }

    fn windows_prefer_aliases(&self, schema: &Schema) -> bool {
        schema.engine == Engine::MariaDb
    }

    fn as_stored(&self, value: &Sql, column: &Column) -> Sql {
        match column.collation.as_deref().and_then(|collation| Some((collation.split_once('_')?.0, collation))) {
            Some((charset, collation)) => {
                sql!("CONVERT({} USING {}) COLLATE {}", value, self.quote(charset), self.quote(collation))
            }
            None => {
                let size = column.type_name.split_once('(').and_then(|(_, rest)| rest.split_once(')'));
                let size = size.map(|(size, _)| Sql::from_catalog(size));
                match (column.kind, size) {
                    (Kind::Integer, _) => sql!("ROUND({})", value),
                    (Kind::Decimal, Some(size)) => sql!("CAST({} AS DECIMAL({}))", value, size),
                    (Kind::Timestamp, size) => sql!("CAST({} AS DATETIME({}))", value, size.unwrap_or(sql!("0"))),
                    (Kind::Date, _) => sql!("CAST({} AS DATE)", value),
                    _ => value.clone(),
                }
            }
        }
    }

    fn as_text(&self, value: &Sql) -> Sql {
        sql!("CAST({} AS CHAR)", value)
    }

    fn canonical_text(&self, value: &Sql, column: &Column) -> Sql {
        match column.kind {
            // Keeps the column's collation.
            Kind::Text => sql!("CONCAT({})", value),
            Kind::Binary => sql!("HEX({})", value),
            // Adding drops ZEROFILL's padding, and gives every decimal a point to trim back to.
            Kind::Integer => sql!("CONCAT({} + 0)", value),
            Kind::Decimal => sql!("TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {} + 0.0))", value),
            _ if column.base_type == "bit" => sql!("CONCAT({} + 0)", value),
            _ => self.as_text(value),
        }
    }

    /// Hashes the sort key, so that texts which differ only in case, accents or trailing spaces can still be equal.
    fn seal(&self, text: &Sql, salt: &Sql, _column: &Column) -> Sql {
        let weights =
            |text: &Sql| sql!("WEIGHT_STRING(CONVERT(RTRIM({}) USING utf8mb4) COLLATE utf8mb4_unicode_520_ci)", text);
        // One family of collations equates ß with ss, and the other with s.
        let key = sql!("REPLACE({}, {}, {})", weights(text), weights(&sql!("'ss'")), weights(&sql!("'s'")));
        sql!("CONCAT(LEFT(SHA2(CONCAT({}, {}), 256), 16), {})", salt, key, text)
    }

    fn generalize(&self, value: &Sql, column: &Column, generalization: Generalization) -> Sql {
        let text = self.canonical_text(value, column);
        match generalization {
            Generalization::Year => sql!("CAST(DATE_FORMAT({}, '%Y-01-01') AS DATE)", value),
            Generalization::Month => sql!("CAST(DATE_FORMAT({}, '%Y-%m-01') AS DATE)", value),
            Generalization::Day => sql!("CAST({} AS DATE)", value),
            Generalization::Domain => sql!("CASE WHEN LOCATE('@', {0}) THEN SUBSTRING_INDEX({0}, '@', -1) END", text),
            Generalization::Prefix(length) => sql!("LEFT({}, {})", text, length),
            Generalization::Suffix(length) => sql!("RIGHT({}, {})", text, length),
            Generalization::Bucket(width) => round_down(&sql!("CAST(FLOOR({}) AS DECIMAL(64, 0))", value), width),
        }
    }
}
