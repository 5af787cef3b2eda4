//! What each caller may spend in a minute. Each replica of the gateway enforces its share.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rowveil_crds::tool::DatabaseToolSpec;
use tokio::sync::Notify;

use crate::receipt::{Class, Failure};

const MINUTE: Duration = Duration::from_secs(60);

/// Outlives Contracts, so that applying a policy refills nothing.
#[derive(Default)]
pub struct Budgets {
    /// By tool and subject.
    accounts: Mutex<Accounts>,
    replicas: AtomicU32,
}

#[derive(Default)]
struct Accounts {
    by_name: HashMap<String, Arc<Account>>,
    /// Idle accounts are dropped once there are this many, so that their number follows the active callers'.
    sweep_at: usize,
}

#[derive(Default)]
struct Account {
    spent: Mutex<Spent>,
    write_ended: Notify,
}

#[derive(Default)]
struct Spent {
    calls: Window,
    refusals: Window,
    conflicts: Window,
    lookups: Window,
    /// Writes under way, each of which may yet be a conflict.
    writes: u64,
}

impl Budgets {
    pub fn set_replicas(&self, replicas: u32) {
        self.replicas.store(replicas, Ordering::Relaxed);
    }

    pub fn of(&self, tool: &str, spec: &DatabaseToolSpec, subject: &str) -> Budget {
        let replicas = self.replicas.load(Ordering::Relaxed).max(1);
        let share = |limit: u32| u64::from(limit.div_ceil(replicas));
        let mut accounts = lock(&self.accounts);
        if accounts.by_name.len() > accounts.sweep_at {
            accounts.by_name.retain(|_, account| Arc::strong_count(account) > 1 || !account.is_idle());
            accounts.sweep_at = accounts.by_name.len() * 2 + 1024;
        }
        Budget {
            account: accounts.by_name.entry([tool, "/", subject].concat()).or_default().clone(),
            calls: spec.limits.calls_per_minute.map(share),
            lookups: share(spec.limits.lookups_per_minute),
            refusals: share(spec.errors.refusals_per_minute),
            conflicts: share(spec.errors.conflicts_per_minute),
        }
    }
}

impl Account {
    fn is_idle(&self) -> bool {
        let Spent { calls, refusals, conflicts, lookups, writes: _ } = &mut *lock(&self.spent);
        [calls, refusals, conflicts, lookups].into_iter().all(|window| window.total() == 0)
    }
}

/// One caller's budgets at one tool.
pub struct Budget {
    account: Arc<Account>,
    calls: Option<u64>,
    lookups: u64,
    refusals: u64,
    conflicts: u64,
}

impl Budget {
    /// Spends one query or operation. A caller with no refusals left gets nothing, so it cannot tell hit from miss.
    pub fn admit(&self) -> Result<(), Failure> {
        let mut spent = lock(&self.account.spent);
        spent.refusals.fits(1, self.refusals, "refusals")?;
        self.calls.map_or(Ok(()), |limit| spent.calls.spend(1, limit, "calls"))
    }

    /// Counts a refusal. If calls running beside this one have used the budget up, gives the failure that replaces it.
    pub fn refuse(&self) -> Result<(), Failure> {
        lock(&self.account.spent).refusals.spend(1, self.refusals, "refusals")
    }

    pub fn look_up(&self, values: u64) -> Result<(), Failure> {
        match values {
            0 => Ok(()),
            _ if values > self.lookups => Err(Failure::new(
                Class::QueryExceededPolicy,
                format!("This looks up {values} plain values, and at most {} are allowed in a minute.", self.lookups),
            )),
            _ => lock(&self.account.spent).lookups.spend(values, self.lookups, "lookups"),
        }
    }

    /// Waits while the writes under way could use up the conflicts, so that guessing in parallel gains nothing.
    pub async fn begin_write(&self) -> Result<Write<'_>, Failure> {
        loop {
            let ended = self.account.write_ended.notified();
            {
                let mut spent = lock(&self.account.spent);
                spent.conflicts.fits(1, self.conflicts, "conflicts")?;
                if spent.conflicts.total() + spent.writes < self.conflicts {
                    spent.writes += 1;
                    return Ok(Write(self));
                }
            }
            ended.await;
        }
    }
}

/// A write under way.
pub struct Write<'a>(&'a Budget);

impl Write<'_> {
    /// Counts a conflict, and says whether it was the last that the budget allows.
    pub fn conflict(self) -> bool {
        let mut spent = lock(&self.0.account.spent);
        spent.conflicts.add(1);
        spent.conflicts.total() >= self.0.conflicts
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        lock(&self.0.account.spent).writes -= 1;
        self.0.account.write_ended.notify_waiters();
    }
}

/// What was spent in the last minute, in one entry for each second.
#[derive(Default)]
struct Window {
    entries: VecDeque<(Instant, u64)>,
    total: u64,
}

impl Window {
    fn total(&mut self) -> u64 {
        while let Some((_, amount)) = self.entries.pop_front_if(|(at, _)| at.elapsed() >= MINUTE) {
            self.total -= amount;
        }
        self.total
    }

    fn fits(&mut self, amount: u64, limit: u64, what: &str) -> Result<(), Failure> {
        let mut excess = (self.total() + amount).saturating_sub(limit);
        if excess == 0 {
            return Ok(());
        }
        let frees_enough = |(_, spent): &&(Instant, u64)| {
            excess = excess.saturating_sub(*spent);
            excess == 0
        };
        let wait = self.entries.iter().find(frees_enough).map_or(MINUTE, |(at, _)| MINUTE.saturating_sub(at.elapsed()));
        let seconds = wait.as_secs_f64().ceil().max(1.0);
        let message = format!("The budget of {what} for this minute is spent. Wait {seconds} seconds.");
        Err(Failure::new(Class::QueryExceededPolicy, message).retry_after(Duration::from_secs_f64(seconds)))
    }

    fn add(&mut self, amount: u64) {
        self.total += amount;
        match self.entries.back_mut() {
            Some((at, spent)) if at.elapsed() < Duration::from_secs(1) => *spent += amount,
            _ => self.entries.push_back((Instant::now(), amount)),
        }
    }

    fn spend(&mut self, amount: u64, limit: u64, what: &str) -> Result<(), Failure> {
        self.fits(amount, limit, what)?;
        self.add(amount);
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_frees_what_is_a_minute_old_and_says_how_long_to_wait() {
        let ago = |seconds| Instant::now() - Duration::from_secs(seconds);
        let mut window = Window { entries: [(ago(61), 5), (ago(50), 2), (ago(20), 3)].into(), total: 10 };
        assert!(window.spend(1, 6, "calls").is_ok());
        assert_eq!(window.spend(2, 6, "calls").unwrap_err().retry_after, Some(Duration::from_secs(10)));
        assert_eq!(window.spend(3, 6, "calls").unwrap_err().retry_after, Some(Duration::from_secs(40)));
    }

    #[test]
    fn each_replica_enforces_its_share() {
        let spec =
            serde_json::json!({"source": {"url": "x"}, "policyRef": {"name": "p"}, "limits": {"callsPerMinute": 6}});
        let spec = serde_json::from_value(spec).unwrap();
        let budgets = Budgets::default();
        budgets.set_replicas(3);
        let admitted = |subject| (0..6).filter(|_| budgets.of("shop", &spec, subject).admit().is_ok()).count();
        assert_eq!([admitted("ann"), admitted("ann"), admitted("bob")], [2, 0, 2]);
    }
}
