//! What a caller learns of a failure. A message holds only our own words, the caller's text and the role's catalog.

use std::time::Duration;

use rowveil_sql::{Refusal, RefusalClass};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::audit::Unrecorded;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    InvalidInput,
    NotPermitted,
    Conflict,
    QueryExceededPolicy,
    TemporarilyUnavailable,
    Cancelled,
    Internal,
}

impl Class {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid_input",
            Self::NotPermitted => "not_permitted",
            Self::Conflict => "conflict",
            Self::QueryExceededPolicy => "query_exceeded_policy",
            Self::TemporarilyUnavailable => "temporarily_unavailable",
            Self::Cancelled => "cancelled",
            Self::Internal => "internal",
        }
    }
}

/// How far the work got in the database, from least to most that may have changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Completion {
    NotStarted,
    RolledBack,
    Committed,
    Unknown,
}

impl Completion {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotStarted => "not_started",
            Self::RolledBack => "rolled_back",
            Self::Committed => "committed",
            Self::Unknown => "unknown",
        }
    }
}

/// A failure as the caller may know it. It becomes a [`Receipt`] once the call's ids are added.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub class: Class,
    pub message: String,
    pub completion: Completion,
    /// Whether the same call, unchanged, may succeed later and is safe to send.
    pub retryable: bool,
    pub retry_after: Option<Duration>,
}

impl Failure {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        let retryable = class == Class::TemporarilyUnavailable;
        Self { class, message: message.into(), completion: Completion::NotStarted, retryable, retry_after: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Class::InvalidInput, message)
    }

    pub fn not_permitted(message: impl Into<String>) -> Self {
        Self::new(Class::NotPermitted, message)
    }

    pub fn completion(self, completion: Completion) -> Self {
        let settled = matches!(completion, Completion::NotStarted | Completion::RolledBack);
        Self { completion, retryable: self.retryable && settled, ..self }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retryable: true, retry_after: Some(wait), ..self }
    }
}

impl From<Refusal> for Failure {
    fn from(Refusal { class, message }: Refusal) -> Self {
        let class = match class {
            RefusalClass::InvalidInput => Class::InvalidInput,
            RefusalClass::NotPermitted => Class::NotPermitted,
            RefusalClass::TooLarge => Class::QueryExceededPolicy,
        };
        Self::new(class, message)
    }
}

impl From<Unrecorded> for Failure {
    fn from(_: Unrecorded) -> Self {
        Self::new(Class::TemporarilyUnavailable, "The call could not be recorded in the audit trail.")
    }
}

/// The caller's own text, cut to a length that suits a message.
pub fn excerpt(text: &str) -> String {
    const LIMIT: usize = 80;
    text.chars().take(LIMIT).chain(text.chars().nth(LIMIT).map(|_| '…')).collect()
}

/// The `error` of a reply.
#[derive(Debug, Serialize)]
pub struct Receipt<'a> {
    pub class: Class,
    pub message: &'a str,
    pub retryable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u128>,
    pub completion: Completion,
    pub operation_id: &'a str,
    pub trace_id: &'a str,
    pub policy_version: &'a str,
    pub scope: Scope<'a>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Scope<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<&'a str>,
}
