//! Finds the records in folders, files, collected logs and the table, and checks each one's HMAC.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use memchr::memmem::Finder;
use serde::de::DeserializeOwned;
use sqlx::postgres::PgConnectOptions;

use crate::audit::chain::{ChainKeys, FORMAT, Line, MARKER};
use crate::audit::{folder, options, table};
use crate::keys::{Key, KeyId, Keys};

#[derive(clap::Args)]
pub struct Place {
    /// The folder that holds keys/ and audit/
    #[arg(long, global = true, value_name = "DIR")]
    state: Option<PathBuf>,
    /// A folder of keys to use in place of the state folder's, such as a copy of the Secret rowveil-keys
    #[arg(long, global = true, value_name = "DIR")]
    keys: Option<PathBuf>,
    /// Where the records are, if not in the state folder: a file, a folder, a postgres:// URL, or - for standard input
    #[arg(long, global = true, value_name = "PLACE", env = "ROWVEIL_AUDIT_URL", hide_env_values = true)]
    from: Vec<String>,
}

enum Source {
    File(PathBuf),
    /// A copy, because some commands read the trail twice.
    Input(tempfile::TempPath),
    Table(Box<PgConnectOptions>),
}

pub struct Trail {
    keys: Keys,
    sources: Vec<Source>,
    chains: HashMap<String, (KeyId, Arc<Key>, ChainKeys)>,
}

/// A line that is meant to be a record.
pub enum Found<'a> {
    Record(Record<'a>),
    /// Cut short, as by a crash in the middle of a write.
    Torn,
    Unreadable,
    /// Written by a newer program.
    Format(u32),
    NoKey(KeyId),
    /// Its HMAC is wrong.
    Changed(Line<'a>),
}

/// An authentic record.
pub struct Record<'a> {
    pub line: Line<'a>,
    pub key: &'a Key,
    chain: &'a ChainKeys,
}

#[derive(Clone, Copy)]
pub struct Position<'a> {
    source: &'a str,
    line: u64,
}

impl Place {
    pub fn open(self, default_state: PathBuf) -> anyhow::Result<Trail> {
        let state = self.state.unwrap_or(default_state);
        let keys = Keys::load(&self.keys.unwrap_or_else(|| state.join("keys")))?;
        let mut sources = Vec::new();
        if self.from.is_empty() {
            sources.extend(folder::files(&state.join("audit"))?.into_iter().map(Source::File));
        }
        for place in self.from {
            if place == "-" {
                let mut copy = tempfile::NamedTempFile::new().context("cannot keep a copy of the input")?;
                std::io::copy(&mut std::io::stdin().lock(), &mut copy).context("cannot read the input")?;
                sources.push(Source::Input(copy.into_temp_path()));
            } else if place.contains("://") {
                sources.push(Source::Table(Box::new(options::database(&place)?)));
            } else if Path::new(&place).is_dir() {
                sources.extend(folder::files(Path::new(&place))?.into_iter().map(Source::File));
            } else {
                sources.push(Source::File(place.into()));
            }
        }
        Ok(Trail { keys, sources, chains: HashMap::new() })
    }
}

impl Trail {
    /// Visits, in the order of writing, each record whose text holds one of `needles`; every record if there are none.
    pub async fn read(
        &mut self,
        needles: &[&str],
        mut visit: impl FnMut(Found<'_>, Position<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Self { keys, sources, chains } = self;
        let marker = Finder::new(MARKER);
        let needles: Vec<_> = needles.iter().map(Finder::new).collect();
        let mut any = false;
        for source in sources.iter() {
            let name = match source {
                Source::File(path) => path.display().to_string(),
                Source::Input(_) => "the input".to_owned(),
                Source::Table(_) => "the table".to_owned(),
            };
            let mut position = Position { source: &name, line: 0 };
            let mut line = |text: &[u8]| {
                position.line += 1;
                // `kubectl logs` mixes in the program's log, and may put a time or a pod's name first.
                let Some(start) = marker.find(text) else { return Ok(()) };
                any = true;
                let text = text.split_at(start).1.trim_ascii_end();
                if needles.is_empty() || needles.iter().any(|needle| needle.find(text).is_some()) {
                    visit(check(text, keys, chains)?, position)?;
                }
                Ok(())
            };
            match source {
                Source::File(path) => lines(path, &mut line)?,
                Source::Input(path) => lines(path, &mut line)?,
                Source::Table(options) => table::read(options, &mut line).await?,
            }
        }
        if !any {
            bail!("there is no audit record here: a record is a line of UTF-8 that holds {MARKER}");
        }
        Ok(())
    }
}

fn lines(path: &Path, mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let failed = || format!("cannot read {}", path.display());
    let mut reader = BufReader::with_capacity(1 << 18, File::open(path).with_context(failed)?);
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line).with_context(failed)? > 0 {
        visit(&line)?;
        line.clear();
    }
    Ok(())
}

fn check<'a>(
    text: &'a [u8],
    keys: &Keys,
    chains: &'a mut HashMap<String, (KeyId, Arc<Key>, ChainKeys)>,
) -> anyhow::Result<Found<'a>> {
    let line = match serde_json::from_slice::<Line<'_>>(text) {
        Ok(line) if line.format != FORMAT => return Ok(Found::Format(line.format)),
        Ok(line) => line,
        Err(error) => return Ok(if error.is_eof() { Found::Torn } else { Found::Unreadable }),
    };
    if chains.get(line.chain).is_none_or(|(id, ..)| *id != line.key) {
        let Some(key) = keys.get(line.key) else { return Ok(Found::NoKey(line.key)) };
        let chain = ChainKeys::new(&key, line.chain)?;
        chains.insert(line.chain.to_owned(), (line.key, key, chain));
    }
    Ok(match chains.get(line.chain).filter(|(_, _, chain)| chain.signed(text)) {
        Some((_, key, chain)) => Found::Record(Record { line, key, chain }),
        None => Found::Changed(line),
    })
}

impl Found<'_> {
    /// Why the line cannot be relied on. A torn line never described a reply that left.
    pub fn fault(&self) -> Option<String> {
        match self {
            Self::Record(_) | Self::Torn => None,
            Self::Unreadable => Some("the record is damaged".to_owned()),
            Self::Format(format) => Some(format!("the record has format {format}, and this program reads {FORMAT}")),
            Self::NoKey(id) => Some(format!("the record needs key-{id}, which is not among these keys")),
            Self::Changed(_) => Some("the record was changed, or was written with other keys".to_owned()),
        }
    }
}

impl Record<'_> {
    pub fn body<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_str(self.line.body.get()).with_context(|| self.name())
    }

    pub fn sealed<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_slice(&self.chain.unseal(&self.line)?).with_context(|| self.name())
    }

    pub fn name(&self) -> String {
        format!("record {} of chain {}", self.line.seq, self.line.chain)
    }
}

impl std::fmt::Display for Position<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}, line {}", self.source, self.line)
    }
}
