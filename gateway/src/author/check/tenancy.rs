//! Where the schema lets one tenant's rows show through, or be changed by, another's.

use std::collections::BTreeSet;

use rowveil_crds::tool::DatabaseToolSpec;
use rowveil_sql::{ForeignKey, Kind, Relation, Table};

use super::finding::{Draft, Severity};
use crate::author::classify::{Topic, Words};
use crate::author::links::parent;
use crate::author::project::RoleView;
use crate::author::text::{attributes, mentions, some_of};

struct Checker<'a> {
    view: &'a RoleView<'a>,
    /// The words of the role's operations that write.
    written: BTreeSet<String>,
    drafts: Vec<Draft>,
}

pub fn check(view: &RoleView<'_>, tool: &DatabaseToolSpec) -> Vec<Draft> {
    let writes = tool.operations.iter().filter(|it| it.writes && view.role.operations.contains(&it.name));
    let mut checker = Checker { view, written: writes.flat_map(|it| mentions(&it.sql)).collect(), drafts: Vec::new() };
    let tenant_columns: BTreeSet<_> = (view.tables())
        .flat_map(|(_, relation)| checker.scope(relation).into_iter().map(|position| name(relation, position)))
        .filter(|name| Words::of(name).has(Topic::Tenant) || Words::of(name).has(Topic::LikelyTenant))
        .collect();
    for relation in &view.schema.relations {
        for key in &relation.foreign_keys {
            checker.cascade(relation, key);
        }
    }
    for (table, relation) in view.tables() {
        if table.is_filtered() {
            checker.unique_keys(table, relation);
            checker.references(table, relation);
        } else if !table.is_view() {
            checker.missing_filter(table, relation, &tenant_columns);
        }
        checker.triggers(table, relation);
    }
    checker.drafts
}

impl Checker<'_> {
    /// The columns that tie a row to its tenant. Empty unless what the role sees depends on the caller.
    fn scope(&self, relation: &Relation) -> BTreeSet<usize> {
        let Some(rule) = self.view.table(relation).and_then(|table| self.view.rule(table.rule())) else {
            return BTreeSet::new();
        };
        let rows = rule.rows.as_deref().unwrap_or_default();
        // Of `tenant_id = :tenant AND NOT deleted`, only the first half tells tenants apart.
        let lower = rows.to_lowercase();
        let keyed: Vec<_> = lower.split(" and ").filter(|part| !attributes(part).is_empty()).collect();
        let words = if keyed.is_empty() { mentions(rows) } else { mentions(&keyed.join(" ")) };
        let named = (0..relation.columns.len()).filter(|at| words.contains(&name(relation, *at).to_lowercase()));
        named.chain(rule.through.as_ref().and_then(|through| relation.column(&through.column))).collect()
    }

    /// These matter only to a role that writes to the table.
    fn report(&mut self, written: &Table, code: &'static str, message: String, help: String) {
        let (severity, message) = match self.written.contains(&written.name().to_lowercase()) {
            true => (Severity::Warning, message),
            false => (Severity::Note, format!("{message} (once an operation writes to {})", written.label())),
        };
        self.drafts.push(Draft::new(severity, code, message).help(help).at(self.view.path(written.rule(), None)));
    }

    fn missing_filter(&mut self, table: &Table, relation: &Relation, tenant_columns: &BTreeSet<&str>) {
        let filtered_parent = relation.foreign_keys.iter().find_map(|key| {
            let parent = self.view.table(parent(self.view.schema, key)?).filter(|parent| parent.is_filtered())?;
            Some((name(relation, *key.columns.last()?), parent.label()))
        });
        let (cause, help) =
            match (filtered_parent, relation.columns.iter().find(|it| tenant_columns.contains(&*it.name))) {
                (Some((column, parent)), _) => (
                    format!("it belongs to {parent}, which is filtered"),
                    format!("add through: {{column: {column}, table: {parent}}}"),
                ),
                (None, Some(column)) => (
                    format!("other tables are filtered by {}", column.name),
                    format!("add rows, with a condition on {}", column.name),
                ),
                (None, None) => return,
            };
        let draft =
            Draft::warning("unfiltered-child", format!("all rows of {} are visible, though {cause}", table.label()));
        self.drafts.push(draft.help(help).at(self.view.path(table.rule(), None)));
    }

    fn unique_keys(&mut self, table: &Table, relation: &Relation) {
        let scope = self.scope(relation);
        for index in relation.indexes.iter().filter(|index| index.unique) {
            // A key that holds the tenant, or a reference to one of its rows, cannot meet another tenant's.
            let references = relation.foreign_keys.iter().filter(|key| self.is_filtered(parent(self.view.schema, key)));
            let is_scoped = index.columns.iter().any(|column| scope.contains(column))
                || references.into_iter().any(|key| key.columns.iter().all(|column| index.columns.contains(column)));
            let is_surrogate = index.columns == relation.primary_key
                && matches!(index.columns.as_slice(), [only] if relation.columns.get(*only).is_some_and(|column| {
                    column.has_default || matches!(column.kind, Kind::Integer | Kind::Uuid)
                }));
            if !is_scoped && !is_surrogate {
                let (label, columns) = (table.label(), names(relation, index.columns.iter().copied()));
                let message = format!(
                    "{label} ({columns}) is unique across tenants, so a conflict tells that another one has a value"
                );
                let help = match names(relation, scope.iter().copied()) {
                    tenant if tenant.is_empty() => "add the tenant's column to the key".to_owned(),
                    tenant => format!("make the key ({tenant}, {columns})"),
                };
                self.report(table, "cross-tenant-unique", message, help);
            }
        }
    }

    fn references(&mut self, table: &Table, relation: &Relation) {
        for key in relation.foreign_keys.iter().filter(|key| self.crosses(relation, key)).collect::<Vec<_>>() {
            if self.is_filtered(parent(self.view.schema, key)) {
                let columns = names(relation, key.columns.iter().copied());
                let message = format!(
                    "the foreign key from {} ({columns}) accepts another tenant's row of {}",
                    table.label(),
                    key.parent
                );
                self.report(
                    table,
                    "cross-tenant-reference",
                    message,
                    "add the tenant's column to both ends of the key".to_owned(),
                );
            }
        }
    }

    fn cascade(&mut self, child: &Relation, key: &ForeignKey) {
        let view = self.view;
        let Some(table) = parent(view.schema, key).and_then(|parent| view.table(parent)) else { return };
        if key.cascades() && self.is_filtered(Some(child)) && self.crosses(child, key) {
            let message = format!("a change to {} can cascade to other tenants' rows of {}", table.label(), child.name);
            let help =
                format!("make the foreign key {} RESTRICT, or add the tenant's column to both of its ends", key.name);
            self.report(table, "cross-tenant-cascade", message, help);
        }
    }

    fn triggers(&mut self, table: &Table, relation: &Relation) {
        let is_written = self.written.contains(&table.name().to_lowercase());
        let has_tenants = table.is_filtered() || is_written && self.view.catalog.tables().any(Table::is_filtered);
        if has_tenants && !relation.triggers.is_empty() {
            let message = format!(
                "no filter binds the triggers on {} ({}), so they can read or change other tenants' rows",
                table.label(),
                some_of(&relation.triggers)
            );
            self.report(
                table,
                "cross-tenant-trigger",
                message,
                "make sure that each keeps to the changed row's tenant".to_owned(),
            );
        }
    }

    fn is_filtered(&self, relation: Option<&Relation>) -> bool {
        relation.and_then(|relation| self.view.table(relation)).is_some_and(Table::is_filtered)
    }

    /// Whether the key can link a visible row of one table to a hidden row of the other.
    fn crosses(&self, child: &Relation, key: &ForeignKey) -> bool {
        let scope = self.scope(child);
        !key.columns.iter().any(|column| scope.contains(column))
    }
}

fn name(relation: &Relation, position: usize) -> &str {
    relation.columns.get(position).map_or("", |column| &column.name)
}

fn names(relation: &Relation, positions: impl Iterator<Item = usize>) -> String {
    positions.map(|position| name(relation, position)).collect::<Vec<_>>().join(", ")
}
