//! The one task that owns a process's chain. It writes whatever has queued up in one go, and then lets the calls reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior};

use super::chain::Chain;
use super::record::{Entry, Kind, Opening};
use super::sink::{Batch, Output};
use super::{Settings, Unrecorded};
use crate::keys::Keys;

/// A chain is closed at this size or age. Retention removes whole chains, so a chain with no start is always a fault.
const CHAIN_BYTES: usize = 64 << 20;
const CHAIN_AGE: Duration = Duration::from_secs(24 * 60 * 60);
const GROUP: usize = 256;
const WRITE_TIMEOUT: Duration = Duration::from_secs(5);
const UPKEEP: Duration = Duration::from_secs(1);

pub struct Request {
    pub entry: Entry,
    pub done: oneshot::Sender<Result<(), Unrecorded>>,
}

pub struct Writer {
    keys: Keys,
    output: Output,
    retention: Option<Duration>,
    open: Option<Open>,
    closed: Option<String>,
    /// Repeated at the start of each chain, so that a call's Contract lasts as long as its record.
    contract: Option<Entry>,
    buffer: Vec<u8>,
    pub failing: Arc<AtomicBool>,
}

struct Open {
    chain: Chain,
    since: Instant,
    bytes: usize,
}

impl Writer {
    pub fn new(keys: Keys, settings: Settings) -> anyhow::Result<Self> {
        let (output, retention) = (Output::new(settings.sink)?, settings.retention);
        Ok(Self {
            keys,
            output,
            retention,
            open: None,
            closed: None,
            contract: None,
            buffer: vec![],
            failing: Arc::default(),
        })
    }

    pub async fn run(mut self, mut queue: mpsc::Receiver<Request>) {
        let mut upkeep = tokio::time::interval(UPKEEP);
        upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut requests, mut entries, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            tokio::select! {
                count = queue.recv_many(&mut requests, GROUP) => if count == 0 { break },
                _ = upkeep.tick() => {
                    self.upkeep().await;
                    continue;
                }
            }
            // Calls that are ready to run get to add their records, and share the system call.
            tokio::task::yield_now().await;
            requests.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(GROUP));

            let mut closing = Vec::new();
            for Request { entry, done } in requests.drain(..) {
                if entry.kind == Kind::Close {
                    closing.push(done);
                } else {
                    entries.push(entry);
                    waiting.push(done);
                }
            }
            if !entries.is_empty() {
                let outcome = self.write(&mut entries).await;
                waiting.drain(..).for_each(|done| _ = done.send(outcome));
            }
            if !closing.is_empty() || self.open.as_ref().is_some_and(|open| open.bytes >= CHAIN_BYTES) {
                let outcome = self.close().await;
                closing.into_iter().for_each(|done| _ = done.send(outcome));
            }
        }
        _ = self.close().await;
    }

    async fn upkeep(&mut self) {
        // A live chain must stay younger than the retention period, or another process would remove it.
        let age = self.retention.map_or(CHAIN_AGE, |retention| CHAIN_AGE.min(retention / 2));
        if self.open.as_ref().is_some_and(|open| open.since.elapsed() >= age) {
            _ = self.close().await;
        }
        if self.failing.load(Ordering::Relaxed) {
            _ = self.write(&mut Vec::new()).await;
        }
        self.output.upkeep(self.retention);
    }

    async fn close(&mut self) -> Result<(), Unrecorded> {
        if self.open.is_some() {
            self.write(&mut vec![Entry::new(Kind::Close, &serde_json::Map::new())]).await?;
            self.closed = self.open.take().map(|open| open.chain.id);
        }
        Ok(())
    }

    async fn write(&mut self, entries: &mut Vec<Entry>) -> Result<(), Unrecorded> {
        let written = tokio::time::timeout(WRITE_TIMEOUT, self.append(entries)).await;
        let written = written.context("the sink did not answer in time").flatten();
        entries.clear();
        let was_failing = self.failing.swap(written.is_err(), Ordering::Relaxed);
        match &written {
            Err(error) if !was_failing => {
                tracing::error!("calls fail until the audit trail can be written: {error:#}")
            }
            Ok(()) if was_failing => tracing::info!("the audit trail is being written again"),
            _ => {}
        }
        written.map_err(|_| Unrecorded)
    }

    /// The chain is put back only on success. After a failure nobody knows how much was written, so a new one starts.
    async fn append(&mut self, entries: &mut Vec<Entry>) -> anyhow::Result<()> {
        let now = Timestamp::now();
        let time = now.to_string();
        let durable = entries.iter().any(|entry| matches!(entry.kind, Kind::Intent | Kind::Reveal));
        let loaded = entries.iter().rfind(|entry| entry.kind == Kind::Contract).cloned();
        let mut open = match self.open.take() {
            Some(open) => open,
            None => {
                let opening = Opening {
                    program: concat!("rowveil ", env!("CARGO_PKG_VERSION")).to_owned(),
                    follows: self.closed.take(),
                    retention_seconds: self.retention.map(|retention| retention.as_secs()),
                };
                entries.splice(..0, [Entry::new(Kind::Open, &opening)].into_iter().chain(self.contract.clone()));
                Open { chain: Chain::new(self.keys.current())?, since: Instant::now(), bytes: 0 }
            }
        };
        self.contract = loaded.or(self.contract.take());

        let first = open.chain.next;
        self.buffer.clear();
        self.buffer.shrink_to(1 << 20);
        for entry in entries.drain(..) {
            open.chain.append(entry, &time, &mut self.buffer)?;
        }
        self.output.write(Batch { chain: &open.chain.id, first, time: now, lines: &self.buffer, durable }).await?;
        open.bytes += self.buffer.len();
        self.open = Some(open);
        Ok(())
    }
}
