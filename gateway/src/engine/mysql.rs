//! MySQL and MariaDB, over the text protocol.

mod codes;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use percent_encoding::percent_decode_str;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlRow, MySqlSslMode};
use sqlx::{Column, ConnectOptions, Connection, Row as _, Type, TypeInfo};

use super::script::{Script, Step};
use super::url::{ServerUrl, TlsMode, check_socket};
use super::{Access, Cell, Driver, Fault, Kind, Listener, Row, Session, Table, Tag, Target, stream};

/// sqlx takes a row that starts with a longer value for the end of the result.
pub(super) const MAX_ROW_BYTES: u64 = (16 << 20) - 1;

/// The server's own modes that stay. The others change how text is parsed.
const KEPT_MODES: [&str; 11] = [
    "ALLOW_INVALID_DATES",
    "ERROR_FOR_DIVISION_BY_ZERO",
    "NO_AUTO_VALUE_ON_ZERO",
    "NO_UNSIGNED_SUBTRACTION",
    "NO_ZERO_DATE",
    "NO_ZERO_IN_DATE",
    "ONLY_FULL_GROUP_BY",
    "PAD_CHAR_TO_FULL_LENGTH",
    "REAL_AS_FLOAT",
    "TIME_ROUND_FRACTIONAL",
    "TIME_TRUNCATE_FRACTIONAL",
];

pub(super) struct MySql {
    options: MySqlConnectOptions,
    time_zone: String,
    timeout: Duration,
}

impl MySql {
    pub fn new(target: &Target) -> Result<Self, String> {
        let ServerUrl { url, tls_mode } = ServerUrl::parse(target, super::Family::MySql)?;
        let options =
            MySqlConnectOptions::from_url(&url).map_err(|_| "a parameter of the URL has a malformed value")?;
        let mut options =
            options.pipes_as_concat(false).no_engine_substitution(false).timezone(None).disable_statement_logging();
        let host = percent_decode_str(url.host_str().unwrap_or_default()).decode_utf8_lossy();
        if host.starts_with('/') {
            options = options.host("localhost").socket(&*host);
        }
        check_socket(target, options.get_socket().is_some())?;
        if let Some(mode) = tls_mode {
            options = options.ssl_mode(match mode {
                TlsMode::Disable => MySqlSslMode::Disabled,
                TlsMode::Prefer => MySqlSslMode::Preferred,
                TlsMode::Require => MySqlSslMode::Required,
                TlsMode::VerifyCa => MySqlSslMode::VerifyCa,
                TlsMode::VerifyFull => MySqlSslMode::VerifyIdentity,
            });
        }
        if let Some(ca) = &target.ca {
            options = options.ssl_ca_from_pem(ca.clone());
        }
        if let Some((certificate, key)) = &target.client_cert {
            options = options.ssl_client_cert_from_pem(certificate).ssl_client_key_from_pem(key);
        }
        // A server knows zones by name only once its time zone tables are loaded.
        let utc = ["UTC", "Etc/UTC", "GMT", "Z"].iter().any(|name| name.eq_ignore_ascii_case(&target.time_zone));
        let time_zone = if utc { "+00:00" } else { &target.time_zone }.to_owned();
        Ok(Self { options, time_zone, timeout: target.timeout })
    }

    async fn open(&self) -> Result<Thread, Fault> {
        let connection = self.options.connect().await.map_err(|error| codes::fault(&error))?;
        let mut thread = Thread { connection, mariadb: false, timeout: self.timeout };
        let server = thread.table("SELECT @@version, @@sql_mode LIMIT 1".to_owned()).await?;
        thread.mariadb = server.first(0).is_some_and(|version| version.contains("MariaDB"));
        let kept = server.first(1).unwrap_or_default().split(',').filter(|mode| KEPT_MODES.contains(mode));
        // Without a strict mode, a write would store a cut or made-up value in place of one that does not fit.
        let modes = kept.chain(["STRICT_ALL_TABLES"]).collect::<Vec<_>>().join(",");
        // Past these limits the server cuts a result short with a mere warning. At 1 GiB, MariaDB's JSON_ARRAYAGG is empty.
        let mut uncut = "sql_select_limit = 18446744073709551615, group_concat_max_len = 1073741823".to_owned();
        if thread.mariadb {
            uncut.push_str(", max_recursive_iterations = 4294967295");
        }
        // Fenced tables all look alike to the planner, which would try the orders of a large join for minutes.
        let search = "optimizer_search_depth = 6";
        let settings = format!(
            "SET SESSION sql_mode = '{modes}', time_zone = '{}', autocommit = 1, sql_auto_is_null = 0, \
             completion_type = 0, {uncut}, {search}, {}; \
             SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
            self.time_zone,
            thread.timeout_setting(),
        );
        thread.table(settings).await?;
        Ok(thread)
    }
}

impl Driver for MySql {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>, Fault>> {
        async { Ok(Box::new(self.open().await?) as Box<dyn Session>) }.boxed()
    }

    fn escapes(&self, quote: u8, _: u8) -> bool {
        quote != b'`'
    }

    fn find_running(&self, tag: &Tag) -> Option<String> {
        Some(format!("SELECT id FROM information_schema.processlist WHERE LOCATE('{}', info) = 1", tag.as_str()))
    }

    fn stop_running(&self, id: u64) -> Option<String> {
        Some(format!("KILL QUERY {id}"))
    }

    fn lag_query(&self) -> Option<&'static str> {
        Some("SHOW REPLICA STATUS")
    }

    fn lag(&self, answer: &Table) -> Option<Duration> {
        // One row for each channel, and none on a server that copies nothing.
        let channels = answer.column("Seconds_Behind_Source").zip(answer.column("Seconds_Behind_Master"));
        let mut seconds = channels.map(|(mysql, mariadb)| mysql.or(mariadb)?.parse::<u64>().ok());
        seconds.try_fold(0, |most, channel| Some(most.max(channel?))).map(Duration::from_secs)
    }

    /// The rows that the plan examines: the tables of one SELECT multiply, and the SELECTs add up.
    fn cost(&self, plan: &Table) -> Option<f64> {
        let mut selects = BTreeMap::new();
        for (id, rows) in plan.column("id").zip(plan.column("rows")) {
            *selects.entry(id).or_insert(1.0) *= rows.and_then(|rows| rows.parse().ok()).unwrap_or(1.0f64).max(1.0);
        }
        Some(selects.values().sum())
    }
}

struct Thread {
    connection: MySqlConnection,
    mariadb: bool,
    timeout: Duration,
}

impl Thread {
    fn timeout_setting(&self) -> String {
        let millis = self.timeout.as_millis().clamp(1, i32::MAX as u128);
        match self.mariadb {
            true => format!("max_statement_time = {}.{:03}", millis / 1000, millis % 1000),
            false => format!("max_execution_time = {millis}"),
        }
    }
}

impl Session for Thread {
    fn begin(&mut self, access: Access, timeout: Duration, script: &mut Script<'_>) {
        if std::mem::replace(&mut self.timeout, timeout) != timeout {
            script.push(Step::Control, &["SET SESSION ", &self.timeout_setting()]);
        }
        script.control(match access {
            Access::Read => "START TRANSACTION READ ONLY",
            Access::Write => "START TRANSACTION READ WRITE",
        });
    }

    fn send<'a>(&'a mut self, text: String, listener: Listener<'a>) -> BoxFuture<'a, Result<(), Fault>> {
        let sent = stream(&mut self.connection, text, |outcome| outcome.rows_affected(), listener);
        sent.map(|result| result.map_err(|error| codes::fault(&error))).boxed()
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        self.connection.close().map(drop).boxed()
    }
}

impl Row for MySqlRow {
    fn width(&self) -> usize {
        self.len()
    }

    fn name(&self, index: usize) -> &str {
        self.columns().get(index).map_or("", Column::name)
    }

    fn cell(&self, index: usize) -> Option<Cell<'_>> {
        let bytes = self.try_get_unchecked::<Option<&[u8]>, _>(index).ok()??;
        let column = self.columns().get(index)?.type_info();
        // A type's name does not tell text in a binary collation from bytes.
        if <str as Type<sqlx::MySql>>::compatible(column) {
            return Some(Cell::new(Kind::Text, bytes));
        }
        let kind = match column.name().trim_end_matches(" UNSIGNED") {
            "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "YEAR" => Kind::Integer,
            "DECIMAL" => Kind::Decimal,
            "FLOAT" | "DOUBLE" => Kind::Float,
            "DATE" | "TIME" | "DATETIME" | "TIMESTAMP" => Kind::Other,
            "JSON" => Kind::Json,
            "SET" | "ENUM" => Kind::Text,
            _ => return Some(Cell::binary(bytes)),
        };
        Some(Cell::new(kind, bytes))
    }
}
