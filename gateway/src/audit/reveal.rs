//! `rowveil reveal`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::record::{Entry, Kind, Revealed, Revealer};
use super::{Audit, Settings, options};
use crate::author::text::printable;
use crate::envelope::id;
use crate::keys::Keys;
use crate::token;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rowveil reveal tok_email_a1Xq… --reason 'ticket 4711'\n  \
    rowveil reveal tok_email_a1Xq… --keys ./rowveil-keys --audit-url postgres://reviewer@db/audit")]
pub struct RevealArgs {
    /// The tokens. Each value is printed on a line of its own
    #[arg(required = true, value_name = "TOKEN")]
    tokens: Vec<String>,
    /// Why you need the values, for the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// The folder that holds keys/ and audit/
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// A folder of keys to use in place of the state folder's, such as a copy of the Secret rowveil-keys
    #[arg(long, value_name = "DIR")]
    keys: Option<PathBuf>,
    /// Record this in the table rowveil_audit of this PostgreSQL database, not in the state folder
    #[arg(long, value_name = "URL", env = "ROWVEIL_AUDIT_URL", hide_env_values = true)]
    audit_url: Option<String>,
}

impl RevealArgs {
    pub async fn run(self, default_state: PathBuf) -> anyhow::Result<ExitCode> {
        let state = self.state.unwrap_or(default_state);
        let keys = Keys::load(&self.keys.unwrap_or_else(|| state.join("keys")))?;
        // A token is often copied with the quotes or the comma around it.
        let trim = |token: &String| token.trim_matches(|symbol: char| !symbol.is_alphanumeric()).to_owned();
        let tokens: Vec<_> = self.tokens.iter().map(trim).collect();
        let values: Vec<_> = tokens.iter().map(|token| token::reveal(&keys, token)).collect();

        let all_true = values.iter().all(Result::is_ok);
        let mut classes: Vec<_> = tokens.iter().filter_map(|token| token::class_of(token)).map(str::to_owned).collect();
        classes.sort();
        classes.dedup();
        let clear = Revealed { operation_id: id::operation_id(), tokens: tokens.len(), classes, shown: all_true };
        let user = std::env::var("USER").or_else(|_| std::env::var("USERNAME")).unwrap_or_default();
        let sealed = Revealer { subject: format!("local:{user}"), reason: self.reason, tokens };

        let sink = options::sink(self.audit_url.as_deref(), &state)?;
        let audit = Audit::start(&keys, Settings { sink, retention: None })?;
        audit.record(Entry::new(Kind::Reveal, &clear).sealing(&sealed)).await.context("nothing was revealed")?;
        audit.close().await;

        // All or nothing, so that line n is always the value of token n.
        let named =
            values.into_iter().zip(&sealed.tokens).map(|(value, token)| value.with_context(|| printable(token)));
        let mut out = std::io::stdout().lock();
        for value in named.collect::<anyhow::Result<Vec<_>>>()? {
            let exact = !out.is_terminal() && sealed.tokens.len() == 1;
            writeln!(out, "{}", if exact { value } else { printable(&value) })?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
