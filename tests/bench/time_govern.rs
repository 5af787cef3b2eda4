//! Times `Catalog::govern` with nothing cached. Reads a [`Job`] on standard input, and writes for each query its median
//! time in microseconds, or the message that refused it.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use rowveil_crds::contract::Policy;
use rowveil_crds::policy::DisclosurePolicySpec;
use rowveil_sql::{Catalog, Engine, Schema, SchemaQueries, SchemaReader};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

/// The gateway's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(serde::Deserialize)]
struct Job {
    /// A PostgreSQL database.
    url: String,
    /// The queries run as its first role.
    policy: DisclosurePolicySpec,
    queries: Vec<String>,
    rounds: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let job: Job = serde_json::from_reader(std::io::stdin().lock())?;
    let policy = Policy { version: String::new(), generation: 0, spec: job.policy };
    let role = policy.spec.roles.first().context("the policy has no role")?;
    let schema = Arc::new(read_schema(&job.url).await?);

    let mut times = vec![Vec::new(); job.queries.len()];
    let mut refusals = vec![None; job.queries.len()];
    // A query's rounds lie apart, so that it does not find the processor trained on itself.
    for _ in 0..job.rounds {
        for ((sql, times), refusal) in job.queries.iter().zip(&mut times).zip(&mut refusals) {
            let catalog = Catalog::new(schema.clone(), &policy, role);
            let start = Instant::now();
            let governed = black_box(catalog.govern(sql));
            times.push(start.elapsed().as_secs_f64() * 1e6);
            *refusal = governed.err().map(|refusal| refusal.to_string());
        }
    }
    let results = times.into_iter().zip(refusals).map(|(mut times, refusal)| {
        times.sort_by(f64::total_cmp);
        refusal.map_or_else(|| json!(times.get(times.len() / 2)), Value::String)
    });
    Ok(serde_json::to_writer(std::io::stdout().lock(), &results.collect::<Value>())?)
}

async fn read_schema(url: &str) -> anyhow::Result<Schema> {
    let mut connection = PgConnection::connect(url).await?;
    let mut reader = SchemaReader::new(Engine::Postgres);
    for sql in SchemaQueries::new(Engine::Postgres, None).statements {
        for row in sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection).await? {
            let cells = (0..row.len()).map(|index| row.try_get_unchecked::<Option<&str>, _>(index));
            reader.push(&cells.collect::<Result<Vec<_>, _>>()?);
        }
    }
    Ok(reader.finish())
}
