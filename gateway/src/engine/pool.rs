//! Connections kept for reuse. sqlx's own pool would spend a round trip on every release.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::lease::Lease;
use super::{Cause, Driver, Family, Fault, Run, Session, Tag, Target, mysql, postgres, sqlite};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A queue that has not moved for this long is overloaded.
const STALL: Duration = Duration::from_millis(750);
const MAX_IDLE: Duration = Duration::from_secs(60);
/// Old credentials and old routes last no longer than this.
const MAX_AGE: Duration = Duration::from_secs(30 * 60);
/// Connections beyond the pool's size, which find and stop running queries.
const SIDE_CONNECTIONS: usize = 2;

pub struct Pool {
    pub(super) driver: Box<dyn Driver>,
    pub family: Family,
    idle: Mutex<Vec<Pooled>>,
    pub size: usize,
    slots: Arc<Semaphore>,
    /// Each caller's part of `slots`.
    shares: Cache<String, Arc<Semaphore>>,
    side_slots: Semaphore,
    /// Counts connections opened or given back, which shows whether the queue moves.
    turnover: AtomicU64,
    opening: AtomicU64,
    /// Connections opened in an earlier generation are not reused.
    generation: AtomicU64,
}

pub(super) struct Pooled {
    pub session: Box<dyn Session>,
    generation: u64,
    opened: Instant,
    used: Instant,
}

impl Pool {
    /// Opens no connection yet. The error says what is wrong with the URL, and holds no part of a password.
    pub fn new(target: &Target) -> Result<Arc<Self>, String> {
        let family = Family::of(&target.url)?;
        let driver: Box<dyn Driver> = match family {
            Family::Postgres => Box::new(postgres::Postgres::new(target)?),
            Family::MySql => Box::new(mysql::MySql::new(target)?),
            Family::Sqlite => Box::new(sqlite::Sqlite::new(target)?),
        };
        Ok(Arc::new(Self {
            driver,
            family,
            idle: Mutex::default(),
            size: target.max_connections,
            slots: Arc::new(Semaphore::new(target.max_connections)),
            shares: Cache::new(4096),
            side_slots: Semaphore::new(SIDE_CONNECTIONS),
            turnover: AtomicU64::new(0),
            opening: AtomicU64::new(0),
            generation: AtomicU64::new(0),
        }))
    }

    pub fn identity(&self) -> String {
        self.driver.identity()
    }

    pub fn busy(&self) -> usize {
        self.size - self.slots.available_permits()
    }

    pub fn idle_count(&self) -> usize {
        self.idle().len()
    }

    /// A connection for `caller`, who never gets the last quarter of the pool.
    pub async fn lease<'a>(self: &'a Arc<Self>, caller: &str, run: &'a Run) -> Result<Lease<'a>, Fault> {
        let share = self.shares.get(caller).unwrap_or_else(|| {
            let new = || Ok(Arc::new(Semaphore::new((self.size * 3 / 4).max(1))));
            self.shares.get_or_insert_with(caller, new).unwrap_or_else(|never: std::convert::Infallible| match never {})
        });
        let permits = vec![self.queue(share, run).await?, self.queue(self.slots.clone(), run).await?];
        let idle = self.idle().pop();
        match idle {
            Some(pooled) => Ok(Lease::new(self, run, pooled, permits, true)),
            None => Ok(Lease::new(self, run, self.open(run).await?, permits, false)),
        }
    }

    /// A new connection outside the pool: it proves the credentials, and takes nothing from callers.
    pub async fn lease_apart<'a>(self: &'a Arc<Self>, run: &'a Run) -> Result<Lease<'a>, Fault> {
        let pooled = Pooled { generation: u64::MAX, ..self.open(run).await? };
        Ok(Lease::new(self, run, pooled, Vec::new(), false))
    }

    /// Stops reusing the connections that are open now.
    pub fn renew(&self) {
        self.generation.fetch_add(1, Ordering::Relaxed);
        self.idle().drain(..).for_each(close);
    }

    /// Closes the connections that nobody has needed lately.
    pub fn trim(&self) {
        self.idle().extract_if(.., |pooled| pooled.used.elapsed() > MAX_IDLE).for_each(close);
    }

    pub(super) fn release(&self, reusable: Option<Pooled>) {
        self.turnover.fetch_add(1, Ordering::Relaxed);
        let Some(mut pooled) = reusable else { return };
        pooled.used = Instant::now();
        if pooled.generation == self.generation.load(Ordering::Relaxed) && pooled.used - pooled.opened < MAX_AGE {
            self.idle().push(pooled);
        } else {
            close(pooled);
        }
    }

    /// Asks the database, over another connection, whether it is running the message that has this tag.
    pub(super) async fn is_running(&self, tag: &Tag) -> Result<bool, Fault> {
        self.visit_running(tag, false).await
    }

    pub(super) async fn stop(&self, tag: &Tag) {
        // The server's own timeout ends what this misses.
        if let Ok(Err(fault)) = timeout(CONNECT_TIMEOUT, self.visit_running(tag, true)).await {
            tracing::debug!(cause = ?fault.cause, "could not stop a query");
        }
    }

    async fn visit_running(&self, tag: &Tag, stop: bool) -> Result<bool, Fault> {
        let Some(find) = self.driver.find_running(tag) else { return Ok(true) };
        let _slot = self.side_slots.acquire().await;
        let mut session = self.connect(Instant::now() + CONNECT_TIMEOUT).await?;
        let found = session.table(find).await?;
        let id = found.first(0).and_then(|id| id.parse().ok());
        if let Some(statement) = id.filter(|_| stop).and_then(|id| self.driver.stop_running(id)) {
            session.table(statement).await?;
        }
        tokio::spawn(timeout(CONNECT_TIMEOUT, session.close()));
        Ok(!found.rows.is_empty())
    }

    async fn queue(&self, semaphore: Arc<Semaphore>, run: &Run) -> Result<OwnedSemaphorePermit, Fault> {
        if let Ok(permit) = semaphore.clone().try_acquire_owned() {
            return Ok(permit);
        }
        // Half of the time is kept for the query itself.
        let give_up = Instant::now() + run.deadline.saturating_duration_since(Instant::now()) / 2;
        let mut turn = std::pin::pin!(run.cancel.run_until_cancelled(semaphore.acquire_owned()));
        loop {
            let turnover = self.turnover.load(Ordering::Relaxed);
            match timeout_at(give_up.min(Instant::now() + STALL), &mut turn).await {
                Ok(Some(Ok(permit))) => return Ok(permit),
                Ok(None) => return Err(Cause::Cancelled.into()),
                Err(_) if turnover != self.turnover.load(Ordering::Relaxed) && Instant::now() < give_up => {}
                // Connections that are still being opened are no sign of overload.
                Err(_) if self.opening.load(Ordering::Relaxed) > 0 && Instant::now() < give_up => {}
                Ok(Some(Err(_))) | Err(_) => return Err(Cause::Overloaded.into()),
            }
        }
    }

    async fn open(&self, run: &Run) -> Result<Pooled, Fault> {
        let generation = self.generation.load(Ordering::Relaxed);
        self.opening.fetch_add(1, Ordering::Relaxed);
        let session = run.cancel.run_until_cancelled(self.connect(run.deadline)).await;
        self.opening.fetch_sub(1, Ordering::Relaxed);
        self.turnover.fetch_add(1, Ordering::Relaxed);
        let now = Instant::now();
        Ok(Pooled { session: session.ok_or(Cause::Cancelled)??, generation, opened: now, used: now })
    }

    async fn connect(&self, deadline: Instant) -> Result<Box<dyn Session>, Fault> {
        let connected = timeout_at(deadline.min(Instant::now() + CONNECT_TIMEOUT), self.driver.connect()).await;
        connected.map_err(|_| Cause::Unreachable)?.map_err(|mut fault| {
            if matches!(fault.cause, Cause::Disconnected | Cause::Unknown | Cause::Timeout) {
                fault.cause = Cause::Unreachable;
            }
            fault
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Pooled>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.renew();
    }
}

/// Says goodbye, so that the server logs no aborted connection.
fn close(pooled: Pooled) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move { timeout(CONNECT_TIMEOUT, pooled.session.close()).await });
    }
}
