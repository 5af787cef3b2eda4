//! A batch of queries in one read-only transaction: one snapshot and, unless a query fails, one round trip.

use std::borrow::Cow;
use std::ops::ControlFlow;

use super::lease::{Lease, Sent, State};
use super::script::{Script, Step, is_one_query};
use super::{Access, Cause, Event, Fault, Query, Row, Table, Text};

/// Reading on past this many unwanted bytes costs more than a new connection.
const DRAIN_LIMIT: usize = 1 << 20;

/// Takes a batch's rows as they arrive.
pub trait Sink: Send {
    /// `Break` means that no more rows of this query are wanted.
    fn row(&mut self, query: usize, row: &dyn Row) -> ControlFlow<()>;
    fn end(&mut self, query: usize, result: Result<(), Fault>);
}

struct Waiting<'a> {
    index: usize,
    query: &'a Query,
    /// Preparing it has failed.
    inline: bool,
}

impl Lease<'_> {
    /// An error stands for every query that the sink has not seen end.
    pub async fn read(&mut self, queries: &[Query], sink: &mut dyn Sink) -> Result<(), Fault> {
        let mut waiting = Vec::with_capacity(queries.len());
        for (index, query) in queries.iter().enumerate() {
            match self.admit(query).await {
                Ok(()) => waiting.push(Waiting { index, query, inline: false }),
                Err(fault) if ends_batch(fault.cause) => return Err(fault),
                Err(fault) => sink.end(index, Err(fault)),
            }
        }
        let savepoint = waiting.len() > 1 && self.pool.driver.errors_abort_transactions();
        let (mut begun, mut one_by_one) = (false, false);
        while begun || !waiting.is_empty() {
            let mut script = Script::new(&self.run.tag);
            let timeout = self.run.timeout;
            let session = self.session()?;
            let count = if one_by_one { waiting.len().min(1) } else { waiting.len() };
            if !begun {
                session.begin(Access::Read, timeout, &mut script);
                if savepoint {
                    script.control("SAVEPOINT batch");
                }
            } else if savepoint && count > 0 {
                script.control("ROLLBACK TO batch");
            } else if count > 0 && self.pool.driver.errors_abort_transactions() {
                script.control("ROLLBACK");
                self.session()?.begin(Access::Read, timeout, &mut script);
            }
            for &Waiting { index, query, inline } in waiting.iter().take(count) {
                if inline || !self.session()?.select_prepared(index, query, &mut script) {
                    script.push(Step::Query(index), &[&self.one_query(query).ok_or(Cause::ReadOnly)?]);
                }
            }
            let closes = count == waiting.len();
            if closes {
                script.control("ROLLBACK");
            }

            let Script { text, steps, .. } = script;
            let Sent { done, result } = self.deliver(text, &steps, waiting.last().map(|last| last.index), sink).await;
            waiting.drain(..steps.iter().take(done).filter(|step| matches!(step, Step::Query(_))).count());
            begun |= done > 0;
            let fault = match result {
                Ok(()) if self.state == State::Running => return Ok(()),
                Ok(()) if closes => {
                    self.state = State::Clean;
                    return Ok(());
                }
                Ok(()) => continue,
                Err(_) if waiting.is_empty() => return Ok(()),
                Err(fault) if ends_batch(fault.cause) || self.state == State::Running => return Err(fault),
                Err(fault) => fault,
            };
            // PostgreSQL parses a whole message first, and then does not say which statement is at fault.
            let unparsed = done == 0 && fault.cause != Cause::Timeout;
            match (steps.get(done), waiting.first_mut()) {
                (Some(Step::Control), Some(_)) if unparsed && count > 1 => one_by_one = true,
                // The inline form decides, so that preparing never changes an answer.
                (Some(Step::Prepare(_)), Some(first)) if fault.cause != Cause::Timeout => first.inline = true,
                (Some(Step::Control), Some(_)) if !unparsed => return Err(fault),
                (_, Some(first)) => {
                    sink.end(first.index, Err(fault));
                    waiting.remove(0);
                }
                (_, None) => return Err(fault),
            }
        }
        Ok(())
    }

    /// Runs the gateway's own queries in one snapshot. Their rows must never reach a reply.
    pub async fn inspect(&mut self, queries: &[&str]) -> Result<Vec<Table>, Fault> {
        struct Tables(Vec<Table>, Result<(), Fault>);
        impl Sink for Tables {
            fn row(&mut self, query: usize, row: &dyn Row) -> ControlFlow<()> {
                self.0.get_mut(query).map_or(ControlFlow::Break(()), |table| table.listen(Event::Row(row)))
            }

            fn end(&mut self, _: usize, result: Result<(), Fault>) {
                if self.1.is_ok() {
                    self.1 = result;
                }
            }
        }
        let mut tables = Tables(queries.iter().map(|_| Table::default()).collect(), Ok(()));
        let queries: Vec<_> =
            queries.iter().map(|sql| Query { text: Text::Ours((*sql).to_owned()), max_cost: None }).collect();
        self.read(&queries, &mut tables).await?;
        tables.1.map(|()| tables.0)
    }

    async fn admit(&mut self, query: &Query) -> Result<(), Fault> {
        let Some(max_cost) = query.max_cost else { return Ok(()) };
        let driver = &self.pool.driver;
        let sql = self.one_query(query).ok_or(Cause::ReadOnly)?;
        let mut script = Script::new(&self.run.tag);
        let timeout = self.run.timeout;
        self.session()?.begin(Access::Read, timeout, &mut script);
        script.push(Step::Query(0), &["EXPLAIN ", &sql]);
        let plan = self.collect(script).await;
        let rolled_back = self.end("ROLLBACK").await;
        let cost = driver.cost(&plan?).ok_or(Cause::Unknown)?;
        rolled_back?;
        if cost > max_cost as f64 { Err(Cause::TooCostly.into()) } else { Ok(()) }
    }

    fn one_query<'q>(&self, query: &'q Query) -> Option<Cow<'q, str>> {
        Some(query.sql()).filter(|sql| is_one_query(sql, |quote, before| self.pool.driver.escapes(quote, before)))
    }

    /// Ends the transaction with `statement`, which leaves the connection fit for reuse.
    pub(super) async fn end(&mut self, statement: &str) -> Result<(), Fault> {
        let mut script = Script::new(&self.run.tag);
        script.control(statement);
        self.collect(script).await?;
        self.state = State::Clean;
        Ok(())
    }

    async fn deliver(&mut self, text: String, steps: &[Step], last: Option<usize>, sink: &mut dyn Sink) -> Sent {
        // The bytes thrown away since the sink had enough of the current query.
        let mut drained = None;
        let mut listener = |position: usize, event: Event<'_>| {
            let Some(&Step::Query(query)) = steps.get(position) else { return ControlFlow::Continue(()) };
            match (event, &mut drained) {
                (Event::Row(row), None) => drained = sink.row(query, row).is_break().then_some(0),
                (Event::Row(row), Some(bytes)) => {
                    *bytes += (0..row.width()).filter_map(|at| row.cell(at)).map(|cell| cell.text.len()).sum::<usize>();
                    if *bytes > DRAIN_LIMIT && last == Some(query) {
                        sink.end(query, Ok(()));
                        return ControlFlow::Break(());
                    }
                }
                (Event::Done(_), _) => {
                    drained = None;
                    sink.end(query, Ok(()));
                }
            }
            ControlFlow::Continue(())
        };
        self.send(text, &mut listener).await
    }
}

/// Whether the transaction cannot go on to the next query.
fn ends_batch(cause: Cause) -> bool {
    cause.passes() || matches!(cause, Cause::Cancelled | Cause::Interrupted)
}
