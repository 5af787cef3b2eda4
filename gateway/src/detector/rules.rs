//! Values that are known by their shape.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Regex, RegexSet};

use super::checksum::{self, digits};
use super::{Class, Found, labels};

struct Rule {
    class: Class,
    pattern: &'static str,
    /// The part of a match that is to be replaced, if any.
    accept: fn(&Candidate<'_>) -> Option<Range<usize>>,
}

const fn rule(class: Class, pattern: &'static str, accept: fn(&Candidate<'_>) -> Option<Range<usize>>) -> Rule {
    Rule { class, pattern, accept }
}

/// Patterns are ASCII unless they say otherwise, which keeps the automaton small.
const RULES: &[Rule] = &[
    rule(
        Class::Email,
        r"(?x) (?u:[0-9A-Za-z_À-ɏͰ-ԯ] [0-9A-Za-z_À-ɏͰ-ԯ.%+'-]*) (?:@|%40)
          (?u:[0-9A-Za-zÀ-ɏͰ-ԯ-]+\.)+ (?u:[A-Za-zÀ-ɏͰ-ԯ]{2,})",
        email,
    ),
    rule(Class::Card, r"\b[2-6]\d{3}(?:\d{9,15}\b|(?:[\ .-]\d{4}){3}(?:[\ -]\d{3}\b)?|[\ -]\d{6}[\ -]\d{4,5})", card),
    rule(Class::Iban, r"\b[A-Za-z]{2}\d\d(?:[\ -]?[0-9A-Za-z]){11,30}", iban),
    // The United States, Brazil, Switzerland, Korea, the United Kingdom, Italy and India.
    rule(
        Class::NationalId,
        r"(?x) \b(?: \d{3}-\d\d-\d{4} | \d{3}\ \d\d\ \d{4} | \d{3}\.\d{3}\.\d{3}-\d\d | 756\.\d{4}\.\d{4}\.\d\d
          | \d\d[01]\d[0-3]\d-[1-4]\d{6}
          | [A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] \ ?\d\d \ ?\d\d \ ?\d\d \ ?[A-D]
          | [A-Z]{6}\d\d[A-EHLMPRST]\d\d[A-Z]\d{3}[A-Z] | [A-Z]{3}P[A-Z]\d{4}[A-Z] )\b",
        |it| it.alone(true),
    ),
    // Canada and Sweden.
    rule(Class::NationalId, r"\b(?:\d{3}-\d{3}-\d{3}|\d\d[01]\d[0-3]\d-\d{4})\b", |it| {
        it.alone(checksum::luhn(it.text))
    }),
    rule(Class::NationalId, r"\b(?:\d{8}|[XYZ]-?\d{7})-?[A-Z]\b", |it| it.alone(checksum::spanish(it.text))),
    rule(Class::NationalId, r"\b[12] ?\d\d ?(?:0[1-9]|1[0-2]) ?\d\d ?\d{3} ?\d{3} ?\d\d\b", |it| {
        it.alone(checksum::french(it.text))
    }),
    rule(Class::NationalId, r"\b[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx]\b", |it| {
        it.alone(checksum::chinese(it.text))
    }),
    rule(Class::Phone, r"\(?\+ ?[1-9](?:[\ .()/-]{0,2}\d){7,20}(?:x\d{1,5})?", international_phone),
    // North America.
    rule(
        Class::Phone,
        r"(?x) (?:\b(?:00)?1[\ .-]?)? (?: \(\d{3}\)[\ -]?\d{3}[\ .-]?\d{4} | \d{3}-\d{3}-\d{4} | \d{3}\.\d{3}\.\d{4}
          | [2-9]\d\d\ \d{3}[\ -]\d{4} ) (?:x\d{1,5})? \b",
        |it| it.alone(true),
    ),
    // Countries that dial a leading zero.
    rule(
        Class::Phone,
        r"(?x) (?: \(0\d{1,4}\)\ ?\d{3,4}[\ -]?\d{3,4} | \b0[1-9](?:[\ .]\d\d){4} | \b0[1-9]\d{0,2}-\d{3,4}-\d{4}
          | \b0[1-9]\d{0,3}[\ /]\d{3,8}(?:\ \d{2,4}){0,2} )\b",
        |it| it.alone((10..=12).contains(&digits(it.text).count())),
    ),
    rule(
        Class::Credential,
        r"(?x) -----BEGIN[A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*----- (?su:.*?) (?:-----END[A-Z\ ]*-----|\z)
          | \b(?: (?:AKIA|ASIA)[0-9A-Z]{16}\b | AIza[\w-]{30,} | (?:gh[pousr]|github_pat|npm|hf|whsec|shpat)_\w{20,}
          | (?:glpat|xox[abeprs]|xapp|pypi)-[\w-]{16,} | [sr]k_(?:live|test)_\w{10,} | (?:sk-|rvk_)[\w-]{20,}
          | SG\.[\w-]{16,}\.[\w-]{16,} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* | hooks\.slack\.com/services/[\w/]{20,}
          | (?:pbkdf2_sha\d+|SCRAM-SHA-256)\$[\w$:+/=.]{20,} )
          | \$(?:2[abxy]|argon2(?:id|i|d)|scrypt|pbkdf2[\w-]*|[56y])\$[\w$,=+/.]{20,}",
        |it| it.whole(digits(it.text).next().is_some() || it.text.contains(char::is_uppercase)),
    ),
    rule(Class::Credential, r"\b(?:[Bb]earer|Basic) [\w.~+/-]{12,}=*", authorization),
    rule(Class::Credential, r#"://[\w.%+-]*:(?u:[^\s/"]+)@"#, |it| {
        Some(it.text.match_indices(':').nth(1)?.0 + 1..it.text.len() - 1)
    }),
];

/// The patterns are constants, and a test compiles each.
#[expect(clippy::expect_used, reason = "a detector that lacks a rule must not run")]
pub fn compile(pattern: &str) -> Regex {
    Regex::new(&format!("(?-u){pattern}")).expect("a valid pattern")
}

static EACH: LazyLock<Vec<Regex>> = LazyLock::new(|| RULES.iter().map(|rule| compile(rule.pattern)).collect());

static ANY: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = RULES.iter().map(|rule| rule.pattern.to_owned()).chain([labels::pattern()]);
    compile(&patterns.map(|pattern| format!("(?:{pattern})")).collect::<Vec<_>>().join("|"))
});

/// Tells in one pass which rules are worth a pass of their own. Without it, all of them are.
static WHICH: LazyLock<Option<RegexSet>> =
    LazyLock::new(|| RegexSet::new(RULES.iter().map(|rule| format!("(?-u){}", rule.pattern))).ok());

thread_local! {
    /// A clone shares the automaton, and saves threads from taking turns at its cache.
    static THREADS_ANY: Regex = ANY.clone();
}

pub fn has_candidate(text: &str) -> bool {
    text.len() >= "a@b.cd".len() && THREADS_ANY.with(|any| any.is_match(text))
}

pub fn find(text: &str, found: &mut Found) {
    let present = WHICH.as_ref().map(|which| which.matches(text));
    let is_present = |(index, _): &(usize, _)| present.as_ref().is_none_or(|present| present.matched(*index));
    for (_, (rule, regex)) in RULES.iter().zip(EACH.iter()).enumerate().filter(is_present) {
        let mut from = 0;
        while let Some(matched) = regex.find_at(text, from) {
            let (before, after) = (text.split_at(matched.start()).0, text.split_at(matched.end()).1);
            let accepted = (rule.accept)(&Candidate { before, text: matched.as_str(), after });
            // A number that was turned down may have swallowed the start of a real one.
            let first_word = matched.as_str().find(' ').unwrap_or(matched.len());
            from = matched.start() + accepted.as_ref().map_or(first_word, |part| part.end).max(1);
            found.extend(accepted.map(|part| (matched.start() + part.start..matched.start() + part.end, rule.class)));
        }
    }
}

struct Candidate<'a> {
    before: &'a str,
    text: &'a str,
    after: &'a str,
}

impl Candidate<'_> {
    fn whole(&self, valid: bool) -> Option<Range<usize>> {
        valid.then_some(0..self.text.len())
    }

    /// The match, unless it is a piece of something longer, such as a UUID, an order number or a decimal.
    fn alone(&self, valid: bool) -> Option<Range<usize>> {
        self.whole(valid && !continues(self.before.bytes().rev()) && !continues(self.after.bytes()))
    }

    fn cut(&self, length: usize) -> Option<Candidate<'_>> {
        let (text, after) = self.text.split_at_checked(length)?;
        Some(Candidate { before: self.before, text, after: if after.is_empty() { self.after } else { after } })
    }
}

fn continues(mut outward: impl Iterator<Item = u8>) -> bool {
    match (outward.next(), outward.next()) {
        (Some(b'-'), Some(next)) => next.is_ascii_digit() || next.is_ascii_uppercase() || (b'a'..=b'f').contains(&next),
        (Some(b'.'), Some(next)) => next.is_ascii_digit(),
        (next, _) => next.is_some_and(|next| next.is_ascii_alphanumeric()),
    }
}

fn email(it: &Candidate<'_>) -> Option<Range<usize>> {
    let ending = it.text.rsplit('.').next()?;
    it.whole(!["png", "jpg", "jpeg", "gif", "svg", "webp", "js", "css", "tgz", "service"].contains(&ending))
}

fn card(it: &Candidate<'_>) -> Option<Range<usize>> {
    // Three more digits after four groups are more often the security code than part of the number.
    let valid = |it: &Candidate<'_>| it.alone(checksum::card(it.text));
    valid(it).or_else(|| valid(&it.cut("0000 0000 0000 0000".len())?))
}

fn iban(it: &Candidate<'_>) -> Option<Range<usize>> {
    let it = it.cut(checksum::iban(it.text)?)?;
    it.whole(!it.after.starts_with(|next: char| next.is_ascii_alphanumeric()))
}

fn international_phone(it: &Candidate<'_>) -> Option<Range<usize>> {
    let mut text = it.text;
    let count = |text: &str| digits(text.split('x').next().unwrap_or(text)).count();
    // A date or an amount may follow the number.
    while count(text) > if text.starts_with("+1") { 11 } else { 15 } {
        text = text.rsplit_once([' ', '/'])?.0;
    }
    let groups = || text.split(|symbol: char| !symbol.is_ascii_digit()).filter(|group| !group.is_empty());
    let decimal = text.contains('.') && groups().count() == 2 && groups().next_back()?.len() < 9;
    let round = groups().next_back() == Some("000") && groups().all(|group| group.len() <= 3);
    let sum = it.before.ends_with(|last: char| last.is_ascii_digit());
    let enough = count(text) >= if groups().count() == 1 { 10 } else { 8 };
    let start = usize::from(text.starts_with('(') && !text.contains(')'));
    (enough && !decimal && !round && !sum).then_some(start..text.len())
}

fn authorization(it: &Candidate<'_>) -> Option<Range<usize>> {
    let (scheme, value) = it.text.split_once(' ')?;
    let mixed_case =
        value.chars().skip(1).filter(char::is_ascii_uppercase).count() > 1 && value.contains(char::is_lowercase);
    (mixed_case || digits(value).next().is_some()).then_some(scheme.len() + 1..it.text.len())
}
