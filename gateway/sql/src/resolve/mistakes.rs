//! Rewrites that change no query's meaning, and keep MySQL 8.4 and MariaDB 10.11 from answering it wrongly.

use super::Resolver;
use super::query::Place;
use super::scope::{Origin, Scope};
use super::select::Field;
use super::value::{Form, Value};
use crate::dialect::Engine;
use crate::text::Sql;

impl Resolver<'_> {
    /// The source for a second reader of a common table expression. When two share its index, MySQL drops a sort.
    pub(super) fn read_again(&mut self, cte: &Sql) -> Sql {
        if self.schema.engine != Engine::MySql {
            return self.draft.unmerged_if_needed(cte);
        }
        self.draft.hazards.stores_subquery = true;
        sql!("(SELECT * FROM {} {})", cte, self.traits.fence)
    }

    /// An empty last operand. Without it, MySQL stores `EXCEPT` and `INTERSECT` in columns that may be NOT NULL, where
    /// a NULL stands for the row before it.
    pub(super) fn nullable_ending(&self, operators: &[&str], width: usize) -> Sql {
        if self.schema.engine != Engine::MySql || operators.iter().all(|operator| operator.contains("UNION")) {
            return Sql::default();
        }
        sql!(" UNION ALL SELECT {} FROM DUAL WHERE FALSE", Sql::join((0..width).map(|_| sql!("NULL")), ", "))
    }

    /// MySQL sizes the result of `REPLACE` for a replacement one character shorter, and cuts it when it stores it.
    pub(super) fn leave_room(&self, function: &str, arguments: &mut [Value]) {
        if let (Engine::MySql, "replace", [_, _, replacement]) = (self.schema.engine, function, arguments) {
            replacement.sql = sql!("CONCAT({}, IF(TRUE, '', ' '))", replacement.sql);
        }
    }

    pub(super) fn note_output(&mut self, field: &Field, place: Place) {
        self.draft.hazards.merges_expression |= self.schema.engine == Engine::MariaDb
            && matches!(place, Place::Nested | Place::Recursive(_))
            && field.is_merged
            && !matches!(field.value.form, Form::Column(_));
    }

    pub(super) fn note_subquery_in_from(&mut self, fields: &[Field]) {
        self.draft.hazards.stores_subquery |=
            self.schema.engine == Engine::MySql && fields.iter().any(|field| !field.is_merged);
    }

    pub(super) fn note_window(&mut self) {
        self.draft.hazards.has_window |= self.schema.engine == Engine::MariaDb;
    }

    /// `level` is that of the block whose column is read.
    pub(super) fn note_use(&mut self, level: usize) {
        let mut inner = self.blocks.iter().skip(level + 1);
        self.draft.hazards.correlates_comparison |= inner.any(|block| block.place == Place::Compared);
    }
}

pub(super) fn has_merged_subquery(part: &Scope) -> bool {
    part.columns.iter().any(|entry| entry.is_merged && matches!(entry.origin, Origin::Computed(_)))
}
