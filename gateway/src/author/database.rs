//! How the author's tools reach a database: by a tool's own source, or by a URL from the command line.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rowveil_crds::contract::Policy;
use rowveil_crds::tool::{DatabaseToolSpec, SourceUrl};
use rowveil_sql::{Attributes, Bindings, Governed, Refusal, Statement, Tokens};
use serde_json::json;

use super::text::variables;
use crate::source::{Live, Problem, Reason, Secrets};

const PASSWORD: &str = "PASSWORD";
/// SQLite refuses to read even the start of a longer value.
const LONGEST_VALUE: u64 = 1 << 28;

/// A URL from the command line, parted from its password.
pub struct Address {
    /// Fit for a manifest.
    pub template: String,
    secrets: Secrets,
}

impl Address {
    pub fn new(url: &str) -> Self {
        let (mut template, password) = crate::cli::password::extract(url.trim(), PASSWORD);
        // Flux would substitute `${NAME}` itself.
        for name in variables(&template.clone()) {
            template = template.replace(&format!("${{{name}}}"), &format!("$({name})"));
        }
        Self {
            template,
            secrets: Secrets::Environment(password.map(|it| (PASSWORD.to_owned(), it)).into_iter().collect()),
        }
    }

    /// With `spec`, everything but the way to the database is the tool's.
    pub async fn open(&self, spec: Option<&DatabaseToolSpec>, policy: Option<&Policy>) -> Result<Arc<Live>, Problem> {
        let mut spec = match spec {
            Some(spec) => spec.clone(),
            None => serde_json::from_value(json!({"source": {"url": ""}, "policyRef": {"name": ""}}))
                .map_err(|error| Problem::new(Reason::InvalidSource, error.to_string()))?,
        };
        spec.source.url = SourceUrl(self.template.clone());
        spec.source.tls = None;
        open(spec, policy, &self.secrets).await
    }
}

#[derive(clap::Args)]
pub struct Target {
    /// Look only at this connection
    #[arg(short, long, value_name = "NAME")]
    pub connection: Option<String>,
    /// A database to use in place of the tool's source, such as a staging copy
    #[arg(long)]
    pub url: Option<String>,
}

impl Target {
    pub async fn open(&self, spec: &DatabaseToolSpec, policy: &Policy) -> Result<Arc<Live>, Problem> {
        match &self.url {
            Some(url) => Address::new(url).open(Some(spec), Some(policy)).await,
            None => open(spec.clone(), Some(policy), &Secrets::environment()).await,
        }
    }

    /// Whether `problem` only means that this machine was not given the database's credentials.
    pub fn is_unconfigured(&self, problem: &Problem) -> bool {
        self.url.is_none() && problem.reason == Reason::SecretMissing
    }

    /// Keeps the items of `--connection`. One URL cannot stand for several databases.
    pub fn select<T>(&self, mut items: Vec<T>, connection: impl Fn(&T) -> &str) -> anyhow::Result<Vec<T>> {
        let names = items.iter().map(&connection).collect::<Vec<_>>().join(", ");
        if let Some(wanted) = &self.connection {
            items.retain(|item| connection(item) == wanted);
            anyhow::ensure!(!items.is_empty(), "there is no connection {wanted:?}; the connections are: {names}");
        }
        anyhow::ensure!(self.url.is_none() || items.len() <= 1, "--url needs --connection, with one of: {names}");
        Ok(items)
    }
}

async fn open(mut spec: DatabaseToolSpec, policy: Option<&Policy>, secrets: &Secrets) -> Result<Arc<Live>, Problem> {
    spec.source.replicas = None;
    spec.limits.bytes.0 = LONGEST_VALUE;
    // With no operation that writes, a SQLite file is opened read-only.
    spec.operations.clear();
    Live::open(&spec, policy, secrets).await
}

/// The rows of all `queries`, with NULL as empty text.
pub async fn rows(live: &Live, queries: &[&str], timeout: Duration) -> Result<Vec<Vec<String>>, String> {
    if queries.is_empty() {
        return Ok(Vec::new());
    }
    let tables = live.inspect(queries, timeout).await.map_err(|fault| fault.failure().message)?;
    let rows = tables.into_iter().flat_map(|table| table.rows);
    Ok(rows.map(|row| row.into_iter().map(Option::unwrap_or_default).collect()).collect())
}

/// Binds with no keys, so that no token is turned back outside the audit trail: each stays as it was written.
pub fn bind(
    governed: &Governed,
    attributes: &Attributes,
    limit: u64,
    max_row_bytes: u64,
) -> Result<Statement, Refusal> {
    struct Keyless;
    impl Tokens for Keyless {
        fn decode(&self, class: &str, token: &str) -> Option<String> {
            (crate::token::class_of(token) == Some(class)).then(|| token.to_owned())
        }

        fn salt(&self) -> &str {
            "salt"
        }
    }
    let arguments = BTreeMap::new();
    governed.bind(&Bindings { attributes, tokens: &Keyless, arguments: &arguments, limit, offset: 0, max_row_bytes })
}
