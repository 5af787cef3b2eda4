//! Features of a statement that, together, lead MySQL or MariaDB to a wrong answer, or to a crash.

#[derive(Default)]
pub(crate) struct Hazards {
    pub(crate) merges_expression: bool,
    pub(crate) nulls_subquery: bool,
    pub(crate) stores_subquery: bool,
    pub(crate) correlates_comparison: bool,
    /// MariaDB 10.11 crashes on `a + lead(a) OVER (ORDER BY a) … ORDER BY a` if `a` is of a merged subquery or view.
    pub(crate) has_window: bool,
}

impl Hazards {
    /// MariaDB can compute a merged subquery's output for a row in which an outer join has put NULLs in its place.
    pub(super) fn forbid_merging(&self) -> bool {
        self.has_window || self.merges_expression && self.nulls_subquery
    }

    /// MySQL can lose the condition of a correlated `IN` when it looks the value up in a stored subquery, just as it
    /// does in a fenced table.
    pub(super) fn act_as_fence(&self) -> bool {
        self.stores_subquery && self.correlates_comparison
    }
}
