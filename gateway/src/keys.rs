//! The key ring: a folder of files `key-1`, `key-2`, ..., each the base64 text of 32 random bytes.
//!
//! The highest number signs and encrypts; the others stay, so that old tokens and records can be read. No key is used
//! directly: each purpose derives its own with HKDF.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{fmt, fs};

use anyhow::{Context, anyhow, bail};
use aws_lc_rs::{hkdf, hmac};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

pub type KeyId = u32;

/// One entry of the ring.
pub struct Key {
    id: KeyId,
    root: hkdf::Prk,
    references: hmac::Key,
    pub(crate) tokens: [u8; 32],
}

impl Key {
    fn new(id: KeyId, secret: &[u8; 32]) -> anyhow::Result<Self> {
        let root = hkdf::Salt::new(hkdf::HKDF_SHA256, b"rowveil.dev/keys/1").extract(secret);
        let references = hmac::Key::new(hmac::HMAC_SHA256, &expand(&root, "references", "")?);
        Ok(Self { id, references, tokens: expand(&root, "tokens", "")?, root })
    }

    fn read(id: KeyId, path: &Path) -> anyhow::Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read the key {}", path.display()))?;
        let secret = STANDARD.decode(text.trim()).ok().and_then(|bytes| <[u8; 32]>::try_from(bytes).ok());
        let secret = secret.with_context(|| {
            format!("{} must hold the base64 text of 32 bytes, as `openssl rand -base64 32` prints it", path.display())
        })?;
        Self::new(id, &secret)
    }

    pub fn id(&self) -> KeyId {
        self.id
    }

    /// A secret that is independent of the one for any other `purpose` or `context`.
    pub fn derive(&self, purpose: &str, context: &str) -> anyhow::Result<[u8; 32]> {
        expand(&self.root, purpose, context)
    }

    /// A keyed digest of `value`, which cannot be guessed from a list of candidates without the key.
    pub fn digest(&self, kind: &str, value: &[u8]) -> [u8; 32] {
        let mut context = hmac::Context::with_key(&self.references);
        context.update(kind.as_bytes());
        context.update(&[0]);
        context.update(value);
        context.sign().as_ref().try_into().unwrap_or_default()
    }

    /// An opaque name for `value`, such as `sub_5c1f…`: equal for equal values under one key.
    pub fn reference(&self, kind: &str, value: &[u8]) -> String {
        crate::envelope::id::prefixed(kind, self.digest(kind, value).split_at(12).0)
    }
}

fn expand(root: &hkdf::Prk, purpose: &str, context: &str) -> anyhow::Result<[u8; 32]> {
    let mut secret = [0; 32];
    root.expand(&[purpose.as_bytes(), &[0], context.as_bytes()], hkdf::HKDF_SHA256)
        .and_then(|material| material.fill(&mut secret))
        .map_err(|_| anyhow!("cannot derive the key for {purpose}"))?;
    Ok(secret)
}

/// Every key of a namespace or a state folder. Clones share the keys.
#[derive(Clone)]
pub struct Keys(Arc<Ring>);

struct Ring {
    folder: PathBuf,
    current: Arc<Key>,
    all: BTreeMap<KeyId, Arc<Key>>,
}

impl Keys {
    /// Reads a folder of keys, such as a mounted Secret.
    pub fn load(folder: &Path) -> anyhow::Result<Self> {
        let mut all = BTreeMap::new();
        for id in ids(folder)? {
            all.insert(id, Arc::new(Key::read(id, &file(folder, id))?));
        }
        let Some(current) = all.values().next_back().cloned() else {
            bail!("{} holds no key: expected files named key-1, key-2, ...", folder.display());
        };
        Ok(Self(Arc::new(Ring { folder: folder.to_owned(), current, all })))
    }

    /// Reads a folder of keys, after making the first one if there is none.
    pub fn load_or_create(folder: &Path) -> anyhow::Result<Self> {
        create_private_folder(folder)?;
        if ids(folder)?.is_empty() {
            create(folder, 1)?;
        }
        Self::load(folder)
    }

    /// Adds a key after the current one, and returns its id.
    pub fn rotate(folder: &Path) -> anyhow::Result<KeyId> {
        let id = Self::load(folder)?.current().id.checked_add(1).context("no key number is left")?;
        create(folder, id)?;
        Ok(id)
    }

    pub fn current(&self) -> &Key {
        &self.0.current
    }

    pub fn get(&self, id: KeyId) -> Option<Arc<Key>> {
        // During a rotation, a replica that has restarted hands out tokens under a key that is newer than this ring.
        let newer = || Key::read(id, &file(&self.0.folder, id)).ok().map(Arc::new);
        if id > self.current().id { newer() } else { self.0.all.get(&id).cloned() }
    }

    /// [`Key::reference`] under the current key.
    pub fn reference(&self, kind: &str, value: &[u8]) -> String {
        self.current().reference(kind, value)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.all.keys()).finish()
    }
}

#[derive(clap::Args)]
pub struct RotateArgs {
    /// The folder that holds keys/
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl RotateArgs {
    pub async fn run(self, default_state: PathBuf) -> anyhow::Result<ExitCode> {
        let folder = self.state.unwrap_or(default_state).join("keys");
        let added = file(&folder, Keys::rotate(&folder)?);
        let next = "A gateway uses it from its next start. Keep the older keys, which read older tokens and records.";
        writeln!(std::io::stdout(), "Added {}.\n{next}", added.display())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn file(folder: &Path, id: KeyId) -> PathBuf {
    folder.join(format!("key-{id}"))
}

fn ids(folder: &Path) -> anyhow::Result<Vec<KeyId>> {
    let entries = fs::read_dir(folder).with_context(|| format!("cannot read the keys in {}", folder.display()))?;
    let mut ids = Vec::new();
    for entry in entries {
        let name = entry?.file_name();
        ids.extend(name.to_str().and_then(|name| name.strip_prefix("key-")?.parse::<KeyId>().ok()));
    }
    Ok(ids)
}

/// The file appears whole and replaces nothing, so processes that start together agree on the key.
fn create(folder: &Path, id: KeyId) -> anyhow::Result<()> {
    let failed = || format!("cannot write a key to {}", folder.display());
    let mut draft = tempfile::NamedTempFile::new_in(folder).with_context(failed)?;
    writeln!(draft, "{}", STANDARD.encode(rand::random::<[u8; 32]>())).with_context(failed)?;
    draft.as_file().sync_all().with_context(failed)?;
    match draft.persist_noclobber(file(folder, id)) {
        Err(refused) if refused.error.kind() != ErrorKind::AlreadyExists => Err(refused.error).with_context(failed),
        _ => Ok(()),
    }
}

pub(crate) fn create_private_folder(folder: &Path) -> anyhow::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).with_context(|| format!("cannot create {}", folder.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_that_start_together_agree_on_the_first_key() {
        let folder = tempfile::tempdir().unwrap();
        let reference = || Keys::load_or_create(folder.path()).unwrap().reference("sub", b"ada");
        let references: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..8).map(|_| scope.spawn(reference)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert!(references.iter().all(|other| *other == references[0]));
    }

    #[test]
    fn the_highest_number_is_current_and_line_endings_do_not_matter() {
        let folder = tempfile::tempdir().unwrap();
        for (name, ending) in [("key-2", "\r\n"), ("key-10", "")] {
            fs::write(folder.path().join(name), STANDARD.encode([7; 32]) + ending).unwrap();
        }
        let keys = Keys::load(folder.path()).unwrap();
        assert_eq!(keys.current().id(), 10);
        assert_eq!(keys.get(2).unwrap().reference("sub", b"ada"), keys.reference("sub", b"ada"));
    }

    #[test]
    fn a_damaged_key_is_named_and_never_replaced() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("key-1"), "c2hvcnQ=").unwrap();
        let error = Keys::load_or_create(folder.path()).unwrap_err().to_string();
        assert!(error.contains("key-1 must hold the base64 text of 32 bytes"), "{error}");
        assert_eq!(fs::read_to_string(folder.path().join("key-1")).unwrap(), "c2hvcnQ=");
    }
}
