//! Why the database did not answer. Each engine maps its codes to a [`Cause`], and only the cause reaches a caller.

use std::fmt;

use crate::receipt::{Class, Completion, Failure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    // Reaching the database.
    Unreachable,
    Credentials,
    Tls,
    NoDatabase,
    TimeZone,
    Disconnected,
    Overloaded,
    Lagging,
    // The state of the database.
    Contention,
    Resources,
    SchemaChanged,
    Privilege,
    ReadOnly,
    NotWritable,
    Interrupted,
    // Limits.
    Timeout,
    Cancelled,
    TooCostly,
    TooComplex,
    TooLarge,
    // Writes.
    Duplicate,
    ConflictTarget,
    Reference,
    Constraint,
    Raised,
    // The query.
    Cast,
    DateTime,
    DivisionByZero,
    OutOfRange,
    TooLong,
    Pattern,
    Json,
    Argument,
    Cardinality,
    Grouping,
    Window,
    Ordering,
    Types,
    NoFunction,
    Collation,
    Invalid,
    Unsupported,
    Unknown,
}

impl Cause {
    /// Whether another attempt at once may succeed.
    pub fn passes(self) -> bool {
        matches!(self, Self::Unreachable | Self::Disconnected | Self::Contention | Self::Resources | Self::NotWritable)
    }

    /// Whether the source's credentials or schema should be read again.
    pub fn outdates_source(self) -> bool {
        matches!(self, Self::Unreachable | Self::Credentials | Self::Tls | Self::NoDatabase | Self::SchemaChanged)
    }

    fn public(self) -> (Class, &'static str) {
        use Class::{Conflict, Internal, InvalidInput, NotPermitted, QueryExceededPolicy, TemporarilyUnavailable};
        match self {
            Self::Unreachable | Self::Credentials | Self::Tls | Self::NoDatabase | Self::TimeZone => {
                (TemporarilyUnavailable, "The database is not available. Try again later.")
            }
            Self::Disconnected => (TemporarilyUnavailable, "The connection to the database was lost."),
            Self::Overloaded => (TemporarilyUnavailable, "Too many queries are running. Try again shortly."),
            Self::Lagging => (TemporarilyUnavailable, "No replica is recent enough to answer. Try again later."),
            Self::Contention => (TemporarilyUnavailable, "Other work in the database got in the way. Try again."),
            Self::Resources => (TemporarilyUnavailable, "The database is short of resources. Try again later."),
            Self::SchemaChanged => (TemporarilyUnavailable, "The database's schema has just changed. Try again."),
            Self::Privilege => (NotPermitted, "The gateway's database user lacks a right that this statement needs."),
            Self::ReadOnly => (NotPermitted, "The statement would change data, and this connection only reads."),
            Self::NotWritable => (TemporarilyUnavailable, "The database accepts no writes at the moment."),
            Self::Interrupted => (TemporarilyUnavailable, "The statement was stopped from inside the database."),
            Self::Timeout => (QueryExceededPolicy, "The time limit was reached. Filter or aggregate to read less."),
            Self::Cancelled => (Class::Cancelled, "The call was cancelled."),
            Self::TooCostly => {
                (QueryExceededPolicy, "The planner's estimate is above the cost limit. Filter to read less.")
            }
            Self::TooComplex => (QueryExceededPolicy, "The query is past one of the engine's limits. Simplify it."),
            Self::TooLarge => (
                QueryExceededPolicy,
                "A row is larger than the byte limit. Select fewer columns, or part of a long value with substr().",
            ),
            Self::Duplicate => (Conflict, "A value that must be unique is already taken."),
            Self::ConflictTarget => (InvalidInput, "No unique index matches the columns of ON CONFLICT."),
            Self::Reference => {
                (Conflict, "The write refers to a row that is not available, or removes one that is still in use.")
            }
            Self::Constraint => (InvalidInput, "A value is missing, or breaks one of the table's rules."),
            Self::Raised => (InvalidInput, "A trigger or function in the database rejected the statement."),
            Self::Cast => (InvalidInput, "A value could not be cast to the type that it needs."),
            Self::DateTime => (InvalidInput, "A value could not be cast to a date, time, interval or time zone."),
            Self::DivisionByZero => (InvalidInput, "Division by zero. Guard the divisor with NULLIF(divisor, 0)."),
            Self::OutOfRange => (InvalidInput, "A number is out of range for its type."),
            Self::TooLong => (InvalidInput, "A text value is too long for its type."),
            Self::Pattern => (InvalidInput, "A regular expression or an escape sequence is not valid."),
            Self::Json => (InvalidInput, "A JSON value or path is not valid."),
            Self::Argument => (InvalidInput, "A function got an argument that it does not accept."),
            Self::Cardinality => {
                (InvalidInput, "A subquery gave more rows or columns than its place allows. Use IN, or LIMIT 1.")
            }
            Self::Grouping => (
                InvalidInput,
                "Each selected column must be in GROUP BY or inside an aggregate, \
                 and an aggregate cannot stand in WHERE or in another aggregate.",
            ),
            Self::Window => (InvalidInput, "A window function or its frame is not valid there. Use a subquery."),
            Self::Ordering => (InvalidInput, "With DISTINCT, each ORDER BY expression must be in the select list."),
            Self::Types => (InvalidInput, "The types of two expressions do not match. Add a CAST."),
            Self::NoFunction => {
                (InvalidInput, "No form of a function or operator takes these arguments. Check them, or add a CAST.")
            }
            Self::Collation => (InvalidInput, "Two text values have collations that cannot be compared."),
            Self::Invalid => (InvalidInput, "The database rejected the statement as not valid."),
            Self::Unsupported => (InvalidInput, "This database does not support something in the statement."),
            Self::Unknown => (Internal, "The database failed. An operator can find the details by the operation id."),
        }
    }

    pub fn failure(self) -> Failure {
        let (class, message) = self.public();
        Failure::new(class, message)
    }
}

/// A failure with the driver's own words. It has no `Display`, and its `Debug` leaves them out.
#[derive(Clone)]
pub struct Fault {
    pub cause: Cause,
    /// Whether the database had been sent any of the work.
    pub started: bool,
    diagnostic: String,
}

impl Fault {
    pub(super) fn new(cause: Cause, diagnostic: String) -> Self {
        Self { cause, started: false, diagnostic }
    }

    /// A failure that the database did not report itself. `classify` takes those that it did.
    pub(super) fn of(error: &sqlx::Error, classify: impl FnOnce(&dyn sqlx::error::DatabaseError) -> Self) -> Self {
        let cause = match error {
            sqlx::Error::Database(error) => return classify(error.as_ref()),
            sqlx::Error::Tls(_) => Cause::Tls,
            // How rustls reports a failed handshake.
            sqlx::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => Cause::Tls,
            sqlx::Error::Io(_) | sqlx::Error::Protocol(_) => Cause::Disconnected,
            _ => Cause::Unknown,
        };
        Self::new(cause, error.to_string())
    }

    pub(crate) fn started(self) -> Self {
        Self { started: true, ..self }
    }

    /// The driver's words, for the sealed part of an audit record and nothing else.
    pub fn diagnostic_to_seal(&self) -> &str {
        &self.diagnostic
    }

    /// What a caller may know.
    pub fn failure(&self) -> Failure {
        self.cause.failure().completion(if self.started { Completion::RolledBack } else { Completion::NotStarted })
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self::new(cause, String::new())
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}
