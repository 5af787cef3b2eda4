//! The admin port: a probe and Prometheus metrics. No label names a namespace or a resource.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::cache::Cache;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    pub leader: Gauge,
    /// By `result`.
    pub reconciles: Counters,
    pub reconcile_seconds: Histogram,
    /// By `kind`.
    pub writes: Counters,
    /// By `kind`.
    pub watch_errors: Counters,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            leader: Gauge::default(),
            reconciles: Family::default(),
            reconcile_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 8)),
            writes: Family::default(),
            watch_errors: Family::default(),
        }
    }
}

impl Metrics {
    pub fn count_write(&self, kind: &'static str) {
        self.writes.get_or_create(&[("kind", kind)]).inc();
    }

    fn render(&self, cache: &Cache) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("rowveil_operator");
        registry.register("leader", "Whether this replica is the leader", self.leader.clone());
        registry.register("reconciles", "Passes over a namespace", self.reconciles.clone());
        registry.register("reconcile_duration_seconds", "The time of one pass", self.reconcile_seconds.clone());
        registry.register("writes", "Write requests to the API server, the lease aside", self.writes.clone());
        registry.register("watch_errors", "Failed lists and watches", self.watch_errors.clone());
        let resources = Family::<[(&str, String); 3], Gauge>::default();
        for resource in cache.resources() {
            let ready = resource.ready().map_or(("Unknown", "Unseen"), |ready| (&*ready.status, &*ready.reason));
            let labels = [("kind", resource.kind.name()), ("ready", ready.0), ("reason", ready.1)];
            resources.get_or_create(&labels.map(|(label, value)| (label, value.to_owned()))).inc();
        }
        registry.register("resources", "Resources, by their Ready condition", resources);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

pub fn router(metrics: Arc<Metrics>, cache: Arc<Cache>) -> Router {
    let render = move || async move {
        let text = metrics.render(&cache).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
        Ok::<_, StatusCode>((
            [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
            text,
        ))
    };
    Router::new().route("/healthz", get(async || "ok")).route("/metrics", get(render))
}
