//! A declared write: its checks, its change and its ledger row in one transaction, recorded before `COMMIT`.

use rowveil_sql::{GovernedWrite, Violation, Write};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::Operation;
use super::arguments::Arguments;
use super::ledger::{Earlier, Entry};
use crate::audit::{Anomaly, Intent};
use crate::call::{Access, Attempts, Call, Data, Discloser, Item, Written};
use crate::engine::{Cause, Fault, Lease, Run};
use crate::receipt::{Class, Completion, Failure};
use crate::source::Node;
use crate::telemetry::metrics;

const REPEATED_CONFLICTS: &str = "repeated_conflicts";

/// Why an attempt did not commit.
enum Stop {
    Fault(Fault),
    /// The gateway called it off.
    Refused(Failure),
    /// The connection broke during `COMMIT`.
    Unknown(Fault),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

struct Writer<'a> {
    call: &'a Call<'a>,
    access: &'a Access<'a>,
    operation: &'a Operation,
    governed: &'a GovernedWrite,
    write: Write,
    entry: Option<Entry<'a>>,
}

/// An error means that it never reached the database. Any other outcome is left in `item`.
pub(super) async fn run(
    call: &Call<'_>,
    access: &Access<'_>,
    (operation, governed): (&Operation, &GovernedWrite),
    arguments: &Arguments,
    item: &mut Item<'_>,
) -> Result<(), Failure> {
    let connection = access.connection;
    item.is_paged = false;
    let write = governed.bind(&access.bindings(item, &arguments.values)).map_err(|it| access.charge(it.into()))?;
    let turn =
        call.context.cancel.run_until_cancelled(timeout_at(call.deadline(connection), access.budget.begin_write()));
    let turn = turn.await.ok_or_else(|| Cause::Cancelled.failure())?.map_err(|_| Cause::Overloaded.failure())??;
    access.budget.look_up(write.change.lookups().into())?;
    item.plan = Some(governed.plan.clone());

    let entry = operation.ledger.as_deref().zip(arguments.idempotency_key.as_deref()).map(|(table, key)| {
        let owner = [call.caller.namespace(), connection.name(), &operation.declared.name, &call.caller.subject, key];
        // One subject may act for several tenants, and must not be told that another's write was this one.
        Entry::new(table, &owner, &json!([arguments.to_json(), connection.attributes]))
    });
    let start = Instant::now();
    Writer { call, access, operation, governed, write, entry }.persist(item).await;
    item.elapsed = start.elapsed();

    // A row that DO NOTHING skipped tells the caller that its value is taken, just as a conflict does.
    let is_short = |written: &Written| !written.replayed && written.rows < governed.offered_rows.unwrap_or(1);
    let skipped = governed.skips_conflicts && item.written.as_ref().is_some_and(is_short);
    if (skipped || item.class() == Some(Class::Conflict)) && turn.conflict() {
        metrics::anomaly(REPEATED_CONFLICTS);
        let anomaly = Anomaly {
            anomaly: REPEATED_CONFLICTS.into(),
            operation_id: call.operation_id.as_str().into(),
            subject_ref: call.subject_ref().into(),
            connection: connection.name().into(),
        };
        // A trail that cannot take this will fail the call's own record next.
        call.caller.gateway.audit.anomaly(&anomaly).await.ok();
    }
    Ok(())
}

impl Writer<'_> {
    async fn persist(&self, item: &mut Item<'_>) {
        let mut attempts = Attempts::new(self.call, self.access.connection);
        loop {
            item.attempts = attempts.number;
            let stop = match self.attempt(&attempts.run(), item).await {
                Ok(data) => return item.outcome = Ok(data),
                Err(stop) => stop,
            };
            item.written = None;
            match stop {
                Stop::Fault(fault) => {
                    item.fail(&fault);
                    if !attempts.again(&fault).await {
                        return;
                    }
                }
                Stop::Refused(failure) => {
                    return item.outcome = Err(self.access.charge(failure).completion(Completion::RolledBack));
                }
                Stop::Unknown(fault) => {
                    item.fail(&fault);
                    return item.outcome = Err(self.unknown());
                }
            }
        }
    }

    async fn attempt(&self, run: &Run, item: &mut Item<'_>) -> Result<Option<Data>, Stop> {
        let mut lease = self.access.fitted.live.primary(&self.call.caller.subject, run).await?;
        item.origin = Some(self.access.origin(Node::Primary));
        lease.begin_write().await?;
        if let Some(entry) = &self.entry
            && let Some(earlier) = entry.claim(&mut lease, self.access).await?
        {
            return replay(earlier, item);
        }
        let changed = self.change(&mut lease, item).await;
        if changed.is_err() {
            lease.roll_back().await;
            return changed;
        }
        match lease.commit().await {
            Ok(()) => changed,
            Err((fault, Completion::Unknown)) => Err(Stop::Unknown(fault)),
            Err((fault, _)) => Err(fault.started().into()),
        }
    }

    /// All that comes before `COMMIT`.
    async fn change(&self, lease: &mut Lease<'_>, item: &mut Item<'_>) -> Result<Option<Data>, Stop> {
        for check in &self.write.checks {
            let mut found = false;
            lease.step(&check.statement.sql(), |_| found = true).await?;
            if found {
                return Err(violated(check.violation));
            }
        }

        let plan = &self.governed.plan;
        let flag = plan.outputs.iter().map(|output| output.disclosure.cells()).sum();
        let (mut discloser, mut escaped) = (Discloser::new(plan, item, self.call.format, &self.access.tokens), false);
        let sql = self.write.change.sql();
        let changing = lease.step(&sql, |row| {
            escaped |= self.governed.flags_escaped_rows && (flag >= row.width() || row.cell(flag).is_some());
            // A full page takes no more rows, but each must still be checked.
            let _ = discloser.row(row);
        });
        let changed = changing.await?;
        let rows = self.governed.fixed_rows.unwrap_or(changed);
        if escaped {
            return Err(violated(Violation::OutsideFilter));
        }
        let most = self.operation.declared.max_rows();
        if rows > most {
            let message = format!("The write would change too many rows. Its limit is {most}.");
            return Err(Stop::Refused(Failure::new(Class::QueryExceededPolicy, message)));
        }
        item.written = Some(Written { rows, replayed: false });
        let data = if plan.outputs.is_empty() { None } else { Some(discloser.finish(item, Ok(()))?) };

        if let Some(entry) = &self.entry {
            entry.settle(lease, self.access, rows, data.as_ref()).await?;
        }
        self.record_intent(item, rows).await.map_err(Stop::Refused)?;
        Ok(data)
    }

    async fn record_intent(&self, item: &Item<'_>, rows_affected: u64) -> Result<(), Failure> {
        let (call, connection) = (self.call, self.access.connection);
        let intent = Intent {
            operation_id: call.operation_id.as_str().into(),
            trace_id: call.trace_id.as_str().into(),
            subject_ref: call.subject_ref().into(),
            role: connection.role().into(),
            connection: connection.name().into(),
            tool: item.name.into(),
            contract_digest: call.caller.contract_digest().into(),
            attempt: item.attempts,
            rows_affected,
        };
        let sealed = call.sealed_items(std::slice::from_ref(item), [connection].into_iter());
        Ok(call.caller.gateway.audit.intent(&intent, &sealed).await?)
    }

    fn unknown(&self) -> Failure {
        let advice = match self.entry {
            Some(_) => "Send the same call again: its idempotency_key makes that safe.",
            None => "Check whether it did before you send it again.",
        };
        let message = format!("The database did not answer the commit, so the write may have happened. {advice}");
        let failure = Failure::new(Class::TemporarilyUnavailable, message).completion(Completion::Unknown);
        Failure { retryable: self.entry.is_some(), ..failure }
    }
}

/// A row that the caller cannot see gets the engine's own answer for one that is absent, or taken.
fn violated(violation: Violation) -> Stop {
    match violation {
        Violation::Reference => Fault::from(Cause::Reference).started().into(),
        Violation::Duplicate => Fault::from(Cause::Duplicate).started().into(),
        Violation::OutsideFilter => {
            Stop::Refused(Failure::not_permitted("The write would leave a row outside those that your role may see."))
        }
    }
}

fn replay(earlier: Earlier, item: &mut Item<'_>) -> Result<Option<Data>, Stop> {
    if !earlier.same_arguments {
        let message = "This idempotency_key was used with other arguments. Use a new key for a new write.";
        return Err(Stop::Refused(Failure::new(Class::Conflict, message)));
    }
    item.written = Some(Written { rows: earlier.rows, replayed: true });
    Ok(earlier.returned)
}
