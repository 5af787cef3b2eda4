//! PostgreSQL's SQLSTATEs.

use sqlx::postgres::PgDatabaseError;

use crate::engine::{Cause, Fault};

/// The first entry that starts the SQLSTATE applies.
const CAUSES: &[(&str, Cause)] = &[
    ("08", Cause::Disconnected),
    ("0A", Cause::Unsupported),
    ("21", Cause::Cardinality),
    ("22001", Cause::TooLong),
    ("22003", Cause::OutOfRange),
    ("22007", Cause::DateTime),
    ("22008", Cause::DateTime),
    ("22009", Cause::DateTime),
    ("22012", Cause::DivisionByZero),
    ("22013", Cause::Window),
    ("22015", Cause::DateTime),
    ("22018", Cause::Cast),
    ("22019", Cause::Pattern),
    ("2201B", Cause::Pattern),
    ("22025", Cause::Pattern),
    ("2203", Cause::Json),
    ("22P02", Cause::Cast),
    ("22", Cause::Argument),
    ("23001", Cause::Reference),
    ("23503", Cause::Reference),
    ("23505", Cause::Duplicate),
    ("23P01", Cause::Duplicate),
    ("23", Cause::Constraint),
    ("25006", Cause::ReadOnly),
    ("25P03", Cause::Disconnected),
    ("25P04", Cause::Disconnected),
    ("26000", Cause::Disconnected),
    ("28", Cause::Credentials),
    ("2F", Cause::Raised),
    ("38", Cause::Raised),
    ("39", Cause::Raised),
    ("3D", Cause::NoDatabase),
    ("3F", Cause::SchemaChanged),
    ("40003", Cause::Disconnected),
    ("40", Cause::Contention),
    ("42501", Cause::Privilege),
    ("42703", Cause::SchemaChanged),
    ("42725", Cause::NoFunction),
    ("42803", Cause::Grouping),
    ("42804", Cause::Types),
    ("42846", Cause::Cast),
    ("42883", Cause::NoFunction),
    ("42P01", Cause::SchemaChanged),
    ("42P05", Cause::Disconnected),
    ("42P08", Cause::Types),
    ("42P10", Cause::Ordering),
    ("42P18", Cause::Types),
    ("42P20", Cause::Window),
    ("42P21", Cause::Collation),
    ("42P22", Cause::Collation),
    ("42", Cause::Invalid),
    ("44", Cause::Constraint),
    ("53400", Cause::TooComplex),
    ("53", Cause::Resources),
    ("54", Cause::TooComplex),
    ("55006", Cause::Contention),
    ("55P03", Cause::Contention),
    ("57014", Cause::Timeout),
    ("57", Cause::Disconnected),
    ("58", Cause::Unknown),
    ("72", Cause::Contention),
    ("P0", Cause::Raised),
];

pub(super) fn fault(error: &sqlx::Error) -> Fault {
    Fault::of(error, |error| {
        let Some(error) = error.try_downcast_ref::<PgDatabaseError>() else { return Cause::Unknown.into() };
        let code = error.code();
        let cause = match CAUSES.iter().find(|(start, _)| code.starts_with(start)) {
            // A prepared statement whose table has changed: a new connection prepares it afresh.
            _ if error.routine() == Some("RevalidateCachedQuery") => Cause::Disconnected,
            Some((_, Cause::Ordering)) if error.routine() == Some("infer_arbiter_indexes") => Cause::ConflictTarget,
            Some((_, cause)) => *cause,
            // RAISE can choose any code.
            None if error.routine() == Some("exec_stmt_raise") => Cause::Raised,
            None => Cause::Unknown,
        };
        let parts = [Some(error.message()), error.detail(), error.hint(), error.r#where()];
        Fault::new(cause, format!("SQLSTATE {code}: {}", parts.into_iter().flatten().collect::<Vec<_>>().join("\n")))
    })
}

pub(super) fn connecting(error: &sqlx::Error) -> Fault {
    let mut fault = fault(error);
    // PgBouncer reports every refusal as a protocol violation.
    if let Some(error) = error.as_database_error().filter(|error| error.code().as_deref() == Some("08P01")) {
        if error.message().contains("authentication failed") {
            fault.cause = Cause::Credentials;
        } else if error.message().contains("no such database") {
            fault.cause = Cause::NoDatabase;
        }
    }
    if fault.cause == Cause::Privilege {
        fault.cause = Cause::Credentials;
    }
    fault
}

/// The time zone is the one setting whose value is not ours.
pub(super) fn setting_time_zone(mut fault: Fault) -> Fault {
    if matches!(fault.cause, Cause::Argument | Cause::DateTime) {
        fault.cause = Cause::TimeZone;
    }
    fault
}

/// A statement that we prepared is missing, or one that we did not is there.
pub(super) fn shows_pooler(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == "26000" || code == "42P05")
}
