//! `GROUP BY`, `DISTINCT ON` and `ORDER BY`, whose keys may name an output.

use std::collections::BTreeMap;
use std::ops::Range;

use sqlparser::ast::{self, Expr, GroupByWithModifier, OrderByExpr, OrderByOptions, OrderBySort, UnaryOperator};

use super::Resolver;
use super::expr::keyword_arguments;
use super::query::Place;
use super::scope::{Block, Clause, Origin};
use super::select::{Field, cells};
use super::value::{Guard, Reach, Value};
use crate::catalog::Treatment;
use crate::dialect::{AliasReach, without_parentheses};
use crate::plan::{Aggregation, Order};
use crate::print::{ColumnRef, Draft, lost};
use crate::refusal::{Refusal, Result, excerpt, forbid};
use crate::text::Sql;

const NO_EQUALITY: [&str; 3] = ["json", "xml", "point"];

pub(super) struct Key {
    pub(super) sql: Sql,
    value: Value,
}

#[derive(Default)]
pub(super) struct Grouping {
    items: Vec<Sql>,
    rollup: bool,
    pub(super) has_sets: bool,
    /// The columns that are keys in every grouping set.
    always: Vec<ColumnRef>,
}

#[derive(Default)]
pub(super) struct Sorting {
    items: Vec<Sql>,
    keys: Vec<Value>,
}

impl Grouping {
    pub(super) fn sql(&self) -> Sql {
        let rollup = if self.rollup { " WITH ROLLUP" } else { "" };
        if self.items.is_empty() {
            Sql::default()
        } else {
            sql!(" GROUP BY {}{}", Sql::join(&self.items, ", "), rollup)
        }
    }
}

impl Sorting {
    pub(super) fn sql(&self) -> Sql {
        if self.items.is_empty() { Sql::default() } else { sql!(" ORDER BY {}", Sql::join(&self.items, ", ")) }
    }

    /// Whether it sorts on all of `values`.
    pub(super) fn covers<'v>(&self, values: impl IntoIterator<Item = &'v Value>) -> bool {
        let keys: std::collections::HashSet<_> = self.keys.iter().map(|key| &key.sql).collect();
        values.into_iter().all(|value| value.reach == Reach::Constant || keys.contains(&value.sql))
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn group_by(&mut self, keys: &'a [Expr], modifiers: &[GroupByWithModifier]) -> Result<Grouping> {
        self.block()?.clause = Clause::GroupBy;
        forbid(modifiers.iter().any(|modifier| *modifier != GroupByWithModifier::Rollup), "This GROUP BY modifier")?;
        let mut grouping = Grouping {
            items: Vec::new(),
            rollup: !modifiers.is_empty(),
            has_sets: !modifiers.is_empty(),
            always: Vec::new(),
        };
        // MySQL's other way to write WITH ROLLUP.
        if let [Expr::Function(call)] = keys
            && let Some(keys) = keyword_arguments(call, "ROLLUP")
        {
            let keys = keys.into_iter().map(|key| self.group_keys(std::slice::from_ref(key), &mut Vec::new()));
            return Ok(Grouping { items: keys.collect::<Result<_>>()?, rollup: true, has_sets: true, ..grouping });
        }
        for key in keys {
            let (keyword, sets) = match without_parentheses(key) {
                Expr::GroupingSets(sets) => ("GROUPING SETS", sets),
                Expr::Cube(sets) => ("CUBE", sets),
                Expr::Rollup(sets) => ("ROLLUP", sets),
                Expr::Tuple(keys) if self.traits.has_row_values => {
                    grouping.items.push(sql!("({})", self.group_keys(keys, &mut grouping.always)?));
                    continue;
                }
                key => {
                    grouping.items.push(self.group_keys(std::slice::from_ref(key), &mut grouping.always)?);
                    continue;
                }
            };
            let (mut printed, mut shared) = (Vec::new(), None::<Vec<_>>);
            for set in sets {
                let mut columns = Vec::new();
                printed.push(sql!("({})", self.group_keys(set, &mut columns)?));
                columns.retain(|at| shared.as_ref().is_none_or(|shared| shared.contains(at)));
                shared = Some(columns);
            }
            grouping.always.extend(shared.filter(|_| keyword == "GROUPING SETS").unwrap_or_default());
            grouping.items.push(sql!("{} ({})", keyword, Sql::join(printed, ", ")));
            grouping.has_sets = true;
        }
        Ok(grouping)
    }

    /// Adds those of `keys` that are just columns to `columns`.
    fn group_keys(&mut self, keys: &'a [Expr], columns: &mut Vec<ColumnRef>) -> Result<Sql> {
        let mut printed = Vec::new();
        for key in keys {
            let Key { sql, value } = self.key(key, false)?;
            if !matches!(value.guard, Guard::Joined(..)) {
                value.require_groupable("be used in GROUP BY")?;
            }
            self.sorted_on(&value, false);
            columns.extend(value.column().filter(|at| value.coarse.is_none() && !columns.contains(at)));
            self.block()?.group_keys.push(value);
            printed.push(sql);
        }
        Ok(Sql::join(printed, ", "))
    }

    /// PostgreSQL lets a table's other columns be selected when its primary key is grouped, but not through our subquery.
    /// Also notes the column to blame if the engine finds one ungrouped.
    pub(super) fn complete_grouping(&mut self, grouping: &mut Grouping) -> Result<()> {
        let block = self.blocks.last().ok_or_else(lost)?;
        if !block.has_group_by && !block.is_aggregated {
            return Ok(());
        }
        let grouped: Vec<_> = block.group_keys.iter().filter_map(Value::column).collect();
        let (mut settled, mut ungrouped) = (Vec::new(), None);
        for entry in &block.bare {
            if let Origin::Scan(at) = entry.origin {
                let table = &self.draft.scans.get(at.scan).ok_or_else(lost)?.table;
                let key = &table.relation.primary_key;
                let is_grouped = |&position: &usize| grouping.always.contains(&ColumnRef { position, ..at });
                if !key.is_empty() && key.iter().all(is_grouped) && !grouping.rollup {
                    if self.traits.has_row_values && !settled.contains(&at) {
                        settled.push(at);
                    }
                    continue;
                }
            }
            let is_in_key = |sql: Sql| {
                block.group_keys.iter().take(64).flat_map(|key| cells(key, true)).any(|key| key.contains(&sql))
            };
            if ungrouped.is_none() && !self.entry_sql(entry).is_some_and(is_in_key) {
                ungrouped = Some(excerpt(&entry.name));
            }
        }
        self.ungrouped = self.ungrouped.take().or(ungrouped);
        let mut comparable = BTreeMap::<_, usize>::new();
        for at in settled {
            let (scan, column) = self.draft.scans.get(at.scan).zip(self.draft.column(at)).ok_or_else(lost)?;
            if self.grouped_as_text(at).is_some() {
                grouping.items.push(self.dialect.as_text(&column));
            } else if scan
                .table
                .column(at.position)
                .is_some_and(|shown| !NO_EQUALITY.contains(&&*shown.column.base_type))
            {
                *comparable.entry(at.scan).or_default() += 1;
                grouping.items.extend((!grouped.contains(&at)).then_some(column));
            }
        }
        for (number, count) in comparable {
            let scan = self.draft.scans.get(number).ok_or_else(lost)?;
            if scan.is_whole_row && scan.table.positions().count() == count {
                grouping.items.push(sql!("COALESCE({}.*)", Draft::alias(number)));
                // Rows find the operators of their fields only as they are compared.
                self.draft.raises_early = true;
            }
        }
        Ok(())
    }

    /// The type of a column that PostgreSQL cannot group by, if its text can stand in for it.
    pub(super) fn grouped_as_text(&self, at: ColumnRef) -> Option<&'static str> {
        let shown = self.draft.scans.get(at.scan)?.table.column(at.position)?;
        let is_eligible =
            self.traits.has_row_values && matches!(shown.treatment, Treatment::Allow | Treatment::Verbatim);
        ["json", "point"].into_iter().find(|name| is_eligible && shown.column.base_type == *name)
    }

    pub(super) fn distinct_on(&mut self, keys: &'a [Expr]) -> Result<Vec<Key>> {
        let keys = keys.iter().map(|key| self.key(key, true)).collect::<Result<Vec<_>>>()?;
        for key in &keys {
            key.value.require_groupable("be used in DISTINCT ON")?;
            self.sorted_on(&key.value, false);
        }
        Ok(keys)
    }

    pub(super) fn order_by(&mut self, keys: &'a [OrderByExpr], distinct_on: &[Key]) -> Result<Sorting> {
        let mut sorting = Sorting::default();
        for written in keys {
            let key = self.key(&written.expr, true)?;
            // DISTINCT ON needs its keys in ORDER BY, and a sealed one then sorts by its hash.
            if !distinct_on.iter().any(|other| other.value.sql == key.value.sql && !key.value.sql.is_empty()) {
                key.value.require_plain("be sorted on; order by another column")?;
            }
            sorting.items.push(sql!("{}{}", key.sql, direction(written)?));
            sorting.keys.push(key.value);
        }
        let block = self.block()?;
        let is_last = block.place == Place::Top && (block.has_group_by || block.is_aggregated);
        sorting.keys.iter().for_each(|key| self.sorted_on(key, is_last));
        Ok(sorting)
    }

    /// The `ORDER BY` of a set operation, or `None` if a key is not just an output.
    pub(super) fn order_outputs(
        &mut self,
        keys: &'a [OrderByExpr],
        fields: &[Field],
        lists: &[&[ast::SelectItem]],
    ) -> Result<Option<Sorting>> {
        let mut sorting = Sorting::default();
        for written in keys {
            let (expr, collation) = self.collated(&written.expr)?;
            let is_item = |item: &ast::SelectItem| match (item, expr) {
                (ast::SelectItem::ExprWithAlias { alias, .. }, Expr::Identifier(name))
                    if self.same(&self.fold(alias), &self.fold(name)) =>
                {
                    true
                }
                (ast::SelectItem::UnnamedExpr(item) | ast::SelectItem::ExprWithAlias { expr: item, .. }, _) => {
                    is_alike(item, expr)
                }
                _ => false,
            };
            let by_text = || {
                lists.iter().filter(|list| list.len() == fields.len()).find_map(|list| list.iter().position(is_item))
            };
            let by_name = |name: &ast::Ident| fields.iter().position(|field| self.same(&field.name, &self.fold(name)));
            let position = match (self.ordinal(expr, fields.len())?, expr) {
                (Some(position), _) => Some(position),
                (None, Expr::Identifier(name)) => by_name(name).or_else(by_text),
                (None, Expr::CompoundIdentifier(parts)) => by_text().or_else(|| by_name(parts.last()?)),
                (None, _) => by_text(),
            };
            let Some((position, field)) = position.and_then(|position| Some((position, fields.get(position)?))) else {
                return Ok(None);
            };
            field.value.require_plain("be sorted on; order by another column")?;
            self.decides(&field.value);
            sorting.items.push(sql!("{}{}{}", position + 1, collation, direction(written)?));
            sorting.keys.push(field.value.clone());
        }
        Ok(Some(sorting))
    }

    /// The planner may sort before it has finished joining, and may run a subquery for a hidden row.
    /// Only the outermost query's groups are sure to come last.
    pub(super) fn sorted_on(&mut self, key: &Value, is_last: bool) {
        self.decides(key);
        if !is_last {
            self.evaluated_early(key);
        }
    }

    /// A key is an output's number, an output's name, or an expression.
    fn key(&mut self, written: &'a Expr, prefers_outputs: bool) -> Result<Key> {
        let (expr, collation) = self.collated(written)?;
        let level = self.blocks.len().checked_sub(1).ok_or_else(lost)?;
        let count = self.block()?.fields.len();
        self.spend(count / 64)?;
        let position = match expr {
            Expr::Identifier(ident) => {
                let name = self.fold(ident);
                let column = self.find_entry(level, &[], &name);
                match (prefers_outputs, &column) {
                    (false, Ok(Some(_))) => None,
                    // MySQL lets an output settle a name that is ambiguous in FROM.
                    (false, Err(_)) if self.traits.aliases != AliasReach::AfterWhere => None,
                    _ => self.output_named(&name)?,
                }
            }
            // Each use of a subquery gets names of its own, so PostgreSQL would not see that it repeats an output.
            _ if self.traits.aliases == AliasReach::Nowhere
                && let Some((_, position)) =
                    self.block()?.subquery_outputs.iter().find(|(output, _)| *output == expr) =>
            {
                Some(*position)
            }
            _ => self.ordinal(expr, count)?,
        };
        let Some(position) = position else {
            let value = self.value(written)?;
            let sql = match value.guard {
                Guard::Joined(..) => Sql::join(cells(&value, false), ", "),
                _ => never_ordinal(value.clone()),
            };
            return Ok(Key { sql, value });
        };
        let fields = &self.blocks.last().ok_or_else(lost)?.fields;
        let width = |field: &Field| if let Guard::Joined(parts, _) = &field.value.guard { parts.len() } else { 1 };
        let (before, field) =
            (fields.iter().take(position).map(width).sum::<usize>(), fields.get(position).ok_or_else(lost)?);
        if !collation.is_empty() {
            field.value.require_plain("be given a collation")?;
        }
        let numbers = Sql::join((1..=width(field)).map(|cell| before + cell), ", ");
        Ok(Key { sql: sql!("{}{}", numbers, collation), value: field.value.clone() })
    }

    /// SQLite looks through `COLLATE` for an output's name or number.
    fn collated(&self, key: &'a Expr) -> Result<(&'a Expr, Sql)> {
        match without_parentheses(key) {
            Expr::Collate { expr, collation } if self.traits.aliases == AliasReach::Everywhere => {
                Ok((without_parentheses(expr), sql!(" {}", self.collation(collation)?)))
            }
            key => Ok((key, Sql::default())),
        }
    }

    fn output_named(&self, name: &str) -> Result<Option<usize>> {
        let fields = &self.blocks.last().ok_or_else(lost)?.fields;
        let named = || fields.iter().enumerate().filter(|(_, field)| self.same(&field.name, name));
        let aliased =
            named().find(|(_, field)| field.is_aliased).filter(|_| self.traits.aliases != AliasReach::Nowhere);
        let Some((position, field)) = aliased.or_else(|| named().next()) else { return Ok(None) };
        if aliased.is_none()
            && named().any(|(_, other)| other.value.sql != field.value.sql)
            && !self.traits.has_flat_joins
        {
            return Err(Refusal::invalid(format!(
                "More than one output is named {:?}. Qualify it or use its number.",
                excerpt(name)
            )));
        }
        Ok(Some(position))
    }

    /// The position of the output that `key` gives by number.
    fn ordinal(&self, key: &Expr, count: usize) -> Result<Option<usize>> {
        match key {
            Expr::UnaryOp { op: UnaryOperator::Plus, expr }
                if self.traits.aliases != AliasReach::Nowhere && matches!(**expr, Expr::Value(_)) =>
            {
                self.ordinal(expr, count)
            }
            Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(digits, _), .. })
                if digits.bytes().all(|byte| byte.is_ascii_digit()) =>
            {
                let number = digits.parse::<usize>().ok().filter(|number| (1..=count).contains(number));
                let number = number.ok_or_else(|| {
                    Refusal::invalid(format!("There is no output number {}; the query has {count}.", excerpt(digits)))
                })?;
                Ok(Some(number - 1))
            }
            _ => Ok(None),
        }
    }

    /// Whether the rows of `block` come in one order only.
    pub(super) fn order(
        &self,
        block: &Block<'_>,
        sorting: &Sorting,
        aggregation: Aggregation,
        has_sets: bool,
        scans: &Range<usize>,
    ) -> Order {
        let only_scan = match block.parts.as_slice() {
            [part] if part.ranges.len() == 1 => self.draft.scans.get(scans.start).filter(|scan| scan.block == block.id),
            _ => None,
        };
        let sorts_on_key = only_scan.is_some_and(|scan| {
            let key = &scan.table.relation.primary_key;
            let sorted = || sorting.keys.iter().filter(|value| value.coarse.is_none()).filter_map(Value::column);
            let is_settled = |position: &usize| {
                scan.fixed.contains(position) || sorted().any(|at| at.scan == scans.start && at.position == *position)
            };
            !key.is_empty() && key.iter().all(is_settled)
        });
        let is_deterministic = match aggregation {
            Aggregation::Total => true,
            Aggregation::Groups => !has_sets && sorting.covers(&block.group_keys),
            Aggregation::Rows => sorts_on_key,
        };
        match is_deterministic || sorting.covers(block.fields.iter().map(|field| &field.value)) {
            true => Order::Deterministic,
            false if sorting.items.is_empty() => Order::Unspecified,
            false => Order::Partial,
        }
    }
}

/// Whether they are written the same, but for the case of a function's name.
fn is_alike(a: &Expr, b: &Expr) -> bool {
    match (a, b) {
        (Expr::Function(a), Expr::Function(b)) => {
            (&a.args, &a.filter, &a.over, &a.within_group) == (&b.args, &b.filter, &b.over, &b.within_group)
                && a.name.to_string().eq_ignore_ascii_case(&b.name.to_string())
        }
        _ => a == b,
    }
}

/// Every engine takes some constants, such as `(1)` or `-(-1)`, for an output's number, which could name a tokenized one.
pub(super) fn never_ordinal(key: Value) -> Sql {
    if key.reach == Reach::Constant { sql!("COALESCE({}, NULL)", key.sql) } else { key.sql }
}

pub(super) fn direction(key: &OrderByExpr) -> Result<Sql> {
    let OrderByExpr { expr: _, options: OrderByOptions { sort, nulls_first }, with_fill } = key;
    forbid(with_fill.is_some(), "WITH FILL")?;
    let sort = match sort {
        None | Some(OrderBySort::Asc) => "",
        Some(OrderBySort::Desc) => " DESC",
        Some(OrderBySort::Using(_)) => return Err(Refusal::unsupported("ORDER BY … USING")),
    };
    let nulls = nulls_first.map_or("", |first| if first { " NULLS FIRST" } else { " NULLS LAST" });
    Ok(sql!("{}{}", sort, nulls))
}
