//! Turns the governed statement's operators, casts and decimal literals into calls of the exact functions.

use std::ops::ControlFlow;

use sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments,
    Ident, InTarget, UnaryOperator, Value, WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
    visit_expressions_mut,
};
use sqlparser::dialect::SQLiteDialect;
use sqlparser::parser::{Parser, ParserOptions};

use super::numbers::{Inexact, SharedNumbers};
use super::quoted::{Quoted, bare};
use super::tables::Table;
use super::time::BY_TIME;
use crate::receipt::Failure;

/// These would otherwise print a decimal's handle.
const READS_TEXT: [&str; 16] = [
    "concat",
    "concat_ws",
    "glob",
    "group_concat",
    "hex",
    "instr",
    "length",
    "like",
    "lower",
    "ltrim",
    "quote",
    "replace",
    "rtrim",
    "string_agg",
    "substr",
    "upper",
];

const READS_MOMENTS: [&str; 7] = ["date", "datetime", "julianday", "strftime", "time", "timediff", "unixepoch"];

const COMPARISONS: [BinaryOperator; 6] = [
    BinaryOperator::Eq,
    BinaryOperator::NotEq,
    BinaryOperator::Lt,
    BinaryOperator::LtEq,
    BinaryOperator::Gt,
    BinaryOperator::GtEq,
];

pub fn exactly(governed: &str, tables: &[Table<'_>], numbers: &SharedNumbers) -> Result<String, Failure> {
    // With escapes left as they are, names and literals print back byte for byte.
    let options = ParserOptions::new().with_unescape(false);
    let parser = Parser::new(&SQLiteDialect {}).with_options(options).with_recursion_limit(400);
    let mut query = (parser.try_with_sql(governed).and_then(|mut parser| parser.parse_statements()).ok())
        .and_then(|statements| <[_; 1]>::try_from(statements).ok())
        .map(|[query]| query)
        .ok_or_else(|| {
            Failure::invalid("The merge is nested too deeply, or has syntax that a merge does not support.")
        })?;
    let quoted = Quoted::among(tables);
    let flow = visit_expressions_mut(&mut query, |expr| match rewrite(expr, &quoted, numbers) {
        Ok(()) => ControlFlow::Continue(()),
        Err(refusal) => ControlFlow::Break(refusal),
    });
    flow.break_value().map_or_else(|| quoted.check_all_read(&query), Err)?;
    if tables.iter().any(Table::has_times) {
        let _ = visit_expressions_mut(&mut query, |expr| {
            compare_by_time(expr);
            ControlFlow::<()>::Continue(())
        });
    }
    Ok(query.to_string())
}

/// Its operands have already been rewritten.
fn rewrite(expr: &mut Expr, quoted: &Quoted, numbers: &SharedNumbers) -> Result<(), Inexact> {
    match expr {
        Expr::Value(literal) => {
            if let Value::Number(digits, _) = &literal.value {
                match digits.parse() {
                    Ok(whole) => numbers.lock().note_integer(whole)?,
                    Err(_) => *expr = call("exact_decimal", [Expr::value(Value::SingleQuotedString(digits.clone()))]),
                }
            }
        }
        // A governed `0x1F` is `(0x1F + 0)`, and the parser takes the number for a blob.
        Expr::BinaryOp { left, op: BinaryOperator::Plus, .. } if hex_digits(left).is_some() => {
            *expr = number(&format!("0x{}", hex_digits(left).unwrap_or_default()));
        }
        Expr::BinaryOp { left, op, right } => match (function_for(op), &*op) {
            (Some(name), _) => *expr = call(name, [take(left), take(right)]),
            (None, BinaryOperator::StringConcat) => [left, right].into_iter().for_each(|side| wrap("exact_text", side)),
            (None, _) if COMPARISONS.contains(op) => quoted.read_both(left, right),
            (None, _) => {}
        },
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => quoted.read_both(left, right),
        Expr::In { expr, target: InTarget::List(list), .. } => list.iter_mut().for_each(|item| quoted.read(expr, item)),
        Expr::Between { expr, low, high, .. } => [low, high].into_iter().for_each(|end| quoted.read(expr, end)),
        Expr::Case { operand: Some(operand), conditions, .. } => {
            conditions.iter_mut().for_each(|when| quoted.read(operand, &mut when.condition));
        }
        Expr::Like { expr, .. } | Expr::Substring { expr, .. } | Expr::Trim { expr, .. } => wrap("exact_text", expr),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } => {
            *expr = call("exact_subtract", [number("0"), take(operand)]);
        }
        Expr::Cast { expr: operand, data_type, .. } => match data_type {
            DataType::Text | DataType::Blob(_) => wrap("exact_text", operand),
            DataType::Integer(_) => *expr = call("exact_integer", [take(operand)]),
            _ => *expr = call("exact_decimal", [take(operand)]),
        },
        Expr::Function(Function { name, args: FunctionArguments::List(list), over, .. }) => {
            if let Some(WindowType::WindowSpec(window)) = over {
                keep_range_exact(window)?;
            }
            let name = name.to_string().to_lowercase();
            if name == "printf" || name == "format" {
                return Err(Inexact::Formatted);
            }
            let arguments = list.args.iter_mut().filter_map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
                _ => None,
            });
            let mut arguments: Vec<_> = arguments.collect();
            if let ("nullif", [value, other]) = (name.as_str(), arguments.as_mut_slice()) {
                quoted.read(value, other);
            }
            for argument in arguments {
                if READS_MOMENTS.contains(&name.as_str()) {
                    wrap("readable_moment", argument);
                } else if READS_TEXT.contains(&name.as_str()) {
                    wrap("exact_text", argument);
                } else if name.starts_with("json") && !makes_json(argument) {
                    wrap("exact_text_if_long", argument);
                }
            }
        }
        _ => {}
    }
    Ok(())
}

/// SQLite would add the offset of a `RANGE` frame to a handle.
fn keep_range_exact(window: &mut WindowSpec) -> Result<(), Inexact> {
    let Some(frame) = window.window_frame.as_ref().filter(|frame| frame.units == WindowFrameUnits::Range) else {
        return Ok(());
    };
    for bound in [Some(&frame.start_bound), frame.end_bound.as_ref()].into_iter().flatten() {
        let (WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset))) = bound else {
            continue;
        };
        if !matches!(**offset, Expr::Value(_)) {
            return Err(Inexact::Range);
        }
        window.order_by.iter_mut().for_each(|key| wrap("exact_whole", &mut key.expr));
    }
    Ok(())
}

/// A column's collation is lost in a function's result, so each comparison names it.
fn compare_by_time(expr: &mut Expr) -> Option<()> {
    let (left, right) = match expr {
        Expr::BinaryOp { left, op, right } if COMPARISONS.contains(op) => (left, Some(&**right)),
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => (left, Some(&**right)),
        Expr::In { expr, .. } | Expr::Between { expr, .. } | Expr::Case { operand: Some(expr), .. } => (expr, None),
        _ => return None,
    };
    let keeps_its_own = |side: &Expr| matches!(bare(side), Expr::Collate { .. } | Expr::Tuple(_));
    (!keeps_its_own(left) && !right.is_some_and(keeps_its_own)).then(|| {
        **left = Expr::Collate { expr: Expr::Nested(take(left).into()).into(), collation: Ident::new(BY_TIME).into() }
    })
}

fn function_for(operator: &BinaryOperator) -> Option<&'static str> {
    match operator {
        BinaryOperator::Plus => Some("exact_add"),
        BinaryOperator::Minus => Some("exact_subtract"),
        BinaryOperator::Multiply => Some("exact_multiply"),
        BinaryOperator::Divide => Some("exact_divide"),
        BinaryOperator::Modulo => Some("mod"),
        _ => None,
    }
}

fn hex_digits(expr: &Expr) -> Option<&str> {
    let Expr::Value(literal) = expr else { return None };
    if let Value::HexStringLiteral(digits) = &literal.value { Some(digits) } else { None }
}

/// SQLite marks such a value as JSON, and a function around it would drop the mark.
fn makes_json(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => makes_json(inner),
        Expr::Function(function) => function.name.to_string().to_lowercase().starts_with("json"),
        _ => matches!(expr, Expr::BinaryOp { op: BinaryOperator::Arrow, .. } | Expr::Subquery(_)),
    }
}

pub fn number(digits: &str) -> Expr {
    Expr::value(Value::Number(digits.to_owned(), false))
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

fn wrap(name: &str, expr: &mut Expr) {
    *expr = call(name, [take(expr)]);
}

pub fn call<const N: usize>(name: &str, arguments: [Expr; N]) -> Expr {
    let args = arguments.map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).into();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
