//! Where records go.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use sqlx::postgres::PgConnectOptions;
use tokio::io::{AsyncWriteExt, Stdout};

use super::folder::Folder;
use super::table::Table;

pub enum Sink {
    /// One file of JSON lines for each chain.
    Folder(PathBuf),
    /// JSON lines, for a log collector.
    Stdout,
    /// The table `rowveil_audit`, which is created if it is missing.
    Postgres(Login),
}

/// Asked at each new connection, so that a changed password needs no restart.
pub type Login = Arc<dyn Fn() -> anyhow::Result<PgConnectOptions> + Send + Sync>;

/// Consecutive lines of one chain.
pub(super) struct Batch<'a> {
    pub chain: &'a str,
    pub first: u64,
    pub time: Timestamp,
    pub lines: &'a [u8],
    /// Whether the lines must survive a power cut, and not only the process's end, before the caller goes on.
    pub durable: bool,
}

pub(super) struct Output {
    target: Target,
    pruned: Option<Instant>,
}

enum Target {
    Folder(Folder),
    Stdout { stream: Stdout, torn: bool },
    Table(Box<Table>),
}

impl Output {
    pub fn new(sink: Sink) -> anyhow::Result<Self> {
        let target = match sink {
            Sink::Folder(path) => Target::Folder(Folder::new(path)?),
            Sink::Stdout => Target::Stdout { stream: tokio::io::stdout(), torn: false },
            Sink::Postgres(login) => Target::Table(Box::new(Table::new(login))),
        };
        Ok(Self { target, pruned: None })
    }

    pub async fn write(&mut self, batch: Batch<'_>) -> anyhow::Result<()> {
        match &mut self.target {
            Target::Folder(folder) => folder.write(&batch).await,
            Target::Table(table) => table.write(&batch).await,
            Target::Stdout { stream, torn } => {
                if std::mem::replace(torn, true) {
                    stream.write_all(b"\n").await?;
                }
                stream.write_all(batch.lines).await?;
                stream.flush().await?;
                *torn = false;
                Ok(())
            }
        }
    }

    /// Starts the work that no call waits for.
    pub fn upkeep(&mut self, retention: Option<Duration>) {
        if let Target::Folder(folder) = &mut self.target {
            folder.sync_in_background();
        }
        let Some(retention) = retention else { return };
        if self.pruned.is_some_and(|last| last.elapsed() < Duration::from_secs(60 * 60).min(retention / 2)) {
            return;
        }
        self.pruned = Some(Instant::now());
        let report = |pruned: anyhow::Result<()>| {
            _ = pruned.inspect_err(|error| tracing::warn!("cannot remove expired audit records: {error:#}"));
        };
        match &self.target {
            Target::Folder(folder) => {
                let path = folder.path.clone();
                tokio::task::spawn_blocking(move || report(super::folder::prune(&path, retention)));
            }
            Target::Table(table) => {
                let login = table.login.clone();
                tokio::spawn(async move { report(super::table::prune(&login, retention).await) });
            }
            Target::Stdout { .. } => {}
        }
    }
}
