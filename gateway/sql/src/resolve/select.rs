//! One `SELECT`, and its outputs.

use sqlparser::ast::{
    AccessExpr, Distinct, Expr, GroupByExpr, OrderByExpr, Select, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

use super::Resolver;
use super::condition::conjuncts;
use super::query::{Place, Term};
use super::scope::{Clause, Entry};
use super::value::{Guard, Reach, Value};
use crate::dialect::without_parentheses;
use crate::parse::ALL_FIELDS;
use crate::plan::{Aggregation, Nulls};
use crate::print::lost;
use crate::refusal::{Refusal, Result, forbid};
use crate::schema::Kind;
use crate::text::Sql;

/// As in SQLite; PostgreSQL allows fewer.
const MAX_OUTPUTS: usize = 2000;

/// An output column.
#[derive(Clone)]
pub(super) struct Field {
    pub(super) name: String,
    /// Whether the name was given with `AS`.
    pub(super) is_aliased: bool,
    /// Our name for it in the printed SQL.
    pub(super) alias: Sql,
    pub(super) value: Value,
    /// Whether tokenized columns in it are selected as they are stored, with no seal.
    pub(super) is_unsealed: bool,
    /// Whether the planner can merge its query into one around it.
    pub(super) is_merged: bool,
}

impl Field {
    /// What the engine must return for it, each with its alias.
    pub(super) fn cells(&self) -> Vec<(Sql, Sql)> {
        let alias =
            |position: usize| if position == 0 { self.alias.clone() } else { sql!("{}_{}", self.alias, position) };
        cells(&self.value, self.is_unsealed)
            .into_iter()
            .enumerate()
            .map(|(position, cell)| (cell, alias(position)))
            .collect()
    }
}

/// The SQL of each part of `value`.
pub(super) fn cells(value: &Value, is_unsealed: bool) -> Vec<Sql> {
    match &value.guard {
        // All the ways of being NULL must fall into one group.
        Guard::Joined(parts, Nulls::Propagate) if !is_unsealed => {
            let whole = Sql::join(parts.iter().map(|part| sql!("{} IS NOT NULL", part.sql)), " AND ");
            parts.iter().map(|part| sql!("(CASE WHEN {} THEN {} END)", whole, part.sql)).collect()
        }
        Guard::Joined(parts, _) => parts.iter().map(|part| part.sql.clone()).collect(),
        _ => vec![value.sql.clone()],
    }
}

fn without_options(star: &WildcardAdditionalOptions) -> Result<()> {
    let plain = WildcardAdditionalOptions { wildcard_token: star.wildcard_token.clone(), ..Default::default() };
    forbid(*star != plain, "An option after *")
}

impl<'a> Resolver<'a> {
    pub(super) fn select(&mut self, select: &'a Select, order_by: &'a [OrderByExpr], place: Place) -> Result<Term> {
        // Hints and modifiers that change no answer are dropped.
        let Select {
            select_token,
            optimizer_hints: _,
            distinct,
            select_modifiers: _,
            top,
            top_before_distinct: _,
            projection,
            exclude,
            into,
            from,
            lateral_views,
            prewhere,
            selection,
            connect_by,
            group_by,
            cluster_by,
            distribute_by,
            sort_by,
            having,
            named_window,
            qualify,
            window_before_qualify: _,
            value_table_mode,
            flavor,
        } = select;
        forbid(into.is_some(), "SELECT INTO")?;
        forbid(top.is_some(), "TOP (use LIMIT)")?;
        forbid(qualify.is_some(), "QUALIFY (filter in an outer query)")?;
        let lists = [lateral_views.len(), connect_by.len(), cluster_by.len(), distribute_by.len(), sort_by.len()];
        let is_foreign =
            exclude.is_some() || prewhere.is_some() || value_table_mode.is_some() || *flavor != SelectFlavor::Standard;
        forbid(is_foreign || lists != [0; 5], "A clause from another SQL dialect")?;
        let GroupByExpr::Expressions(group_by, group_modifiers) = group_by else {
            return Err(Refusal::unsupported("GROUP BY ALL"));
        };

        self.enter_block(named_window);
        let block = self.block()?;
        (block.has_group_by, block.place) = (!group_by.is_empty(), place);
        let first_scan = self.draft.scans.len();
        let (from, mut conditions) = if self.is_dual(from) { Default::default() } else { self.from(from)? };
        let scans = first_scan..self.draft.scans.len();
        let mut tail = if from.is_empty() { self.dialect.no_table().into() } else { sql!(" FROM {}", from) };

        self.outputs(projection, select_token.0.span.start)?;
        self.block()?.clause = Clause::Where;
        conditions.extend(selection);
        let conditions =
            conditions.into_iter().map(|condition| self.condition(condition, &scans)).collect::<Result<Vec<_>>>()?;
        if !conditions.is_empty() {
            tail.push(sql!(" WHERE {}", Sql::join(conditions.iter().flatten(), " AND ")));
        }

        self.text_matters += 1;
        let mut grouping = self.group_by(group_by, group_modifiers)?;
        let having = having.as_ref().map(|having| self.having(having)).transpose()?;
        self.block()?.clause = Clause::OrderBy;
        let distinct_on = match distinct {
            Some(Distinct::On(keys)) => self.distinct_on(keys)?,
            Some(Distinct::Distinct | Distinct::All) | None => Vec::new(),
        };
        let sorting = self.order_by(order_by, &distinct_on)?;
        self.text_matters -= 1;
        self.complete_grouping(&mut grouping)?;
        tail.push(grouping.sql());
        having.iter().for_each(|having| tail.push(sql!(" HAVING {}", having)));

        let is_distinct = *distinct == Some(Distinct::Distinct);
        let mut block = self.blocks.pop().ok_or_else(lost)?;
        let aggregation = match (block.has_group_by, block.is_aggregated) {
            (true, _) => Aggregation::Groups,
            (false, true) => Aggregation::Total,
            (false, false) => Aggregation::Rows,
        };
        let order = self.order(&block, &sorting, aggregation, grouping.has_sets, &scans);
        // The engine sorts on no output then, so a tokenized column is spared its hash.
        let is_unsealed = place == Place::Top
            && aggregation == Aggregation::Rows
            && !is_distinct
            && distinct_on.is_empty()
            && having.is_none();
        for field in &mut block.fields {
            if place != Place::Top {
                field.value.require_single("be a subquery's output")?;
            }
            if is_distinct {
                if !matches!(field.value.guard, Guard::Joined(..)) {
                    field.value.require_groupable("be used with DISTINCT")?;
                }
                self.sorted_on(&field.value, place == Place::Top && aggregation != Aggregation::Rows);
            }
            // MySQL drops the subquery's WHERE when it looks the value of an IN up in a fenced table.
            if place == Place::Compared && field.value.reach != Reach::Constant {
                field.value.sql = self.draft.unindexed_beside_fences(&field.value.sql);
            }
            field.is_merged = aggregation == Aggregation::Rows && !is_distinct && !block.has_window && !from.is_empty();
            self.note_output(field, place);
            field.is_unsealed = is_unsealed && self.unseal(&mut field.value).is_some();
        }
        let head = match (is_distinct, distinct_on.is_empty()) {
            (true, _) => sql!("SELECT DISTINCT "),
            (false, true) => sql!("SELECT "),
            (false, false) => sql!("SELECT DISTINCT ON ({}) ", Sql::join(distinct_on.iter().map(|key| &key.sql), ", ")),
        };
        let is_single_row = aggregation == Aggregation::Total;
        tail.push(sorting.sql());
        Ok(Term { head, fields: block.fields, tail, is_printed: false, order, aggregation, is_single_row })
    }

    fn is_dual(&self, from: &[sqlparser::ast::TableWithJoins]) -> bool {
        let [only] = from else { return false };
        !self.dialect.no_table().is_empty()
            && only.joins.is_empty()
            && matches!(&only.relation, sqlparser::ast::TableFactor::Table { name, .. } if name.to_string().eq_ignore_ascii_case("dual"))
    }

    /// Resolves the list that follows the keyword at `start` into the block's fields.
    pub(super) fn outputs(&mut self, items: &'a [SelectItem], start: Location) -> Result<()> {
        self.block()?.clause = Clause::Outputs;
        self.text_matters += 1;
        let is_named_by_text = |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(_));
        let texts = match !self.traits.has_row_values && items.iter().any(is_named_by_text) {
            true => self.source.list_items(start, self.dialect.syntax().names_keep_comments),
            false => Vec::new(),
        };
        self.block()?.fields = Vec::with_capacity(items.len());
        for (position, item) in items.iter().enumerate() {
            let names_before = self.names;
            let (name, is_aliased, value) = match item {
                SelectItem::ExprWithAlias { expr, alias } => (self.fold(alias), true, self.value(expr)?),
                SelectItem::UnnamedExpr(Expr::CompoundFieldAccess { root, access_chain })
                    if let [chain @ .., AccessExpr::Dot(Expr::Identifier(last))] = access_chain.as_slice()
                        && last.value == ALL_FIELDS
                        && last.quote_style.is_none() =>
                {
                    self.all_fields(root, chain)?;
                    continue;
                }
                SelectItem::UnnamedExpr(expr) => {
                    let (value, declared) = match without_parentheses(expr) {
                        Expr::Identifier(ident) => self.name(std::slice::from_ref(ident))?,
                        Expr::CompoundIdentifier(parts) => self.name(parts)?,
                        // PostgreSQL names it after its column, which may come from a star.
                        Expr::Subquery(query) if self.traits.has_row_values => {
                            self.scalar_subquery(query).map(|(value, name)| (value, Some(name)))?
                        }
                        _ => (self.value(expr)?, None),
                    };
                    let written = texts.get(position).copied().unwrap_or_default();
                    (self.dialect.output_name(expr, declared.as_deref(), written), false, value)
                }
                SelectItem::Wildcard(options) => {
                    let block = self.block()?;
                    if block.parts.is_empty() {
                        return Err(Refusal::invalid("SELECT * needs a table in FROM."));
                    }
                    let entries = block.columns().cloned().collect();
                    without_options(options)?;
                    self.star(self.blocks.len() - 1, entries)?;
                    continue;
                }
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    let (level, entries, _) = self.range(&self.path(name)?)?;
                    without_options(options)?;
                    self.star(level, entries)?;
                    continue;
                }
                SelectItem::QualifiedWildcard(..) | SelectItem::ExprWithAliases { .. } => {
                    return Err(Refusal::unsupported("This form of select item"));
                }
            };
            if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item
                && self.names > names_before
            {
                let block = self.block()?;
                block.subquery_outputs.push((without_parentheses(expr), block.fields.len()));
            }
            self.output(name, is_aliased, value)?;
        }
        self.text_matters -= 1;
        Ok(())
    }

    /// PostgreSQL's `(row).*`.
    fn all_fields(&mut self, root: &'a Expr, chain: &'a [AccessExpr]) -> Result<()> {
        if let (Expr::Identifier(name), [], true) = (without_parentheses(root), chain, self.traits.has_row_values)
            && self.is_only_a_range(name)?
        {
            let (level, entries, _) = self.range(&[self.fold(name)])?;
            return self.star(level, entries);
        }
        let row = self.access(root, chain)?;
        let names =
            row.fields.as_ref().ok_or_else(|| Refusal::unsupported(".* on a value whose fields are unknown"))?;
        for name in names.iter() {
            self.spend(1 + row.sql.len() / 64)?;
            let sql = sql!("{}.{}", row.sql, self.dialect.quote(name));
            self.output(name.clone(), false, Value::computed(sql, Kind::Other, false, [&row]))?;
        }
        Ok(())
    }

    fn output(&mut self, name: String, is_aliased: bool, value: Value) -> Result<()> {
        let position = self.block()?.fields.len();
        let field = self.field(name, is_aliased, value, position)?;
        self.block()?.fields.push(field);
        Ok(())
    }

    pub(super) fn star(&mut self, level: usize, entries: Vec<Entry>) -> Result<()> {
        for entry in entries.iter().filter(|entry| entry.in_star) {
            let value = self.use_entry(level, entry)?;
            self.output(entry.name.to_string(), false, value)?;
        }
        Ok(())
    }

    pub(super) fn field(&mut self, name: String, is_aliased: bool, value: Value, position: usize) -> Result<Field> {
        if position >= MAX_OUTPUTS {
            return Err(Refusal::too_large(format!("A query can have at most {MAX_OUTPUTS} columns.")));
        }
        Ok(Field { name, is_aliased, alias: self.fresh("rv_"), value, is_unsealed: false, is_merged: false })
    }

    fn having(&mut self, condition: &'a Expr) -> Result<Sql> {
        self.block()?.clause = Clause::Having;
        let mut printed = Vec::new();
        for part in conjuncts(condition) {
            let test = self.plain(part)?;
            self.decides(&test);
            // The planner takes a test apart, and moves each part that has no aggregate to WHERE.
            self.evaluated_early(&test);
            printed.push(test.sql);
        }
        Ok(Sql::join(printed, " AND "))
    }

    /// Replaces the sealed columns in `value` by their canonical text, if it has nothing else that is sealed.
    pub(super) fn unseal(&self, value: &mut Value) -> Option<()> {
        let unsealed = |value: &Value| {
            let Guard::Token(_) = value.guard else { return Some(value.clone()) };
            let at = value.column()?;
            let column = self.draft.scans.get(at.scan)?.table.column(at.position)?.column;
            Some(Value { sql: self.dialect.canonical_text(&self.draft.unsealed(at)?, column), ..value.clone() })
        };
        match &value.guard {
            Guard::Token(_) => *value = unsealed(value)?,
            Guard::Joined(parts, nulls) => {
                value.guard = Guard::Joined(parts.iter().map(unsealed).collect::<Option<Vec<_>>>()?.into(), *nulls);
            }
            Guard::Plain | Guard::Null | Guard::Redacted(_) => return None,
        }
        Some(())
    }
}
