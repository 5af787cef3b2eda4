//! Functions in `FROM`. They pass the same allow-list as any other call.

use std::sync::Arc;

use sqlparser::ast::{
    Expr, FunctionArg, JsonTableColumn, JsonTableColumnErrorHandling, JsonTableNamedColumn, ObjectName, TableAlias,
    ValueWithSpan,
};

use super::Resolver;
use super::scope::{Entry, Whole};
use super::value::{Raises, Value, list};
use crate::refusal::{Refusal, Result, forbid};
use crate::schema::{FunctionClass, Kind};
use crate::text::Sql;

impl<'a> Resolver<'a> {
    pub(super) fn table_function(
        &mut self,
        name: &ObjectName,
        arguments: &'a [FunctionArg],
        has_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Sql> {
        let callee = self.callee(name)?;
        forbid(callee.class != FunctionClass::SetReturning && !self.traits.has_row_values, "This function in FROM")?;
        let mut arguments = self.arguments(&callee, arguments)?;
        if callee.name == "unnest" && callee.builtin.is_some() {
            return self.unnest(arguments.values, has_ordinality, alias);
        }
        let mut call = self.result(&callee, &mut arguments.values, false)?;
        call.sql = sql!("{}({})", callee.sql, arguments.sql());
        if callee.is_spelled {
            call.sql = self.dialect.as_text(&call.sql);
        }
        self.function_range(call, callee.name, callee.columns, has_ordinality, alias)
    }

    pub(super) fn unnest(
        &mut self,
        mut arrays: Vec<Value>,
        has_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Sql> {
        let callee = self.callee_named(None, "unnest".to_owned())?;
        let call = self.result(&callee, &mut arrays, false)?;
        // Only the bare name takes several arrays, and PostgreSQL then finds the built-in by itself.
        let mut columns = Vec::new();
        for array in &arrays {
            match self.element_fields(array)? {
                Some(fields) => columns.extend(fields.iter().cloned()),
                None => columns.extend((arrays.len() > 1).then(|| callee.name.clone())),
            }
        }
        let name = if arrays.len() > 1 { sql!("unnest") } else { callee.sql };
        self.function_range(
            Value { sql: sql!("{}({})", name, list(&arrays)), ..call },
            callee.name,
            columns,
            has_ordinality,
            alias,
        )
    }

    /// In `FROM`, an array of a composite type gives a column for each field, and so does a `tsvector`.
    fn element_fields(&self, array: &Value) -> Result<Option<Arc<[String]>>> {
        let lexemes = || Some(["lexeme", "positions", "weights"].map(str::to_owned).into());
        let sql = array.sql.to_string();
        let calls = |function| sql.strip_prefix("pg_catalog.").is_some_and(|call| call.starts_with(function));
        if ["to_tsvector(", "setweight(", "strip("].into_iter().any(calls) || sql.ends_with(" AS pg_catalog.tsvector)")
        {
            return Ok(lexemes());
        }
        let mut may_hold_rows = self.casts_to_rows;
        for source in &array.sources {
            let column = self.source_column(*source)?.column;
            if array.column().is_some() {
                return Ok(if column.base_type == "tsvector" { lexemes() } else { column.element_fields.clone() });
            }
            may_hold_rows |= column.fields.is_some() || column.element_fields.is_some();
        }
        forbid(may_hold_rows, "unnest in FROM of a computed array of rows (call it in the select list)")?;
        Ok(None)
    }

    /// With no `columns`, the function gives plain values.
    fn function_range(
        &mut self,
        call: Value,
        name: String,
        mut columns: Vec<String>,
        has_ordinality: bool,
        alias: Option<&TableAlias>,
    ) -> Result<Sql> {
        call.require_plain("be used in FROM")?;
        self.draft.raises_early = true;
        let listed = alias.map(|alias| alias.columns.as_slice()).unwrap_or_default();
        let types = listed.iter().filter_map(|column| column.data_type.as_ref());
        let types = types.map(|data_type| Ok(self.cast_target(data_type)?.0.sql)).collect::<Result<Vec<_>>>()?;
        let is_scalar = columns.len() <= 1 && types.is_empty();
        if !types.is_empty() {
            columns = vec![String::new(); types.len()];
        } else if columns.is_empty() {
            columns.push(alias.map_or_else(|| name.clone(), |alias| self.fold(&alias.name)));
        }
        let results = columns.len();
        columns.extend(has_ordinality.then(|| "ordinality".to_owned()));
        let names = self.renamed_columns(columns, alias)?;
        let (own_alias, printed) = (self.fresh("d"), self.distinct_names(&names));
        let entries = names.iter().zip(&printed).enumerate().map(|(position, (name, column))| {
            let kind = match () {
                () if position >= results => Kind::Integer,
                () if is_scalar => call.kind,
                () => Kind::Other,
            };
            let value = call.renamed(sql!("{}.{}", own_alias, column));
            Entry::computed(
                name,
                Value { kind, is_short: kind.is_short(), raises: Raises::Never, fields: None, ..value },
            )
        });
        let whole = if is_scalar && !has_ordinality { Whole::Column } else { Whole::Row(own_alias.clone()) };
        self.add_range(name, None, entries.collect(), whole, alias)?;
        if !self.traits.has_row_values {
            return Ok(sql!("{} AS {}", call.sql, own_alias));
        }
        let definitions = printed
            .iter()
            .enumerate()
            .map(|(position, name)| sql!("{} {}", name, types.get(position).cloned().unwrap_or_default()));
        let ordinality = if has_ordinality { " WITH ORDINALITY" } else { "" };
        Ok(sql!("{}{} AS {}({})", call.sql, ordinality, own_alias, Sql::join(definitions, ", ")))
    }

    pub(super) fn json_table(
        &mut self,
        document: &'a Expr,
        path: &ValueWithSpan,
        columns: &[JsonTableColumn],
        alias: Option<&TableAlias>,
    ) -> Result<Sql> {
        let (document, path) = (self.plain(document)?, self.constant(path)?);
        self.draft.raises_early = true;
        let (own_alias, mut names) = (self.fresh("d"), Vec::new());
        let columns = self.json_columns(columns, &mut names)?;
        let entries = names.iter().map(|(name, column)| {
            let value = Value::computed(sql!("{}.{}", own_alias, column), Kind::Other, true, [&document]).widened();
            Entry::computed(name, Value { raises: Raises::Never, ..value })
        });
        self.add_range(String::new(), None, entries.collect(), Whole::Nothing, alias)?;
        Ok(sql!("JSON_TABLE({}, {} COLUMNS ({})) AS {}", document.sql, path.sql, columns, own_alias))
    }

    /// Adds each column's name, and ours for it, to `names`.
    fn json_columns(&mut self, columns: &[JsonTableColumn], names: &mut Vec<(String, Sql)>) -> Result<Sql> {
        let mut printed = Vec::new();
        for column in columns {
            let (name, definition) = match column {
                JsonTableColumn::ForOrdinality(name) => (name, sql!("FOR ORDINALITY")),
                JsonTableColumn::Nested(nested) => {
                    let inner = self.nested(|this| this.json_columns(&nested.columns, names))?;
                    printed.push(sql!("NESTED PATH {} COLUMNS ({})", self.constant(&nested.path)?.sql, inner));
                    continue;
                }
                JsonTableColumn::Named(JsonTableNamedColumn { name, r#type, path, exists, on_empty, on_error }) => {
                    let type_name = crate::dialect::TypeName::new(self.dialect, r#type)
                        .and_then(|name| self.dialect.column_type(&name));
                    let type_name = type_name.ok_or_else(|| Refusal::unsupported("This type in JSON_TABLE"))?;
                    let mut definition =
                        sql!("{}{} PATH {}", type_name, if *exists { " EXISTS" } else { "" }, self.constant(path)?.sql);
                    for (handling, event) in [(on_empty, "EMPTY"), (on_error, "ERROR")] {
                        definition.push(match handling {
                            None => Sql::default(),
                            Some(JsonTableColumnErrorHandling::Null) => sql!(" NULL ON {}", event),
                            Some(JsonTableColumnErrorHandling::Error) => sql!(" ERROR ON {}", event),
                            Some(JsonTableColumnErrorHandling::Default(value)) => {
                                sql!(" DEFAULT {} ON {}", self.constant(value)?.sql, event)
                            }
                        });
                    }
                    (name, definition)
                }
            };
            let own = self.fresh("rv_");
            printed.push(sql!("{} {}", own, definition));
            names.push((self.fold(name), own));
        }
        Ok(Sql::join(printed, ", "))
    }
}
