//! `rowveil audit list`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;

use comfy_table::{Table, presets};
use jiff::Timestamp;
use rowveil_crds::quantity::Duration;
use serde::Serialize;

use super::trail::{Found, Record, Trail};
use super::{count, printable};
use crate::audit::record::{Kind, Revealed, Revealer};
use crate::audit::{Anomaly, Intent, Sealed};
use crate::envelope::Envelope;

#[derive(clap::Args)]
pub struct Args {
    /// Only this caller: any part of its name, or its sub_… reference
    #[arg(long)]
    caller: Option<String>,
    /// Only calls that read or wrote this table
    #[arg(long, value_name = "[SCHEMA.]TABLE")]
    table: Option<String>,
    /// Only calls that returned this column, or filtered, joined or sorted by it
    #[arg(long, value_name = "[TABLE.]COLUMN")]
    column: Option<String>,
    /// Only this outcome
    #[arg(long, value_parser = OUTCOMES)]
    outcome: Option<String>,
    /// Only records since this time or this long ago: 2027-01-02, 2027-01-02T15:00Z or 24h
    #[arg(long, value_parser = since)]
    since: Option<Timestamp>,
    /// Show only this many of the newest
    #[arg(long, default_value_t = 100)]
    limit: usize,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

const OUTCOMES: [&str; 16] = [
    "ok",
    "truncated",
    "refused",
    "failed",
    "invalid_input",
    "not_permitted",
    "conflict",
    "query_exceeded_policy",
    "temporarily_unavailable",
    "cancelled",
    "internal",
    "committed",
    "unknown",
    "unfinished",
    "anomaly",
    "revealed",
];

#[derive(Default, Serialize)]
struct Item {
    time: Timestamp,
    operation_id: String,
    caller: String,
    subject_ref: String,
    role: String,
    tool: String,
    tables: BTreeSet<String>,
    columns: BTreeSet<String>,
    rows: u64,
    outcomes: Vec<String>,
}

pub async fn run(args: Args, trail: &mut Trail) -> anyhow::Result<bool> {
    let mut newest = BTreeMap::new();
    let (mut matched, mut unsound) = (0_u64, 0_u64);
    let mut keep = |place: (Timestamp, String, u64), item: Item| {
        if args.admits(&item) && newest.insert(place, item).is_none() {
            matched += 1;
            if newest.len() > args.limit {
                newest.pop_first();
            }
        }
    };
    // Writes whose outcome has not been read yet, and the callers' names by reference.
    let (mut intents, mut callers) = (HashMap::new(), HashMap::new());
    let mut anomalies = Vec::new();
    let read = trail.read(&[], |found, _| {
        unsound += u64::from(found.fault().is_some());
        let Found::Record(record) = found else { return Ok(()) };
        let Some(item) = item(&record)? else { return Ok(()) };
        let place = (record.line.time, record.line.chain.to_owned(), record.line.seq);
        match record.line.kind {
            Kind::Intent => _ = intents.insert(item.operation_id.clone(), (place, item)),
            Kind::Anomaly => anomalies.push((place, item)),
            _ => {
                intents.remove(&item.operation_id);
                callers.entry(item.subject_ref.clone()).or_insert_with(|| item.caller.clone());
                keep(place, item);
            }
        }
        Ok(())
    });
    read.await?;
    for (place, mut item) in intents.into_values().chain(anomalies) {
        item.caller = callers.get(&item.subject_ref).cloned().unwrap_or(item.caller);
        keep(place, item);
    }

    print(newest.values(), args.json)?;
    if matched > newest.len() as u64 {
        eprintln!("These are the newest {} of {matched}; --limit shows more.", newest.len());
    }
    if unsound > 0 {
        eprintln!("Left out {} that cannot be trusted; `rowveil audit verify` says why.", count(unsound, "record"));
    }
    Ok(unsound == 0)
}

fn item(record: &Record<'_>) -> anyhow::Result<Option<Item>> {
    let blank = Item { time: record.line.time, ..Item::default() };
    Ok(Some(match record.line.kind {
        Kind::Call => {
            let envelope: Envelope<'_> = record.body()?;
            let handled = envelope.handling.values();
            let columns =
                handled.flat_map(|it| it.columns.iter().flat_map(|column| &column.from).chain(&*it.predicates));
            Item {
                caller: record.sealed::<Sealed<'_>>()?.subject.into(),
                tables: envelope.source.values().flat_map(|source| source.relations.iter().cloned()).collect(),
                columns: columns.map(ToString::to_string).collect(),
                rows: envelope.result.values().map(|result| result.rows_affected.unwrap_or(result.rows)).sum(),
                outcomes: outcomes(&envelope),
                operation_id: envelope.operation_id.into(),
                subject_ref: envelope.identity.subject_ref.into(),
                role: envelope.identity.role.unwrap_or_default().into(),
                tool: envelope.contract.tool.into(),
                ..blank
            }
        }
        Kind::Intent => {
            let intent: Intent<'_> = record.body()?;
            Item {
                caller: record.sealed::<Sealed<'_>>()?.subject.into(),
                operation_id: intent.operation_id.into(),
                subject_ref: intent.subject_ref.into(),
                role: intent.role.into(),
                tool: intent.tool.into(),
                rows: intent.rows_affected,
                outcomes: vec!["unfinished".to_owned()],
                ..blank
            }
        }
        Kind::Anomaly => {
            let anomaly: Anomaly<'_> = record.body()?;
            Item {
                operation_id: anomaly.operation_id.into(),
                caller: anomaly.subject_ref.to_string(),
                subject_ref: anomaly.subject_ref.into(),
                outcomes: vec!["anomaly".to_owned(), anomaly.anomaly.into()],
                ..blank
            }
        }
        Kind::Reveal => {
            let revealed: Revealed = record.body()?;
            Item {
                caller: record.sealed::<Revealer>()?.subject,
                operation_id: revealed.operation_id,
                tool: "reveal".to_owned(),
                rows: revealed.tokens as u64,
                outcomes: vec![if revealed.shown { "revealed" } else { "failed" }.to_owned()],
                ..blank
            }
        }
        Kind::Open | Kind::Contract | Kind::Close => return Ok(None),
    }))
}

/// The words for how a call ended. A batch may have several.
pub fn outcomes(envelope: &Envelope<'_>) -> Vec<String> {
    let mut words = Vec::from_iter(envelope.integrity.error.as_deref());
    for result in envelope.result.values() {
        words.push(result.error.as_deref().unwrap_or(if result.truncated { "truncated" } else { "ok" }));
        words.extend(result.completion.as_deref().filter(|completion| matches!(*completion, "committed" | "unknown")));
    }
    if words.is_empty() {
        words.push("ok");
    }
    let mut seen = BTreeSet::new();
    words.into_iter().filter(|word| seen.insert(*word)).map(str::to_owned).collect()
}

impl Args {
    fn admits(&self, item: &Item) -> bool {
        let caller = |wanted: &String| item.subject_ref == *wanted || item.caller.contains(wanted);
        let outcome = |wanted: &String| {
            item.outcomes.iter().any(|word| match wanted.as_str() {
                "refused" => matches!(word.as_str(), "invalid_input" | "not_permitted" | "query_exceeded_policy"),
                "failed" => matches!(word.as_str(), "failed" | "conflict" | "temporarily_unavailable" | "internal"),
                wanted => word == wanted,
            })
        };
        self.caller.as_ref().is_none_or(caller)
            && self.outcome.as_ref().is_none_or(outcome)
            && self.table.as_ref().is_none_or(|wanted| item.tables.iter().any(|name| same_name(name, wanted)))
            && self.column.as_ref().is_none_or(|wanted| item.columns.iter().any(|name| same_name(name, wanted)))
            && self.since.is_none_or(|since| item.time >= since)
    }
}

/// Either may leave out leading parts, such as the schema.
fn same_name(name: &str, wanted: &str) -> bool {
    name.rsplit('.').zip(wanted.rsplit('.')).all(|(part, wanted)| part.to_lowercase() == wanted.to_lowercase())
}

fn print<'a>(items: impl Iterator<Item = &'a Item>, json: bool) -> anyhow::Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    if json {
        for item in items {
            writeln!(out, "{}", serde_json::to_string(item)?)?;
        }
    } else {
        let mut table = Table::new();
        table
            .load_style(presets::NOTHING)
            .set_header(["TIME", "ID", "CALLER", "ROLE", "TOOL", "TABLES", "ROWS", "OUTCOME"]);
        for item in items {
            let time = item.time.strftime("%FT%TZ").to_string();
            let tables = Vec::from_iter(item.tables.iter().cloned()).join(", ");
            let (rows, outcomes) = (item.rows.to_string(), item.outcomes.join(", "));
            let cells = [&time, &item.operation_id, &item.caller, &item.role, &item.tool, &tables, &rows, &outcomes];
            table.add_row(cells.map(|cell| printable(cell)));
        }
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        writeln!(out, "{}", table.trim_fmt())?;
    }
    Ok(out.flush()?)
}

fn since(text: &str) -> Result<Timestamp, String> {
    let ago = || Timestamp::now().checked_sub(Duration::try_from(text.to_owned()).ok()?.0).ok();
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    let time = text.parse().ok().or_else(in_utc).or_else(ago);
    time.ok_or_else(|| "write a date (2027-01-02), a time (2027-01-02T15:00Z) or an age (24h)".to_owned())
}
