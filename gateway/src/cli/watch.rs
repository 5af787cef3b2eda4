//! Notices changed files. Polling also sees what file events miss: a swapped link, a replaced folder, a shared volume.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

const INTERVAL: Duration = Duration::from_millis(100);

/// For each file: its path, and its length, modification time and identity if it exists.
type Stamps = Vec<(PathBuf, Option<(u64, Option<SystemTime>, Option<SystemTime>)>)>;

pub(super) struct Watch<L> {
    list: L,
    seen: Stamps,
}

impl<L: Fn() -> Vec<PathBuf>> Watch<L> {
    /// Make this before reading the files, so that no change falls between the two.
    pub(super) fn new(list: L) -> Self {
        Self { seen: stamps(list()), list }
    }

    /// Returns once the files have changed and then stood still, so that none is read half written.
    pub(super) async fn changed(&mut self) {
        let mut previous = self.seen.clone();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let current = stamps((self.list)());
            if current != self.seen && current == previous {
                self.seen = current;
                return;
            }
            previous = current;
        }
    }
}

fn stamps(paths: Vec<PathBuf>) -> Stamps {
    let stamp = |path: PathBuf| {
        let stamp = path.metadata().ok().map(|file| (file.len(), file.modified().ok(), file.created().ok()));
        (path, stamp)
    };
    paths.into_iter().map(stamp).collect()
}
