//! Turns a rule's `rows` and `through` into one condition.

use std::collections::BTreeSet;
use std::sync::Arc;

use rowveil_crds::policy::Through;

use super::{Filter, NamePattern, Table};
use crate::parse::Lexed;
use crate::print::TemplateBuilder;
use crate::refusal::{Refusal, Result};
use crate::resolve::Resolver;
use crate::schema::{Relation, Schema};
use crate::text::Sql;

/// It is resolved and printed as a query is, so no name in it can be captured by the query around it.
pub(super) fn rows(schema: &Schema, relation: &Arc<Relation>, condition: &str) -> Result<Filter> {
    let lexed = Lexed::new(schema.dialect(), condition)?;
    lexed.with_expression(|expr, source| Resolver::for_filter(schema, source).filter(relation, expr))
}

pub(super) fn parent<'a>(schema: &'a Schema, child: &Relation, through: &Through) -> Result<&'a Arc<Relation>> {
    let name = NamePattern::parse(&through.table);
    let found = name.and_then(|name| match &name.schema {
        Some(_) => schema.relation(name.schema.as_deref(), &name.name),
        None => schema.relation(Some(&child.schema), &name.name).or_else(|| schema.relation(None, &name.name)),
    });
    found.ok_or_else(|| Refusal::not_permitted(format!("There is no table {:?}.", through.table)))
}

/// The rows of `child` whose `column` refers to a visible row of `parent`.
pub(super) fn through(schema: &Schema, child: &Relation, column: &str, parent: &Table) -> Result<Filter> {
    let position = child
        .column(column)
        .ok_or_else(|| Refusal::not_permitted(format!("{} has no column {column:?}.", child.name)))?;
    let declared = child.foreign_keys.iter().find(|key| {
        let target = schema.relation(Some(&key.parent_schema), &key.parent);
        key.columns.contains(&position) && target.is_some_and(|target| Arc::ptr_eq(target, &parent.relation))
    });
    let (own, theirs): (Vec<usize>, Vec<usize>) = match (declared, parent.relation.primary_key.as_slice()) {
        (Some(key), _) => {
            (key.columns.clone(), key.parent_columns.iter().filter_map(|name| parent.relation.column(name)).collect())
        }
        (None, [key]) => (vec![position], vec![*key]),
        (None, _) => (Vec::new(), Vec::new()),
    };
    if own.is_empty() || own.len() != theirs.len() {
        return Err(Refusal::invalid(format!(
            "{column} has no foreign key to {0}, and {0} has no primary key of one column; use rows.",
            parent.name()
        )));
    }
    let dialect = schema.dialect();
    let kinds = own
        .iter()
        .zip(&theirs)
        .filter_map(|(own, theirs)| child.columns.get(*own).zip(parent.relation.columns.get(*theirs)));
    // MySQL would match the text '42f3' with the key 42.
    if let Some((own, theirs)) =
        kinds.clone().find(|(own, theirs)| declared.is_none() && own.kind.is_number() != theirs.kind.is_number())
    {
        return Err(Refusal::invalid(format!(
            "{} is {}, but the key of {} is {}.",
            own.name,
            own.type_name,
            parent.name(),
            theirs.type_name
        )));
    }
    let (own_names, their_names): (Vec<_>, Vec<_>) = kinds
        .map(|(own, theirs)| (sql!("t0.{}", dialect.quote(&own.name)), sql!("t0.{}", dialect.quote(&theirs.name))))
        .unzip();
    let mut builder = TemplateBuilder::default();
    let from = crate::print::table_name(dialect, &parent.relation);
    builder.text(&sql!(
        "(({}) IN (SELECT {} FROM {} AS t0",
        Sql::join(own_names, ", "),
        Sql::join(their_names, ", "),
        from
    ));
    if let Some(filter) = &parent.filter {
        builder.text(&sql!(" WHERE "));
        builder.template(&filter.template);
    }
    builder.text(&sql!("))"));
    Ok(Filter {
        template: builder.finish(),
        columns: own.into_iter().collect(),
        compared: BTreeSet::new(),
        parent: Some(parent.relation.clone()),
        may_read_itself: false,
    })
}

pub(super) fn both(first: Filter, second: Filter) -> Filter {
    let mut builder = TemplateBuilder::default();
    for (lead, filter) in [("(", &first), (" AND ", &second)] {
        builder.text(&lead.into());
        builder.template(&filter.template);
    }
    builder.text(&sql!(")"));
    Filter {
        template: builder.finish(),
        columns: &first.columns | &second.columns,
        compared: &first.compared | &second.compared,
        parent: first.parent.or(second.parent),
        may_read_itself: first.may_read_itself || second.may_read_itself,
    }
}
