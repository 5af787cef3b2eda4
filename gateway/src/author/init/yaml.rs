//! Writes the drafts. They are written by hand, since the reasons are comments.

use rowveil_sql::{Relation, Schema};

use super::UNSET;
use super::columns::{Choice, Decision};
use super::tenants::{Scope, Tenancy};
use crate::author::text::{generalize_fields, printable, rule_name, scalar, variables};

const HEADER: &str = "apiVersion: rowveil.dev/v1alpha1";
const WIDTH: usize = 100;

pub struct Draft<'a> {
    pub schema: &'a Schema,
    pub tenancy: Tenancy<'a>,
    pub tables: Vec<TableDraft<'a>>,
}

pub struct TableDraft<'a> {
    pub relation: &'a Relation,
    pub decisions: Vec<Decision>,
    /// Why its rule is written as a comment.
    pub withheld: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    /// An agent in a cluster, who works for one tenant.
    Agent,
    /// The owner of a laptop, who has no attributes.
    Local,
}

pub fn tool(name: &str, url: &str) -> String {
    let (quoted, secret) = (scalar(name), scalar(&format!("{name}-db")));
    let mut lines = vec![
        format!("{HEADER}\nkind: DatabaseTool\nmetadata:\n  name: {quoted}\nspec:\n  source:"),
        format!("    url: {}", scalar(url)),
    ];
    let variables = variables(url);
    if !variables.is_empty() {
        lines.push("    env:  # From a Secret in a cluster, and from the environment elsewhere.".to_owned());
    }
    for variable in variables {
        let (key, variable) = (scalar(&variable.to_lowercase()), scalar(variable));
        lines.push(format!("      - {{name: {variable}, secretKeyRef: {{name: {secret}, key: {key}}}}}"));
    }
    lines.push(format!("  policyRef:\n    name: {quoted}\n"));
    lines.join("\n")
}

impl Draft<'_> {
    pub fn policy(&self, name: &str, audience: Audience) -> String {
        let filters = audience == Audience::Agent && self.tenancy.is_sure;
        let mut lines = vec![
            "# A draft from names, types and a sample of rows. Review it: a guess can be wrong either way.".to_owned(),
            "# Whatever is not listed, such as a column added later, does not exist for the role.".to_owned(),
            format!("{HEADER}\nkind: DisclosurePolicy\nmetadata:\n  name: {}\nspec:\n  roles:", scalar(name)),
        ];
        match audience {
            Audience::Local => lines.push("    - name: local".to_owned()),
            Audience::Agent => {
                let account = scalar(&format!("{name}-agent"));
                lines
                    .push(format!("    - name: agent\n      subjects:\n        - serviceAccount: {{name: {account}}}"));
            }
        }
        if filters {
            lines.push(format!("          attributes: {{tenant: {UNSET}}}  # Until then, filtered tables are empty."));
        }
        lines.push("      query: true".to_owned());
        if !filters && !self.tenancy.is_empty() {
            lines.push(
                "      # To keep to one tenant, uncomment each rows and through, and set the attribute tenant.".into(),
            );
        }
        let any_served = self.tables.iter().any(|table| table.withheld.is_none());
        lines.push(if any_served { "      tables:" } else { "      # tables:" }.to_owned());
        for (index, table) in self.tables.iter().enumerate() {
            lines.extend((index > 0).then(String::new));
            lines.extend(table.withheld.map(|cause| format!("        # Left out: {cause}.")));
            let margin = if table.withheld.is_some() { "        # " } else { "        " };
            lines.extend(self.rule(table, filters).into_iter().map(|line| format!("{margin}{line}")));
        }
        lines.join("\n") + "\n"
    }

    fn rule(&self, table: &TableDraft<'_>, filters: bool) -> Vec<String> {
        let name = |relation| scalar(&rule_name(self.schema, relation));
        let mut lines = vec![format!("- name: {}", name(table.relation))];
        let lead = if filters { "  " } else { "  # " };
        lines.extend(self.tenancy.scope(table.relation).map(|scope| match scope {
            Scope::Column(column) => format!("{lead}rows: {}", scalar(&format!("{} = :tenant", self.in_sql(column)))),
            Scope::Through { column, parent } => {
                format!("{lead}through: {{column: {}, table: {}}}", scalar(column), name(parent))
            }
        }));
        // A policy cannot name a column with a `*` in it, so such a column stays hidden.
        let columns = table.relation.columns.iter().zip(&table.decisions).filter(|(it, _)| !it.name.contains('*'));
        let mut lists = ["allow", "tokenize", "generalize", "redact", "hide"].map(|list| (list, Vec::new()));
        for (column, Decision { choice, reason, .. }) in columns {
            let column = scalar(&column.name);
            let [allow, tokenize, generalize, redact, hide] = &mut lists;
            let ((_, list), entry) = match choice {
                Choice::Allow => (allow, column),
                Choice::Tokenize(class) => (tokenize, format!("{{column: {column}, class: {}}}", scalar(class))),
                Choice::Generalize(how) => (generalize, format!("{{column: {column}, {}}}", generalize_fields(*how))),
                Choice::Redact => (redact, column),
                Choice::Hide => (hide, column),
            };
            list.push((entry, reason.as_str()));
        }
        for (list, entries) in lists.into_iter().filter(|(_, entries)| !entries.is_empty()) {
            if list == "allow" {
                lines.extend(allowed(&entries));
                continue;
            }
            lines.push(format!("  {list}:"));
            let width = entries.iter().map(|(entry, _)| entry.chars().count()).max().unwrap_or_default();
            lines
                .extend(entries.iter().map(|(entry, reason)| format!("    - {entry:width$}  # {}", printable(reason))));
        }
        lines
    }

    /// Names that end in `id` are no engine's keywords.
    fn in_sql(&self, column: &str) -> String {
        let is_bare = column.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        match is_bare && (column.ends_with("id") || column == "tenant") {
            true => column.to_owned(),
            false => self.schema.engine.quote_name(column),
        }
    }
}

fn allowed(entries: &[(String, &str)]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = "  allow: [".to_owned();
    for (index, (entry, _)) in entries.iter().enumerate() {
        if index > 0 && line.len() + entry.len() > WIDTH {
            lines.push(std::mem::replace(&mut line, " ".repeat(10)).trim_end().to_owned());
        }
        line.extend([entry.as_str(), if index + 1 == entries.len() { "]" } else { ", " }]);
    }
    lines.push(line);
    let traits: Vec<_> = entries.iter().filter(|(_, reason)| !reason.is_empty()).map(|(it, _)| it.as_str()).collect();
    lines.extend(
        (!traits.is_empty()).then(|| format!("  # Quasi-identifiers, for `rowveil risk`: {}", traits.join(", "))),
    );
    lines
}
