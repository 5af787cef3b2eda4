//! Finds the column that parts one tenant's rows from another's, and the tables that hang from those that have it.

use std::collections::HashMap;

use rowveil_sql::{ForeignKey, Kind, Relation, Schema};

use crate::author::classify::{Topic, Words};
use crate::author::links::parent;

/// Well inside what a policy allows for a chain of `through`.
const DEEPEST: usize = 8;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// This column holds the tenant.
    Column(&'a str),
    Through {
        column: &'a str,
        parent: &'a Relation,
    },
}

#[derive(Default)]
pub struct Tenancy<'a> {
    /// False if the column may just as well be an ordinary reference, as `store_id` may.
    pub is_sure: bool,
    scopes: HashMap<(&'a str, &'a str), Scope<'a>>,
}

impl<'a> Tenancy<'a> {
    pub fn find(schema: &'a Schema, relations: &[&'a Relation]) -> Self {
        let stored: Vec<_> = relations.iter().copied().filter(|relation| super::is_stored(relation)).collect();
        for topic in [Topic::Tenant, Topic::LikelyTenant, Topic::PossibleTenant] {
            // `org_id` and `workspace_id` are different things, so only the commonest word counts.
            let mut holders = HashMap::<_, Vec<_>>::new();
            for relation in relations {
                for (word, position) in tenant_columns(schema, relation, topic) {
                    holders.entry(word).or_default().push((*relation, position));
                }
            }
            let Some((word, holders)) = holders.into_iter().max_by_key(|(word, found)| (found.len(), word.clone()))
            else {
                continue;
            };
            // Most tables refer to something, so children count only where the name makes a tenant likely.
            let reach =
                if topic == Topic::LikelyTenant { Self::reach(schema, &stored, &holders) } else { holders.len() };
            let is_widespread = reach >= 2 && reach * 4 >= stored.len();
            if topic == Topic::Tenant || is_widespread {
                let mut tenancy = Self { is_sure: topic != Topic::PossibleTenant, scopes: HashMap::new() };
                tenancy.add_holders(schema, &stored, &word, &holders);
                tenancy.add_children(schema, &stored);
                return tenancy;
            }
        }
        Self::default()
    }

    /// How many tables hold the column, or reach one that does by foreign keys.
    fn reach(schema: &'a Schema, stored: &[&'a Relation], holders: &[(&'a Relation, usize)]) -> usize {
        let mut reached = Self::default();
        for &(relation, position) in holders {
            reached.add(relation, Scope::Column(name(relation, position)));
        }
        reached.add_children(schema, stored);
        reached.scopes.len().max(holders.len())
    }

    pub fn scope(&self, relation: &Relation) -> Option<Scope<'a>> {
        self.scopes.get(&(relation.schema.as_str(), relation.name.as_str())).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.scopes.is_empty()
    }

    fn add(&mut self, relation: &'a Relation, scope: Scope<'a>) {
        self.scopes.entry((&relation.schema, &relation.name)).or_insert(scope);
    }

    /// The tables with the column, and the table of the tenants themselves.
    fn add_holders(
        &mut self,
        schema: &'a Schema,
        stored: &[&'a Relation],
        word: &str,
        holders: &[(&'a Relation, usize)],
    ) {
        for &(relation, position) in holders {
            self.add(relation, Scope::Column(name(relation, position)));
        }
        for &(relation, position) in holders {
            for key in relation.foreign_keys.iter().filter(|key| key.columns == [position]) {
                if let (Some(parent), [column]) = (parent(schema, key), key.parent_columns.as_slice()) {
                    self.add(parent, Scope::Column(column));
                }
            }
        }
        for relation in stored {
            if let (true, [key]) = (singular(&Words::of(&relation.name)) == word, relation.primary_key.as_slice()) {
                self.add(relation, Scope::Column(name(relation, *key)));
            }
        }
    }

    fn add_children(&mut self, schema: &'a Schema, stored: &[&'a Relation]) {
        for _ in 0..DEEPEST {
            let link = |relation: &'a Relation| {
                let scoped = |key: &'a ForeignKey| {
                    let parent = parent(schema, key).filter(|parent| self.scope(parent).is_some())?;
                    Some((relation.columns.get(*key.columns.last()?)?, parent))
                };
                // A row whose reference is NULL has no parent, and would be hidden.
                let (column, parent) =
                    relation.foreign_keys.iter().filter_map(scoped).min_by_key(|(it, _)| it.nullable)?;
                Some((relation, Scope::Through { column: &column.name, parent }))
            };
            let found: Vec<_> = stored.iter().copied().filter(|it| self.scope(it).is_none()).filter_map(link).collect();
            found.into_iter().for_each(|(relation, scope)| self.add(relation, scope));
        }
    }
}

/// Columns named for a tenant, or that refer to a table that is, each with the word for the tenant.
fn tenant_columns(schema: &Schema, relation: &Relation, topic: Topic) -> Vec<(String, usize)> {
    let word = |(position, column): (usize, &rowveil_sql::Column)| {
        let own = Words::of(&column.name).without_last(Topic::Key);
        let keys = relation.foreign_keys.iter().filter(|key| key.columns == [position]);
        let parents = keys.filter_map(|key| parent(schema, key)).map(|parent| Words::of(&parent.name));
        let is_key_type = matches!(column.kind, Kind::Integer | Kind::Decimal | Kind::Text | Kind::Uuid);
        let words = parents.chain([own]).find(|words| is_key_type && words.is_just(topic))?;
        Some((singular(&words), position))
    };
    relation.columns.iter().enumerate().filter_map(word).collect()
}

fn singular(words: &Words) -> String {
    let word = if words.first() == words.last() { words.last() } else { "" };
    match word.trim_end_matches('s') {
        "organization" | "organisation" => "org",
        "companie" => "company",
        word => word,
    }
    .to_owned()
}

fn name(relation: &Relation, position: usize) -> &str {
    relation.columns.get(position).map_or("", |column| &column.name)
}
