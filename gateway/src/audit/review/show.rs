//! `rowveil audit show`: gathers what the trail holds about one call.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::report::Report;
use super::trail::{Found, Record, Trail};
use super::{html, list, printable, saved};
use crate::audit::record::{Kind, Loaded, Revealed, Revealer};
use crate::audit::{Anomaly, Intent, Sealed};
use crate::envelope::Envelope;

const RELATED_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// An operation id (op_…), a decision id or a trace id
    id: String,
    /// Print one self-contained page, with a picture of the lineage
    #[arg(long)]
    html: bool,
    /// Print the records as JSON, unsealed, with the whole Contract
    #[arg(long, conflicts_with = "html")]
    json: bool,
    /// Check that this saved reply is the one that the gateway sent
    #[arg(long, value_name = "FILE")]
    reply: Option<PathBuf>,
}

/// One record, opened.
#[derive(Serialize)]
pub struct Opened<Body, Secret> {
    pub record: String,
    pub time: Timestamp,
    pub body: Body,
    pub sealed: Secret,
}

#[derive(Default, Serialize)]
pub struct Case {
    pub operation_id: String,
    pub call: Option<Opened<Envelope<'static>, Sealed<'static>>>,
    pub intents: Vec<Opened<Intent<'static>, Sealed<'static>>>,
    pub reveal: Option<Opened<Revealed, Revealer>>,
    pub anomalies: Vec<String>,
    pub contract: Option<Value>,
    pub related: Vec<Related>,
    /// How the saved reply differs from the record, if one was given.
    pub reply_differences: Option<Vec<String>>,
}

/// Another call of the same trace, or with the same caller and arguments.
#[derive(Serialize)]
pub struct Related {
    pub operation_id: String,
    pub time: Timestamp,
    pub same_trace: bool,
    pub same_arguments: bool,
    pub outcomes: Vec<String>,
}

pub async fn run(args: Args, trail: &mut Trail) -> anyhow::Result<bool> {
    let reply = args
        .reply
        .map(|path| std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display())));
    let mut case = find(args.id.trim(), reply.transpose()?.as_deref(), trail).await?;
    surround(&mut case, trail).await?;

    let mut out = std::io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&case)?)?;
    } else if args.html {
        writeln!(out, "{}", html::page(&Report::of(&case)).into_string())?;
    } else {
        write!(out, "{}", Report::of(&case))?;
    }
    Ok(case.reply_differences.is_none_or(|differences| differences.is_empty()))
}

fn open<Body: serde::de::DeserializeOwned, Secret: serde::de::DeserializeOwned>(
    record: &Record<'_>,
) -> anyhow::Result<Opened<Body, Secret>> {
    Ok(Opened { record: record.name(), time: record.line.time, body: record.body()?, sealed: record.sealed()? })
}

/// The call's own records. Of a trace with several calls, the first is shown and the others are related to it.
async fn find(id: &str, reply: Option<&str>, trail: &mut Trail) -> anyhow::Result<Case> {
    let id = id.strip_prefix("dec_").map_or_else(|| id.to_owned(), |rest| format!("op_{rest}"));
    let (mut case, mut fault) = (Case::default(), None);
    let needles = [id.as_str()];
    let read = trail.read(&needles, |found, position| {
        fault = fault.take().or(found.fault().map(|fault| format!("{position}: {fault}")));
        let Found::Record(record) = found else { return Ok(()) };
        let body: Value = record.body()?;
        let field = |name| body.get(name).and_then(Value::as_str).unwrap_or_default();
        if case.operation_id.is_empty() && [field("operation_id"), field("trace_id")].contains(&id.as_str()) {
            field("operation_id").clone_into(&mut case.operation_id);
        }
        if case.operation_id.is_empty() || field("operation_id") != case.operation_id {
            return Ok(());
        }
        match record.line.kind {
            Kind::Call => {
                let call: Opened<Envelope<'_>, _> = open(&record)?;
                case.reply_differences =
                    reply.map(|reply| saved::differences(reply, &call.body, record.key)).transpose()?;
                case.call = Some(call);
            }
            Kind::Intent => case.intents.push(open(&record)?),
            Kind::Reveal => case.reveal = Some(open(&record)?),
            Kind::Anomaly => case.anomalies.push(record.body::<Anomaly<'_>>()?.anomaly.into()),
            Kind::Open | Kind::Contract | Kind::Close => {}
        }
        Ok(())
    });
    read.await?;
    match fault {
        Some(fault) if case.call.is_none() => bail!("{fault}"),
        _ if case.operation_id.is_empty() => bail!("no record has the id {}", printable(&id)),
        _ if reply.is_some() && case.call.is_none() => bail!("the trail holds no reply for {}", case.operation_id),
        _ => Ok(case),
    }
}

/// Adds the Contract that was in force, and the related calls that are nearest in time.
async fn surround(case: &mut Case, trail: &mut Trail) -> anyhow::Result<()> {
    let Case { call, intents, contract, related, .. } = case;
    let digest = call.as_ref().map(|call| &call.body.contract.digest);
    let Some(digest) = digest.or(intents.first().map(|intent| &intent.body.contract_digest)) else { return Ok(()) };
    // Every call names its Contract, so look for the digest only as a Contract's record spells it.
    let loaded = format!("\"body\":{}", serde_json::to_string(&Loaded { digest: digest.to_string() })?);
    let mut needles = vec![loaded.as_str()];
    needles.extend(call.iter().flat_map(|call| [&*call.body.trace_id, &*call.body.contract.arguments_digest]));

    let mut nearest = BTreeMap::new();
    let read = trail.read(&needles, |found, _| {
        let Found::Record(record) = found else { return Ok(()) };
        match (record.line.kind, call.as_ref()) {
            (Kind::Contract, _) if contract.is_none() && record.body::<Loaded>()?.digest == *digest => {
                *contract = Some(record.sealed()?);
            }
            (Kind::Call, Some(call)) => {
                let (own, other) = (&call.body, record.body::<Envelope<'_>>()?);
                let same_trace = other.trace_id == own.trace_id;
                let same_arguments = other.contract.arguments_digest == own.contract.arguments_digest
                    && other.contract.tool == own.contract.tool
                    && other.identity.subject_ref == own.identity.subject_ref;
                if other.operation_id != own.operation_id && (same_trace || same_arguments) {
                    let (time, outcomes) = (record.line.time, list::outcomes(&other));
                    let operation_id = other.operation_id.into_owned();
                    let rank = (!same_trace, time.duration_since(call.time).abs(), operation_id.clone());
                    nearest.insert(rank, Related { operation_id, time, same_trace, same_arguments, outcomes });
                    if nearest.len() > RELATED_SHOWN {
                        nearest.pop_last();
                    }
                }
            }
            _ => {}
        }
        Ok(())
    });
    read.await?;
    related.extend(nearest.into_values());
    related.sort_by_key(|other| other.time);
    Ok(())
}
