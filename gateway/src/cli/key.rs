//! `rowveil key`.

use std::{io::Write, process::ExitCode};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::json;

use crate::identity::key_digest;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Make an API key, and the digest by which a policy names it
    New(New),
    /// Add a key for tokens and audit records. The earlier ones stay, to read what they made
    Rotate(crate::keys::RotateArgs),
}

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rowveil key new laptop\n  rowveil key new --json | jq -r .key")]
pub(super) struct New {
    /// What to call the key in the policy
    #[arg(default_value = "my-key")]
    name: String,
    /// Print {"name", "key", "sha256"}
    #[arg(long)]
    json: bool,
}

pub(super) fn new(New { name, json }: New) -> anyhow::Result<ExitCode> {
    let key = generate();
    let (name, sha256) = (json!(name), key_digest(&key));
    let mut out = std::io::stdout();
    if json {
        writeln!(out, "{}", json!({"name": name, "key": key, "sha256": sha256}))?;
    } else {
        writeln!(
            out,
            "The key, which is stored nowhere. Clients send it as Authorization: Bearer <key>.\n\n  {key}\n"
        )?;
        writeln!(out, "Add this to a role's subjects:\n\n  - apiKey: {{name: {name}, sha256: \"{sha256}\"}}")?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The prefix lets secret scanners find a leaked key.
pub(crate) fn generate() -> String {
    format!("rvk_{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}
