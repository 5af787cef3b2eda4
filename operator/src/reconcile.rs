//! One task for each namespace, woken by the watches and by a timer for asking the pods.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{FuturesUnordered, StreamExt};
use kube::Client;
use kube::runtime::events::{Recorder, Reporter};
use tokio::sync::{Notify, Semaphore, mpsc};

use crate::apply::{Applied, Applier};
use crate::cache::{Cache, Change, Kind};
use crate::metrics::Metrics;
use crate::plan::{Defaults, Plan};
use crate::pods::{Inquirer, Route};
use crate::verdict::{Findings, PROGRESSING, UNREACHABLE, UNUSED};
use crate::{MANAGER, status};

/// How many namespaces write at once.
const CONCURRENCY: usize = 16;
/// How long a change may take to reach the pods before status shows it. Most arrive sooner, and `Ready` holds.
const GRACE: Duration = Duration::from_secs(1);
const SOONEST_LOOK: Duration = Duration::from_millis(50);
const LATEST_LOOK: Duration = Duration::from_secs(5);
const API_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Operator {
    pub client: Client,
    pub metrics: Arc<Metrics>,
    pub defaults: Defaults,
    cache: Arc<Cache>,
    reporter: Reporter,
    inquirer: Inquirer,
    /// Status has its own turns, so that a backlog of it holds up no Contract.
    apply_turns: Semaphore,
    status_turns: Semaphore,
}

impl Operator {
    pub fn new(
        client: Client,
        cache: Arc<Cache>,
        metrics: Arc<Metrics>,
        defaults: Defaults,
        identity: &str,
    ) -> anyhow::Result<Self> {
        let reporter = Reporter { controller: MANAGER.to_owned(), instance: Some(identity.to_owned()) };
        let (apply_turns, status_turns) = (Semaphore::new(CONCURRENCY), Semaphore::new(CONCURRENCY / 4));
        Ok(Self { client, metrics, defaults, cache, reporter, inquirer: Inquirer::new()?, apply_turns, status_turns })
    }

    /// A new one each time: a recorder keeps its events in memory, and folds those that differ only in their note.
    pub fn recorder(&self) -> Recorder {
        Recorder::new(self.client.clone(), self.reporter.clone())
    }

    /// Serves `namespaces`, or all if there is none. Dropping the future stops all work at once.
    pub async fn run(&self, namespaces: &[String]) {
        match namespaces {
            [] => self.serve(None).await,
            // Each by itself, so that one that has been deleted holds up no other.
            _ => drop(futures::future::join_all(namespaces.iter().map(|namespace| self.serve(Some(namespace)))).await),
        }
    }

    async fn serve(&self, scope: Option<&str>) {
        let (sender, mut changes) = mpsc::unbounded_channel();
        let mut watches: FuturesUnordered<_> = Kind::watched()
            .map(|kind| self.cache.follow(&self.client, kind, scope, &self.metrics, sender.clone()))
            .collect();
        // Acting on half a picture would withdraw tools whose policies have not been listed yet.
        let mut unlisted = watches.len();
        let mut wakers: HashMap<String, Arc<Notify>> = HashMap::new();
        let mut tasks = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(()) = watches.next() => return,
                Some(change) = changes.recv() => match change {
                    Change::Listed => unlisted -= 1,
                    Change::In(namespace) => wakers.entry(namespace).or_insert_with_key(|namespace| {
                        let task = Task::new(self, namespace);
                        let waker = task.waker.clone();
                        tasks.push(task.run());
                        waker
                    }).notify_one(),
                },
                Some(namespace) = tasks.next(), if unlisted == 0 => drop(wakers.remove(&namespace)),
            }
        }
    }
}

struct Task<'a> {
    operator: &'a Operator,
    namespace: String,
    waker: Arc<Notify>,
    applied: Applied,
    digest: String,
    /// When the namespace last changed, or stopped being ready.
    unsettled_since: Option<Instant>,
    route: Route,
}

impl<'a> Task<'a> {
    fn new(operator: &'a Operator, namespace: &str) -> Self {
        let (waker, applied, digest, unsettled_since, route) = Default::default();
        Self { operator, namespace: namespace.to_owned(), waker, applied, digest, unsettled_since, route }
    }

    /// Returns the namespace's name when nothing of Rowveil's is left in it.
    async fn run(mut self) -> String {
        let mut pause = Some(Duration::ZERO);
        loop {
            match pause {
                Some(pause) => drop(tokio::time::timeout(pause, self.waker.notified()).await),
                None => self.waker.notified().await,
            }
            if !self.operator.cache.holds(&self.namespace) {
                return self.namespace;
            }
            let started = Instant::now();
            // Boxed, so that a sleeping task is small.
            pause = Box::pin(self.reconcile()).await;
            self.operator.metrics.reconcile_seconds.observe(started.elapsed().as_secs_f64());
        }
    }

    /// Returns when to look again even if no watch reports a change.
    async fn reconcile(&mut self) -> Option<Duration> {
        let (operator, namespace) = (self.operator, self.namespace.as_str());
        let turn = operator.apply_turns.acquire().await;
        let snapshot = operator.cache.snapshot(namespace);
        let plan = Plan::new(namespace, &snapshot.resources, &operator.defaults);
        let applier = Applier { operator, namespace, snapshot: &snapshot, applied: &mut self.applied };
        let Ok(applied) = tokio::time::timeout(API_TIMEOUT, applier.converge(&plan)).await else {
            operator.metrics.reconciles.get_or_create(&[("result", "error")]).inc();
            return Some(LATEST_LOOK);
        };
        drop(turn);
        let problem = applied.as_ref().err().filter(|problem| problem.reason != PROGRESSING);
        let mut failed = problem.is_some();
        if let Some(problem) = problem {
            tracing::warn!(namespace, reason = problem.reason, "{}", problem.message);
        }
        let digest = plan.contract.digest();
        if self.digest != digest {
            (self.digest, self.unsettled_since) = (digest, None);
        }

        // A newer change must not wait for a slow pod, or for a turn to write status.
        let waits = async {
            self.route.check(&snapshot).await;
            let answers = operator.inquirer.ask(&snapshot).await;
            let turn = operator.status_turns.acquire().await;
            // Namespaces that wait for their objects go first.
            drop(operator.apply_turns.acquire().await);
            (answers, turn)
        };
        let (answers, _turn) = tokio::select! {
            biased;
            done = waits => done,
            () = self.waker.notified() => return Some(Duration::ZERO),
        };
        let routed = matches!(self.route, Route::Open);
        let findings = Findings { plan: &plan, digest: &self.digest, applied: &applied, answers: &answers, routed };
        let unsettled_for = self.unsettled_since.get_or_insert_with(Instant::now).elapsed();
        let mut settled = true;
        for resource in &snapshot.resources {
            let verdict = findings.verdict(resource);
            if verdict
                .as_ref()
                .is_err_and(|problem| [PROGRESSING, UNREACHABLE, "ApplyFailed"].contains(&&*problem.reason))
            {
                settled = false;
                if unsettled_for < GRACE
                    && resource.ready().is_some_and(|ready| ready.status == "True" && ready.reason != UNUSED)
                {
                    continue;
                }
            }
            let status = status::build(resource, &verdict, &plan);
            if status != resource.status {
                let written = tokio::time::timeout(API_TIMEOUT, status::write(operator, resource, &status)).await;
                if let Err(error) = written.map_err(anyhow::Error::from).and_then(|outcome| Ok(outcome?)) {
                    tracing::warn!(namespace, name = resource.name(), %error, "status was not written");
                    failed = true;
                }
            }
        }
        operator.metrics.reconciles.get_or_create(&[("result", if failed { "error" } else { "ok" })]).inc();

        if settled && !failed {
            self.unsettled_since = None;
            // Only a database can change with no event to say so.
            return (!snapshot.pods.is_empty()).then_some(LATEST_LOOK);
        }
        let soonest = if failed { GRACE / 2 } else { SOONEST_LOOK };
        Some((unsettled_for / 4).clamp(soonest, LATEST_LOOK))
    }
}
