//! The one path from an authenticated caller to a reply. It knows nothing of MCP or HTTP.

mod attempt;
mod batch;
mod caller;
mod disclose;
mod evidence;
mod item;
mod merge;
mod page;
mod reply;
mod spelling;
mod tool;

use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use rowveil_crds::Contract;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, RwLock, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::attempt::Attempts;
pub(crate) use self::batch::{Access, Allowed};
pub use self::caller::{Caller, Connection};
pub(crate) use self::disclose::Discloser;
pub(crate) use self::item::{Item, Origin, Written};
pub(crate) use self::page::Data;
pub(crate) use self::reply::{Body, Call};
pub(crate) use self::tool::Fitted;
use self::tool::Tool;
use crate::audit::Audit;
use crate::budget::Budgets;
use crate::keys::Keys;
pub use crate::source::{Problem, Reason, Secrets};

pub struct Settings {
    pub keys: Keys,
    pub audit: Audit,
    pub secrets: Secrets,
}

/// The arguments of `execute`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Batch {
    pub queries: Vec<Query>,
    /// For the queries that name none.
    pub connection: Option<String>,
    pub format: Format,
    pub limit: Option<u64>,
    pub offset: u64,
    /// A query over the others' results. With it, `limit` and `offset` apply to it alone.
    pub merge: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Query {
    pub name: String,
    pub sql: String,
    pub connection: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Tsv,
    Json,
}

/// What the transport knows of a call.
#[derive(Clone, Debug, Default)]
pub struct Context {
    pub traceparent: Option<String>,
    /// Cancel this and go on awaiting the call: dropping its future stops the query too, but leaves no record.
    pub cancel: CancellationToken,
    /// Names the input schema of a built-in tool. An operation has its own.
    pub input_schema_version: &'static str,
}

/// A call's answer. It has been recorded, unless it says that recording failed.
#[derive(Debug)]
pub struct Reply {
    /// One compact JSON object.
    pub text: String,
    /// Whether the object is also the structured content.
    pub structured: bool,
    pub is_error: bool,
    /// As JSON.
    pub envelope: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// The digest of the Contract in force.
    pub contract: String,
    pub tools: Vec<ToolHealth>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolHealth {
    /// The `DatabaseTool`'s name.
    pub name: String,
    pub problem: Option<Problem>,
}

pub struct Gateway {
    pub(crate) keys: Keys,
    pub(crate) audit: Audit,
    secrets: Secrets,
    budgets: Budgets,
    loaded: ArcSwap<Loaded>,
    /// Keeps Contracts in the order in which they came.
    loading: Mutex<()>,
    /// Each call holds it for reading.
    running: RwLock<()>,
    health: watch::Sender<Health>,
}

/// A Contract with its tools. A call keeps the one that it started under.
struct Loaded {
    contract: Arc<Contract>,
    digest: String,
    tools: Vec<Arc<Tool>>,
}

impl Gateway {
    /// A gateway that serves nothing yet.
    pub fn new(Settings { keys, audit, secrets }: Settings) -> Arc<Self> {
        let loaded = Loaded { contract: Arc::new(Contract::empty("")), digest: String::new(), tools: Vec::new() };
        Arc::new(Self {
            keys,
            audit,
            secrets,
            budgets: Budgets::default(),
            loaded: ArcSwap::from_pointee(loaded),
            loading: Mutex::default(),
            running: RwLock::default(),
            health: watch::Sender::default(),
        })
    }

    /// Puts a Contract in force, whole. It waits for no database, and keeps the connections that it can.
    pub async fn load(self: &Arc<Self>, contract: impl Into<Arc<Contract>>) {
        let contract = contract.into();
        let _turn = self.loading.lock().await;
        let (old, digest) = (self.loaded.load_full(), contract.digest());
        if digest == old.digest {
            return;
        }
        let mut tools = Vec::with_capacity(contract.tools.len());
        for (name, declared) in &contract.tools {
            let Some(policy) = contract.policy_of(declared) else { continue };
            let earlier = old.tools.iter().find(|tool| tool.name == *name);
            tools.push(Tool::load(name, declared, policy, earlier, self).await);
        }
        self.audit.contract(&digest, &contract).await;
        self.loaded.store(Arc::new(Loaded { contract, digest, tools }));
        Self::publish_health(&Arc::downgrade(self));
    }

    pub fn contract(&self) -> Arc<Contract> {
        self.loaded.load().contract.clone()
    }

    /// How many gateways share each caller's budgets.
    pub fn set_replicas(&self, replicas: u32) {
        self.budgets.set_replicas(replicas);
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// The health once every tool has been checked at least once.
    pub async fn settled(&self) -> Health {
        let connecting = |tool: &ToolHealth| tool.problem.as_ref().is_some_and(|it| it.reason == Reason::Connecting);
        let mut health = self.health();
        health.wait_for(|health| !health.tools.iter().any(connecting)).await.map(|it| it.clone()).unwrap_or_default()
    }

    /// Waits for the running calls, and ends the audit chain.
    pub async fn close(&self) {
        let _alone = self.running.write().await;
        self.audit.close().await;
    }

    fn publish_health(gateway: &Weak<Self>) {
        let Some(gateway) = gateway.upgrade() else { return };
        gateway.health.send_if_modified(|published| {
            let loaded = gateway.loaded.load();
            let tools = loaded.tools.iter().map(|tool| ToolHealth { name: tool.name.clone(), problem: tool.problem() });
            let health = Health { contract: loaded.digest.clone(), tools: tools.collect() };
            for ToolHealth { name, problem } in health.tools.iter().filter(|tool| !published.tools.contains(tool)) {
                match problem {
                    Some(Problem { reason: Reason::Connecting, .. }) => {}
                    Some(Problem { reason, message }) => tracing::warn!(tool = name, ?reason, "{message}"),
                    None => tracing::info!(tool = name, "the tool is ready"),
                }
            }
            std::mem::replace(published, health) != *published
        });
    }
}
