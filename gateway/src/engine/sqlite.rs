//! SQLite, through rusqlite on a blocking thread. sqlx would copy every value, and change threads for every row.

mod chunk;
mod codes;
mod functions;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rusqlite::limits::Limit;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use self::chunk::Chunk;
pub use self::codes::fault;
use super::script::Script;
use super::{Access, Cause, Driver, Fault, Listener, Session, Target};

/// A query may work on values this long even where a reply may not hold them.
const MIN_LENGTH_LIMIT: u64 = 4 << 20;
/// For all of the process's connections together. One query may hold thousands of values of the greatest length.
const HEAP_BYTES: usize = 256 << 20;
/// With the length limit, this bounds the memory that waits between the two threads.
const BUFFERED_CHUNKS: usize = 4;
/// What a thread that runs SQLite needs: its recursion over the deepest expression that it accepts, unoptimized.
pub const STACK_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct Sqlite {
    path: String,
    uri: String,
    writable: bool,
    busy_timeout: Duration,
    length_limit: u64,
}

impl Sqlite {
    pub fn new(target: &Target) -> Result<Self, String> {
        const MALFORMED: &str = "the URL is malformed; write sqlite:PATH or sqlite:///ABSOLUTE/PATH";
        if target.time_zone != "UTC" {
            return Err("SQLite has no time zones; leave out source.timeZone".to_owned());
        }
        let (_, rest) = target.url.split_once(':').ok_or(MALFORMED)?;
        let rest = rest.strip_prefix("//").unwrap_or(rest);
        let (path, parameters) = rest.split_once('?').unwrap_or((rest, ""));
        let path = percent_decode_str(path).decode_utf8().ok().filter(|path| !path.is_empty()).ok_or(MALFORMED)?;
        let (mut uri, mut writable) =
            (format!("file:{}?", utf8_percent_encode(&path, NON_ALPHANUMERIC)), target.writes);
        for (key, value) in url::form_urlencoded::parse(parameters.as_bytes()) {
            match (&*key, &*value) {
                ("mode", "ro") => writable = false,
                ("immutable", "1" | "true") => uri.push_str("immutable=1&"),
                ("mode", "rw" | "rwc") | ("immutable", "0" | "false") | ("cache", _) => {}
                _ => return Err("the URL has an unknown parameter; the known ones are mode=ro, immutable=1".to_owned()),
            }
        }
        Ok(Self {
            path: path.into_owned(),
            uri,
            writable,
            busy_timeout: (target.timeout / 4).min(Duration::from_secs(60)),
            length_limit: target.max_bytes.max(MIN_LENGTH_LIMIT),
        })
    }

    fn open(&self) -> rusqlite::Result<Handle> {
        let access = if self.writable { OpenFlags::SQLITE_OPEN_READ_WRITE } else { OpenFlags::SQLITE_OPEN_READ_ONLY };
        let flags = access | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(&self.uri, flags)?;
        connection.busy_timeout(self.busy_timeout)?;
        connection.execute_batch("PRAGMA foreign_keys = ON")?;
        let deadline = Deadline(Arc::new(Mutex::new(Instant::now())));
        let shared = deadline.0.clone();
        let is_late = move || Instant::now() >= *shared.lock().unwrap_or_else(PoisonError::into_inner);
        prepare(&mut connection, self.length_limit, is_late)?;
        Ok(Handle {
            connection: Some(connection),
            deadline,
            timeout: Duration::ZERO,
            row_bytes: usize::try_from(self.length_limit.saturating_mul(2)).unwrap_or(usize::MAX),
            writable: self.writable,
        })
    }
}

/// Adds the functions that governed SQL may call, bounds memory and the length of a value, and forbids `ATTACH`.
/// A statement is interrupted once `is_over` holds.
pub fn prepare(
    connection: &mut Connection,
    length_limit: u64,
    is_over: impl FnMut() -> bool + Send + 'static,
) -> rusqlite::Result<()> {
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, length_limit.try_into().unwrap_or(i32::MAX))?;
    connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    connection.execute_batch(&format!("PRAGMA hard_heap_limit = {HEAP_BYTES}"))?;
    connection.progress_handler(2000, Some(is_over))?;
    functions::install(connection)
}

impl Driver for Sqlite {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>, Fault>> {
        let database = self.clone();
        async {
            let opened = spawn_blocking(move || database.open()).await.map_err(|_| Cause::Unknown)?;
            Ok(Box::new(opened.map_err(|error| fault(&error))?) as Box<dyn Session>)
        }
        .boxed()
    }

    fn identity(&self) -> String {
        format!("{:?}", std::fs::metadata(&self.path).and_then(|file| file.created()).ok())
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
    /// The blocking thread has it during a message, and closes it if nobody waits for the message's end.
    connection: Option<Connection>,
    deadline: Deadline,
    timeout: Duration,
    row_bytes: usize,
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
        async move {
            let connection = self.connection.take().ok_or(Cause::Disconnected)?;
            self.deadline.set(self.timeout);
            let row_bytes = self.row_bytes;
            let (sender, mut chunks) = mpsc::channel(BUFFERED_CHUNKS);
            spawn_blocking(move || {
                let mut last = Chunk::default();
                let result =
                    last.fill(&connection, &text, row_bytes, |full| sender.blocking_send((full, None)).is_ok());
                _ = sender.blocking_send((last, Some((connection, result))));
            });
            loop {
                let (chunk, end) = chunks.recv().await.ok_or(Cause::Unknown)?;
                if chunk.replay(listener).is_break() {
                    return Ok(());
                }
                if let Some((connection, result)) = end {
                    self.connection = Some(connection);
                    return result.map_err(|error| fault(&error));
                }
            }
        }
        .boxed()
    }

    /// Closing may copy a write-ahead log into the database.
    fn close(self: Box<Self>) -> BoxFuture<'static, ()> {
        spawn_blocking(move || drop(self)).map(drop).boxed()
    }
}
