//! SQLite, on a thread of its own for each connection.

mod codes;
mod functions;

use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{Column, ConnectOptions, Connection, Row as _, TypeInfo, ValueRef};

pub use self::codes::fault;
use super::script::Script;
use super::{Access, Cell, Driver, Fault, Kind, Listener, Row, Session, Target, stream};

/// A query may work on values this long even where a reply may not hold them.
const MIN_LENGTH_LIMIT: u64 = 4 << 20;
/// With the length limit, this bounds the memory that waits between the two threads.
const BUFFERED_ROWS: usize = 8;
/// The engine's recursion over the deepest expression that it accepts, unoptimized.
const STACK_BYTES: usize = 16 << 20;

pub(super) struct Sqlite {
    options: SqliteConnectOptions,
    writable: bool,
    length_limit: u64,
}

impl Sqlite {
    pub fn new(target: &Target) -> Result<Self, String> {
        let options = SqliteConnectOptions::from_str(&target.url)
            .map_err(|_| "the URL is malformed; write sqlite:PATH or sqlite:///ABSOLUTE/PATH")?;
        if target.time_zone != "UTC" {
            return Err("SQLite has no time zones; leave out source.timeZone".to_owned());
        }
        let mut options = options
            .create_if_missing(false)
            .busy_timeout((target.timeout / 4).min(Duration::from_secs(60)))
            .row_buffer_size(BUFFERED_ROWS)
            .thread_stack_size(STACK_BYTES)
            .disable_statement_logging();
        if !target.writes {
            options = options.read_only(true);
        }
        Ok(Self { options, writable: target.writes, length_limit: target.max_bytes.max(MIN_LENGTH_LIMIT) })
    }

    async fn open(&self) -> Result<Handle, sqlx::Error> {
        let mut connection = self.options.connect().await?;
        prepare(&mut connection, self.length_limit).await?;
        let deadline = Deadline(Arc::new(Mutex::new(Instant::now())));
        let shared = deadline.0.clone();
        let in_time = move || Instant::now() < *shared.lock().unwrap_or_else(PoisonError::into_inner);
        connection.lock_handle().await?.set_progress_handler(2000, in_time);
        Ok(Handle { connection, deadline, timeout: Duration::ZERO, writable: self.writable })
    }
}

/// Adds the functions that governed SQL may call, bounds the length of a value, and forbids `ATTACH`.
pub async fn prepare(connection: &mut SqliteConnection, length_limit: u64) -> Result<(), sqlx::Error> {
    functions::install(&mut connection.lock_handle().await?, length_limit)
}

impl Driver for Sqlite {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>, Fault>> {
        async { Ok(Box::new(self.open().await.map_err(|error| fault(&error))?) as Box<dyn Session>) }.boxed()
    }

    fn identity(&self) -> String {
        format!("{:?}", std::fs::metadata(self.options.get_filename()).and_then(|file| file.created()).ok())
    }
}

/// When the running statement is interrupted. Dropping it interrupts at once.
struct Deadline(Arc<Mutex<Instant>>);

impl Deadline {
    fn set(&self, after: Duration) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now() + after;
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        self.set(Duration::ZERO);
    }
}

struct Handle {
    connection: SqliteConnection,
    deadline: Deadline,
    timeout: Duration,
    /// Unless an operation writes, the file is opened read-only.
    writable: bool,
}

impl Session for Handle {
    fn begin(&mut self, access: Access, timeout: Duration, script: &mut Script<'_>) {
        self.timeout = timeout;
        if self.writable {
            script.control(if access == Access::Read { "PRAGMA query_only = ON" } else { "PRAGMA query_only = OFF" });
        }
        script.control(if access == Access::Read { "BEGIN" } else { "BEGIN IMMEDIATE" });
    }

    fn send<'a>(&'a mut self, text: String, listener: Listener<'a>) -> BoxFuture<'a, Result<(), Fault>> {
        self.deadline.set(self.timeout);
        let sent = stream(&mut self.connection, text, |outcome| outcome.rows_affected(), listener);
        sent.map(|result| result.map_err(|error| fault(&error))).boxed()
    }

    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        self.connection.close().map(drop).boxed()
    }
}

impl Row for SqliteRow {
    fn width(&self) -> usize {
        self.len()
    }

    fn name(&self, index: usize) -> &str {
        self.columns().get(index).map_or("", Column::name)
    }

    fn cell(&self, index: usize) -> Option<Cell<'_>> {
        let value = self.try_get_raw(index).ok().filter(|value| !value.is_null())?;
        let bytes = || self.try_get_unchecked::<&[u8], _>(index).ok();
        // The type is the value's own, not its column's.
        Some(match value.type_info().name() {
            "INTEGER" => Cell::new(Kind::Integer, bytes()?),
            "REAL" => {
                let exact = self.try_get_unchecked::<f64, _>(index).ok()?;
                let printed = Cell::new(Kind::Float, bytes()?);
                match printed.text.parse() == Ok(exact) {
                    true => printed,
                    false => Cell { kind: Kind::Float, text: format!("{exact:?}").into() },
                }
            }
            "BLOB" => Cell::binary(bytes()?),
            _ => Cell::new(Kind::Text, bytes()?),
        })
    }
}
