//! From the caller's text to a syntax tree, within limits that keep time and stack bounded.

mod grammar;
mod joins;
mod rewrite;

use std::ops::Range;

use sqlparser::ast::{Expr, Query, Statement};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};

pub(crate) use grammar::{Grammar, SYMMETRIC, Syntax};
pub(crate) use rewrite::{ALL_FIELDS, FRAME_EXCLUSIONS};

use crate::dialect::Dialect;
use crate::refusal::{Refusal, Result, excerpt};
use crate::schema::Kind;

const MAX_BYTES: usize = 1 << 20;
const MAX_TOKENS: usize = 100_000;
const MAX_NESTING: usize = 100;
const MAX_JOINS: usize = 2000;

/// A number or a quoted text, as the caller wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Literal {
    Number(String),
    Text(String),
}

impl Literal {
    pub(crate) fn kind(&self) -> Kind {
        match self {
            Self::Text(_) => Kind::Text,
            Self::Number(text) if text.contains(['e', 'E']) => Kind::Float,
            Self::Number(text) if text.parse::<i64>().is_ok() => Kind::Integer,
            Self::Number(_) => Kind::Decimal,
        }
    }

    /// Stands for it in a query's shape.
    pub(crate) fn placeholder(&self) -> [char; 2] {
        ['\0', char::from(b'a' + self.kind() as u8)]
    }

    pub(crate) fn text(&self) -> &str {
        let (Self::Number(text) | Self::Text(text)) = self;
        text
    }
}

pub(crate) struct Lexed<'a> {
    syntax: &'static Syntax,
    source: Source<'a>,
    /// Without white space, comments and a final semicolon.
    tokens: Vec<TokenWithSpan>,
    nesting: usize,
}

/// What the resolver needs of the text that a tree came from.
pub(crate) struct Source<'a> {
    text: &'a str,
    /// One for each token.
    marks: Vec<Mark>,
}

struct Mark {
    start: Location,
    bytes: Range<usize>,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Open,
    Close,
    Comma,
    /// `DISTINCT` and the like, between `SELECT` and its first item.
    Modifier,
    /// A keyword that ends a select list.
    Clause,
    /// With its number among the text's literals.
    Literal(usize),
    Other,
}

impl<'a> Lexed<'a> {
    pub(crate) fn new(dialect: &dyn Dialect, text: &'a str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(Refusal::too_large(format!("The SQL is longer than {MAX_BYTES} bytes.")));
        }
        if text.contains('\0') {
            return Err(Refusal::invalid("The SQL holds a NUL character."));
        }
        let text = text.trim_start_matches('\u{feff}');
        let syntax = dialect.syntax();
        let mut tokens = Tokenizer::new(&Grammar::new(syntax, 0), text)
            .tokenize_with_location()
            .map_err(|error| syntax_error(&error.to_string()))?;
        if tokens.iter().any(|token| syntax.runs_comments && is_executable_comment(&token.token)) {
            return Err(Refusal::unsupported("An executable comment (/*! … */)"));
        }
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        while tokens.pop_if(|token| token.token == Token::SemiColon).is_some() {}
        if tokens.len() > MAX_TOKENS {
            return Err(Refusal::too_large(format!("The SQL has more than {MAX_TOKENS} tokens.")));
        }
        if tokens.is_empty() {
            return Err(Refusal::invalid("The SQL is empty."));
        }
        if tokens.iter().any(|token| token.token == Token::SemiColon) {
            return Err(Refusal::not_permitted("A query is one statement. Send each statement as a query of its own."));
        }
        let source = Source::new(text, &tokens);
        if syntax.base.supports_string_literal_backslash_escape() {
            tokens.iter_mut().for_each(|token| rewrite::drop_foreign_escapes(syntax, token, &source));
        }
        let depths = source.marks.iter().scan(0usize, |depth, mark| {
            *depth =
                (*depth + usize::from(mark.role == Role::Open)).saturating_sub(usize::from(mark.role == Role::Close));
            Some(*depth)
        });
        let nesting = depths.max().unwrap_or(0);
        if nesting > MAX_NESTING {
            return Err(too_deep());
        }
        let joins = tokens
            .iter()
            .filter(|token| matches!(&token.token, Token::Word(word) if word.keyword == Keyword::JOIN))
            .count();
        if joins > MAX_JOINS {
            return Err(Refusal::too_large(format!("The SQL has more than {MAX_JOINS} joins.")));
        }
        // The parser also recurs, with no guard, for each join that has no ON yet.
        Ok(Self { syntax, source, tokens, nesting: nesting + joins / 4 })
    }

    /// The text with each literal replaced by its kind, and the literals.
    pub(crate) fn shape(&self) -> (String, Vec<Literal>) {
        let Source { text, marks } = &self.source;
        let (mut key, mut literals, mut done) = (String::with_capacity(text.len()), Vec::new(), 0);
        for (token, mark) in self.tokens.iter().zip(marks).filter(|(_, mark)| matches!(mark.role, Role::Literal(_))) {
            let literal = match &token.token {
                Token::Number(text, _) => Literal::Number(text.clone()),
                Token::SingleQuotedString(text) => Literal::Text(text.clone()),
                _ => continue,
            };
            key.push_str(text.get(done..mark.bytes.start).unwrap_or_default());
            key.extend(literal.placeholder());
            done = mark.bytes.end;
            literals.push(literal);
        }
        key.push_str(text.get(done..).unwrap_or_default());
        (key, literals)
    }

    pub(crate) fn with_query<T>(self, then: impl FnOnce(&Query, &Source<'_>) -> Result<T>) -> Result<T> {
        let first = self.tokens.iter().find(|token| token.token != Token::LParen).map(|token| &token.token);
        match first {
            Some(Token::Word(word)) if is_query_keyword(word.keyword) => {}
            Some(Token::Word(word)) if word.keyword != Keyword::NoKeyword => {
                return Err(Refusal::not_permitted(format!(
                    "Only SELECT can be sent here, not {}. Use search_objects for the schema, and a declared operation to write.",
                    word.value.to_uppercase()
                )));
            }
            _ => {}
        }
        self.with(|parser| parser.parse_query(), |query, source| then(query, source))
    }

    pub(crate) fn with_expression<T>(self, then: impl FnOnce(&Expr, &Source<'_>) -> Result<T>) -> Result<T> {
        self.with(|parser| parser.parse_expr(), then)
    }

    pub(crate) fn with_statement<T>(self, then: impl FnOnce(&Statement, &Source<'_>) -> Result<T>) -> Result<T> {
        self.with(|parser| parser.parse_statement(), then)
    }

    /// Lends the tree rather than returning it, since even dropping a long chain needs the larger stack.
    fn with<Tree, T>(
        self,
        parse: impl FnOnce(&mut Parser<'_>) -> Result<Tree, ParserError>,
        then: impl FnOnce(&Tree, &Source<'_>) -> Result<T>,
    ) -> Result<T> {
        let Self { syntax, source, tokens, nesting } = self;
        let frame = if cfg!(debug_assertions) { 1 << 18 } else { 1 << 15 };
        let stack = (nesting + 4) * frame + tokens.len() * 512;
        stacker::maybe_grow(stack, 2 * stack, || {
            let grammar = Grammar::new(syntax, tokens.len());
            let mut tokens = rewrite::rewrite(syntax, tokens, &source)?;
            if syntax.joins_left_to_right {
                tokens = joins::nest(tokens)?;
            }
            let mut parser =
                Parser::new(&grammar).with_recursion_limit(3 * MAX_NESTING).with_tokens_with_locations(tokens);
            let tree = parse(&mut parser).and_then(|tree| match parser.peek_token_ref() {
                end if end.token == Token::EOF => Ok(tree),
                extra => parser.expected_ref("the end of the statement", extra),
            });
            match tree {
                Ok(tree) => then(&tree, &source),
                Err(ParserError::RecursionLimitExceeded) => Err(too_deep()),
                Err(ParserError::ParserError(message) | ParserError::TokenizerError(message)) => {
                    Err(syntax_error(&message))
                }
            }
        })
    }

    /// The names that the text uses as `:name`.
    pub(crate) fn variables(&self) -> impl Iterator<Item = &str> {
        self.tokens.iter().zip(self.tokens.iter().skip(1)).filter_map(|pair| match (&pair.0.token, &pair.1.token) {
            (Token::Colon, Token::Word(word)) => Some(word.value.as_str()),
            _ => None,
        })
    }
}

impl<'a> Source<'a> {
    fn new(text: &'a str, tokens: &[TokenWithSpan]) -> Self {
        let (mut chars, mut at) = (text.chars(), Location::new(1, 1));
        let mut offset_of = |wanted: Location| {
            while at < wanted {
                match chars.next() {
                    Some('\n') => at = Location::new(at.line + 1, 1),
                    Some(_) => at.column += 1,
                    None => break,
                }
            }
            text.len() - chars.as_str().len()
        };
        let (mut marks, mut literals) = (Vec::<Mark>::with_capacity(tokens.len()), 0);
        let mut previous = &Token::EOF;
        for token in tokens {
            let bytes = offset_of(token.span.start)..offset_of(token.span.end);
            let written = text.get(bytes.clone()).unwrap_or_default();
            let role = match &token.token {
                Token::LParen | Token::LBracket => Role::Open,
                Token::RParen | Token::RBracket => Role::Close,
                Token::Comma => Role::Comma,
                Token::Number(number, false) if number == written => Role::Literal(literals),
                Token::SingleQuotedString(_) if written.starts_with('\'') && written.ends_with('\'') => {
                    Role::Literal(literals)
                }
                Token::Word(_) if *previous == Token::Period => Role::Other,
                Token::Word(word) => keyword_role(word.keyword, previous),
                _ => Role::Other,
            };
            literals += usize::from(matches!(role, Role::Literal(_)));
            marks.push(Mark { start: token.span.start, bytes, role });
            previous = &token.token;
        }
        Self { text, marks }
    }

    pub(crate) fn tokens(&self) -> usize {
        self.marks.len()
    }

    /// The token that starts at `start`, as it was written.
    pub(crate) fn written(&self, start: Location) -> &'a str {
        self.after(start).first().and_then(|mark| self.text.get(mark.bytes.clone())).unwrap_or_default()
    }

    /// The number of the literal that starts at `start`, unless the parser has joined the next one to it.
    pub(crate) fn literal(&self, start: Location) -> Option<usize> {
        let (mark, rest) = self.after(start).split_first()?;
        let joined = rest.first().is_some_and(|next| self.written(next.start).starts_with(['\'', '"']));
        match mark.role {
            Role::Literal(index) if !joined => Some(index),
            _ => None,
        }
    }

    /// The text of each item in the list after the keyword at `start`. sqlparser's own spans leave out parentheses.
    pub(crate) fn list_items(&self, start: Location, keeps_comments: bool) -> Vec<&'a str> {
        let (mut items, mut item, mut depth) = (Vec::new(), None::<Range<usize>>, 0usize);
        for mark in self.after(start).iter().skip(1).skip_while(|mark| mark.role == Role::Modifier) {
            if let (Some(item), true) = (&mut item, keeps_comments) {
                item.end = mark.bytes.start;
            }
            match (mark.role, depth) {
                (Role::Close | Role::Clause, 0) => break,
                (Role::Comma, 0) => {
                    items.push(item.take());
                    continue;
                }
                (Role::Open, _) => depth += 1,
                (Role::Close, _) => depth -= 1,
                _ => {}
            }
            item = Some(item.map_or(mark.bytes.start, |item| item.start)..mark.bytes.end);
        }
        items.push(item);
        items
            .into_iter()
            .map(|item| item.and_then(|item| self.text.get(item)).unwrap_or_default().trim_ascii_end())
            .collect()
    }

    /// Where the last token spelled `word` starts.
    pub(crate) fn last(&self, word: &str) -> Option<Location> {
        self.marks.iter().rev().map(|mark| mark.start).find(|start| self.written(*start).eq_ignore_ascii_case(word))
    }

    fn after(&self, start: Location) -> &[Mark] {
        let position = self.marks.binary_search_by_key(&start, |mark| mark.start);
        position.ok().and_then(|position| self.marks.get(position..)).unwrap_or_default()
    }
}

fn keyword_role(keyword: Keyword, previous: &Token) -> Role {
    use Keyword::*;
    match keyword {
        FROM if matches!(previous, Token::Word(word) if word.keyword == DISTINCT) => Role::Other,
        GROUP if rewrite::is_word(previous, "WITHIN") => Role::Other,
        FROM | WHERE | GROUP | HAVING | WINDOW | ORDER | LIMIT | UNION | INTERSECT | EXCEPT => Role::Clause,
        ALL | DISTINCT | DISTINCTROW | HIGH_PRIORITY | STRAIGHT_JOIN | SQL_SMALL_RESULT | SQL_BIG_RESULT
        | SQL_BUFFER_RESULT | SQL_NO_CACHE | SQL_CALC_FOUND_ROWS => Role::Modifier,
        _ => Role::Other,
    }
}

fn is_query_keyword(keyword: Keyword) -> bool {
    matches!(keyword, Keyword::SELECT | Keyword::WITH | Keyword::VALUES | Keyword::TABLE)
}

fn is_executable_comment(token: &Token) -> bool {
    matches!(token, Token::Whitespace(Whitespace::MultiLineComment(text)) if text.starts_with('!') || text.starts_with("M!"))
}

fn syntax_error(message: &str) -> Refusal {
    let (cause, position) = message.rsplit_once(" at Line: ").unwrap_or((message, ""));
    let position = match position.split_once(", Column: ") {
        Some((line, column)) => format!(" at line {}, column {}", excerpt(line), excerpt(column)),
        None => String::new(),
    };
    let cause = excerpt(cause)
        .replace("Expected:", "expected")
        .replace("found: EOF", "found the end")
        .replace("found:", "found");
    Refusal::invalid(format!("Syntax error{position}: {cause}."))
}

pub(crate) fn too_deep() -> Refusal {
    Refusal::too_large(format!("The SQL is nested too deeply; the limit is {MAX_NESTING} levels."))
}
