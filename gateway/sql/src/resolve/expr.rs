//! Expressions. Each form takes plain operands, unless it says otherwise.

use std::rc::Rc;

use sqlparser::ast::{
    AccessExpr, CaseWhen, CeilFloorKind, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, MemberOf, ObjectName, Query, Subscript, TrimWhereField,
};

use super::Resolver;
use super::compare::Comparison;
use super::query::Place;
use super::value::{Guard, Value, list};
use crate::dialect::without_parentheses;
use crate::print::{check_size, lost};
use crate::refusal::{Refusal, Result, excerpt, forbid};
use crate::schema::Kind;
use crate::text::Sql;

impl<'a> Resolver<'a> {
    pub(super) fn plain(&mut self, expr: &'a Expr) -> Result<Value> {
        let value = self.value(expr)?;
        value.require_plain("be used in a function, an operator or a cast")?;
        Ok(value)
    }

    pub(super) fn plains(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Value>> {
        exprs.into_iter().map(|expr| self.plain(expr)).collect()
    }

    /// The value may be protected, and the caller must look at its guard.
    pub(super) fn value(&mut self, expr: &'a Expr) -> Result<Value> {
        let is_positive = std::mem::take(&mut self.is_positive);
        let value = self.nested(|this| this.dispatch(expr, is_positive))?;
        check_size(value.sql.len())?;
        Ok(value)
    }

    fn dispatch(&mut self, expr: &'a Expr, is_positive: bool) -> Result<Value> {
        match expr {
            Expr::Identifier(ident) => Ok(self.name(std::slice::from_ref(ident))?.0),
            Expr::CompoundIdentifier(parts) => Ok(self.name(parts)?.0),
            Expr::QualifiedWildcard(name, _) => self.whole_row(&self.path(name)?),
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            Expr::Value(value) => self.constant(value),
            Expr::Prefixed { prefix, value } => self.introduced(prefix, value),
            Expr::TypedString(literal) => self.typed_literal(literal),
            Expr::Interval(interval) => self.interval(interval),
            Expr::Nested(inner) => {
                self.is_positive = is_positive;
                self.value(inner)
            }
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right, is_positive),
            Expr::UnaryOp { op, expr } => self.unary(op, expr),
            Expr::IsNull(expr) => self.null_test(expr, "IS NULL"),
            Expr::IsNotNull(expr) => self.null_test(expr, "IS NOT NULL"),
            Expr::IsTrue(expr) => self.postfix(expr, "IS TRUE", true),
            Expr::IsNotTrue(expr) => self.postfix(expr, "IS NOT TRUE", true),
            Expr::IsFalse(expr) => self.postfix(expr, "IS FALSE", true),
            Expr::IsNotFalse(expr) => self.postfix(expr, "IS NOT FALSE", true),
            Expr::IsUnknown(expr) => self.postfix(expr, "IS UNKNOWN", true),
            Expr::IsNotUnknown(expr) => self.postfix(expr, "IS NOT UNKNOWN", true),
            Expr::IsJson { expr, kind, unique_keys: None, negated } => {
                let kind = kind.as_ref().map_or("VALUE".to_owned(), ToString::to_string);
                let kind = crate::dialect::keyword(&kind, &["VALUE", "SCALAR", "ARRAY", "OBJECT"]).ok_or_else(lost)?;
                let value = self.plain(expr)?;
                Ok(Value::computed(
                    sql!("({} IS{} JSON {})", value.sql, not(*negated), kind),
                    Kind::Boolean,
                    false,
                    [&value],
                ))
            }
            Expr::IsDistinctFrom(left, right) => {
                self.compare(left, Comparison::null_safe("IS DISTINCT FROM"), right, false)
            }
            Expr::IsNotDistinctFrom(left, right) => {
                self.compare(left, Comparison::null_safe("IS NOT DISTINCT FROM"), right, false)
            }
            Expr::In { expr, target, negated, global: false } => self.membership(expr, target, *negated, is_positive),
            Expr::Between { expr, negated, low, high } => self.between(expr, *negated, low, high),
            Expr::AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(left, compare_op, "ANY", right, is_positive)
            }
            Expr::AllOp { left, compare_op, right } => self.quantified(left, compare_op, "ALL", right, false),
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                self.pattern_match(expr, *negated, "LIKE", pattern, escape_char.as_deref())
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                self.pattern_match(expr, *negated, "ILIKE", pattern, escape_char.as_deref())
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char } => {
                self.pattern_match(expr, *negated, "SIMILAR TO", pattern, escape_char.as_deref())
            }
            Expr::RLike { negated, expr, pattern, regexp: _ } => {
                self.pattern_match(expr, *negated, "REGEXP", pattern, None)
            }
            Expr::MemberOf(MemberOf { value, array }) => {
                self.operator_symbol("MEMBER OF")?;
                self.syntax(["(", " MEMBER OF (", "))"], &[value, array], Kind::Boolean)
            }
            Expr::Cast { kind, expr, data_type, format: None } => self.cast(kind, expr, data_type),
            Expr::Convert { is_try: false, expr, data_type, charset, target_before_value: false, styles: _ } => {
                self.convert(expr, data_type.as_ref(), charset.as_ref())
            }
            Expr::Collate { expr, collation } => {
                let value = self.plain(expr)?;
                let sql = sql!("({} {})", value.sql, self.collation(collation)?);
                Ok(Value { is_collated: true, ..Value::computed(sql, value.kind, true, [&value]) }
                    .short_if(value.is_short))
            }
            Expr::AtTimeZone { timestamp, time_zone } => {
                self.syntax(["(", " AT TIME ZONE ", ")"], &[timestamp, time_zone], Kind::Timestamp)
            }
            Expr::Extract { field, syntax: _, expr } => {
                let name =
                    if let DateTimeField::Custom(ident) = field { ident.value.clone() } else { field.to_string() };
                let value = self.plain(expr)?;
                let sql = self.dialect.extract(&name, &value.sql).ok_or_else(|| self.not_in_engine("This EXTRACT"))?;
                Ok(Value::computed(sql, Kind::Decimal, self.is_safe_extract(&name, &value), [&value]))
            }
            Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.simple_call("ceil", &[expr])
            }
            Expr::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.simple_call("floor", &[expr])
            }
            Expr::Position { expr, r#in } => self.syntax(["POSITION(", " IN ", ")"], &[expr, r#in], Kind::Integer),
            Expr::Substring { expr, substring_from, substring_for, special, shorthand } => {
                match (substring_from.as_deref(), substring_for.as_deref()) {
                    (from, length) if *special => {
                        let arguments: Vec<_> = [Some(&**expr), from, length].into_iter().flatten().collect();
                        self.simple_call(if *shorthand { "substr" } else { "substring" }, &arguments)
                    }
                    (Some(from), Some(length)) => {
                        self.syntax(["SUBSTRING(", " FROM ", " FOR ", ")"], &[expr, from, length], Kind::Other)
                    }
                    (Some(from), None) => self.syntax(["SUBSTRING(", " FROM ", ")"], &[expr, from], Kind::Other),
                    (None, Some(length)) => self.syntax(["SUBSTRING(", " FOR ", ")"], &[expr, length], Kind::Other),
                    (None, None) => Err(Refusal::invalid("SUBSTRING needs a position.")),
                }
            }
            Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => match overlay_for {
                Some(length) => self.syntax(
                    ["OVERLAY(", " PLACING ", " FROM ", " FOR ", ")"],
                    &[expr, overlay_what, overlay_from, length],
                    Kind::Other,
                ),
                None => self.syntax(
                    ["OVERLAY(", " PLACING ", " FROM ", ")"],
                    &[expr, overlay_what, overlay_from],
                    Kind::Other,
                ),
            },
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => self.trim(
                trim_where.as_ref(),
                trim_what.as_deref(),
                expr,
                trim_characters.as_deref().unwrap_or_default(),
            ),
            Expr::Function(function) => self.call(function),
            Expr::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Expr::Exists { subquery, negated } => {
                let query = self.query(subquery, Place::Joinable)?;
                let sql = sql!("({} EXISTS ({}))", not(*negated), query.sql);
                let is_total = query.fields.iter().all(|field| field.value.raises == super::Raises::Never);
                Ok(Value::computed(sql, Kind::Boolean, is_total, []).widened())
            }
            Expr::Subquery(query) => Ok(self.scalar_subquery(query)?.0),
            Expr::Tuple(items) => {
                let values = self.plains(items)?;
                // In GROUP BY, PostgreSQL would take a bare list apart and read a number in it as an output's.
                let keyword = if self.traits.has_row_values { "ROW" } else { "" };
                Ok(Value::computed(sql!("{}({})", keyword, list(&values)), Kind::Other, true, &values))
            }
            Expr::Array(array) if self.traits.has_row_values => {
                let values = self.plains(&array.elem)?;
                Ok(Value::computed(sql!("ARRAY[{}]", list(&values)), Kind::Other, false, &values))
            }
            Expr::MatchAgainst { .. } => Err(Refusal::not_permitted(
                "MATCH … AGAINST is not supported, since its scores depend on all rows. Use LIKE or REGEXP.",
            )),
            Expr::GroupingSets(_) | Expr::Cube(_) | Expr::Rollup(_) => {
                Err(Refusal::unsupported("A grouping set in this place"))
            }
            Expr::Wildcard(_) => Err(Refusal::invalid("* cannot be used here.")),
            Expr::JsonAccess { .. }
            | Expr::IsJson { .. }
            | Expr::IsNormalized { .. }
            | Expr::In { .. }
            | Expr::Like { .. }
            | Expr::ILike { .. }
            | Expr::Cast { .. }
            | Expr::Convert { .. }
            | Expr::Ceil { .. }
            | Expr::Floor { .. }
            | Expr::Array(_)
            | Expr::Struct { .. }
            | Expr::Named { .. }
            | Expr::Dictionary(_)
            | Expr::Map(_)
            | Expr::OuterJoin(_)
            | Expr::Prior(_)
            | Expr::Lambda(_) => Err(Refusal::unsupported(&format!("The expression {}", excerpt(&expr.to_string())))),
        }
    }

    /// Special syntax, with `operands` between its `words`.
    fn syntax<const N: usize>(&mut self, words: [&'static str; N], operands: &[&'a Expr], kind: Kind) -> Result<Value> {
        let values = self.plains(operands.iter().copied())?;
        let mut sql = Sql::default();
        for (position, word) in words.into_iter().enumerate() {
            sql.push(word);
            values.get(position).into_iter().for_each(|value| sql.push(&value.sql));
        }
        let is_total = words.first() == Some(&"SUBSTRING(") && self.is_safe_call("substring", &values);
        Ok(Value::computed(sql, if is_total { Kind::Text } else { kind }, is_total, &values))
    }

    fn null_test(&mut self, expr: &'a Expr, test: &'static str) -> Result<Value> {
        let value = self.value(expr)?;
        value.require_single("be tested")?;
        Ok(Value::computed(sql!("({} {})", value.sql, test), Kind::Boolean, true, [&value]))
    }

    fn postfix(&mut self, expr: &'a Expr, test: &'static str, is_total: bool) -> Result<Value> {
        let value = self.plain(expr)?;
        Ok(Value::computed(sql!("({} {})", value.sql, test), Kind::Boolean, is_total, [&value]))
    }

    /// `COLLATE name`
    pub(super) fn collation(&self, name: &ObjectName) -> Result<Sql> {
        Ok(sql!("COLLATE {}", Sql::join(self.path(name)?.iter().map(|part| self.dialect.quote(part)), ".")))
    }

    fn trim(
        &mut self,
        side: Option<&TrimWhereField>,
        what: Option<&'a Expr>,
        text: &'a Expr,
        characters: &'a [Expr],
    ) -> Result<Value> {
        let side = match side {
            Some(TrimWhereField::Both) => "BOTH ",
            Some(TrimWhereField::Leading) => "LEADING ",
            Some(TrimWhereField::Trailing) => "TRAILING ",
            None => "",
        };
        let what = what.map(|what| self.plain(what)).transpose()?;
        let values = self.plains([text].into_iter().chain(characters))?;
        let from = if what.is_some() || !side.is_empty() { " FROM " } else { "" };
        let sql = sql!("TRIM({}{}{}{})", side, list(&what), from, list(&values));
        let is_short = values.iter().all(|value| value.is_short);
        Ok(Value::computed(sql, Kind::Text, what.is_none(), values.iter().chain(&what)).short_if(is_short))
    }

    fn case(
        &mut self,
        operand: Option<&'a Expr>,
        branches: &'a [CaseWhen],
        otherwise: Option<&'a Expr>,
    ) -> Result<Value> {
        let mut operand = operand.map(|operand| self.value(operand)).transpose()?;
        let resolve = if operand.is_some() { Self::value } else { Self::plain };
        let mut tests = branches.iter().map(|branch| resolve(self, &branch.condition)).collect::<Result<Vec<_>>>()?;
        let mut is_total = tests.iter().chain(&operand).all(|test| test.raises == super::Raises::Never);
        if let Some(operand) = &mut operand {
            is_total &= self.meet(operand, &mut tests, Comparison::EQUAL, false)?;
        }
        let results = branches.iter().map(|branch| &branch.result).chain(otherwise);
        let mut results = results.map(|result| self.value(result)).collect::<Result<Vec<_>>>()?;
        let mut value = self.one_of(&mut results.iter_mut().collect::<Vec<_>>(), false)?;
        value.sql = sql!("(CASE {}", list(&operand));
        for (position, result) in results.iter().enumerate() {
            value.sql.push(match tests.get(position) {
                Some(test) => sql!(" WHEN {} THEN {}", test.sql, result.sql),
                None => sql!(" ELSE {}", result.sql),
            });
        }
        value.sql.push(" END)");
        tests.iter().chain(&operand).for_each(|test| value.absorb(test));
        value.settle(is_total && value.raises == super::Raises::Never);
        Ok(value)
    }

    /// Also gives the name of its column.
    pub(super) fn scalar_subquery(&mut self, query: &'a Query) -> Result<(Value, Rc<str>)> {
        let query = self.query(query, Place::Nested)?;
        let [field] = query.fields.as_slice() else {
            return Err(Refusal::invalid("A subquery that is used as a value must have one column."));
        };
        let mut value = field.value.renamed(sql!("({})", query.sql));
        // It may give more than one row.
        value.settle(query.is_single_row);
        value.is_aggregated = false;
        if let Guard::Null = value.guard {
            value.kind = Kind::Other;
        }
        Ok((value, field.name.as_str().into()))
    }

    /// Subscripts and fields. PostgreSQL reads `(x).f` as `f(x)` if there is no such field, so each must be known.
    pub(super) fn access(&mut self, root: &'a Expr, chain: &'a [AccessExpr]) -> Result<Value> {
        forbid(!self.traits.has_row_values, "A subscript or a field")?;
        let dotted = |access: &'a AccessExpr| match access {
            AccessExpr::Dot(Expr::Identifier(ident)) => Some(ident),
            _ => None,
        };
        // `(t).name` is a column of `t`, unless there is a column `t`.
        let root = match without_parentheses(root) {
            inner @ Expr::Identifier(name) if self.is_only_a_range(name)? => inner,
            _ => root,
        };
        let (mut value, used) = match root {
            Expr::Identifier(first) => {
                let path: Vec<Ident> = [first].into_iter().chain(chain.iter().map_while(dotted)).cloned().collect();
                (self.name(&path)?.0, path.len() - 1)
            }
            _ => (self.value(root)?, 0),
        };
        value.require_plain("be taken apart")?;
        let (mut sql, mut fields, mut inputs) = (sql!("({})", value.sql), value.fields.take(), vec![value]);
        for access in chain.iter().skip(used) {
            let mut bound = |expr: Option<&'a Expr>| {
                let value = expr.map(|expr| self.plain(expr)).transpose()?;
                let sql = list(&value);
                inputs.extend(value);
                Ok::<_, Refusal>(sql)
            };
            sql.push(match (access, dotted(access)) {
                (AccessExpr::Subscript(Subscript::Index { index }), _) => sql!("[{}]", bound(Some(index))?),
                (AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }), _) => {
                    sql!("[{}:{}]", bound(lower_bound.as_ref())?, bound(upper_bound.as_ref())?)
                }
                (_, Some(field)) => {
                    let name = self.fold(field);
                    if !fields.take().is_some_and(|fields| fields.contains(&name)) {
                        return Err(Refusal::not_permitted(format!(
                            "No field {:?} is available here.",
                            excerpt(&name)
                        )));
                    }
                    sql!(".{}", self.dialect.quote(&name))
                }
                _ => return Err(Refusal::unsupported("This subscript")),
            });
        }
        // An element of an array has other fields than the array, which has none.
        let fields = fields.filter(|_| chain.len() == used);
        Ok(Value { fields, ..Value::computed(sql, Kind::Other, false, &inputs) })
    }
}

/// The arguments of `call`, if it is `keyword(a, b, …)`, which the parser takes for a function.
pub(super) fn keyword_arguments<'e>(call: &'e Function, keyword: &str) -> Option<Vec<&'e Expr>> {
    let ([name], FunctionArguments::List(list)) = (call.name.0.as_slice(), &call.args) else { return None };
    name.as_ident().filter(|name| name.quote_style.is_none() && name.value.eq_ignore_ascii_case(keyword))?;
    let items = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(item)) => Some(item),
        _ => None,
    });
    items.collect()
}

pub(super) fn not(negated: bool) -> &'static str {
    if negated { " NOT" } else { "" }
}
