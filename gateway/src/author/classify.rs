//! What a column holds, judged by its name, its type, its table and a sample of its values.

mod content;
mod subject;
mod words;

use std::collections::HashMap;
use std::sync::OnceLock;

use rowveil_sql::{Column, Kind, Relation, Schema};

pub use self::content::Content;
use self::content::Shape;
pub use self::subject::Subject;
pub use self::words::{Topic, Words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Ordinary,
    Secret,
    /// A number that a state or a bank gave to a person.
    Official,
    Identifier(Identifier),
    /// Identifies nobody alone, and most people together with others.
    Quasi(Quasi),
    FreeText,
    /// With the cause of the doubt.
    Doubtful(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identifier {
    Name,
    Email,
    Phone,
    Address,
    Username,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quasi {
    Birth,
    Age,
    Postal,
    Coordinate,
    Pay,
    /// Such as a gender or a city.
    Trait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub nature: Nature,
    /// Whether the values told, where the name did not.
    pub by_content: bool,
}

impl Nature {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Ordinary => "ordinary data",
            Self::Secret => "a secret",
            Self::Official => "a government, card or account number",
            Self::Identifier(Identifier::Name) => "a person's name",
            Self::Identifier(Identifier::Email) => "an e-mail address",
            Self::Identifier(Identifier::Phone) => "a phone number",
            Self::Identifier(Identifier::Address) => "a street address",
            Self::Identifier(Identifier::Username) => "a user name",
            Self::Identifier(Identifier::Device) => "a network address or a device's id",
            Self::Quasi(Quasi::Birth) => "a date of birth or death",
            Self::Quasi(Quasi::Age) => "an age",
            Self::Quasi(Quasi::Postal) => "a postal code",
            Self::Quasi(Quasi::Coordinate) => "a precise location",
            Self::Quasi(Quasi::Pay) => "a person's pay",
            Self::Quasi(Quasi::Trait) => "a quasi-identifier",
            Self::FreeText => "free text",
            Self::Doubtful(cause) => cause,
        }
    }
}

/// One verdict for each column. `contents` has one entry for each column, or none.
pub fn classify(relation: &Relation, contents: &[Content]) -> Vec<Verdict> {
    let (subject, unsampled) = (Subject::of(relation), Content::default());
    let verdict = |(position, column): (usize, &Column)| {
        let is_key = relation.primary_key.contains(&position)
            || relation.foreign_keys.iter().any(|key| key.columns.contains(&position));
        let content = contents.get(position).unwrap_or(&unsampled);
        Case { column, words: Words::of(&column.name), subject, is_key, content }.verdict()
    };
    relation.columns.iter().enumerate().map(verdict).collect()
}

/// What names and types alone tell of each table, worked out once for all roles.
pub struct Survey<'a>(HashMap<(&'a str, &'a str), Judgements>);

type Judgements = (OnceLock<Subject>, OnceLock<Vec<Verdict>>);

impl<'a> Survey<'a> {
    pub fn new(schema: &'a Schema) -> Self {
        Self(schema.relations.iter().map(|it| ((it.schema.as_str(), it.name.as_str()), Default::default())).collect())
    }

    pub fn subject(&self, relation: &'a Relation) -> Subject {
        let found = self.0.get(&(relation.schema.as_str(), relation.name.as_str()));
        found.map_or(Subject::Unknown, |(subject, _)| *subject.get_or_init(|| Subject::of(relation)))
    }

    pub fn verdicts(&self, relation: &'a Relation) -> &[Verdict] {
        let found = self.0.get(&(relation.schema.as_str(), relation.name.as_str()));
        found.map_or(&[], |(_, verdicts)| verdicts.get_or_init(|| classify(relation, &[])))
    }
}

struct Case<'a> {
    column: &'a Column,
    words: Words,
    subject: Subject,
    is_key: bool,
    content: &'a Content,
}

impl Case<'_> {
    fn verdict(&self) -> Verdict {
        let named = self.by_name();
        // Values outweigh a name only to make a treatment stricter.
        let seen = match named {
            None | Some(Nature::Ordinary | Nature::Quasi(Quasi::Trait)) => self.by_content(named.is_some()),
            Some(Nature::FreeText) => self.by_content(true),
            Some(_) => None,
        };
        let nature = seen.or(named).unwrap_or_else(|| self.by_default());
        Verdict { nature, by_content: seen.is_some() && seen != named }
    }

    fn by_name(&self) -> Option<Nature> {
        use Topic::*;
        let (words, kind) = (&self.words, self.column.kind);
        let is_flag = kind == Kind::Boolean
            || self.column.type_name.to_lowercase().starts_with("bool")
            || self.column.type_name == "tinyint(1)"
            || ["is", "has"].contains(&words.first());
        let is_moment = matches!(kind, Kind::Date | Kind::Timestamp | Kind::Time)
            || ["at", "on", "date", "time"].contains(&words.last());
        let is_reference = words.ends_in(Key) && ["id", "uuid", "guid", "fk"].contains(&words.last());
        if words.has(Intimate) && self.subject == Subject::People && !is_reference && words.last() != "disabled" {
            return Some(Nature::Doubtful("may tell of a person's health, origin or beliefs"));
        }
        if is_flag {
            return Some(Nature::Ordinary);
        }
        if words.has(Birth) && !words.has(Trait) && !words.has(PersonName) && !words.ends_in(Attribute) {
            return Some(Nature::Quasi(Quasi::Birth));
        }
        if is_moment {
            return words.has(Ordinary).then_some(Nature::Ordinary);
        }
        let is_surrogate = is_reference && matches!(kind, Kind::Integer | Kind::Uuid);
        let is_official = words.ends_in(Official) || words.ends_in(Financial);
        if is_surrogate && !is_official && self.subject != Subject::Credentials {
            return Some(Nature::Ordinary);
        }
        if words.ends_in(Attribute) && !words.ends_in(Trait) {
            return Some(Nature::Ordinary);
        }
        self.sensitive().or_else(|| self.descriptive())
    }

    /// Names that call for protection in any table, or in any but a place of business.
    fn sensitive(&self) -> Option<Nature> {
        use Topic::*;
        let words = &self.words;
        // `mobile_orders` counts something, and `mobile_no` does not.
        let is_number = self.is_number();
        let stem = words.without_last(Key);
        let is_address_line =
            !is_number && words.last() == "line" && self.column.name.ends_with(|c: char| c.is_ascii_digit());
        // A firm has an income too.
        let is_someones = self.subject.is_personal()
            || words.last() != "income" && !matches!(self.subject, Subject::Things | Subject::Venues);
        let has = |topic| if is_number { words.ends_in(topic) || stem.ends_in(topic) } else { words.has(topic) };
        let is_count =
            is_number && (words.last() == "tokens" || ["num", "n", "total", "count"].contains(&words.first()));
        let place =
            |nature| if self.subject == Subject::Venues && !words.has(Person) { Nature::Ordinary } else { nature };
        Some(match () {
            () if is_count && !words.has(Phone) && !words.has(Official) => Nature::Ordinary,
            () if has(Secret) => Nature::Secret,
            () if has(Official) || has(Financial) => Nature::Official,
            () if has(Email) && !is_number && !words.ends_in(Prose) && !words.ends_in(Trait) => {
                Nature::Identifier(Identifier::Email)
            }
            () if has(Phone) => Nature::Identifier(Identifier::Phone),
            () if has(Device) || self.column.type_name.starts_with("inet") => Nature::Identifier(Identifier::Device),
            () if has(PersonName) => Nature::Identifier(Identifier::Name),
            () if has(Handle) && !is_number => Nature::Identifier(Identifier::Username),
            () if has(Postal) => place(Nature::Quasi(Quasi::Postal)),
            () if has(Coordinate) => place(Nature::Quasi(Quasi::Coordinate)),
            () if has(Street) && !stem.ends_in(Trait) || is_address_line => {
                place(Nature::Identifier(Identifier::Address))
            }
            () if words.has(Pay) && is_number && is_someones => Nature::Quasi(Quasi::Pay),
            () => return None,
        })
    }

    /// Names whose meaning depends on the table.
    fn descriptive(&self) -> Option<Nature> {
        use Topic::*;
        let (words, personal) = (&self.words, self.subject.is_personal());
        if personal && words.has(Age) {
            return Some(Nature::Quasi(Quasi::Age));
        }
        if words.ends_in(Trait) || words.without_last(Name).without_last(Key).ends_in(Trait) {
            return Some(if personal { Nature::Quasi(Quasi::Trait) } else { Nature::Ordinary });
        }
        if self.is_number() {
            return words.ends_in(Key).then_some(Nature::Ordinary).filter(|_| self.is_key || !personal);
        }
        if self.subject == Subject::Credentials && !words.has(Person) && !words.ends_in(Name) {
            return Some(Nature::Doubtful("text in a table of credentials"));
        }
        if (personal || words.has(Person)) && (words.has(Likeness) || words.last() == "url") {
            return Some(Nature::Doubtful("may show or lead to the person"));
        }
        if words.has(Name) && !words.ends_in(Key) {
            return self.whose_name();
        }
        if words.ends_in(Person) || words.last() == "by" || personal && ["first", "last"].contains(&words.last()) {
            return Some(Nature::Identifier(Identifier::Name));
        }
        let is_text = self.column.kind == Kind::Text || self.column.type_name.is_empty();
        if is_text && (words.ends_in(Prose) || words.ends_in(Description) && personal) {
            return Some(Nature::FreeText);
        }
        if is_text && words.ends_in(Description) {
            let is_catalog = matches!(self.subject, Subject::Things | Subject::Venues);
            return Some(if is_catalog || self.content.is_category() { Nature::Ordinary } else { Nature::FreeText });
        }
        let is_own_number = personal && !self.is_key && words.last() != "id" && words.ends_in(Key);
        // In a table of addresses, a unit or a label is part of one.
        let is_known = words.ends_in(Key)
            || self.subject != Subject::Particulars
                && [Thing, Written, Ordinary].into_iter().any(|topic| words.ends_in(topic));
        (is_text && is_known && !is_own_number).then_some(Nature::Ordinary)
    }

    /// For `name`, `contact_name` or `product_name`.
    fn whose_name(&self) -> Option<Nature> {
        let owner = self.words.without_last(Topic::Name);
        let of_person = Some(Nature::Identifier(Identifier::Name));
        // A short word before it is the table's prefix, as in `p_name`.
        let is_own = owner.last().len() <= 3 || ["display", "short", "long"].contains(&owner.last());
        let is_delivery = ["ship", "shipping", "bill", "billing", "delivery", "account"].contains(&owner.last());
        match self.subject {
            _ if [Topic::Thing, Topic::Written, Topic::Venue].into_iter().any(|topic| owner.ends_in(topic)) => {
                Some(Nature::Ordinary)
            }
            _ if owner.has(Topic::Person) || is_delivery => of_person,
            Subject::People | Subject::Particulars => of_person,
            Subject::Things | Subject::Writings | Subject::Venues | Subject::Credentials if is_own => {
                Some(Nature::Ordinary)
            }
            _ if self.content.has(Shape::PersonName, 20) => of_person,
            _ if self.content.is_empty() || self.content.has(Shape::ProperName, 70) => {
                Some(Nature::Doubtful("may be a person's name"))
            }
            _ => Some(Nature::Ordinary),
        }
    }

    /// A harmless name takes stronger evidence to overrule.
    fn by_content(&self, has_harmless_name: bool) -> Option<Nature> {
        let has = |shape, percent| self.content.has(shape, percent);
        let is_reference = self.is_key || self.words.ends_in(Topic::Key);
        if self.is_number() {
            // One number in ten passes a card's checksum by chance.
            return (!is_reference && has(Shape::Official, 80)).then_some(Nature::Official);
        }
        let is_venue = self.subject == Subject::Venues;
        let is_place = self.words.has(Topic::Trait) || is_venue;
        Some(match () {
            () if has(Shape::Credential, 10) => Nature::Secret,
            () if has(Shape::Official, 50) => Nature::Official,
            () if has(Shape::Email, 30) => Nature::Identifier(Identifier::Email),
            () if has(Shape::Phone, 50) => Nature::Identifier(Identifier::Phone),
            () if has(Shape::IpAddress, 80) && self.words.last() != "version" => Nature::Identifier(Identifier::Device),
            () if has(Shape::Street, 40) && !is_venue && !has(Shape::Sentence, 50) => {
                Nature::Identifier(Identifier::Address)
            }
            () if has(Shape::PersonName, if has_harmless_name { 60 } else { 25 }) && !is_place && !is_reference => {
                Nature::Identifier(Identifier::Name)
            }
            () if has(Shape::PersonalJson, 0) => Nature::Doubtful("JSON with keys for personal data"),
            () if has(Shape::Random, 50) && !self.is_key && self.words.last() != "id" => {
                Nature::Doubtful("looks like a key or a hash")
            }
            () if [Shape::Mention, Shape::Email, Shape::Credential].into_iter().any(|shape| has(shape, 0))
                && !self.is_key =>
            {
                Nature::FreeText
            }
            () if has(Shape::OldDate, 60) && self.subject == Subject::People && !self.is_event() => {
                Nature::Quasi(Quasi::Birth)
            }
            () => return None,
        })
    }

    /// Neither the name nor the values told.
    fn by_default(&self) -> Nature {
        let (content, personal) = (self.content, self.subject.is_personal());
        let type_name = self.column.type_name.to_lowercase();
        let is_measure = ["money", "range", "interval"].iter().any(|word| type_name.contains(word));
        match self.column.kind {
            Kind::Integer | Kind::Decimal if personal && !self.is_key && content.has(Shape::LongNumber, 80) => {
                match self.words.has(Topic::Ordinary) {
                    true => Nature::Ordinary,
                    false => Nature::Doubtful("a long number in a table about people"),
                }
            }
            Kind::Integer | Kind::Decimal | Kind::Float | Kind::Boolean => Nature::Ordinary,
            Kind::Date if self.subject == Subject::People && content.is_empty() && !self.is_event() => {
                Nature::Doubtful("may be a date of birth")
            }
            Kind::Date | Kind::Timestamp | Kind::Time | Kind::Uuid | Kind::Scalar => Nature::Ordinary,
            Kind::Binary => Nature::Doubtful("binary data"),
            _ if is_measure || type_name.starts_with("enum(") || content.has(Shape::Date, 100) => Nature::Ordinary,
            _ if type_name == "tsvector" => Nature::Doubtful("restates other columns"),
            _ if self.is_key && (!personal || self.words.last().ends_with("id")) => Nature::Ordinary,
            _ if content.is_empty() => Nature::Doubtful("an unknown name, and no values to judge by"),
            _ if self.column.kind == Kind::Json || content.has(Shape::Json, 50) => match personal {
                true => Nature::Doubtful("JSON in a table about people"),
                false => Nature::FreeText,
            },
            _ if self.words.ends_in(Topic::Opaque) && !content.is_category() => Nature::Doubtful("may hold anything"),
            _ if content.has(Shape::Sentence, 30) && self.subject != Subject::Things => Nature::FreeText,
            _ if content.is_category() && !content.has(Shape::ProperName, 70) => Nature::Ordinary,
            _ if personal => Nature::Doubtful("unknown text in a table about people"),
            _ if matches!(self.subject, Subject::Unknown | Subject::Writings) && content.has(Shape::ProperName, 70) => {
                Nature::Doubtful("may be a person's name")
            }
            _ => Nature::Ordinary,
        }
    }

    fn is_number(&self) -> bool {
        matches!(self.column.kind, Kind::Integer | Kind::Decimal | Kind::Float)
    }

    /// Whether the name says more than that this is a date, as `hire_date` does.
    fn is_event(&self) -> bool {
        self.words.without_last(Topic::Ordinary).has(Topic::Ordinary)
    }
}
