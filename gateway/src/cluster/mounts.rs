//! The Secrets that the pod as a whole needs. A tool's own Secrets are its source's concern.

use std::path::{Component, Path};
use std::sync::Arc;
use std::time::Duration;

use rowveil_crds::quantity;
use rowveil_crds::settings::SECRETS_FOLDER;
use rowveil_crds::status::Problem;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use url::Url;

use crate::audit::Sink;
use crate::keys::{KeyId, Keys};

#[derive(Clone, Debug, clap::Args)]
pub(super) struct Mounts {
    /// The Secret that holds the keys
    #[arg(long, hide = true, default_value = "rowveil-keys")]
    keys_secret: String,
    /// The Secret behind --tls-cert and --tls-key, to wait for
    #[arg(long, hide = true)]
    tls_secret: Option<String>,
    /// The Secret whose entry holds the audit database's URL
    #[arg(long, hide = true, value_name = "SECRET/KEY")]
    audit_secret: Option<String>,
    /// How long that database keeps records
    #[arg(long, hide = true, value_parser = |text: &str| quantity::Duration::try_from(text.to_owned()))]
    audit_secret_retention: Option<quantity::Duration>,
}

impl Mounts {
    pub fn read(&self) -> Result<(Keys, Sink), Problem> {
        let keys = Keys::load(&Path::new(SECRETS_FOLDER).join(&self.keys_secret)).map_err(|_| {
            let message = format!(
                "the Secret {:?} is missing, or its entries key-1, key-2, ... do not each hold the base64 text of 32 \
                 bytes; restore it from your backup",
                self.keys_secret
            );
            Problem::new("KeysMissing", message)
        })?;
        if let Some(secret) = &self.tls_secret {
            entry(secret, "tls.crt")?;
            entry(secret, "tls.key")?;
        }
        let sink = match self.audit_secret.as_ref().and_then(|entry| entry.split_once('/')) {
            Some((secret, key)) => {
                audit_database(secret, key)?;
                let (secret, key) = (secret.to_owned(), key.to_owned());
                // Read at each connect, so that a rotated password needs no restart.
                Sink::Postgres(Arc::new(move || {
                    audit_database(&secret, &key).map_err(|problem| anyhow::anyhow!(problem.message))
                }))
            }
            None => Sink::Stdout,
        };
        Ok((keys, sink))
    }

    /// Whether the Secret now contradicts `loaded`, as after a restore. A newer key or a lost Secret does not.
    pub fn replaced(&self, loaded: &Keys) -> bool {
        let folder = Path::new(SECRETS_FOLDER).join(&self.keys_secret);
        let (Ok(mounted), Ok(entries)) = (Keys::load(&folder), std::fs::read_dir(&folder)) else { return false };
        let ids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.strip_prefix("key-")?.parse().ok());
        let digest = |keys: &Keys, id: KeyId| keys.get(id).map(|key| key.digest("key", &[]));
        let current = loaded.current().id();
        ids.filter(|id: &KeyId| *id < current).chain([current]).any(|id| digest(&mounted, id) != digest(loaded, id))
    }

    pub fn audit_retention(&self) -> Option<Duration> {
        self.audit_secret_retention.map(|retention| retention.0)
    }
}

fn entry(secret: &str, key: &str) -> Result<String, Problem> {
    std::fs::read_to_string(Path::new(SECRETS_FOLDER).join(secret).join(key)).map_err(|_| {
        Problem::new("SecretMissing", format!("the Secret {secret:?} is missing, or has no entry {key:?}"))
    })
}

fn audit_database(secret: &str, key: &str) -> Result<PgConnectOptions, Problem> {
    let invalid = |fault| Problem::new("AuditFailed", format!("the entry {key:?} of the Secret {secret:?} {fault}"));
    let url = Url::parse(entry(secret, key)?.trim()).ok().filter(|url| url.scheme().starts_with("postgres"));
    let url = url.ok_or_else(|| invalid("is not a postgres:// URL"))?;
    // Its author must not borrow a certificate from another mounted Secret.
    let own = Path::new(SECRETS_FOLDER).join(secret);
    let is_own = |path: &Path| path.starts_with(&own) && !path.components().any(|part| part == Component::ParentDir);
    if url.query_pairs().any(|(_, value)| value.contains('/') && !is_own(Path::new(&*value))) {
        return Err(invalid("names a file outside that Secret"));
    }
    PgConnectOptions::from_url(&url).map_err(|_| invalid("is not a valid postgres:// URL"))
}
