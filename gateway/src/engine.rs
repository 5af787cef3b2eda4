//! Running statements on PostgreSQL, MySQL and SQLite.
//!
//! The engine is the second wall: a read-only transaction, a timeout and pinned settings. What differs between
//! engines is behind [`Driver`] and [`Session`]; pooling, batches, deadlines and cancellation are written once.

mod fault;
mod lease;
mod mysql;
mod pool;
mod postgres;
mod read;
mod row;
mod script;
pub mod sqlite;
#[cfg(test)]
mod tests;
mod url;
mod write;

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use rowveil_sql::{Engine, Prepared, Statement};
use sqlx::{AssertSqlSafe, Database, Either, Executor};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::fault::{Cause, Fault};
pub use self::lease::Lease;
pub use self::pool::Pool;
pub use self::read::Sink;
pub use self::row::{Cell, Kind, Row, Table};
use self::script::Script;
pub use self::script::Tag;
pub(crate) use self::url::check_template;

/// The wire protocol that a URL asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Postgres,
    /// MariaDB too.
    MySql,
    Sqlite,
}

impl Family {
    pub fn of(url: &str) -> Result<Self, String> {
        const FORMS: &str = "a postgres://, mysql://, mariadb:// or sqlite: URL";
        let url = url.to_ascii_lowercase();
        let (jdbc, url) = url.strip_prefix("jdbc:").map_or((false, url.as_str()), |url| (true, url));
        // SQLAlchemy names its driver after a plus.
        match url.split_once(':').and_then(|(scheme, _)| scheme.split('+').next()) {
            Some("mssql" | "sqlserver") => Err(format!("SQL Server is not supported; use {FORMS}")),
            Some("oracle" | "oracledb") => Err(format!("Oracle is not supported; use {FORMS}")),
            _ if jdbc => Err(format!("JDBC URLs are not supported; use {FORMS}")),
            Some("postgres" | "postgresql") => Ok(Self::Postgres),
            Some("mysql" | "mariadb") => Ok(Self::MySql),
            Some("sqlite") => Ok(Self::Sqlite),
            _ => Err(format!("the URL names no known database; use {FORMS}")),
        }
    }
}

/// The longest row that the driver reads correctly.
pub fn max_row_bytes(engine: Engine) -> u64 {
    match engine {
        Engine::MySql | Engine::MariaDb => mysql::MAX_ROW_BYTES,
        Engine::Postgres | Engine::Sqlite => u64::MAX,
    }
}

/// Everything needed to connect. It holds credentials, so it cannot be printed.
#[derive(Clone, PartialEq, Eq)]
pub struct Target {
    pub url: String,
    /// In PEM.
    pub ca: Option<Vec<u8>>,
    /// The certificate and its key, in PEM.
    pub client_cert: Option<(Vec<u8>, Vec<u8>)>,
    /// Holds no quote or backslash.
    pub time_zone: String,
    pub max_connections: usize,
    /// The usual timeout, which then costs no statement of its own.
    pub timeout: Duration,
    pub max_bytes: u64,
    /// Whether any operation writes.
    pub writes: bool,
    /// Whether the URL may name this machine's files and sockets. In a pod those hold other tools' Secrets.
    pub local: bool,
}

/// The bounds of one attempt.
pub struct Run {
    pub tag: Tag,
    pub deadline: Instant,
    /// For each statement, in the server.
    pub timeout: Duration,
    pub cancel: CancellationToken,
}

impl Run {
    /// For work that belongs to no call.
    pub fn internal(timeout: Duration) -> Self {
        Self { tag: Tag::internal(), deadline: Instant::now() + timeout, timeout, cancel: CancellationToken::new() }
    }
}

/// One read. Outside this module, only a governed statement makes one.
pub struct Query {
    text: Text,
    max_cost: Option<u64>,
}

enum Text {
    Governed(Statement),
    Ours(String),
}

impl Query {
    /// `max_cost` is the highest estimate at which it may run.
    pub fn new(statement: Statement, max_cost: Option<u64>) -> Self {
        Self { text: Text::Governed(statement), max_cost }
    }

    fn sql(&self) -> Cow<'_, str> {
        match &self.text {
            Text::Governed(statement) => statement.sql().into(),
            Text::Ours(sql) => sql.into(),
        }
    }

    fn prepared(&self) -> Option<Prepared> {
        match &self.text {
            Text::Governed(statement) => statement.prepared(),
            Text::Ours(_) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
}

enum Event<'a> {
    Row(&'a dyn Row),
    /// A statement has completed, and changed this many rows.
    Done(u64),
}

type Listener<'a> = &'a mut (dyn FnMut(Event<'_>) -> ControlFlow<()> + Send);

/// One database of one engine. The defaults suit an engine inside this process.
trait Driver: Send + Sync {
    /// A connection with its settings pinned.
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>, Fault>>;

    /// Changes when another database takes this one's place and open connections do not notice.
    fn identity(&self) -> String {
        String::new()
    }

    fn errors_abort_transactions(&self) -> bool {
        false
    }

    /// Whether a backslash escapes inside this quote, given the byte before the quote.
    fn escapes(&self, _quote: u8, _before: u8) -> bool {
        false
    }

    /// A query for the id of the connection that is running the tagged message.
    fn find_running(&self, _tag: &Tag) -> Option<String> {
        None
    }

    fn stop_running(&self, _id: u64) -> Option<String> {
        None
    }

    fn lag_query(&self) -> Option<&'static str> {
        None
    }

    fn lag(&self, _answer: &Table) -> Option<Duration> {
        None
    }

    /// The planner's estimate, from the answer to `EXPLAIN`.
    fn cost(&self, _plan: &Table) -> Option<f64> {
        None
    }
}

/// One connection.
trait Session: Send {
    fn begin(&mut self, access: Access, timeout: Duration, script: &mut Script<'_>);

    /// Adds the query in a form whose plan the server keeps, if it can.
    fn select_prepared(&mut self, _index: usize, _query: &Query, _script: &mut Script<'_>) -> bool {
        false
    }

    /// Runs statements until one fails or the listener has had enough.
    fn send<'a>(&'a mut self, text: String, listener: Listener<'a>) -> BoxFuture<'a, Result<(), Fault>>;

    fn close(self: Box<Self>) -> BoxFuture<'static, ()>;

    /// All the rows of `text`, with no deadline of its own.
    fn table(&mut self, text: String) -> BoxFuture<'_, Result<Table, Fault>> {
        async move {
            let mut table = Table::default();
            self.send(text, &mut |event| table.listen(event)).await?;
            Ok(table)
        }
        .boxed()
    }
}

async fn stream<'c, D: Database<Row: Row>>(
    connection: impl Executor<'c, Database = D> + 'c,
    text: String,
    changed: fn(&D::QueryResult) -> u64,
    mut listener: impl FnMut(Event<'_>) -> ControlFlow<()>,
) -> Result<(), sqlx::Error> {
    let mut events = connection.fetch_many(sqlx::raw_sql(AssertSqlSafe(text)));
    while let Some(event) = events.try_next().await? {
        let flow = match &event {
            Either::Left(outcome) => listener(Event::Done(changed(outcome))),
            Either::Right(row) => listener(Event::Row(row)),
        };
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}
