//! A name as the words that it is made of, whatever its case style, and what those words mean.

use std::collections::HashMap;
use std::sync::LazyLock;

use quick_cache::sync::Cache;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use unicode_normalization::UnicodeNormalization;

/// The headings of `vocabulary.txt`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Topic {
    Secret,
    Official,
    Financial,
    Email,
    Phone,
    Device,
    Street,
    PersonName,
    Handle,
    Name,
    Birth,
    Age,
    Postal,
    Coordinate,
    Trait,
    Intimate,
    Pay,
    Likeness,
    Prose,
    Description,
    Opaque,
    Person,
    Thing,
    Written,
    Venue,
    Attribute,
    Key,
    Ordinary,
    Filler,
    Tenant,
    LikelyTenant,
    PossibleTenant,
}

/// The most words that one term is written as, such as `date_of_birth`.
const LONGEST_PHRASE: usize = 4;
/// No real name is longer, and splitting takes quadratic time.
const LONGEST_WORD: usize = 64;
/// Short terms that are seldom part of an unrelated word, as `age` is of `message`.
const DISTINCTIVE: [&str; 9] = ["name", "addr", "mail", "ssn", "dob", "zip", "pwd", "iban", "hash"];

static VOCABULARY: LazyLock<HashMap<&str, Vec<Topic>>> = LazyLock::new(|| {
    let (mut terms, mut topic) = (HashMap::<_, Vec<_>>::new(), None);
    let lines = include_str!("vocabulary.txt").lines().filter(|line| !line.starts_with('#'));
    for term in lines.flat_map(str::split_whitespace) {
        match term.strip_prefix('[').and_then(|heading| heading.strip_suffix(']')) {
            Some(heading) => {
                let heading: serde::de::value::StrDeserializer<'_, serde::de::value::Error> =
                    heading.into_deserializer();
                topic = Topic::deserialize(heading).ok();
            }
            None => terms.entry(term).or_default().extend(topic),
        }
    }
    terms
});

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words {
    words: Vec<String>,
    /// Each term that some words spell, with the position after its last word.
    terms: Vec<(Topic, usize)>,
}

impl Words {
    pub fn of(name: &str) -> Self {
        // Most tables repeat the same few names.
        static KNOWN: LazyLock<Cache<String, Words>> = LazyLock::new(|| Cache::new(4096));
        KNOWN.get(name).unwrap_or_else(|| {
            let words = Self::from_words(separate(name).iter().flat_map(|word| split(word)).collect());
            KNOWN.insert(name.to_owned(), words.clone());
            words
        })
    }

    fn from_words(words: Vec<String>) -> Self {
        let mut terms = Vec::new();
        for end in 1..=words.len() {
            for start in end.saturating_sub(LONGEST_PHRASE)..end {
                let phrase = words.get(start..end).unwrap_or_default().concat();
                terms.extend(topics(&phrase).iter().map(|topic| (*topic, end)));
            }
        }
        Self { words, terms }
    }

    pub fn has(&self, topic: Topic) -> bool {
        self.terms.iter().any(|(found, _)| *found == topic)
    }

    /// The last word says what a name is: `customer_address` is an address, and `address_type` is a type.
    pub fn ends_in(&self, topic: Topic) -> bool {
        self.terms.contains(&(topic, self.words.len()))
    }

    pub fn is_just(&self, topic: Topic) -> bool {
        topics(&self.words.concat()).contains(&topic)
    }

    pub fn first(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn last(&self) -> &str {
        self.words.last().map_or("", String::as_str)
    }

    /// Without the last word, if that is about `topic`.
    pub fn without_last(&self, topic: Topic) -> Self {
        match self.words.split_last() {
            Some((last, rest)) if topics(last).contains(&topic) => Self::from_words(rest.to_vec()),
            _ => self.clone(),
        }
    }

    /// A table's name without endings such as `_details` or `_archive`.
    pub fn without_filler(&self) -> Self {
        let kept = self.words.iter().rposition(|word| word.len() > 1 && !topics(word).contains(&Topic::Filler));
        kept.and_then(|last| self.words.get(..=last)).map_or_else(|| self.clone(), |it| Self::from_words(it.to_vec()))
    }
}

/// In lower case, and without accents.
pub fn fold(text: &str) -> String {
    let bare = text.nfd().filter(|c| !('\u{300}'..='\u{36f}').contains(c));
    bare.nfc().flat_map(char::to_lowercase).collect::<String>().replace('ß', "ss").replace('ł', "l")
}

fn topics(term: &str) -> &'static [Topic] {
    let regular = ["", "s", "es"].into_iter().find_map(|plural| VOCABULARY.get(term.strip_suffix(plural)?));
    regular.or_else(|| VOCABULARY.get(format!("{}y", term.strip_suffix("ies")?).as_str())).map_or(&[], Vec::as_slice)
}

/// Parts a name at separators, digits and changes of case.
fn separate(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.nfc().collect();
    let mut spaced = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let before = index.checked_sub(1).and_then(|index| letters.get(index));
        let ends_acronym = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
        if letter.is_uppercase() && before.is_some_and(|before| before.is_lowercase() || ends_acronym) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { *letter } else { ' ' });
    }
    fold(&spaced).split_whitespace().map(str::to_owned).collect()
}

/// Parts words that were run together, as in `custemail`.
fn split(word: &str) -> Vec<String> {
    if word.is_empty() {
        return Vec::new();
    }
    if word.len() > LONGEST_WORD || !topics(word).is_empty() {
        return vec![word.to_owned()];
    }
    if let Some(terms) = wholly_known(word) {
        return terms;
    }
    let bounds: Vec<usize> = word.char_indices().map(|(at, _)| at).chain([word.len()]).collect();
    let spans = bounds.iter().flat_map(|start| bounds.iter().map(move |end| (*start, *end)));
    let known = spans.filter_map(|(start, end)| {
        let term = word.get(start..end).filter(|term| term.len() >= 5 || DISTINCTIVE.contains(term))?;
        VOCABULARY.contains_key(term).then_some((word.get(..start)?, term, word.get(end..)?))
    });
    match known.max_by_key(|(_, term, _)| term.len()) {
        Some((before, term, "s" | "es")) => [split(before), vec![term.to_owned()]].concat(),
        Some((before, term, after)) => [split(before), vec![term.to_owned()], split(after)].concat(),
        None => vec![word.to_owned()],
    }
}

/// The fewest terms that spell `word`.
fn wholly_known(word: &str) -> Option<Vec<String>> {
    let mut spelled = std::collections::BTreeMap::from([(0, Vec::new())]);
    for end in 1..=word.len() {
        let endings = spelled.iter().filter_map(|(start, terms)| {
            let term = word.get(*start..end).filter(|term| !topics(term).is_empty())?;
            Some([terms.as_slice(), &[term.to_owned()]].concat())
        });
        if let Some(terms) = endings.min_by_key(Vec::len) {
            spelled.insert(end, terms);
        }
    }
    spelled.remove(&word.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_heading_is_a_topic() {
        assert!(VOCABULARY.values().all(|topics| !topics.is_empty()));
    }

    #[test]
    fn a_term_is_found_in_any_case_style_and_not_inside_other_words() {
        for name in
            ["date_of_birth", "DateOfBirth", "DATEOFBIRTH", "date-of-birth", "custDOB", "xcustdob2", "Date Of Birth"]
        {
            assert!(Words::of(name).has(Topic::Birth), "{name}");
        }
        for name in ["E-Mail", "eMail", "EMAIL2", "xyemailaddr", "emails"] {
            assert!(Words::of(name).has(Topic::Email), "{name}");
        }
        assert!(Words::of("Prénom").has(Topic::PersonName));
        for (name, topic) in [("message", Topic::Age), ("hotel", Topic::Phone), ("shipping", Topic::Secret)] {
            assert!(!Words::of(name).has(topic), "{name}");
        }
    }
}
