//! The error numbers of MySQL and MariaDB. From 4000 up the two differ, so those are told apart by SQLSTATE.

use sqlx::mysql::MySqlDatabaseError;

use crate::engine::{Cause, Fault};

fn cause(number: u16, state: &str) -> Cause {
    match number {
        1044 | 1045 | 1129 | 1130 | 1251 | 1698 | 1820 | 1862 | 3118 | 3159 => Cause::Credentials,
        1049 => Cause::NoDatabase,
        1298 => Cause::TimeZone,
        1047 | 1053 | 1077 | 1152 | 1158..=1161 | 1184 | 1927 | 3169 => Cause::Disconnected,
        1020 | 1205 | 1213 | 1412 | 1615 | 3572 => Cause::Contention,
        1021 | 1037 | 1040 | 1041 | 1135 | 1203 | 1226 => Cause::Resources,
        1054 | 1146 => Cause::SchemaChanged,
        1142 | 1143 | 1227 | 1345 | 1356 | 1370 | 1449 => Cause::Privilege,
        1290 | 1792 | 1836 => Cause::ReadOnly,
        1028 | 1317 | 1969 | 3024 => Cause::Timeout,
        1038 | 1104 | 1114 | 1116 | 1117 | 1436 | 1473 | 3170 | 3636 | 3698 | 3699 => Cause::TooComplex,
        1153 | 1260 | 1301 => Cause::TooLarge,
        1022 | 1062 | 1169 | 1586 | 1761 | 1762 | 1859 => Cause::Duplicate,
        1216 | 1217 | 1451 | 1452 => Cause::Reference,
        1048 | 1263 | 1364 | 1369 | 3819 => Cause::Constraint,
        1643 | 1644 => Cause::Raised,
        1265 | 1292 | 1300 | 1366 | 1525 | 3156 | 3854 => Cause::Cast,
        1441 => Cause::DateTime,
        1365 => Cause::DivisionByZero,
        1264 | 1690 | 1916 => Cause::OutOfRange,
        1406 => Cause::TooLong,
        1139 | 3685..=3697 => Cause::Pattern,
        3140..=3158 => Cause::Json,
        1210 | 1411 | 3020 => Cause::Argument,
        1222 | 1241 | 1242 => Cause::Cardinality,
        1055 | 1056 | 1111 | 1140 | 1463 | 3029 => Cause::Grouping,
        3579..=3598 => Cause::Window,
        3065 => Cause::Ordering,
        1305 | 1318 | 1582 | 1583 | 1630 => Cause::NoFunction,
        1253 | 1267 | 1270 | 1271 | 1273 | 3995 => Cause::Collation,
        1235 => Cause::Unsupported,
        _ => match state.get(..2) {
            Some("08") => Cause::Disconnected,
            Some("0A") => Cause::Unsupported,
            Some("22") => Cause::Argument,
            Some("23") => Cause::Constraint,
            Some("28") => Cause::Credentials,
            Some("40") => Cause::Contention,
            Some("21" | "42") => Cause::Invalid,
            // Recursive CTEs, windows and operand types, under the catch-all SQLSTATE.
            _ if matches!(number, 1221 | 3573..=3578 | 4003..=4024 | 4078 | 4079) => Cause::Invalid,
            _ => Cause::Unknown,
        },
    }
}

pub(super) fn fault(error: &sqlx::Error) -> Fault {
    Fault::of(error, |error| {
        let Some(error) = error.try_downcast_ref::<MySqlDatabaseError>() else { return Cause::Unknown.into() };
        let (number, state) = (error.number(), error.code().unwrap_or_default());
        Fault::new(cause(number, state), format!("error {number} ({state}): {}", error.message()))
    })
}
