//! What a table is about, judged by its name and its columns' names.

use rowveil_sql::Relation;

use super::words::{Topic, Words};

/// What a table's rows stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    People,
    /// People's addresses, phone numbers and the like.
    Particulars,
    Credentials,
    Venues,
    Things,
    /// Tasks, tickets and other things that people write about.
    Writings,
    Unknown,
}

impl Subject {
    pub fn of(relation: &Relation) -> Self {
        use Topic::*;
        let name = Words::of(&relation.name).without_filler();
        let columns: Vec<_> = relation.columns.iter().map(|column| Words::of(&column.name)).collect();
        let any_column = |topics: &[Topic]| columns.iter().any(|words| topics.iter().any(|it| words.ends_in(*it)));
        let ends_in = |topics: &[Topic]| topics.iter().any(|topic| name.ends_in(*topic));
        let has_gender = columns.iter().any(|words| ["gender", "sex"].contains(&words.last()));
        let refers_to = |topic| {
            columns.iter().map(|it| it.without_last(Key)).any(|it| it.ends_in(topic) && !it.has(Trait) && !it.has(Name))
        };
        let is_venues_location = name.last().starts_with("location") && refers_to(Venue) && !refers_to(Person);
        if ends_in(&[Secret]) || ["session", "sessions", "keys"].contains(&name.last()) {
            Self::Credentials
        } else if ends_in(&[Person]) || any_column(&[Birth]) {
            Self::People
        } else if ends_in(&[Street, Phone, Email, Official, Financial, PersonName]) {
            Self::Particulars
        } else if ends_in(&[Venue]) && !name.has(Person) || is_venues_location {
            Self::Venues
        } else if ends_in(&[Thing]) {
            Self::Things
        } else if has_gender
            || any_column(&[PersonName, Official])
            || any_column(&[Name]) && any_column(&[Email, Phone])
        {
            Self::People
        } else if ends_in(&[Written]) {
            Self::Writings
        } else if name.has(Person) && any_column(&[Name, Street, Postal]) {
            Self::Particulars
        } else {
            Self::Unknown
        }
    }

    pub fn is_personal(self) -> bool {
        matches!(self, Self::People | Self::Particulars)
    }
}
