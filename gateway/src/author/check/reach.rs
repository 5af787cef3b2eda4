//! What a named view or a trusted function reaches. The policy governs only its result, not the tables behind it.
//!
//! A view that the resolver understands is followed column by column. Any other text is taken to reach every table
//! and column that it mentions.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use rowveil_crds::contract::Policy;
use rowveil_crds::policy::{Role, TableRule};
use rowveil_sql::{Catalog, Relation, RelationKind, Schema, Source, Table, Treatment};

use super::finding::Draft;
use crate::author::links::ColumnId;
use crate::author::project::{RoleView, role_path};
use crate::author::text::{self, mentions, some_of};
use crate::author::{database, dialect};
use crate::source::Live;

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Definitions {
    /// By schema and name.
    views: HashMap<(String, String), String>,
    /// The text of all overloads, by lower-case name.
    functions: HashMap<String, String>,
    /// Every table and column, for a view's lineage.
    everything: Option<Catalog>,
}

/// A walk from one view or function down to the tables.
struct Reach<'a> {
    definitions: &'a Definitions,
    schema: &'a Schema,
    tables: Vec<&'a Relation>,
    columns: Vec<ColumnId<'a>>,
    /// Views and functions on the way whose text cannot be read, or builds SQL as it runs.
    unknown: BTreeSet<String>,
    seen: BTreeSet<String>,
}

impl Definitions {
    pub async fn read(live: &Live, views: &[RoleView<'_>]) -> Result<Self, String> {
        let mut definitions = Self::default();
        let needs =
            |view: &RoleView<'_>| view.catalog.tables().any(Table::is_view) || !view.catalog.functions().is_empty();
        if !views.iter().any(needs) {
            return Ok(definitions);
        }
        for row in database::rows(live, dialect::definitions(live.schema.engine), TIMEOUT).await? {
            match <[String; 4]>::try_from(row) {
                Ok([kind, schema, name, text]) if kind == "view" => {
                    drop(definitions.views.insert((schema, name), text))
                }
                Ok([_, _, name, text]) => {
                    definitions.functions.entry(name.to_lowercase()).or_default().extend([&text, " "])
                }
                Err(_) => {}
            }
        }
        let rule = |relation: &Relation| TableRule {
            name: text::rule_name(&live.schema, relation),
            verbatim: relation.columns.iter().map(|column| column.name.clone()).collect(),
            ..TableRule::default()
        };
        let role = Role { tables: live.schema.relations.iter().map(|it| rule(it)).collect(), ..Role::default() };
        let policy = Policy { version: String::new(), generation: 0, spec: Default::default() };
        definitions.everything = Some(Catalog::new(live.schema.clone(), &policy, &role));
        Ok(definitions)
    }

    pub fn check(&self, view: &RoleView<'_>) -> Vec<Draft> {
        let mut drafts = Vec::new();
        for (table, relation) in view.tables().filter(|(table, _)| table.is_view() && self.everything.is_some()) {
            let mut reach = Reach::new(self, view.schema);
            // A column that the rule for the view protects is the author's own decision.
            let plain =
                table.columns().filter(|it| it.treatment.is_plain()).filter_map(|it| relation.column(&it.column.name));
            reach.view(relation, &plain.collect());
            let help = "protect its columns and rows in its own rule, or remove the rule";
            let found = reach.report(view, "view-reach", &format!("the view {}", table.label()), table.is_filtered());
            drafts.extend(found.into_iter().map(|draft| draft.help(help).at(view.path(table.rule(), None))));
        }
        for (table, _) in
            view.tables().filter(|(_, it)| matches!(it.kind, RelationKind::Virtual | RelationKind::Shadow))
        {
            let draft = Draft::warning(
                "view-reach",
                format!("{} is, or is part of, a virtual table, which may repeat protected text", table.label()),
            );
            drafts.push(draft.help("make sure of what it holds, or remove the rule").at(view.path(table.rule(), None)));
        }
        for function in view.catalog.functions().iter().filter(|it| it.may_read_tables && self.everything.is_some()) {
            let mut reach = Reach::new(self, view.schema);
            reach.function(&function.name.to_lowercase());
            let index = view
                .role
                .functions
                .iter()
                .position(|rule| mentions(&rule.name).contains(&function.name.to_lowercase()));
            let path = format!("{}.functions[{}]", role_path(view.policy, view.role), index.unwrap_or_default());
            let help = "make sure that it returns nothing protected for any arguments, or remove it";
            let found = reach.report(view, "function-reach", &format!("the trusted function {}", function.name), false);
            drafts.extend(found.into_iter().map(|draft| draft.help(help).at(&path)));
        }
        drafts
    }
}

impl<'a> Reach<'a> {
    fn new(definitions: &'a Definitions, schema: &'a Schema) -> Self {
        let (unknown, seen) = Default::default();
        Self { definitions, schema, tables: Vec::new(), columns: Vec::new(), unknown, seen }
    }

    /// Follows the `wanted` columns of a view, or arrives at those of a table.
    fn view(&mut self, relation: &'a Relation, wanted: &BTreeSet<usize>) {
        if !self.seen.insert(format!("{:?}", (&relation.schema, &relation.name, wanted))) {
            return;
        }
        if !matches!(relation.kind, RelationKind::View | RelationKind::MaterializedView) {
            self.tables.push(relation);
            return self.columns.extend(wanted.iter().map(|position| ColumnId { relation, position: *position }));
        }
        let definition = self.definitions.views.get(&(relation.schema.clone(), relation.name.clone()));
        let Some(definition) = definition.filter(|text| !text.trim().is_empty()) else {
            self.unknown.insert(relation.name.clone());
            return;
        };
        let catalog = self.definitions.everything.as_ref();
        let governed = catalog.and_then(|catalog| catalog.govern(query_of(definition)).ok());
        let Some((catalog, governed)) = catalog.zip(governed) else { return self.text(definition) };
        let plan = governed.plan();
        let outputs = wanted.iter().filter_map(|position| plan.outputs.get(*position));
        let sources: Vec<&Source> = outputs.flat_map(|output| &output.sources).collect();
        for table in catalog.tables().filter(|table| plan.relations.iter().any(|name| name == table.label())) {
            let Some(inner) = self.schema.relation(Some(table.schema()), table.name()) else { continue };
            let of_table = |source: &&Source| source.table == table.label();
            let position = |source: &Source| inner.column(&source.column);
            // A view that picks rows by a column tells of it, but joining on a key does not.
            let is_key = |at: &usize| {
                inner.primary_key.contains(at) || inner.foreign_keys.iter().any(|it| it.columns.contains(at))
            };
            let tested = plan.predicates.iter().filter(of_table).filter_map(position).filter(|at| !is_key(at));
            self.view(inner, &sources.iter().copied().filter(of_table).filter_map(position).chain(tested).collect());
        }
    }

    fn function(&mut self, name: &str) {
        if self.seen.insert(name.to_owned()) {
            let text = self.definitions.functions.get(name).map_or("", |text| text.trim());
            if text.is_empty() || mentions(text).contains("execute") {
                self.unknown.insert(name.to_owned());
            }
            self.text(text);
        }
    }

    fn text(&mut self, text: &str) {
        let (words, schema, definitions) = (mentions(text), self.schema, self.definitions);
        let squeezed = text.to_lowercase().split_whitespace().collect::<String>();
        let takes_all = ["select*", ".*", ",*", "to_json"].iter().any(|star| squeezed.contains(star));
        for relation in schema.relations.iter().filter(|relation| words.contains(&relation.name.to_lowercase())) {
            let named = relation
                .columns
                .iter()
                .enumerate()
                .filter(|(_, it)| takes_all || words.contains(&it.name.to_lowercase()));
            self.view(relation, &named.map(|(position, _)| position).collect());
        }
        let may_read =
            |name: &&String| schema.functions.iter().any(|it| it.may_read_tables && it.name.eq_ignore_ascii_case(name));
        let called = words.iter().filter(|word| definitions.functions.contains_key(*word)).filter(may_read);
        called.for_each(|name| self.function(name));
    }

    fn report(self, view: &RoleView<'_>, code: &'static str, what: &str, has_own_filter: bool) -> Vec<Draft> {
        let protected = self.columns.iter().filter(|id| !view.treatment(**id).is_some_and(Treatment::is_plain));
        let columns: BTreeSet<_> = protected
            .map(|id| format!("{}.{} ({})", id.relation.name, id.name(), text::treatment(view.treatment(*id))))
            .collect();
        let filtered =
            self.tables.iter().filter_map(|relation| view.table(relation)).filter(|table| table.is_filtered());
        let rows: BTreeSet<_> = filtered.filter(|_| !has_own_filter).map(Table::label).collect();
        let messages = [
            (!columns.is_empty()).then(|| format!("{what} reaches protected columns: {}", some_of(&columns))),
            (!rows.is_empty())
                .then(|| format!("{what} reaches the rows of {} without the role's filter", some_of(&rows))),
            (!self.unknown.is_empty()).then(|| {
                format!("{what} may reach anything: what {} reads cannot be told from here", some_of(&self.unknown))
            }),
        ];
        messages.into_iter().flatten().map(|message| Draft::warning(code, message)).collect()
    }
}

/// SQLite keeps the whole `CREATE VIEW`. A wrong cut does not resolve, and the text is then searched instead.
fn query_of(definition: &str) -> &str {
    static HEAD: std::sync::LazyLock<Option<regex::Regex>> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"(?is)^CREATE\s.*?\bAS\b").ok());
    let head = HEAD.as_ref().and_then(|head| head.find(definition));
    head.and_then(|head| definition.get(head.end()..)).unwrap_or(definition)
}
