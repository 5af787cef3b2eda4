//! `rowveil audit verify`.

use std::collections::BTreeMap;
use std::io::Write;

use jiff::Timestamp;

use super::trail::{Found, Position, Record, Trail};
use super::{count, printable};
use crate::audit::record::{Kind, Opening};

/// The rest are only counted: with the wrong keys, every record is a fault.
const FAULTS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The records are an excerpt, such as the end of a pod's log, so what came before them may be missing
    #[arg(long)]
    partial: bool,
}

#[derive(Default)]
struct Chain {
    next: u64,
    last_mac: String,
    /// The records that have not been seen, as the end of each run by its start.
    missing: BTreeMap<u64, u64>,
    closed: bool,
    follows: Option<(String, Timestamp)>,
}

#[derive(Default)]
struct Findings {
    chains: BTreeMap<String, Chain>,
    records: u64,
    repeated: u64,
    torn: u64,
    shortest_retention: Option<u64>,
    faults: Vec<String>,
    fault_count: u64,
}

pub async fn run(args: Args, trail: &mut Trail) -> anyhow::Result<bool> {
    let mut findings = Findings::default();
    trail.read(&[], |found, position| findings.see(found, position)).await?;
    let chains = std::mem::take(&mut findings.chains);
    findings.judge(&chains, args.partial);

    let mut out = std::io::stdout().lock();
    for fault in &findings.faults {
        writeln!(out, "fault: {}", printable(fault))?;
    }
    for (id, chain) in chains.iter().filter(|(_, chain)| !chain.closed) {
        let last = chain.next.saturating_sub(1);
        let causes = "its process is still running or ended abruptly, so nothing shows whether more records followed";
        writeln!(out, "note: chain {id} was never closed after record {last}: {causes}")?;
    }
    if findings.torn > 0 {
        writeln!(out, "note: {} cut short, as a crash leaves them", count(findings.torn, "line"))?;
    }
    if findings.repeated > 0 {
        writeln!(out, "note: {} read twice, as when captured logs overlap", count(findings.repeated, "record"))?;
    }
    let checked = format!("{} in {}", count(findings.records, "record"), count(chains.len(), "chain"));
    match findings.fault_count {
        0 => writeln!(out, "The trail is intact: {checked}.")?,
        faults => writeln!(out, "The trail is NOT intact: {}, beside {checked}.", count(faults, "fault"))?,
    }
    Ok(findings.fault_count == 0)
}

impl Findings {
    fn fault(&mut self, fault: String) {
        self.fault_count += 1;
        if self.faults.len() < FAULTS_SHOWN {
            self.faults.push(fault);
        }
    }

    fn see(&mut self, found: Found<'_>, position: Position<'_>) -> anyhow::Result<()> {
        if let Some(fault) = found.fault() {
            self.fault(format!("{position}: {fault}"));
        }
        match found {
            Found::Record(record) => self.link(&record, position)?,
            Found::Torn => self.torn += 1,
            // It has been reported, and need not be reported again as a gap.
            Found::Changed(line) => {
                if let Some(chain) = self.chains.get_mut(line.chain).filter(|chain| chain.next == line.seq) {
                    chain.next += 1;
                    chain.last_mac.clear();
                }
            }
            Found::Unreadable | Found::Format(_) | Found::NoKey(_) => {}
        }
        Ok(())
    }

    fn link(&mut self, record: &Record<'_>, position: Position<'_>) -> anyhow::Result<()> {
        let line = &record.line;
        let chain = self.chains.entry(line.chain.to_owned()).or_default();
        let mut fault = None;
        if line.seq < chain.next {
            let run = chain.missing.range(..=line.seq).next_back().map(|(start, end)| (*start, *end));
            let Some((start, end)) = run.filter(|(_, end)| line.seq < *end) else {
                self.repeated += 1;
                return Ok(());
            };
            chain.missing.remove(&start);
            chain
                .missing
                .extend([(start, line.seq), (line.seq + 1, end)].into_iter().filter(|(start, end)| start < end));
            fault = Some("is out of order");
        } else {
            if line.seq > chain.next {
                chain.missing.insert(chain.next, line.seq);
            } else if !chain.last_mac.is_empty() && chain.last_mac != line.prev {
                fault = Some("does not follow from the record before it");
            }
            chain.next = line.seq.saturating_add(1);
            line.mac.clone_into(&mut chain.last_mac);
        }

        self.records += 1;
        chain.closed |= line.kind == Kind::Close;
        if line.kind == Kind::Open {
            let opening: Opening = record.body()?;
            chain.follows = opening.follows.map(|earlier| (earlier, line.time));
            self.shortest_retention = self.shortest_retention.into_iter().chain(opening.retention_seconds).min();
        }
        if let Some(fault) = fault {
            self.fault(format!("{position}: {} {fault}", record.name()));
        }
        Ok(())
    }

    fn judge(&mut self, chains: &BTreeMap<String, Chain>, partial: bool) {
        const EXCERPT: &str = "; if this is an excerpt, add --partial";
        for (id, chain) in chains {
            for (&start, &end) in chain.missing.iter().filter(|(start, _)| **start > 0 || !partial) {
                let which = if start + 1 == end {
                    format!("record {start}")
                } else {
                    format!("records {start} to {}", end - 1)
                };
                self.fault(format!("chain {id} lacks {which}{}", if start == 0 { EXCERPT } else { "" }));
            }
            let Some((earlier, since)) = &chain.follows else { continue };
            // A file's time may lag behind its last record's by a moment.
            let age = u64::try_from(Timestamp::now().as_second() - since.as_second() + 2).unwrap_or_default();
            let expired = self.shortest_retention.is_some_and(|retention| age >= retention);
            match chains.get(earlier) {
                Some(found) if !found.closed => self.fault(format!("chain {earlier} lacks its end")),
                None if !expired && !partial => {
                    self.fault(format!("chain {earlier}, which came before chain {id}, is missing{EXCERPT}"));
                }
                _ => {}
            }
        }
    }
}
