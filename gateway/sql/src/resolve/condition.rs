//! `WHERE` and `ON`, and which of their parts may be copied behind a table's fence.

use std::ops::Range;

use sqlparser::ast::{BinaryOperator, Expr};

use super::Resolver;
use super::query::Place;
use super::scope::Clause;
use super::value::{Form, Holds, Raises, Reach, Value};
use crate::catalog::Treatment;
use crate::print::{ColumnRef, Link, Scan, lost};
use crate::refusal::Result;
use crate::text::Sql;

impl<'a> Resolver<'a> {
    /// Resolves a condition that removes rows from the scans numbered in `scans`.
    pub(super) fn condition(&mut self, condition: &'a Expr, scans: &Range<usize>) -> Result<Vec<Sql>> {
        let mut printed = Vec::new();
        for part in conjuncts(condition) {
            let scans_before = self.draft.scans.len();
            self.is_positive = true;
            let value = self.value(part)?;
            value.require_plain("be a condition by itself")?;
            self.restrict(&value, scans)?;
            printed.push(self.unkeyed(value, self.draft.scans.len() > scans_before));
        }
        Ok(printed)
    }

    /// Beside a fenced table, MySQL must neither join on a subquery, which it gets wrong, nor look up a key that can
    /// raise an error, which it reports only if a hidden row is absent.
    fn unkeyed(&self, test: Value, has_subquery: bool) -> Sql {
        let may_raise_as_key = test.raises != Raises::Never && !matches!(test.form, Form::Test(_, Holds::Many));
        if may_raise_as_key || has_subquery { self.draft.opaque_beside_fences(&test.sql) } else { test.sql }
    }

    /// Notes what the conjunct `test` says about the rows of `scans`.
    pub(super) fn restrict(&mut self, test: &Value, scans: &Range<usize>) -> Result<()> {
        self.decides(test);
        self.evaluated_early(test);
        if test.raises == Raises::Sometimes {
            return Ok(());
        }
        let block = self.block()?.id;
        let is_restricted = |number: usize, scan: &Scan| scans.contains(&number) && scan.block == block;
        match (test.reach, &test.form) {
            (Reach::Scan(number), form) => {
                // Evaluated before any row, a constant's error cannot tell whether a hidden row reached it.
                let gates = test
                    .raising_constants()
                    .map(|constant| sql!("COALESCE(length({}), 0) >= 0", self.dialect.as_text(constant)));
                let conditions: Vec<_> = gates.chain([test.sql.clone()]).collect();
                let scan = self.draft.scans.get_mut(number).ok_or_else(lost)?;
                // Behind an outer join a dropped row comes back as NULLs, which must then fail the test too.
                if is_restricted(number, scan) && (!scan.is_nullable || matches!(form, Form::Test(..))) {
                    scan.conditions.extend(conditions);
                    if let Form::Test(at, holds) = *form {
                        hold(scan, at.position, holds);
                    }
                }
            }
            (_, &Form::Equates(a, b)) => {
                for (own, other) in [(a, b), (b, a)] {
                    if self.draft.scans.get(own.scan).is_some_and(|scan| is_restricted(own.scan, scan)) {
                        self.link(own, other).ok_or_else(lost)?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn link(&mut self, own: ColumnRef, other: ColumnRef) -> Option<()> {
        let (scan, other_scan) = (self.draft.scans.get(own.scan)?, self.draft.scans.get(other.scan)?);
        let (column, other_column) = (scan.table.column(own.position)?, other_scan.table.column(other.position)?);
        let is_token = matches!(column.treatment, Treatment::Tokenize { .. });
        // The stored values of tokenized columns are compared only where that agrees with comparing their tokens.
        let is_comparable = !is_token
            || column.column.kind == other_column.column.kind
                && column.column.kind.is_parsed()
                && column.column.collation == other_column.column.collation;
        let equality = sql!("{} = {}", self.draft.unsealed(own)?, self.draft.unsealed(other)?);
        if scan.block == other_scan.block {
            let scan = self.draft.scans.get_mut(own.scan)?;
            scan.joins_on_token |= is_token;
            scan.links.extend(is_comparable.then_some(Link { position: own.position, other }));
            return Some(());
        }
        let outer = self.blocks.iter().find(|block| block.id == other_scan.block)?;
        let is_visible = !is_token || !outer.has_group_by || matches!(outer.clause, Clause::From | Clause::Where);
        // Without an index, a join that hashes the fenced rows once beats reading them again for each outer row.
        let is_worthwhile =
            !matches!(self.blocks.last()?.place, Place::Joinable | Place::Compared) || scan.is_indexed(own.position);
        let scan = self.draft.scans.get_mut(own.scan)?;
        scan.joins_on_token |= is_token;
        if self.traits.correlates_fences && is_comparable && is_visible && is_worthwhile {
            scan.conditions.push(equality);
            hold(scan, own.position, Holds::One);
        }
        Some(())
    }
}

fn hold(scan: &mut Scan, position: usize, holds: Holds) {
    // No index serves a generalized column, and one of its values stands for many.
    if scan.table.column(position).is_some_and(|column| !matches!(column.treatment, Treatment::Generalize(_))) {
        scan.pinned.extend((holds != Holds::Many).then_some(position));
        scan.fixed.extend((holds == Holds::One).then_some(position));
    }
}

/// The operands of a chain of `AND`, in order.
pub(super) fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![condition]);
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::Nested(inner) => pending.push(inner),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => pending.extend([&**right, &**left]),
            _ => found.push(expr),
        }
    }
    found
}
