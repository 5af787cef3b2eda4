//! Respells the ways of nesting joins that sqlparser lacks on the engines that join from left to right.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::rewrite::is_word;
use super::{MAX_NESTING, too_deep};
use crate::refusal::{Refusal, Result};

/// What has been seen inside one pair of parentheses.
#[derive(Default)]
struct Group {
    has_select: bool,
    /// Whether it stands for a table and is no query.
    holds_tables: bool,
    has_comma: bool,
    /// Where in the output the right side starts, for each join that has no condition yet.
    open_joins: Vec<usize>,
    /// Whether the last join has its condition, so that another belongs to an earlier one.
    is_joined: bool,
}

/// `(a, b)` becomes `(a CROSS JOIN b)`, and `a JOIN b JOIN c ON x ON y` becomes `a JOIN (b JOIN c ON x) ON y`.
pub(super) fn nest(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let (mut groups, mut nested) = (vec![Group::default()], 0);
    let mut rest = tokens.into_iter().peekable();
    while let Some(written) = rest.next() {
        let at = |token| TokenWithSpan::new(token, written.span);
        let before = |distance: usize, word| out.iter().nth_back(distance).is_some_and(|it| is_word(&it.token, word));
        let is_name = out.last().is_some_and(|previous| previous.token == Token::Period);
        let is_any = |words: &[&str]| !is_name && words.iter().any(|word| is_word(&written.token, word));
        let is_upsert =
            rest.peek().is_some_and(|next| ["DUPLICATE", "CONFLICT"].iter().any(|it| is_word(&next.token, it)));
        match (&written.token, groups.last_mut()) {
            (Token::LParen, Some(group)) => {
                let holds_tables = before(0, "JOIN") && !before(1, "FOR")
                    || before(0, "FROM") && group.has_select && !before(1, "DISTINCT");
                groups.push(Group { holds_tables, ..Group::default() });
            }
            (Token::RParen, _) => drop(groups.pop()),
            (Token::Comma, Some(group)) if group.holds_tables => {
                group.has_comma = true;
                group.open_joins.clear();
                out.extend(["CROSS", "JOIN"].map(|word| at(Token::make_keyword(word))));
                continue;
            }
            (Token::Comma, Some(group)) => group.open_joins.clear(),
            (_, Some(group)) if is_any(&["SELECT", "WITH", "VALUES", "TABLE", "ORDER", "LIMIT"]) => {
                *group = Group { has_select: group.has_select || is_any(&["SELECT"]), ..Group::default() };
            }
            (_, Some(group)) if is_any(&["JOIN", "STRAIGHT_JOIN"]) && !before(0, "FOR") => {
                // MySQL's comma binds less tightly than the join that stands in for it.
                if group.has_comma {
                    return Err(Refusal::unsupported("A join after a comma inside parentheses"));
                }
                group.is_joined = (0..3).any(|distance| before(distance, "NATURAL"));
                group.open_joins.extend((!group.is_joined).then_some(out.len() + 1));
            }
            (_, Some(group)) if is_any(&["ON", "USING"]) && !is_upsert => {
                if let (Some(start), true) = (group.open_joins.pop(), group.is_joined) {
                    nested += 1;
                    if nested > MAX_NESTING {
                        return Err(too_deep());
                    }
                    out.insert(start, at(Token::LParen));
                    out.push(at(Token::RParen));
                }
                group.is_joined = true;
            }
            _ => {}
        }
        out.push(written);
    }
    Ok(out)
}
