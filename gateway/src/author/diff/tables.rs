//! The tables, columns and rows that a role gains or loses.

use std::collections::{BTreeMap, BTreeSet};

use rowveil_crds::policy::Generalization;
use rowveil_sql::{NamePattern, Relation, Schema, Table, Treatment};

use super::Pair;
use super::change::{Change, Effect};
use super::rows::{Conditions, conditions};
use crate::author::project::RoleView;
use crate::author::sketch::{OTHER_COLUMNS, is_in};
use crate::author::text::{self, rule_name};

/// A table as one version of a role sees it.
struct Seen<'a> {
    view: &'a RoleView<'a>,
    table: &'a Table,
    conditions: Conditions,
}

pub fn compare(schema: &Schema, views: &Pair<RoleView<'_>>, live: Option<&Schema>) -> Vec<Change> {
    let (mut changes, mut rule_pairs) = (Vec::new(), BTreeSet::new());
    let mut relations: Vec<_> = schema.relations.iter().collect();
    // A pattern's stand-in speaks for a pair of rules, and the shortest name says it best.
    relations.sort_by_key(|it| stands_for_many(it).then(|| it.schema.len() + it.name.len()));
    for relation in relations {
        let [old, new] = views.each_ref().map(|view| {
            let (view, table) = view.as_ref().and_then(|view| Some((view, view.table(relation)?)))?;
            table.columns().next().and(Some(Seen { view, table, conditions: conditions(view, table)? }))
        });
        let rules = [&old, &new].map(|seen| seen.as_ref().map(|seen| seen.table.rule()));
        if stands_for_many(relation) && !rule_pairs.insert(rules) {
            continue;
        }
        let name = rule_name(schema, relation).replace('"', "");
        let what = match (stands_for_many(relation), live) {
            (true, Some(_)) => "later tables that match {}",
            (true, None) => "the tables that match {}",
            (false, Some(live)) if !is_in(live, relation) => "the table {} (not in the database yet)",
            (false, _) => "the table {}",
        };
        match (&old, &new) {
            (None, None) => {}
            (Some(_), None) => changes.push(Effect::Narrows.change(format!("loses {what}"), [&name])),
            (None, Some(new)) => changes.push(match new.conditions.is_empty() {
                true => Effect::Widens.change(format!("gains {what}, all rows: {{}}"), [&name, &new.columns()]),
                false => Effect::Widens.change(
                    format!("gains {what}, where {{}}: {{}}"),
                    [&name, &wording(new.conditions.values()), &new.columns()],
                ),
            }),
            (Some(old), Some(new)) => {
                changes.extend(compare_rows(&name, old, new));
                changes.extend(compare_tolerance(&name, old, new));
                changes.extend(compare_columns(&name, relation, old, new));
                // A pattern never matched it if it is a view, and only the database knows.
                let was_matched = NamePattern::parse(old.table.rule()).is_some_and(|rule| rule.is_pattern);
                let is_named = NamePattern::parse(new.table.rule()).is_some_and(|rule| !rule.is_pattern);
                if live.is_none() && was_matched && is_named && new.view.rule(old.table.rule()).is_some() {
                    changes.push(
                        Effect::Widens.change("gains {} if it is a view; compare with a database to be sure", [&name]),
                    );
                }
            }
        }
    }
    changes
}

fn stands_for_many(relation: &Relation) -> bool {
    relation.schema.contains('*') || relation.name.contains('*')
}

fn wording<'a>(conditions: impl Iterator<Item = &'a String>) -> String {
    conditions.map(String::as_str).collect::<Vec<_>>().join(", and ")
}

impl Seen<'_> {
    fn columns(&self) -> String {
        let each = self.table.columns().map(|it| {
            let name = if it.column.name == OTHER_COLUMNS { "any other column" } else { &it.column.name };
            if *it.treatment == Treatment::Allow {
                name.to_owned()
            } else {
                format!("{name} ({})", text::treatment(Some(it.treatment)))
            }
        });
        let list = each.collect::<Vec<_>>().join(", ");
        list.strip_prefix("any other column").map_or(list.clone(), |rest| format!("every column{rest}"))
    }

    /// The other columns whose tokens can be matched with this one's.
    fn peers(&self, column: &str, wanted: &str) -> BTreeSet<(&str, &str, &str)> {
        let all = self.view.catalog.tables().flat_map(|table| table.columns().map(move |column| (table, column)));
        let alike =
            all.filter(|(_, it)| matches!(it.treatment, Treatment::Tokenize { class, .. } if **class == *wanted));
        let others = alike.filter(|(table, it)| !std::ptr::eq(*table, self.table) || it.column.name != column);
        others.map(|(table, it)| (table.schema(), table.name(), it.column.name.as_str())).collect()
    }
}

fn compare_rows(name: &str, old: &Seen<'_>, new: &Seen<'_>) -> Option<Change> {
    let only_in = |one: &Conditions, other: &Conditions| {
        wording(one.iter().filter(|(form, _)| !other.contains_key(*form)).map(|(_, wording)| wording))
    };
    let (dropped, added) = (only_in(&old.conditions, &new.conditions), only_in(&new.conditions, &old.conditions));
    Some(match (dropped.is_empty(), added.is_empty()) {
        (true, true) => return None,
        (true, false) => Effect::Narrows.change("loses rows of {}: it now needs {}", [name, &added]),
        (false, true) if new.conditions.is_empty() => {
            Effect::Widens.change("gains all rows of {}: it no longer needs {}", [name, &dropped])
        }
        (false, true) => Effect::Widens.change("gains rows of {}: it no longer needs {}", [name, &dropped]),
        (false, false) => Effect::Widens.change("may gain rows of {}: {} becomes {}", [name, &dropped, &added]),
    })
}

/// Without `mayBeAbsent`, a wildcard stops when what the rule protects is renamed. With it, the wildcard serves that.
fn compare_tolerance(name: &str, old: &Seen<'_>, new: &Seen<'_>) -> Option<Change> {
    let (was, is) = (old.view.rule(old.table.rule())?, new.view.rule(new.table.rule())?);
    if was.name != is.name || was.may_be_absent == is.may_be_absent {
        return None;
    }
    let has_wildcard = is.allow.iter().chain(&is.verbatim).any(|column| column == "*")
        || new.view.catalog.tables().any(|table| table.rule().contains('*'));
    has_wildcard.then(|| match is.may_be_absent {
        true => Effect::Widens.change("may see {} unprotected after a rename: its rule gains mayBeAbsent", [name]),
        false => {
            Effect::Narrows.change("no longer sees {} unprotected after a rename: its rule loses mayBeAbsent", [name])
        }
    })
}

fn compare_columns(table: &str, relation: &Relation, old: &Seen<'_>, new: &Seen<'_>) -> Vec<Change> {
    let [before, after] = [old, new]
        .map(|seen| seen.table.columns().map(|it| (&it.column.name, it.treatment)).collect::<BTreeMap<_, _>>());
    let change = |column: &String| {
        let (before, after) = (before.get(column).copied(), after.get(column).copied());
        let (what, name) = match column.as_str() {
            OTHER_COLUMNS => ("any other column of {}", table.to_owned()),
            _ => ("the column {}", format!("{table}.{column}")),
        };
        let [was, is] = [before, after].map(text::treatment);
        Some(match (before, after) {
            _ if before == after => return None,
            (None, _) => Effect::Widens.change(format!("gains {what}, {is}"), [&name]),
            (_, None) => Effect::Narrows.change(format!("loses {what}, which was {was}"), [&name]),
            (Some(before), Some(after)) => {
                let effect = match (before, after) {
                    (
                        Treatment::Tokenize { class: old_class, lookup: had },
                        Treatment::Tokenize { class, lookup: has },
                    ) => {
                        let links_more =
                            class != old_class && !new.peers(column, class).is_subset(&old.peers(column, old_class));
                        if had == has && !links_more {
                            Effect::Neutral
                        } else {
                            Effect::widens_if(links_more || *has && !had)
                        }
                    }
                    _ => Effect::widens_if(!reveals_no_more(after, before)),
                };
                effect.change(format!("sees {what} {is}, which was {was}"), [&name])
            }
        })
    };
    relation.columns.iter().filter_map(|column| change(&column.name)).collect()
}

/// Whether all that `new` tells could be worked out under `old`.
fn reveals_no_more(new: &Treatment, old: &Treatment) -> bool {
    use Generalization::*;
    match (old, new) {
        (Treatment::Verbatim, _) => true,
        (_, Treatment::Verbatim) => false,
        (Treatment::Allow, _) => true,
        (Treatment::Generalize(old), Treatment::Generalize(new)) => match (old, new) {
            (Day, Month | Year) | (Month, Year) => true,
            (Prefix(old), Prefix(new)) | (Suffix(old), Suffix(new)) => new <= old,
            (Bucket(old), Bucket(new)) => new.is_multiple_of(*old),
            _ => false,
        },
        _ => false,
    }
}
