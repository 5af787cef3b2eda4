//! A table's row filter as the conditions that must all hold. More conditions mean fewer rows; nothing else is assumed.

use std::collections::BTreeMap;

use rowveil_sql::{NamePattern, Table};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use crate::author::project::RoleView;
use crate::author::text;

/// Longer than any chain that the gateway serves.
const DEEPEST: usize = 20;

/// Each condition's wording, by a form that ignores layout.
pub type Conditions = BTreeMap<Vec<String>, String>;

/// Those of its parents too. `None` if a parent is not visible, which withdraws the table.
pub fn conditions(view: &RoleView<'_>, table: &Table) -> Option<Conditions> {
    let (mut conditions, mut path, mut table) = (Conditions::new(), Vec::new(), table);
    for _ in 0..DEEPEST {
        let rule = view.rule(table.rule())?;
        let mut add = |form: Vec<String>, wording: String| {
            let wording = if path.is_empty() { wording } else { format!("{wording} (in {})", table.name()) };
            conditions.insert([path.clone(), form].concat(), wording);
        };
        rule.rows.iter().flat_map(|rows| conjuncts(rows)).for_each(|(form, wording)| add(form, wording));
        let Some(through) = &rule.through else { return Some(conditions) };
        let name = NamePattern::parse(&through.table)?;
        let beside = view.catalog.table(Some(name.schema.as_deref().unwrap_or(table.schema())), &name.name);
        let parent = beside.or_else(|| view.catalog.table(name.schema.as_deref(), &name.name))?;
        let step = format!("{:?}", (&through.column, parent.schema(), parent.name()));
        add(vec![step.clone()], text::through(through));
        path.push(step);
        table = parent;
    }
    None
}

fn conjuncts(condition: &str) -> Vec<(Vec<String>, String)> {
    let whole = || vec![(vec![condition.trim().to_owned()], condition.trim().to_owned())];
    let Ok(tokens) = Tokenizer::new(&GenericDialect, condition).with_unescape(false).tokenize() else { return whole() };
    // Engines disagree on where such text ends.
    let is_comment = |token: &Token| matches!(token, Token::Whitespace(_)) && !is_space(token);
    if condition.contains(['\\', '#', '$', '[']) || tokens.iter().any(is_comment) {
        return whole();
    }
    let (mut found, mut waiting) = (Vec::new(), vec![tokens.as_slice()]);
    while let Some(tokens) = waiting.pop() {
        let tokens = trim(tokens);
        let outside = outside_parentheses(tokens);
        let is = |at: &usize, keywords: &[Keyword]| matches!(tokens.get(*at), Some(Token::Word(word)) if keywords.contains(&word.keyword));
        // With one of these beside it, an AND may not be the outermost operator. MySQL reads `||` as OR.
        let is_tangled = outside.iter().any(|at| {
            is(at, &[Keyword::OR, Keyword::XOR, Keyword::BETWEEN, Keyword::CASE, Keyword::SELECT, Keyword::WITH])
                || tokens.get(*at) == Some(&Token::StringConcat)
        });
        match (tokens, outside.iter().find(|at| is(at, &[Keyword::AND]))) {
            ([Token::LParen, inner @ .., Token::RParen], _) if outside.len() == 1 => waiting.push(inner),
            (_, Some(at)) if !is_tangled => waiting.extend(tokens.get(..*at).into_iter().chain(tokens.get(at + 1..))),
            _ => found.push((
                tokens.iter().filter(|token| !is_space(token)).map(form).collect(),
                tokens
                    .iter()
                    .map(Token::to_string)
                    .collect::<String>()
                    .split_whitespace()
                    .collect::<Vec<_>>()
                    .join(" "),
            )),
        }
    }
    found
}

/// The positions of the tokens that no parentheses enclose, less the closing ones.
fn outside_parentheses(tokens: &[Token]) -> Vec<usize> {
    let mut depth = 0;
    let is_outside = |(_, token): &(usize, &Token)| {
        let before = depth;
        depth += i32::from(**token == Token::LParen) - i32::from(**token == Token::RParen);
        before == 0
    };
    tokens.iter().enumerate().filter(is_outside).map(|(at, _)| at).collect()
}

fn trim(tokens: &[Token]) -> &[Token] {
    let (start, end) = (tokens.iter().position(|it| !is_space(it)), tokens.iter().rposition(|it| !is_space(it)));
    start.zip(end).and_then(|(start, end)| tokens.get(start..=end)).unwrap_or_default()
}

fn is_space(token: &Token) -> bool {
    matches!(token, Token::Whitespace(Whitespace::Space | Whitespace::Tab | Whitespace::Newline))
}

/// Only words that cannot be an attribute's or a table's name lose their case.
fn form(token: &Token) -> String {
    use Keyword::*;
    match token {
        Token::Word(word)
            if [AND, OR, NOT, IN, IS, NULL, TRUE, FALSE, SELECT, FROM, WHERE, EXISTS].contains(&word.keyword) =>
        {
            word.value.to_uppercase()
        }
        token => format!("{token:?}"),
    }
}
