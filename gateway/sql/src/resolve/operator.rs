//! Operators other than comparisons.

use sqlparser::ast::{BinaryOperator, Expr, UnaryOperator};

use super::Resolver;
use super::expr::not;
use super::value::{Form, Holds, Reach, Value};
use crate::parse::{Literal, too_deep};
use crate::plan::Nulls;
use crate::print::check_size;
use crate::refusal::{Refusal, Result, excerpt};
use crate::schema::Kind;

/// Operators that bind alike on every engine, so that a chain of them needs no inner parentheses.
const FAMILIES: [&[&str]; 5] = [&["AND"], &["OR"], &["||"], &["+", "-"], &["*", "/", "%"]];
/// SQLite raises an error on a much longer pattern.
const MAX_TOTAL_PATTERN_BYTES: usize = 1000;

impl<'a> Resolver<'a> {
    /// Walks a chain such as `a + b - c` in a loop, since it may have thousands of terms.
    pub(super) fn binary(
        &mut self,
        left: &'a Expr,
        op: &'a BinaryOperator,
        right: &'a Expr,
        is_positive: bool,
    ) -> Result<Value> {
        if let Some(comparison) = self.comparison(op) {
            return self.compare(left, comparison, right, is_positive);
        }
        let is_logical = |op: &BinaryOperator| matches!(op, BinaryOperator::And | BinaryOperator::Or);
        let is_positive = is_positive && is_logical(op);
        let (mut first, mut steps) = (left, vec![(op, right)]);
        while let Expr::BinaryOp { left, op: inner, right } = first
            && self.comparison(inner).is_none()
            && is_logical(inner) == is_logical(op)
        {
            steps.push((inner, right));
            first = left;
        }
        self.is_positive = is_positive;
        let mut value = self.value(first)?;
        let (mut open_family, mut levels) = (None, 0);
        for (op, operand) in steps.into_iter().rev() {
            let symbol = match op {
                BinaryOperator::And => "AND",
                BinaryOperator::Or => "OR",
                _ => self.operator_symbol(&op.to_string())?,
            };
            self.is_positive = is_positive;
            let mut operand = self.value(operand)?;
            if matches!(symbol, "+" | "-" | "*" | "/" | "%") {
                self.read_as_number(&mut value, operand.kind);
                self.read_as_number(&mut operand, value.kind);
            }
            let family = FAMILIES.iter().position(|family| family.contains(&symbol));
            let extends = family.is_some() && family == open_family;
            levels += usize::from(!extends);
            if self.depth + levels > super::MAX_DEPTH {
                return Err(too_deep());
            }
            value = match symbol == "||" && !(value.is_plain() && operand.is_plain()) {
                true => self.joined(vec![value, operand], Nulls::Propagate)?,
                false => self.apply(value, symbol, &operand, extends)?,
            };
            check_size(value.sql.len())?;
            open_family = family;
        }
        Ok(value)
    }

    /// If `extends`, `left` is a group in parentheses that the new operand may join.
    fn apply(&self, mut left: Value, symbol: &'static str, right: &Value, extends: bool) -> Result<Value> {
        for operand in [&left, right] {
            operand.require_plain(&format!("be used with {symbol}"))?;
        }
        let is_logical = matches!(symbol, "AND" | "OR");
        let safe = self.safe_arithmetic(&left, symbol, right);
        let is_total = is_logical || safe.is_some() || self.traits.total_operators.contains(&symbol);
        let kind = match (symbol, left.kind, right.kind) {
            _ if is_logical => Kind::Boolean,
            ("+" | "-" | "*" | "%", Kind::Integer, Kind::Integer) => Kind::Integer,
            ("+" | "-" | "*" | "%" | "/", a, b) if a.is_exact_number() && b.is_exact_number() => Kind::Decimal,
            (_, a, b) if a.is_number() && b.is_number() && symbol != "||" => Kind::Float,
            ("-", a, b) if a.is_moment() && b.is_moment() => Kind::Scalar,
            ("+" | "-", a, b) if a.is_moment() || b.is_moment() => Kind::Timestamp,
            ("||", Kind::Text, Kind::Text) | ("->>" | "#>>", ..) => Kind::Text,
            _ => Kind::Other,
        };
        let is_short = kind.is_short() || matches!(symbol, "+" | "*" | "/" | "%");
        if is_total && left.reach == Reach::Constant && right.reach != Reach::Constant {
            left.constants = left.raising_constants().cloned().collect();
        }
        match symbol {
            _ if extends => left.sql.extend_group(symbol, &right.sql),
            "~~" | "~~*" | "!~~" | "!~~*" => {
                left.sql = self.dialect.hide_from_planner(sql!("({} {} {})", left.sql, symbol, right.sql))
            }
            _ => left.sql = sql!("({} {} {})", left.sql, symbol, right.sql),
        }
        left.absorb(right);
        left.settle(is_total);
        Ok(Value {
            kind,
            is_short,
            form: safe.unwrap_or(Form::Other),
            guard: super::value::Guard::Plain,
            coarse: None,
            fields: None,
            ..left
        })
    }

    /// Our spelling of an operator that the engine has.
    pub(super) fn operator_symbol(&self, written: &str) -> Result<&'static str> {
        self.traits.operators.iter().copied().find(|symbol| *symbol == written).ok_or_else(|| {
            let hint = match written {
                "||" => " It means OR there; write CONCAT(a, b) or OR.",
                "ILIKE" => " Write LOWER(a) LIKE LOWER(b).",
                _ => "",
            };
            Refusal::not_permitted(format!(
                "The operator {} is not available in {}.{hint}",
                excerpt(written),
                self.schema.engine.name()
            ))
        })
    }

    pub(super) fn unary(&mut self, op: &UnaryOperator, expr: &'a Expr) -> Result<Value> {
        let operand = self.plain(expr)?;
        if let (UnaryOperator::Minus, Form::Literal(Literal::Number(digits), _)) = (op, &operand.form)
            && !digits.starts_with('-')
        {
            return self.literal(Literal::Number(format!("-{digits}")), None);
        }
        let (symbol, kind) = match op {
            UnaryOperator::Not => ("NOT", Kind::Boolean),
            UnaryOperator::Minus | UnaryOperator::Plus if operand.kind.is_number() => {
                (self.operator_symbol(&op.to_string())?, operand.kind)
            }
            _ => (self.operator_symbol(&op.to_string())?, Kind::Other),
        };
        let is_total = symbol == "NOT" || self.traits.total_operators.contains(&symbol);
        Ok(Value::computed(sql!("({} {})", symbol, operand.sql), kind, is_total, [&operand]).short_if(operand.is_short))
    }

    pub(super) fn pattern_match(
        &mut self,
        text: &'a Expr,
        negated: bool,
        operator: &str,
        pattern: &'a Expr,
        escape: Option<&'a Expr>,
    ) -> Result<Value> {
        let operator = self.operator_symbol(operator)?;
        let (mut text, mut pattern) = (self.value(text)?, self.value(pattern)?);
        self.withhold_constants(&mut text, std::slice::from_mut(&mut pattern));
        for operand in [&text, &pattern] {
            operand.require_plain("be matched with a pattern")?;
        }
        let escape = escape.map(|escape| self.plain(escape)).transpose()?;
        let escape_clause = escape.as_ref().map(|escape| sql!(" ESCAPE {}", escape.sql)).unwrap_or_default();
        let mut sql = sql!("({}{} {} {}{})", text.sql, not(negated), operator, pattern.sql, escape_clause);
        let is_like = matches!(operator, "LIKE" | "ILIKE");
        // PostgreSQL finds a last backslash, and raises an error, only on a text that matches up to it.
        let is_harmless =
            |literal: &Literal| !literal.text().ends_with('\\') && literal.text().len() <= MAX_TOTAL_PATTERN_BYTES;
        let is_total = is_like
            && matches!(&pattern.form, Form::Literal(literal, _) if is_harmless(literal))
            && escape.is_none()
            && !text.is_collated
            && (text.kind == Kind::Text || !self.traits.has_booleans);
        if is_like && !is_total {
            sql = self.dialect.hide_from_planner(sql);
        }
        let mut value = Value::computed(sql, Kind::Boolean, is_total, [&text, &pattern].into_iter().chain(&escape));
        if let (Some(column), true) = (text.column(), is_total) {
            value.form = Form::Test(column, Holds::Many);
        }
        Ok(value)
    }
}
