//! A batch's last step, when it has one: the query that joins the others' disclosed results.

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout_at};

use super::page::Page;
use super::{Batch, Call, Item};
use crate::engine::Cause;
use crate::envelope::Cut;
use crate::merge::{self, Bounds, Input, Lineage, Merged};
use crate::receipt::{Class, Failure};

/// The name of the merge's result.
pub(super) const NAME: &str = "merge";

/// A merge keeps its turn until its thread ends, so those that outlast their calls cannot pile up.
static TURNS: Semaphore = Semaphore::const_new(16);

/// What the envelope says of a merge's source.
pub(crate) struct MergeOrigin {
    pub lineage: Lineage,
    pub schema_version: String,
    pub observed_at: Timestamp,
}

impl Call<'_> {
    /// It runs under the tightest limits of the connections that it draws on.
    pub(super) async fn merge<'a>(&self, sql: &'a str, batch: &Batch, items: &mut [Item<'_>]) -> Item<'a> {
        let failed = items.iter().find_map(|item| Some((item.name, item.outcome.as_ref().err()?)));
        if let Some((name, failure)) = failed {
            let message = format!("The merge was not run, because the query {name:?} failed.");
            let failure = Failure { retryable: failure.retryable, ..Failure::new(failure.class, message) };
            return Item::new(NAME, sql, Err(failure));
        }
        let mut item = Item::new(NAME, sql, Err(Cause::Unknown.failure()));
        let start = Instant::now();
        let deadline = items.iter().filter_map(|item| Some(self.deadline(item.connection?))).min().unwrap_or(start);
        item.max_rows = items.iter().map(|item| item.max_rows).chain(batch.limit).min().unwrap_or_default();
        item.max_bytes = items.iter().map(|item| item.max_bytes).min().unwrap_or_default();
        (item.offset, item.attempts) = (batch.offset, 1);
        let bounds = Bounds {
            rows: item.max_rows,
            offset: item.offset,
            bytes: item.max_bytes,
            timeout: deadline.saturating_duration_since(start),
            cancel: self.context.cancel.clone(),
        };
        let inputs: Vec<_> = items.iter_mut().map(input).collect();
        let owned = sql.to_owned();
        let merging = async {
            let turn = TURNS.acquire().await;
            spawn_blocking(move || (merge::run(&owned, &inputs, bounds), turn).0).await
        };
        let merged = match self.context.cancel.run_until_cancelled(timeout_at(deadline, merging)).await {
            Some(Ok(Ok(merged))) => merged,
            Some(Ok(Err(_))) => Err(Cause::Unknown.failure()),
            Some(Err(_)) => Err(Cause::Timeout.failure()),
            None => Err(Cause::Cancelled.failure()),
        };
        item.elapsed = start.elapsed();
        item.outcome = merged.and_then(|merged| self.page(merged, &mut item)).map(Some);
        item.timed_out = item.class() == Some(Class::QueryExceededPolicy) && Instant::now() >= deadline;
        item
    }

    fn page(&self, merged: Merged, item: &mut Item<'_>) -> Result<super::Data, Failure> {
        let Merged { lineage, plan, rows, oversized, partial, schema_version } = merged;
        let names = plan.outputs.iter().map(|output| output.name.as_str());
        let mut page = Page::new(names, self.format, item.max_rows, item.max_bytes);
        let written = rows.iter().try_for_each(|row| {
            page.begin_row()?;
            row.iter().try_for_each(|cell| page.cell(cell.as_ref().map(|cell| (cell.kind, &*cell.text))))?;
            page.end_row()
        });
        if oversized && written.is_continue() && page.begin_row().is_continue() {
            let _ = page.overflow(Cut::Bytes);
        }
        item.plan = Some(plan);
        item.merge_origin = Some(MergeOrigin { lineage, schema_version, observed_at: Timestamp::now() });
        if page.fits_no_row() {
            return Err(Cause::TooLarge.failure());
        }
        page.cut = page.cut.or(partial.then_some(Cut::Input));
        item.partial_input = partial;
        Ok(page.finish())
    }
}

fn input(item: &mut Item<'_>) -> Input {
    let outputs = item.plan.iter().flat_map(|plan| &plan.outputs);
    Input {
        name: item.name.to_owned(),
        columns: outputs.map(|output| output.name.clone()).collect(),
        partial: item.is_truncated(),
        rows: item.kept.take().unwrap_or_default(),
    }
}
