//! Literals, and the variables of row filters and operations.

use rowveil_crds::tool::ParameterType;
use sqlparser::ast::{self, Expr, Ident, Interval, ValueWithSpan};

use super::value::{Form, Guard, Value};
use super::{Resolver, Variables};
use crate::parse::Literal;
use crate::print::{Hole, Input, Slot};
use crate::refusal::{Refusal, Result, excerpt, suggestion};
use crate::schema::Kind;
use crate::text::Sql;

/// PostgreSQL reads the clock when it meets one of these in a date.
const TIME_WORDS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];

impl<'a> Resolver<'a> {
    pub(super) fn constant(&mut self, written: &ValueWithSpan) -> Result<Value> {
        let index = self.source.literal(written.span.start).filter(|_| self.text_matters == 0);
        let digits = |text: &str| Sql::hex_digits(&text.replace('_', "")).ok_or_else(|| malformed(written));
        match &written.value {
            ast::Value::Null => {
                Ok(Value { guard: Guard::Null, ..Value::constant(sql!("NULL"), Kind::Other).short_if(true) })
            }
            ast::Value::Boolean(true) => Ok(Value::constant(sql!("TRUE"), Kind::Boolean)),
            ast::Value::Boolean(false) => Ok(Value::constant(sql!("FALSE"), Kind::Boolean)),
            ast::Value::Number(text, false) if let Some(number) = non_decimal(text) => {
                self.literal(Literal::Number(number.to_string()), None)
            }
            ast::Value::Number(text, false) if text.contains('_') => {
                self.literal(Literal::Number(text.replace('_', "")), None)
            }
            ast::Value::Number(text, false) => self.literal(Literal::Number(text.clone()), index),
            ast::Value::SingleQuotedString(text) => self.literal(Literal::Text(text.clone()), index),
            ast::Value::DoubleQuotedString(text)
            | ast::Value::EscapedStringLiteral(text)
            | ast::Value::UnicodeStringLiteral(text)
            | ast::Value::NationalStringLiteral(text)
            | ast::Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
                self.literal(Literal::Text(text.clone()), None)
            }
            ast::Value::HexStringLiteral(text) => {
                // The parser gives `0x1F` and `X'1F'` alike, and SQLite reads one as a number and the other as bytes.
                let is_number = self.source.written(written.span.start).starts_with('0');
                let (sql, kind) = self.dialect.hex_literal(&digits(text)?, is_number);
                Ok(Value::constant(sql, kind).short_if(true))
            }
            ast::Value::SingleQuotedByteStringLiteral(text) => {
                Ok(Value::constant(sql!("B'{}'", digits(text)?), Kind::Other))
            }
            ast::Value::Placeholder(name) => self.variable(name),
            _ => Err(malformed(written)),
        }
    }

    pub(super) fn literal(&mut self, literal: Literal, index: Option<usize>) -> Result<Value> {
        let sql = match &literal {
            Literal::Text(text) => {
                let is_time = |word: &str| TIME_WORDS.iter().any(|time| time.eq_ignore_ascii_case(word));
                self.draft.names_the_time |= text.split(|c: char| !c.is_ascii_alphabetic()).any(is_time);
                self.dialect.string(text)?
            }
            Literal::Number(text) => {
                let number = Sql::number(text)
                    .ok_or_else(|| Refusal::invalid(format!("{:?} is not a number.", excerpt(text))))?;
                if text.starts_with('-') { sql!("({})", number) } else { number }
            }
        };
        let value = Value::constant(sql, literal.kind()).short_if(literal.text().len() <= 4096);
        Ok(Value { form: Form::Literal(literal, index), ..value })
    }

    fn variable(&mut self, written: &str) -> Result<Value> {
        let (input, kind) = match (self.variables, written.strip_prefix(':')) {
            (Variables::Attributes, Some(name)) => (Input::Attribute(name.to_owned()), Kind::Text),
            (Variables::Parameters(parameters), Some(name)) => {
                let parameter = parameters.iter().find(|parameter| parameter.name == name).ok_or_else(|| {
                    let hint = suggestion(name, parameters.iter().map(|parameter| parameter.name.as_str()));
                    Refusal::invalid(format!("The operation has no parameter {:?}.{hint}", excerpt(name)))
                })?;
                let kind = match parameter.value_type {
                    ParameterType::Integer => Kind::Integer,
                    ParameterType::Number => Kind::Decimal,
                    ParameterType::Boolean => Kind::Boolean,
                    _ => Kind::Text,
                };
                (
                    parameter.from_caller.clone().map_or_else(|| Input::Parameter(name.to_owned()), Input::Attribute),
                    kind,
                )
            }
            (Variables::None, _) => {
                return Err(Refusal::invalid(format!(
                    "{} is a placeholder. Write the value itself.",
                    excerpt(written)
                )));
            }
            (_, None) => return Err(Refusal::invalid(format!("Write {} as :name.", excerpt(written)))),
        };
        self.parameter_uses += usize::from(matches!(input, Input::Parameter(_)));
        let parsed = matches!(input, Input::Attribute(_)).then_some(kind);
        let hole = self.draft.hole(Hole::Slot(Slot { kind: parsed, ..Slot::new(input.clone()) }));
        // Until it is compared with a column, nothing else tells the engine its type.
        let sql = if kind == Kind::Text && self.traits.has_booleans { self.dialect.as_text(&hole) } else { hole };
        Ok(Value { form: Form::Variable(input), ..Value::constant(sql, kind) })
    }

    /// An attribute is text, until arithmetic with a number says otherwise.
    pub(super) fn read_as_number(&mut self, value: &mut Value, other: Kind) {
        if let (Form::Variable(input @ Input::Attribute(_)), Kind::Text, true) =
            (&value.form, value.kind, other.is_number())
        {
            let slot = Slot { kind: Some(Kind::Decimal), ..Slot::new(input.clone()) };
            *value = Value::constant(self.draft.hole(Hole::Slot(slot)), Kind::Decimal);
        }
    }

    pub(super) fn interval(&mut self, interval: &'a Interval) -> Result<Value> {
        let amount = self.plain(&interval.value)?;
        let is_text = matches!(amount.form, Form::Literal(Literal::Text(_), _));
        let sql =
            self.dialect.interval(&amount.sql, is_text, interval).ok_or_else(|| self.not_in_engine("This INTERVAL"))?;
        let form = amount.literal().map_or(Form::Other, |text| Form::Interval(text.text().to_owned()));
        Ok(Value { form, ..Value::computed(sql, Kind::Scalar, true, [&amount]) })
    }

    /// MySQL's `_utf8mb4'text'`.
    pub(super) fn introduced(&mut self, charset: &Ident, text: &'a Expr) -> Result<Value> {
        match charset.value.to_lowercase().as_str() {
            "_utf8" | "_utf8mb3" | "_utf8mb4" if matches!(text, Expr::Value(value) if value.value.clone().into_string().is_some()) => {
                self.plain(text)
            }
            _ => Err(Refusal::unsupported("A character set before a literal")),
        }
    }

    pub(super) fn not_in_engine(&self, what: &str) -> Refusal {
        Refusal::invalid(format!("{what} is not valid in {}.", self.schema.engine.name()))
    }
}

/// PostgreSQL's `0x1F`, `0o17` and `0b11`.
fn non_decimal(text: &str) -> Option<u128> {
    let (prefix, digits) = text.split_at_checked(2)?;
    let (_, radix) =
        [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find(|(known, _)| known.eq_ignore_ascii_case(prefix))?;
    u128::from_str_radix(&digits.replace('_', ""), radix).ok()
}

fn malformed(written: &ValueWithSpan) -> Refusal {
    Refusal::invalid(format!("The literal {} is not valid.", excerpt(&written.to_string())))
}
