//! A call's ids and its end: the reply's text, recorded before it leaves.

use std::borrow::Cow;
use std::fmt::Write;

use rowveil_crds::tool::EvidenceDetail;
use rowveil_sql::Order;
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::sync::RwLockReadGuard;
use tokio::time::Instant;

use super::spelling::push_string;
use super::{Batch, Caller, Connection, Context, Format, Item, Reply};
use crate::envelope::{DataDigest, Envelope, id};
use crate::operation::Operation;
use crate::receipt::{Class, Completion, Failure, Receipt, Scope, excerpt};
use crate::telemetry::{self, TraceContext, metrics};

const BUILT_IN: [&str; 3] = ["execute", "search_objects", "list_connections"];

pub(crate) struct Call<'a> {
    pub caller: &'a Caller,
    pub context: &'a Context,
    pub operation_id: String,
    pub trace_id: String,
    pub format: Format,
    pub(super) tool: &'a str,
    pub(super) operation: Option<&'a Operation>,
    pub(super) arguments_digest: String,
    /// What the queries' SQL does not already show.
    pub(super) arguments: Option<Value>,
    started: Instant,
    _running: RwLockReadGuard<'a, ()>,
}

pub(crate) enum Body<'a> {
    Items(Vec<Item<'a>>),
    /// An answer that read no rows.
    Object(Map<String, Value>),
    Failed(Failure),
}

impl Body<'_> {
    pub(super) fn items(&self) -> &[Item<'_>] {
        match self {
            Self::Items(items) => items,
            Self::Object(_) | Self::Failed(_) => &[],
        }
    }
}

impl<'a> Call<'a> {
    pub async fn begin(caller: &'a Caller, tool: &'a str, context: &'a Context) -> Self {
        Self {
            caller,
            context,
            operation_id: id::operation_id(),
            trace_id: id::trace_id(context.traceparent.as_deref()),
            format: Format::Tsv,
            tool,
            operation: None,
            arguments_digest: String::new(),
            arguments: None,
            started: Instant::now(),
            _running: caller.gateway.running.read().await,
        }
    }

    pub fn with_arguments(mut self, mut arguments: Value) -> Self {
        arguments.sort_all_objects();
        self.arguments_digest = self.digest(&arguments);
        Self { arguments: Some(arguments), ..self }
    }

    /// The envelope already shows the rest of a batch's arguments.
    pub(super) fn with_batch(self, batch: &Batch) -> Self {
        Self { arguments_digest: self.digest(batch), ..self }
    }

    pub fn with_operation(self, operation: &'a Operation) -> Self {
        Self { operation: Some(operation), ..self }
    }

    fn digest(&self, arguments: &impl Serialize) -> String {
        self.caller.gateway.keys.reference("args", &serde_json::to_vec(arguments).unwrap_or_default())
    }

    pub fn deadline(&self, connection: &Connection) -> Instant {
        self.started + connection.spec().limits.timeout.0
    }

    /// The tool's name, if it is one of ours. Any other is the caller's own text, which only a sealed record may hold.
    pub(super) fn known_tool(&self) -> &str {
        let declared = || self.caller.operations().any(|(_, operation)| operation.declared.name == self.tool);
        if self.operation.is_some() || BUILT_IN.contains(&self.tool) || declared() { self.tool } else { "unknown" }
    }

    pub async fn finish(&self, body: Body<'_>) -> Reply {
        let mut envelope = self.envelope(&body);
        let text = self.text(&body, &mut envelope);
        let failure = match self.caller.gateway.audit.call(&envelope, &self.sealed(&body)).await {
            Ok(json) => return self.send(&body, text, &envelope, json),
            Err(unrecorded) => Failure::from(unrecorded),
        };
        // Nothing that was read may leave, but the caller must still learn what became of a write.
        let completion = body.items().iter().map(completion).max().unwrap_or(Completion::NotStarted);
        let body = Body::Failed(failure.completion(completion));
        let mut envelope = self.envelope(&body);
        let text = self.text(&body, &mut envelope);
        self.send(&body, text, &envelope, envelope.to_json())
    }

    fn send(&self, body: &Body<'_>, mut text: String, envelope: &Envelope<'_>, json: String) -> Reply {
        text.push_str("\"evidence\":{\"operation_id\":\"");
        text.extend([&self.operation_id, "\",\"policy_version\":"]);
        push_string(&mut text, &envelope.policy.version);
        text.push_str(if envelope.integrity.complete { ",\"complete\":true" } else { ",\"complete\":false" });
        if self.connections(body).any(|connection| connection.spec().evidence == EvidenceDetail::Full) {
            // The envelope's members follow, less the id that is already there.
            let members = json.split_once(',').map_or("}", |(_, rest)| rest);
            text.extend([",", members, "}"]);
        } else {
            text.push_str("}}");
        }

        let whole = if let Body::Failed(failure) = body { Some(failure.class) } else { None };
        let classes = || whole.into_iter().chain(body.items().iter().filter_map(Item::class));
        for class in classes().filter(|class| matches!(class, Class::NotPermitted | Class::QueryExceededPolicy)) {
            metrics::refusal(class.as_str());
        }
        telemetry::record(&telemetry::Call {
            tool: BUILT_IN.into_iter().find(|name| *name == self.tool).unwrap_or("operation"),
            class: classes().next().map_or("ok", Class::as_str),
            elapsed: self.started.elapsed(),
            operation_id: &self.operation_id,
            policy_version: &envelope.policy.version,
            trace: TraceContext { trace_id: &self.trace_id, parent: self.context.traceparent.as_deref() },
        });
        let is_error = match body {
            Body::Items(items) => items.iter().all(|item| item.outcome.is_err()),
            Body::Object(_) => false,
            Body::Failed(_) => true,
        };
        Reply { text, structured: self.format == Format::Json, is_error, envelope: json }
    }

    /// The connections that the call used, or else all of the caller's.
    pub(super) fn connections<'b>(&'b self, body: &'b Body<'_>) -> impl Iterator<Item = &'b Connection> {
        let used = |connection: &Connection| {
            body.items().iter().any(|item| item.connection.is_some_and(|own| std::ptr::eq(own, connection)))
        };
        let none = body.items().iter().all(|item| item.connection.is_none());
        self.caller.connections().iter().filter(move |connection| none || used(connection))
    }

    /// The reply up to its `evidence`. It sets the envelope's digest of the data.
    fn text(&self, body: &Body<'_>, envelope: &mut Envelope<'_>) -> String {
        let data = body.items().iter().filter_map(Item::data).map(|data| data.json.len()).sum::<usize>();
        let mut out = String::with_capacity(data + 256 * (body.items().len() + 1));
        let mut digest = DataDigest::default();
        match body {
            Body::Items(items) => {
                out.push_str("{\"results\":{");
                for (index, item) in items.iter().enumerate() {
                    out.push_str(if index > 0 { "," } else { "" });
                    push_string(&mut out, item.name);
                    out.push_str(":{");
                    match &item.outcome {
                        Ok(_) => push_result(&mut out, item, &mut digest),
                        Err(failure) => self.push_error(&mut out, failure, item.connection, envelope),
                    }
                    out.push('}');
                }
                out.push_str("},");
            }
            Body::Object(members) => {
                out.push('{');
                for (name, value) in members {
                    push_string(&mut out, name);
                    let value = value.to_string();
                    digest.add(name, value.as_bytes());
                    out.extend([":", &value, ","]);
                }
            }
            Body::Failed(failure) => {
                let only = self.caller.connections().first().filter(|_| self.caller.connections().len() == 1);
                out.push('{');
                self.push_error(&mut out, failure, only, envelope);
                out.push(',');
            }
        }
        envelope.integrity.digest = digest.finish().into();
        out
    }

    fn push_error(&self, out: &mut String, failure: &Failure, at: Option<&Connection>, envelope: &Envelope<'_>) {
        let receipt = Receipt {
            class: failure.class,
            message: &failure.message,
            retryable: failure.retryable,
            retry_after_ms: failure.retry_after.map(|wait| wait.as_millis()),
            completion: failure.completion,
            operation_id: &self.operation_id,
            trace_id: &self.trace_id,
            policy_version: at.map_or(&envelope.policy.version, Connection::policy_version),
            scope: Scope {
                connection: at.map(Connection::name),
                role: at.map(Connection::role).or(envelope.identity.role.as_deref()),
            },
        };
        out.extend(["\"error\":", &serde_json::to_string(&receipt).unwrap_or_default()]);
    }

    /// The arguments to seal, with the name of a tool that is not ours.
    pub(super) fn sealed_arguments(&self) -> Option<Cow<'_, Value>> {
        match self.known_tool() == self.tool {
            true => self.arguments.as_ref().map(Cow::Borrowed),
            false => Some(Cow::Owned(serde_json::json!({"tool": excerpt(self.tool), "arguments": self.arguments}))),
        }
    }
}

fn completion(item: &Item<'_>) -> Completion {
    match &item.outcome {
        Ok(_) if item.written.is_some() => Completion::Committed,
        Ok(_) => Completion::RolledBack,
        Err(failure) => failure.completion,
    }
}

fn push_result(out: &mut String, item: &Item<'_>, digest: &mut DataDigest) {
    if let Some(data) = item.data() {
        out.extend(["\"data\":", &data.json]);
        digest.add(item.name, data.json.as_bytes());
        data.push_columns(out);
        let _ = write!(out, ",\"rows\":{},\"truncated\":{},", data.rows, data.cut.is_some());
    }
    if let Some(offset) = item.next_offset() {
        let _ = write!(out, "\"next_offset\":{offset},\"next\":\"For more rows, call again with offset {offset}.");
        let stable = item.plan.as_ref().is_some_and(|plan| plan.order == Order::Deterministic);
        out.push_str(if stable { "\"," } else { " Pages are reliable only with ORDER BY on a unique key.\"," });
    }
    if item.partial_input {
        out.push_str("\"warning\":\"It read a truncated result, so rows and totals may be missing.\",");
    }
    if let Some(written) = item.written {
        let _ = write!(out, "\"rows_affected\":{},\"completion\":\"committed\",", written.rows);
        out.push_str(if written.replayed { "\"replayed\":true," } else { "" });
    }
    if let Some(plan) = &item.plan {
        push_member(out, "filtered", !plan.filtered.is_empty(), &plan.filtered);
        push_member(out, "handling", !plan.handling.is_empty(), &plan.handling);
    }
    push_member(out, "redacted", !item.redacted.is_empty(), &item.redacted.names().collect::<Vec<_>>());
    let _ = write!(out, "\"time_ms\":{}", item.elapsed.as_millis());
}

fn push_member(out: &mut String, name: &str, present: bool, value: &impl Serialize) {
    if present {
        out.extend(["\"", name, "\":", &serde_json::to_string(value).unwrap_or_default(), ","]);
    }
}
