//! Casts, to built-in types and to the types of visible columns.

use sqlparser::ast::{CastKind, DataType, Expr, ObjectName, TypedString};

use super::Resolver;
use super::value::{Form, Guard, Value};
use crate::dialect::{CastTarget, TypeName};
use crate::parse::Literal;
use crate::print::lost;
use crate::refusal::{Refusal, Result, excerpt};
use crate::schema::{Column, Kind};

impl<'a> Resolver<'a> {
    pub(super) fn cast(&mut self, kind: &CastKind, expr: &'a Expr, data_type: &DataType) -> Result<Value> {
        if matches!(kind, CastKind::TryCast | CastKind::SafeCast) {
            return Err(self.not_in_engine("This kind of cast"));
        }
        let operand = self.value(expr)?;
        let (target, name) = self.cast_target(data_type)?;
        // A token is text already, and agents add this cast out of habit.
        if !operand.is_plain() && name.base == "text" && !name.is_array && self.traits.has_booleans {
            return Ok(operand);
        }
        operand.require_plain("be cast")?;
        // PostgreSQL converts quoted text when it prepares the query, though a domain's check comes later.
        let is_early = self.traits.has_booleans && operand.is_untyped() && self.dialect.cast_target(&name).is_some();
        let is_spelling = target.kind == Kind::Text && name.modifiers.is_empty() && operand.kind.is_short();
        let is_day = name.base == "date" && !name.is_array && operand.kind.is_moment();
        let sql = sql!("CAST({} AS {})", operand.sql, target.sql);
        let mut value =
            Value::computed(sql, target.kind, target.total || is_early || is_spelling || is_day, [&operand]);
        value.is_short |=
            operand.is_short && matches!(target.kind, Kind::Text | Kind::Json) && name.modifiers.is_empty();
        if let Some(literal) = operand.literal() {
            value.form = Form::Typed(literal.clone());
        }
        // A NULL of another type would convert or cut a protected text beside it, and blind the detector.
        let is_unbounded_text = matches!(name.base.as_str(), "text" | "varchar" | "char") && name.modifiers.is_empty();
        if matches!(operand.guard, Guard::Null) && is_unbounded_text && target.kind == Kind::Text {
            value.guard = Guard::Null;
        }
        Ok(value)
    }

    /// MySQL's `CONVERT`.
    pub(super) fn convert(
        &mut self,
        expr: &'a Expr,
        data_type: Option<&DataType>,
        charset: Option<&ObjectName>,
    ) -> Result<Value> {
        match (data_type, charset) {
            (Some(data_type), None) => self.cast(&CastKind::Cast, expr, data_type),
            (None, Some(charset)) if self.dialect.syntax().runs_comments => {
                let (operand, (_, charset)) = (self.plain(expr)?, self.qualified(charset)?);
                let sql = sql!("CONVERT({} USING {})", operand.sql, self.dialect.quote(&charset));
                Ok(Value::computed(sql, Kind::Other, false, [&operand]).short_if(operand.is_short))
            }
            (Some(data_type), Some(charset)) if self.dialect.syntax().runs_comments => {
                let (operand, (_, charset)) = (self.plain(expr)?, self.qualified(charset)?);
                let target = self.cast_target(data_type)?.0.sql;
                let sql = sql!("CAST({} AS {} CHARACTER SET {})", operand.sql, target, self.dialect.quote(&charset));
                Ok(Value::computed(sql, Kind::Other, false, [&operand]))
            }
            _ => Err(Refusal::unsupported("This CONVERT")),
        }
    }

    pub(super) fn typed_literal(
        &mut self,
        TypedString { data_type, value, uses_odbc_syntax: _ }: &TypedString,
    ) -> Result<Value> {
        let text = self.constant(value)?;
        let (target, name) = self.cast_target(data_type)?;
        let is_total = self.dialect.cast_target(&name).is_some();
        let sql = self.dialect.typed_literal(&target, &text.sql);
        match (sql, text.form) {
            (Some(sql), Form::Literal(literal @ Literal::Text(_), _)) => Ok(Value {
                form: Form::Typed(literal),
                ..Value::computed(sql, target.kind, is_total, []).short_if(text.is_short)
            }),
            _ => Err(self.not_in_engine(&format!("A literal after the type {}", excerpt(&data_type.to_string())))),
        }
    }

    pub(super) fn cast_target(&mut self, data_type: &DataType) -> Result<(CastTarget, TypeName)> {
        let unknown = || Refusal::not_permitted(format!("No type {:?} is available.", excerpt(&data_type.to_string())));
        let name = TypeName::new(self.dialect, data_type).ok_or_else(unknown)?;
        if let Some(target) = self.dialect.cast_target(&name) {
            return Ok((target, name));
        }
        self.spend(self.schema.relations.len() / 16)?;
        let is_named = |column: &&Column| {
            column.user_type.as_ref().is_some_and(|(schema, own)| {
                *own == name.base && name.schema.as_ref().is_none_or(|wanted| wanted == schema)
            })
        };
        let column = match self.catalog {
            Some(catalog) => {
                catalog.tables().flat_map(|table| table.columns()).map(|shown| shown.column).find(is_named)
            }
            None => self.schema.relations.iter().flat_map(|relation| &relation.columns).find(is_named),
        };
        let column = column.ok_or_else(unknown)?;
        self.casts_to_rows |= column.fields.is_some() || column.element_fields.is_some();
        let (schema, own) = column.user_type.as_ref().ok_or_else(lost)?;
        let sql = name.print(sql!("{}.{}", self.dialect.quote(schema), self.dialect.quote(own)));
        Ok((CastTarget { sql, kind: if name.is_array { Kind::Other } else { column.kind }, total: false }, name))
    }
}
