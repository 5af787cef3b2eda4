//! Why a tool is not healthy, for its operator. A message holds no driver text, host or credential.

use serde::{Deserialize, Serialize};

use crate::engine::Cause;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

/// Each variant's name is a condition's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    /// The first check has not ended yet.
    Connecting,
    SecretMissing,
    InvalidSource,
    AuthenticationFailed,
    TlsFailed,
    DatabaseMissing,
    DatabaseUnreachable,
    SchemaUnreadable,
    PolicyMismatch,
    OperationInvalid,
}

impl Problem {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }

    pub(super) fn of(cause: Cause) -> Self {
        let (reason, message) = match cause {
            Cause::Credentials => {
                (Reason::AuthenticationFailed, "the database refused the user or password, or the user's access to it")
            }
            Cause::Tls => {
                (Reason::TlsFailed, "TLS failed: check sslmode, the authority and the name on the certificate")
            }
            Cause::NoDatabase => (Reason::DatabaseMissing, "the database that the URL names does not exist"),
            Cause::TimeZone => (
                Reason::InvalidSource,
                "the database does not know source.timeZone; on MySQL, load its time zone tables or write an offset",
            ),
            Cause::Unreachable | Cause::Disconnected => {
                (Reason::DatabaseUnreachable, "the database does not answer at the URL's host and port")
            }
            Cause::Resources => (Reason::DatabaseUnreachable, "the database has no connections or memory to spare"),
            cause => return Self::new(Reason::SchemaUnreadable, format!("reading the schema failed ({cause:?})")),
        };
        Self::new(reason, message)
    }
}
