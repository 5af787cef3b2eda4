//! What a namespace's resources ask for. Nothing here does I/O.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::LocalObjectReference;
use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use rowveil_crds::compile::{Reason, ResourceKind};
use rowveil_crds::settings::{GatewaySettingsSpec, Mount};
use rowveil_crds::status::Problem;
use rowveil_crds::{Compiled, Contract, DatabaseTool, DisclosurePolicy, compile};
use serde::Deserialize;

use crate::cache::{Kind, Resource};
use crate::objects::{KEYS_SECRET, MCP_PORT, NAME};

/// A ConfigMap holds 1 MiB.
const MAX_CONTRACT_BYTES: usize = 1_000_000;

/// The chart's `gateway` values.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Defaults {
    pub image: String,
    pub image_pull_policy: Option<String>,
    pub image_pull_secrets: Vec<LocalObjectReference>,
    pub pod_labels: BTreeMap<String, String>,
    pub pod_annotations: BTreeMap<String, String>,
    pub priority_class_name: Option<String>,
    /// The peers that may reach the admin port. Without any, it is open to all.
    pub admin_peers: Vec<NetworkPolicyPeer>,
    pub settings: GatewaySettingsSpec,
}

pub struct Plan {
    pub contract: Contract,
    pub settings: GatewaySettingsSpec,
    /// The pods must then stay as they are: the defaults might turn TLS off, or change the keys.
    pub settings_unreadable: bool,
    /// Why a resource is not in force.
    pub faults: BTreeMap<(Kind, String), Problem>,
    pub policy_versions: BTreeMap<String, String>,
    /// The policy that each tool names.
    pub policy_refs: BTreeMap<String, String>,
    /// Withdrawn tools count too, so that a policy's coming and going restarts no pod.
    pub mounts: BTreeSet<Mount>,
    /// Of withdrawn tools too.
    pub longest_call: Duration,
}

impl Plan {
    pub fn new(namespace: &str, resources: &[Arc<Resource>], defaults: &Defaults) -> Self {
        let mut faults = BTreeMap::new();
        let (mut tools, mut policies, mut settings) = (Vec::new(), Vec::new(), None);
        let mut oldest_first: Vec<_> = resources.iter().collect();
        oldest_first.sort_by_key(|resource| (&resource.metadata.creation_timestamp, resource.name()));
        for resource in oldest_first {
            let (metadata, spec) = (resource.metadata.clone(), &*resource.spec);
            let key = (resource.kind, resource.name().to_owned());
            let parsed = match (resource.kind, &settings) {
                (Kind::DatabaseTool, _) => {
                    serde_json::from_str(spec).map(|spec| tools.push(DatabaseTool { metadata, spec, status: None }))
                }
                (Kind::DisclosurePolicy, _) => serde_json::from_str(spec)
                    .map(|spec| policies.push(DisclosurePolicy { metadata, spec, status: None })),
                (_, None) => {
                    let (_, read) = settings.insert((resource.name(), None));
                    serde_json::from_str(spec).map(|spec| *read = Some(spec))
                }
                (_, Some((holder, _))) => {
                    let message = format!("the GatewaySettings {holder:?} is in force, and a namespace has only one");
                    faults.insert(key.clone(), Problem::new("NameConflict", message));
                    Ok(())
                }
            };
            if let Err(error) = parsed {
                faults.insert(key, Problem::new("InvalidSpec", format!("the spec cannot be read: {error}")));
            }
        }

        let policy_refs: BTreeMap<_, _> = tools
            .iter()
            .filter_map(|tool| Some((tool.metadata.name.clone()?, tool.spec.policy_ref.name.clone())))
            .collect();
        let Compiled { contract, faults: found, policy_versions } = compile(namespace, &tools, &policies);
        for fault in found {
            let kind = match fault.kind {
                ResourceKind::DatabaseTool => Kind::DatabaseTool,
                ResourceKind::DisclosurePolicy => Kind::DisclosurePolicy,
            };
            let unreadable = |policy: &&String| faults.contains_key(&(Kind::DisclosurePolicy, (*policy).clone()));
            let problem = match (fault.reason, policy_refs.get(&fault.name).filter(unreadable)) {
                (Reason::PolicyMissing, Some(policy)) => {
                    Problem::new("PolicyInvalid", format!("the DisclosurePolicy {policy:?} cannot be read"))
                }
                _ => Problem::new(format!("{:?}", fault.reason), format!("{}: {}", fault.path, fault.message)),
            };
            faults.entry((kind, fault.name)).or_insert(problem);
        }

        let settings_unreadable = matches!(settings, Some((_, None)));
        let settings: GatewaySettingsSpec = settings.and_then(|(_, spec)| spec).unwrap_or_default();
        let settings = settings.or(defaults.settings.clone());
        let mounts = tools.iter().flat_map(|tool| Mount::needed_by(&tool.spec.source)).collect();
        let longest_call = tools.iter().map(|tool| tool.spec.longest_call()).max().unwrap_or_default();
        let mut plan = Self {
            contract,
            settings,
            settings_unreadable,
            faults,
            policy_versions,
            policy_refs,
            mounts,
            longest_call,
        };
        plan.fit_contract();
        plan.mounts.insert(Mount::Secret(plan.keys_secret().to_owned()));
        plan.mounts.extend(plan.settings.tls.iter().map(|tls| Mount::Secret(tls.secret_name.clone())));
        plan.mounts
            .extend(plan.settings.audit.iter().map(|audit| Mount::Secret(audit.url_secret_key_ref.name.clone())));
        plan
    }

    pub fn keys_secret(&self) -> &str {
        self.settings.keys_secret_ref.as_ref().map_or(KEYS_SECRET, |secret| &secret.name)
    }

    pub fn endpoint(&self) -> String {
        let scheme = if self.settings.tls.is_some() { "https" } else { "http" };
        match &self.settings.public_url {
            Some(url) => format!("{}/mcp", url.0.trim_end_matches('/').trim_end_matches("/mcp")),
            None => format!("{scheme}://{NAME}.{}.svc:{MCP_PORT}/mcp", self.contract.namespace),
        }
    }

    /// Withdraws the largest tools until the Contract fits. Failing to write it would leave the old one in force.
    fn fit_contract(&mut self) {
        let whole = json_size(&self.contract);
        if whole <= MAX_CONTRACT_BYTES {
            return;
        }
        let policy_sizes: BTreeMap<_, _> =
            self.contract.policies.iter().map(|(name, policy)| (name.clone(), json_size(policy))).collect();
        let policy_size = |name: &String| policy_sizes.get(name).copied().unwrap_or_default();
        let mut tools: Vec<_> = self
            .contract
            .tools
            .iter()
            .map(|(name, tool)| (name.clone(), json_size(tool), tool.spec.policy_ref.name.clone()))
            .collect();
        tools.sort_by_key(|(_, size, policy)| Reverse(size + policy_size(policy)));
        let mut size = whole;
        for (name, tool_size, policy) in tools {
            if size <= MAX_CONTRACT_BYTES {
                break;
            }
            self.contract.tools.remove(&name);
            size -= tool_size;
            if self.contract.tools.values().all(|tool| tool.spec.policy_ref.name != policy) {
                self.contract.policies.remove(&policy);
                size -= policy_size(&policy);
            }
            let message = format!(
                "the namespace's tools and policies take {whole} bytes and a ConfigMap holds {MAX_CONTRACT_BYTES}, so the \
                 largest tools are withdrawn; share rules with tableSets, or move tools to another namespace"
            );
            self.faults.insert((Kind::DatabaseTool, name), Problem::new("ContractTooLarge", message));
        }
    }
}

fn json_size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}
