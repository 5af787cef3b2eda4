//! The trail as a folder with one file for each chain, so that processes can share the folder without a lock.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;

use super::sink::Batch;
use crate::keys::create_private_folder;

pub struct Folder {
    pub path: PathBuf,
    file: Option<Arc<File>>,
    unsynced: bool,
}

impl Folder {
    pub fn new(path: PathBuf) -> anyhow::Result<Self> {
        create_private_folder(&path)?;
        Ok(Self { path, file: None, unsynced: false })
    }

    pub async fn write(&mut self, batch: &Batch<'_>) -> anyhow::Result<()> {
        if batch.first == 0 {
            self.sync_in_background();
            self.file = Some(Arc::new(self.create(batch)?));
        } else {
            // An append only copies to the page cache, which costs less than handing it to another thread.
            let mut file = self.file.as_deref().context("no audit file is open")?;
            file.write_all(batch.lines).with_context(|| format!("cannot write to {}", self.path.display()))?;
        }
        self.unsynced = true;
        if let Some(file) = self.file.clone().filter(|_| batch.durable) {
            tokio::task::spawn_blocking(move || file.sync_data()).await??;
        }
        Ok(())
    }

    /// The file appears with its first records or not at all, so a full disk does not fill the folder with stubs.
    fn create(&self, batch: &Batch<'_>) -> anyhow::Result<File> {
        let failed = || format!("cannot write to {}", self.path.display());
        let name = format!("{}-{}.jsonl", batch.time.strftime("%Y%m%dT%H%M%S%.6fZ"), batch.chain);
        let mut draft = tempfile::Builder::new().append(true).tempfile_in(&self.path).with_context(failed)?;
        draft.write_all(batch.lines).with_context(failed)?;
        draft.persist_noclobber(self.path.join(name)).with_context(failed)
    }

    pub fn sync_in_background(&mut self) {
        let Some(file) = self.file.clone().filter(|_| std::mem::take(&mut self.unsynced)) else { return };
        tokio::task::spawn_blocking(move || {
            _ = file.sync_data().inspect_err(|error| tracing::error!("cannot sync the audit trail: {error}"));
        });
    }
}

/// The chains in a folder, oldest first.
pub fn files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    files.sort();
    Ok(files)
}

pub fn prune(folder: &Path, retention: Duration) -> anyhow::Result<()> {
    for path in files(folder)? {
        // Another process may have just removed the file.
        let Ok(modified) = path.metadata().and_then(|metadata| metadata.modified()) else { continue };
        if modified.elapsed().is_ok_and(|age| age > retention) {
            fs::remove_file(&path).with_context(|| path.display().to_string())?;
        }
    }
    Ok(())
}
