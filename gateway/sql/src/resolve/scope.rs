//! Which column a name refers to.

use std::rc::Rc;

use rowveil_crds::policy::Generalization;
use sqlparser::ast::{Expr, Ident, NamedWindowDefinition};

use super::Resolver;
use super::query::Place;
use super::select::Field;
use super::value::{Form, Guard, Reach, Value};
use crate::catalog::{Treatment, VisibleColumn};
use crate::dialect::AliasReach;
use crate::parse::Literal;
use crate::print::{ColumnRef, Tokenized, lost};
use crate::refusal::{Refusal, Result, excerpt, suggestion};
use crate::schema::Kind;
use crate::text::Sql;

/// One `SELECT`, as far as it has been resolved.
pub(super) struct Block<'a> {
    pub(super) id: usize,
    pub(super) clause: Clause,
    /// The items of `FROM`. While a join is being resolved, its two sides are the last two.
    pub(super) parts: Vec<Scope>,
    /// The parts before this one are out of sight: from `ON`, and from a subquery that is not lateral.
    pub(super) first_visible: usize,
    pub(super) fields: Vec<Field>,
    /// The outputs that have a subquery in them, with their positions.
    pub(super) subquery_outputs: Vec<(&'a Expr, usize)>,
    pub(super) windows: &'a [NamedWindowDefinition],
    pub(super) has_group_by: bool,
    pub(super) group_keys: Vec<Value>,
    pub(super) is_aggregated: bool,
    pub(super) has_window: bool,
    pub(super) in_window: bool,
    /// How many times its names have been used.
    pub(super) uses: usize,
    /// Above zero inside an aggregate's arguments.
    pub(super) in_aggregate: usize,
    /// The columns used after grouping and outside any aggregate.
    pub(super) bare: Vec<Entry>,
    pub(super) place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Clause {
    From,
    Outputs,
    Where,
    GroupBy,
    Having,
    OrderBy,
}

#[derive(Default)]
pub(super) struct Scope {
    pub(super) ranges: Vec<Range>,
    /// What an unqualified name finds, in the order of `*`.
    pub(super) columns: Vec<Entry>,
}

/// Something in `FROM` that a name can be qualified by.
pub(super) struct Range {
    pub(super) name: String,
    /// Set for a table that has no alias, which may be qualified further.
    pub(super) schema: Option<String>,
    pub(super) entries: Vec<Entry>,
    pub(super) whole: Whole,
}

/// What a range's name means as a value.
#[derive(Clone)]
pub(super) enum Whole {
    Scan(usize),
    /// With our alias for it.
    Row(Sql),
    /// A function that returns plain values stands for its one column.
    Column,
    Nothing,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub(super) name: Rc<str>,
    pub(super) origin: Origin,
    pub(super) in_star: bool,
    /// Whether it belongs to a view or subquery that the planner merges into the query.
    pub(super) is_merged: bool,
}

#[derive(Clone)]
pub(super) enum Origin {
    Scan(ColumnRef),
    Computed(Rc<Value>),
}

impl Scope {
    pub(super) fn of(range: Range) -> Self {
        Self { columns: range.entries.clone(), ranges: vec![range] }
    }
}

impl Block<'_> {
    pub(super) fn visible(&self) -> &[Scope] {
        self.parts.get(self.first_visible..).unwrap_or_default()
    }

    fn ranges(&self) -> impl Iterator<Item = &Range> {
        self.visible().iter().flat_map(|part| &part.ranges)
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = &Entry> {
        self.visible().iter().flat_map(|part| &part.columns)
    }
}

impl Entry {
    pub(super) fn computed(name: &str, value: Value) -> Self {
        Self { name: name.into(), origin: Origin::Computed(Rc::new(value)), in_star: true, is_merged: false }
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn enter_block(&mut self, windows: &'a [NamedWindowDefinition]) {
        self.names += 1;
        self.blocks.push(Block {
            id: self.names,
            clause: Clause::From,
            parts: Vec::new(),
            first_visible: 0,
            fields: Vec::new(),
            subquery_outputs: Vec::new(),
            windows,
            has_group_by: false,
            group_keys: Vec::new(),
            is_aggregated: false,
            has_window: false,
            in_window: false,
            uses: 0,
            in_aggregate: 0,
            bare: Vec::new(),
            place: Place::Nested,
        });
    }

    pub(super) fn block(&mut self) -> Result<&mut Block<'a>> {
        self.blocks.last_mut().ok_or_else(lost)
    }

    /// Resolves `[[schema.]table.]column`. Also gives the column's declared name, if an output would take that.
    pub(super) fn name(&mut self, parts: &[Ident]) -> Result<(Value, Option<Rc<str>>)> {
        let (ident, qualifier) = parts.split_last().ok_or_else(lost)?;
        let name = self.fold(ident);
        let qualifier: Vec<_> = qualifier.iter().map(|part| self.fold(part)).collect();
        for level in (0..self.blocks.len()).rev() {
            let in_having = self.traits.aliases == AliasReach::AfterWhere
                && self.blocks.get(level).is_some_and(|block| block.clause == Clause::Having);
            let entry = match self.find_entry(level, &qualifier, &name) {
                // MySQL lets an output settle a name that is ambiguous in FROM.
                Err(refusal) if in_having && qualifier.is_empty() => {
                    return Ok((self.alias(level, &name, None)?.ok_or(refusal)?, None));
                }
                entry => entry?,
            };
            // From a subquery in HAVING, MariaDB reads wrong values for the columns of a table that it has merged.
            self.draft.raises_early |= in_having && entry.is_some() && level + 1 < self.blocks.len();
            if qualifier.is_empty()
                && let Some(value) = self.alias(level, &name, entry.as_ref())?
            {
                return Ok((value, None));
            }
            if let Some(entry) = entry {
                let is_declared = entry.is_merged || !self.traits.echoes_names;
                let value = self.use_entry(level, &entry)?;
                return Ok((self.reachable_in_having(level, value), is_declared.then_some(entry.name)));
            }
        }
        if let Some((level, key)) = self.row_id(&qualifier, &name) {
            return Ok((self.use_entry(level, &key)?, Some(key.name)));
        }
        if qualifier.is_empty() {
            if self.traits.has_row_values && self.range(std::slice::from_ref(&name)).is_ok() {
                return Ok((self.whole_row(&[name])?, None));
            }
            if self.traits.has_quoted_word_text && ident.quote_style == Some('"') {
                return Ok((self.literal(Literal::Text(name), None)?, None));
            }
        }
        Err(self.no_column(&qualifier, &name))
    }

    pub(super) fn is_only_a_range(&mut self, ident: &Ident) -> Result<bool> {
        let name = self.fold(ident);
        for level in 0..self.blocks.len() {
            if self.find_entry(level, &[], &name)?.is_some() {
                return Ok(false);
            }
        }
        Ok(self.range(&[name]).is_ok())
    }

    /// SQLite's `rowid`, where it is another name for a visible key. Elsewhere its gaps would count hidden rows.
    fn row_id(&self, qualifier: &[String], name: &str) -> Option<(usize, Entry)> {
        self.traits.row_id_names.iter().find(|known| self.same(known, name))?;
        let (level, entries, whole) = match (qualifier, self.blocks.last()?.ranges().collect::<Vec<_>>().as_slice()) {
            ([], [only]) => (self.blocks.len() - 1, only.entries.clone(), only.whole.clone()),
            _ => self.range(qualifier).ok()?,
        };
        let Whole::Scan(scan) = whole else { return None };
        let relation = &self.draft.scans.get(scan)?.table.relation;
        let &[position] = relation.primary_key.as_slice() else { return None };
        let is_key = |entry: &Entry| matches!(entry.origin, Origin::Scan(at) if at.position == position);
        Some((
            level,
            entries
                .into_iter()
                .find(is_key)
                .filter(|_| relation.columns.get(position).is_some_and(|key| key.base_type == "integer"))?,
        ))
    }

    pub(super) fn find_entry(&mut self, level: usize, qualifier: &[String], name: &str) -> Result<Option<Entry>> {
        let block = self.blocks.get(level).ok_or_else(lost)?;
        let same = self.dialect.same_name();
        let is_wanted = |entry: &&Entry| same(&entry.name, name);
        let found: Vec<_> = match qualifier.is_empty() {
            true => block.columns().filter(is_wanted).take(2).cloned().collect(),
            false => self
                .ranges_named(block, qualifier)
                .flat_map(|range| &range.entries)
                .filter(is_wanted)
                .take(2)
                .cloned()
                .collect(),
        };
        let searched: usize = block.visible().iter().map(|part| part.columns.len()).sum();
        let is_shadowed = !self.traits.has_flat_joins && self.ranges_named(block, qualifier).next().is_some();
        self.spend(searched / 256)?;
        match found.as_slice() {
            [] if is_shadowed => Err(self.no_column(qualifier, name)),
            [] | [_] => Ok(found.into_iter().next()),
            _ => Err(Refusal::invalid(format!(
                "The column {:?} is ambiguous. Qualify it with a table's name or alias.",
                excerpt(name)
            ))),
        }
    }

    fn ranges_named<'b>(&'b self, block: &'b Block<'_>, qualifier: &'b [String]) -> impl Iterator<Item = &'b Range> {
        let is_named = move |range: &&Range, same: fn(&str, &str) -> bool| match qualifier {
            [] => false,
            [name] => same(&range.name, name),
            [.., schema, name] => same(&range.name, name) && range.schema.as_ref().is_some_and(|own| same(own, schema)),
        };
        // MySQL tells aliases apart by case on some servers, so an exact one comes first.
        let has_exact = block.ranges().any(|range| is_named(&range, str::eq));
        let same = if has_exact { str::eq } else { self.dialect.same_name() };
        block.ranges().filter(move |range| is_named(range, same))
    }

    /// The level of the innermost range with this name, its columns, and what it means as a whole.
    pub(super) fn range(&self, qualifier: &[String]) -> Result<(usize, Vec<Entry>, Whole)> {
        let mut blocks = self.blocks.iter().enumerate().rev();
        let found = blocks.find_map(|(level, block)| Some((level, self.ranges_named(block, qualifier).next()?)));
        found.map(|(level, range)| (level, range.entries.clone(), range.whole.clone())).ok_or_else(|| {
            let name = excerpt(&qualifier.join("."));
            let names = self.blocks.iter().flat_map(Block::ranges).map(|range| range.name.as_str());
            Refusal::invalid(format!("No table or alias {name:?} is in FROM here.{}", suggestion(&name, names)))
        })
    }

    pub(super) fn entry_sql(&self, entry: &Entry) -> Option<Sql> {
        match &entry.origin {
            Origin::Scan(at) => self.draft.column(*at),
            Origin::Computed(value) => Some(value.sql.clone()),
        }
    }

    /// The value of a column of the block at `level`.
    pub(super) fn use_entry(&mut self, level: usize, entry: &Entry) -> Result<Value> {
        self.spend(1)?;
        self.note_use(level);
        let block = self.blocks.get_mut(level).ok_or_else(lost)?;
        block.uses += 1;
        if block.in_aggregate == 0 && matches!(block.clause, Clause::Outputs | Clause::Having | Clause::OrderBy) {
            block.bare.push(entry.clone());
        }
        let is_grouped = block.has_group_by && !matches!(block.clause, Clause::From | Clause::Where);
        match &entry.origin {
            Origin::Scan(at) => {
                let mut value = self.column(*at).ok_or_else(lost)?;
                if is_grouped && let Some(base_type) = self.grouped_as_text(*at) {
                    value.sql = sql!("CAST({} AS pg_catalog.{})", self.dialect.as_text(&value.sql), base_type);
                }
                Ok(value)
            }
            Origin::Computed(value) => Ok(Value::clone(value)),
        }
    }

    fn column(&mut self, at: ColumnRef) -> Option<Value> {
        let sql = self.draft.column(at)?;
        let scan = self.draft.scans.get_mut(at.scan)?;
        let source = (scan.table_number, at.position);
        scan.used.insert(at.position);
        self.used.insert(source);
        let VisibleColumn { column, treatment } = scan.table.column(at.position)?;
        let mut value = Value {
            form: Form::Column(at),
            reach: Reach::Scan(at.scan),
            sources: vec![source],
            is_short: column.short,
            is_collated: column.collation.is_some() && self.traits.collations_conflict_late,
            fields: column.fields.clone(),
            ..Value::constant(sql, column.kind)
        };
        let label = || format!("{}.{}", scan.table.label(), column.name).into();
        match treatment {
            Treatment::Allow | Treatment::Verbatim => {}
            Treatment::Redact => value.guard = Guard::Redacted(label()),
            Treatment::Tokenize { class, lookup } => {
                value.guard = Guard::Token(Tokenized { name: label(), class: class.clone(), lookup: *lookup });
                (value.kind, value.fields) = (Kind::Text, None);
            }
            Treatment::Generalize(generalization) => {
                value.kind = match generalization {
                    Generalization::Year | Generalization::Month | Generalization::Day => Kind::Date,
                    Generalization::Domain | Generalization::Prefix(_) | Generalization::Suffix(_) => Kind::Text,
                    Generalization::Bucket(_) => Kind::Decimal,
                };
                value.is_short |= *generalization != Generalization::Domain;
                (value.coarse, value.fields) = (Some((*generalization, source)), None);
            }
        }
        Some(value)
    }

    /// A table's or subquery's row as one value.
    pub(super) fn whole_row(&mut self, qualifier: &[String]) -> Result<Value> {
        let (level, entries, whole) = self.range(qualifier)?;
        let values = entries.iter().map(|entry| self.use_entry(level, entry)).collect::<Result<Vec<_>>>()?;
        // A table's row keeps its columns' own names, whatever its alias calls them.
        let field_name = |entry: &Entry| match (&whole, &entry.origin) {
            (Whole::Scan(_), Origin::Scan(at)) => {
                Some(self.draft.scans.get(at.scan)?.table.column(at.position)?.column.name.clone())
            }
            _ => Some(entry.name.to_string()),
        };
        let fields = entries.iter().map(field_name).collect();
        let alias = match whole {
            Whole::Column => return values.into_iter().next().ok_or_else(lost),
            Whole::Row(alias) if self.traits.has_row_values => alias,
            Whole::Scan(number) if self.traits.has_row_values => {
                self.draft.scans.get_mut(number).ok_or_else(lost)?.is_whole_row = true;
                crate::print::Draft::alias(number)
            }
            _ => return Err(Refusal::unsupported("A whole row as a value here")),
        };
        // Our subquery would have to call the second by another name, which JSON would show.
        let mut names = std::collections::HashSet::new();
        let repeats = !entries.iter().all(|entry| names.insert(&entry.name));
        crate::refusal::forbid(repeats, "A whole row with two columns of one name (give one an alias)")?;
        for value in &values {
            value.require_plain("be part of a whole row; name the other columns instead")?;
        }
        // Bare, the alias could be taken for a column, and `alias.*` would be expanded.
        let mut row = Value::computed(sql!("COALESCE({}.*)", alias), Kind::Other, true, &values).widened();
        row.fields = fields;
        Ok(row)
    }

    fn no_column(&self, qualifier: &[String], name: &str) -> Refusal {
        let ranges: Vec<_> = match qualifier.is_empty() {
            true => self.blocks.iter().rev().flat_map(Block::ranges).collect(),
            false => self.blocks.iter().rev().flat_map(|block| self.ranges_named(block, qualifier)).take(1).collect(),
        };
        if let (false, Err(refusal)) = (qualifier.is_empty(), self.range(qualifier)) {
            return refusal;
        }
        let mut places: Vec<_> = ranges.iter().take(8).filter_map(|range| self.label(range)).collect();
        places.dedup();
        let place = if places.is_empty() { "here".to_owned() } else { format!("in {}", places.join(", ")) };
        let is_alias =
            self.blocks.last().is_some_and(|block| block.fields.iter().any(|field| self.same(&field.name, name)));
        let hint = match is_alias && qualifier.is_empty() {
            true => " An output's alias cannot be used in this clause; repeat its expression.".to_owned(),
            false => suggestion(name, ranges.iter().flat_map(|range| &range.entries).map(|entry| &*entry.name)),
        };
        Refusal::not_permitted(format!("No column {:?} is available {place}.{hint}", excerpt(name)))
    }

    fn label(&self, range: &Range) -> Option<String> {
        match range.whole {
            Whole::Scan(number) => Some(self.draft.scans.get(number)?.table.label().to_owned()),
            _ => (!range.name.is_empty()).then(|| excerpt(&range.name)),
        }
    }
}
