//! From a resolved query to its plan: what each output needs, and the lineage.

use std::collections::BTreeMap;

use sqlparser::ast::Query;

use super::Resolver;
use super::query::{Place, Resolved};
use super::select::Field;
use super::value::{Guard, SourceId, Value};
use crate::catalog::Treatment;
use crate::plan::{Disclosure, Order, Output, Plan, Source, TokenCell};
use crate::print::{Hole, Piece, lost};
use crate::refusal::{Refusal, Result};
use crate::text::Sql;

impl<'a> Resolver<'a> {
    pub(crate) fn plan(mut self, query: &'a Query) -> Result<Plan> {
        let query = self.query(query, Place::Top)?;
        if query.fields.is_empty() {
            return Err(Refusal::invalid("The query selects no columns."));
        }
        let bounded = self.bound_rows(&query);
        self.outline(&query, bounded.as_ref().unwrap_or(&query.sql), bounded.is_some())
    }

    pub(super) fn outline(&mut self, query: &Resolved, sql: &Sql, flags_oversized_rows: bool) -> Result<Plan> {
        let outputs = query.fields.iter().map(|Field { name, value, is_unsealed, .. }| {
            Ok(Output {
                name: name.clone(),
                sources: self.sources(&value.sources)?,
                disclosure: self.disclosure(value, !is_unsealed),
            })
        });
        let outputs = outputs.collect::<Result<_>>()?;
        let treated = self
            .used
            .iter()
            .filter(|source| self.source_column(**source).is_ok_and(|shown| !shown.treatment.is_plain()));
        let handling: BTreeMap<_, _> =
            (self.sources(treated)?.into_iter()).map(|source| (source.label, source.treatment.to_string())).collect();
        let sorted = |mut names: Vec<String>| {
            names.sort();
            names.dedup();
            names
        };
        let tables = || self.tables.iter();
        Ok(Plan {
            outputs,
            flags_oversized_rows,
            relations: sorted(tables().map(|table| table.label.clone()).collect()),
            filtered: sorted(tables().filter(|table| table.is_filtered()).map(|table| table.label.clone()).collect()),
            rules: sorted(tables().map(|table| table.rule.clone()).collect()),
            hides_rows: tables().any(|table| table.hides_rows()),
            handling,
            predicates: self.sources(&self.predicates)?,
            order: if self.has_arbitrary_rows && query.order == Order::Deterministic {
                Order::Partial
            } else {
                query.order
            },
            aggregation: query.aggregation,
            ungrouped: self.ungrouped.clone(),
            template: self.draft.finish(sql)?,
        })
    }

    fn sources<'s>(&self, ids: impl IntoIterator<Item = &'s SourceId>) -> Result<Vec<Source>> {
        let source = |id: &SourceId| {
            let (table, shown) = (self.tables.get(id.0).ok_or_else(lost)?, self.source_column(*id)?);
            Ok(Source {
                table: table.label.clone(),
                column: shown.column.name.clone(),
                label: [&table.label, ".", &shown.column.name].concat(),
                treatment: shown.treatment.clone(),
            })
        };
        ids.into_iter().map(source).collect()
    }

    fn disclosure(&self, value: &Value, sealed: bool) -> Disclosure {
        let is_scanned = |source: &SourceId| {
            let treatment = self.source_column(*source).map(|shown| shown.treatment);
            !matches!(treatment, Ok(Treatment::Verbatim | Treatment::Tokenize { .. } | Treatment::Redact))
        };
        match &value.guard {
            Guard::Plain | Guard::Null if value.is_foreign || value.sources.iter().any(is_scanned) => Disclosure::Scan,
            Guard::Plain | Guard::Null => Disclosure::Verbatim,
            Guard::Redacted(_) => Disclosure::Redact,
            Guard::Token(tokenized) => Disclosure::Token(TokenCell { class: tokenized.class.clone(), sealed }),
            Guard::Joined(parts, nulls) => Disclosure::Joined {
                parts: parts.iter().map(|part| self.disclosure(part, sealed)).collect(),
                nulls: *nulls,
            },
        }
    }

    /// Has the engine withhold a row that is past the byte limit, since the driver would read all of it into memory.
    fn bound_rows(&mut self, query: &Resolved) -> Option<Sql> {
        let byte_length = self.traits.byte_length?;
        let cells: Vec<_> = (query.fields.iter())
            .flat_map(|field| {
                let parts = if let Guard::Joined(parts, _) = &field.value.guard {
                    parts.as_slice()
                } else {
                    std::slice::from_ref(&field.value)
                };
                field.cells().into_iter().zip(parts).map(|((_, alias), part)| (alias, part))
            })
            .collect();
        let long: Vec<_> = cells.iter().filter(|(_, part)| !part.is_short).collect();
        if long.is_empty() {
            return None;
        }
        // Unfenced, the planner would measure the whole row again for each cell.
        let fence = if long.len() > 1 && self.traits.correlates_fences { self.traits.fence } else { "" };
        let limit = self.draft.hole(Hole::Piece(Piece::MaxRowBytes));
        // In one sum, padding a row up to the limit would measure a protected value.
        let sums = [(true, ""), (false, " >> 3")].into_iter().filter_map(|(is_plain, slack)| {
            let cells = long.iter().filter(|(_, part)| part.is_plain() == is_plain);
            let sum =
                Sql::join(cells.map(|(alias, part)| sql!("COALESCE({}, 0)", byte_length(alias, part.kind))), " + ");
            (!sum.is_empty()).then(|| sql!("({}){} <= {}", sum, slack, limit))
        });
        let fits = Sql::join(sums, " AND ");
        let kept =
            cells.iter().map(
                |(alias, part)| {
                    if part.is_short { alias.clone() } else { sql!("CASE WHEN rv_fits THEN {} END", alias) }
                },
            );
        let measured = sql!("SELECT r.*, {} AS rv_fits FROM ({}) AS r {}", fits, query.sql, fence);
        Some(sql!("SELECT {}, CASE WHEN NOT rv_fits THEN 1 END FROM ({}) AS r", Sql::join(kept, ", "), measured))
    }
}
