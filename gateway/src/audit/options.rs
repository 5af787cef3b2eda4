//! The command line's way to say where the trail goes.

use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use rowveil_crds::quantity::Duration;
use sqlx::postgres::PgConnectOptions;

use super::{Audit, Settings, Sink};
use crate::keys::Keys;

#[derive(Clone, Default, clap::Args)]
pub struct SinkArgs {
    /// Write the audit trail to the table rowveil_audit of this PostgreSQL database, not to the state folder
    #[arg(long, value_name = "URL", env = "ROWVEIL_AUDIT_URL", hide_env_values = true)]
    pub audit_url: Option<String>,
    /// Remove audit records once they are this old, such as 90d [default: keep them]
    #[arg(long, value_name = "AGE", env = "ROWVEIL_AUDIT_RETENTION", value_parser = retention)]
    pub audit_retention: Option<std::time::Duration>,
}

impl SinkArgs {
    /// The keys of a state folder, which is set up on first use, and the trail.
    pub fn open(&self, state: &Path) -> anyhow::Result<(Keys, Audit)> {
        let keys = Keys::load_or_create(&state.join("keys"))?;
        let sink = sink(self.audit_url.as_deref(), state)?;
        let audit = Audit::start(&keys, Settings { sink, retention: self.audit_retention })?;
        Ok((keys, audit))
    }
}

pub(super) fn sink(url: Option<&str>, state: &Path) -> anyhow::Result<Sink> {
    match url {
        Some(url) => database(url).map(|options| Sink::Postgres(Arc::new(move || Ok(options.clone())))),
        None => Ok(Sink::Folder(state.join("audit"))),
    }
}

fn is_database(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

/// The message leaves the URL out, since it may hold a password.
pub(super) fn database(url: &str) -> anyhow::Result<PgConnectOptions> {
    let options = url.parse().ok().filter(|_| is_database(url));
    options
        .ok_or_else(|| anyhow!("the audit URL must look like postgres://user:password@host/database, percent-encoded"))
}

fn retention(text: &str) -> Result<std::time::Duration, String> {
    let Duration(retention) = Duration::try_from(text.to_owned())?;
    // The writer looks at a chain's age once a second, and must close it well before it expires.
    if retention.as_secs() < 4 { Err("the period must be at least 4s".to_owned()) } else { Ok(retention) }
}
