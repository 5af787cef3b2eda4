//! Reads the first rows of each table, and keeps only what they look like.

use std::time::Duration;

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use rowveil_sql::{Kind, Relation};

use crate::author::classify::Content;
use crate::author::dialect;
use crate::engine::Cause;
use crate::source::Live;

const TIMEOUT: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 4;

pub enum Sample {
    /// One entry for each column.
    Taken(Vec<Content>),
    /// The database user may not read the table.
    Forbidden,
    Missing,
}

/// One sample for each relation. Fails if the database goes away, since a draft from half the evidence would mislead.
pub async fn take(
    live: &Live,
    relations: &[&Relation],
    rows: u32,
    progress: &ProgressBar,
) -> anyhow::Result<Vec<Sample>> {
    progress.set_length(relations.len() as u64);
    let samples: Vec<_> = relations.iter().map(|relation| one(live, relation, rows)).collect();
    let samples: Vec<_> = stream::iter(samples).buffered(AT_ONCE).inspect(|_| progress.inc(1)).collect().await;
    progress.finish_and_clear();
    samples.into_iter().collect()
}

async fn one(live: &Live, relation: &Relation, rows: u32) -> anyhow::Result<Sample> {
    // Even a few rows of a view may take the whole of its query.
    if rows == 0 || !super::is_stored(relation) || relation.columns.is_empty() {
        return Ok(Sample::Missing);
    }
    let engine = live.schema.engine;
    let cells = relation.columns.iter().map(|column| match column.kind {
        Kind::Boolean | Kind::Binary | Kind::Float | Kind::Time => "NULL".to_owned(),
        _ => dialect::start_of_text(engine, &engine.quote_name(&column.name)),
    });
    let (schema, table) = (engine.quote_name(&relation.schema), engine.quote_name(&relation.name));
    let sql = format!("SELECT {} FROM {schema}.{table} LIMIT {rows}", cells.collect::<Vec<_>>().join(", "));
    let rows = match live.inspect(&[&sql], TIMEOUT).await {
        Ok(mut tables) => tables.pop().unwrap_or_default().rows,
        Err(fault) if fault.cause == Cause::Privilege => return Ok(Sample::Forbidden),
        Err(fault) if matches!(fault.cause, Cause::Unreachable | Cause::Disconnected) => {
            anyhow::bail!("the connection to the database was lost")
        }
        Err(_) => return Ok(Sample::Missing),
    };
    let content = |position| Content::of(rows.iter().filter_map(|row| row.get(position).and_then(Option::as_deref)));
    Ok(Sample::Taken((0..relation.columns.len()).map(content).collect()))
}
