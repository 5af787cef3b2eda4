//! The people in a table, and the columns by which a role could tell them apart.

use std::collections::BTreeSet;

use rowveil_crds::policy::{Generalization, Generalize, Granularity, Role, TableRule, Tokenize};
use rowveil_sql::{Column, Join, Kind, NamePattern, Relation, Schema, Table, Treatment};

use super::report::Step;
use crate::author::classify::{self, Nature, Subject, Survey, Topic, Words};
use crate::author::project::RoleView;
use crate::author::{dialect, text};

pub struct Population<'a> {
    pub view: &'a RoleView<'a>,
    table: &'a Table,
    /// Tables that hold at most one more row about each person, such as their address.
    joins: Vec<Join<'a>>,
    pub quasi: Vec<Quasi<'a>>,
    /// Columns that name a person outright, and that the role reads.
    pub identifiers: Vec<String>,
    pub tokenized: Vec<String>,
    /// Tokenized columns in which the role can look up a value that it knows.
    pub lookups: Vec<String>,
}

pub struct Quasi<'a> {
    /// 0 for the table of people, and then each join. A home and a work address are two joins to one column.
    tables: Vec<usize>,
    label: String,
    column: &'a Column,
    treatment: &'a Treatment,
    /// Ever coarser. After the last, the column is hidden.
    ladder: Vec<Generalization>,
}

/// Whether `[table.]column` means this one.
pub fn is_named(name: &str, relation: &Relation, column: &str) -> bool {
    let (table, schema) = (&relation.name, &relation.schema);
    let names = [column.to_owned(), format!("{table}.{column}"), format!("{schema}.{table}.{column}")];
    names.iter().any(|known| known.to_lowercase() == name.trim().to_lowercase())
}

impl<'a> Population<'a> {
    /// `chosen` replaces the quasi-identifiers that names suggest.
    pub fn all(view: &'a RoleView<'a>, survey: &Survey<'a>, chosen: &[String]) -> Vec<Self> {
        let is_chosen =
            |it: &Relation| it.columns.iter().any(|column| chosen.iter().any(|name| is_named(name, it, &column.name)));
        let mut tables: Vec<_> =
            view.tables().map(|(table, relation)| (table, relation, survey.subject(relation))).collect();
        tables.retain(|(_, relation, subject)| subject.is_personal() || is_chosen(relation));
        tables.sort_by_key(|(_, _, subject)| *subject != Subject::People);
        let (mut all, mut joined) = (Vec::new(), BTreeSet::new());
        for (table, _, subject) in tables {
            if subject != Subject::People && joined.contains(table.label()) {
                continue;
            }
            let mut joins = view.catalog.joins(table);
            joins.retain(|join| {
                let is_one_to_one = table.primary_key() == join.columns || table.unique_keys().contains(&join.columns);
                let parent = view.relation(join.parent).filter(|_| !std::ptr::eq(join.parent, table));
                parent.is_some_and(|parent| match survey.subject(parent) {
                    Subject::Particulars => true,
                    Subject::People => is_one_to_one,
                    _ => is_chosen(parent),
                })
            });
            joined.extend(joins.iter().map(|join| join.parent.label()));
            let population = Self::new(view, survey, table, joins, chosen);
            all.extend((!population.quasi.is_empty() || !population.identifiers.is_empty()).then_some(population));
        }
        all
    }

    fn new(
        view: &'a RoleView<'a>,
        survey: &Survey<'a>,
        table: &'a Table,
        joins: Vec<Join<'a>>,
        chosen: &[String],
    ) -> Self {
        let mut quasi: Vec<Quasi<'a>> = Vec::new();
        let (mut identifiers, mut tokenized, mut lookups) = (Vec::new(), Vec::new(), Vec::new());
        for (index, table) in [table].into_iter().chain(joins.iter().map(|join| join.parent)).enumerate() {
            let Some(relation) = view.relation(table) else { continue };
            let verdicts = survey.verdicts(relation);
            for rowveil_sql::VisibleColumn { column, treatment } in table.columns() {
                let Some(verdict) = relation.column(&column.name).and_then(|at| verdicts.get(at)) else { continue };
                let label = if index == 0 { column.name.clone() } else { format!("{}.{}", table.label(), column.name) };
                let is_identifier = matches!(verdict.nature, Nature::Identifier(_) | Nature::Official);
                let is_quasi = match verdict.nature {
                    _ if !chosen.is_empty() => chosen.iter().any(|name| is_named(name, relation, &column.name)),
                    Nature::Quasi(quasi) => quasi != classify::Quasi::Pay,
                    // The last digits of a phone number are as good as a postal code.
                    _ if is_identifier => matches!(treatment, Treatment::Generalize(_)),
                    // `city_id` tells what `city` does.
                    _ => Words::of(&column.name).without_last(Topic::Key).ends_in(Topic::Trait),
                };
                match treatment {
                    _ if [&identifiers, &tokenized, &lookups].iter().any(|list| list.contains(&label)) => {}
                    Treatment::Tokenize { lookup: false, .. } => tokenized.push(label),
                    Treatment::Tokenize { lookup: true, .. } if !is_quasi => lookups.push(label),
                    Treatment::Redact => {}
                    _ if is_quasi => match quasi.iter_mut().find(|it| std::ptr::eq(it.column, column)) {
                        Some(earlier) => earlier.tables.push(index),
                        None => {
                            let ladder = ladder(view.schema, column, verdict.nature, treatment);
                            quasi.push(Quasi { tables: vec![index], label, column, treatment, ladder });
                        }
                    },
                    _ if is_identifier && treatment.is_plain() => identifiers.push(label),
                    _ => {}
                }
            }
        }
        Self { view, table, joins, quasi, identifiers, tokenized, lookups }
    }

    pub fn label(&self) -> &str {
        self.table.label()
    }

    fn tables(&self) -> impl Iterator<Item = &'a Table> {
        [self.table].into_iter().chain(self.joins.iter().map(|join| join.parent))
    }

    /// Those that may decide which of its rows a caller sees.
    pub fn attributes(&self) -> BTreeSet<String> {
        let rules = self.tables().filter_map(|table| self.view.rule(table.rule()));
        let attributes = |rule: &TableRule| match rule.through {
            Some(_) => self.view.catalog.filter_attributes().clone(),
            None => rule.rows.iter().flat_map(|rows| text::attributes(rows)).collect(),
        };
        rules.flat_map(attributes).collect()
    }

    /// A caller's query for how many groups there are of each size.
    pub fn sql(&self, levels: &[usize]) -> String {
        let quote = |name: &str| self.view.catalog.engine().quote_name(name);
        let name = |table: &Table| format!("{}.{}", quote(table.schema()), quote(table.name()));
        let mut from = format!("{} AS p0", name(self.table));
        for (index, join) in (1..).zip(&self.joins) {
            let pairs = join.columns.iter().zip(&join.parent_columns);
            let on: Vec<_> =
                pairs.map(|(own, theirs)| format!("p0.{} = p{index}.{}", quote(own), quote(theirs))).collect();
            from += &format!(" LEFT JOIN {} AS p{index} ON {}", name(join.parent), on.join(" AND "));
        }
        let shown = self.quasi.iter().zip(levels).filter(|(quasi, level)| **level < quasi.height());
        let keys: Vec<_> = shown
            .flat_map(|(it, _)| it.tables.iter().map(|index| format!("p{index}.{}", quote(&it.column.name))))
            .collect();
        let group_by = if keys.is_empty() { String::new() } else { format!(" GROUP BY {}", keys.join(", ")) };
        format!("SELECT n, count(*) FROM (SELECT count(*) AS n FROM {from}{group_by}) AS g GROUP BY n")
    }

    /// The role, with each quasi-identifier generalized to its level.
    pub fn role_at(&self, levels: &[usize]) -> Role {
        let mut role = self.view.role.clone();
        for table in self.tables() {
            let coarser = |column: &Column| {
                let (quasi, level) = self.quasi.iter().zip(levels).find(|(it, _)| std::ptr::eq(it.column, column))?;
                quasi.generalization(*level)
            };
            let (Some(old), Some(relation)) = (self.view.rule(table.rule()), self.view.relation(table)) else {
                continue;
            };
            let name = text::rule_name(self.view.schema, relation);
            let mut rule =
                TableRule { name, rows: old.rows.clone(), through: old.through.clone(), ..TableRule::default() };
            for it in table.columns() {
                let column = it.column.name.clone();
                match (coarser(it.column), it.treatment) {
                    (Some(how), _) | (None, &Treatment::Generalize(how)) => rule.generalize.push(entry(column, how)),
                    (None, Treatment::Tokenize { class, lookup }) => {
                        rule.tokenize.push(Tokenize { column, class: Some(class.to_string()), lookup: *lookup });
                    }
                    (None, Treatment::Allow | Treatment::Verbatim) => rule.allow.push(column),
                    (None, Treatment::Redact) => {}
                }
            }
            let is_pattern = NamePattern::parse(&old.name).is_some_and(|name| name.is_pattern);
            role.tables.retain(|own| own.name != rule.name && (is_pattern || own.name != old.name));
            role.tables.push(rule);
        }
        role
    }
}

impl Quasi<'_> {
    pub fn describe(&self) -> String {
        if self.treatment.is_plain() { self.label.clone() } else { format!("{} ({})", self.label, self.treatment) }
    }

    /// The level at which it is hidden.
    pub fn height(&self) -> usize {
        self.ladder.len() + 1
    }

    /// What to write in the policy for this level.
    pub fn step(&self, level: usize) -> Option<Step> {
        let generalize = self.generalization(level).map(text::generalize_fields);
        (level > 0).then(|| Step { column: self.label.clone(), generalize })
    }

    fn generalization(&self, level: usize) -> Option<Generalization> {
        self.ladder.get(level.checked_sub(1)?).copied()
    }
}

/// Each step must merge whole groups of the one before, or the search could not rule steps out.
fn ladder(schema: &Schema, column: &Column, nature: Nature, treatment: &Treatment) -> Vec<Generalization> {
    use Generalization::*;
    use classify::Quasi::{Age, Birth, Coordinate, Postal};
    let is_number = matches!(column.kind, Kind::Integer | Kind::Decimal | Kind::Float);
    match (treatment, nature) {
        (Treatment::Generalize(Day), _) => vec![Month, Year],
        (Treatment::Generalize(Month), _) => vec![Year],
        (Treatment::Generalize(Prefix(length)), _) => (1..(*length).min(7)).rev().map(Prefix).collect(),
        (Treatment::Generalize(Suffix(length)), _) => (1..(*length).min(7)).rev().map(Suffix).collect(),
        (Treatment::Generalize(Bucket(width)), _) => {
            [2, 4, 20].iter().filter_map(|times| width.checked_mul(*times)).map(Bucket).collect()
        }
        (Treatment::Generalize(Year | Domain) | Treatment::Tokenize { .. } | Treatment::Redact, _) => Vec::new(),
        _ if column.kind == Kind::Timestamp => vec![Day, Month, Year],
        _ if column.kind == Kind::Date => vec![Month, Year],
        (_, Nature::Quasi(Birth)) if dialect::may_hold_dates(schema.engine, column.kind) => vec![Month, Year],
        (_, Nature::Quasi(Postal)) => (1..5).rev().map(Prefix).collect(),
        (_, Nature::Quasi(Age | Birth)) if is_number => vec![Bucket(5), Bucket(10), Bucket(20)],
        (_, Nature::Quasi(Coordinate)) if is_number => vec![Bucket(1), Bucket(10)],
        _ if is_number && !Words::of(&column.name).ends_in(Topic::Key) => [10, 100, 1000, 10_000].map(Bucket).into(),
        _ => Vec::new(),
    }
}

fn entry(column: String, generalization: Generalization) -> Generalize {
    let mut entry = Generalize { column, ..Generalize::default() };
    match generalization {
        Generalization::Year => entry.to = Some(Granularity::Year),
        Generalization::Month => entry.to = Some(Granularity::Month),
        Generalization::Day => entry.to = Some(Granularity::Day),
        Generalization::Domain => entry.to = Some(Granularity::Domain),
        Generalization::Prefix(length) => entry.prefix = Some(length),
        Generalization::Suffix(length) => entry.suffix = Some(length),
        Generalization::Bucket(width) => entry.bucket = Some(width),
    }
    entry
}
