//! Values that are known by the word before them, or by their JSON key: `password=…`, `"ssn": 123456789`.

use std::sync::LazyLock;

use regex::Regex;

use super::checksum::{digits, luhn};
use super::rules::compile;
use super::{Class, Found};

#[derive(Clone, Copy, PartialEq)]
enum Label {
    Password,
    /// Also an everyday word, so its value has to look like a key.
    Key,
    NationalId,
    Card,
    Phone,
}

const LABELS: [(Label, &str); 5] = [
    (
        Label::Password,
        r"pass(?:word|wd|phrase|code)(?:_?hash)?|pwd|(?:client|api|app)[_-]?secret|(?:api|secret|private|access)[\ _-]?key",
    ),
    (Label::Key, r"secret|token|credentials?|authorization"),
    (
        Label::NationalId,
        r"ssn|social[\ _-]?security|national[\ _-]?(?:id|insurance)|tax[\ _-]?id|passport|aadhaa?r|\b(?:sin|nino|itin|cpf|bsn|pesel|dni)",
    ),
    (Label::Card, r"card"),
    (Label::Phone, r"phone|mobile|whatsapp|\b(?:tel|cell|fax|call(?:\ (?:me|him|her|them|us|back))?)"),
];

/// A value that was turned down is searched for labels only up to this length, which keeps the scan linear.
const RESCANNED: usize = 256;

/// Matches wherever a label might stand.
pub fn pattern() -> String {
    let labels: Vec<_> = LABELS.iter().map(|(_, pattern)| *pattern).collect();
    format!(r"(?i:(?:{})(?:[\ _-]?(?:numbers?|num|no|nr)|s)?\b)", labels.join("|"))
}

static ANY: LazyLock<Regex> = LazyLock::new(|| compile(&pattern()));
static EACH: LazyLock<[(Label, Regex); 5]> =
    LazyLock::new(|| LABELS.map(|(label, pattern)| (label, compile(&format!("(?i)^(?:{pattern})")))));
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"(?i)^["'.]?(?: (?:is|was|at|on|to|now|set|reset|changed)\b){0,3}[\ \t]{0,8}(?:=>|[:=#])?[\ \t]{0,8}["']?"#,
    )
});
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^(?:[A-Z]{1,2}|[+(]{1,2})?\d(?:[\ .()/-]{0,2}\d){5,18}[A-Z]?\b"));
static NOT_A_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"^(?:(?:19|20)\d\d[./-]\d\d?[./-]\d\d?\b|\d\d?[./-]\d\d?[./-](?:19|20)\d\d\b|\d+\.\d\d?$)")
});

fn label_of(text: &str) -> Option<Label> {
    EACH.iter().find(|(_, regex)| regex.is_match(text)).map(|(label, _)| *label)
}

pub fn find(text: &str, found: &mut Found) {
    let mut from = 0;
    while let Some(matched) = ANY.find_at(text, from) {
        from = matched.end();
        let rest = text.split_at(from).1;
        let (Some(label), Some(link)) = (label_of(matched.as_str()), LINK.find(rest)) else { continue };
        let (link, rest) = rest.split_at(link.end());
        let value = match label {
            Label::Password | Label::Key => secret(link, rest),
            Label::NationalId | Label::Card | Label::Phone => NUMBER.find(rest).map(|number| number.as_str()),
        };
        if let Some((value, class)) = value.and_then(|value| Some((value, classify(label, value)?))) {
            let start = from + link.len();
            from = start + value.len();
            found.push((start..from, class));
        } else if let Some(value) = value.filter(|value| value.len() > RESCANNED) {
            from += link.len() + value.len();
        }
    }
}

/// The class of a JSON value whose key ends in a label.
pub fn class_under_key(key: &str, value: &str) -> Option<Class> {
    let label = label_of(ANY.find_iter(key).last().filter(|label| label.end() == key.len())?.as_str())?;
    let fits = matches!(label, Label::Password | Label::Key) || NUMBER.find(value)?.len() == value.len();
    classify(label, value).filter(|_| fits)
}

/// The secret that `rest` starts with. In prose, the word after "password" is seldom the password.
fn secret<'a>(link: &str, rest: &'a str) -> Option<&'a str> {
    if link.is_empty() {
        return None;
    }
    let assigned = link.contains([':', '=']);
    if let Some(quote) = link.chars().next_back().filter(|last| link.len() > 1 && ['"', '\''].contains(last)) {
        return rest.split([quote, '\n']).next();
    }
    let ends = |symbol: char| symbol.is_whitespace() || (link.contains('=') && matches!(symbol, '&' | ';' | '"'));
    let word = rest.split(ends).next()?;
    let last_in_line = matches!(rest.split_at(word.len()).1.chars().next(), None | Some('\r' | '\n'));
    let value = word.trim_end_matches(['.', ',', ';', ')']);
    let inner = value.trim_matches(|symbol: char| !symbol.is_alphanumeric());
    let unusual =
        value.len() >= 6 && inner.contains(|symbol: char| !symbol.is_alphabetic() && !"-'’/".contains(symbol));
    let unusual = unusual && !NOT_A_NUMBER.is_match(value) && !value.contains("://");
    (link.contains('=') || unusual || value.len() > RESCANNED || (assigned && last_in_line)).then_some(value)
}

fn classify(label: Label, value: &str) -> Option<Class> {
    let count = digits(value).count();
    let number = || !NOT_A_NUMBER.is_match(value);
    let blank = || {
        value.starts_with("[redacted:")
            || !value.contains(char::is_alphanumeric)
            || ["null", "none", "true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word))
    };
    match label {
        Label::Password => (!blank()).then_some(Class::Credential),
        Label::Key => (value.len() >= 12 && count > 0 && number() && !blank()).then_some(Class::Credential),
        Label::NationalId => ((6..=18).contains(&count) && number()).then_some(Class::NationalId),
        Label::Card => ((12..=19).contains(&count) && luhn(value)).then_some(Class::Card),
        Label::Phone => ((7..=15).contains(&count) && number()).then_some(Class::Phone),
    }
}
