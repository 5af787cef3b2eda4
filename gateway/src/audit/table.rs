//! The trail as a PostgreSQL table. A record is stored as text, since its HMAC covers its exact bytes.

use std::time::Duration;

use anyhow::anyhow;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::TryStreamExt;
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row};

use super::sink::{Batch, Login};

/// The lock keeps replicas that start together from colliding. A role that may only insert needs no right to create.
const CREATE: &str = "DO $$ BEGIN
    IF to_regclass('rowveil_audit') IS NULL THEN
        PERFORM pg_advisory_xact_lock(hashtext('rowveil_audit'));
        CREATE TABLE IF NOT EXISTS rowveil_audit (
            chain text NOT NULL,
            seq bigint NOT NULL,
            time timestamptz NOT NULL,
            record text NOT NULL,
            PRIMARY KEY (chain, seq)
        );
    END IF;
END $$";

pub struct Table {
    pub login: Login,
    connection: Option<PgConnection>,
}

impl Table {
    pub fn new(login: Login) -> Self {
        Self { login, connection: None }
    }

    pub async fn write(&mut self, batch: &Batch<'_>) -> anyhow::Result<()> {
        let insert = insert(batch);
        // A held connection may have died while idle. Repeating the insert on a new one adds nothing twice.
        if let Some(mut held) = self.connection.take()
            && run(&mut held, &insert).await.is_ok()
        {
            self.connection = Some(held);
            return Ok(());
        }
        let mut connection = connect(&(self.login)()?).await?;
        run(&mut connection, CREATE).await?;
        run(&mut connection, &insert).await?;
        self.connection = Some(connection);
        Ok(())
    }
}

/// One simple-protocol statement, which is safe behind a pooler. Base64 keeps the records from being read as SQL.
fn insert(batch: &Batch<'_>) -> String {
    let Batch { chain, first, time, lines, durable: _ } = batch;
    let lines = STANDARD.encode(lines.trim_ascii_end());
    format!(
        "INSERT INTO rowveil_audit (chain, seq, time, record)
         SELECT '{chain}', {first} + number - 1, '{time}', record
         FROM unnest(string_to_array(convert_from(decode('{lines}', 'base64'), 'UTF8'), chr(10)))
              WITH ORDINALITY AS lines (record, number)
         ON CONFLICT DO NOTHING"
    )
}

pub async fn prune(login: &Login, retention: Duration) -> anyhow::Result<()> {
    let delete = format!(
        "DELETE FROM rowveil_audit WHERE chain IN (
             SELECT chain FROM rowveil_audit AS opening
             WHERE seq = 0 AND (SELECT time FROM rowveil_audit WHERE chain = opening.chain ORDER BY seq DESC LIMIT 1)
                               < now() - make_interval(secs => {}))",
        retention.as_secs_f64()
    );
    let mut connection = connect(&login()?).await?;
    run(&mut connection, CREATE).await?;
    run(&mut connection, &delete).await?;
    connection.close().await.map_err(describe)
}

/// Visits every record, chain by chain.
pub async fn read(
    options: &PgConnectOptions,
    mut visit: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut connection = connect(options).await?;
    let mut rows = sqlx::raw_sql("SELECT record FROM rowveil_audit ORDER BY chain, seq").fetch(&mut connection);
    while let Some(row) = rows.try_next().await.map_err(describe)? {
        visit(row.try_get::<&str, _>(0)?.as_bytes())?;
    }
    Ok(())
}

async fn connect(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    let options = options.clone().application_name("rowveil-audit").extra_float_digits(None);
    options.disable_statement_logging().connect().await.map_err(describe)
}

async fn run(connection: &mut PgConnection, sql: &str) -> anyhow::Result<()> {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection).await.map(drop).map_err(describe)
}

/// These errors reach the log, so they carry none of the driver's text.
fn describe(error: sqlx::Error) -> anyhow::Error {
    let code = error.as_database_error().and_then(|error| error.code());
    match (code.as_deref(), &error) {
        (Some("28000" | "28P01"), _) => anyhow!("the audit database refused the user or the password"),
        (Some("3D000"), _) => anyhow!("the audit database does not exist"),
        (Some("42P01"), _) => anyhow!("the audit database has no table rowveil_audit"),
        (Some("42501"), _) => anyhow!("the audit database's user lacks a right on the table rowveil_audit"),
        (Some(code), _) => anyhow!("the audit database answered with SQLSTATE {code}"),
        (None, sqlx::Error::Io(error)) => anyhow!("the audit database cannot be reached ({})", error.kind()),
        (None, sqlx::Error::Tls(_)) => anyhow!("TLS to the audit database failed"),
        (None, _) => anyhow!("the audit database gave an answer that is not understood"),
    }
}
