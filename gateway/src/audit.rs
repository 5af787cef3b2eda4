//! The audit trail: a keyed chain of records, each written before the reply that it describes leaves.

mod chain;
mod folder;
mod options;
mod record;
mod reveal;
mod review;
mod sink;
mod table;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use options::SinkArgs;
pub use record::{Anomaly, Diagnostic, Intent, Sealed};
use record::{Entry, Kind, Loaded};
pub use reveal::RevealArgs;
pub use review::Args;
pub use sink::{Login, Sink};
use tokio::sync::{mpsc, oneshot};
use writer::{Request, Writer};

use crate::envelope::Envelope;
use crate::keys::{Key, Keys};

/// Calls wait for room once this many records are queued.
const QUEUE: usize = 1024;

pub struct Settings {
    pub sink: Sink,
    /// How long records are kept; for ever when unset. On standard output that is up to the log collector.
    pub retention: Option<Duration>,
}

/// The record may not have been written, so the call must fail. The cause is in the log.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the audit trail cannot be written")]
pub struct Unrecorded;

/// The writing end of the trail. Clones share one chain.
#[derive(Clone)]
pub struct Audit {
    keys: Keys,
    queue: mpsc::Sender<Request>,
    failing: Arc<AtomicBool>,
}

/// The keys and the trail of a state folder, which is set up on first use.
pub fn open_state(state: &Path, retention: Option<Duration>) -> anyhow::Result<(Keys, Audit)> {
    SinkArgs { audit_url: None, audit_retention: retention }.open(state)
}

impl Audit {
    /// Starts the writer on the current runtime. A database sink is first reached with the first record.
    pub fn start(keys: &Keys, settings: Settings) -> anyhow::Result<Self> {
        let (queue, requests) = mpsc::channel(QUEUE);
        let writer = Writer::new(keys.clone(), settings)?;
        let failing = writer.failing.clone();
        tokio::spawn(writer.run(requests));
        Ok(Self { keys: keys.clone(), queue, failing })
    }

    /// Whether the last write failed. The writer then tries again each second.
    pub fn failing(&self) -> bool {
        self.failing.load(Ordering::Relaxed)
    }

    /// Records a call, and returns the envelope's JSON for the reply.
    pub async fn call(&self, envelope: &Envelope<'_>, sealed: &Sealed<'_>) -> Result<String, Unrecorded> {
        let json = envelope.to_json();
        // The envelope is serialized once. The record's copy differs only in its last field.
        let digest = envelope.integrity.digest.as_ref();
        let head = json.strip_suffix("\"}}").and_then(|rest| rest.strip_suffix(digest)).ok_or(Unrecorded)?;
        let clear = [head, &keyed_digest(self.keys.current(), digest), "\"}}"].concat().into_bytes();
        self.record(Entry { kind: Kind::Call, clear, sealed: None }.sealing(sealed)).await?;
        Ok(json)
    }

    /// Records a write before its `COMMIT`. In a folder, the record is on the disk when this returns.
    pub async fn intent(&self, intent: &Intent<'_>, sealed: &Sealed<'_>) -> Result<(), Unrecorded> {
        self.record(Entry::new(Kind::Intent, intent).sealing(sealed)).await
    }

    pub async fn anomaly(&self, anomaly: &Anomaly<'_>) -> Result<(), Unrecorded> {
        self.record(Entry::new(Kind::Anomaly, anomaly)).await
    }

    /// Records a Contract, without waiting for the sink: no later record is written unless this one has been.
    pub async fn contract(&self, digest: &str, contract: &(impl serde::Serialize + Sync)) {
        let entry = Entry::new(Kind::Contract, &Loaded { digest: digest.to_owned() }).sealing(contract);
        _ = self.queue.send(Request { entry, done: oneshot::channel().0 }).await;
    }

    /// Ends the chain, so that a reviewer can tell that nothing is missing from its end. Call it before exiting.
    pub async fn close(&self) {
        _ = self.record(Entry::new(Kind::Close, &())).await;
    }

    async fn record(&self, entry: Entry) -> Result<(), Unrecorded> {
        let (done, written) = oneshot::channel();
        self.queue.send(Request { entry, done }).await.map_err(|_| Unrecorded)?;
        written.await.unwrap_or(Err(Unrecorded))
    }
}

fn keyed_digest(key: &Key, digest: &str) -> String {
    key.reference("data", digest.as_bytes())
}
