//! One OTLP span for each call. Spans are built from [`Call`] alone, so no value can reach them.

use std::sync::OnceLock;
use std::time::SystemTime;

use opentelemetry::trace::{SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_otlp::WithHttpConfig;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanData, SpanProcessor};

use super::Call;

static EXPORTER: OnceLock<BatchSpanProcessor> = OnceLock::new();

/// Where a call stands in its trace.
#[derive(Clone, Copy, Debug, Default)]
pub struct TraceContext<'a> {
    /// The envelope's trace id, in hex.
    pub trace_id: &'a str,
    /// The caller's `traceparent`.
    pub parent: Option<&'a str>,
}

pub(super) fn start() -> anyhow::Result<()> {
    let variables = ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"];
    let Some(endpoint) = variables.into_iter().find_map(|name| std::env::var(name).ok().filter(|url| !url.is_empty()))
    else {
        return Ok(());
    };
    let mut client = reqwest::blocking::Client::builder().timeout(std::time::Duration::from_secs(10));
    if endpoint.starts_with("http://") {
        // Plain HTTP must work where the system has no certificates.
        client = client.tls_certs_only([]);
    }
    // A blocking client cannot be built on a thread of the async runtime.
    let client = std::thread::spawn(|| client.build()).join().map_err(|_| anyhow::anyhow!("no HTTP client"))??;
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().with_http_client(client).build()?;
    let mut processor = BatchSpanProcessor::builder(exporter).build();
    let name = std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "rowveil".to_owned());
    processor.set_resource(&Resource::builder().with_service_name(name).build());
    let _ = EXPORTER.set(processor);
    Ok(())
}

pub(super) fn flush() {
    if let Some(Err(error)) = EXPORTER.get().map(SpanProcessor::force_flush) {
        tracing::warn!(%error, "the last traces were not exported");
    }
}

pub(super) fn export(call: &Call<'_>) {
    let Some(exporter) = EXPORTER.get() else { return };
    let Ok(trace_id) = TraceId::from_hex(call.trace.trace_id) else { return };
    let parent = call.trace.parent.and_then(|header| parent_span(header, call.trace.trace_id));
    if parent.is_some_and(|(_, flags)| !flags.is_sampled()) {
        return;
    }
    let span_id = SpanId::from(rand::random::<u64>().max(1));
    let end_time = SystemTime::now();
    let mut attributes = vec![
        KeyValue::new("mcp.method.name", "tools/call"),
        KeyValue::new("gen_ai.tool.name", call.tool),
        KeyValue::new("rowveil.operation_id", call.operation_id.to_owned()),
        KeyValue::new("rowveil.policy_version", call.policy_version.to_owned()),
    ];
    let failed = call.class != "ok";
    attributes.extend(failed.then(|| KeyValue::new("error.type", call.class)));
    exporter.on_end(SpanData {
        span_context: SpanContext::new(trace_id, span_id, TraceFlags::SAMPLED, false, TraceState::NONE),
        parent_span_id: parent.map_or(SpanId::INVALID, |(id, _)| id),
        parent_span_is_remote: parent.is_some(),
        span_kind: SpanKind::Server,
        name: format!("tools/call {}", call.tool).into(),
        start_time: end_time.checked_sub(call.elapsed).unwrap_or(end_time),
        end_time,
        attributes,
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: if failed { Status::error(call.class) } else { Status::Unset },
        instrumentation_scope: InstrumentationScope::builder("rowveil").build(),
    });
}

/// The caller's span, if the call continued the header's trace.
fn parent_span(traceparent: &str, trace_id: &str) -> Option<(SpanId, TraceFlags)> {
    let mut fields = traceparent.split('-').skip(1);
    fields.next().filter(|id| *id == trace_id)?;
    Some((SpanId::from_hex(fields.next()?).ok()?, TraceFlags::new(u8::from_str_radix(fields.next()?, 16).ok()?)))
}
