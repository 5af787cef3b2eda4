//! The names that PostgreSQL gives to output columns.

use sqlparser::ast::{AccessExpr, BinaryOperator, DataType, Expr, SelectItem, SetExpr, TrimWhereField};

use super::{Postgres, builtin_type};
use crate::dialect::{Dialect, TypeName};

/// A weak name gives way to the type of a cast around it.
enum Name {
    Strong(String),
    Weak(String),
}

pub(super) fn output_name(expr: &Expr) -> String {
    match name(expr) {
        Some(Name::Strong(name) | Name::Weak(name)) => name,
        None => "?column?".to_owned(),
    }
}

#[recursive::recursive]
fn name(expr: &Expr) -> Option<Name> {
    let strong = |name: &str| Some(Name::Strong(name.to_owned()));
    let strong_of = |expr: &Expr| name(expr).filter(|name| matches!(name, Name::Strong(_)));
    match expr {
        Expr::Identifier(ident) => strong(&Postgres.fold(ident)),
        Expr::CompoundIdentifier(parts) => strong(&Postgres.fold(parts.last()?)),
        Expr::QualifiedWildcard(path, _) => strong(&Postgres.fold(path.0.last()?.as_ident()?)),
        Expr::Function(function) => strong(&Postgres.fold(function.name.0.last()?.as_ident()?)),
        Expr::CompoundFieldAccess { root, access_chain } => {
            let field = access_chain.iter().rev().find_map(|access| match access {
                AccessExpr::Dot(field) => Some(field),
                AccessExpr::Subscript(_) => None,
            });
            name(field.unwrap_or(root))
        }
        Expr::Nested(expr) | Expr::Collate { expr, .. } => name(expr),
        Expr::Cast { expr, data_type, .. } => strong_of(expr).or_else(|| type_name(data_type)),
        Expr::TypedString(literal) => type_name(&literal.data_type),
        Expr::Interval(_) => Some(Name::Weak("interval".to_owned())),
        Expr::Case { else_result, .. } => {
            else_result.as_deref().and_then(strong_of).or(Some(Name::Weak("case".to_owned())))
        }
        Expr::Subquery(query) => strong(&first_output(&query.body)?),
        Expr::Exists { negated: false, .. } => strong("exists"),
        Expr::Array(_) => strong("array"),
        Expr::Tuple(_) => strong("row"),
        Expr::AtTimeZone { .. } => strong("timezone"),
        Expr::Extract { .. } => strong("extract"),
        Expr::Ceil { .. } => strong("ceil"),
        Expr::Floor { .. } => strong("floor"),
        Expr::Position { .. } => strong("position"),
        Expr::Overlay { .. } => strong("overlay"),
        Expr::Substring { shorthand, .. } => strong(if *shorthand { "substr" } else { "substring" }),
        Expr::BinaryOp { op: BinaryOperator::Overlaps, .. } => strong("overlaps"),
        Expr::Trim { trim_where, .. } => strong(match trim_where {
            Some(TrimWhereField::Leading) => "ltrim",
            Some(TrimWhereField::Trailing) => "rtrim",
            Some(TrimWhereField::Both) | None => "btrim",
        }),
        _ => None,
    }
}

fn type_name(data_type: &DataType) -> Option<Name> {
    let name = TypeName::new(&Postgres, data_type)?;
    if name.base == "float" && name.modifiers.first().is_some_and(|bits| *bits <= 24) {
        return Some(Name::Weak("float4".to_owned()));
    }
    Some(Name::Weak(builtin_type(&name).map_or(name.base, |(internal, _)| internal.to_owned())))
}

fn first_output(mut body: &SetExpr) -> Option<String> {
    loop {
        body = match body {
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(query) => &query.body,
            SetExpr::Values(_) => return Some(Postgres.values_name(0)),
            SetExpr::Select(select) => {
                return match select.projection.first()? {
                    SelectItem::UnnamedExpr(expr) => Some(output_name(expr)),
                    SelectItem::ExprWithAlias { alias, .. } => Some(Postgres.fold(alias)),
                    _ => None,
                };
            }
            _ => return None,
        };
    }
}
