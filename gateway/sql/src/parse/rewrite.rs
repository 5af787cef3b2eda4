//! Respells syntax that sqlparser lacks as tokens that it can parse.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer};

use super::{Grammar, SYMMETRIC, Source, Syntax};
use crate::refusal::{Refusal, Result};

/// A window frame's exclusion arrives as a last `ORDER BY` key, a placeholder with one of these texts.
pub(crate) const FRAME_EXCLUSIONS: [&str; 4] =
    ["EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES", "EXCLUDE NO OTHERS"];

/// The star of `(row).*` arrives as a field with this name and no quotes.
pub(crate) const ALL_FIELDS: &str = "*";

/// What has been seen inside one pair of parentheses.
#[derive(Default)]
struct Group {
    has_order: bool,
    /// Where in the output the last `ROWS`, `RANGE` or `GROUPS` stands.
    frame: Option<usize>,
}

pub(super) fn rewrite(
    syntax: &'static Syntax,
    tokens: Vec<TokenWithSpan>,
    source: &Source<'_>,
) -> Result<Vec<TokenWithSpan>> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut groups = vec![Group::default()];
    let mut rest = tokens.into_iter();
    while let Some(token) = rest.as_slice().first() {
        let span = token.span;
        let previous = out.last().map_or(&Token::EOF, |token| &token.token);
        let is_name = *previous == Token::Period || is_word(previous, "AS");
        let is_type = *previous == Token::DoubleColon || is_word(previous, "AS");
        let is_quoted_name_next = |span: Span| source.written(span.end).starts_with('"');
        let mut replacement = None;
        match (&token.token, groups.last_mut()) {
            (Token::LParen, _) => groups.push(Group::default()),
            (Token::RParen, _) => drop(groups.pop()),
            (Token::Ampersand, _) if is_word(previous, "U") && is_quoted_name_next(span) => {
                return Err(Refusal::unsupported("A Unicode-escaped name (U&\"…\")"));
            }
            (Token::Mul, _) if *previous == Token::Period && out.iter().nth_back(1).is_some_and(is_closing) => {
                replacement = Some((ALL_FIELDS, vec![Token::Placeholder(ALL_FIELDS.to_owned())]));
            }
            // sqlparser takes text that begins a frame's bound for a whole interval.
            (Token::SingleQuotedString(_), Some(Group { frame: Some(_), .. }))
                if is_bound(previous, rest.as_slice()) =>
            {
                let text = rest.next();
                let [open, close] = [Token::LParen, Token::RParen].map(|token| TokenWithSpan::new(token, span));
                out.extend([open].into_iter().chain(text).chain([close]));
                continue;
            }
            (Token::CustomBinaryOperator(operator), _) if ends_in_sign(operator) => {
                let head = operator.trim_end_matches(['+', '-']);
                let signs = operator.trim_start_matches(head).chars();
                let spaced: String = head.chars().chain(signs.flat_map(|sign| [' ', sign])).collect();
                replacement = Some(("", tokens_of(syntax, &spaced)));
            }
            (Token::Word(word), Some(group)) if word.quote_style.is_none() && !is_name => {
                match word.keyword {
                    Keyword::ORDER => group.has_order = true,
                    Keyword::ROWS | Keyword::RANGE | Keyword::GROUPS => group.frame = Some(out.len()),
                    _ => {}
                }
                let exclusion = FRAME_EXCLUSIONS.iter().find(|words| starts_with(rest.as_slice(), words));
                if let Some((words, frame)) = exclusion.and_then(|words| Some((words, group.frame.take()?))) {
                    let lead = if group.has_order { vec![Token::Comma] } else { keywords("ORDER BY") };
                    let key = lead.into_iter().chain([Token::Placeholder((*words).to_owned())]);
                    out.splice(frame..frame, key.map(|token| TokenWithSpan::new(token, span)));
                    replacement = Some((*words, Vec::new()));
                } else {
                    replacement = respell(syntax, previous, rest.as_slice());
                }
            }
            _ => {}
        }
        match replacement {
            Some((words, tokens)) => {
                rest.nth(words.matches(' ').count());
                out.extend(tokens.into_iter().map(|token| TokenWithSpan::new(token, span)));
            }
            None => {
                let next = rest.next();
                out.extend(next.map(|token| without_foreign_keyword(syntax, token, is_type, rest.as_slice().first())));
            }
        }
    }
    Ok(out)
}

/// The words at the start of `ahead` that must be respelled, and how.
fn respell(syntax: &'static Syntax, previous: &Token, ahead: &[TokenWithSpan]) -> Option<(&'static str, Vec<Token>)> {
    let custom = |name: &str| vec![Token::CustomBinaryOperator(name.to_owned())];
    let after = |words: &str| ahead.get(words.split(' ').count()).map_or(&Token::EOF, |next| &next.token);
    if let Some(words) = syntax.word_operators.iter().find(|words| starts_with(ahead, words)) {
        // SQLite takes these words as names too, and `Match` is a common one.
        let is_name = match after(words) {
            Token::SingleQuotedString(_) => false,
            Token::Period | Token::Comma | Token::RParen | Token::EOF => true,
            _ => *words == "MATCH",
        };
        return (!is_name).then(|| (*words, custom(words)));
    }
    if let Some((words, spelling)) = syntax.spellings.iter().find(|(words, _)| starts_with(ahead, words)) {
        let has_parentheses = spelling.ends_with("()") && *after(words) == Token::LParen;
        return (!has_parentheses).then(|| (*words, tokens_of(syntax, spelling)));
    }
    // Where IS takes any operand, NULL may be only the start of it.
    for (words, spelling) in [("IS NULL", "IS (NULL)"), ("IS NOT NULL", "IS NOT (NULL)")] {
        use Token::*;
        if syntax.base.supports_is_operator()
            && starts_with(ahead, words)
            && matches!(
                after(words),
                Plus | Minus | Mul | Div | Mod | StringConcat | Ampersand | Pipe | Lt | LtEq | Gt | GtEq
            )
        {
            return Some((words, tokens_of(syntax, spelling)));
        }
    }
    if let Some(Token::Word(word)) = ahead.first().map(|first| &first.token)
        && let Some(bits) = word.value.strip_prefix("0b")
        && !bits.is_empty()
        && bits.bytes().all(|bit| matches!(bit, b'0' | b'1'))
    {
        return Some(("", vec![Token::SingleQuotedByteStringLiteral(bits.to_owned())]));
    }
    if syntax.has_postfix_isnull && starts_with(ahead, "ISNULL") {
        return Some(("ISNULL", keywords("IS NULL")));
    }
    if is_word(previous, "BETWEEN") && starts_with(ahead, "SYMMETRIC") {
        return Some(("SYMMETRIC", custom(SYMMETRIC)));
    }
    let likes = [
        ("LIKE", Token::DoubleTilde),
        ("ILIKE", Token::DoubleTildeAsterisk),
        ("NOT LIKE", Token::ExclamationMarkDoubleTilde),
        ("NOT ILIKE", Token::ExclamationMarkDoubleTildeAsterisk),
    ];
    let (words, operator) = likes.into_iter().find(|(words, _)| starts_with(ahead, words))?;
    ["ANY", "SOME", "ALL"].iter().any(|word| is_word(after(words), word)).then(|| (words, vec![operator]))
}

/// sqlparser reserves these words for other engines, and ours take them as names.
fn without_foreign_keyword(
    syntax: &Syntax,
    mut token: TokenWithSpan,
    is_type: bool,
    next: Option<&TokenWithSpan>,
) -> TokenWithSpan {
    use Keyword::*;
    #[rustfmt::skip]
    const FOREIGN: &[Keyword] = &[
        ANTI, APPLY, ASOF, CLUSTER, CONNECT, DISTRIBUTE, DIV, EXCLUDE, FORMAT, GLOB, GLOBAL, MINUS, OPEN, OUTPUT, PIVOT, PREWHERE, PRIOR,
        SAMPLE, SEMI, SETTINGS, SORT, START, STRUCT, UNPIVOT, VIEW,
    ];
    let next = next.map_or(&Token::EOF, |next| &next.token);
    if let Token::Word(word) = &mut token.token {
        let is_name = match word.keyword {
            // `SELECT TOP 5` stays, to be refused with a hint.
            TOP => !matches!(next, Token::Number(..)),
            MEMBER => !is_word(next, "OF"),
            MATCH | OPERATOR | TRIM => *next != Token::LParen,
            INTERVAL if !is_type && !syntax.base.require_interval_qualifier() => {
                use Token::*;
                matches!(next, Word(_) | Period | Comma | RParen | EOF | Eq | Neq | Lt | LtEq | Gt | GtEq | Mul | Div)
            }
            keyword => FOREIGN.contains(&keyword),
        };
        word.keyword = if is_name { NoKeyword } else { word.keyword };
    }
    token
}

/// sqlparser reads `\a` and `\f` as C does, where MySQL reads just the letters.
pub(super) fn drop_foreign_escapes(syntax: &'static Syntax, token: &mut TokenWithSpan, source: &Source<'_>) {
    use Token::{DoubleQuotedString, NationalStringLiteral, SingleQuotedString};
    if let SingleQuotedString(text) | DoubleQuotedString(text) | NationalStringLiteral(text) = &token.token
        && text.contains(['\u{7}', '\u{c}'])
    {
        let parts = source.written(token.span.start).split(r"\\");
        let parts: Vec<_> = parts.map(|part| part.replace(r"\a", "a").replace(r"\f", "f")).collect();
        if let [only] = tokens_of(syntax, &parts.join(r"\\")).as_slice() {
            token.token = only.clone();
        }
    }
}

/// PostgreSQL reads `>-1` as `> -1`: only an operator with an unusual character in it can end in a sign.
fn ends_in_sign(operator: &str) -> bool {
    operator.ends_with(['+', '-'])
        && operator.chars().all(|c| "+-*/<>=".contains(c))
        && !operator.contains("--")
        && !operator.contains("/*")
}

fn is_bound(previous: &Token, ahead: &[TokenWithSpan]) -> bool {
    let next = ahead.get(1).map_or(&Token::EOF, |next| &next.token);
    ["ROWS", "RANGE", "GROUPS", "BETWEEN", "AND"].iter().any(|word| is_word(previous, word))
        && (*next == Token::DoubleColon || is_word(next, "PRECEDING") || is_word(next, "FOLLOWING"))
}

fn is_closing(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::RParen | Token::RBracket)
}

fn tokens_of(syntax: &'static Syntax, text: &str) -> Vec<Token> {
    let mut tokens = Tokenizer::new(&Grammar::new(syntax, 0), text).tokenize().unwrap_or_default();
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    tokens
}

fn keywords(words: &str) -> Vec<Token> {
    words.split(' ').map(Token::make_keyword).collect()
}

fn starts_with(tokens: &[TokenWithSpan], words: &str) -> bool {
    let mut tokens = tokens.iter();
    words.as_bytes().split(|byte| *byte == b' ').all(|word| {
        matches!(tokens.next().map(|token| &token.token), Some(Token::Word(found))
            if found.quote_style.is_none() && found.value.as_bytes().eq_ignore_ascii_case(word))
    })
}

pub(super) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}
