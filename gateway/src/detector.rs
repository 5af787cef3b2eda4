//! The detector: a backstop that replaces personal data and credentials in text that leaves the gateway.
//!
//! Clean text costs one pass of one automaton, and no allocation. Only text that holds a candidate is looked at rule by
//! rule, with each rule's checksum and surroundings.

mod checksum;
mod json;
mod labels;
mod rules;

use std::ops::{BitOrAssign, Range};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Credential,
    Email,
    Iban,
    Card,
    NationalId,
    Phone,
}

impl Class {
    const ALL: [Self; 6] = [Self::Credential, Self::Email, Self::Iban, Self::Card, Self::NationalId, Self::Phone];

    pub fn name(self) -> &'static str {
        match self {
            Self::Credential => "credential",
            Self::Email => "email",
            Self::Iban => "iban",
            Self::Card => "card",
            Self::NationalId => "national_id",
            Self::Phone => "phone",
        }
    }

    fn placeholder(self) -> [&'static str; 3] {
        ["[redacted:", self.name(), "]"]
    }
}

/// A set of classes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Classes(u8);

impl Classes {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Class> {
        Class::ALL.into_iter().filter(move |class| self.0 & Self::from(*class).0 != 0)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.iter().map(Class::name)
    }
}

impl From<Class> for Classes {
    fn from(class: Class) -> Self {
        Self(1 << class as u8)
    }
}

impl BitOrAssign for Classes {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// A value in which something was replaced.
#[derive(Debug, Default, PartialEq)]
pub struct Redacted {
    pub text: String,
    pub classes: Classes,
}

/// Scans text, and returns nothing if it is clean. Text that is a JSON object or array stays valid JSON.
pub fn scan(text: &str) -> Option<Redacted> {
    scan_nested(text, 0)
}

/// Scans a value of a JSON type, which stays valid JSON.
pub fn scan_json(json: &str) -> Option<Redacted> {
    suspect(json).then(|| json::scan(json, 0)).flatten()
}

/// An escape can hide a candidate from a scan of the raw text.
fn suspect(json: &str) -> bool {
    json.contains('\\') || rules::has_candidate(json)
}

fn scan_nested(text: &str, depth: u8) -> Option<Redacted> {
    if depth < json::DEEPEST && text.trim_ascii_start().starts_with(['{', '[', '"']) {
        if !suspect(text) {
            return None;
        }
        if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() {
            return json::scan(text, depth);
        }
    } else if !rules::has_candidate(text) {
        return None;
    }

    let mut found = Vec::new();
    rules::find(text, &mut found);
    labels::find(text, &mut found);
    found.sort_by_key(|(range, class)| (range.start, std::cmp::Reverse(range.end), *class));
    let mut edit = Edit::new(text);
    for (range, class) in found {
        edit.replace(range, class.placeholder(), class.into());
    }
    edit.finish()
}

type Found = Vec<(Range<usize>, Class)>;

/// A copy of a text with parts replaced, from left to right. It allocates at the first replacement.
struct Edit<'a> {
    source: &'a str,
    copied: usize,
    result: Redacted,
}

impl<'a> Edit<'a> {
    fn new(source: &'a str) -> Self {
        Self { source, copied: 0, result: Redacted::default() }
    }

    /// A range that overlaps the one before extends it.
    fn replace<'b>(&mut self, range: Range<usize>, with: impl IntoIterator<Item = &'b str>, classes: Classes) {
        if let Some(kept) = self.source.get(self.copied..range.start) {
            self.result.text.push_str(kept);
            self.result.text.extend(with);
            self.result.classes |= classes;
        }
        self.copied = self.copied.max(range.end);
    }

    fn finish(mut self) -> Option<Redacted> {
        (!self.result.classes.is_empty()).then(|| {
            self.result.text.push_str(self.source.get(self.copied..).unwrap_or_default());
            self.result
        })
    }
}

#[cfg(test)]
mod tests;
