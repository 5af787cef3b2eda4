//! A tool's database as it is now: its pools under the current credentials, and its live schema.
//!
//! A task checks both in the background and publishes them whole, so a call never waits for a refresh.

mod monitor;
mod problem;
mod secrets;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use rowveil_crds::contract::Policy;
use rowveil_crds::tool::{self, DatabaseToolSpec, WhenLagging};
use rowveil_sql::{Engine, Schema, SchemaQueries};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

pub use self::problem::{Problem, Reason};
pub use self::secrets::Secrets;
use crate::engine::{Cause, Fault, Lease, Pool, Run, Table};

/// What a source is built from. A Contract that leaves it alone keeps the source's connections.
#[derive(Clone, PartialEq)]
struct Settings {
    connection: String,
    source: tool::Source,
    timeout: Duration,
    max_bytes: u64,
    writes: bool,
    limits_cost: bool,
    /// On MySQL the policy says which databases to read.
    mysql_queries: SchemaQueries,
}

impl Settings {
    fn new(connection: &str, spec: &DatabaseToolSpec, policy: Option<&Policy>) -> Self {
        Self {
            connection: connection.to_owned(),
            source: spec.source.clone(),
            timeout: spec.limits.timeout.0,
            max_bytes: spec.limits.bytes.0,
            writes: spec.operations.iter().any(|operation| operation.writes),
            limits_cost: spec.limits.cost.is_some(),
            mysql_queries: SchemaQueries::new(Engine::MySql, policy),
        }
    }
}

pub struct Source {
    settings: Settings,
    state: watch::Receiver<State>,
    nudge: Arc<Notify>,
    /// Stops when dropped.
    _monitor: JoinSet<()>,
}

/// Published after every check.
#[derive(Clone)]
pub struct State {
    /// Outlasts an outage, so that calls resume the moment the database does.
    pub live: Option<Arc<Live>>,
    pub problem: Option<Problem>,
}

impl Source {
    pub fn start(connection: &str, spec: &DatabaseToolSpec, policy: &Policy, secrets: &Secrets) -> Self {
        let settings = Settings::new(connection, spec, Some(policy));
        let problem = Problem::new(Reason::Connecting, "the gateway is connecting to the database");
        let (publish, state) = watch::channel(State { live: None, problem: Some(problem) });
        let nudge = Arc::new(Notify::new());
        let monitor = monitor::Monitor::new(settings.clone(), secrets.clone());
        let mut task = JoinSet::new();
        task.spawn(monitor.run(publish, nudge.clone()));
        Self { settings, state, nudge, _monitor: task }
    }

    pub fn suits(&self, connection: &str, spec: &DatabaseToolSpec, policy: &Policy) -> bool {
        self.settings == Settings::new(connection, spec, Some(policy))
    }

    pub fn watch(&self) -> watch::Receiver<State> {
        self.state.clone()
    }

    /// Asks for an early check.
    pub fn nudge(&self) {
        self.nudge.notify_one();
    }
}

/// A database that has been reached, with the schema that it had.
pub struct Live {
    pub schema: Arc<Schema>,
    pools: Arc<Pools>,
}

struct Pools {
    primary: Arc<Pool>,
    replicas: Vec<Replica>,
    turn: AtomicUsize,
}

struct Replica {
    pool: Arc<Pool>,
    /// Cleared until the next check when it cannot be reached, so that calls do not wait for it.
    reachable: AtomicBool,
}

/// The server that answers a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Node {
    Primary,
    Replica { lag: Duration },
}

impl Live {
    /// Connects once, for the author's tools. `policy` says which of a MySQL server's databases to read.
    pub async fn open(
        spec: &DatabaseToolSpec,
        policy: Option<&Policy>,
        secrets: &Secrets,
    ) -> Result<Arc<Self>, Problem> {
        let state = monitor::Monitor::new(Settings::new("", spec, policy), secrets.clone()).check().await;
        state.live.ok_or_else(|| state.problem.unwrap_or_else(|| Problem::of(Cause::Unreachable)))
    }

    /// Runs the program's own queries on the primary, read-only and in one snapshot, with no policy applied.
    /// A reply is built only from a governed plan's rows, so these cannot reach one.
    pub async fn inspect(&self, queries: &[&str], timeout: Duration) -> Result<Vec<Table>, Fault> {
        self.pools.primary.lease("", &Run::internal(timeout)).await?.inspect(queries).await
    }

    pub(crate) async fn primary<'a>(&'a self, caller: &str, run: &'a Run) -> Result<Lease<'a>, Fault> {
        self.pools.primary.lease(caller, run).await
    }

    /// A connection for a read: to the next replica that is recent enough, if there are replicas.
    pub(crate) async fn reader<'a>(
        &'a self,
        rules: Option<&tool::Replicas>,
        caller: &str,
        run: &'a Run,
    ) -> Result<(Lease<'a>, Node), Fault> {
        if let Some(rules) = rules {
            let replicas = &self.pools.replicas;
            let first = self.pools.turn.fetch_add(1, Ordering::Relaxed) % replicas.len().max(1);
            let in_turn = replicas.iter().cycle().skip(first).take(replicas.len());
            for replica in in_turn {
                if !replica.reachable.load(Ordering::Relaxed) {
                    continue;
                }
                // Measured on the connection that will read, since one URL may lead to several servers.
                let measured = async {
                    let mut lease = replica.pool.lease(caller, run).await?;
                    Ok::<_, Fault>((lease.lag().await?, lease))
                };
                match measured.await {
                    Ok((Some(lag), lease)) if lag <= rules.max_lag.0 => return Ok((lease, Node::Replica { lag })),
                    Ok(_) => {}
                    Err(fault) if fault.cause.outdates_source() => replica.reachable.store(false, Ordering::Relaxed),
                    Err(fault) => return Err(fault),
                }
            }
            if rules.when_lagging == WhenLagging::Refuse {
                return Err(Cause::Lagging.into());
            }
        }
        Ok((self.primary(caller, run).await?, Node::Primary))
    }
}
