//! Which treatment a rule gives to each column of a relation.

use rowveil_crds::policy::{Generalization, TableRule};

use super::Treatment;
use crate::dialect::Dialect;
use crate::schema::{Column, Kind, Relation, same_ignoring_case};

/// One treatment for each column, and how the rule misses the relation.
pub(super) struct Columns {
    pub(super) treatments: Vec<Option<Treatment>>,
    pub(super) faults: Vec<String>,
    /// Whether `"*"` may have let through a column that the rule meant to protect under another name.
    pub(super) unsafe_to_serve: bool,
}

pub(super) fn treat(dialect: &dyn Dialect, rule: &TableRule, is_exact: bool, relation: &Relation) -> Columns {
    let TableRule { name: _, rows: _, through: _, allow, verbatim, hide, tokenize, generalize, redact, may_be_absent } =
        rule;
    let has_star = |list: &[String]| list.iter().any(|name| name == "*");
    let rest =
        [(allow, Treatment::Allow), (verbatim, Treatment::Verbatim)].into_iter().find(|(list, _)| has_star(list));
    let rest = rest.map(|(_, treatment)| treatment);
    // A generated column may restate a protected one.
    let treatments = relation.columns.iter().map(|column| rest.clone().filter(|_| !column.generated)).collect();
    let mut columns = Columns { treatments, faults: Vec::new(), unsafe_to_serve: false };

    // Names may differ only in case, so the stricter treatments come last and win.
    let each = |list, treatment: Option<Treatment>| <[String]>::iter(list).map(move |name| (name, treatment.clone()));
    let entries = each(verbatim, Some(Treatment::Verbatim))
        .chain(each(allow, Some(Treatment::Allow)))
        .chain(each(redact, Some(Treatment::Redact)))
        .chain(generalize.iter().map(|entry| (&entry.column, entry.generalization().map(Treatment::Generalize))))
        .chain(tokenize.iter().map(|entry| {
            (&entry.column, Some(Treatment::Tokenize { class: entry.class().into(), lookup: entry.lookup }))
        }))
        .chain(each(hide, None));
    for (name, treatment) in entries.filter(|(name, _)| *name != "*") {
        let is_spelled_exactly = relation.columns.iter().any(|column| column.name == *name);
        let same = if is_spelled_exactly { str::eq } else { same_ignoring_case };
        let mut found = false;
        for (column, slot) in
            relation.columns.iter().zip(&mut columns.treatments).filter(|(column, _)| same(&column.name, name))
        {
            found = true;
            let misfit = treatment.as_ref().and_then(|treatment| misfit(dialect, treatment, column));
            *slot = treatment.clone().filter(|_| misfit.is_none());
            columns.faults.extend(misfit.map(|needed| {
                format!(
                    "{}.{name} is {}, but its treatment needs {needed}, so it is hidden",
                    relation.name, column.type_name
                )
            }));
        }
        if !found && is_exact && !may_be_absent {
            let exposes = rest.is_some() && !treatment.as_ref().is_some_and(Treatment::is_plain);
            columns.unsafe_to_serve |= exposes;
            let outcome = if exposes { ", so the table is withdrawn" } else { "" };
            let hint = super::build::hint(name, relation.columns.iter().map(|column| column.name.as_str()));
            columns.faults.push(format!("{} has no column {name:?}{outcome}; {hint}", relation.name));
        }
    }
    columns
}

/// What `treatment` needs, if `column` is not that.
fn misfit(dialect: &dyn Dialect, treatment: &Treatment, column: &Column) -> Option<&'static str> {
    use Generalization::*;
    let (fits, needed): (fn(Kind) -> bool, _) = match treatment {
        Treatment::Generalize(Year | Month | Day) => (Kind::is_moment, "a date or a timestamp"),
        Treatment::Generalize(Bucket(_)) => (Kind::is_number, "a number"),
        Treatment::Generalize(Domain) => (|kind| kind == Kind::Text, "text"),
        Treatment::Redact => (|kind| matches!(kind, Kind::Text | Kind::Json), "text or JSON"),
        Treatment::Generalize(Prefix(_) | Suffix(_))
        | Treatment::Tokenize { .. }
        | Treatment::Allow
        | Treatment::Verbatim => {
            return None;
        }
    };
    (!dialect.may_hold(column, fits)).then_some(needed)
}
