//! A transaction that may write, statement by statement.

use std::ops::ControlFlow;

use super::lease::Lease;
use super::script::{Script, Step};
use super::{Access, Cause, Event, Fault, Row};
use crate::receipt::Completion;

impl Lease<'_> {
    /// Dropping the lease before [`Self::commit`] rolls back.
    pub async fn begin_write(&mut self) -> Result<(), Fault> {
        let mut script = Script::new(&self.run.tag);
        let timeout = self.run.timeout;
        self.session()?.begin(Access::Write, timeout, &mut script);
        let begun = self.collect(script).await;
        begun.map(drop).map_err(|fault| self.if_read_only(fault, &[Cause::ReadOnly, Cause::Unsupported]))
    }

    /// Runs one statement to its end, and gives the number of rows that it changed.
    pub async fn step(&mut self, sql: &str, mut each: impl FnMut(&dyn Row) + Send) -> Result<u64, Fault> {
        let mut script = Script::new(&self.run.tag);
        script.push(Step::Query(0), &[sql]);
        let mut changed = 0;
        let mut listener = |_, event: Event<'_>| {
            match event {
                Event::Row(row) => each(row),
                Event::Done(rows) => changed = rows,
            }
            ControlFlow::Continue(())
        };
        self.send(script.text, &mut listener)
            .await
            .result
            .map_err(|fault| self.if_read_only(fault, &[Cause::ReadOnly]))?;
        Ok(changed)
    }

    /// After a failover, open connections may lead to what is now a replica, and new ones to the primary.
    fn if_read_only(&self, mut fault: Fault, signs: &[Cause]) -> Fault {
        if signs.contains(&fault.cause) {
            self.pool.renew();
            fault.cause = Cause::NotWritable;
        }
        fault
    }

    pub async fn roll_back(&mut self) {
        // If this fails the connection is closed, which rolls back too.
        self.end("ROLLBACK").await.ok();
    }

    /// Once `COMMIT` is sent, the caller's leaving no longer stops it, so that its outcome can be recorded.
    pub async fn commit(mut self) -> Result<(), (Fault, Completion)> {
        self.last_chance().map_err(|cause| (cause.into(), Completion::RolledBack))?;
        self.end("COMMIT").await.map_err(|fault| {
            use Cause::{Disconnected, Interrupted, Resources, Timeout, Tls, Unknown};
            let refused = !matches!(fault.cause, Disconnected | Interrupted | Resources | Timeout | Tls | Unknown);
            (fault, if refused { Completion::RolledBack } else { Completion::Unknown })
        })
    }
}
