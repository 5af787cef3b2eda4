//! A whole query: its set operations, order and limit.

use sqlparser::ast::{
    self, Expr, Fetch, LimitClause, ObjectName, OrderBy, OrderByExpr, OrderByKind, Query, SetExpr, SetOperator,
    SetQuantifier, Values,
};

use super::Resolver;
use super::scope::{Block, Clause};
use super::select::Field;
use super::value::Value;
use crate::plan::{Aggregation, Order};
use crate::print::{Hole, Piece, check_size, lost};
use crate::refusal::{Refusal, Result, forbid};
use crate::text::Sql;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// Its rows go to the caller.
    Top,
    /// Inside `EXISTS`, which the planner can turn into a join.
    Joinable,
    /// Inside `IN` or another comparison, which it can too.
    Compared,
    Nested,
    /// The body of the common table expression with this number, which may name itself.
    Recursive(usize),
}

/// A query whose outputs are not printed yet, since a set operation may still reprint a token among them.
pub(super) struct Term {
    pub(super) head: Sql,
    pub(super) fields: Vec<Field>,
    pub(super) tail: Sql,
    /// Whether `head` is the whole query.
    pub(super) is_printed: bool,
    pub(super) order: Order,
    pub(super) aggregation: Aggregation,
    pub(super) is_single_row: bool,
}

pub(super) struct Resolved {
    pub(super) sql: Sql,
    pub(super) fields: Vec<Field>,
    pub(super) order: Order,
    pub(super) aggregation: Aggregation,
    pub(super) is_single_row: bool,
}

impl Term {
    fn printed(sql: Sql, fields: Vec<Field>) -> Self {
        let fields = fields
            .into_iter()
            .map(|field| Field { value: field.value.renamed(field.alias.clone()), ..field })
            .collect();
        let (order, aggregation) = (Order::Unspecified, Aggregation::Rows);
        Self { head: sql, fields, tail: Sql::default(), is_printed: true, order, aggregation, is_single_row: false }
    }

    fn sql(&self) -> Sql {
        if self.is_printed {
            return sql!("{}{}", self.head, self.tail);
        }
        let cells = self.fields.iter().flat_map(Field::cells).map(|(cell, alias)| sql!("{} AS {}", cell, alias));
        sql!("{}{}{}", self.head, Sql::join(cells, ", "), self.tail)
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn query(&mut self, query: &'a Query, place: Place) -> Result<Resolved> {
        self.nested(|this| {
            let Query {
                with,
                body,
                order_by,
                limit_clause,
                fetch,
                locks,
                for_clause,
                settings,
                format_clause,
                pipe_operators,
            } = query;
            forbid(!locks.is_empty(), "A row lock (FOR UPDATE, FOR SHARE)")?;
            let is_foreign =
                for_clause.is_some() || settings.is_some() || format_clause.is_some() || !pipe_operators.is_empty();
            forbid(is_foreign, "A clause from another SQL dialect")?;
            let (mut body, mut order_by) = (&**body, sort_keys(order_by.as_ref())?);
            // In `(SELECT …) ORDER BY … LIMIT …` the parentheses mean nothing.
            while let SetExpr::Query(inner) = body
                && has_only_order(inner)
            {
                if order_by.is_empty() {
                    order_by = sort_keys(inner.order_by.as_ref())?;
                }
                body = &inner.body;
            }
            if let (SetExpr::Query(inner), None, [], None, None) = (body, with, order_by, limit_clause, fetch) {
                return this.query(inner, place);
            }
            let outer_ctes = this.ctes.len();
            this.open_ctes += 1;
            let with = with.as_ref().map(|with| this.with(with)).transpose()?.unwrap_or_default();
            this.open_ctes -= 1;
            let term = match body {
                SetExpr::Select(select) => this.select(select, order_by, place)?,
                body => this.compound(body, order_by, place)?,
            };
            let (sql, at_most_one) =
                this.limited(sql!("{}{}", with, term.sql()), limit_clause.as_ref(), fetch.as_ref(), place)?;
            let is_cut = limit_clause.is_some() || fetch.is_some();
            this.has_arbitrary_rows |= is_cut && place != Place::Top && term.order != Order::Deterministic;
            this.ctes.truncate(outer_ctes);
            check_size(sql.len())?;
            let is_simple = matches!(body, SetExpr::Select(_)) && limit_clause.is_none();
            let Term { mut fields, order, aggregation, is_single_row, .. } = term;
            fields.iter_mut().for_each(|field| field.is_merged &= is_simple);
            Ok(Resolved { sql, fields, order, aggregation, is_single_row: is_single_row || at_most_one })
        })
    }

    /// Operands are printed in their written order with no added parentheses, so the engine applies its own precedence.
    fn compound(&mut self, body: &'a SetExpr, order_by: &'a [OrderByExpr], place: Place) -> Result<Term> {
        let (mut terms, mut operators, mut lists) = (Vec::<Term>::new(), Vec::new(), Vec::new());
        let inner = if place == Place::Compared { place } else { Place::Nested };
        let mut pending = vec![(None, body)];
        while let Some((operator, body)) = pending.pop() {
            let term = match body {
                SetExpr::SetOperation { left, op, set_quantifier, right } => {
                    pending.extend([(Some(set_operator(op, set_quantifier)?), &**right), (operator, &**left)]);
                    continue;
                }
                SetExpr::Select(select) => {
                    lists.push(select.projection.as_slice());
                    self.select(select, &[], inner)?
                }
                SetExpr::Query(query) => {
                    let query = self.query(query, inner)?;
                    let sql = match pending.is_empty() && terms.is_empty() {
                        true => sql!("SELECT * FROM ({}) AS {}", query.sql, self.fresh("d")),
                        false => self.dialect.operand(&query.sql),
                    };
                    Term::printed(sql, query.fields)
                }
                SetExpr::Values(values) => self.values(values)?,
                SetExpr::Table(table) => self.whole_table(table)?,
                SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                    return Err(Refusal::not_permitted("A query cannot write. Use a declared operation."));
                }
            };
            if let (Place::Recursive(cte), true) = (place, terms.is_empty()) {
                self.anchor(cte, &term.fields)?;
            }
            operators.extend(operator);
            terms.push(term);
        }
        let keeps_duplicates = operators.iter().all(|operator| *operator == " UNION ALL ");
        let mut fields = terms.first().ok_or_else(lost)?.fields.clone();
        if terms.iter().any(|term| term.fields.len() != fields.len()) {
            return Err(Refusal::invalid("The queries in a set operation must have the same number of columns."));
        }
        for (position, field) in fields.iter_mut().enumerate() {
            let mut choices: Vec<_> =
                terms.iter_mut().filter_map(|term| Some(&mut term.fields.get_mut(position)?.value)).collect();
            field.value = self.one_of(&mut choices, keeps_duplicates)?.renamed(field.alias.clone());
            if !keeps_duplicates {
                self.decides(&field.value);
            }
            self.evaluated_early(&field.value);
        }
        let recurs = matches!(place, Place::Recursive(cte) if self.names_itself(cte));
        let ending = if recurs { Sql::default() } else { self.nullable_ending(&operators, fields.len()) };
        let operands =
            [""].into_iter().chain(operators).zip(&terms).map(|(operator, term)| sql!("{}{}", operator, term.sql()));
        let sql = sql!("{}{}", Sql::join(operands, ""), ending);
        let is_grouped = terms.iter().all(|term| term.aggregation != Aggregation::Rows);
        let aggregation = if is_grouped { Aggregation::Groups } else { Aggregation::Rows };
        let Some(sorting) = self.order_outputs(order_by, &fields, &lists)? else {
            if recurs {
                return Err(Refusal::not_permitted("In a recursive query, ORDER BY takes an output's name or number."));
            }
            // An expression over the outputs is sorted on in a query around them.
            self.enter_block(&[]);
            let source =
                self.expose(self.draft.unmerged_if_needed(&sql!("({})", sql)), String::new(), &fields, None)?;
            return Ok(Term { aggregation, ..self.all_columns(&source, order_by)? });
        };
        let order = match sorting.covers(fields.iter().map(|field| &field.value)) {
            true => Order::Deterministic,
            false if order_by.is_empty() => Order::Unspecified,
            false => Order::Partial,
        };
        Ok(Term { tail: sorting.sql(), order, aggregation, ..Term::printed(sql, fields) })
    }

    fn values(&mut self, values: &'a Values) -> Result<Term> {
        self.enter_block(&[]);
        let mut rows = Vec::with_capacity(values.rows.len());
        for row in &values.rows {
            forbid(row.content.iter().any(|item| matches!(item, Expr::QualifiedWildcard(..))), "A star in VALUES")?;
            rows.push(row.content.iter().map(|item| self.value(item)).collect::<Result<Vec<_>>>()?);
        }
        self.blocks.pop();
        let width = rows.first().map_or(0, Vec::len);
        if width == 0 || rows.iter().any(|row| row.len() != width) {
            return Err(Refusal::invalid("The rows of VALUES must have the same number of items."));
        }
        let mut fields = Vec::new();
        for position in 0..width {
            let value =
                self.one_of(&mut rows.iter_mut().filter_map(|row| row.get_mut(position)).collect::<Vec<_>>(), false)?;
            fields.push(self.field(self.dialect.values_name(position), false, value, position)?);
        }
        let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(|value| &value.sql).collect()).collect();
        let aliases: Vec<_> = fields.iter().map(|field| field.alias.clone()).collect();
        Ok(Term::printed(self.dialect.values(&rows, &aliases), fields))
    }

    /// `TABLE name`
    fn whole_table(&mut self, table: &ast::Table) -> Result<Term> {
        let name = ObjectName::from(
            [&table.schema_name, &table.table_name].into_iter().flatten().cloned().collect::<Vec<_>>(),
        );
        self.enter_block(&[]);
        let source = self.named_relation(&name, None, false)?;
        self.all_columns(&source, &[])
    }

    /// `SELECT * FROM source`, which ends the block that `source` is in.
    fn all_columns(&mut self, source: &Sql, order_by: &'a [OrderByExpr]) -> Result<Term> {
        let block = self.block()?;
        block.clause = Clause::Outputs;
        let entries = block.columns().cloned().collect();
        self.star(self.blocks.len() - 1, entries)?;
        self.block()?.clause = Clause::OrderBy;
        let sorting = self.order_by(order_by, &[])?;
        let Block { fields, is_aggregated, .. } = self.blocks.pop().ok_or_else(lost)?;
        forbid(is_aggregated, "An aggregate that is no output, in the ORDER BY of a set operation,")?;
        Ok(Term {
            head: sql!("SELECT "),
            fields,
            tail: sql!(" FROM {}{}", source, sorting.sql()),
            order: if order_by.is_empty() { Order::Unspecified } else { Order::Partial },
            is_printed: false,
            ..Term::printed(Sql::default(), Vec::new())
        })
    }

    /// Adds the query's own limit and, at the top, the call's. Tells whether at most one row can come.
    fn limited(
        &mut self,
        mut sql: Sql,
        clause: Option<&'a LimitClause>,
        fetch: Option<&'a Fetch>,
        place: Place,
    ) -> Result<(Sql, bool)> {
        let (mut limit, offset) = match clause {
            None => (None, None),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                forbid(!limit_by.is_empty(), "LIMIT BY")?;
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
        };
        forbid(fetch.is_some_and(|fetch| fetch.percent || limit.is_some()), "This form of FETCH")?;
        limit = limit.or(fetch.and_then(|fetch| fetch.quantity.as_ref()));
        let mut resolve = |expr: Option<&'a Expr>| {
            let value = expr.map(|expr| self.plain(expr)).transpose()?;
            value
                .iter()
                .filter(|value| value.literal().is_none_or(|literal| literal.text().parse::<u64>().is_err()))
                .for_each(|_| self.draft.raises_early = true);
            Ok::<_, Refusal>(value)
        };
        let (limit, offset) = (resolve(limit)?, resolve(offset)?);
        let limit = limit.or_else(|| {
            self.literal(crate::parse::Literal::Number("1".to_owned()), None).ok().filter(|_| fetch.is_some())
        });
        let with_ties = fetch.is_some_and(|fetch| fetch.with_ties);
        let count = |value: &Option<Value>| value.as_ref().map(|value| value.literal()?.text().parse::<u64>().ok());
        let (own_limit, own_offset) = (count(&limit), count(&offset));
        let is_countable = own_limit != Some(None) && own_offset != Some(None) && !with_ties;
        if place != Place::Top || !is_countable {
            let offset_clause =
                |suffix| offset.as_ref().map(|offset| sql!(" OFFSET {}{}", offset.sql, suffix)).unwrap_or_default();
            match &limit {
                Some(limit) if with_ties => {
                    sql.push(sql!("{} FETCH FIRST {} ROWS WITH TIES", offset_clause(" ROWS"), limit.sql))
                }
                Some(limit) => sql.push(sql!(" LIMIT {}{}", limit.sql, offset_clause(""))),
                None if offset.is_some() => sql.push(sql!(" LIMIT {}{}", self.traits.no_limit, offset_clause(""))),
                None => {}
            }
        }
        if place == Place::Top {
            let (own_limit, own_offset) =
                if is_countable { (own_limit.flatten(), own_offset.flatten()) } else { (None, None) };
            if !is_countable {
                sql = sql!("SELECT * FROM ({}) AS {}", sql, self.fresh("d"));
            }
            let limit = self.draft.hole(Hole::Piece(Piece::Limit { own: own_limit }));
            let offset = self.draft.hole(Hole::Piece(Piece::Offset { own: own_offset.unwrap_or(0) }));
            sql.push(sql!(" LIMIT {} OFFSET {}", limit, offset));
        }
        Ok((sql, !with_ties && matches!(own_limit, Some(Some(0 | 1)))))
    }
}

fn sort_keys(order_by: Option<&OrderBy>) -> Result<&[OrderByExpr]> {
    match order_by {
        None => Ok(&[]),
        Some(OrderBy { kind: OrderByKind::Expressions(keys), interpolate: None }) => Ok(keys),
        Some(_) => Err(Refusal::unsupported("This form of ORDER BY")),
    }
}

/// Whether `query` has no clause but its body and `ORDER BY`.
fn has_only_order(query: &Query) -> bool {
    matches!(query, Query {
        with: None, body: _, order_by: _, limit_clause: None, fetch: None, locks, for_clause: None, settings: None,
        format_clause: None, pipe_operators,
    } if locks.is_empty() && pipe_operators.is_empty())
}

fn set_operator(operator: &SetOperator, quantifier: &SetQuantifier) -> Result<&'static str> {
    let keeps_duplicates = match quantifier {
        SetQuantifier::All => true,
        SetQuantifier::Distinct | SetQuantifier::None => false,
        SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName => {
            return Err(Refusal::unsupported("BY NAME"));
        }
    };
    Ok(match (operator, keeps_duplicates) {
        (SetOperator::Union, true) => " UNION ALL ",
        (SetOperator::Union, false) => " UNION ",
        (SetOperator::Intersect, true) => " INTERSECT ALL ",
        (SetOperator::Intersect, false) => " INTERSECT ",
        (SetOperator::Except, true) => " EXCEPT ALL ",
        (SetOperator::Except, false) => " EXCEPT ",
        (SetOperator::Minus, _) => return Err(Refusal::unsupported("MINUS (write EXCEPT)")),
    })
}
