//! One query or operation of a call, and all that is learned of it on the way to the reply.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use rowveil_sql::{Catalog, Plan};

use super::merge::MergeOrigin;
use super::{Connection, Data};
use crate::detector::Classes;
use crate::engine::{Cause, Fault};
use crate::merge::Rows;
use crate::receipt::{Class, Failure};
use crate::source::{Live, Node};

pub(crate) struct Item<'a> {
    pub name: &'a str,
    pub sql: &'a str,
    pub connection: Option<&'a Connection>,
    /// Set once the policy has allowed it.
    pub plan: Option<Arc<Plan>>,
    /// Set once it has reached a database.
    pub origin: Option<Origin>,
    pub max_rows: u64,
    pub max_bytes: u64,
    pub offset: u64,
    /// Whether the call's `offset` applies to it.
    pub is_paged: bool,
    pub attempts: u32,
    /// Why each attempt failed, in the driver's words. Only for the sealed part of the audit record.
    pub diagnostics: Vec<(u32, String)>,
    pub timed_out: bool,
    pub elapsed: Duration,
    pub redacted: Classes,
    pub written: Option<Written>,
    /// The disclosed rows, if a merge will read them.
    pub kept: Option<Rows>,
    pub merge_origin: Option<MergeOrigin>,
    /// It is a merge, and read a result that was cut.
    pub partial_input: bool,
    /// A write has no data unless it returns rows.
    pub outcome: Result<Option<Data>, Failure>,
}

#[derive(Clone)]
pub(crate) struct Origin {
    pub live: Arc<Live>,
    pub catalog: Arc<Catalog>,
    pub node: Node,
    pub observed_at: Timestamp,
}

#[derive(Clone, Copy)]
pub(crate) struct Written {
    pub rows: u64,
    /// An earlier call with the same idempotency key did the work.
    pub replayed: bool,
}

impl<'a> Item<'a> {
    pub fn new(name: &'a str, sql: &'a str, connection: Result<&'a Connection, Failure>) -> Self {
        let limits = connection.as_ref().ok().map(|connection| &connection.spec().limits);
        Self {
            name,
            sql,
            connection: connection.as_ref().ok().copied(),
            plan: None,
            origin: None,
            max_rows: limits.map_or(0, |limits| limits.rows.into()),
            max_bytes: limits.map_or(0, |limits| limits.bytes.0),
            offset: 0,
            is_paged: true,
            attempts: 0,
            diagnostics: Vec::new(),
            timed_out: false,
            elapsed: Duration::ZERO,
            redacted: Classes::default(),
            written: None,
            kept: None,
            merge_origin: None,
            partial_input: false,
            outcome: connection.map(|_| None),
        }
    }

    /// Ends the current attempt with a failure of the database.
    pub fn fail(&mut self, fault: &Fault) {
        let cause = fault.cause;
        self.diagnostics.push((self.attempts, format!("{cause:?}: {}", fault.diagnostic_to_seal())));
        self.timed_out = cause == Cause::Timeout;
        let mut failure = fault.failure();
        match (cause, self.plan.as_ref().and_then(|plan| plan.ungrouped.as_ref())) {
            (Cause::Grouping, Some(column)) => {
                failure.message = format!("Column \"{column}\" must be in GROUP BY or inside an aggregate.");
            }
            (Cause::Timeout, _) if let Some(connection) = self.connection => {
                let limit = String::from(connection.spec().limits.timeout);
                let advice = if self.is_paged { " Filter or aggregate to read less." } else { "" };
                failure.message = format!("The time limit of {limit} was reached.{advice}");
            }
            (Cause::TooLarge, _) if self.is_paged => {
                failure.message.push_str(&format!(" To skip it, use offset {}.", self.offset.saturating_add(1)));
            }
            _ => {}
        }
        if let Some(connection) = self.connection.filter(|_| cause.outdates_source()) {
            connection.nudge();
        }
        self.outcome = Err(failure);
    }

    pub fn data(&self) -> Option<&Data> {
        self.outcome.as_ref().ok()?.as_ref()
    }

    pub fn class(&self) -> Option<Class> {
        self.outcome.as_ref().err().map(|failure| failure.class)
    }

    pub fn is_truncated(&self) -> bool {
        self.data().is_some_and(|data| data.cut.is_some())
    }

    /// A write is not repeated for the rest of its rows, and a merge's inputs are not paged.
    pub fn next_offset(&self) -> Option<u64> {
        let data = self.data().filter(|data| data.has_next_page() && self.is_paged)?;
        Some(self.offset.saturating_add(data.rows))
    }
}
