//! Whether a role's rules and operations fit the live schema, as the gateway would judge it.

use rowveil_crds::tool::DatabaseToolSpec;
use rowveil_sql::Problem;

use super::finding::Draft;
use crate::author::classify::{Nature, Survey};
use crate::author::project::{RoleView, named_columns, role_path};
use crate::operation::Operation;

pub fn rules(view: &RoleView<'_>) -> Vec<Draft> {
    let draft = |Problem { rule, message }: &Problem| {
        let draft = Draft::error("mismatch", message);
        let function = view.role.functions.iter().position(|function| function.name == *rule);
        match (view.rule(rule), function) {
            (_, Some(index)) if message.contains("function \"") => draft
                .help("correct the name, and add trusted: true only after reading the function")
                .at(format!("{}.functions[{index}]", role_path(view.policy, view.role))),
            (Some(spec), _) if message.contains("row filter") => {
                let field = if spec.rows.is_some() { "rows" } else { "through" };
                draft.help(format!("correct {field}")).at(format!("{}.{field}", view.path(rule, None)))
            }
            (spec, _) => {
                let cause = message.split("; ").next().unwrap_or_default();
                let mut columns = spec.into_iter().flat_map(named_columns).map(|(_, _, name)| name);
                let column = columns
                    .find(|it| cause.contains(&format!("column {it:?}")) || cause.contains(&format!(".{it} is ")));
                draft.help("choose a treatment that suits the column's type").at(view.path(rule, column))
            }
        }
    };
    view.catalog.problems().iter().map(draft).collect()
}

pub fn operations(view: &RoleView<'_>, tool: &DatabaseToolSpec) -> Vec<Draft> {
    let granted = tool.operations.iter().enumerate().filter(|(_, it)| view.role.operations.contains(&it.name));
    let draft = |(index, declared): (usize, &rowveil_crds::tool::Operation)| {
        let cause = Operation::new(declared, tool).resolve(&view.catalog, view.schema).err()?;
        let draft = Draft::new(super::Severity::Error, "operation", format!("{} is withdrawn: {cause}", declared.name));
        Some(
            draft.help("correct the SQL, or let the role see what it uses").at(format!("spec.operations[{index}].sql")),
        )
    };
    granted.filter_map(draft).collect()
}

/// Most often a column that `"*"` took in.
pub fn plain_columns<'a>(view: &RoleView<'a>, survey: &Survey<'a>) -> Vec<Draft> {
    let mut drafts = Vec::new();
    for (table, relation) in view.tables() {
        let plain: std::collections::HashSet<_> =
            table.columns().filter(|it| it.treatment.is_plain()).map(|it| &it.column.name).collect();
        for (column, verdict) in relation.columns.iter().zip(survey.verdicts(relation)) {
            let help = match verdict.nature {
                _ if !plain.contains(&column.name) => continue,
                Nature::Secret | Nature::Official => "hide it",
                Nature::Identifier(_) => "tokenize or hide it",
                _ => continue,
            };
            let message =
                format!("{}.{} is plain, and is named like {}", table.label(), column.name, verdict.nature.describe());
            drafts.push(
                Draft::warning("plain-personal-data", message)
                    .help(help)
                    .at(view.path(table.rule(), Some(&column.name))),
            );
        }
    }
    drafts
}
