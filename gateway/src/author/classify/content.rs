//! What a column's sampled values look like. Only counts are kept, so no value can reach a draft.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::RegexSet;

use super::words::{Topic, Words, fold};
use crate::detector::{self, Class};

static GIVEN_NAMES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("given-names.txt").split_whitespace().collect());

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Email,
    Phone,
    /// A national id, a card or an IBAN.
    Official,
    Credential,
    /// Holds something that the detector finds, among other text.
    Mention,
    /// Begins or ends with a common given name.
    PersonName,
    /// Two to four capitalized words.
    ProperName,
    Street,
    IpAddress,
    /// Long, with no spaces, and random to the eye.
    Random,
    Uuid,
    LongNumber,
    Date,
    /// A date long enough ago to be an adult's birth.
    OldDate,
    Sentence,
    Json,
    /// JSON with a key such as `address`.
    PersonalJson,
}

const PATTERNS: [(Shape, &str); 11] = [
    (Shape::Email, r"^[^@\s]+@[^@\s]+\.[^@\s]+$"),
    (Shape::Credential, r"^(\$(2[abxy]?|argon2\w*|scrypt|pbkdf2[\w-]*|[156y])\$|pbkdf2[_:]|\{S?SHA\d*\}|SCRAM-)"),
    (Shape::ProperName, r"^\p{Lu}[\p{L}'.-]*,?( \p{Lu}[\p{L}'.-]*){1,3}$"),
    (
        Shape::Street,
        r"(?ix) ^\d+\w?,?\ .*\b(st|street|ave|avenue|rd|road|blvd|boulevard|lane|ln|drive|dr|way|court|ct|place|parkway)\b
        | ^(\d+,?\ )?(rue|calle|rua|via|avenida|ul\.)\ .+ | (stra(ss|ß)e|str\.|weg|gasse|straat|gatan)\ \d+ | \bp\.?o\.?\ box\ \d",
    ),
    (Shape::Random, r"^[A-Za-z0-9+/_=-]{32,}$"),
    (Shape::Uuid, r"^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$"),
    (Shape::LongNumber, r"^\+?[0-9]{9,}$"),
    (Shape::Date, r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9]|$)"),
    (Shape::OldDate, r"^19[0-9]{2}-[0-9]{2}-[0-9]{2}"),
    (Shape::Sentence, r"^(\S+\s+){7}\S"),
    (Shape::Json, r#"^(\{\s*"[^"]*"\s*:|\[\s*\{)"#),
];

static SHAPES: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(PATTERNS.map(|(_, pattern)| pattern)).unwrap_or_default());

#[derive(Clone, Debug, Default)]
pub struct Content {
    /// Those that are neither NULL nor blank.
    values: usize,
    distinct: usize,
    /// Counted over distinct values, so that a filler such as `n/a` drowns nothing.
    shapes: std::collections::HashMap<Shape, usize>,
}

impl Content {
    pub fn of<'a>(values: impl Iterator<Item = &'a str>) -> Self {
        let (mut content, mut seen) = (Self::default(), HashSet::new());
        for value in values.map(str::trim).filter(|value| !value.is_empty()) {
            content.values += 1;
            if seen.insert(value) {
                shapes(value).into_iter().for_each(|shape| *content.shapes.entry(shape).or_default() += 1);
            }
        }
        Self { distinct: seen.len(), ..content }
    }

    pub fn is_empty(&self) -> bool {
        self.values == 0
    }

    /// Whether at least `percent` of the distinct values, and at least one, have this shape.
    pub fn has(&self, shape: Shape, percent: usize) -> bool {
        self.shapes.get(&shape).is_some_and(|count| count * 100 >= self.distinct * percent)
    }

    /// Whether a few values repeat, as those of a status do.
    pub fn is_category(&self) -> bool {
        !self.is_empty() && self.distinct <= 25 && self.distinct * 3 <= self.values
    }
}

fn shapes(value: &str) -> HashSet<Shape> {
    let matched = SHAPES.matches(value);
    let mut shapes: HashSet<_> = matched.iter().filter_map(|index| Some(PATTERNS.get(index)?.0)).collect();
    if shapes.contains(&Shape::Uuid) || !value.contains(|c: char| c.is_ascii_digit()) {
        shapes.remove(&Shape::Random);
    }
    if let Some(found) = detector::scan(value) {
        let is_whole = found.text.starts_with("[redacted:") && found.text.find(']') == Some(found.text.len() - 1);
        shapes.extend(found.classes.iter().map(|class| match class {
            _ if !is_whole => Shape::Mention,
            Class::Credential => Shape::Credential,
            Class::Email => Shape::Email,
            Class::Phone => Shape::Phone,
            Class::Iban | Class::Card | Class::NationalId => Shape::Official,
        }));
    }
    let host = value.split_once('/').map_or(value, |(host, _)| host);
    shapes.extend(host.parse::<std::net::IpAddr>().is_ok().then_some(Shape::IpAddress));
    shapes.extend(is_person_name(value).then_some(Shape::PersonName));
    if shapes.contains(&Shape::Json) && has_personal_key(value) {
        shapes.insert(Shape::PersonalJson);
    }
    shapes
}

/// Takes `Ada Lovelace`, `Lovelace, Ada`, `Dr. Ada Lovelace`, `ada.lovelace` and the first of a list.
fn is_person_name(value: &str) -> bool {
    let is_given = |word: &str| GIVEN_NAMES.contains(fold(word).as_str());
    let mut parts = value.split([',', ';', '/', '&']).map(|part| {
        let words = part.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
        words
            .skip_while(|word| ["dr", "mr", "mrs", "ms", "prof"].contains(&fold(word).as_str()))
            .take(5)
            .collect::<Vec<_>>()
    });
    match (parts.next().unwrap_or_default().as_slice(), parts.next().unwrap_or_default().as_slice()) {
        ([first, rest @ ..], _) if rest.len() < 4 && is_given(first) => true,
        ([_], [given] | [given, _]) | ([_, given], []) => is_given(given),
        _ => false,
    }
}

/// The sample may have cut the JSON short, so it is not parsed.
fn has_personal_key(json: &str) -> bool {
    use Topic::*;
    let keys = json.split("\":").filter_map(|before| before.rsplit('"').next());
    keys.map(Words::of).any(|key| {
        [Secret, Official, Financial, Street, PersonName, Handle, Name, Birth, Postal, Coordinate, Intimate, Device]
            .into_iter()
            .any(|topic| key.has(topic))
    })
}

#[cfg(test)]
#[test]
fn every_pattern_compiles() {
    assert_eq!(SHAPES.len(), PATTERNS.len());
}
