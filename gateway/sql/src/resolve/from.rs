//! The items of `FROM`.

use std::collections::HashSet;
use std::sync::Arc;

use sqlparser::ast::{ObjectName, Query, TableAlias, TableFactor, TableInheritance};

use super::Resolver;
use super::query::Place;
use super::scope::{Entry, Origin, Range, Scope, Whole};
use super::select::Field;
use super::value::Value;
use crate::catalog::Table;
use crate::print::{ColumnRef, Hole, Scan, lost};
use crate::refusal::{Refusal, Result, excerpt, forbid, suggestion};
use crate::schema::{RelationKind, same_ignoring_case};
use crate::text::Sql;

/// Engines refuse a join of far fewer.
const MAX_RANGES: usize = 256;

impl<'a> Resolver<'a> {
    /// Resolves one item, and adds its names to the current block.
    pub(super) fn factor(&mut self, factor: &'a TableFactor) -> Result<Sql> {
        if self.block()?.parts.iter().map(|part| part.ranges.len()).sum::<usize>() >= MAX_RANGES {
            return Err(Refusal::too_large(format!("A FROM clause can have at most {MAX_RANGES} items.")));
        }
        match factor {
            // Index hints are dropped: they change no answer, and would tell which indexes exist.
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives: _,
                inheritance,
            } => {
                forbid(sample.is_some(), "TABLESAMPLE")?;
                forbid(!partitions.is_empty(), "PARTITION")?;
                forbid(
                    !with_hints.is_empty() || version.is_some() || json_path.is_some(),
                    "This clause after a table's name",
                )?;
                match args {
                    Some(args) => self.table_function(name, &args.args, *with_ordinality, alias.as_ref()),
                    None => self.named_relation(
                        name,
                        alias.as_ref(),
                        matches!(inheritance, Some(TableInheritance::Only { .. })),
                    ),
                }
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                forbid(sample.is_some(), "TABLESAMPLE")?;
                self.derived(*lateral, subquery, alias.as_ref())
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                self.table_function(name, args, *with_ordinality, alias.as_ref())
            }
            TableFactor::UNNEST {
                alias,
                array_exprs,
                with_offset: false,
                with_offset_alias: None,
                with_ordinality,
            } => {
                let arrays = self.plains(array_exprs)?;
                self.unnest(arrays, *with_ordinality, alias.as_ref())
            }
            TableFactor::JsonTable { json_expr, json_path, columns, alias } => {
                self.json_table(json_expr, json_path, columns, alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let sql = self.nested(|this| this.join_tree(table_with_joins, None))?;
                if alias.is_some() {
                    let scope = self.block()?.parts.pop().ok_or_else(lost)?;
                    self.add_range(String::new(), None, scope.columns, Whole::Nothing, alias.as_ref())?;
                }
                Ok(if table_with_joins.joins.is_empty() { sql } else { sql!("({})", sql) })
            }
            TableFactor::UNNEST { .. }
            | TableFactor::TableFunction { .. }
            | TableFactor::OpenJsonTable { .. }
            | TableFactor::Pivot { .. }
            | TableFactor::Unpivot { .. }
            | TableFactor::UnpivotExpr { .. }
            | TableFactor::MatchRecognize { .. }
            | TableFactor::XmlTable { .. }
            | TableFactor::SemanticView { .. } => Err(Refusal::unsupported("This kind of item in FROM")),
        }
    }

    pub(super) fn named_relation(
        &mut self,
        name: &ObjectName,
        alias: Option<&TableAlias>,
        is_only: bool,
    ) -> Result<Sql> {
        let (schema, name) = self.qualified(name)?;
        if schema.is_none()
            && let Some((cte, fields)) = self.cte(&name)?
        {
            return self.expose(cte, name, &fields, alias);
        }
        let table = self.table(schema.as_deref(), &name)?;
        let has_children = table.relation.kind == RelationKind::Inherited;
        forbid(is_only && has_children, "ONLY")?;
        self.scan(table, alias)
    }

    pub(super) fn table(&self, schema: Option<&str>, name: &str) -> Result<Arc<Table>> {
        let same = self.dialect.same_name();
        let found = match self.catalog {
            Some(catalog) => catalog.find(schema, name, str::eq).or_else(|| catalog.find(schema, name, same)).cloned(),
            None => self.schema.relation(schema, name).map(|relation| Arc::new(Table::ungoverned(relation))),
        };
        found.ok_or_else(|| {
            let tables = || self.catalog.into_iter().flat_map(|catalog| catalog.tables());
            let closest = rowveil_crds::closest(&excerpt(name), tables().map(Table::name));
            let hint =
                match closest.and_then(|closest| tables().find(|table| same_ignoring_case(table.name(), closest))) {
                    Some(table) => format!(" Did you mean {:?}?", table.label()),
                    None => suggestion(name, self.ctes.iter().map(|cte| cte.name.as_str())),
                };
            let hint =
                if hint.is_empty() && self.catalog.is_some() { " search_objects lists the tables." } else { &hint };
            let full = schema.map_or(name.to_owned(), |schema| format!("{schema}.{name}"));
            Refusal::not_permitted(format!("No table {:?} is available.{hint}", excerpt(&full)))
        })
    }

    pub(super) fn scan(&mut self, table: Arc<Table>, alias: Option<&TableAlias>) -> Result<Sql> {
        let known = self.tables.iter().position(|known| Arc::ptr_eq(&known.relation, &table.relation));
        let table_number = known.unwrap_or_else(|| {
            self.tables.push(table.clone());
            self.tables.len() - 1
        });
        let (scan, block) = (self.draft.scans.len(), self.block()?.id);
        let entries: Vec<_> = table
            .positions()
            .filter_map(|position| {
                let column = table.column(position)?.column;
                let origin = Origin::Scan(ColumnRef { scan, position });
                Some(Entry {
                    name: column.name.as_str().into(),
                    origin,
                    in_star: !column.invisible,
                    is_merged: table.is_view(),
                })
            })
            .collect();
        self.spend(1 + entries.len() / 8)?;
        self.add_range(table.name().to_owned(), Some(table.schema().to_owned()), entries, Whole::Scan(scan), alias)?;
        let is_nested_or_grouped = self.blocks.len() > 1 || self.open_ctes > 0 || self.block()?.has_group_by;
        self.draft.scans.push(Scan { is_nested_or_grouped, ..Scan::new(table, table_number, block) });
        Ok(self.draft.hole(Hole::Scan(scan)))
    }

    fn derived(&mut self, is_lateral: bool, query: &'a Query, alias: Option<&TableAlias>) -> Result<Sql> {
        let block = self.block()?;
        let hidden = if is_lateral { 0 } else { block.parts.len() };
        let first_visible = std::mem::replace(&mut block.first_visible, hidden);
        let query = self.query(query, Place::Nested)?;
        self.block()?.first_visible = first_visible;
        let source = sql!("({})", query.sql);
        let source = if is_lateral { sql!("LATERAL {}", source) } else { self.draft.unmerged_if_needed(&source) };
        self.expose(source, String::new(), &query.fields, alias)
    }

    /// Adds a subquery's outputs to the current block, and gives `source` with our alias.
    pub(super) fn expose(
        &mut self,
        source: Sql,
        name: String,
        fields: &[Field],
        alias: Option<&TableAlias>,
    ) -> Result<Sql> {
        self.spend(fields.len())?;
        self.note_subquery_in_from(fields);
        // The planner may move a subquery's expressions into the conditions around it.
        fields.iter().for_each(|field| self.evaluated_early(&field.value));
        let own_alias = self.fresh("d");
        let names = self.renamed_columns(fields.iter().map(|field| field.name.clone()).collect(), alias)?;
        let columns = match self.traits.has_row_values {
            true => self.distinct_names(&names),
            false => fields.iter().map(|field| field.alias.clone()).collect(),
        };
        let entries = fields.iter().zip(&names).zip(&columns).map(|((field, name), column)| {
            let value = field.value.renamed(sql!("{}.{}", own_alias, column));
            Entry { is_merged: field.is_merged, ..Entry::computed(name, Value { is_aggregated: false, ..value }) }
        });
        let mut entries: Vec<_> = entries.collect();
        if self.traits.has_flat_joins {
            number_duplicates(&mut entries);
        }
        self.add_range(name, None, entries, Whole::Row(own_alias.clone()), alias)?;
        Ok(match self.traits.has_row_values && !columns.is_empty() {
            true => sql!("{} AS {}({})", source, own_alias, Sql::join(columns, ", ")),
            false => sql!("{} AS {}", source, own_alias),
        })
    }

    /// `names`, with the first few replaced by those that `alias` lists.
    pub(super) fn renamed_columns(&self, mut names: Vec<String>, alias: Option<&TableAlias>) -> Result<Vec<String>> {
        let listed = alias.map(|alias| alias.columns.as_slice()).unwrap_or_default();
        if listed.len() > names.len() {
            return Err(Refusal::invalid(format!(
                "{} column names are given for {} columns.",
                listed.len(),
                names.len()
            )));
        }
        for (name, listed) in names.iter_mut().zip(listed) {
            *name = self.fold(&listed.name);
        }
        Ok(names)
    }

    /// Quoted, with a name of our own in the place of each repeat.
    pub(super) fn distinct_names(&mut self, names: &[String]) -> Vec<Sql> {
        let mut seen = HashSet::new();
        let is_usable = |name: &String| !name.is_empty() && !name.starts_with("rv_");
        names
            .iter()
            .map(|name| if is_usable(name) && seen.insert(name) { self.dialect.quote(name) } else { self.fresh("rv_") })
            .collect()
    }

    pub(super) fn add_range(
        &mut self,
        name: String,
        schema: Option<String>,
        mut entries: Vec<Entry>,
        whole: Whole,
        alias: Option<&TableAlias>,
    ) -> Result<()> {
        let (name, schema) = match alias {
            Some(TableAlias { explicit: _, name, columns, at }) => {
                forbid(at.is_some(), "AT")?;
                if !columns.is_empty() {
                    let names =
                        self.renamed_columns(entries.iter().map(|entry| entry.name.to_string()).collect(), alias)?;
                    entries.iter_mut().zip(names).for_each(|(entry, name)| entry.name = name.into());
                }
                (self.fold(name), None)
            }
            None => (name, schema),
        };
        self.block()?.parts.push(Scope::of(Range { name, schema, entries, whole }));
        Ok(())
    }
}

/// SQLite names a subquery's second `id` column `id:1`.
fn number_duplicates(entries: &mut [Entry]) {
    let mut seen = std::collections::HashMap::new();
    for entry in entries {
        let repeats = seen.entry(entry.name.to_ascii_lowercase()).and_modify(|repeats| *repeats += 1).or_insert(0usize);
        if *repeats > 0 {
            entry.name = format!("{}:{repeats}", entry.name).into();
        }
    }
}
