//! The `[schema.]name` of a rule.

use crate::schema::{Relation, Schema};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamePattern {
    pub schema: Option<String>,
    pub name: String,
    /// Whether a `*` stands outside quotes.
    pub is_pattern: bool,
}

impl NamePattern {
    pub fn parse(text: &str) -> Option<Self> {
        let (mut parts, mut is_pattern, mut quote) = (vec![String::new()], false, None);
        let mut chars = text.trim().chars().peekable();
        while let Some(c) = chars.next() {
            match (c, quote) {
                ('"' | '`', None) => quote = Some(c),
                (_, Some(open)) if c == open && chars.next_if_eq(&open).is_none() => quote = None,
                ('.', None) => parts.push(String::new()),
                _ => {
                    is_pattern |= c == '*' && quote.is_none();
                    parts.last_mut()?.push(c);
                }
            }
        }
        let valid = quote.is_none() && parts.len() <= 2 && parts.iter().all(|part| !part.is_empty());
        let name = parts.pop().filter(|_| valid)?;
        Some(Self { schema: parts.pop(), name, is_pattern })
    }

    /// Without a schema, a pattern covers those on the search path.
    pub fn matches(&self, relation: &Relation, schema: &Schema) -> bool {
        let in_schema = match &self.schema {
            Some(pattern) => glob(pattern, &relation.schema),
            None => schema.search_path.contains(&relation.schema),
        };
        in_schema && glob(&self.name, &relation.name)
    }

    /// Greater for a pattern that spells out more of the table's name, and then more of its schema's.
    pub(crate) fn specificity(&self) -> (usize, usize) {
        let spelled = |part: &str| part.chars().filter(|c| *c != '*').count();
        (spelled(&self.name), self.schema.as_deref().map_or(1, |schema| 2 * spelled(schema)))
    }
}

fn glob(pattern: &str, name: &str) -> bool {
    if pattern == "*" {
        return true;
    }
    let (pattern, name) = (pattern.to_lowercase(), name.to_lowercase());
    let mut parts = pattern.split('*');
    let Some(rest) = parts.next().and_then(|first| name.strip_prefix(first)) else { return false };
    let Some(last) = parts.next_back() else { return rest.is_empty() };
    parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)).is_some_and(|rest| rest.ends_with(last))
}
