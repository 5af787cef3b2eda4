//! What a call tells the envelope, which the caller reads, and the sealed record, which only a key holder does.

use std::borrow::Cow;

use rowveil_sql::{Aggregation, Disclosure, Engine, Order, Output, Source, Treatment};

use super::{Body, Call, Connection, Item, Origin, merge};
use crate::audit::{Diagnostic, Sealed};
use crate::envelope::{self, ByQuery, Envelope, Text, id};
use crate::receipt::Completion;
use crate::source::Node;

impl Call<'_> {
    /// All but the digest of the data.
    pub(super) fn envelope<'b>(&'b self, body: &'b Body<'_>) -> Envelope<'b> {
        let keys = &self.caller.gateway.keys;
        let joined = |part: fn(&'b Connection) -> Option<&'b str>| join(self.connections(body).filter_map(part));
        let attribute = |name| {
            let values = self.connections(body).filter_map(|connection| connection.attributes.get(name));
            join(values.flatten().map(String::as_str))
        };
        let mut envelope = Envelope {
            operation_id: self.operation_id.as_str().into(),
            trace_id: self.trace_id.as_str().into(),
            identity: envelope::Identity {
                subject_ref: self.subject_ref().into(),
                tenant_ref: attribute("tenant").map(|tenant| keys.reference("ten", tenant.as_bytes()).into()),
                role: joined(|connection| Some(connection.role())),
                environment: joined(|connection| connection.spec().environment.as_deref()),
                purpose: attribute("purpose"),
            },
            contract: envelope::Contract {
                tool: self.known_tool().into(),
                version: (self.operation.and_then(|operation| operation.declared.version.as_deref()).map(Text::from))
                    .or_else(|| joined(|connection| connection.spec().version.as_deref())),
                input_schema_version: (self.operation)
                    .map_or(self.context.input_schema_version, |operation| &operation.schema_version)
                    .into(),
                arguments_digest: self.arguments_digest.as_str().into(),
                digest: self.caller.contract_digest().into(),
            },
            policy: envelope::Policy {
                version: joined(|connection| Some(connection.policy_version())).unwrap_or_default(),
                decision_id: id::decision_id(&self.operation_id).into(),
                decisions: ByQuery::default(),
            },
            ..Envelope::default()
        };
        envelope.integrity.complete = match body {
            Body::Items(items) => items.iter().all(|item| item.outcome.is_ok() && !item.is_truncated()),
            Body::Object(members) => members.get("truncated") != Some(&true.into()),
            Body::Failed(failure) => {
                envelope.integrity.error = Some(failure.class.as_str().into());
                false
            }
        };
        for item in body.items() {
            self.describe(item, &mut envelope);
        }
        envelope
    }

    pub(crate) fn subject_ref(&self) -> String {
        self.caller.gateway.keys.reference("sub", self.caller.subject.as_bytes())
    }

    fn describe<'b>(&'b self, item: &'b Item<'_>, envelope: &mut Envelope<'b>) {
        let (name, plan) = (item.name, item.plan.as_deref());
        let decision = plan
            .map(|plan| envelope::Decision { decision: envelope::Verdict::Allow, rules: plan.rules.as_slice().into() });
        envelope.policy.decisions.push(name, decision.unwrap_or_default());
        envelope.result.push(name, outcome(item));
        if let Some(connection) = item.connection {
            envelope.scope.push(name, scope(item, connection));
        }
        if let (Some(connection), Some(origin)) = (item.connection, &item.origin) {
            envelope.source.push(name, self.source(item, connection, origin));
        }
        if let Some(origin) = &item.merge_origin {
            let source = envelope::Source {
                engine: merge::NAME.into(),
                database: merge::NAME.into(),
                relations: plan.map(|plan| plan.relations.as_slice().into()).unwrap_or_default(),
                schema_version: origin.schema_version.as_str().into(),
                node: envelope::Node::Gateway,
                observed_at: origin.observed_at,
                merge_rule: Some(self.caller.gateway.keys.reference("merge", item.sql.as_bytes()).into()),
                ..envelope::Source::default()
            };
            envelope.source.push(name, source);
            let timeout_ms = envelope.scope.values().map(|scope| scope.limits.timeout_ms).min().unwrap_or_default();
            let scope = envelope::Scope {
                connection: merge::NAME.into(),
                role: envelope.identity.role.clone().unwrap_or_default(),
                filtered: Cow::default(),
                limits: envelope::Limits { rows: item.max_rows, bytes: item.max_bytes, timeout_ms, cost: None },
                offset: item.offset,
            };
            envelope.scope.push(name, scope);
        }
        if let Some(plan) = plan {
            let mut columns: Vec<_> = plan.outputs.iter().map(column).collect();
            for (column, inputs) in columns.iter_mut().zip(item.merge_origin.iter().flat_map(|it| &it.lineage)) {
                inherit_treatment(column, inputs, envelope);
            }
            let handling = envelope::Handling {
                columns,
                treated: Cow::Borrowed(&plan.handling),
                predicates: plan.predicates.iter().map(label).collect(),
                redacted: item.redacted.names().map(Text::from).collect(),
                aggregation: match plan.aggregation {
                    Aggregation::Rows => envelope::Aggregation::Rows,
                    Aggregation::Groups => envelope::Aggregation::Groups,
                    Aggregation::Total => envelope::Aggregation::Total,
                },
                cached: false,
            };
            envelope.handling.push(name, handling);
        }
    }

    fn source<'b>(&self, item: &'b Item<'_>, connection: &'b Connection, origin: &'b Origin) -> envelope::Source<'b> {
        let schema = &origin.live.schema;
        // The database's own id for a snapshot would count the writes to rows that the role cannot see.
        let transaction = [&self.operation_id, connection.name()].concat();
        let (node, lag) = match origin.node {
            Node::Primary => (envelope::Node::Primary, None),
            Node::Replica { lag } => (envelope::Node::Replica, u64::try_from(lag.as_millis()).ok()),
        };
        envelope::Source {
            engine: Text::from(match schema.engine {
                Engine::Postgres => "postgres",
                Engine::MySql | Engine::MariaDb => "mysql",
                Engine::Sqlite => "sqlite",
            }),
            database: connection.name().into(),
            database_role: Some(schema.user.as_str()).filter(|user| !user.is_empty()).map(Text::from),
            relations: item.plan.as_ref().map(|plan| plan.relations.as_slice().into()).unwrap_or_default(),
            schema_version: origin.catalog.version().into(),
            node,
            observed_at: origin.observed_at,
            snapshot: Some(self.caller.gateway.keys.reference("snap", transaction.as_bytes()).into()),
            replica_lag_ms: lag,
            merge_rule: None,
        }
    }

    pub(super) fn sealed<'b>(&'b self, body: &'b Body<'_>) -> Sealed<'b> {
        let mut sealed = self.sealed_items(body.items(), self.connections(body));
        if let Body::Failed(failure) = body {
            sealed.diagnostics.push(Diagnostic { message: failure.message.as_str().into(), ..Diagnostic::default() });
        }
        sealed
    }

    pub(crate) fn sealed_items<'b>(
        &'b self,
        items: &'b [Item<'_>],
        mut connections: impl Iterator<Item = &'b Connection>,
    ) -> Sealed<'b> {
        let mut attributes = connections.next().map(|first| Cow::Borrowed(&first.attributes)).unwrap_or_default();
        for (name, values) in connections.flat_map(|connection| &connection.attributes) {
            let known = attributes.to_mut().entry(name.clone()).or_default();
            let new: Vec<_> = values.iter().filter(|value| !known.contains(value)).cloned().collect();
            known.extend(new);
        }
        let mut diagnostics = Vec::new();
        for item in items {
            let refusal = item.outcome.as_ref().err().filter(|_| item.diagnostics.is_empty());
            let faults = item.diagnostics.iter().map(|(attempt, message)| (*attempt, message));
            diagnostics.extend(
                faults
                    .chain(refusal.map(|failure| (item.attempts, &failure.message)))
                    .map(|(attempt, message)| Diagnostic { query: item.name.into(), attempt, message: message.into() }),
            );
        }
        Sealed {
            subject: self.caller.subject.as_str().into(),
            attributes,
            sql: ByQuery(items.iter().map(|item| (item.name.into(), item.sql.into())).collect()),
            arguments: self.sealed_arguments(),
            diagnostics,
        }
    }
}

/// The distinct parts, with commas between.
fn join<'a>(parts: impl Iterator<Item = &'a str>) -> Option<Text<'a>> {
    parts.fold(None, |joined: Option<Text<'a>>, part| match joined {
        Some(joined) if joined.split(',').any(|known| known == part) => Some(joined),
        Some(joined) => Some([&joined, ",", part].concat().into()),
        None => Some(part.into()),
    })
}

fn scope<'a>(item: &'a Item<'_>, connection: &'a Connection) -> envelope::Scope<'a> {
    let limits = &connection.spec().limits;
    let plan = item.plan.as_deref();
    envelope::Scope {
        connection: connection.name().into(),
        role: connection.role().into(),
        filtered: plan.map(|plan| plan.filtered.as_slice().into()).unwrap_or_default(),
        limits: envelope::Limits {
            rows: item.max_rows,
            bytes: item.max_bytes,
            timeout_ms: u64::try_from(limits.timeout.0.as_millis()).unwrap_or(u64::MAX),
            cost: limits.cost.filter(|_| plan.is_none_or(|plan| !plan.hides_rows)).map(|cost| cost as f64),
        },
        offset: item.offset,
    }
}

fn outcome<'a>(item: &Item<'_>) -> envelope::Outcome<'a> {
    let data = item.data();
    let completion = item.outcome.as_ref().err().map(|failure| failure.completion);
    envelope::Outcome {
        rows: data.map_or(0, |data| data.rows),
        bytes: data.map_or(0, |data| data.bytes),
        deterministic_order: item.plan.as_ref().is_some_and(|plan| plan.order == Order::Deterministic),
        truncated: item.is_truncated(),
        truncated_by: data.and_then(|data| data.cut),
        next_offset: item.next_offset(),
        timed_out: item.timed_out,
        attempts: item.attempts,
        error: item.class().map(|class| class.as_str().into()),
        completion: completion.or(item.written.map(|_| Completion::Committed)).map(|it| it.as_str().into()),
        rows_affected: item.written.map(|written| written.rows),
    }
}

fn column(output: &Output) -> envelope::Column<'_> {
    let generalized = output.sources.iter().find(|source| matches!(source.treatment, Treatment::Generalize(_)));
    let treatment = match (&output.disclosure, generalized) {
        (Disclosure::Token(_) | Disclosure::Joined { .. }, _) => "tokenized/1".into(),
        (Disclosure::Redact, _) => "redacted/1".into(),
        (_, Some(source)) => format!("{}/1", source.treatment).into(),
        (Disclosure::Scan, None) => "allow/1".into(),
        (Disclosure::Verbatim, None) => "verbatim/1".into(),
    };
    envelope::Column { name: output.name.as_str().into(), from: output.sources.iter().map(label).collect(), treatment }
}

/// A merged column has the treatment of its inputs. Of several, the one that counts is chosen as in [`column`].
fn inherit_treatment<'a>(column: &mut envelope::Column<'a>, inputs: &[(String, usize)], envelope: &Envelope<'a>) {
    let inputs = inputs.iter().filter_map(|(query, position)| envelope.handling.get(query)?.columns.get(*position));
    let rank = |input: &&envelope::Column<'_>| match &*input.treatment {
        "tokenized/1" => 0,
        "redacted/1" => 1,
        "allow/1" => 3,
        "verbatim/1" => 4,
        _ => 2,
    };
    if let Some(input) = inputs.min_by_key(rank) {
        column.treatment.clone_from(&input.treatment);
    }
}

fn label(source: &Source) -> Text<'_> {
    source.label.as_str().into()
}
