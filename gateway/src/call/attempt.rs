//! A call's numbered attempts at one database, inside its deadline.

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, sleep_until};

use super::{Call, Connection};
use crate::engine::{Fault, Run, Tag};

pub(crate) struct Attempts<'a> {
    call: &'a Call<'a>,
    connection: &'a Connection,
    /// Counts from 1.
    pub number: u32,
}

impl<'a> Attempts<'a> {
    pub fn new(call: &'a Call<'a>, connection: &'a Connection) -> Self {
        Self { call, connection, number: 1 }
    }

    pub fn run(&self) -> Run {
        Run {
            tag: Tag::new(&self.call.operation_id, &self.call.trace_id),
            deadline: self.call.deadline(self.connection),
            timeout: self.connection.spec().limits.timeout.0,
            cancel: self.call.context.cancel.clone(),
        }
    }

    /// Waits for the next attempt, if `fault` may pass and the tool's `retry` and the deadline leave room for one.
    pub async fn again(&mut self, fault: &Fault) -> bool {
        let retry = &self.connection.spec().retry;
        let waits = ExponentialBuilder::new().with_min_delay(retry.backoff.0).without_max_times().with_jitter();
        let next = waits.build().nth(self.number as usize - 1).and_then(|wait| Instant::now().checked_add(wait));
        let room = self.number < retry.attempts && fault.cause.passes();
        let Some(next) = next.filter(|next| room && *next < self.call.deadline(self.connection)) else { return false };
        self.number += 1;
        // A cancelled call goes on to an attempt that ends at once, and says so.
        self.call.context.cancel.run_until_cancelled(sleep_until(next)).await;
        true
    }
}
