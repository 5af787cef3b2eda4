//! PostgreSQL 14 and later.

mod naming;

use std::sync::LazyLock;

use rowveil_crds::policy::Generalization;
use sqlparser::ast::{Expr, Ident, Interval};
use sqlparser::dialect::{Dialect as _, PostgreSqlDialect, Precedence};
use sqlparser::tokenizer::Token;

use super::{AliasReach, CastTarget, Dialect, Returning, Traits, TypeName, keyword, round_down, row_list};
use crate::functions::{self, Builtin, Builtins};
use crate::parse::Syntax;
use crate::refusal::{Refusal, Result};
use crate::schema::{Column, Kind, Schema};
use crate::text::Sql;

const MAX_NAME_BYTES: usize = 63;
const INTERVAL_FIELDS: &[&str] = &["YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND"];

/// The built-in types that a value may be cast to, with their other spellings. `regclass` and its kin would look up hidden names.
const TYPES: &[(&str, Kind, &[&str])] = &[
    ("int2", Kind::Integer, &["smallint"]),
    ("int4", Kind::Integer, &["int", "integer"]),
    ("int8", Kind::Integer, &["bigint"]),
    ("numeric", Kind::Decimal, &["decimal", "dec"]),
    ("float4", Kind::Float, &["real"]),
    ("float8", Kind::Float, &["float", "double precision"]),
    ("bool", Kind::Boolean, &["boolean"]),
    ("text", Kind::Text, &[]),
    ("varchar", Kind::Text, &["character varying", "char varying"]),
    ("bpchar", Kind::Text, &["char", "character"]),
    ("name", Kind::Text, &[]),
    ("date", Kind::Date, &[]),
    ("timestamp", Kind::Timestamp, &["timestamp without time zone"]),
    ("timestamptz", Kind::Timestamp, &["timestamp with time zone"]),
    ("time", Kind::Time, &["time without time zone"]),
    ("timetz", Kind::Time, &["time with time zone"]),
    ("uuid", Kind::Uuid, &[]),
    ("bytea", Kind::Binary, &[]),
    ("json", Kind::Json, &[]),
    ("jsonb", Kind::Json, &[]),
    ("interval", Kind::Scalar, &[]),
    ("money", Kind::Scalar, &[]),
    ("inet", Kind::Scalar, &[]),
    ("cidr", Kind::Scalar, &[]),
    ("macaddr", Kind::Scalar, &[]),
    ("macaddr8", Kind::Scalar, &[]),
    ("varbit", Kind::Other, &["bit varying"]),
];
#[rustfmt::skip]
const OTHER_TYPES: &[&str] = &[
    "bit", "jsonpath", "tsvector", "tsquery", "regconfig", "xml", "point", "line", "lseg", "box", "path", "polygon", "circle",
    "int4range", "int8range", "numrange", "tsrange", "tstzrange", "daterange",
    "int4multirange", "int8multirange", "nummultirange", "tsmultirange", "tstzmultirange", "datemultirange",
];

static TRAITS: Traits = Traits {
    fence: "OFFSET 0",
    correlates_fences: true,
    probes_indexes: false,
    indexes_hold_key: false,
    no_limit: "ALL",
    has_booleans: true,
    has_row_values: true,
    swaps_right_joins: false,
    lists_using_first: true,
    has_flat_joins: false,
    always_recursive: false,
    has_quoted_word_text: false,
    collations_conflict_late: true,
    returning: Returning::ByAlias,
    echoes_names: true,
    row_id_names: &[],
    on_conflict_abort: "",
    aliases: AliasReach::Nowhere,
    #[rustfmt::skip]
    operators: &[
        "+", "-", "*", "/", "%", "^", "||", "&", "|", "#", "<<", ">>", "~", "~*", "!~", "!~*", "~~", "~~*", "!~~", "!~~*", "^@",
        "->", "->>", "#>", "#>>", "#-", "@>", "<@", "?", "?|", "?&", "@?", "@@", "&&", "&<", "&>", "-|-", "<<=", ">>=",
        "<->", "<=>", "<#>", "<%", "%>", "<<%", "%>>", "##", "<<|", "|>>", "&<|", "|&>", "<^", ">^", "?#", "?-", "?-|", "?||", "~=",
        "@", "@-@", "|/", "||/", "!!", "OVERLAPS", "LIKE", "ILIKE", "SIMILAR TO",
    ],
    total_operators: &[],
    has_known_bounds: true,
    concat_skips_nulls: true,
    byte_length: Some(|value, kind| match kind {
        Kind::Binary => sql!("CAST(pg_catalog.octet_length({}) AS int8)", value),
        _ => sql!("CAST(pg_catalog.octet_length(CAST({} AS text)) AS int8)", value),
    }),
};

static SYNTAX: Syntax = Syntax {
    base: &PostgreSqlDialect {},
    infix: |token| {
        use Token::*;
        let is_other =
            matches!(token, Tilde | TildeAsterisk | ExclamationMarkTilde | ExclamationMarkTildeAsterisk | Spaceship);
        let is_like = matches!(
            token,
            DoubleTilde | DoubleTildeAsterisk | ExclamationMarkDoubleTilde | ExclamationMarkDoubleTildeAsterisk
        );
        (is_other || is_like).then(|| PostgreSqlDialect {}.prec_value(Precedence::PgOther))
    },
    class: |_| None,
    sign: 125,
    complement: 70,
    word_operators: &[],
    spellings: &[("BETWEEN ASYMMETRIC", "BETWEEN")],
    names_keep_comments: false,
    has_postfix_isnull: true,
    has_free_type_names: false,
    runs_comments: false,
    joins_left_to_right: false,
};

pub(super) struct Postgres;

impl Postgres {
    /// `citext` loses its comparisons in every text function, so they are put back.
    fn like_column(&self, text: Sql, column: &Column) -> Sql {
        match &column.user_type {
            Some((schema, name)) if column.base_type == "citext" && name == "citext" => {
                sql!("CAST({} AS {}.citext)", text, self.quote(schema))
            }
            _ => text,
        }
    }
}

impl Dialect for Postgres {
    fn traits(&self) -> &'static Traits {
        &TRAITS
    }

    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn builtins(&self) -> &'static Builtins {
        static BUILTINS: LazyLock<Builtins> = LazyLock::new(|| functions::read(include_str!("postgres/functions.txt")));
        &BUILTINS
    }

    fn catalog_script(&self, schema_patterns: &[String]) -> String {
        let builtins = if schema_patterns.iter().any(|name| name == "pg_catalog") { "TRUE" } else { "FALSE" };
        include_str!("postgres/catalog.sql").replace(":builtins", builtins)
    }

    fn kind_of(&self, base_type: &str) -> Kind {
        match base_type {
            "citext" => Kind::Text,
            "enum" => Kind::Scalar,
            _ => TYPES.iter().find(|(name, ..)| *name == base_type).map_or(Kind::Other, |(_, kind, _)| *kind),
        }
    }

    fn quote(&self, name: &str) -> Sql {
        Sql::quoted('"', name, |_| None)
    }

    /// Reads the same under either value of `standard_conforming_strings`.
    fn string(&self, text: &str) -> Result<Sql> {
        if text.contains('\0') {
            return Err(Refusal::invalid("PostgreSQL's text cannot hold a NUL character."));
        }
        let quoted = Sql::quoted('\'', text, |c| (c == '\\').then_some("\\\\"));
        Ok(if text.contains('\\') { sql!("E{}", quoted) } else { quoted })
    }

    fn fold(&self, ident: &Ident) -> String {
        let mut name = if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_ascii_lowercase() };
        name.truncate(name.floor_char_boundary(MAX_NAME_BYTES));
        name
    }

    fn same_name(&self) -> fn(&str, &str) -> bool {
        str::eq
    }

    fn output_name(&self, expr: &Expr, column: Option<&str>, _written: &str) -> String {
        column.map_or_else(|| naming::output_name(expr), str::to_owned)
    }

    fn values(&self, rows: &[Vec<&Sql>], aliases: &[Sql]) -> Sql {
        sql!("SELECT * FROM (VALUES {}) AS v({})", row_list(rows), Sql::join(aliases, ", "))
    }

    /// An extension such as `citext` overloads built-ins outside `pg_catalog`, and the search path must find those.
    fn builtin_name(&self, builtin: &Builtin, schema: &Schema, is_overloaded: bool) -> Option<Sql> {
        let overloads =
            || schema.functions_named(builtin.name).filter(|found| schema.search_path.contains(&found.schema));
        Some(match builtin.syntax {
            true => builtin.name.into(),
            false if is_overloaded || overloads().next().is_some() && overloads().all(|found| found.from_extension) => {
                self.quote(builtin.name)
            }
            false => sql!("pg_catalog.{}", builtin.name),
        })
    }

    fn cast_target(&self, name: &TypeName) -> Option<CastTarget> {
        if name.schema.as_ref().is_some_and(|schema| schema != "pg_catalog") {
            return None;
        }
        let (internal, kind) = builtin_type(name)?;
        let sql = match name.base.as_str() {
            // These spellings mean a length of 1, or take a precision, where the internal names do not.
            "char" | "character" => name.print(sql!("char")),
            "interval" => name.print(sql!("interval")),
            "bit" => name.print(sql!("bit")),
            "float" => name.print(sql!("float")),
            _ => name.print(sql!("pg_catalog.{}", internal)),
        };
        let kind = if name.is_array { Kind::Other } else { kind };
        Some(CastTarget { sql, kind, total: false })
    }

    fn typed_literal(&self, target: &CastTarget, literal: &Sql) -> Option<Sql> {
        Some(sql!("({} {})", target.sql, literal))
    }

    fn hex_literal(&self, digits: &Sql, _is_number: bool) -> (Sql, Kind) {
        (sql!("X'{}'", digits), Kind::Other)
    }

    fn interval(&self, value: &Sql, is_text_literal: bool, interval: &Interval) -> Option<Sql> {
        let Interval { value: _, leading_field, leading_precision, last_field, fractional_seconds_precision } =
            interval;
        let mut out = sql!("(INTERVAL {}", value);
        for (lead, field) in [(" ", leading_field), (" TO ", last_field)] {
            if let Some(field) = field {
                out.push(sql!("{}{}", lead, keyword(&field.to_string(), INTERVAL_FIELDS)?));
            }
        }
        if let Some(precision) = fractional_seconds_precision.or(*leading_precision) {
            out.push(sql!("({})", precision));
        }
        out.push(")");
        is_text_literal.then_some(out)
    }

    fn extract(&self, field: &str, value: &Sql) -> Option<Sql> {
        Some(sql!("pg_catalog.extract({}, {})", self.string(&field.to_lowercase()).ok()?, value))
    }

    /// A `numeric` that meets a float is converted, and may overflow. Arrays and rows find their operators only as they run.
    fn compares_totally(&self, left: Kind, right: Kind) -> bool {
        match (left, right) {
            (Kind::Json | Kind::Other, _) | (_, Kind::Json | Kind::Other) => false,
            (Kind::Integer, other) | (other, Kind::Integer) => other.is_number(),
            _ => left == right || left.is_moment() && right.is_moment(),
        }
    }

    fn hide_from_planner(&self, condition: Sql) -> Sql {
        sql!("CAST(CAST({} AS int4) AS bool)", condition)
    }

    fn aggregates_early(&self, schema: &Schema) -> bool {
        schema.major_version() >= 19
    }

    fn as_stored(&self, value: &Sql, column: &Column) -> Sql {
        sql!("CAST({} AS {})", value, Sql::from_catalog(&column.type_name))
    }

    fn as_text(&self, value: &Sql) -> Sql {
        sql!("CAST({} AS text)", value)
    }

    fn canonical_text(&self, value: &Sql, column: &Column) -> Sql {
        match (column.kind, column.base_type.as_str()) {
            (Kind::Decimal, _) => sql!("CAST(pg_catalog.trim_scale({}) AS text)", value),
            (Kind::Binary, _) => sql!("pg_catalog.upper(pg_catalog.encode({}, 'hex'))", value),
            (_, "inet") => sql!("pg_catalog.abbrev({})", value),
            _ => self.as_text(value),
        }
    }

    fn seal(&self, text: &Sql, salt: &Sql, column: &Column) -> Sql {
        let hash = sql!("pg_catalog.hashtextextended({} || pg_catalog.lower({}), 0)", self.as_text(salt), text);
        self.like_column(sql!("(pg_catalog.lpad(pg_catalog.to_hex({}), 16, '0') || {})", hash, text), column)
    }

    fn generalize(&self, value: &Sql, column: &Column, generalization: Generalization) -> Sql {
        let start_of = |period: &'static str| {
            sql!("CAST(pg_catalog.date_trunc('{}', CAST({} AS timestamp)) AS date)", period, value)
        };
        let text = self.canonical_text(value, column);
        match generalization {
            Generalization::Year => start_of("year"),
            Generalization::Month => start_of("month"),
            Generalization::Day => sql!("CAST({} AS date)", value),
            Generalization::Domain => self.like_column(sql!("pg_catalog.substring({}, '@([^@]*)$')", text), column),
            Generalization::Prefix(length) => self.like_column(sql!("pg_catalog.left({}, {})", text, length), column),
            Generalization::Suffix(length) => self.like_column(sql!("pg_catalog.right({}, {})", text, length), column),
            Generalization::Bucket(width) => match column.base_type.as_str() {
                "int2" | "int4" => round_down(&sql!("CAST({} AS int8)", value), width),
                _ => round_down(&sql!("pg_catalog.floor(CAST({} AS numeric))", value), width),
            },
        }
    }
}

/// The internal name and kind of a built-in type.
fn builtin_type(name: &TypeName) -> Option<(&'static str, Kind)> {
    let base = name.base.as_str();
    let listed = TYPES.iter().find(|(internal, _, others)| *internal == base || others.contains(&base));
    listed.map(|(internal, kind, _)| (*internal, *kind)).or_else(|| Some((keyword(base, OTHER_TYPES)?, Kind::Other)))
}
