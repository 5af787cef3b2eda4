//! Logs, metrics and traces. None of them may hold SQL, a value or a driver's words.

pub mod metrics;
mod traces;

use std::io::IsTerminal;
use std::time::Duration;

use tracing_subscriber::filter::{EnvFilter, FilterExt, filter_fn};
use tracing_subscriber::prelude::*;

pub use traces::TraceContext;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

/// Flushes the traces when dropped.
#[must_use]
pub struct Telemetry(());

/// Sends logs to standard error, at the level in `ROWVEIL_LOG` or else `level`, and traces to
/// `OTEL_EXPORTER_OTLP_ENDPOINT` if that is set.
pub fn init(format: LogFormat, level: tracing::Level) -> Telemetry {
    let wanted = EnvFilter::builder().with_default_directive(level.into()).with_env_var("ROWVEIL_LOG").from_env_lossy();
    // Libraries log statements and whole requests, so no setting turns them on.
    let ours = filter_fn(|event| event.target().starts_with("rowveil"));
    let logs = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let logs = match format {
        LogFormat::Text => logs.with_target(false).with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => logs.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed(),
    };
    // A second call keeps the first one's logger.
    let _ = tracing_subscriber::registry().with(logs.with_filter(ours.and(wanted))).try_init();
    if let Err(error) = traces::start() {
        tracing::error!(%error, "traces are not exported");
    }
    Telemetry(())
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        traces::flush();
    }
}

/// A finished call. Every field is our own word or a name from the Contract, never the caller's text.
pub struct Call<'a> {
    /// `execute`, `search_objects`, `list_connections` or `operation`.
    pub tool: &'static str,
    /// `ok`, or the class of the call's first failure.
    pub class: &'static str,
    pub elapsed: Duration,
    pub operation_id: &'a str,
    pub policy_version: &'a str,
    pub trace: TraceContext<'a>,
}

/// Counts the call, and exports its span.
pub fn record(call: &Call<'_>) {
    metrics::call(call);
    traces::export(call);
}
