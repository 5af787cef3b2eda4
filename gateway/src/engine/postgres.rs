//! PostgreSQL, over the simple query protocol: every type arrives as the server prints it, and a pooler cannot mix
//! up two clients' statements.

mod codes;

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_lc_rs::digest::{self, SHA256};
use futures::FutureExt;
use futures::future::BoxFuture;
use rowveil_sql::Prepared;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgRow, PgSslMode};
use sqlx::{Column, ConnectOptions, Connection, Row as _};

use super::script::{Script, Step};
use super::url::{ServerUrl, TlsMode, check_socket};
use super::{Access, Cell, Driver, Event, Fault, Kind, Listener, Query, Row, Session, Table, Tag, Target, stream};

/// The settings that change how text is parsed or printed.
const PINNED: [&str; 8] = [
    "standard_conforming_strings = on",
    "DateStyle = 'ISO, MDY'",
    "IntervalStyle = postgres",
    "extra_float_digits = 3",
    "bytea_output = hex",
    "array_nulls = on",
    "transform_null_equals = off",
    "client_min_messages = error",
];

/// A backend that is asked for more plans than this forgets them all. A long statement counts as several.
const MAX_PREPARED: usize = 256;
const BYTES_PER_PLAN: usize = 8 << 10;
/// Longer statements rarely come twice. One that reads a few hundred columns fits.
const MAX_PREPARED_BYTES: usize = 96 << 10;

pub(super) struct Postgres {
    options: PgConnectOptions,
    settings: Arc<Settings>,
}

struct Settings {
    time_zone: String,
    timeout: Duration,
    /// A backend has lost a statement that we prepared, so a pooler must be handing backends around.
    pooler_seen: AtomicBool,
}

impl Postgres {
    pub fn new(target: &Target) -> Result<Self, String> {
        let ServerUrl { url, tls_mode } = ServerUrl::parse(target, super::Family::Postgres)?;
        let options = PgConnectOptions::from_url(&url).map_err(|_| "a parameter of the URL has a malformed value")?;
        // PgBouncer refuses `extra_float_digits` at start-up.
        let mut options = options.extra_float_digits(None).disable_statement_logging();
        check_socket(target, options.get_socket().is_some() || options.get_host().starts_with('/'))?;
        if options.get_application_name().is_none() {
            options = options.application_name("rowveil");
        }
        if let Some(mode) = tls_mode {
            options = options.ssl_mode(match mode {
                TlsMode::Disable => PgSslMode::Disable,
                TlsMode::Prefer => PgSslMode::Prefer,
                TlsMode::Require => PgSslMode::Require,
                TlsMode::VerifyCa => PgSslMode::VerifyCa,
                TlsMode::VerifyFull => PgSslMode::VerifyFull,
            });
        }
        if let Some(ca) = &target.ca {
            options = options.ssl_root_cert_from_pem(ca.clone());
        }
        if let Some((certificate, key)) = &target.client_cert {
            options = options.ssl_client_cert_from_pem(certificate).ssl_client_key_from_pem(key);
        }
        let time_zone = match &target.time_zone {
            // As a plain string, an offset would be read with POSIX's opposite sign.
            offset if offset.starts_with(['+', '-']) => format!("TIME ZONE INTERVAL '{offset}' HOUR TO MINUTE"),
            name => format!("TIME ZONE '{name}'"),
        };
        let settings = Settings { time_zone, timeout: target.timeout, pooler_seen: AtomicBool::new(false) };
        Ok(Self { options, settings: Arc::new(settings) })
    }

    async fn open(&self) -> Result<Backend, Fault> {
        let connection = self.options.connect().await.map_err(|error| codes::connecting(&error))?;
        let settings = self.settings.clone();
        let mut backend =
            Backend { connection, settings, own: false, prepared: HashSet::new(), plans: 0, pending: Vec::new() };
        // A pooler applies a client's name with SET, so only a backend started for us has it as its default.
        let sql = "SELECT reset_val FROM pg_catalog.pg_settings WHERE name = 'application_name'";
        let own = backend.table(sql.to_owned()).await?.first(0) == self.options.get_application_name();
        backend.own = own && !self.settings.pooler_seen.load(Ordering::Relaxed);

        // PgBouncer carries these two over for each client. The first matters before any SET LOCAL is run.
        let mut session = format!("SET standard_conforming_strings = on; SET {}", self.settings.time_zone);
        if backend.own {
            let timeout = timeout_setting(self.settings.timeout);
            for setting in PINNED.into_iter().chain([timeout.as_str(), "default_transaction_read_only = on"]) {
                session.extend(["; SET ", setting]);
            }
        }
        backend.table(session).await.map_err(codes::setting_time_zone)?;
        if backend.own {
            // Stops the query of a gateway that died. Old servers, and those on Windows, refuse it.
            backend.table("SET client_connection_check_interval = 500".to_owned()).await.ok();
        }
        Ok(backend)
    }
}

impl Driver for Postgres {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>, Fault>> {
        async { Ok(Box::new(self.open().await?) as Box<dyn Session>) }.boxed()
    }

    fn errors_abort_transactions(&self) -> bool {
        true
    }

    fn escapes(&self, quote: u8, before: u8) -> bool {
        quote == b'\'' && before.eq_ignore_ascii_case(&b'E')
    }

    fn find_running(&self, tag: &Tag) -> Option<String> {
        // Where activity is not tracked, our own row says so, and the query may well be running.
        Some(format!(
            "SELECT CASE WHEN state = 'active' THEN pid END FROM pg_catalog.pg_stat_activity \
             WHERE state = 'active' AND starts_with(query, '{}') OR state = 'disabled' AND pid = pg_backend_pid()",
            tag.as_str()
        ))
    }

    fn stop_running(&self, id: u64) -> Option<String> {
        Some(format!("SELECT pg_catalog.pg_cancel_backend({id})"))
    }

    fn lag_query(&self) -> Option<&'static str> {
        // A standby that has replayed all that it is being sent is current, however old its last transaction.
        Some(
            "SELECT CASE WHEN NOT pg_is_in_recovery() THEN 0 \
             WHEN pg_last_wal_receive_lsn() <= pg_last_wal_replay_lsn() \
             AND EXISTS (SELECT FROM pg_catalog.pg_stat_wal_receiver) THEN 0 \
             ELSE extract(epoch FROM clock_timestamp() - pg_last_xact_replay_timestamp()) END",
        )
    }

    fn lag(&self, answer: &Table) -> Option<Duration> {
        Duration::try_from_secs_f64(answer.first(0)?.parse::<f64>().ok()?.max(0.0)).ok()
    }

    fn cost(&self, plan: &Table) -> Option<f64> {
        let (_, costs) = plan.first(0)?.rsplit_once("(cost=")?;
        costs.split_once("..")?.1.split_once(' ')?.0.parse().ok()
    }
}

type Digest = [u8; 16];

struct Backend {
    connection: PgConnection,
    settings: Arc<Settings>,
    /// The backend serves this connection alone, so it keeps settings and plans between transactions.
    own: bool,
    prepared: HashSet<Digest>,
    /// How much of `MAX_PREPARED` is used.
    plans: usize,
    /// What the script being built prepares and how many plans that counts as, or what it forgets (`None`), by the
    /// statement's position.
    pending: Vec<(usize, Option<(Digest, usize)>)>,
}

impl Session for Backend {
    fn begin(&mut self, access: Access, timeout: Duration, script: &mut Script<'_>) {
        self.own &= !self.settings.pooler_seen.load(Ordering::Relaxed);
        self.pending.clear();
        script.control(match access {
            Access::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
            Access::Write => "BEGIN READ WRITE",
        });
        if !self.own {
            for setting in PINNED.into_iter().chain([self.settings.time_zone.as_str()]) {
                script.push(Step::Control, &["SET LOCAL ", setting]);
            }
        }
        if !self.own || timeout != self.settings.timeout {
            script.push(Step::Control, &["SET LOCAL ", &timeout_setting(timeout)]);
        }
        if self.own && self.plans >= MAX_PREPARED {
            self.pending.push((script.steps.len(), None));
            script.control("DEALLOCATE ALL");
        }
    }

    fn select_prepared(&mut self, index: usize, query: &Query, script: &mut Script<'_>) -> bool {
        // With no semicolon at all, neither part can hold a second statement.
        let fits = |it: &Prepared| {
            it.text.len() + it.arguments.len() <= MAX_PREPARED_BYTES
                && !it.text.contains(';')
                && !it.arguments.contains(';')
        };
        let Some(prepared) = self.own.then(|| query.prepared()).flatten().filter(fits) else { return false };
        // Named by its text, so whichever backend has the name has the same statement.
        let mut hash = digest::Context::new(&SHA256);
        hash.update(self.settings.time_zone.as_bytes());
        hash.update(prepared.text.as_bytes());
        let digest = hash.finish().as_ref().first_chunk().copied().unwrap_or_default();
        let name = format!("rowveil_{:032x}", u128::from_be_bytes(digest));
        let known = self.pending.iter().fold(self.prepared.contains(&digest), |known, (_, change)| {
            change.is_some_and(|(added, _)| known || added == digest)
        });
        if !known {
            let plans = prepared.text.len().div_ceil(BYTES_PER_PLAN);
            self.pending.push((script.steps.len(), Some((digest, plans))));
            script.push(Step::Prepare(index), &["PREPARE ", &name, " AS ", &prepared.text]);
        }
        script.push(Step::Query(index), &["EXECUTE ", &name, &prepared.arguments]);
        true
    }

    fn send<'a>(&'a mut self, text: String, listener: Listener<'a>) -> BoxFuture<'a, Result<(), Fault>> {
        async move {
            let mut done = 0;
            let counting = |event: Event<'_>| -> ControlFlow<()> {
                done += usize::from(matches!(event, Event::Done(_)));
                listener(event)
            };
            let result = stream(&mut self.connection, text, |outcome| outcome.rows_affected(), counting).await;
            // Preparing is not undone by a rollback.
            for (_, change) in self.pending.drain(..).filter(|(position, _)| *position < done) {
                match change {
                    Some((digest, plans)) => {
                        self.prepared.insert(digest);
                        self.plans += plans;
                    }
                    None => (self.prepared, self.plans) = (HashSet::new(), 0),
                }
            }
            result.map_err(|error| {
                if self.own && codes::shows_pooler(&error) {
                    self.settings.pooler_seen.store(true, Ordering::Relaxed);
                }
                codes::fault(&error)
            })
        }
        .boxed()
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        self.connection.close().map(drop).boxed()
    }
}

fn timeout_setting(timeout: Duration) -> String {
    format!("statement_timeout = {}", timeout.as_millis().clamp(1, i32::MAX as u128))
}

impl Row for PgRow {
    fn width(&self) -> usize {
        self.len()
    }

    fn cell(&self, index: usize) -> Option<Cell<'_>> {
        // A domain is reported as its base type.
        let kind = match self.columns().get(index)?.type_info().oid().map_or(0, |oid| oid.0) {
            20 | 21 | 23 | 26 => Kind::Integer,
            1700 => Kind::Decimal,
            700 | 701 => Kind::Float,
            16 => Kind::Boolean,
            114 | 3802 => Kind::Json,
            17 => Kind::Binary,
            // money, date, time, timestamp, timestamptz, interval, timetz, bit, varbit, uuid
            790 | 1082 | 1083 | 1114 | 1184 | 1186 | 1266 | 1560 | 1562 | 2950 => Kind::Other,
            // Arrays of numbers, and the built-in ranges.
            1005 | 1007 | 1016 | 1021 | 1022 | 1231 | 3904 | 3906 | 3908 | 3910 | 3912 | 3926 => Kind::Other,
            _ => Kind::Text,
        };
        // By reference, since the value is large to move.
        let Ok(value) = &self.try_get_raw(index) else { return None };
        Some(Cell::new(kind, value.as_bytes().ok()?))
    }
}
