//! The answers to a reviewer's questions about one call, in words. The terminal and the page show the same report.

use std::fmt;

use rowveil_crds::contract::Contract;
use serde::Deserialize;

use super::show::Case;
use super::{count, list, printable};
use crate::audit::Sealed;
use crate::envelope::{Aggregation, Cut, Envelope, Handling, Node, Outcome, Source, Verdict};

/// A role with more rules than this has them in `--json`.
const RULES_SHOWN: usize = 30;

pub struct Report<'a> {
    pub id: &'a str,
    pub outcomes: Vec<String>,
    pub sections: Vec<Section<'a>>,
}

#[derive(Default)]
pub struct Section<'a> {
    pub title: String,
    pub facts: Vec<Fact>,
    pub lineage: Option<&'a Handling<'a>>,
}

pub struct Fact {
    pub label: &'static str,
    pub text: String,
    /// SQL or a rule, to be shown as it was written.
    pub code: bool,
}

impl Section<'_> {
    fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Empty text is left out.
    fn say(&mut self, label: &'static str, text: impl ToString) {
        self.facts
            .extend(Some(Fact { label, text: text.to_string(), code: false }).filter(|fact| !fact.text.is_empty()));
    }

    fn quote(&mut self, label: &'static str, text: impl ToString) {
        self.facts
            .extend(Some(Fact { label, text: text.to_string(), code: true }).filter(|fact| !fact.text.is_empty()));
    }
}

impl<'a> Report<'a> {
    pub fn of(case: &'a Case) -> Self {
        let mut report = Self { id: &case.operation_id, outcomes: Vec::new(), sections: Vec::new() };
        if let Some(differences) = &case.reply_differences {
            let mut section = Section::new("The saved reply");
            match differences.as_slice() {
                [] => section.say("Verdict", "matches the record"),
                some => section.say("Verdict", format!("does NOT match the record: {}", some.join("; "))),
            }
            section.say("Not checked", super::saved::UNCHECKED);
            report.sections.push(section);
        }
        if let Some(call) = &case.call {
            let (envelope, sealed) = (&call.body, &call.sealed);
            let contract = case.contract.as_ref().and_then(|contract| Contract::deserialize(contract).ok());
            report.outcomes = list::outcomes(envelope);
            let mut who = who(envelope, sealed);
            who.say("Answered at", call.time);
            report.sections.extend([who, under_what(envelope, sealed, contract.is_some())]);
            let mut names: Vec<_> = envelope.result.iter().map(|(name, _)| name).collect();
            names.extend(sealed.sql.iter().map(|(name, _)| name).filter(|name| envelope.result.get(name).is_none()));
            report.sections.extend(names.into_iter().map(|name| query(name, envelope, sealed, contract.as_ref())));
        }
        for intent in &case.intents {
            let (body, mut section) = (&intent.body, Section::new(format!("Write, attempt {}", intent.body.attempt)));
            let rows = count(body.rows_affected, "row");
            section.say("Intent", format!("to commit {rows} on {}, at {}", body.connection, intent.time));
            section.say("Record", &intent.record);
            if case.call.is_none() {
                report.outcomes = vec!["unfinished".to_owned()];
                section.say("Outcome", "not recorded: the gateway stopped, and the write may have been committed");
                section.say("Caller", format!("{} as {}", intent.sealed.subject, body.role));
                section.say("Tool", &body.tool);
                intent.sealed.sql.values().for_each(|sql| section.quote("SQL", sql));
                section
                    .quote("Arguments", intent.sealed.arguments.as_ref().map(ToString::to_string).unwrap_or_default());
                section.say("Trace id", &body.trace_id);
            }
            report.sections.push(section);
        }
        if let Some(reveal) = &case.reveal {
            report.outcomes = vec![if reveal.body.shown { "revealed" } else { "failed" }.to_owned()];
            let mut section = Section::new("A key holder asked for the values behind tokens");
            section.say("Caller", &reveal.sealed.subject);
            section.say("At", reveal.time);
            section.say("Reason", reveal.sealed.reason.as_deref().unwrap_or("none given"));
            section.quote("Tokens", reveal.sealed.tokens.join("\n"));
            section.say("Record", &reveal.record);
            report.sections.push(section);
        }
        report.sections.extend(integrity(case));
        report
    }
}

fn who<'a>(envelope: &Envelope<'_>, sealed: &Sealed<'_>) -> Section<'a> {
    let (identity, mut section) = (&envelope.identity, Section::new("Who asked"));
    section.say("Caller", format!("{} ({})", sealed.subject, identity.subject_ref));
    section.say("Role", identity.role.as_deref().unwrap_or("none applied"));
    let attributes = sealed.attributes.iter().map(|(name, values)| format!("{name} = {}", values.join(", ")));
    section.say("Attributes", attributes.collect::<Vec<_>>().join("\n"));
    section.say("Environment", identity.environment.as_deref().unwrap_or_default());
    section
}

fn under_what<'a>(envelope: &Envelope<'_>, sealed: &Sealed<'_>, has_contract: bool) -> Section<'a> {
    let (contract, mut section) = (&envelope.contract, Section::new("Under what"));
    let version = contract.version.as_ref().map(|version| format!(", version {version}")).unwrap_or_default();
    section.say("Tool", format!("{}{version} (input schema {})", contract.tool, contract.input_schema_version));
    section.quote("Arguments", sealed.arguments.as_ref().map(ToString::to_string).unwrap_or_default());
    section.say("Policy", &envelope.policy.version);
    section
        .say("Contract", format!("{}{}", contract.digest, if has_contract { "" } else { " (not in these records)" }));
    section.say("Decision id", &envelope.policy.decision_id);
    section.say("Failed with", envelope.integrity.error.as_deref().unwrap_or_default());
    section.say("Diagnostics", diagnostics("", sealed));
    section
}

fn query<'a>(name: &str, envelope: &'a Envelope<'_>, sealed: &Sealed<'_>, contract: Option<&Contract>) -> Section<'a> {
    let mut section = Section::new(format!("Query “{name}”"));
    section.quote("SQL", sealed.sql.get(name).map_or("", |sql| sql));
    let scope = envelope.scope.get(name);
    if let Some(decision) = envelope.policy.decisions.get(name) {
        let allowed = decision.decision == Verdict::Allow;
        let by = if decision.rules.is_empty() { String::new() } else { format!(" by {}", decision.rules.join(", ")) };
        section.say("Decision", if allowed { format!("allowed{by}") } else { "refused".to_owned() });
        let only = allowed.then_some(&*decision.rules);
        let rules =
            scope.zip(contract).and_then(|(scope, contract)| rules(contract, &scope.connection, &scope.role, only));
        section.quote(if allowed { "Rules" } else { "Role's rules" }, rules.unwrap_or_default());
    }
    if let Some(source) = envelope.source.get(name) {
        describe_source(source, &mut section);
    }
    if let Some(scope) = scope {
        let limits = scope.limits;
        let cost = limits.cost.map(|cost| format!(", cost {cost}")).unwrap_or_default();
        section.say("Row filters", scope.filtered.join(", "));
        section.say(
            "Limits",
            format!("{}, {} bytes, {} ms{cost}", count(limits.rows, "row"), limits.bytes, limits.timeout_ms),
        );
        section.say("Skipped", if scope.offset > 0 { count(scope.offset, "row") } else { String::new() });
    }
    if let Some(outcome) = envelope.result.get(name) {
        describe_outcome(outcome, &mut section);
    }
    section.say("Diagnostics", diagnostics(name, sealed));
    if let Some(handling) = envelope.handling.get(name) {
        let level = match handling.aggregation {
            Aggregation::Rows => "single rows",
            Aggregation::Groups => "groups of rows",
            Aggregation::Total => "a total",
        };
        section.say("Level", format!("{level}, {}", if handling.cached { "from a cache" } else { "not from a cache" }));
        section.say("Redacted", handling.redacted.join(", "));
        section.say("Rows chosen by", handling.predicates.join(", "));
        section.lineage = Some(handling).filter(|handling| !handling.columns.is_empty());
    }
    section
}

fn describe_source(source: &Source<'_>, section: &mut Section<'_>) {
    let user = source.database_role.as_ref().map(|user| format!(", as {user}")).unwrap_or_default();
    let lag = source.replica_lag_ms.map(|lag| format!(" {lag} ms behind")).unwrap_or_default();
    let place = match source.node {
        Node::Primary => format!("{} ({} primary{user})", source.database, source.engine),
        Node::Replica => format!("{} ({} replica{lag}{user})", source.database, source.engine),
        Node::Gateway => "the other queries' disclosed results, merged in the gateway".to_owned(),
    };
    section.say("Source", place);
    section.say("Read", source.relations.join(", "));
    section.say("Observed at", source.observed_at);
    section.say("Snapshot", source.snapshot.as_deref().unwrap_or_default());
    section.say("Schema", &source.schema_version);
}

fn describe_outcome(outcome: &Outcome<'_>, section: &mut Section<'_>) {
    let size = format!("{}, {}", count(outcome.rows, "row"), count(outcome.bytes, "byte"));
    let result = match (&outcome.error, outcome.truncated_by) {
        (Some(class), _) => format!("{class}{}", if outcome.timed_out { ": timed out" } else { "" }),
        (None, Some(Cut::Rows)) => format!("{size}, TRUNCATED at the row limit"),
        (None, Some(Cut::Bytes)) => format!("{size}, TRUNCATED at the byte limit"),
        (None, Some(Cut::Cell)) => format!("{size}, TRUNCATED at a value that was too large"),
        (None, Some(Cut::Input)) => format!("{size}, PARTIAL because an input was"),
        (None, None) => format!("{size}, complete"),
    };
    section.say("Result", result);
    if outcome.error.is_none() && outcome.rows > 1 {
        section.say("Order", if outcome.deterministic_order { "deterministic" } else { "may differ between runs" });
    }
    section.say("Changed", outcome.rows_affected.map(|rows| count(rows, "row")).unwrap_or_default());
    section.say("Completion", outcome.completion.as_deref().unwrap_or_default());
    section.say("Attempts", outcome.attempts);
}

fn diagnostics(query: &str, sealed: &Sealed<'_>) -> String {
    let lines = sealed.diagnostics.iter().filter(|diagnostic| diagnostic.query == query).map(|diagnostic| {
        let attempt = if diagnostic.attempt > 0 { format!("attempt {}: ", diagnostic.attempt) } else { String::new() };
        format!("{attempt}{}", diagnostic.message)
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// A role's table rules as the recorded Contract has them, in YAML.
fn rules(contract: &Contract, connection: &str, role: &str, only: Option<&[String]>) -> Option<String> {
    let policy = contract.policy_of(contract.tools.values().find(|tool| tool.connection == connection)?)?;
    let role = policy.role(role)?;
    let mut seen = std::collections::HashSet::new();
    let rules = role.tables.iter().chain(policy.included_rules(role)).filter(|rule| seen.insert(&rule.name));
    let rules: Vec<_> = rules.filter(|rule| only.is_none_or(|only| only.contains(&rule.name))).collect();
    let mut lines = Vec::new();
    for rule in rules.iter().take(RULES_SHOWN) {
        for (index, (field, value)) in serde_json::to_value(rule).ok()?.as_object()?.iter().enumerate() {
            lines.push(format!("{} {field}: {}", if index == 0 { '-' } else { ' ' }, flow(value)));
        }
    }
    if rules.len() > RULES_SHOWN {
        lines.push(format!("# and {} more, which --json shows", rules.len() - RULES_SHOWN));
    }
    Some(lines.join("\n"))
}

fn flow(value: &serde_json::Value) -> String {
    use serde_json::Value::{Array, Object, String};
    match value {
        Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Object(fields) => {
            let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}: {}", flow(value))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        String(word) if word.chars().all(|symbol| symbol.is_alphanumeric() || "_.".contains(symbol)) => word.clone(),
        other => other.to_string(),
    }
}

fn integrity<'a>(case: &Case) -> Option<Section<'a>> {
    let (call, mut section) = (case.call.as_ref()?, Section::new("Integrity"));
    section.say("Record", format!("{}, authentic", call.record));
    section.say("Data digest", &call.body.integrity.digest);
    section.say("Trace id", &call.body.trace_id);
    section.say("Anomalies", case.anomalies.join(", "));
    let related = case.related.iter().map(|other| {
        let link = match (other.same_trace, other.same_arguments) {
            (true, true) => "same trace and arguments",
            (true, false) => "same trace",
            (false, _) => "same arguments",
        };
        format!("{} at {}: {} ({link})", other.operation_id, other.time.strftime("%FT%TZ"), other.outcomes.join(", "))
    });
    section.say("Related calls", related.collect::<Vec<_>>().join("\n"));
    section.say("Covers", "the gateway's deterministic work, not the model's prose");
    Some(section)
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}: {}", self.id, self.outcomes.join(", "))?;
        for section in &self.sections {
            writeln!(out, "\n{}", printable(&section.title))?;
            // Every line of a caller's text is indented, so none can pass for a fact.
            let mut fact = |label: &str, text: &str| {
                let labels = [label].into_iter().chain(std::iter::repeat(""));
                let mut lines = labels.zip(text.lines());
                lines.try_for_each(|(label, line)| {
                    writeln!(out, "  {label:<15} {}", printable(&line.replace('\t', "    ")))
                })
            };
            section.facts.iter().try_for_each(|it| fact(it.label, &it.text))?;
            let columns = section.lineage.iter().flat_map(|handling| handling.columns.iter()).map(|column| {
                let from = if column.from.is_empty() { "no column".to_owned() } else { column.from.join(", ") };
                format!("{} ← {from} ({})", column.name, column.treatment)
            });
            fact("Columns", &columns.collect::<Vec<_>>().join("\n"))?;
        }
        Ok(())
    }
}
