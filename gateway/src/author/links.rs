//! The columns that foreign keys tie together.

use std::collections::{HashMap, HashSet};

use rowveil_sql::{ForeignKey, Relation, Schema};

#[derive(Clone, Copy, Debug)]
pub struct ColumnId<'a> {
    pub relation: &'a Relation,
    pub position: usize,
}

impl<'a> ColumnId<'a> {
    pub fn name(&self) -> &'a str {
        self.relation.columns.get(self.position).map_or("", |column| &column.name)
    }

    fn key(&self) -> (&'a str, &'a str, usize) {
        (&self.relation.schema, &self.relation.name, self.position)
    }
}

impl PartialEq for ColumnId<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

pub fn parent<'a>(schema: &'a Schema, key: &ForeignKey) -> Option<&'a Relation> {
    schema.relation(Some(&key.parent_schema), &key.parent).map(|parent| &**parent)
}

/// Each group holds the same values under several names. Referenced columns come before those that refer to them.
pub fn key_groups(schema: &Schema) -> Vec<Vec<ColumnId<'_>>> {
    let (mut neighbours, mut starts) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for relation in &schema.relations {
        for key in &relation.foreign_keys {
            let Some(parent) = parent(schema, key) else { continue };
            for (own, theirs) in key.columns.iter().zip(&key.parent_columns) {
                let Some(position) = parent.column(theirs) else { continue };
                let (own, theirs) = (ColumnId { relation, position: *own }, ColumnId { relation: parent, position });
                neighbours.entry(own.key()).or_default().push(theirs);
                neighbours.entry(theirs.key()).or_default().push(own);
                starts.push(theirs);
            }
        }
    }
    let (mut groups, mut seen) = (Vec::new(), HashSet::new());
    for start in starts {
        let (mut group, mut waiting) = (Vec::new(), vec![start]);
        while let Some(id) = waiting.pop() {
            if seen.insert(id.key()) {
                group.push(id);
                waiting.extend(neighbours.get(&id.key()).into_iter().flatten().rev());
            }
        }
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}
