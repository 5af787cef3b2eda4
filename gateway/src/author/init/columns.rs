//! From what each column holds to how the draft treats it.

use std::collections::HashMap;

use rowveil_crds::policy::{Generalization, Tokenize};
use rowveil_sql::{Column, Engine, Kind, Relation, Schema};

use super::sample::Sample;
use crate::author::classify::{Identifier, Nature, Quasi, Verdict, Words, classify};
use crate::author::dialect;
use crate::author::links::{ColumnId, key_groups};

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Allow,
    Generalize(Generalization),
    Redact,
    /// With its class.
    Tokenize(String),
    Hide,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub choice: Choice,
    pub reason: String,
    nature: Nature,
}

/// For each relation, one decision for each column.
pub fn decide(schema: &Schema, relations: &[&Relation], samples: &[Sample]) -> Vec<Vec<Decision>> {
    let mut decisions: Vec<_> =
        relations.iter().zip(samples).map(|(relation, sample)| table(schema.engine, relation, sample)).collect();
    let places: HashMap<_, _> = relations.iter().enumerate().map(|(at, it)| ((&it.schema, &it.name), at)).collect();
    for group in key_groups(schema) {
        let place = |id: &ColumnId<'_>| Some((*places.get(&(&id.relation.schema, &id.relation.name))?, id.position));
        let members = group.iter().filter_map(|id| {
            let (table, column) = place(id)?;
            Some((id, decisions.get(table)?.get(column)?))
        });
        let protected = members.filter(|(_, decision)| decision.choice != Choice::Allow);
        let Some((origin, strictest)) = protected.min_by_key(|(_, decision)| decision.rank()) else { continue };
        // Tokens keep the join working, and only one class at both ends keeps the value back.
        let choice = match &strictest.choice {
            _ if strictest.nature == Nature::Secret => Choice::Hide,
            Choice::Tokenize(class) => Choice::Tokenize(class.clone()),
            _ => Choice::Tokenize(class_named_after(origin.name())),
        };
        let joined = format!("joins {}.{}: {}", origin.relation.name, origin.name(), strictest.nature.describe());
        for id in &group {
            let decision = place(id).and_then(|(table, column)| decisions.get_mut(table)?.get_mut(column));
            if let Some(decision) = decision.filter(|decision| decision.choice != choice) {
                decision.choice = choice.clone();
                if id != origin {
                    decision.reason.clone_from(&joined);
                }
            }
        }
    }
    decisions
}

impl Decision {
    /// The lowest decides for all the columns that foreign keys join.
    fn rank(&self) -> u8 {
        match (self.nature, &self.choice) {
            (Nature::Secret, _) => 0,
            (_, Choice::Tokenize(_)) => 1,
            _ => 2,
        }
    }
}

fn table(engine: Engine, relation: &Relation, sample: &Sample) -> Vec<Decision> {
    let contents = if let Sample::Taken(contents) = sample { contents.as_slice() } else { &[] };
    let verdicts = classify(relation, contents);
    let mut decisions: Vec<_> =
        relation.columns.iter().zip(verdicts).map(|(it, verdict)| column(engine, it, verdict)).collect();
    if decisions.iter().any(|decision| decision.choice != Choice::Allow) {
        let generated = relation.columns.iter().zip(&mut decisions).filter(|(column, _)| column.generated);
        for (_, decision) in generated.filter(|(_, decision)| matches!(decision.choice, Choice::Allow | Choice::Redact))
        {
            decision.choice = Choice::Hide;
            decision.reason = "doubtful: generated, perhaps from a protected column".to_owned();
        }
    }
    decisions
}

fn column(engine: Engine, column: &Column, Verdict { nature, by_content }: Verdict) -> Decision {
    let is_number = matches!(column.kind, Kind::Integer | Kind::Decimal | Kind::Float);
    let is_single = !matches!(column.kind, Kind::Json | Kind::Binary) && !column.type_name.ends_with(']');
    let choice = match nature {
        Nature::Ordinary | Nature::Quasi(Quasi::Trait) => Choice::Allow,
        Nature::Identifier(identifier) if is_single => Choice::Tokenize(class(identifier).to_owned()),
        Nature::Quasi(Quasi::Birth) if dialect::may_hold_dates(engine, column.kind) && !is_year(column) => {
            Choice::Generalize(Generalization::Year)
        }
        Nature::Quasi(Quasi::Birth) if is_number && is_year(column) => Choice::Generalize(Generalization::Bucket(5)),
        Nature::Quasi(Quasi::Age) if is_number => Choice::Generalize(Generalization::Bucket(10)),
        Nature::Quasi(Quasi::Pay) => Choice::Generalize(Generalization::Bucket(10_000)),
        Nature::Quasi(Quasi::Postal) if is_single => Choice::Generalize(Generalization::Prefix(3)),
        Nature::FreeText if matches!(column.kind, Kind::Text | Kind::Json) || column.type_name.is_empty() => {
            Choice::Redact
        }
        _ => Choice::Hide,
    };
    let reason = match nature {
        Nature::Ordinary => String::new(),
        Nature::Doubtful(cause) => format!("doubtful: {cause}"),
        _ if by_content => format!("{}, by its values", nature.describe()),
        _ => nature.describe().to_owned(),
    };
    Decision { choice, reason, nature }
}

fn is_year(column: &Column) -> bool {
    let words = Words::of(&column.name);
    [words.first(), words.last()].iter().any(|word| word.ends_with("year") || *word == "yob")
}

fn class(identifier: Identifier) -> &'static str {
    match identifier {
        Identifier::Name => "name",
        Identifier::Email => "email",
        Identifier::Phone => "phone",
        Identifier::Address => "address",
        Identifier::Username => "username",
        Identifier::Device => "device",
    }
}

fn class_named_after(column: &str) -> String {
    Tokenize { column: column.to_owned(), ..Tokenize::default() }.class().chars().take(64).collect()
}
