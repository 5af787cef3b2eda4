//! One connection at work: each message under the call's deadline, its cancellation and a watch for a dead socket.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::pool::Pooled;
use super::script::{Script, Step};
use super::{Cause, Event, Fault, Listener, Pool, Run, Session, Table};

/// The server's own timeout gets this head start, since it keeps the connection and the rest of a batch.
const GRACE: Duration = Duration::from_millis(150);
/// How long a stopped message may take to hand over the results that it had finished.
const LAST_WORDS: Duration = Duration::from_millis(400);
/// How long a reused connection may stay silent before we ask whether the database heard it.
const SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Fit for the next caller.
    Clean,
    /// Inside a transaction, or broken. Closing the connection rolls back.
    Spoiled,
    /// The database may still be working.
    Running,
}

pub struct Lease<'a> {
    pub(super) pool: &'a Arc<Pool>,
    pub(super) run: &'a Run,
    pub(super) state: State,
    pooled: Option<Pooled>,
    permits: Vec<OwnedSemaphorePermit>,
    /// The socket has been idle, and has not answered since.
    unproven: bool,
    /// Set for the last message of a write, which gets a deadline of its own and cannot be cancelled.
    committing: bool,
}

/// How far a message got.
pub(super) struct Sent {
    /// The statements that completed.
    pub done: usize,
    pub result: Result<(), Fault>,
}

impl<'a> Lease<'a> {
    pub(super) fn new(
        pool: &'a Arc<Pool>,
        run: &'a Run,
        pooled: Pooled,
        permits: Vec<OwnedSemaphorePermit>,
        reused: bool,
    ) -> Self {
        Self { pool, run, state: State::Clean, pooled: Some(pooled), permits, unproven: reused, committing: false }
    }

    /// For building a message. The session counts on that message being sent.
    pub(super) fn session(&mut self) -> Result<&mut dyn Session, Fault> {
        if self.state == State::Clean {
            self.state = State::Spoiled;
        }
        Ok(self.pooled.as_mut().ok_or(Cause::Disconnected)?.session.as_mut())
    }

    /// How far this replica is behind its primary, if that can be known.
    pub async fn lag(&mut self) -> Result<Option<Duration>, Fault> {
        let Some(sql) = self.pool.driver.lag_query() else { return Ok(Some(Duration::ZERO)) };
        match self.ask(sql).await {
            Ok(table) => Ok(self.pool.driver.lag(&table)),
            Err(fault) if fault.cause == Cause::Privilege => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    /// Runs one statement of ours outside any transaction.
    async fn ask(&mut self, sql: &str) -> Result<Table, Fault> {
        let mut script = Script::new(&self.run.tag);
        script.push(Step::Query(0), &[sql]);
        let table = self.collect(script).await?;
        self.state = State::Clean;
        Ok(table)
    }

    pub(super) async fn collect(&mut self, script: Script<'_>) -> Result<Table, Fault> {
        let mut table = Table::default();
        self.send(script.text, &mut |_, event| table.listen(event)).await.result?;
        Ok(table)
    }

    fn over(&self) -> Option<Cause> {
        if self.run.cancel.is_cancelled() {
            Some(Cause::Cancelled)
        } else if Instant::now() >= self.run.deadline + GRACE {
            Some(Cause::Timeout)
        } else {
            (self.state == State::Running).then_some(Cause::Disconnected)
        }
    }

    /// The last moment at which a write can be called off.
    pub(super) fn last_chance(&mut self) -> Result<(), Cause> {
        self.committing = true;
        self.over().map_or(Ok(()), Err)
    }

    /// Sends a message, unless the call is over. The listener gets each event with its statement's position.
    pub(super) async fn send(
        &mut self,
        text: String,
        listener: &mut (dyn FnMut(usize, Event<'_>) -> ControlFlow<()> + Send),
    ) -> Sent {
        let (pool, run) = (self.pool, self.run);
        let committing = self.committing;
        let deadline = if committing { Instant::now() + run.timeout } else { run.deadline } + GRACE;
        let over = if committing { None } else { self.over() };
        let (Some(pooled), None) = (&mut self.pooled, over) else {
            return Sent { done: 0, result: Err(over.unwrap_or(Cause::Disconnected).into()) };
        };
        self.state = State::Running;
        let heard = AtomicBool::new(!std::mem::take(&mut self.unproven));
        let (mut done, mut left) = (0, false);
        let (mut result, ended) = {
            let counting: Listener<'_> = &mut |event| {
                heard.store(true, Ordering::Relaxed);
                let position = done;
                done += usize::from(matches!(event, Event::Done(_)));
                let flow = listener(position, event);
                left = flow.is_break();
                flow
            };
            let mut work = pin!(pooled.session.send(text, counting));
            tokio::select! {
                biased;
                result = &mut work => (result, true),
                () = run.cancel.cancelled(), if !committing => (Err(Cause::Cancelled.into()), false),
                () = sleep_until(deadline) => {
                    let mut result = None;
                    let last_words = async { tokio::join!(pool.stop(&run.tag), async { result = Some(work.await) }) };
                    timeout(LAST_WORDS, last_words).await.ok();
                    let ended = result.is_some();
                    (result.unwrap_or(Err(Cause::Timeout.into())), ended)
                }
                () = deafness(pool, run, &heard) => (Err(Cause::Disconnected.into()), false),
            }
        };
        if ended && !left {
            self.state = State::Spoiled;
        }
        match &mut result {
            // What broke this connection has most likely broken the idle ones, and a retry needs a good one.
            Err(fault) if fault.cause == Cause::Disconnected => pool.renew(),
            // An administrator's cancellation has the same code as a timeout.
            Err(fault) if fault.cause == Cause::Timeout && Instant::now() < run.deadline => {
                fault.cause = Cause::Interrupted;
            }
            _ => {}
        }
        Sent { done, result: result.map_err(Fault::started) }
    }
}

/// Ends only if the database never got the message, or its answer never got back.
async fn deafness(pool: &Pool, run: &Run, heard: &AtomicBool) {
    let mut wait = SILENCE.min(run.timeout / 4).max(SILENCE / 4);
    loop {
        sleep(wait).await;
        if heard.load(Ordering::Relaxed) {
            return std::future::pending().await;
        }
        if !pool.is_running(&run.tag).await.unwrap_or_else(|fault| fault.cause != Cause::Unreachable) {
            // The answer may be on its way.
            sleep(SILENCE / 4).await;
            if !heard.load(Ordering::Relaxed) {
                return;
            }
        }
        wait *= 2;
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.release(self.pooled.take().filter(|_| self.state == State::Clean));
        if let (State::Running, Ok(runtime)) = (self.state, tokio::runtime::Handle::try_current()) {
            // Closing a socket does not stop a query. The slot stays taken until the database is free again.
            let (pool, tag, permits) = (self.pool.clone(), self.run.tag.clone(), std::mem::take(&mut self.permits));
            runtime.spawn(async move {
                pool.stop(&tag).await;
                drop(permits);
            });
        }
    }
}
