//! Prometheus metrics. A label is a word of ours or a name from the Contract, so callers cannot add series.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use rowveil_crds::Contract;

use super::Call;

type Words<const N: usize> = [(&'static str, &'static str); N];
type Names<const N: usize> = [(&'static str, String); N];

const SECONDS: [f64; 14] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

struct Counts {
    calls: Family<Words<2>, Counter>,
    latency: Family<Words<1>, Histogram>,
    refusals: Family<Words<1>, Counter>,
    anomalies: Family<Words<1>, Counter>,
}

static COUNTS: LazyLock<Counts> = LazyLock::new(|| Counts {
    calls: Family::default(),
    latency: Family::new_with_constructor(|| Histogram::new(SECONDS)),
    refusals: Family::default(),
    anomalies: Family::default(),
});

type PoolReader = Box<dyn Fn() -> Option<PoolUse> + Send>;

static POOLS: Mutex<Vec<(String, PoolReader)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, Default)]
pub struct PoolUse {
    pub busy: usize,
    pub idle: usize,
    pub limit: usize,
}

pub(super) fn call(call: &Call<'_>) {
    COUNTS.calls.get_or_create(&[("tool", call.tool), ("class", call.class)]).inc();
    COUNTS.latency.get_or_create(&[("tool", call.tool)]).observe(call.elapsed.as_secs_f64());
}

/// Counts a query or operation that was refused, by its class, or a request that was `unauthenticated`.
pub fn refusal(class: &'static str) {
    COUNTS.refusals.get_or_create(&[("class", class)]).inc();
}

/// Counts a pattern of calls that looks like probing.
pub fn anomaly(kind: &'static str) {
    COUNTS.anomalies.get_or_create(&[("kind", kind)]).inc();
}

/// Has `read` called at each scrape, until it returns `None`. The pools of one connection are summed.
pub fn watch_pool(connection: &str, read: impl Fn() -> Option<PoolUse> + Send + 'static) {
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    pools.retain(|(_, read)| read().is_some());
    pools.push((connection.to_owned(), Box::new(read)));
}

/// Every metric, in the OpenMetrics text format. `healthy` tells whether a tool of the Contract can serve.
pub fn render(contract: &Contract, healthy: impl Fn(&str) -> bool) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("rowveil");
    registry.register("calls", "Tool calls, by the class of their outcome", COUNTS.calls.clone());
    registry.register("call_duration_seconds", "The time from a call to its reply", COUNTS.latency.clone());
    registry.register("refusals", "Refused queries, operations and requests", COUNTS.refusals.clone());
    registry.register("anomalies", "Patterns of calls that look like probing", COUNTS.anomalies.clone());

    let loaded = Family::<Names<1>, Gauge>::default();
    loaded.get_or_create(&[("digest", contract.digest())]).set(1);
    registry.register("contract_loaded", "The Contract in force", loaded);
    let up = Family::<Names<1>, Gauge>::default();
    for (name, tool) in &contract.tools {
        up.get_or_create(&[("connection", tool.connection.clone())]).set(healthy(name).into());
    }
    registry.register("connection_up", "Whether the database answers and the policy fits its schema", up);

    let mut totals = BTreeMap::<_, usize>::new();
    for (connection, read) in POOLS.lock().unwrap_or_else(PoisonError::into_inner).iter() {
        let Some(PoolUse { busy, idle, limit }) = read() else { continue };
        for (state, count) in [("busy", busy), ("idle", idle), ("limit", limit)] {
            *totals.entry([("connection", connection.clone()), ("state", state.to_owned())]).or_default() += count;
        }
    }
    let pools = Family::<Names<2>, Gauge>::default();
    for (labels, count) in totals {
        pools.get_or_create(&labels).set(i64::try_from(count).unwrap_or(i64::MAX));
    }
    registry.register("pool_connections", "Database connections that are busy, idle or allowed", pools);

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}
