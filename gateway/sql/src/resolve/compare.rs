//! Comparisons: the one place where a protected value may meet another.

use sqlparser::ast::{self, BinaryOperator, Expr, InTarget, Query};

use super::Resolver;
use super::expr::{keyword_arguments, not};
use super::protect::different_classes;
use super::query::Place;
use super::value::{Form, Guard, Holds, Reach, Value, list};
use crate::dialect::without_parentheses;
use crate::parse::{Literal, SYMMETRIC};
use crate::print::{Hole, Input, Slot, Tokenized, lost};
use crate::refusal::{Refusal, Result};
use crate::schema::Kind;
use crate::text::Sql;

#[derive(Clone, Copy)]
pub(super) struct Comparison {
    symbol: &'static str,
    /// Whether it tells only if values are equal, and nothing of their order.
    is_equality: bool,
    /// Whether it is never true of NULL.
    is_strict: bool,
    /// Whether a variable may give it several values.
    takes_list: bool,
    /// Whether the other side is a subquery's column, whose SQL is settled.
    is_against_query: bool,
}

impl Comparison {
    pub(super) const EQUAL: Self = Self::new("=", true);

    const fn new(symbol: &'static str, is_equality: bool) -> Self {
        Self { symbol, is_equality, is_strict: true, takes_list: false, is_against_query: false }
    }

    pub(super) fn null_safe(symbol: &'static str) -> Self {
        Self { is_strict: false, ..Self::new(symbol, true) }
    }
}

impl<'a> Resolver<'a> {
    pub(super) fn comparison(&self, op: &BinaryOperator) -> Option<Comparison> {
        Some(match op {
            BinaryOperator::Eq => Comparison::EQUAL,
            BinaryOperator::NotEq => Comparison::new("<>", true),
            BinaryOperator::Lt => Comparison::new("<", false),
            BinaryOperator::LtEq => Comparison::new("<=", false),
            BinaryOperator::Gt => Comparison::new(">", false),
            BinaryOperator::GtEq => Comparison::new(">=", false),
            BinaryOperator::Is => Comparison::null_safe("IS"),
            BinaryOperator::IsNot => Comparison::null_safe("IS NOT"),
            BinaryOperator::Spaceship if !self.traits.operators.contains(&"<=>") => Comparison::null_safe("<=>"),
            _ => return None,
        })
    }

    pub(super) fn compare(
        &mut self,
        left: &'a Expr,
        comparison: Comparison,
        right: &'a Expr,
        is_positive: bool,
    ) -> Result<Value> {
        let mut left = self.row(left)?;
        if let (Expr::Subquery(query), 2..) = (without_parentheses(right), left.len()) {
            return self.against_query(left, comparison, "", query).map(|mut value| {
                value.settle(false);
                value
            });
        }
        let mut right = self.row(right)?;
        if left.len() != right.len() {
            // A row meets a value of a composite type.
            (left, right) = (vec![packed(&left)?], vec![packed(&right)?]);
        }
        self.compare_rows(left, comparison, right, is_positive)
    }

    pub(super) fn compare_rows(
        &mut self,
        mut left: Vec<Value>,
        comparison: Comparison,
        mut right: Vec<Value>,
        is_positive: bool,
    ) -> Result<Value> {
        let is_single = left.len() == 1;
        let form = match (left.as_slice(), right.as_slice()) {
            ([a], [b]) if comparison.is_strict => match (a.column(), b.column(), comparison.symbol) {
                (Some(a), Some(b), "=") => Form::Equates(a, b),
                (Some(column), None, symbol) | (None, Some(column), symbol)
                    if a.reach == Reach::Constant || b.reach == Reach::Constant =>
                {
                    // MySQL finds every text that does not start with a digit equal to 0.
                    let is_loose = (a.kind == Kind::Text && a.column().is_some() && b.kind != Kind::Text)
                        || (b.kind == Kind::Text && b.column().is_some() && a.kind != Kind::Text);
                    Form::Test(column, if symbol == "=" && !is_loose { Holds::One } else { Holds::Many })
                }
                _ => Form::Other,
            },
            _ => Form::Other,
        };
        let mut is_total = true;
        for (a, b) in left.iter_mut().zip(&mut right) {
            let (subject, other) = if a.is_input() || a.is_plain() && !b.is_plain() { (b, a) } else { (a, b) };
            let may_search = is_positive && is_single && comparison.symbol == "=";
            is_total &= self.meet(subject, std::slice::from_mut(other), comparison, may_search)?;
        }
        let sql = sql!("({} {} {})", row_sql(&left), comparison.symbol, row_sql(&right));
        Ok(Value { form, ..Value::computed(sql, Kind::Boolean, is_total, left.iter().chain(&right)) })
    }

    pub(super) fn between(&mut self, subject: &'a Expr, negated: bool, low: &'a Expr, high: &'a Expr) -> Result<Value> {
        // MySQL groups such a chain to the right, and the parser to the left.
        let is_chain = matches!(subject, Expr::Between { .. }) && self.dialect.syntax().runs_comments;
        crate::refusal::forbid(is_chain, "A chain of BETWEEN with no parentheses")?;
        let (symmetric, low) = match low {
            Expr::Named { expr, name } if name.value == SYMMETRIC => (" SYMMETRIC", &**expr),
            _ => ("", low),
        };
        let (mut subject, mut bounds) = (self.value(subject)?, [self.value(low)?, self.value(high)?]);
        let column = subject.column().filter(|_| bounds.iter().all(|bound| bound.reach == Reach::Constant));
        let is_total = self.meet(&mut subject, &mut bounds, Comparison::new("<=", false), false)?;
        let [low, high] = &bounds;
        let sql = sql!("({}{} BETWEEN{} {} AND {})", subject.sql, not(negated), symmetric, low.sql, high.sql);
        let form =
            column.map_or(Form::Other, |column| Form::Test(column, if negated { Holds::Many } else { Holds::Few }));
        Ok(Value { form, ..Value::computed(sql, Kind::Boolean, is_total, [&subject, low, high]) })
    }

    pub(super) fn membership(
        &mut self,
        subject: &'a Expr,
        target: &'a InTarget,
        negated: bool,
        is_positive: bool,
    ) -> Result<Value> {
        let subject = self.row(subject)?;
        let comparison = Comparison::new(if negated { "NOT IN" } else { "IN" }, true);
        match target {
            InTarget::Subquery(query) => self.against_query(subject, comparison, "", query),
            InTarget::List(items) => match items.as_slice() {
                // PostgreSQL and MySQL read `IN ((SELECT …))` as `IN (SELECT …)`.
                [only]
                    if !self.traits.has_flat_joins
                        && let Expr::Subquery(query) = without_parentheses(only) =>
                {
                    self.against_query(subject, comparison, "", query)
                }
                _ => self.against_list(subject, items, negated, is_positive),
            },
            InTarget::Unnest(_) | InTarget::Table { .. } => {
                Err(Refusal::not_permitted("Write IN (SELECT … FROM …) instead."))
            }
        }
    }

    fn against_list(
        &mut self,
        mut subject: Vec<Value>,
        items: &'a [Expr],
        negated: bool,
        is_positive: bool,
    ) -> Result<Value> {
        let mut columns = vec![Vec::with_capacity(items.len()); subject.len()];
        for item in items {
            let row = self.row(item)?;
            if row.len() != subject.len() {
                return Err(width_mismatch());
            }
            columns.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        let is_single = subject.len() == 1;
        let is_constant = !items.is_empty() && columns.iter().flatten().all(|item| item.reach == Reach::Constant);
        let column = subject.first().and_then(Value::column).filter(|_| is_single && is_constant);
        let comparison = Comparison { takes_list: is_single, ..Comparison::EQUAL };
        let mut is_total = true;
        for (subject, others) in subject.iter_mut().zip(&mut columns) {
            is_total &= self.meet(subject, others, comparison, is_positive && is_single && !negated)?;
        }
        let rows = (0..items.len()).map(|row| row_sql(columns.iter().filter_map(|column| column.get(row))));
        let sql = sql!("({}{} IN ({}))", row_sql(&subject), not(negated), Sql::join(rows, ", "));
        let form =
            column.map_or(Form::Other, |column| Form::Test(column, if negated { Holds::Many } else { Holds::Few }));
        Ok(Value {
            form,
            ..Value::computed(sql, Kind::Boolean, is_total, subject.iter().chain(columns.iter().flatten()))
        })
    }

    fn against_query(
        &mut self,
        mut subject: Vec<Value>,
        comparison: Comparison,
        quantifier: &'static str,
        query: &'a Query,
    ) -> Result<Value> {
        let query = self.query(query, Place::Compared)?;
        if query.fields.len() != subject.len() {
            return Err(width_mismatch());
        }
        let mut fields: Vec<_> = query.fields.iter().map(|field| field.value.renamed(Sql::default())).collect();
        let mut is_total = true;
        for (subject, field) in subject.iter_mut().zip(&mut fields) {
            // MySQL moves the comparison into the subquery's WHERE.
            self.evaluated_early(field);
            field.is_aggregated = false;
            let comparison = Comparison { is_against_query: true, ..comparison };
            is_total &= self.meet(field, std::slice::from_mut(subject), comparison, false)?;
        }
        let sql = sql!("({} {} {}({}))", row_sql(&subject), comparison.symbol, quantifier, query.sql);
        let mut value = Value::computed(sql, Kind::Boolean, true, subject.iter().chain(&fields)).widened();
        value.settle(is_total);
        self.draft.raises_early |= !is_total;
        Ok(value)
    }

    /// `ANY` and `ALL`.
    pub(super) fn quantified(
        &mut self,
        left: &'a Expr,
        op: &BinaryOperator,
        quantifier: &'static str,
        right: &'a Expr,
        is_positive: bool,
    ) -> Result<Value> {
        let subject = self.row(left)?;
        let comparison = match self.comparison(op) {
            Some(comparison) => comparison,
            None => Comparison::new(self.operator_symbol(&op.to_string())?, false),
        };
        let is_in = matches!((comparison.symbol, quantifier), ("=", "ANY") | ("<>", "ALL"));
        let is_number =
            |item: &Expr| matches!(item, Expr::Value(value) if matches!(value.value, ast::Value::Number(..)));
        let is_treated = subject.iter().any(|value| !value.is_plain() || value.coarse.is_some());
        let items = match without_parentheses(right) {
            Expr::Subquery(query) if self.comparison(op).is_some() => {
                return self.against_query(subject, comparison, quantifier, query);
            }
            Expr::Array(array) if is_treated || array.elem.iter().all(is_number) => array.elem.as_slice(),
            variable @ Expr::Value(value) if matches!(value.value, ast::Value::Placeholder(_)) => {
                std::slice::from_ref(variable)
            }
            _ => &[],
        };
        if is_in && !items.is_empty() {
            return self.against_list(subject, items, quantifier == "ALL", is_positive);
        }
        let (subject, array) = (packed(&subject)?, self.plain(right)?);
        let sql = sql!("({} {} {}({}))", subject.sql, comparison.symbol, quantifier, array.sql);
        let sql = if comparison.symbol.contains("~~") { self.dialect.hide_from_planner(sql) } else { sql };
        Ok(Value::computed(sql, Kind::Boolean, false, [&subject, &array]))
    }

    /// The items of `(a, b)` or `ROW(a, b)`, or any other expression alone.
    fn row(&mut self, expr: &'a Expr) -> Result<Vec<Value>> {
        match without_parentheses(expr) {
            Expr::Tuple(items) if items.len() > 1 => items.iter().map(|item| self.value(item)).collect(),
            Expr::Function(call) if let Some(items @ [_, _, ..]) = keyword_arguments(call, "ROW").as_deref() => {
                items.iter().map(|item| self.value(item)).collect()
            }
            _ => Ok(vec![self.value(expr)?]),
        }
    }

    /// Checks that `subject` may be compared with each of `others`, and reprints them to suit each other.
    /// With `may_search`, the engine may use an index on a tokenized column. Tells whether the comparison is total.
    pub(super) fn meet(
        &mut self,
        subject: &mut Value,
        others: &mut [Value],
        comparison: Comparison,
        may_search: bool,
    ) -> Result<bool> {
        for value in others.iter().chain([&*subject]) {
            match comparison.is_equality {
                true => value.require_groupable("be compared")?,
                false => value.require_plain("be compared by order")?,
            }
        }
        if let Guard::Token(tokenized) = subject.guard.clone() {
            self.meet_token(subject, &tokenized, others, comparison, may_search)?;
        } else if let Some(model) =
            others.iter().find(|other| !other.is_plain()).map(|model| model.renamed(Sql::default()))
        {
            // As in `'tok_…' IN (home_email, work_email)`.
            let model = self
                .one_of(&mut others.iter_mut().collect::<Vec<_>>(), false)
                .map(|all| Value { sources: model.sources, ..all })?;
            if let (Guard::Token(tokenized), Guard::Plain) = (&model.guard, &subject.guard) {
                self.seal_input(subject, tokenized, &model)?;
            }
        } else {
            let is_total = self.meet_plain(subject, others, comparison)?;
            self.withhold_constants(subject, others);
            return Ok(is_total);
        }
        self.withhold_constants(subject, others);
        Ok(others.iter().all(|other| self.is_total(subject, other) || other.reach == Reach::Constant))
    }

    pub(super) fn withhold_constants(&self, subject: &mut Value, others: &mut [Value]) {
        if subject.reach != Reach::Constant || others.iter().any(|other| other.reach != Reach::Constant) {
            let constants = others.iter_mut().chain([subject]).filter(|value| value.reach == Reach::Constant);
            constants.for_each(|constant| self.draft.unknown_to_planner(&mut constant.sql));
        }
    }

    fn meet_token(
        &mut self,
        subject: &mut Value,
        tokenized: &Tokenized,
        others: &mut [Value],
        comparison: Comparison,
        may_search: bool,
    ) -> Result<()> {
        let block = self.blocks.last().map(|block| block.id);
        let is_own = |scan: usize| self.draft.scans.get(scan).map(|scan| scan.block) == block;
        let searched =
            subject.column().filter(|at| may_search && is_own(at.scan) && others.iter().all(Value::is_input));
        if let Some(at) = searched {
            let stored = self.draft.unsealed(at).ok_or_else(lost)?;
            let scan = self.draft.scans.get_mut(at.scan).ok_or_else(lost)?;
            let is_list = |other: &Value| comparison.takes_list && matches!(other.form, Form::Variable(_));
            scan.token_searches += others.iter().map(|other| 1 + usize::from(is_list(other))).sum::<usize>();
            let table = scan.table.clone();
            let column = table.column(at.position).ok_or_else(lost)?.column;
            let kind = match column.kind {
                kind @ (Kind::Integer | Kind::Decimal | Kind::Text | Kind::Uuid) => Some(kind),
                _ => None,
            };
            subject.sql = if kind.is_some() { stored } else { self.dialect.canonical_text(&stored, column) };
            for other in others {
                let slot = self.token_slot(other, tokenized, kind.unwrap_or(Kind::Text))?;
                let slot = Slot { takes_list: comparison.takes_list, meets: Some(column.base_type.clone()), ..slot };
                *other = Value::constant(self.draft.hole(Hole::Slot(slot)), Kind::Text);
            }
            return Ok(());
        }
        for other in others {
            match &other.guard {
                Guard::Null => {}
                Guard::Token(theirs) if theirs.class == tokenized.class => {}
                Guard::Token(theirs) => return Err(different_classes(tokenized, theirs)),
                _ => self.seal_input(other, tokenized, subject)?,
            }
        }
        Ok(())
    }

    fn meet_plain(&mut self, subject: &mut Value, others: &mut [Value], comparison: Comparison) -> Result<bool> {
        let column = subject.column().filter(|_| subject.coarse.is_none());
        let meets = subject
            .sources
            .first()
            .and_then(|source| self.source_column(*source).ok())
            .map(|shown| shown.column.type_name.clone());
        let is_variable = |other: &Value| matches!(other.form, Form::Variable(_));
        // Only text can be read as exactly as any other type would be.
        let is_text_variable = |other: &Value| is_variable(other) && other.kind == Kind::Text;
        if !subject.kind.is_parsed() && others.iter().any(is_text_variable) && !subject.is_input() {
            if !comparison.is_equality || comparison.is_against_query {
                return Err(Refusal::invalid(
                    "The type that a variable is compared with is unknown here. CAST the variable to it.",
                ));
            }
            let text = match column.and_then(|_| self.source_column(*subject.sources.first()?).ok()) {
                Some(shown) => self.dialect.canonical_text(&subject.sql, shown.column),
                None => self.dialect.as_text(&subject.sql),
            };
            *subject = Value::computed(text, Kind::Text, true, [&*subject]);
        }
        let mut is_total = true;
        for other in others {
            if comparison.is_equality {
                self.require_coarse(subject, other)?;
                self.require_coarse(other, subject)?;
            }
            match &other.form {
                Form::Variable(input) if subject.kind.is_parsed() || comparison.takes_list => {
                    // A number is still a number beside a text column; beside an integer column 1.5 is not malformed.
                    let as_written =
                        other.kind.is_number() && subject.kind.is_number() && matches!(input, Input::Parameter(_));
                    let kind = if subject.kind.is_parsed() && !as_written { subject.kind } else { other.kind };
                    let slot = Slot {
                        kind: Some(kind),
                        takes_list: comparison.takes_list,
                        meets: meets.clone(),
                        ..Slot::new(input.clone())
                    };
                    *other = Value::constant(self.draft.hole(Hole::Slot(slot)), kind);
                }
                Form::Literal(literal, Some(index)) if column.is_some() && self.suits_any(subject, literal) => {
                    other.sql = self.draft.hole(Hole::Slot(Slot::new(Input::Literal(*index))));
                }
                _ => {}
            }
            is_total &= self.is_total(subject, other);
        }
        Ok(is_total)
    }

    /// Whether any literal of this kind could stand here, with the same plan and the same safety.
    fn suits_any(&self, column: &Value, literal: &Literal) -> bool {
        self.catalog.is_some()
            && (literal.kind() == Kind::Text || self.dialect.compares_totally(column.kind, literal.kind()))
    }

    fn is_total(&self, a: &Value, b: &Value) -> bool {
        // The engine converts a literal when it prepares the query.
        let converts = |literal: &Value, to: &Value| {
            literal.is_untyped() || matches!(literal.form, Form::Literal(..)) && to.kind == Kind::Float
        };
        match (converts(a, b), converts(b, a)) {
            (true, _) => self.dialect.compares_totally(b.kind, b.kind),
            (_, true) => self.dialect.compares_totally(a.kind, a.kind),
            _ => self.dialect.compares_totally(a.kind, b.kind) && !(a.is_collated && b.is_collated),
        }
    }
}

fn row_sql<'v>(values: impl IntoIterator<Item = &'v Value>) -> Sql {
    let values: Vec<_> = values.into_iter().collect();
    if values.len() == 1 { list(values) } else { sql!("({})", list(values)) }
}

/// A row as one plain value.
fn packed(values: &[Value]) -> Result<Value> {
    values.iter().try_for_each(|value| value.require_plain("be compared in this way"))?;
    Ok(Value::computed(row_sql(values), Kind::Other, true, values))
}

fn width_mismatch() -> Refusal {
    Refusal::invalid("The two sides of a comparison have different numbers of columns.")
}
