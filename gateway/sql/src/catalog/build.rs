//! Applies a role's rules to a schema. Whatever does not fit fails closed, and is reported as a [`Problem`].

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use rowveil_crds::contract::Policy;
use rowveil_crds::policy::{FunctionRule, Role, TableRule};

use super::{Catalog, Filter, NamePattern, Problem, ShapeWeight, Table, columns, filter};
use crate::parse::Lexed;
use crate::refusal::{Refusal, RefusalClass, Result};
use crate::schema::{Function, Relation, RelationKind, Schema, same_ignoring_case};

/// For each role and connection.
const SHAPE_CACHE_BYTES: u64 = 2 << 20;
const MAX_THROUGH_DEPTH: usize = 16;

/// A relation's schema and name.
type Key<'a> = (&'a str, &'a str);

#[derive(Clone)]
struct Rule<'a> {
    spec: &'a TableRule,
    name: NamePattern,
    is_own: bool,
}

struct Builder<'a> {
    schema: &'a Schema,
    exact: HashMap<Key<'a>, Vec<Rule<'a>>>,
    patterns: Vec<Rule<'a>>,
    /// Partitioned tables with a partition that has a rule of its own, which a pattern on the whole would get round.
    partly_ruled: HashSet<Key<'a>>,
    built: HashMap<Key<'a>, Option<Arc<Table>>>,
    problems: BTreeSet<Problem>,
}

impl Catalog {
    pub fn new(schema: Arc<Schema>, policy: &Policy, role: &Role) -> Self {
        let rules =
            || role.tables.iter().map(|rule| (rule, true)).chain(policy.included_rules(role).map(|rule| (rule, false)));
        let mut builder = Builder::new(&schema, rules());
        let tables: Vec<_> = schema.relations.iter().filter_map(|relation| builder.table(relation, 0)).collect();
        let functions = role.functions.iter().filter_map(|rule| builder.function(rule)).collect();
        let Builder { problems, built, .. } = builder;
        drop(built);

        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (position, table) in tables.iter().enumerate() {
            by_name.entry(table.name().to_lowercase()).or_default().push(position);
        }
        let conditions: BTreeSet<_> = rules().filter_map(|(rule, _)| rule.rows.as_deref()).collect();
        let lexed = conditions.into_iter().filter_map(|condition| Lexed::new(schema.dialect(), condition).ok());
        let mut catalog = Self {
            filter_attributes: lexed
                .flat_map(|lexed| lexed.variables().map(str::to_owned).collect::<Vec<_>>())
                .collect(),
            schema: schema.clone(),
            tables,
            by_name,
            functions,
            problems: problems.into_iter().collect(),
            version: OnceLock::new(),
            shapes: quick_cache::sync::Cache::with_weighter(64, SHAPE_CACHE_BYTES, ShapeWeight),
        };
        catalog.qualify_labels();
        catalog
    }

    /// Only visible tables count, or a label would tell of a hidden one earlier on the search path.
    fn qualify_labels(&mut self) {
        let is_found =
            |table: &Arc<Table>| self.find(None, table.name(), str::eq).is_some_and(|found| Arc::ptr_eq(found, table));
        let found: Vec<_> = self.tables.iter().map(is_found).collect();
        for (table, _) in self.tables.iter_mut().zip(found).filter(|(_, found)| !found) {
            if let Some(table) = Arc::get_mut(table) {
                table.label = format!("{}.{}", table.schema(), table.name());
            }
        }
    }
}

impl<'a> Builder<'a> {
    fn new(schema: &'a Schema, rules: impl Iterator<Item = (&'a TableRule, bool)>) -> Self {
        let mut builder = Self {
            schema,
            exact: HashMap::new(),
            patterns: Vec::new(),
            partly_ruled: HashSet::new(),
            built: HashMap::new(),
            problems: BTreeSet::new(),
        };
        let mut unmatched = Vec::new();
        for (spec, is_own) in rules {
            let Some(name) = NamePattern::parse(&spec.name) else {
                unmatched.push((spec, "write it as table or schema.table".to_owned()));
                continue;
            };
            let rule = Rule { spec, name, is_own };
            if rule.name.is_pattern {
                builder.patterns.push(rule);
            } else if let Some(relation) = schema.relation(rule.name.schema.as_deref(), &rule.name.name) {
                builder
                    .partly_ruled
                    .extend(relation.partition_of.as_ref().map(|(schema, name)| (schema.as_str(), name.as_str())));
                builder.exact.entry(key(relation)).or_default().push(rule);
            } else if !spec.may_be_absent {
                unmatched.push((
                    spec,
                    hint(&rule.name.name, schema.relations.iter().map(|relation| relation.name.as_str())),
                ));
            }
        }
        // The table may have been renamed, and a pattern would then serve it without its protection.
        let outcome = if builder.patterns.is_empty() { "" } else { ", so the role's patterns are suspended" };
        for (spec, hint) in unmatched {
            builder.patterns.clear();
            builder.report(&spec.name, format!("there is no table {:?}{outcome}; {hint}", spec.name));
        }
        builder
    }

    fn report(&mut self, rule: &str, message: String) {
        self.problems.insert(Problem { rule: rule.to_owned(), message });
    }

    fn table(&mut self, relation: &'a Arc<Relation>, depth: usize) -> Option<Arc<Table>> {
        if let Some(built) = self.built.get(&key(relation)) {
            return built.clone();
        }
        // Absent while it is being built, so that a cycle of `through` finds no parent.
        self.built.insert(key(relation), None);
        let (rule, is_exact) = self.rule(relation)?;
        let columns = columns::treat(self.schema.dialect(), rule, is_exact, relation);
        for fault in columns.faults {
            self.report(&rule.name, fault);
        }
        // A rule that shows no column is how a table is taken out of a pattern, whatever its filter.
        let grants =
            [rule.allow.len(), rule.verbatim.len(), rule.tokenize.len(), rule.generalize.len(), rule.redact.len()];
        if columns.unsafe_to_serve || grants == [0; 5] || !is_exact && columns.treatments.iter().all(Option::is_none) {
            return None;
        }
        let filter = self.filter(rule, relation, depth).map_err(|cause| {
            // A migration can bring a missing name, but cannot mend a malformed filter.
            if !rule.may_be_absent || cause.class != RefusalClass::NotPermitted {
                self.report(
                    &rule.name,
                    format!("{} is withdrawn, since its row filter does not resolve: {cause}", relation.name),
                );
            }
        });
        let table = Arc::new(Table {
            relation: relation.clone(),
            label: relation.name.clone(),
            rule: rule.name.clone(),
            treatments: columns.treatments,
            filter: filter.ok()?,
        });
        self.built.insert(key(relation), Some(table.clone()));
        Some(table)
    }

    /// The rule that governs `relation`, and whether it names it exactly.
    fn rule(&mut self, relation: &'a Relation) -> Option<(&'a TableRule, bool)> {
        let exact = self.exact.get(&key(relation));
        let is_ordinary = relation.kind == RelationKind::Table && !self.partly_ruled.contains(&key(relation));
        let candidates: Vec<_> = match exact {
            Some(rules) => rules.iter().map(|rule| (((0, 0), rule.is_own), rule.spec)).collect(),
            None => {
                let matching =
                    self.patterns.iter().filter(|rule| is_ordinary && rule.name.matches(relation, self.schema));
                matching.map(|rule| ((rule.name.specificity(), rule.is_own), rule.spec)).collect()
            }
        };
        let is_exact = exact.is_some();
        let &(rank, best) = candidates.iter().max_by_key(|(rank, _)| *rank)?;
        let same_effect = |other: &TableRule| TableRule { name: best.name.clone(), ..other.clone() } == *best;
        let rival = candidates
            .iter()
            .find(|(other_rank, other)| *other_rank == rank && !std::ptr::eq(*other, best) && !same_effect(other));
        if let Some((_, rival)) = rival {
            let message = format!(
                "{} is withdrawn, since {:?} and {:?} both claim it; keep one",
                relation.name, rival.name, best.name
            );
            self.report(&best.name, message);
            return None;
        }
        Some((best, is_exact))
    }

    fn filter(&mut self, rule: &TableRule, relation: &'a Arc<Relation>, depth: usize) -> Result<Option<Filter>> {
        let rows = rule.rows.as_ref().map(|condition| filter::rows(self.schema, relation, condition)).transpose()?;
        let Some(through) = &rule.through else { return Ok(rows) };
        let parent = filter::parent(self.schema, relation, through)?;
        let parent = (depth < MAX_THROUGH_DEPTH).then(|| self.table(parent, depth + 1)).flatten();
        let parent = parent.ok_or_else(|| {
            Refusal::not_permitted(format!(
                "The role does not see {}, or sees it only through this table.",
                through.table
            ))
        })?;
        let through = filter::through(self.schema, relation, &through.column, &parent)?;
        Ok(Some(match rows {
            Some(rows) => filter::both(rows, through),
            None => through,
        }))
    }

    fn function(&mut self, rule: &FunctionRule) -> Option<Function> {
        let schema = self.schema;
        let name = NamePattern::parse(&rule.name).filter(|name| !name.is_pattern);
        let found = name.as_ref().and_then(|name| {
            let lower = name.name.to_ascii_lowercase();
            schema
                .first_on_path(
                    schema.functions_named(&lower),
                    |found| &found.schema,
                    name.schema.as_deref(),
                    same_ignoring_case,
                )
                .cloned()
        });
        let fault = match found {
            Some(function) if rule.trusted || !function.may_read_tables => return Some(function),
            Some(_) => {
                format!("the function {:?} may read tables, so it is withheld until it has trusted: true", rule.name)
            }
            None => format!("there is no function {:?}", rule.name),
        };
        self.report(&rule.name, fault);
        None
    }
}

fn key(relation: &Relation) -> Key<'_> {
    (&relation.schema, &relation.name)
}

pub(super) fn hint<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    match rowveil_crds::closest(wanted, candidates) {
        Some(name) => format!("did you mean {name:?}?"),
        None => "correct it, or set mayBeAbsent".to_owned(),
    }
}
