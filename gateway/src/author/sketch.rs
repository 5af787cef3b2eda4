//! A made-up schema with one of everything that some policies can mean, so that the gateway's own rules say what they
//! grant, with or without a database.
//!
//! A pattern gets a table named as the pattern is, which stands for the tables that only it matches. Every table gets
//! the column `*`, which stands for the columns that no rule names.

use std::collections::BTreeMap;
use std::sync::Arc;

use rowveil_crds::contract::Policy;
use rowveil_crds::policy::{Role, TableRule};
use rowveil_sql::{Catalog, Engine, NamePattern, Relation, RelationKind, Schema, SchemaReader};

use super::project::{RoleView, named_columns};

pub const OTHER_COLUMNS: &str = "*";

type Name = (String, String);

#[derive(Clone, Default)]
struct Outline {
    /// A pattern matches it.
    is_ordinary: bool,
    /// With whether each is generated.
    columns: Vec<(String, bool)>,
}

/// `url` may tell the schema of unqualified names when there is no `live` schema.
pub fn schema(policies: &[&Policy], live: Option<&Schema>, url: &str) -> Arc<Schema> {
    let lists = policies.iter().flat_map(|policy| {
        let own = policy.spec.roles.iter().flat_map(|role| &role.tables);
        own.chain(policy.spec.table_sets.iter().flat_map(|set| &set.tables))
    });
    let rules: Vec<_> = lists.filter_map(|rule| Some((NamePattern::parse(&rule.name)?, rule))).collect();
    let path = match live {
        Some(live) if !live.search_path.is_empty() => live.search_path.clone(),
        _ => vec![default_schema(&rules, url)],
    };
    let default = path.first().cloned().unwrap_or_default();
    let name_of = |name: &NamePattern| (name.schema.clone().unwrap_or_else(|| default.clone()), name.name.clone());

    let mut tables: BTreeMap<Name, Outline> =
        live.iter().flat_map(|live| &live.relations).map(|it| outline(it)).collect();
    let invented = || Outline { is_ordinary: true, columns: Vec::new() };
    for (name, rule) in rules.iter().filter(|(name, _)| !name.is_pattern) {
        let known = live.and_then(|live| live.relation(name.schema.as_deref(), &name.name));
        let key = known.map_or_else(|| name_of(name), |it| (it.schema.clone(), it.name.clone()));
        tables.entry(key).or_insert_with(invented).add(rule, known.map(|it| &**it));
    }
    let patterns: Vec<_> = rules.iter().filter(|(name, _)| name.is_pattern).collect();
    let names: std::collections::BTreeSet<_> = patterns.iter().map(|(name, _)| name_of(name)).collect();
    for (first, second) in names.iter().flat_map(|first| names.range(first..).map(move |second| (first, second))) {
        if let Some(name) = overlap(&first.0, &second.0).zip(overlap(&first.1, &second.1)) {
            tables.entry(name).or_insert_with(invented);
        }
    }
    let bare = build(&path, &tables);
    for relation in bare.relations.iter().filter(|it| live.is_none_or(|live| !is_in(live, it))) {
        for (_, rule) in patterns.iter().filter(|(name, _)| name.matches(relation, &bare)) {
            tables.entry((relation.schema.clone(), relation.name.clone())).or_default().add(rule, None);
        }
    }
    Arc::new(build(&path, &tables))
}

/// Row filters need the real schema, so the catalog has none: read them from [`RoleView::rule`].
pub fn view<'a>(schema: &'a Arc<Schema>, policy: &'a Policy, role: &'a Role) -> RoleView<'a> {
    let strip = |rule: &mut TableRule| {
        // Two rules that claim one table must still differ, if their filters do.
        rule.hide.push(format!("{:?}", (rule.rows.take(), rule.through.take())));
        rule.may_be_absent = true;
    };
    let mut stripped = Policy { version: String::new(), generation: 0, spec: Default::default() };
    stripped
        .spec
        .table_sets
        .extend(policy.spec.table_sets.iter().filter(|it| role.include.contains(&it.name)).cloned());
    let mut stripped_role = role.clone();
    let included = stripped.spec.table_sets.iter_mut().flat_map(|set| &mut set.tables);
    stripped_role.tables.iter_mut().chain(included).for_each(strip);
    RoleView::with_catalog(schema, policy, role, Catalog::new(schema.clone(), &stripped, &stripped_role))
}

pub fn is_in(schema: &Schema, relation: &Relation) -> bool {
    schema.relation(Some(&relation.schema), &relation.name).is_some()
}

impl Outline {
    fn add(&mut self, rule: &TableRule, known: Option<&Relation>) {
        for (_, _, name) in named_columns(rule).filter(|(_, _, name)| *name != OTHER_COLUMNS) {
            let is_there = known.is_some_and(|relation| relation.column(name).is_some());
            if !is_there && self.columns.iter().all(|(column, _)| column != name) {
                self.columns.push((name.to_owned(), false));
            }
        }
    }
}

fn outline(relation: &Relation) -> (Name, Outline) {
    let columns = relation.columns.iter().map(|column| (column.name.clone(), column.generated)).collect();
    let is_ordinary = relation.kind == RelationKind::Table;
    ((relation.schema.clone(), relation.name.clone()), Outline { is_ordinary, columns })
}

fn default_schema(rules: &[(NamePattern, &TableRule)], url: &str) -> String {
    let database = url.split('?').next().and_then(|url| url.rsplit('/').next());
    let database = database.filter(|_| url.starts_with("mysql") || url.starts_with("mariadb"));
    let is_named = |schema: &&str| rules.iter().any(|(name, _)| name.schema.as_deref() == Some(schema));
    database.into_iter().chain(["public", "main"]).find(is_named).unwrap_or("public").to_owned()
}

/// A name that both patterns match, if there is one and neither is a plain name that differs from the other.
fn overlap(first: &str, second: &str) -> Option<String> {
    let parts = |pattern: &'_ str| {
        let (start, rest) = pattern.split_once('*')?;
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        Some([start, middle, end].map(str::to_lowercase))
    };
    match (parts(first), parts(second)) {
        _ if first == second => Some(first.to_owned()),
        (None, None) => None,
        // Matching is left to the rules, and one table too many does no harm.
        (None, Some(_)) => Some(first.to_owned()),
        (Some(_), None) => Some(second.to_owned()),
        (Some([start, middle, end]), Some([other_start, other_middle, other_end])) => {
            let longer = |a: String, b: String, holds: fn(&str, &str) -> bool| match (holds(&a, &b), holds(&b, &a)) {
                (true, _) => Some(a),
                (_, true) => Some(b),
                _ => None,
            };
            let start = longer(start, other_start, |a, b| a.starts_with(b))?;
            let end = longer(end, other_end, |a, b| a.ends_with(b))?;
            let middle: String =
                [middle, other_middle].iter().filter(|it| !it.is_empty()).map(|it| format!("{it}*")).collect();
            Some(format!("{start}*{middle}{end}"))
        }
    }
}

/// As SQLite's, since any of its columns takes any treatment.
fn build(path: &[String], tables: &BTreeMap<Name, Outline>) -> Schema {
    let mut reader = SchemaReader::new(Engine::Sqlite);
    let mut push = |cells: &[&str]| reader.push(&cells.iter().map(Some).collect::<Vec<_>>());
    path.iter().for_each(|schema| push(&["path", schema]));
    for ((schema, name), table) in tables {
        push(&["relation", schema, name, if table.is_ordinary { "table" } else { "view" }, "", "", ""]);
        let columns = table.columns.iter().map(|(column, generated)| (column.as_str(), *generated));
        for (column, generated) in columns.chain([(OTHER_COLUMNS, false)]) {
            push(&["column", schema, name, column, "", "", if generated { "g" } else { "" }, "", "", "", "", "", ""]);
        }
    }
    reader.finish()
}
