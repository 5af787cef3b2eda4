//! Watches the Contract through the API: a mounted ConfigMap would lag by a minute.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher::{Config, Event, watcher};
use kube::{Api, Client};
use rowveil_crds::Contract;
use rowveil_crds::contract::Tool;
use rowveil_crds::settings::{CONTRACT_CONFIG_MAP, CONTRACT_KEY, Mount, REPLICAS_KEY};
use rowveil_crds::status::Problem;
use rowveil_crds::tool::Source;
use tokio::sync::oneshot;

use super::admin::State;
use crate::call::Gateway;

/// Bounds how long a connection that died silently hides a change.
const WATCH_SECONDS: u32 = 60;

/// Keeps `gateway` current from now on, and returns once it has its first Contract.
pub(super) async fn follow(client: Client, gateway: Arc<Gateway>, state: Arc<State>) {
    let (loaded, first_load) = oneshot::channel();
    let mut loaded = Some(loaded);
    let namespace = client.default_namespace().to_owned();
    let config = Config::default().fields(&format!("metadata.name={CONTRACT_CONFIG_MAP}")).timeout(WATCH_SECONDS);
    let mut events = watcher(Api::<ConfigMap>::default_namespaced(client), config).boxed();
    tokio::spawn(async move {
        let (mut listed, mut failing) = (None, false);
        while let Some(event) = events.next().await {
            let config_map = match event {
                Ok(Event::Init) => {
                    listed = None;
                    continue;
                }
                Ok(Event::InitApply(config_map)) => {
                    listed = Some(config_map);
                    continue;
                }
                Ok(Event::InitDone) => listed.take(),
                Ok(Event::Apply(config_map)) => Some(config_map),
                Ok(Event::Delete(_)) => None,
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!(%error, "cannot watch the Contract; serving the one in force");
                    }
                    // Spread out, so that every gateway does not return to a recovering API server at once.
                    tokio::time::sleep(Duration::from_millis(rand::random_range(500..2500))).await;
                    continue;
                }
            };
            failing = false;
            let present = config_map.is_some();
            let uid = config_map.as_ref().and_then(|config_map| config_map.metadata.uid.clone());
            let data = config_map.and_then(|config_map| config_map.data).unwrap_or_default();
            if let Some(replicas) = data.get(REPLICAS_KEY).and_then(|count| count.parse::<u32>().ok()) {
                gateway.set_replicas(replicas.max(1));
            }
            load(&gateway, &state, &namespace, data.get(CONTRACT_KEY), uid).await;
            if let Some(loaded) = loaded.take_if(|_| present) {
                let _ = loaded.send(());
            }
        }
    });
    let _ = first_load.await;
}

/// How the Contract in force stands to the one that the operator wrote.
#[derive(Default)]
pub(super) struct Delivery {
    /// The digest of what the operator wrote.
    pub written: String,
    /// The digest of what is in force.
    pub loaded: String,
    /// The tools that still use their earlier source.
    pub held_back: BTreeSet<String>,
    pub problem: Option<Problem>,
    /// The ConfigMap's random UID. Quoting it shows that a caller can read the Contract.
    pub uid: Option<String>,
}

async fn load(gateway: &Arc<Gateway>, state: &State, namespace: &str, json: Option<&String>, uid: Option<String>) {
    // What was in force may be wider than what cannot be read, so it goes.
    let (mut contract, problem) = match json.map(|json| Contract::from_json(json)) {
        Some(Ok(contract)) => (contract, None),
        None => (Contract::empty(namespace), None),
        Some(Err(error)) => {
            tracing::error!(%error, "every tool is withdrawn");
            let message = "a gateway pod cannot read the Contract; it must run the operator's version";
            (Contract::empty(namespace), Some(Problem::new("ContractUnreadable", message)))
        }
    };
    let written = contract.digest();
    let held_back = keep_mounted_sources(&mut contract, &gateway.contract());
    let loaded = if held_back.is_empty() { written.clone() } else { contract.digest() };
    tracing::info!(digest = loaded, tools = contract.tools.len(), "loading the Contract");
    gateway.load(contract).await;
    state.set_delivery(Delivery { written, loaded, held_back, problem, uid });
}

/// A tool that moves to another Secret needs new pods. Until this one is replaced, it serves the tool from its
/// earlier source, under the new policy.
fn keep_mounted_sources(contract: &mut Contract, earlier: &Contract) -> BTreeSet<String> {
    let is_mounted = |source: &Source| Mount::needed_by(source).all(|mount| Path::new(&mount.folder()).exists());
    let mut held_back = BTreeSet::new();
    for (name, tool) in contract.tools.iter_mut().filter(|(_, tool)| !is_mounted(&tool.spec.source)) {
        // Under another name or policy, the earlier database may not be the one that is meant.
        let same_use = |old: &&Tool| old.connection == tool.connection && old.spec.policy_ref == tool.spec.policy_ref;
        if let Some(old) = earlier.tools.get(name).filter(same_use).filter(|old| is_mounted(&old.spec.source)) {
            tool.spec.source = old.spec.source.clone();
            held_back.insert(name.clone());
        }
    }
    held_back
}
