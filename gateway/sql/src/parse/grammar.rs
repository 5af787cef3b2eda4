//! sqlparser's dialects with each engine's true operator precedence. We print the tree fully parenthesized,
//! so a precedence that differed from the engine's would give a different answer.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{
    CastKind, DataType, DateTimeField, Expr, Function, FunctionArgumentList, FunctionArguments, Ident, Interval,
    ObjectName, TypedString, UnaryOperator,
};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

/// The name of the `Expr::Named` around the low bound of `BETWEEN SYMMETRIC`.
pub(crate) const SYMMETRIC: &str = "symmetric";

/// How one engine's grammar differs from sqlparser's idea of it.
#[derive(Debug)]
pub(crate) struct Syntax {
    pub(crate) base: &'static (dyn Dialect + Sync),
    /// The precedence of an infix token, where the base has it wrong.
    pub(crate) infix: fn(&Token) -> Option<u8>,
    pub(crate) class: fn(Precedence) -> Option<u8>,
    /// The precedence of a prefix `-` or `+`.
    pub(crate) sign: u8,
    /// The precedence of a prefix `~`.
    pub(crate) complement: u8,
    /// Infix operators spelled as words, in upper case, which sqlparser lacks or parses in quadratic time.
    pub(crate) word_operators: &'static [&'static str],
    /// Runs of words, in upper case, each with a spelling that means the same and that sqlparser knows.
    pub(crate) spellings: &'static [(&'static str, &'static str)],
    /// Whether an output that is named by its text takes in the comments after it.
    pub(crate) names_keep_comments: bool,
    pub(crate) has_postfix_isnull: bool,
    /// Whether any words name a type, with up to two numbers that mean nothing.
    pub(crate) has_free_type_names: bool,
    /// Whether the engine runs what is inside `/*! … */`.
    pub(crate) runs_comments: bool,
    /// Whether `a JOIN b JOIN c ON …` lets the condition see `a`.
    pub(crate) joins_left_to_right: bool,
}

#[derive(Debug)]
pub(crate) struct Grammar {
    syntax: &'static Syntax,
    /// The parser backtracks; this keeps its work linear.
    fuel: Cell<usize>,
}

impl Grammar {
    pub(crate) fn new(syntax: &'static Syntax, tokens: usize) -> Self {
        Self { syntax, fuel: Cell::new(1000 + 16 * tokens) }
    }

    fn burn(&self, work: usize) -> Result<(), ParserError> {
        self.fuel.set(self.fuel.get().checked_sub(work).ok_or(ParserError::RecursionLimitExceeded)?);
        Ok(())
    }

    /// Whether the parenthesis just taken opens a query that sqlparser would take for an expression:
    /// `VALUES …`, `TABLE …` or `(SELECT …) UNION …`.
    fn is_at_query(&self, parser: &Parser<'_>) -> Result<bool, ParserError> {
        if parser.get_current_token().token != Token::LParen {
            return Ok(false);
        }
        let token = |distance| &parser.token_at(parser.index() + distance).token;
        let is_any = |distance, keywords: &[Keyword]| matches!(token(distance), Token::Word(word) if keywords.contains(&word.keyword));
        if is_any(0, &[Keyword::VALUES]) {
            // MySQL also has a function of this name.
            return Ok(is_any(1, &[Keyword::ROW]) || !self.syntax.runs_comments && *token(1) == Token::LParen);
        }
        let opened = (0..).take_while(|distance| *token(*distance) == Token::LParen).count();
        if opened == 0 || !is_any(opened, &[Keyword::SELECT, Keyword::WITH, Keyword::VALUES]) {
            return Ok(is_any(0, &[Keyword::TABLE]));
        }
        let (mut depth, mut distance) = (opened, opened);
        while depth > 0 && *token(distance) != Token::EOF {
            depth =
                depth + usize::from(*token(distance) == Token::LParen) - usize::from(*token(distance) == Token::RParen);
            distance += 1;
        }
        self.burn(distance / 16)?;
        Ok(is_any(distance, &[Keyword::UNION, Keyword::INTERSECT, Keyword::EXCEPT]))
    }

    fn prefix(&self, parser: &mut Parser<'_>) -> Result<Option<Expr>, ParserError> {
        self.burn(1)?;
        if self.is_at_query(parser)? {
            return Ok(Some(Expr::Subquery(parser.parse_query()?)));
        }
        let Syntax { base, sign, complement, .. } = *self.syntax;
        let operand = |parser: &mut Parser<'_>, precedence| {
            parser.advance_token();
            parser.parse_subexpr(precedence).map(Box::new)
        };
        let is_mysql = base.supports_binary_kw_as_cast();
        if is_mysql && let Some(call) = mysql_call(parser)? {
            return Ok(Some(call));
        }
        let unary = |op, expr| Expr::UnaryOp { op, expr };
        Ok(Some(match &parser.peek_token_ref().token {
            Token::Minus => unary(UnaryOperator::Minus, operand(parser, sign)?),
            Token::Plus => unary(UnaryOperator::Plus, operand(parser, sign)?),
            Token::Tilde => unary(UnaryOperator::BitwiseNot, operand(parser, complement)?),
            Token::ExclamationMark if is_mysql => unary(UnaryOperator::Not, operand(parser, sign)?),
            Token::Word(word) if is_mysql && word.keyword == Keyword::BINARY => Expr::Cast {
                kind: CastKind::Cast,
                expr: operand(parser, sign)?,
                data_type: DataType::Binary(None),
                format: None,
            },
            Token::Word(word) if is_mysql && word.keyword == Keyword::INTERVAL => {
                let value = operand(parser, 0)?;
                Expr::Interval(Interval {
                    value,
                    leading_field: Some(DateTimeField::Custom(parser.parse_identifier()?)),
                    leading_precision: None,
                    last_field: None,
                    fractional_seconds_precision: None,
                })
            }
            // sqlparser would drop the precision of `INTERVAL(2) '…'`.
            Token::Word(word) if word.keyword == Keyword::INTERVAL && is_before_precision(parser) => {
                let (data_type, value) = (parser.parse_data_type()?, parser.parse_value()?);
                Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: false })
            }
            Token::CustomBinaryOperator(name) if name == SYMMETRIC => {
                Expr::Named { expr: operand(parser, self.between_low_bound_precedence())?, name: Ident::new(SYMMETRIC) }
            }
            // Where an operand must come, a word operator is a function, such as MOD(a, b).
            Token::CustomBinaryOperator(name) if self.syntax.word_operators.contains(&name.as_str()) => {
                let (negated, name) = (name.starts_with("NOT "), Ident::new(name.trim_start_matches("NOT ")));
                parser.advance_token();
                let call = parser.parse_function(ObjectName::from(vec![name]))?;
                if negated { unary(UnaryOperator::Not, Box::new(call)) } else { call }
            }
            _ => return Ok(None),
        }))
    }
}

/// MySQL's `CAST(… CHARACTER SET …)`, `CHAR(… USING …)` and `INTERVAL(…, …)`.
fn mysql_call(parser: &mut Parser<'_>) -> Result<Option<Expr>, ParserError> {
    let (Token::Word(word), Token::LParen) = (&parser.peek_token_ref().token, &parser.peek_nth_token_ref(1).token)
    else {
        return Ok(None);
    };
    let convert = |expr, data_type, charset| Expr::Convert {
        is_try: false,
        expr: Box::new(expr),
        data_type,
        charset: Some(charset),
        target_before_value: false,
        styles: Vec::new(),
    };
    match word.keyword {
        Keyword::CAST => {
            parser.advance_token();
            parser.advance_token();
            let expr = parser.parse_expr()?;
            parser.expect_keyword_is(Keyword::AS)?;
            let data_type = parser.parse_data_type()?;
            let cast = if parser.parse_keywords(&[Keyword::CHARACTER, Keyword::SET])
                || parser.parse_keyword(Keyword::CHARSET)
            {
                convert(expr, Some(data_type), parser.parse_object_name(false)?)
            } else {
                Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, format: None }
            };
            parser.expect_token(&Token::RParen)?;
            Ok(Some(cast))
        }
        Keyword::CHAR => {
            let name = ObjectName::from(vec![parser.parse_identifier()?]);
            parser.advance_token();
            let args = parser.parse_comma_separated(Parser::parse_function_args)?;
            let call = Expr::Function(Function {
                name,
                uses_odbc_syntax: false,
                parameters: FunctionArguments::None,
                args: FunctionArguments::List(FunctionArgumentList {
                    duplicate_treatment: None,
                    args,
                    clauses: Vec::new(),
                }),
                within_group: Vec::new(),
                filter: None,
                null_treatment: None,
                over: None,
            });
            let call = if parser.parse_keyword(Keyword::USING) {
                convert(call, None, parser.parse_object_name(false)?)
            } else {
                call
            };
            parser.expect_token(&Token::RParen)?;
            Ok(Some(call))
        }
        Keyword::INTERVAL => parser.maybe_parse(|parser| {
            let name = ObjectName::from(vec![parser.parse_identifier()?]);
            let call = parser.parse_function(name)?;
            match &call {
                Expr::Function(Function { args: FunctionArguments::List(list), .. }) if list.args.len() > 1 => Ok(call),
                _ => parser.expected_ref("a unit", parser.peek_token_ref()),
            }
        }),
        _ => Ok(None),
    }
}

fn is_before_precision(parser: &Parser<'_>) -> bool {
    let tokens = parser.peek_tokens_ref().map(|token| &token.token);
    matches!(tokens, [_, Token::LParen, Token::Number(..), Token::RParen])
}

/// The type in a cast, such as `UNSIGNED BIG INT` or `REAL(15, 4)`.
fn free_type_name(parser: &mut Parser<'_>) -> Option<DataType> {
    if !matches!(&parser.get_current_token().token, Token::Word(word) if word.keyword == Keyword::AS) {
        return None;
    }
    let mut words = Vec::new();
    while let Token::Word(word) = &parser.peek_token_ref().token {
        words.push(word.value.to_lowercase());
        parser.advance_token();
    }
    if words.is_empty() {
        return None;
    }
    if parser.consume_token(&Token::LParen) {
        while matches!(parser.peek_token_ref().token, Token::Number(..) | Token::Comma | Token::Plus | Token::Minus) {
            parser.advance_token();
        }
        // If it is missing, the cast reports that.
        let _ = parser.consume_token(&Token::RParen);
    }
    Some(DataType::Custom(ObjectName::from(vec![Ident::new(words.join(" "))]), Vec::new()))
}

macro_rules! as_base {
    ($($name:ident($($argument:ident: $type:ty),*)),* $(,)?) => {
        $(fn $name(&self $(, $argument: $type)*) -> bool {
            self.syntax.base.$name($($argument),*)
        })*
    };
}

impl Dialect for Grammar {
    fn dialect(&self) -> TypeId {
        self.syntax.base.dialect()
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.prefix(parser).transpose()
    }

    fn parse_data_type(&self, parser: &mut Parser) -> Option<Result<DataType, ParserError>> {
        if self.syntax.has_free_type_names
            && let Some(name) = free_type_name(parser)
        {
            return Some(Ok(name));
        }
        self.syntax.base.parse_data_type(parser)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        (self.syntax.infix)(&parser.peek_token_ref().token)
            .map(Ok)
            .or_else(|| self.syntax.base.get_next_precedence(parser))
    }

    fn prec_value(&self, class: Precedence) -> u8 {
        (self.syntax.class)(class).unwrap_or_else(|| self.syntax.base.prec_value(class))
    }

    fn between_low_bound_precedence(&self) -> u8 {
        self.syntax.base.between_low_bound_precedence()
    }

    fn supports_left_associative_joins_without_parens(&self) -> bool {
        self.syntax.joins_left_to_right
    }

    fn supports_cross_join_constraint(&self) -> bool {
        self.syntax.joins_left_to_right
    }

    fn supports_parens_around_table_factor(&self) -> bool {
        self.syntax.joins_left_to_right
    }

    fn supports_cte_materialization(&self) -> bool {
        !self.syntax.runs_comments
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    as_base! {
        is_identifier_start(c: char),
        is_identifier_part(c: char),
        is_delimited_identifier_start(c: char),
        is_custom_operator_part(c: char),
        is_reserved_for_identifier(keyword: Keyword),
        is_interval_qualifier(keyword: Keyword),
        is_custom_type_typed_string(keyword: Keyword, qualified: bool),
        is_column_alias(keyword: &Keyword, parser: &mut Parser),
        is_table_alias(keyword: &Keyword, parser: &mut Parser),
        is_table_factor(keyword: &Keyword, parser: &mut Parser),
        is_table_factor_alias(explicit: bool, keyword: &Keyword, parser: &mut Parser),
        supports_string_literal_column_alias(explicit: bool),
        supports_string_literal_table_alias(explicit: bool),
        allow_extract_single_quotes(),
        ignores_wildcard_escapes(),
        require_interval_qualifier(),
        requires_single_line_comment_whitespace(),
        supports_array_typedef_with_brackets(),
        supports_binary_kw_as_cast(),
        supports_bitwise_shift_operators(),
        supports_cast_empty_data_type_to_unspecified(),
        supports_comma_join_constraint(),
        supports_comma_separated_trim(),
        supports_comparison_in_between_low_bound(),
        supports_data_type_signed_suffix(),
        supports_dollar_placeholder(),
        supports_double_ampersand_operator(),
        supports_empty_projections(),
        supports_filter_during_aggregation(),
        supports_geometric_types(),
        supports_group_by_expr(),
        supports_group_by_with_modifier(),
        supports_hash_comment(),
        supports_in_empty_list(),
        supports_in_table_expression(),
        supports_indexed_by(),
        supports_insert_set(),
        supports_insert_table_alias(),
        supports_interval_options(),
        supports_is_operator(),
        supports_limit_comma(),
        supports_literal_prefix_in_qualified_name(),
        supports_match_against(),
        supports_named_fn_args_with_assignment_operator(),
        supports_named_fn_args_with_colon_operator(),
        supports_named_fn_args_with_expr_name(),
        supports_national_string_literal(),
        supports_nested_comments(),
        supports_non_decimal_integer_literals(),
        supports_notnull_operator(),
        supports_numeric_literal_underscores(),
        supports_numeric_prefix(),
        supports_order_by_using_operator(),
        supports_over_keyword_as_column_alias(),
        supports_select_modifiers(),
        supports_singular_value_keyword(),
        supports_string_escape_constant(),
        supports_string_literal_backslash_escape(),
        supports_string_literal_column_names(),
        supports_string_literal_concatenation(),
        supports_table_hints(),
        supports_table_inheritance_markers(),
        supports_table_partitions(),
        supports_tilde_like_match_operator(),
        supports_unicode_string_literal(),
        supports_unterminated_block_comments(),
        supports_update_order_by(),
    }
}
