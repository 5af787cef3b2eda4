//! Respells syntax that sqlparser lacks as tokens that it can parse.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::{SYMMETRIC, Source, Syntax};
use crate::refusal::{Refusal, Result};

/// A window frame's exclusion arrives as a last `ORDER BY` key, a placeholder with one of these texts.
pub(crate) const FRAME_EXCLUSIONS: [&str; 4] =
    ["EXCLUDE CURRENT ROW", "EXCLUDE GROUP", "EXCLUDE TIES", "EXCLUDE NO OTHERS"];

/// What has been seen inside one pair of parentheses.
#[derive(Default)]
struct Group {
    has_order: bool,
    /// Where in the output the last `ROWS`, `RANGE` or `GROUPS` stands.
    frame: Option<usize>,
}

pub(super) fn rewrite(syntax: &Syntax, tokens: Vec<TokenWithSpan>, source: &Source<'_>) -> Result<Vec<TokenWithSpan>> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut groups = vec![Group::default()];
    let mut rest = tokens.into_iter();
    while let Some(token) = rest.as_slice().first() {
        let span = token.span;
        let previous = out.last().map_or(&Token::EOF, |token| &token.token);
        let is_name = *previous == Token::Period || is_word(previous, "AS");
        let is_quoted_name_next = |span: Span| source.written(span.end).starts_with('"');
        let mut replacement = None;
        match (&token.token, groups.last_mut()) {
            (Token::LParen, _) => groups.push(Group::default()),
            (Token::RParen, _) => drop(groups.pop()),
            (Token::Ampersand, _) if is_word(previous, "U") && is_quoted_name_next(span) => {
                return Err(Refusal::unsupported("A Unicode-escaped name (U&\"…\")"));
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
                out.extend(next.map(|token| without_foreign_keyword(token, rest.as_slice().first())));
            }
        }
    }
    Ok(out)
}

/// The words at the start of `ahead` that must be respelled, and how.
fn respell(syntax: &Syntax, previous: &Token, ahead: &[TokenWithSpan]) -> Option<(&'static str, Vec<Token>)> {
    let custom = |name: &str| vec![Token::CustomBinaryOperator(name.to_owned())];
    if let Some(words) = syntax.word_operators.iter().find(|words| starts_with(ahead, words)) {
        return Some((words, custom(words)));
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
    let quantifier = ahead.get(words.split(' ').count())?;
    ["ANY", "SOME", "ALL"].iter().any(|word| is_word(&quantifier.token, word)).then(|| (words, vec![operator]))
}

/// sqlparser reserves these words for other engines, and ours take them as names.
fn without_foreign_keyword(mut token: TokenWithSpan, next: Option<&TokenWithSpan>) -> TokenWithSpan {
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
            MATCH | OPERATOR => *next != Token::LParen,
            keyword => FOREIGN.contains(&keyword),
        };
        word.keyword = if is_name { NoKeyword } else { word.keyword };
    }
    token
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

fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}
