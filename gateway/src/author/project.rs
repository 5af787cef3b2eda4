//! A set of manifests, compiled, and one role's view of a schema under them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use rowveil_crds::Compiled;
use rowveil_crds::contract::{Policy, Tool};
use rowveil_crds::manifest::{Diagnostic, Manifests};
use rowveil_crds::policy::{Role, TableRule};
use rowveil_sql::{Catalog, Relation, Schema, Table, Treatment};

use super::links::ColumnId;
use super::text::printable;
use crate::cli;

#[derive(clap::Args)]
pub struct Files {
    /// A manifest, a folder of them, or - for standard input; may be repeated [default: the saved connections]
    #[arg(short, long = "file", value_name = "PATH")]
    files: Vec<PathBuf>,
}

pub struct Project {
    pub manifests: Manifests,
    pub compiled: Compiled,
    pub diagnostics: Vec<Diagnostic>,
}

/// A tool that would be served, with its policy.
#[derive(Clone, Copy)]
pub struct Served<'a> {
    pub name: &'a str,
    pub tool: &'a Tool,
    pub policy: &'a Policy,
}

impl Files {
    pub fn read(&self) -> anyhow::Result<Project> {
        if !self.files.is_empty() {
            return Project::read(&self.files);
        }
        let saved = cli::connections::folder()?;
        ensure!(saved.is_dir(), "give manifests with -f, or save a connection with `rowveil login`");
        Project::read(&[saved])
    }
}

impl Project {
    pub fn read(paths: &[PathBuf]) -> anyhow::Result<Self> {
        let manifests = match paths {
            [only] if only == Path::new("-") => {
                let text = std::io::read_to_string(std::io::stdin()).context("cannot read standard input")?;
                Manifests::read([("-", text)])
            }
            _ => cli::manifests::read(paths)?,
        };
        let (compiled, diagnostics) = manifests.compile();
        Ok(Self { manifests, compiled, diagnostics })
    }

    pub fn is_empty(&self) -> bool {
        self.manifests.tools.is_empty() && self.manifests.policies.is_empty() && self.diagnostics.is_empty()
    }

    pub fn served(&self) -> Vec<Served<'_>> {
        let contract = &self.compiled.contract;
        let tools = contract.tools.iter();
        tools.filter_map(|(name, tool)| Some(Served { name, tool, policy: contract.policy_of(tool)? })).collect()
    }

    /// The valid policies by name, also those that no tool here uses.
    pub fn policies(&self) -> impl Iterator<Item = (&str, Policy)> {
        self.manifests.policies.iter().filter_map(|policy| {
            let name = policy.metadata.name.as_deref()?;
            let version = self.compiled.policy_versions.get(name)?.clone();
            Some((name, Policy { version, generation: 0, spec: policy.spec.clone() }))
        })
    }

    /// For a command whose answer would mislead if a resource were left out.
    pub fn require_tools(&self) -> anyhow::Result<Vec<Served<'_>>> {
        reject(&self.diagnostics)?;
        let served = self.served();
        ensure!(!served.is_empty(), "the manifests hold no DatabaseTool");
        Ok(served)
    }
}

pub fn reject<'a>(diagnostics: impl IntoIterator<Item = &'a Diagnostic>) -> anyhow::Result<()> {
    let lines: Vec<_> = diagnostics.into_iter().map(|diagnostic| printable(&diagnostic.to_string())).collect();
    if !lines.is_empty() {
        bail!("the manifests are invalid:\n{}", lines.join("\n"));
    }
    Ok(())
}

/// Keeps the tools that have `role`.
pub fn with_role<'a>(mut served: Vec<Served<'a>>, role: Option<&str>) -> anyhow::Result<Vec<Served<'a>>> {
    let Some(wanted) = role else { return Ok(served) };
    let roles = served.iter().flat_map(|it| &it.policy.spec.roles).map(|role| role.name.as_str());
    let roles = roles.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ");
    served.retain(|it| it.policy.role(wanted).is_some());
    ensure!(!served.is_empty(), "no policy has the role {wanted:?}; the roles are: {roles}");
    Ok(served)
}

/// Each rule that `role` has, with the path of its field. The role's own come first.
pub fn rules<'a>(policy: &'a Policy, role: &'a Role) -> Vec<(String, &'a TableRule)> {
    let sets = policy.spec.table_sets.iter().enumerate().filter(|(_, set)| role.include.contains(&set.name));
    let lists = sets.map(|(index, set)| (format!("spec.tableSets[{index}]"), &set.tables));
    let lists = [(role_path(policy, role), &role.tables)].into_iter().chain(lists);
    let placed = |(path, rules): (String, &'a Vec<TableRule>)| {
        rules.iter().enumerate().map(move |(index, rule)| (format!("{path}.tables[{index}]"), rule))
    };
    lists.flat_map(placed).collect()
}

pub fn role_path(policy: &Policy, role: &Role) -> String {
    format!("spec.roles[{}]", policy.spec.roles.iter().position(|it| it.name == role.name).unwrap_or_default())
}

/// A role's catalog beside the whole schema, and the rules behind it.
pub struct RoleView<'a> {
    pub policy: &'a Policy,
    pub role: &'a Role,
    pub schema: &'a Schema,
    pub catalog: Catalog,
    rules: HashMap<&'a str, (String, &'a TableRule)>,
}

impl<'a> RoleView<'a> {
    pub fn new(schema: &'a Arc<Schema>, policy: &'a Policy, role: &'a Role) -> Self {
        Self::with_catalog(schema, policy, role, Catalog::new(schema.clone(), policy, role))
    }

    pub fn with_catalog(schema: &'a Schema, policy: &'a Policy, role: &'a Role, catalog: Catalog) -> Self {
        let rules = rules(policy, role).into_iter().rev().map(|(path, rule)| (rule.name.as_str(), (path, rule)));
        Self { policy, role, schema, catalog, rules: rules.collect() }
    }

    /// The visible tables, each with all that the database has of it.
    pub fn tables(&self) -> impl Iterator<Item = (&Table, &'a Relation)> {
        self.catalog.tables().filter_map(|table| Some((table, self.relation(table)?)))
    }

    pub fn relation(&self, table: &Table) -> Option<&'a Relation> {
        self.schema.relation(Some(table.schema()), table.name()).map(|relation| &**relation)
    }

    pub fn table(&self, relation: &Relation) -> Option<&Table> {
        let found = self.catalog.table(Some(&relation.schema), &relation.name);
        found.filter(|table| table.name() == relation.name && table.schema() == relation.schema)
    }

    /// `None` if the column is hidden.
    pub fn treatment(&self, id: ColumnId<'_>) -> Option<&Treatment> {
        Some(self.table(id.relation)?.columns().find(|it| it.column.name == id.name())?.treatment)
    }

    pub fn rule(&self, name: &str) -> Option<&'a TableRule> {
        self.rules.get(name).map(|(_, rule)| *rule)
    }

    /// The path of a rule's field, or of the rule's entry for `column` if it has one.
    pub fn path(&self, rule: &str, column: Option<&str>) -> String {
        let Some((path, rule)) = self.rules.get(rule) else { return role_path(self.policy, self.role) };
        let entry = named_columns(rule).find(|(_, _, name)| column.is_some_and(|it| it.eq_ignore_ascii_case(name)));
        entry.map_or_else(|| path.clone(), |(list, index, _)| format!("{path}.{list}[{index}]"))
    }
}

/// The list, the position in it and the name of each column that a rule names.
pub fn named_columns(rule: &TableRule) -> impl Iterator<Item = (&'static str, usize, &str)> {
    let lists: [(_, Vec<_>); 6] = [
        ("allow", rule.allow.iter().collect()),
        ("verbatim", rule.verbatim.iter().collect()),
        ("hide", rule.hide.iter().collect()),
        ("redact", rule.redact.iter().collect()),
        ("tokenize", rule.tokenize.iter().map(|entry| &entry.column).collect()),
        ("generalize", rule.generalize.iter().map(|entry| &entry.column).collect()),
    ];
    lists
        .into_iter()
        .flat_map(|(list, names)| names.into_iter().enumerate().map(move |(at, it)| (list, at, it.as_str())))
}
