//! The check that keeps a source current: credentials, reachability and schema.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures::future::join_all;
use rowveil_sql::{Engine, Schema, SchemaQueries, SchemaReader};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::{Live, Pools, Problem, Reason, Replica, Secrets, Settings, State};
use crate::engine::{Cause, Family, Fault, Pool, Run, Target};
use crate::telemetry::metrics::{self, PoolUse};

const PERIOD: Duration = Duration::from_secs(5);
const PERIOD_WHILE_FAILING: Duration = Duration::from_secs(2);
/// However often calls ask for a check.
const LEAST_PAUSE: Duration = Duration::from_millis(500);
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) struct Monitor {
    settings: Settings,
    secrets: Secrets,
    known: Option<Known>,
}

/// What the last good check found.
struct Known {
    targets: Vec<Target>,
    fingerprint: String,
    live: Arc<Live>,
}

impl Monitor {
    pub fn new(settings: Settings, secrets: Secrets) -> Self {
        Self { settings, secrets, known: None }
    }

    pub async fn run(mut self, publish: watch::Sender<State>, nudge: Arc<Notify>) {
        loop {
            let start = Instant::now();
            let state = self.check().await;
            // A database that is slow to check spends at most a fifth of its time on that.
            let (period, pause) = match state.problem {
                None => (PERIOD, (start.elapsed() * 4).clamp(LEAST_PAUSE, PERIOD * 12)),
                Some(_) => (PERIOD_WHILE_FAILING, LEAST_PAUSE),
            };
            publish.send_replace(state);
            sleep(pause).await;
            timeout(period.saturating_sub(pause), nudge.notified()).await.ok();
        }
    }

    pub async fn check(&mut self) -> State {
        let problem = self.refresh().await.err();
        State { live: self.known.as_ref().map(|known| known.live.clone()), problem }
    }

    async fn refresh(&mut self) -> Result<(), Problem> {
        let targets = self.secrets.targets(&self.settings).inspect_err(|_| self.known = None)?;
        let same = self.known.as_ref().filter(|known| known.targets == targets);
        let pools = match same {
            Some(known) => known.live.pools.clone(),
            None => self.pools(&targets).inspect_err(|_| self.known = None)?,
        };
        let same = self.known.as_ref().filter(|known| known.targets == targets);
        let last = same.map(|known| known.fingerprint.as_str());
        let replicas = join_all(pools.replicas.iter().map(check_replica));
        let (found, replicas) = tokio::join!(self.read_schema(&pools.primary, last), replicas);
        pools.primary.trim();
        match found {
            Ok(None) => {}
            Ok(Some((fingerprint, schema))) => {
                // Open connections hold plans, and on SQLite perhaps a file, from before the change.
                pools.primary.renew();
                let live = Arc::new(Live { schema: Arc::new(schema), pools });
                self.known = Some(Known { targets, fingerprint, live });
            }
            Err(fault) => {
                // A Secret often changes a moment before its database does, and the old password works until then.
                if same.is_none() && fault.cause != Cause::Credentials {
                    self.known = None;
                }
                return Err(Problem::of(fault.cause));
            }
        }
        match replicas.iter().cloned().collect::<Option<Vec<_>>>().and_then(|causes| causes.first().copied()) {
            Some(cause) => {
                let Problem { reason, message } = Problem::of(cause);
                Err(Problem::new(reason, format!("no replica can be used: {message}")))
            }
            None => Ok(()),
        }
    }

    fn pools(&self, targets: &[Target]) -> Result<Arc<Pools>, Problem> {
        let invalid = |message: String| Problem::new(Reason::InvalidSource, message);
        let mut pools = targets.iter().map(Pool::new).collect::<Result<Vec<_>, _>>().map_err(invalid)?;
        for pool in &pools {
            let pool = Arc::downgrade(pool);
            metrics::watch_pool(&self.settings.connection, move || {
                pool.upgrade().map(|pool| PoolUse { busy: pool.busy(), idle: pool.idle_count(), limit: pool.size })
            });
        }
        let primary = pools.remove(0);
        if pools.iter().any(|pool| pool.family != primary.family || pool.family == Family::Sqlite) {
            return Err(invalid("a replica must be a server of the same engine as the primary".to_owned()));
        }
        let replicas = pools.into_iter().map(|pool| Replica { pool, reachable: AtomicBool::new(true) }).collect();
        Ok(Arc::new(Pools { primary, replicas, turn: AtomicUsize::new(0) }))
    }

    /// The schema and its fingerprint, unless that is still `last`.
    async fn read_schema(&self, pool: &Arc<Pool>, last: Option<&str>) -> Result<Option<(String, Schema)>, Fault> {
        let (engine, queries) = match pool.family {
            Family::Postgres => (Engine::Postgres, SchemaQueries::new(Engine::Postgres, None)),
            Family::MySql => (Engine::MySql, self.settings.mysql_queries.clone()),
            Family::Sqlite => (Engine::Sqlite, SchemaQueries::new(Engine::Sqlite, None)),
        };
        let run = Run::internal(SCHEMA_TIMEOUT);
        let mut lease = pool.lease_apart(&run).await?;
        let answer = lease.inspect(&[&queries.fingerprint]).await?;
        let fingerprint = answer.first().and_then(|table| table.first(0)).unwrap_or_default();
        let fingerprint = [fingerprint, &pool.identity()].concat();
        if last == Some(&fingerprint) {
            return Ok(None);
        }
        let tables = lease.inspect(&queries.statements.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        let build = move || {
            let mut reader = SchemaReader::new(engine);
            tables.into_iter().flat_map(|table| table.rows).for_each(|row| reader.push(&row));
            reader.finish()
        };
        let schema = tokio::task::spawn_blocking(build).await.map_err(|_| Cause::Unknown)?;
        Ok(Some((fingerprint, schema)))
    }
}

/// Why the replica cannot be used, if it cannot.
async fn check_replica(replica: &Replica) -> Option<Cause> {
    replica.pool.trim();
    let cause = replica.pool.lease_apart(&Run::internal(PERIOD)).await.err().map(|fault| fault.cause);
    replica.reachable.store(cause.is_none(), Ordering::Relaxed);
    cause
}
