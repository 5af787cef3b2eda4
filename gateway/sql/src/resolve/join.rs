//! Joins. `USING` and `NATURAL` are printed as `ON`, so that they see only visible columns.

use std::ops::Range;

use sqlparser::ast::{Expr, Join, JoinConstraint, JoinOperator, TableWithJoins};

use super::Resolver;
use super::compare::Comparison;
use super::mistakes::has_merged_subquery;
use super::scope::{Entry, Scope};
use super::value::{Value, list};
use crate::print::lost;
use crate::refusal::{Refusal, Result, excerpt, forbid};
use crate::text::Sql;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Inner,
    Left,
    Right,
    Full,
}

impl<'a> Resolver<'a> {
    /// Gives the text of `FROM`, and the `ON` conditions that belong with `WHERE`.
    pub(super) fn from(&mut self, items: &'a [TableWithJoins]) -> Result<(Sql, Vec<&'a Expr>)> {
        let mut deferred = Vec::new();
        if !self.traits.has_flat_joins {
            let trees = items.iter().map(|item| self.join_tree(item, None)).collect::<Result<Vec<_>>>()?;
            return Ok((Sql::join(trees, ", "), deferred));
        }
        let keeps_right = |join: &Join| matches!(operator(join), Ok((Side::Right | Side::Full, ..)));
        let may_defer = !items.iter().flat_map(|item| &item.joins).any(keeps_right);
        let (mut sql, first_scan) = (Sql::default(), self.draft.scans.len());
        for item in items {
            let is_first = sql.is_empty();
            sql.push(if is_first { "" } else { ", " });
            sql.push(self.factor(&item.relation)?);
            if !is_first {
                self.merge(Side::Inner, &[], &(0..0))?;
            }
            for join in &item.joins {
                sql.push(self.join(join, first_scan, may_defer.then_some(&mut deferred))?);
            }
        }
        Ok((sql, deferred))
    }

    pub(super) fn join_tree(
        &mut self,
        tree: &'a TableWithJoins,
        mut deferred: Option<&mut Vec<&'a Expr>>,
    ) -> Result<Sql> {
        let first_scan = self.draft.scans.len();
        let mut sql = self.factor(&tree.relation)?;
        for join in &tree.joins {
            sql.push(self.join(join, first_scan, deferred.as_deref_mut())?);
        }
        Ok(sql)
    }

    /// Joins one more item to the block's last part, whose scans begin at `first_scan`.
    fn join(&mut self, join: &'a Join, first_scan: usize, deferred: Option<&mut Vec<&'a Expr>>) -> Result<Sql> {
        let (side, keyword, constraint) = operator(join)?;
        let middle = self.draft.scans.len();
        let right = self.factor(&join.relation)?;
        let (left_scans, right_scans) = (first_scan..middle, middle..self.draft.scans.len());
        let (restricted, nulled) = match side {
            Side::Inner => (first_scan..right_scans.end, 0..0),
            Side::Left => (right_scans.clone(), right_scans),
            Side::Right => (left_scans.clone(), left_scans),
            Side::Full => (0..0, first_scan..right_scans.end),
        };
        self.draft.hazards.nulls_subquery |= match (side, self.block()?.parts.as_slice()) {
            (Side::Left, [.., nulled]) | (Side::Right, [.., nulled, _]) => has_merged_subquery(nulled),
            _ => false,
        };
        let mut conditions = Vec::new();
        let shared = match (constraint, deferred) {
            (JoinConstraint::On(condition), Some(deferred)) if side == Side::Inner => {
                deferred.push(condition);
                Vec::new()
            }
            (JoinConstraint::On(condition), _) => {
                let block = self.block()?;
                let first_visible = std::mem::replace(&mut block.first_visible, block.parts.len().saturating_sub(2));
                conditions = self.condition(condition, &restricted)?;
                self.block()?.first_visible = first_visible;
                Vec::new()
            }
            (JoinConstraint::Using(names), _) => {
                names.iter().map(|name| Ok(self.qualified(name)?.1)).collect::<Result<_>>()?
            }
            (JoinConstraint::Natural, _) => self.common_names()?,
            (JoinConstraint::None, _) => Vec::new(),
            (JoinConstraint::UsingAlias(..), _) => return Err(Refusal::unsupported("An alias for USING")),
        };
        conditions.extend(self.merge(side, &shared, &restricted)?);
        for scan in self.draft.scans.get_mut(nulled).unwrap_or_default() {
            scan.is_nullable = true;
        }
        if conditions.is_empty() && matches!(constraint, JoinConstraint::Natural) {
            conditions.push(sql!("TRUE"));
        }
        let on = if conditions.is_empty() { Sql::default() } else { sql!(" ON {}", Sql::join(conditions, " AND ")) };
        Ok(sql!(" {} {}{}", keyword, right, on))
    }

    fn common_names(&mut self) -> Result<Vec<String>> {
        let same = self.dialect.same_name();
        let [.., left, right] = self.block()?.parts.as_slice() else { return Err(lost()) };
        let is_shared = |entry: &&Entry| {
            entry.in_star && right.columns.iter().any(|other| other.in_star && same(&other.name, &entry.name))
        };
        let mut names = Vec::<String>::new();
        for entry in left.columns.iter().filter(is_shared) {
            if !names.iter().any(|name| same(name, &entry.name)) {
                names.push(entry.name.to_string());
            }
        }
        let work = left.columns.len() * right.columns.len() / 256;
        self.spend(work)?;
        Ok(names)
    }

    /// Makes one part of the block's last two, with one column for each of `shared`. Gives the equalities on those.
    fn merge(&mut self, side: Side, shared: &[String], restricted: &Range<usize>) -> Result<Vec<Sql>> {
        let parts = &mut self.block()?.parts;
        let (right, mut left) = parts.pop().zip(parts.pop()).ok_or_else(lost)?;
        let Scope { ranges, columns: mut right_columns } = right;
        left.ranges.extend(ranges);
        let (mut conditions, mut merged) = (Vec::new(), Vec::new());
        for name in shared {
            self.spend((left.columns.len() + right_columns.len()) / 64)?;
            let (at, other) = (self.shared_column(&left.columns, name)?, self.shared_column(&right_columns, name)?);
            let (own, theirs) = (left.columns.get(at).ok_or_else(lost)?.clone(), right_columns.remove(other));
            let level = self.blocks.len() - 1;
            let (mut a, mut b) = (self.use_entry(level, &own)?, self.use_entry(level, &theirs)?);
            let equality = self.compare_rows(vec![a.clone()], Comparison::EQUAL, vec![b.clone()], false)?;
            self.restrict(&equality, restricted)?;
            conditions.push(equality.sql);
            let entry = match side {
                Side::Inner | Side::Left => own,
                Side::Right => theirs,
                Side::Full => {
                    let either = self.one_of(&mut [&mut a, &mut b], false)?;
                    Entry::computed(&own.name, Value { sql: sql!("COALESCE({})", list([&a, &b])), ..either })
                }
            };
            match self.traits.lists_using_first {
                true => merged.push((if side == Side::Right { other } else { at }, entry)),
                false => *left.columns.get_mut(at).ok_or_else(lost)? = entry,
            }
        }
        if self.traits.lists_using_first {
            left.columns.retain(|entry| !shared.iter().any(|name| self.same(name, &entry.name)));
        }
        if self.traits.swaps_right_joins {
            // MySQL lists the shared columns in the order of the first table, which for RIGHT JOIN is the right one.
            merged.sort_by_key(|(at, _)| *at);
            if side == Side::Right && !shared.is_empty() {
                std::mem::swap(&mut left.columns, &mut right_columns);
            }
        }
        left.columns.splice(0..0, merged.into_iter().map(|(_, entry)| entry));
        left.columns.extend(right_columns);
        self.block()?.parts.push(left);
        Ok(conditions)
    }

    fn shared_column(&self, columns: &[Entry], name: &str) -> Result<usize> {
        let mut found = columns.iter().enumerate().filter(|(_, entry)| self.same(&entry.name, name));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) if !self.traits.has_flat_joins => Err(Refusal::invalid(format!(
                "The column {:?} is twice on one side of the join. Use ON.",
                excerpt(name)
            ))),
            (Some((position, _)), _) => Ok(position),
            (None, _) => Err(Refusal::not_permitted(format!(
                "No column {:?} is available on both sides of the join.",
                excerpt(name)
            ))),
        }
    }
}

fn operator(join: &Join) -> Result<(Side, &'static str, &JoinConstraint)> {
    forbid(join.global, "GLOBAL")?;
    Ok(match &join.join_operator {
        JoinOperator::Join(on) | JoinOperator::Inner(on) => (Side::Inner, "JOIN", on),
        JoinOperator::CrossJoin(on) => (Side::Inner, "CROSS JOIN", on),
        JoinOperator::StraightJoin(on) => (Side::Inner, "STRAIGHT_JOIN", on),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Side::Left, "LEFT JOIN", on),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (Side::Right, "RIGHT JOIN", on),
        JoinOperator::FullOuter(on) => (Side::Full, "FULL JOIN", on),
        _ => return Err(Refusal::unsupported("This kind of join")),
    })
}
