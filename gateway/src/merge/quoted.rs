//! Quoted booleans and numbers. A boolean is shown as `t` but held as 1, and a decimal is held as a handle, so SQLite
//! would match neither with its text.

use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Statement, Value,
    visit_expressions,
};

use super::numbers::{DOUBLE_DIGITS, Decimal, Inexact};
use super::rewrite::{call, number};
use super::tables::Table;
use crate::engine::Kind;

/// Reading a literal repeats what it is compared with, so nested comparisons must stop growing.
const MAX_REPEATED_BYTES: usize = 500;

/// What the inputs hold.
pub struct Quoted {
    booleans: bool,
    decimals: bool,
}

impl Quoted {
    pub fn among(tables: &[Table<'_>]) -> Self {
        let has = |kind| tables.iter().any(|table| table.has(kind));
        Self { booleans: has(Kind::Boolean), decimals: has(Kind::Decimal) || has(Kind::Float) }
    }

    pub fn read_both(&self, left: &mut Expr, right: &mut Expr) {
        self.read(left, right);
        self.read(right, left);
    }

    /// Gives `literal` the type of `subject`. Each row's value decides, since a name says nothing after an alias.
    pub fn read(&self, subject: &Expr, literal: &mut Expr) {
        let Some(text) = text(literal) else { return };
        // An expression may have turned a boolean into the text `1`.
        let is_column = matches!(bare(subject), Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        let held = match self.boolean(text) {
            Some(digit) if is_column => number(digit),
            None if digits(text).is_some() && subject.to_string().len() <= MAX_REPEATED_BYTES => {
                call("exact_decimal", [literal.clone()])
            }
            _ => return,
        };
        let is_text = Expr::BinaryOp {
            left: call("typeof", [subject.clone()]).into(),
            op: BinaryOperator::Eq,
            right: Expr::value(Value::SingleQuotedString("text".to_owned())).into(),
        };
        // The inner call leaves text as it is, and marks the literal as read.
        *literal = call("iif", [is_text, call("exact_text_if_long", [literal.clone()]), held]);
    }

    /// Refuses a literal that may stand for a boolean or a long number, and that no exact function reads.
    pub fn check_all_read(&self, query: &Statement) -> Result<(), Inexact> {
        let is_long = |text: &str| self.decimals && digits(text).is_some_and(|digits| digits > DOUBLE_DIGITS);
        if has_unread(query, |text| self.boolean(text).is_some()) {
            Err(Inexact::QuotedBoolean)
        } else if has_unread(query, is_long) {
            Err(Inexact::QuotedNumber)
        } else {
            Ok(())
        }
    }

    fn boolean(&self, text: &str) -> Option<&'static str> {
        match text.to_lowercase().as_str() {
            "t" | "true" if self.booleans => Some("1"),
            "f" | "false" if self.booleans => Some("0"),
            _ => None,
        }
    }
}

fn has_unread(query: &Statement, is_doubtful: impl Fn(&str) -> bool) -> bool {
    let doubtful = |expr: &Expr| text(expr).is_some_and(&is_doubtful);
    let (mut all, mut read) = (0, 0);
    let _ = visit_expressions(query, |expr| {
        match expr {
            Expr::Value(_) => all += usize::from(doubtful(expr)),
            Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) => {
                let name = name.to_string();
                let arguments = list.args.iter().filter(|_| name.starts_with("exact_") && name != "exact_text");
                read += arguments
                    .filter(|it| matches!(it, FunctionArg::Unnamed(FunctionArgExpr::Expr(it)) if doubtful(it)))
                    .count();
            }
            _ => {}
        }
        ControlFlow::<()>::Continue(())
    });
    all > read
}

pub fn bare(expr: &Expr) -> &Expr {
    if let Expr::Nested(inner) = expr { bare(inner) } else { expr }
}

fn text(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = bare(expr) else { return None };
    if let Value::SingleQuotedString(text) = &literal.value { Some(text) } else { None }
}

/// How many digits it has, if it is a number.
fn digits(text: &str) -> Option<u64> {
    text.trim().parse::<f64>().ok()?;
    Some(Decimal::parse(text).ok()?.value.digits())
}
