//! Windows, and the `ORDER BY` inside an aggregate. A named window is written out at each use.

use sqlparser::ast::{
    self, Expr, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, WindowFrame, WindowFrameBound,
    WindowFrameUnits, WindowSpec, WindowType,
};

use super::Resolver;
use super::grouping::{direction, never_ordinal};
use super::value::{Raises, Value};
use crate::parse::FRAME_EXCLUSIONS;
use crate::refusal::{Refusal, Result, excerpt};
use crate::text::Sql;

/// A window with what it takes from those that it names.
#[derive(Default)]
struct Window<'a> {
    partition: &'a [Expr],
    order: &'a [OrderByExpr],
    frame: Option<&'a WindowFrame>,
    exclusion: Option<&'static str>,
}

impl<'a> Resolver<'a> {
    /// The text of `OVER (…)`. `call` takes on its lineage.
    pub(super) fn window(&mut self, written: &'a WindowType, call: &mut Value) -> Result<Sql> {
        self.note_window();
        let block = self.block()?;
        block.has_window = true;
        let was_in_window = std::mem::replace(&mut block.in_window, true);
        let mut window = Window::default();
        match written {
            WindowType::WindowSpec(spec) => self.inherit(&mut window, spec)?,
            WindowType::NamedWindow(name) => self.inherit_named(&mut window, name)?,
        }
        let mut clauses = Vec::new();
        let mut keys = Vec::new();
        for key in window.partition {
            let key = self.value(key)?;
            key.require_groupable("be used in PARTITION BY")?;
            keys.push(self.sort_key(key, call));
        }
        if !keys.is_empty() {
            clauses.push(sql!("PARTITION BY {}", Sql::join(keys, ", ")));
        }
        if !window.order.is_empty() {
            clauses.push(sql!("ORDER BY {}", self.inner_order(window.order, false, call)?));
        }
        if let Some(WindowFrame { units, start_bound, end_bound }) = window.frame {
            let units = match units {
                WindowFrameUnits::Rows => "ROWS",
                WindowFrameUnits::Range => "RANGE",
                WindowFrameUnits::Groups => "GROUPS",
            };
            let start = self.frame_bound(start_bound, call)?;
            clauses.push(match end_bound {
                Some(end) => sql!("{} BETWEEN {} AND {}", units, start, self.frame_bound(end, call)?),
                None => sql!("{} {}", units, start),
            });
            clauses.extend(window.exclusion.map(Sql::from));
        }
        self.block()?.in_window = was_in_window;
        Ok(Sql::join(clauses, " "))
    }

    /// With `numbers_arguments`, as in MySQL's `GROUP_CONCAT`, a number names one of the call's arguments.
    pub(super) fn inner_order(
        &mut self,
        keys: &'a [OrderByExpr],
        numbers_arguments: bool,
        call: &mut Value,
    ) -> Result<Sql> {
        let mut printed = Vec::new();
        for written in keys {
            let key = match self.window_alias(&written.expr) {
                Some(output) => output,
                None => self.value(&written.expr)?,
            };
            key.require_plain("be sorted on")?;
            let sql = if numbers_arguments && key.literal().is_some() { key.sql } else { self.sort_key(key, call) };
            printed.push(sql!("{}{}", sql, direction(written)?));
        }
        Ok(Sql::join(printed, ", "))
    }

    fn sort_key(&mut self, key: Value, call: &mut Value) -> Sql {
        if !key.is_aggregated {
            self.evaluated_early(&key);
        }
        self.decides(&key);
        call.absorb(&key);
        never_ordinal(key)
    }

    fn frame_bound(&mut self, bound: &'a WindowFrameBound, call: &mut Value) -> Result<Sql> {
        let (distance, side) = match bound {
            WindowFrameBound::CurrentRow => return Ok(sql!("CURRENT ROW")),
            WindowFrameBound::Preceding(distance) => (distance, "PRECEDING"),
            WindowFrameBound::Following(distance) => (distance, "FOLLOWING"),
        };
        let Some(distance) = distance else { return Ok(sql!("UNBOUNDED {}", side)) };
        let distance = self.plain(distance)?;
        call.absorb(&distance);
        call.raises = Raises::Sometimes;
        Ok(sql!("{} {}", distance.sql, side))
    }

    fn inherit(&mut self, window: &mut Window<'a>, spec: &'a WindowSpec) -> Result<()> {
        let WindowSpec { window_name, partition_by, order_by, window_frame } = spec;
        if let Some(name) = window_name {
            self.inherit_named(window, name)?;
        }
        let (exclusion, order) = match order_by.split_last() {
            Some((
                OrderByExpr {
                    expr: Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(text), .. }), ..
                },
                order,
            )) if let Some(exclusion) = FRAME_EXCLUSIONS.into_iter().find(|exclusion| exclusion == text) => {
                (Some(exclusion), order)
            }
            _ => (None, order_by.as_slice()),
        };
        if !partition_by.is_empty() {
            window.partition = partition_by;
        }
        if !order.is_empty() {
            window.order = order;
        }
        if window_frame.is_some() {
            (window.frame, window.exclusion) = (window_frame.as_ref(), exclusion);
        }
        Ok(())
    }

    fn inherit_named(&mut self, window: &mut Window<'a>, name: &Ident) -> Result<()> {
        let wanted = self.fold(name);
        let definitions = self.blocks.last().map(|block| block.windows).unwrap_or_default();
        self.spend(definitions.len())?;
        let NamedWindowDefinition(_, definition) = definitions
            .iter()
            .find(|definition| self.same(&self.fold(&definition.0), &wanted))
            .ok_or_else(|| Refusal::invalid(format!("No window is named {:?}.", excerpt(&wanted))))?;
        self.nested(|this| match definition {
            NamedWindowExpr::NamedWindow(name) => this.inherit_named(window, name),
            NamedWindowExpr::WindowSpec(spec) => this.inherit(window, spec),
        })
    }
}
