//! What the audit trail holds. Each record has a clear part, and may have a sealed part that only a key holder reads.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::envelope::{ByQuery, Text};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Open,
    Contract,
    Intent,
    Call,
    Anomaly,
    Reveal,
    Close,
}

/// The sealed part of a call's or an intent's record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sealed<'a> {
    pub subject: Text<'a>,
    pub attributes: Cow<'a, BTreeMap<String, Vec<String>>>,
    /// The caller's SQL, or the operation's. Never the governed statement, which holds the values behind tokens.
    pub sql: ByQuery<'a, Text<'a>>,
    /// The arguments that `sql` does not already show.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Cow<'a, Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic<'a>>,
}

/// Why an attempt failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Diagnostic<'a> {
    /// Empty for a failure of the whole call.
    pub query: Text<'a>,
    /// Counts from 1. A refusal made no attempt, and has 0.
    pub attempt: u32,
    /// The driver's text, or the refusal's.
    pub message: Text<'a>,
}

/// A write that is about to be committed. The call's own record follows with the outcome.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Intent<'a> {
    pub operation_id: Text<'a>,
    pub trace_id: Text<'a>,
    pub subject_ref: Text<'a>,
    pub role: Text<'a>,
    pub connection: Text<'a>,
    pub tool: Text<'a>,
    pub contract_digest: Text<'a>,
    pub attempt: u32,
    pub rows_affected: u64,
}

/// A pattern of calls that a reviewer should look at.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Anomaly<'a> {
    /// Such as `repeated_conflicts`.
    pub anomaly: Text<'a>,
    /// The call that raised it.
    pub operation_id: Text<'a>,
    pub subject_ref: Text<'a>,
    pub connection: Text<'a>,
}

/// The first record of a chain.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Opening {
    pub program: String,
    /// The chain that the same process closed just before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retention_seconds: Option<u64>,
}

/// The clear part of a Contract's record. The Contract names tenants and hosts, so it is sealed.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Loaded {
    pub digest: String,
}

/// The clear part of the record of `rowveil reveal`.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Revealed {
    pub operation_id: String,
    pub tokens: usize,
    pub classes: Vec<String>,
    /// False when a token was not authentic, and so nothing was printed.
    pub shown: bool,
}

/// Its sealed part.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Revealer {
    pub subject: String,
    pub reason: Option<String>,
    pub tokens: Vec<String>,
}

/// A record that has no place in a chain yet. Both parts are JSON.
#[derive(Clone)]
pub(super) struct Entry {
    pub kind: Kind,
    pub clear: Vec<u8>,
    pub sealed: Option<Vec<u8>>,
}

impl Entry {
    pub fn new(kind: Kind, clear: &impl Serialize) -> Self {
        Self { kind, clear: json(clear), sealed: None }
    }

    pub fn sealing(self, sealed: &impl Serialize) -> Self {
        Self { sealed: Some(json(sealed)), ..self }
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    // Only a map with keys that are not text can fail, and no record has one.
    serde_json::to_writer(&mut bytes, value).map_or_else(|_| b"null".to_vec(), |()| bytes)
}
