//! A search pattern. It is matched here, against the role's catalog, and never reaches a database.

use regex::{Regex, RegexBuilder};

use crate::receipt::Failure;

const MAX_CHARACTERS: usize = 256;

pub(super) struct Pattern {
    /// `None` matches everything.
    regex: Option<Regex>,
    qualified: bool,
    buffer: String,
}

impl Pattern {
    /// As `LIKE` in any case, with `*` for `%` too. With neither, it matches any name that holds it.
    pub(super) fn new(pattern: Option<&str>) -> Result<Self, Failure> {
        let pattern = pattern.unwrap_or_default().trim();
        let too_long = || Failure::invalid(format!("A pattern may have at most {MAX_CHARACTERS} characters."));
        if pattern.chars().count() > MAX_CHARACTERS {
            return Err(too_long());
        }
        let mut expression = String::new();
        let mut anchored = false;
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                '%' | '*' => {
                    anchored = true;
                    expression += ".*";
                }
                '_' => expression += ".",
                '\\' => expression += &regex::escape(&characters.next().unwrap_or('\\').to_string()),
                other => expression += &regex::escape(&other.to_string()),
            }
        }
        let expression = if anchored { format!("^{expression}$") } else { expression };
        let regex = (!pattern.chars().all(|character| matches!(character, '%' | '*')))
            .then(|| RegexBuilder::new(&expression).case_insensitive(true).dot_matches_new_line(true).build())
            .transpose()
            .map_err(|_| too_long())?;
        Ok(Self { regex, qualified: pattern.contains('.'), buffer: String::new() })
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.regex.as_ref().is_none_or(|regex| regex.is_match(name))
    }

    /// A pattern with a dot is matched against `parent.name`.
    pub(super) fn matches_within(&mut self, parent: &str, name: &str) -> bool {
        if !self.qualified {
            return self.matches(name);
        }
        self.buffer.clear();
        self.buffer.extend([parent, ".", name]);
        self.matches(name) || self.matches(&self.buffer)
    }
}
